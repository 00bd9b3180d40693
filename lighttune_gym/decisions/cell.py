"""The cell family: for each new block, the scheduler names a user, and the agent chooses the rank and the MCS."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import MAX_BUDGET_MS
from lighttune_gym.decisions import slot as slot_family
from lighttune_gym.decisions.info import ObservationField
from lighttune_gym.decisions.observation import continued
from lighttune_gym.decisions.stepping import (
    NEW_EPISODE,
    Exchange,
    OfUser,
    begin_episode,
    begin_step,
    publish,
    report_of,
    takes_report,
)
from lighttune_gym.engine._bound import Stored, unpacked
from lighttune_gym.engine.network.receiving import measure_report
from lighttune_gym.engine.network.state import Network
from lighttune_gym.engine.network.turns import fill_known_loads, row_of
from lighttune_gym.engine.slots import NEEDS_ACTION, STOPPED, has_windows, run_slots
from lighttune_gym.engine.state import AWAITING_ACTION, NO_ACTION, PLAYING
from lighttune_gym.engine.timing import Timing, report_in_force
from lighttune_gym.engine.traffic.queues import FULL_QUEUE_BITS, head_packet, score_unfinished
from lighttune_gym.engine.traffic.state import Traffic
from lighttune_gym.engine.turnover import takes_new_user
from lighttune_gym.engine.world import World, channel_of, link_of, max_prbs_of, note_wants
from lighttune_gym.kernels.jit import helper, kernel

_SHORTEST_MS = 0.01  # that the logarithmic scale shows
_TIME_MS = (math.log10(_SHORTEST_MS), math.log10(MAX_BUDGET_MS), "log")
QUEUE_FIELDS: dict[str, tuple[Any, ...]] = {
    "queue_bits": ((), 0.0, math.log10(FULL_QUEUE_BITS), "log"),
    "head_delay_ms": ((), *_TIME_MS),
    "budget_ms": ((), *_TIME_MS),
    "free_prbs": ((), 0, 275, "integer"),
    "slots_since_grant": ((), 0, 2000, "integer"),
}


def _timing(scenario: Scenario) -> Timing:
    return slot_family.FAMILY.timing(scenario)._replace(
        first_slot=0,
        end_slot=scenario.episode_slots,
        # While a user gets no new block, each process can at most use up its attempts.
        max_feedback=scenario.harq_processes * scenario.max_transmissions,
    )


def _fields(timing: Timing) -> dict[str, ObservationField]:
    return continued(slot_family.FAMILY.fields(timing), QUEUE_FIELDS)


@helper
def _take_action(world: World, records: np.ndarray, cell: int, action: int) -> None:
    """An action is for the one grant that the scheduler has just made."""
    begin_step(world, cell, action)
    link = link_of(world, cell, world.cells[cell]["ue"])
    choice = world.links.states[link]["choice"]
    n_sent = world.links.states[link]["heard"]["n_sent"]
    choice["step_in_force"] = choice["step"]
    choice["action_in_force"] = action
    widest = (max_prbs_of(world, cell, world.cells[cell]["ue"]) - 1) * world.links.layout.per_prb
    slot_family.enter_action(records[link], n_sent + 1, world.formats[widest + action])


@helper
def _report(world: World, network: Network | None, cell: int, ue: int, number: int) -> np.void:
    """Return a user's REPORT. In a network it is measured now, against what was sent at its time."""
    if network is None:
        return report_of(world, cell, ue, number)
    measured_slot = number * world.timing.csi_period_slots - world.timing.csi_delay_slots
    row = row_of(network.activity, min(measured_slot, world.cells[cell]["slot"] - 1))
    measure_report(world, network, cell, ue, number, network.activity.used_prbs[cell, row])
    return network.activity.reports[link_of(world, cell, ue)]


@helper
def _take_reports(world: World, traffic: Traffic, network: Network | None, records: np.ndarray, cell: int) -> None:
    """Let each user's report reach the gNB, whether or not that user is served."""
    number = report_in_force(world.cells[cell]["slot"], world.timing)
    for ue in range(world.n_ues):
        if takes_report(world, cell, ue, number):
            link = link_of(world, cell, ue)
            report = _report(world, network, cell, ue, number)
            state = world.links.states[link]
            if not state["has_reported"]:  # What has stood in for its reports leaves no trace in their history.
                records[link]["ri"] = 0
                state["first_report_number"] = number
            state["has_reported"] = state["heard"]["has_new_report"] = not report["is_stand_in"]
            slot_family.enter_report(records[link], state, report, number - state["first_report_number"])
            rank = report["rank"]
            traffic.users[link]["turn"]["reported_bits"] = traffic.reported_bits[rank, report["cqi"][rank - 1]]


@helper
def _take_new_users(world: World, traffic: Traffic, exchange: Exchange, cell: int) -> None:
    for ue in range(world.n_ues):
        if takes_new_user(world, traffic, cell, ue):
            for element in range(exchange.physical.shape[1]):
                exchange.physical[link_of(world, cell, ue), element] = 0


@helper
def _ends_step(
    world: World, traffic: Traffic, network: Network | None, exchange: Exchange, records: np.ndarray, cell: int
) -> bool:
    """Play on, a slot at a time, and return whether an action is needed or the episode has ended."""
    state = world.cells[cell]
    while True:
        halt = run_slots(world, traffic, network, cell)
        if halt != STOPPED:
            return halt == NEEDS_ACTION
        is_over = state["slot"] == world.timing.end_slot
        if not is_over and (traffic.settings.has_sessions or not state["slot"]):
            if not has_windows(world, cell):  # A new user comes with a new window.
                return False
            _take_new_users(world, traffic, exchange, cell)
        _take_reports(world, traffic, network, records, cell)
        if is_over:
            for ue in range(world.n_ues):
                score_unfinished(traffic, link_of(world, cell, ue), traffic.settings.episode_ms)
            state["next_prb"] = world.windows.n_prb
            return True
        state["stop_slot"] += 1


@helper
def _tell_of_user(world: World, network: Network | None, of_user: OfUser, cell: int) -> None:
    state = world.cells[cell]
    of_user.new_user[cell] = (
        state["is_named"] and world.links.states[link_of(world, cell, state["ue"])]["choice"]["step"] < 0
    )
    of_user.first_prb[cell] = state["next_prb"]
    if network is not None:
        user = network.channels.users[channel_of(world, cell, state["ue"])]
        of_user.cell[cell] = user["cell"]
        for place in range(len(user["neighbour_db"])):
            of_user.neighbour_db[cell, place] = user["neighbour_db"][place]
        fill_known_loads(world, network, cell, state["ue"], of_user.neighbour_load[cell])


@helper
def _observe(world: World, traffic: Traffic, records: np.ndarray, cell: int) -> None:
    """Complete the named user's observation."""
    state = world.cells[cell]
    link, slot = link_of(world, cell, state["ue"]), state["slot"]
    seen, user = records[link], traffic.users[link]
    slot_family.enter_outcomes(seen, world.links, link, world.formats)
    seen["csi_age_slots"] = slot_family.report_age_slots(slot, world.timing)
    seen["new_block"] = state["is_named"]
    arrival_ms, budget_ms = head_packet(traffic, link, slot)
    head_delay_ms = slot * traffic.settings.slot_ms - arrival_ms
    seen["queue_bits"] = math.log10(max(user["queue"]["ready_bits"], 1))
    seen["head_delay_ms"] = math.log10(max(head_delay_ms, _SHORTEST_MS))
    seen["budget_ms"] = math.log10(min(budget_ms, MAX_BUDGET_MS))
    seen["free_prbs"] = min(world.windows.n_prb - state["next_prb"], max_prbs_of(world, cell, state["ue"]))
    seen["slots_since_grant"] = slot - user["turn"]["last_grant_slot"]


@kernel
def _step(stored: Stored) -> int:
    world, traffic, network, exchange, records = unpacked(stored)
    is_stalled = False
    for cell in range(world.first_cell, world.end_cell):
        state, action = world.cells[cell], exchange.actions[cell]
        exchange.actions[cell] = NO_ACTION
        if action == NEW_EPISODE:
            begin_episode(world, cell)
        elif action != NO_ACTION and state["status"] == AWAITING_ACTION:
            _take_action(world, records, cell, action)
        if state["status"] == PLAYING and _ends_step(world, traffic, network, exchange, records, cell):
            _tell_of_user(world, network, exchange.of_user, cell)
            _observe(world, traffic, records, cell)
            publish(world, exchange, cell)
        is_stalled |= state["status"] == PLAYING
    return note_wants(world) if is_stalled else 0


FAMILY = replace(
    slot_family.FAMILY, name="cell", title="Cell family", timing=_timing, fields=_fields, step=_step, has_traffic=True
)
