"""All that the slot loop works on, and what it asks Python for when it lacks some of a channel."""

from typing import NamedTuple

import numpy as np

from lighttune_gym.engine.memo import Memo
from lighttune_gym.engine.state import PLAYING, Links, counts
from lighttune_gym.engine.timing import Timing
from lighttune_gym.engine.windows.bank import Windows
from lighttune_gym.kernels.jit import helper
from lighttune_gym.phy.decoding import Tables

WANT = counts(
    "ranks",  # bit r stands for rank r, and bit 0 for the next window
    "from_slot",  # No cell needs earlier ones.
)


class World(NamedTuple):
    """Neighbouring cells form groups. A group has a channel for each user, which its cells share."""

    cells: np.ndarray  # [cell] CELL
    links: Links
    windows: Windows
    wants: np.ndarray  # [channel] WANT
    timing: Timing
    formats: np.ndarray  # see `Layout`
    tables: Tables
    memo: Memo
    n_ues: int
    cells_per_group: int
    first_cell: int  # of those that this kernel plays; other threads have the rest
    end_cell: int
    scheduler_address: int  # of a user's own, if it is compiled; else 0


@helper
def link_of(world: World, cell: int, ue: int) -> int:
    """Return the number of a user's link."""
    return cell * world.n_ues + ue


@helper
def channel_of(world: World, cell: int, ue: int) -> int:
    """Return the number of a user's window."""
    group = cell // world.cells_per_group if world.cells_per_group > 1 else cell
    return group * world.n_ues + ue


@helper
def max_prbs_of(world: World, cell: int, ue: int) -> int:
    """Return the widest grant that a user may get."""
    return world.windows.headers[channel_of(world, cell, ue)]["max_prbs"]


@helper
def note_wants(world: World) -> int:
    """Write what stalled cells lack, and return how often. A window stays until its whole group is through it."""
    n_wants = 0
    for first in range(world.first_cell, world.end_cell, world.cells_per_group):
        group = world.cells[first : first + world.cells_per_group]
        from_slot, is_stalled = group[0]["slot"], False
        for place in range(len(group)):
            cell = group[place]
            from_slot = min(from_slot, cell["slot"])
            is_stalled = is_stalled or cell["status"] == PLAYING
            n_wants += cell["lacks_priorities"]
            if cell["status"] == PLAYING and cell["lacking_rank"]:
                world.wants[channel_of(world, first, cell["lacking_ue"])]["ranks"] |= 1 << cell["lacking_rank"]
        for ue in range(world.n_ues if is_stalled else 0):
            channel = channel_of(world, first, ue)
            want = world.wants[channel]
            want["ranks"] |= world.windows.headers[channel]["end"] <= from_slot
            want["from_slot"] = from_slot
            n_wants += want["ranks"] != 0
    return n_wants
