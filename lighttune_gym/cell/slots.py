"""What happens in a cell's slot: it opens, retransmissions go out, and then one new block after another."""

from typing import NamedTuple

import numpy as np

from lighttune_gym.cell.queues import deliver, give_back, load, refresh
from lighttune_gym.cell.schedulers import charge, fade_average, next_retransmission
from lighttune_gym.cell.state import NO_USER, SLOTS_REMEMBERED, Cells
from lighttune_gym.jit import helper
from lighttune_gym.link.hear import hear
from lighttune_gym.link.slots import start_block
from lighttune_gym.link.state import Links
from lighttune_gym.link.timing import Timing, phase_of
from lighttune_gym.link.transmit import free_process, latest_sent, transmit
from lighttune_gym.link.windows import Windows
from lighttune_gym.phy.decoding import Tables


class Air(NamedTuple):
    """What a transmission meets. Neighbouring cells share channels in groups, and each user has one."""

    windows: Windows
    timing: Timing
    formats: np.ndarray  # [kind of slot, PRBs - 1, action]
    flat_formats: np.ndarray  # the same, as a grant counts them
    tables: Tables
    cells_per_channel: int


@helper
def channel_of(cells: Cells, air: Air, cell: int, ue: int) -> int:
    """Return the number of a user's window."""
    return cell // air.cells_per_channel * cells.settings.n_ues + ue


@helper
def has_windows(cells: Cells, air: Air, cell: int) -> bool:
    """Return whether every user's window holds the cell's present slot."""
    first = channel_of(cells, air, cell, 0)
    for channel in range(first, first + cells.settings.n_ues):
        if cells.states[cell]["slot"] >= air.windows.headers[channel]["end"]:
            return False
    return True


@helper
def _has_rank(cells: Cells, links: Links, air: Air, cell: int, ue: int, rank: int) -> bool:
    """Return whether a user's window has a rank, and otherwise note that it is needed."""
    if air.windows.headers[channel_of(cells, air, cell, ue)]["has_rank"][rank]:
        return True
    links.states[cell * cells.settings.n_ues + ue]["clock"]["needs_rank"] = rank
    return False


@helper
def hear_all(cells: Cells, links: Links, cell: int) -> None:
    """Set every user's link to the cell's slot, and take in the answers that have come by then."""
    state, n_ues = cells.states[cell], cells.settings.n_ues
    for link in range(cell * n_ues, (cell + 1) * n_ues):
        heard = links.states[link]["heard"]
        bits_before, nacks_before = heard["acked_bits"], heard["first_nacks"]
        links.states[link]["clock"]["slot"] = state["slot"]
        hear(links, link)
        state["acked_bits"] += heard["acked_bits"] - bits_before
        state["first_nacks"] += heard["first_nacks"] - nacks_before


@helper
def open_slot(cells: Cells, air: Air, cell: int) -> None:
    """Free the band, if the slot carries data, and bring queues and averages up to date."""
    state, n_ues, n_prb = cells.states[cell], cells.settings.n_ues, air.windows.n_prb
    for link in range(cell * n_ues, (cell + 1) * n_ues):
        refresh(cells, link, state["slot"])
        fade_average(cells.users[link]["turn"], cells.settings)
    for prb in range(n_prb):
        cells.owners[cell, state["slot"] % SLOTS_REMEMBERED, prb] = 0
    state["next_prb"] = 0 if phase_of(state["slot"], air.timing)["feedback_wait_slots"] else n_prb
    state["offered_prbs"] += n_prb - state["next_prb"]
    state["n_opened_slots"] += 1


@helper
def _send(cells: Cells, links: Links, air: Air, cell: int, ue: int, index: int) -> None:
    """Send a process's block on the first free PRBs, and tell the queue what became of it."""
    state, link = cells.states[cell], cell * cells.settings.n_ues + ue
    slot, process, turn = state["slot"], links.processes[link, index], cells.users[link]["turn"]
    grant, is_first = process["grant"], not process["failed_attempts"]
    grant["first_prb"] = state["next_prb"]
    state["next_prb"] += grant["n_prb"]
    state["used_prbs"] += grant["n_prb"]
    for prb in range(grant["first_prb"], state["next_prb"]):
        cells.owners[cell, slot % SLOTS_REMEMBERED, prb] = ue + 1 if is_first else -ue - 1
    turn["free_from_slot"] = slot + 1
    charge(turn, grant["n_prb"] / air.windows.n_prb, process["slot_kind"], cells.settings)

    channel = channel_of(cells, air, cell, ue)
    transmit(links, link, index, air.windows, channel, air.timing, air.flat_formats, air.tables)
    sent = latest_sent(links, link)
    if sent["delivers"]:
        process["earned_bits"] = deliver(cells, link, index, slot, sent["heard_slot"])
        state["delivered_bits"] += process["earned_bits"]
    elif sent["is_lost"]:
        give_back(cells, link, index, slot, sent["heard_slot"])
    state["first_failed"] += is_first and not sent["delivers"]
    if sent["rewarded_bits"]:
        sent["rewarded_bits"] = process["earned_bits"]


@helper
def prbs_for(block_bits: np.ndarray, queue_bits: int, free_prbs: int) -> int:
    """Return the fewest PRBs whose block holds a queue, or else all that are free; `block_bits` runs over PRBs."""
    n_prb = 1
    while n_prb < free_prbs and block_bits[n_prb] < queue_bits:
        n_prb += 1
    return n_prb


@helper
def _prepare_grant(cells: Cells, links: Links, air: Air, cell: int) -> int:
    """Put a new block of the named user, with the agent's action, into a free process, and return that."""
    state, link = cells.states[cell], cell * cells.settings.n_ues + cells.states[cell]["ue"]
    slot, action, user = state["slot"], state["action"], cells.users[link]
    slot_kind, index = phase_of(slot, air.timing)["slot_kind"], free_process(links.processes[link], slot)
    block_bits = cells.block_bits[slot_kind, action]
    n_prb = prbs_for(block_bits, user["queue"]["ready_bits"], air.windows.n_prb - state["next_prb"])

    process = links.processes[link, index]
    start_block(process, action, links.states[link]["clock"]["step"], slot, slot_kind)
    grant = process["grant"]
    grant["format"] = slot_kind * links.layout.n_per_kind + (n_prb - 1) * links.layout.n_actions + action
    grant["n_prb"], grant["payload_bits"] = n_prb, load(cells, link, index, slot, block_bits[n_prb])
    state["n_grants"] += 1
    user["turn"]["last_grant"][slot_kind], user["turn"]["last_grant_slot"] = state["n_grants"], slot
    return index


@helper
def send_grant(cells: Cells, links: Links, air: Air, cell: int) -> bool:
    """Send the named user's new block and return true, or note the rank that its window lacks."""
    state = cells.states[cell]
    if not _has_rank(cells, links, air, cell, state["ue"], air.formats[0, 0, state["action"]]["rank"]):
        return False
    _send(cells, links, air, cell, state["ue"], _prepare_grant(cells, links, air, cell))
    return True


@helper
def send_retransmissions(cells: Cells, links: Links, air: Air, cell: int) -> bool:
    """Send all that are due and fit, and return true; or note the rank that a window lacks."""
    state = cells.states[cell]
    slot_kind = phase_of(state["slot"], air.timing)["slot_kind"]
    while state["next_prb"] < air.windows.n_prb:
        ue, index = next_retransmission(cells, links, cell, slot_kind, air.windows.n_prb - state["next_prb"])
        if ue == NO_USER:
            break
        grant = links.processes[cell * cells.settings.n_ues + ue, index]["grant"]
        if not _has_rank(cells, links, air, cell, ue, air.flat_formats[grant["format"]]["rank"]):
            return False
        _send(cells, links, air, cell, ue, index)
    return True
