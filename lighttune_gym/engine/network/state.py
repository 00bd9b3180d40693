"""What a network has beside a cell's state."""

import math
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.layout import N_NEIGHBOURS
from lighttune_gym.channel.tiles import count_tiles
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import SECTORS
from lighttune_gym.engine.network.bank import Channels, NetworkBank
from lighttune_gym.engine.timing import report_waits
from lighttune_gym.engine.windows.bank import WINDOW, BySymbol, Windows
from lighttune_gym.engine.windows.knots import PLACE
from lighttune_gym.engine.world import World
from lighttune_gym.kernels._lanes import LANES, empty_lanes
from lighttune_gym.nr.slot import SYMBOLS_PER_SLOT
from lighttune_gym.phy.csi import REPORT, Method
from lighttune_gym.phy.estimation import LOSS


class Activity(NamedTuple):
    """What the cells of several networks do. The first axis is the network, but for arrays over the links."""

    announced_prbs: np.ndarray  # [network, cell], for the present slot
    used_prbs: np.ndarray  # [network, slot modulo a power of two, cell]; a slot without data repeats the one before
    reports: np.ndarray  # [link] REPORT: the one in force
    waiting: np.ndarray  # [link]: 1 + the process that sends in this slot, or 0
    order: np.ndarray  # in which the cells take their turns; it changes no result
    coordinated_cells: int  # Each run of so many knows one another's announcements.
    backhaul_slots: int

    def clear(self, networks: slice, links: slice) -> None:
        """Begin with silence."""
        self.used_prbs[networks] = 0
        self.waiting[links] = 0


class Work(NamedTuple):
    """The receiver's room."""

    columns: np.ndarray  # [(port, rx), 2, LANES] of one tile
    whitened: np.ndarray  # [tile, pair, 2, LANES]
    amplitudes: np.ndarray  # [neighbour, tile, LANES]
    is_on: np.ndarray  # [neighbour, tile]
    sinr_lin: np.ndarray  # [layer, tile, LANES]
    shares: np.ndarray  # These three are those of a `csi.Band`.
    profiles: np.ndarray
    held: np.ndarray
    losses: np.ndarray  # [kind of slot, symbol] LOSS
    worst: np.ndarray  # one LOSS


class Network(NamedTuple):
    """All that kernels need of it."""

    activity: Activity
    channels: Channels
    work: Work
    method: Method
    rejects: bool  # whether the receiver whitens the neighbours by their covariance
    # The same links with a single window, of the user and the slot that the receiver was last evaluated for. So
    # blocks are decoded, and an oracle looks ahead, just as in a cell.
    received: World


def new_activity(scenario: Scenario, n_networks: int) -> Activity:
    """Allocate it."""
    backhaul_slots = max(math.ceil(scenario.backhaul_ms / scenario.slot_ms - 1e-9), 1)
    oldest_report_slots = scenario.csi_delay_slots + max(report_waits(scenario)) + scenario.csi_period_slots
    n_slots = 2 ** (max(backhaul_slots, oldest_report_slots) + 1).bit_length()
    return Activity(
        announced_prbs=np.zeros((n_networks, scenario.n_cells), np.int16),
        used_prbs=np.zeros((n_networks, n_slots, scenario.n_cells), np.int16),
        reports=np.zeros(n_networks * scenario.n_users, REPORT),
        waiting=np.zeros(n_networks * scenario.n_users, np.int64),
        order=np.arange(scenario.n_cells),
        coordinated_cells={"none": 1, "site": SECTORS, "all": scenario.n_cells}[scenario.coordination],
        backhaul_slots=backhaul_slots,
    )


def _one_window(bank: NetworkBank) -> Windows:
    scenario = bank.scenario
    n_ranks = scenario.ranks[-1]
    by_symbol = bank.windows.by_symbol
    if by_symbol:
        advantages_db = np.zeros((1, n_ranks, 1, scenario.n_slot_kinds, SYMBOLS_PER_SLOT), np.float32)
        by_symbol = BySymbol(advantages_db, by_symbol.slopes)
    return Windows(
        headers=np.zeros(1, WINDOW),
        places=np.zeros((1, 1), PLACE),
        mean_sinr_lin=np.zeros((1, 1), np.float32),
        reports=np.zeros((1, 0), REPORT),
        details=np.zeros((1, 0, 0), np.int64),
        profiles=np.zeros((1, n_ranks, 2 * len(bank.tables.information) * (scenario.n_prb + 1), 4), np.float32),
        by_symbol=by_symbol,
        n_prb=scenario.n_prb,
    )


def network_of(world: World, bank: NetworkBank, activity: Activity) -> Network:
    """Join the parts. The world must have no memo, since a block's fate here depends on more than its own history."""
    scenario = bank.scenario
    n_tiles = count_tiles(scenario.n_prb)
    work = Work(
        columns=empty_lanes((scenario.n_tx + N_NEIGHBOURS) * scenario.n_rx, 2),
        whitened=empty_lanes(n_tiles, scenario.n_tx * scenario.n_rx, 2),
        amplitudes=empty_lanes(N_NEIGHBOURS, n_tiles),
        is_on=np.zeros((N_NEIGHBOURS, n_tiles), bool),
        sinr_lin=empty_lanes(4, n_tiles),
        shares=np.zeros((n_tiles, LANES), np.float32),
        profiles=np.zeros((2 * (scenario.n_prb + 1), 4), np.float32),
        held=np.zeros(bank.meter.method.formats["n_code_blocks"].max()),
        losses=np.zeros((scenario.n_slot_kinds, SYMBOLS_PER_SLOT), LOSS),
        worst=np.zeros(1, LOSS),
    )
    received = world._replace(windows=_one_window(bank))
    return Network(activity, bank.channels, work, bank.meter.method, scenario.receiver == "irc", received)
