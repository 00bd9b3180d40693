"""Who is served next. A scheduler knows reports, queues and past grants, and never the channel or an outcome."""

import math

import numpy as np

from lighttune_gym.config.own_scheduler import SCHEDULERS
from lighttune_gym.config.scenario import SPECIAL_SLOT
from lighttune_gym.config.subjects import MAX_BUDGET_MS
from lighttune_gym.engine.state import NO_USER
from lighttune_gym.engine.timing import phase_of
from lighttune_gym.engine.traffic.queues import head_packet
from lighttune_gym.engine.traffic.state import OWN_SCHEDULER, Settings, Traffic
from lighttune_gym.engine.transmit import NO_PROCESS, free_process
from lighttune_gym.engine.world import World, link_of
from lighttune_gym.kernels._pointers import call_on_records
from lighttune_gym.kernels.jit import helper

_PROPORTIONAL_FAIR, _DEADLINE = (SCHEDULERS.index(name) for name in ("proportional-fair", "deadline"))


@helper
def fade_average(turn: np.void, settings: Settings) -> None:
    """Let a slot pass in the proportional-fair average."""
    turn["average_bits"] *= 1 - settings.fairness_weight


@helper
def charge(turn: np.void, band_share: float, slot_kind: int, settings: Settings) -> None:
    """Add a transmission to that average, as it is sent and at the reported rate.

    Waiting for the ACK would hand one user every slot of the HARQ round trip. Counting the block's own size would let
    an agent win airtime by sending less.
    """
    share = band_share * (settings.special_share if slot_kind == SPECIAL_SLOT else 1.0)
    turn["average_bits"] += settings.fairness_weight * share * turn["reported_bits"]


@helper
def _priority(traffic: Traffic, link: int, slot: int) -> float:
    turn = traffic.users[link]["turn"]
    if traffic.settings.scheduler == _PROPORTIONAL_FAIR:
        return turn["reported_bits"] / turn["average_bits"] if turn["average_bits"] else math.inf
    if traffic.settings.scheduler == _DEADLINE:
        arrival_ms, budget_ms = head_packet(traffic, link, slot)
        return -arrival_ms - min(budget_ms, MAX_BUDGET_MS)
    if traffic.settings.scheduler == OWN_SCHEDULER:
        return traffic.priorities[link // traffic.settings.n_ues, link % traffic.settings.n_ues]
    return 0.0


@helper
def _fill_candidates(world: World, traffic: Traffic, cell: int) -> bool:
    """Write what a user's own scheduler is told, and return whether anyone has data."""
    state = world.cells[cell]
    has_data = False
    for ue in range(state["first_ue"], state["end_ue"]):
        link = link_of(world, cell, ue)
        user, candidate = traffic.users[link], traffic.candidates[cell, ue]
        arrival_ms, budget_ms = head_packet(traffic, link, state["slot"])
        candidate["ue"] = ue
        candidate["queue_bits"] = user["queue"]["ready_bits"]
        candidate["head_delay_ms"] = state["slot"] * traffic.settings.slot_ms - arrival_ms
        candidate["budget_ms"] = budget_ms
        candidate["reported_bits"] = user["turn"]["reported_bits"]
        candidate["average_bits"] = user["turn"]["average_bits"]
        has_data |= user["queue"]["ready_bits"] > 0
    return has_data


@helper
def has_priorities(world: World, traffic: Traffic, cell: int) -> bool:
    """Ask a user's own scheduler, once for each slot and band. Return False if Python has to call it first.

    Once is enough, since a grant changes only the record of a user who gets no further one in that slot.
    """
    state = world.cells[cell]
    band = state["slot"] * world.n_ues + state["end_ue"]
    if traffic.settings.scheduler == OWN_SCHEDULER and state["ranked_band"] != band:
        state["ranked_band"] = band
        if _fill_candidates(world, traffic, cell):
            candidates = traffic.candidates[cell, state["first_ue"] : state["end_ue"]]
            priorities = traffic.priorities[cell, state["first_ue"] : state["end_ue"]]
            address = world.scheduler_address
            state["lacks_priorities"] = not (address and call_on_records(address, candidates, priorities))
            state["lacking_rank"] = 0
    return not state["lacks_priorities"]


@helper
def next_user(world: World, traffic: Traffic | None, cell: int) -> int:
    """Return who gets the next new block, or NO_USER. Among equals it is the one who has waited longest.

    Each kind of slot has its own turn. One for all could lock to the pattern, and give one user every short slot.
    """
    slot, links = world.cells[cell]["slot"], world.links
    if traffic is None:
        return NO_USER if free_process(links.processes[cell], slot) == NO_PROCESS else 0
    best, best_priority, best_grant = NO_USER, 0.0, 0
    for ue in range(world.cells[cell]["first_ue"], world.cells[cell]["end_ue"]):
        link = link_of(world, cell, ue)
        if not traffic.users[link]["queue"]["ready_bits"] or links.states[link]["free_from_slot"] > slot:
            continue
        priority = _priority(traffic, link, slot)
        last_grant = traffic.users[link]["turn"]["last_grant"][phase_of(slot, world.timing)["slot_kind"]]
        has_waited_longer = priority == best_priority and last_grant < best_grant
        is_better = best == NO_USER or priority > best_priority or has_waited_longer
        if is_better and free_process(links.processes[link], slot) != NO_PROCESS:
            best, best_priority, best_grant = ue, priority, last_grant
    return best


@helper
def next_retransmission(world: World, cell: int, free_prbs: int) -> tuple[int, int]:
    """Return the user and the process of the oldest block that is to be sent again and fits, or NO_USER."""
    slot, links = world.cells[cell]["slot"], world.links
    oldest, oldest_index, oldest_slot = NO_USER, NO_PROCESS, slot
    for ue in range(world.cells[cell]["first_ue"], world.cells[cell]["end_ue"]):
        link = link_of(world, cell, ue)
        if not links.states[link]["n_failed"] or links.states[link]["free_from_slot"] > slot:
            continue
        for index in range(links.processes.shape[1]):
            process = links.processes[link, index]
            if process["failed_attempts"] and process["ready_slot"] <= slot and process["first_slot"] < oldest_slot:
                is_its_kind = process["slot_kind"] == phase_of(slot, world.timing)["slot_kind"]
                if is_its_kind and process["grant"]["n_prb"] <= free_prbs:
                    oldest = ue
                    oldest_index = index
                    oldest_slot = process["first_slot"]
    return oldest, oldest_index
