"""Who is served next. A scheduler knows reports, queues and past grants, and never the channel or an outcome."""

import math
from typing import Any

from lighttune_gym.cell.queues import head_arrival_ms
from lighttune_gym.cell.state import NO_USER, Cells, Settings
from lighttune_gym.config.scenario import SPECIAL_SLOT
from lighttune_gym.config.subjects import SCHEDULERS
from lighttune_gym.jit import helper
from lighttune_gym.link.state import Links
from lighttune_gym.link.transmit import NO_PROCESS, free_process

_PROPORTIONAL_FAIR, _DEADLINE = (SCHEDULERS.index(name) for name in ("proportional-fair", "deadline"))


@helper
def fade_average(turn: Any, settings: Settings) -> None:
    """Let a slot pass in the proportional-fair average."""
    turn["average_bits"] *= 1 - settings.fairness_weight


@helper
def charge(turn: Any, band_share: float, slot_kind: int, settings: Settings) -> None:
    """Add a transmission to that average, as it is sent and at the reported rate.

    Waiting for the ACK would hand one user every slot of the HARQ round trip. Counting the block's own size would let
    an agent win airtime by sending less.
    """
    share = band_share * (settings.special_share if slot_kind == SPECIAL_SLOT else 1.0)
    turn["average_bits"] += settings.fairness_weight * share * turn["reported_bits"]


@helper
def _priority(cells: Cells, link: int, slot: int) -> float:
    turn = cells.users[link]["turn"]
    if cells.settings.scheduler == _PROPORTIONAL_FAIR:
        return turn["reported_bits"] / turn["average_bits"] if turn["average_bits"] else math.inf
    if cells.settings.scheduler == _DEADLINE:  # All packets have one budget, so the oldest is due first.
        return -head_arrival_ms(cells, link, slot)
    return 0.0


@helper
def next_user(cells: Cells, links: Links, cell: int, slot_kind: int) -> int:
    """Return who gets the next new block, or NO_USER. Among equals it is the one who has waited longest.

    Each kind of slot has its own turn. One for all could lock to the pattern, and give one user every short slot.
    """
    slot, n_ues = cells.states[cell]["slot"], cells.settings.n_ues
    best, best_priority, best_grant = NO_USER, 0.0, 0
    for ue in range(n_ues):
        link = cell * n_ues + ue
        turn = cells.users[link]["turn"]
        if not cells.users[link]["queue"]["ready_bits"] or turn["free_from_slot"] > slot:
            continue
        priority = _priority(cells, link, slot)
        has_waited_longer = priority == best_priority and turn["last_grant"][slot_kind] < best_grant
        is_better = best == NO_USER or priority > best_priority or has_waited_longer
        if is_better and free_process(links.processes[link], slot) != NO_PROCESS:
            best, best_priority, best_grant = ue, priority, turn["last_grant"][slot_kind]
    return best


@helper
def next_retransmission(cells: Cells, links: Links, cell: int, slot_kind: int, free_prbs: int) -> tuple[int, int]:
    """Return the user and the process of the oldest block that is to be sent again and fits, or NO_USER."""
    slot, n_ues = cells.states[cell]["slot"], cells.settings.n_ues
    oldest, oldest_index, oldest_slot = NO_USER, NO_PROCESS, slot
    for ue in range(n_ues):
        link = cell * n_ues + ue
        if cells.users[link]["turn"]["free_from_slot"] > slot:
            continue
        for index in range(links.processes.shape[1]):
            process = links.processes[link, index]
            if process["failed_attempts"] and process["ready_slot"] <= slot and process["first_slot"] < oldest_slot:
                fits = process["slot_kind"] == slot_kind and process["grant"]["n_prb"] <= free_prbs
                if fits:
                    oldest, oldest_index, oldest_slot = ue, index, process["first_slot"]
    return oldest, oldest_index
