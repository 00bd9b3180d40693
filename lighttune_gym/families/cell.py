"""The cell family: for each new block, the scheduler names a user, and the agent chooses the rank and the MCS."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lighttune_gym._bound import Stored, unpacked
from lighttune_gym.cell.queues import FULL_QUEUE_BITS, head_arrival_ms, score_unfinished
from lighttune_gym.cell.schedulers import next_user
from lighttune_gym.cell.slots import Air, channel_of, has_windows, hear_all, open_slot, send_grant, send_retransmissions
from lighttune_gym.cell.state import AWAITING_ACTION, ENDED, NO_USER, PLAYING, Cells
from lighttune_gym.cell.traffic import draw_packet
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import MAX_BUDGET_MS
from lighttune_gym.families import slot as slot_family
from lighttune_gym.families.observation import continued
from lighttune_gym.families.stepping import NEW_EPISODE, NO_ACTION, Exchange, Rules, scale
from lighttune_gym.jit import helper, kernel
from lighttune_gym.link.hear import forget_step
from lighttune_gym.link.info import ObservationField
from lighttune_gym.link.state import Links
from lighttune_gym.link.timing import Timing, phase_of, report_in_force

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
def _begin_episode(cells: Cells, links: Links, cell: int) -> None:
    cells.states[cell]["status"], cells.states[cell]["action"] = PLAYING, NO_ACTION
    for link in range(cell * cells.settings.n_ues, (cell + 1) * cells.settings.n_ues):
        links.states[link]["clock"]["step"] = links.states[link]["heard"]["report_number"] = -1
        forget_step(links.states[link]["heard"], links.feedback[link])
        draw_packet(cells.users[link]["source"], cells.settings)


@helper
def _take_action(cells: Cells, links: Links, cell: int, action: int) -> None:
    """Begin a step: the named user's agent has now seen its outcomes and its report."""
    state, link = cells.states[cell], cell * cells.settings.n_ues + cells.states[cell]["ue"]
    state["status"], state["action"] = PLAYING, action
    links.states[link]["clock"]["step"] += 1
    forget_step(links.states[link]["heard"], links.feedback[link])
    cells.users[link]["turn"]["has_new_report"] = False


@helper
def _take_reports(records: np.ndarray, cells: Cells, links: Links, air: Air, cell: int) -> None:
    """Let each user's report reach the gNB, whether or not that user is served."""
    number = report_in_force(cells.states[cell]["slot"], air.timing)
    for ue in range(cells.settings.n_ues):
        link, channel = cell * cells.settings.n_ues + ue, channel_of(cells, air, cell, ue)
        heard, turn = links.states[link]["heard"], cells.users[link]["turn"]
        if number != heard["report_number"]:
            report = air.windows.reports[channel, number - air.windows.headers[channel]["first_report"]]
            slot_family.enter_report(records[link], report, number)
            heard["report_number"], turn["has_new_report"] = number, True
            turn["reported_bits"] = cells.reported_bits[report["rank"], report["cqi"][report["rank"] - 1]]


@helper
def _play(records: np.ndarray, cells: Cells, links: Links, air: Air, cell: int) -> None:
    """Go on until an action is needed or the episode has ended. A cell that is left PLAYING is stalled."""
    state, n_ues = cells.states[cell], cells.settings.n_ues
    if state["action"] != NO_ACTION:
        if not send_grant(cells, links, air, cell):
            return
        link, whole_band = cell * n_ues + state["ue"], air.formats[0, air.windows.n_prb - 1]
        slot_family.enter_action(records[link], links.states[link]["heard"], whole_band[state["action"]])
        state["action"] = NO_ACTION
    while True:
        if state["n_opened_slots"] == state["slot"]:
            has_ended = state["slot"] == air.timing.end_slot
            if not (has_ended or has_windows(cells, air, cell)):
                return
            hear_all(cells, links, cell)
            _take_reports(records, cells, links, air, cell)
            if has_ended:
                for link in range(cell * n_ues, (cell + 1) * n_ues):
                    score_unfinished(cells, link)
                state["status"], state["next_prb"] = ENDED, air.windows.n_prb
                return
            open_slot(cells, air, cell)
        if not send_retransmissions(cells, links, air, cell):
            return
        slot_kind = phase_of(state["slot"], air.timing)["slot_kind"]
        ue = next_user(cells, links, cell, slot_kind) if state["next_prb"] < air.windows.n_prb else NO_USER
        if ue != NO_USER:
            state["status"], state["ue"] = AWAITING_ACTION, ue
            return
        state["slot"] += 1


@helper
def _observe(seen: Any, cells: Cells, links: Links, air: Air, cell: int) -> None:
    """Complete the named user's observation."""
    state, link = cells.states[cell], cell * cells.settings.n_ues + cells.states[cell]["ue"]
    slot, user = state["slot"], cells.users[link]
    slot_family.enter_outcomes(seen, links, link, air.formats[0, 0])
    seen["csi_age_slots"] = slot_family.report_age_slots(slot, air.timing)
    seen["new_block"] = state["status"] == AWAITING_ACTION
    head_delay_ms = slot * cells.settings.slot_ms - head_arrival_ms(cells, link, slot)
    seen["queue_bits"] = math.log10(max(user["queue"]["ready_bits"], 1))
    seen["head_delay_ms"] = math.log10(max(head_delay_ms, _SHORTEST_MS))
    seen["budget_ms"] = math.log10(min(cells.settings.budget_ms, MAX_BUDGET_MS))
    seen["free_prbs"] = air.windows.n_prb - state["next_prb"]
    seen["slots_since_grant"] = slot - user["turn"]["last_grant_slot"]


@helper
def _publish(exchange: Exchange, cells: Cells, links: Links, rules: Rules, cell: int) -> None:
    state, result = cells.states[cell], exchange.results[cell]
    link = cell * cells.settings.n_ues + state["ue"]
    scale(exchange, link, cell)
    result["acked_bits"], result["slot"] = links.states[link]["heard"]["acked_bits"], state["slot"]
    result["new_report"] = cells.users[link]["turn"]["has_new_report"]
    bits, failures = state["acked_bits"], state["first_nacks"]
    if rules.undelayed_reward:
        bits, failures = state["delivered_bits"], state["first_failed"]
    result["reward"] = bits / rules.peak_bits - rules.bler_penalty * failures
    state["acked_bits"] = state["first_nacks"] = state["delivered_bits"] = state["first_failed"] = 0


@kernel
def _step_cells(stored: Stored) -> int:
    exchange, records, cells, links, air, rules = unpacked(stored)
    n_stalled = 0
    for cell in range(len(cells.states)):
        state, action = cells.states[cell], exchange.actions[cell]
        exchange.actions[cell] = NO_ACTION
        if action == NEW_EPISODE:
            _begin_episode(cells, links, cell)
        elif action != NO_ACTION and state["status"] == AWAITING_ACTION:
            _take_action(cells, links, cell, action)
        if state["status"] == PLAYING:
            _play(records, cells, links, air, cell)
            if state["status"] == PLAYING:
                n_stalled += 1
            else:
                _observe(records[cell * cells.settings.n_ues + state["ue"]], cells, links, air, cell)
                _publish(exchange, cells, links, rules, cell)
    return n_stalled


FAMILY = replace(
    slot_family.FAMILY,
    name="cell",
    title="Cell family",
    timing=_timing,
    fields=_fields,
    step_links=_step_cells,
    simulation="lighttune_gym.cell_simulation:CellSimulation",
)
