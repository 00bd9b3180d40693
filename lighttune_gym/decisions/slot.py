"""The slot family: in each slot that carries data, the gNB chooses the rank and the MCS of a new block."""

import numpy as np

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.decisions.family import Family, Report
from lighttune_gym.decisions.info import LinkInfo, ObservationField
from lighttune_gym.decisions.observation import AVERAGED_PERIODS, CQI, PAST_REPORTS, RANK, SINR_DB, laid_out, push
from lighttune_gym.decisions.stepping import ends_timed_step, publish, report_of, takes_report
from lighttune_gym.engine._bound import Stored, unpacked
from lighttune_gym.engine.hear import action_in_flight
from lighttune_gym.engine.schedulers import next_retransmission, next_user
from lighttune_gym.engine.state import ATTEMPT_ROW, FEEDBACK_ROW, NO_USER, PLAYING, Links
from lighttune_gym.engine.timing import (
    Timing,
    answers_at_once,
    carrier_phases,
    data_slots,
    phase_of,
    report_in_force,
    slots_until,
)
from lighttune_gym.engine.world import World, max_prbs_of, note_wants
from lighttune_gym.kernels.jit import helper, kernel
from lighttune_gym.phy.capacity import capacity_bits, sinr_db_at

_MCS = (-1, 28, "integer")
_RECENT_BLOCKS, _AVERAGED_BLOCKS = 8, 64


def _timing(scenario: Scenario) -> Timing:
    phases = carrier_phases(scenario)
    steps = data_slots(phases)
    is_step = [slot in steps for slot in range(len(phases))]
    phases["step_slots"] = [1 + slots_until(is_step, slot + 1) for slot in range(len(phases))]
    laps, rest = divmod(scenario.episode_steps, len(steps))
    return Timing(
        phases=phases,
        agent_lag_slots=0,
        acts_by_report=False,
        csi_period_slots=scenario.csi_period_slots,
        csi_delay_slots=scenario.csi_delay_slots,
        first_slot=steps[0],
        end_slot=laps * len(phases) + steps[rest],
        max_feedback=answers_at_once(scenario, phases),
        data_slots_per_step=1.0,
    )


def _fields(timing: Timing) -> dict[str, ObservationField]:
    longest_wait_slots = int(timing.phases["report_wait_slots"].max() + timing.phases["sounding_lead_slots"].max())
    oldest_slots = timing.csi_period_slots + timing.csi_delay_slots + longest_wait_slots
    # Histories start with the latest.
    return laid_out(
        {
            "cqi": ((), *CQI),
            "sinr_db": ((), *SINR_DB),
            "csi_age_slots": ((), 0, oldest_slots, "integer"),
            "past_ri": ((PAST_REPORTS,), *RANK),
            "past_sinr_db": ((PAST_REPORTS,), *SINR_DB),
            "average_ri": ((), 0.0, 4.0),
            "average_sinr_db": ((), *SINR_DB),
            "recent_feedback": ((_RECENT_BLOCKS,), -1, 1, "integer"),
            "in_flight_rank": ((_RECENT_BLOCKS,), *RANK),
            "in_flight_level": ((_RECENT_BLOCKS,), *_MCS),
            "new_block": ((), 0, 1, "integer"),
        }
    )


def _read_report(link: LinkInfo, observation: np.ndarray) -> Report:
    rank = link.read(observation, "ri")
    sinr_db = link.read(observation, "sinr_db")
    bits = capacity_bits(rank, sinr_db)
    return Report(rank, link.read(observation, "cqi"), sinr_db, [sinr_db_at(other, bits) for other in (1, 2, 3, 4)])


@helper
def enter_report(seen: np.void, state: np.void, report: np.void, number: int) -> None:
    """Enter a new report, in the observation and in the link's state."""
    state["reported_rank"] = report["rank"]
    state["reported_cqi"] = report["cqi"][report["rank"] - 1]
    show_report(seen, report, number)


@helper
def show_report(seen: np.void, report: np.void, number: int) -> None:
    """Enter a new report in the observation alone."""
    rank, sinr_db = report["rank"], report["reported_sinr_db"]
    is_first = seen["ri"] == 0  # It also stands for those before it.
    push(seen["past_ri"], 1)
    push(seen["past_sinr_db"], 1)
    for past in range(PAST_REPORTS if is_first else 1):
        seen["past_ri"][past] = rank if is_first else seen["ri"]
        seen["past_sinr_db"][past] = sinr_db if is_first else seen["sinr_db"]
    seen["ri"] = rank
    seen["cqi"] = report["cqi"][rank - 1]
    seen["sinr_db"] = sinr_db
    weight = 1.0 if is_first else 1 / min(number + 1, 2 * AVERAGED_PERIODS)
    seen["average_ri"] += weight * (rank - seen["average_ri"])
    seen["average_sinr_db"] += weight * (sinr_db - seen["average_sinr_db"])


@helper
def report_age_slots(slot: int, timing: Timing) -> int:
    """Return how long ago the report in force was measured."""
    due_slot = report_in_force(slot, timing) * timing.csi_period_slots - timing.csi_delay_slots
    return slot - due_slot + phase_of(due_slot, timing)["sounding_lead_slots"]


@helper
def enter_action(seen: np.void, n_sent: int, chosen: np.void) -> None:
    """Enter the format of an action that starts a block, which is the link's transmission of that number."""
    margin_db = seen["sinr_db"] - chosen["threshold_db"]
    seen["average_margin_db"] += (margin_db - seen["average_margin_db"]) / min(n_sent, _AVERAGED_BLOCKS)


@helper
def enter_outcomes(seen: np.void, links: Links, link: int, formats: np.ndarray) -> None:
    """Enter the ACK/NACKs heard since the link's last step, and what is still unanswered."""
    heard = links.states[link]["heard"]
    feedback = links.feedback[link]
    for entry in range(heard["n_outcomes"]):
        if feedback[ATTEMPT_ROW, entry] == 1:
            push(seen["recent_feedback"], 1)
            seen["recent_feedback"][0] = feedback[FEEDBACK_ROW, entry]
            is_nack = feedback[FEEDBACK_ROW, entry] < 0
            seen["average_bler"] += (is_nack - seen["average_bler"]) / min(heard["n_first_answered"], _AVERAGED_BLOCKS)
    for back in range(_RECENT_BLOCKS):
        action = action_in_flight(links, link, back)
        seen["in_flight_rank"][back] = formats[action]["rank"] if action >= 0 else 0
        seen["in_flight_level"][back] = formats[action]["level"] if action >= 0 else -1


@helper
def _starts_block(world: World, link: int) -> bool:
    """Return whether the link's present slot has room for a new block."""
    return next_retransmission(world, link, world.windows.n_prb)[0] == NO_USER and next_user(world, None, link) == 0


@kernel
def _step(stored: Stored) -> int:
    world, _, _, exchange, records = unpacked(stored)
    is_stalled = False
    for link in range(world.first_cell, world.end_cell):
        if ends_timed_step(world, exchange, link):
            seen = records[link]
            state = world.links.states[link]
            slot = world.cells[link]["slot"]
            if state["heard"]["n_blocks_started"]:
                widest = (max_prbs_of(world, link, 0) - 1) * world.links.layout.per_prb
                enter_action(seen, state["heard"]["n_sent"], world.formats[widest + state["choice"]["action"]])
            enter_outcomes(seen, world.links, link, world.formats)
            number = report_in_force(slot, world.timing)
            if takes_report(world, link, 0, number):
                enter_report(seen, state, report_of(world, link, 0, number), number)
            seen["new_block"] = _starts_block(world, link)
            seen["csi_age_slots"] = report_age_slots(slot, world.timing)
            publish(world, exchange, link)
        is_stalled |= world.cells[link]["status"] == PLAYING
    return note_wants(world) if is_stalled else 0


FAMILY = Family(
    name="slot",
    side="slot",
    title="gNB (slot) family",
    level_name="MCS",
    timing=_timing,
    mcs_of_level=lambda scenario: {mcs: mcs for mcs in scenario.schemes},
    level_of_cqi=lambda scenario: list(scenario.mcs_of_cqi.values()),
    fields=_fields,
    read_report=_read_report,
    step=_step,
)
