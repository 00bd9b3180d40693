"""The UE family: once a CSI period, the agent chooses the rank and the CQI to report."""

import math
from typing import Any

import numpy as np

from lighttune_gym._bound import Stored, unpacked
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.families.family import Family, Report
from lighttune_gym.families.observation import AVERAGED_PERIODS, CQI, PAST_REPORTS, RANK, SINR_DB, laid_out, push
from lighttune_gym.families.stepping import STALLED, STEPPED, advance, publish, take_report
from lighttune_gym.jit import helper, kernel
from lighttune_gym.link.info import LinkInfo, ObservationField
from lighttune_gym.link.timing import Timing, answers_at_once, carrier_phases, data_slots
from lighttune_gym.nr.tables import mcs_of_cqi


def _timing(scenario: Scenario) -> Timing:
    phases, period_slots = carrier_phases(scenario), scenario.csi_period_slots
    phases["step_slots"] = period_slots
    return Timing(
        phases=phases,
        agent_lag_slots=scenario.csi_delay_slots,
        acts_by_report=True,
        csi_period_slots=period_slots,
        csi_delay_slots=scenario.csi_delay_slots,
        first_slot=0,
        end_slot=scenario.episode_steps * period_slots,
        max_feedback=period_slots + answers_at_once(scenario, phases) - 1,
        data_slots_per_step=period_slots * (len(data_slots(phases)) / len(phases)),
    )


def _fields(timing: Timing) -> dict[str, ObservationField]:
    # Those of shape (4,) run over the ranks; the history starts with the latest.
    return laid_out(
        {
            "cqi": ((4,), *CQI),
            "sinr_db": ((4,), *SINR_DB),
            "past_sinr_db": ((4 * PAST_REPORTS,), *SINR_DB),
            "average_sinr_db": ((4,), *SINR_DB),
            "capacity_sinr_db": ((4,), *SINR_DB),
            "snr_db": ((), *SINR_DB),
            "delay_spread_ns": ((), 0.0, 4.0, "log"),
            "doppler_hz": ((), 0.0, 3.7, "log"),
            "acks": ((), 0, timing.max_feedback, "integer"),
            "nacks": ((), 0, timing.max_feedback, "integer"),
            "last_rank": ((), *RANK),
            "last_level": ((), *CQI),
        }
    )


def _read_report(link: LinkInfo, observation: np.ndarray) -> Report:
    rank, sinr_db = link.read(observation, "ri"), link.read(observation, "sinr_db").tolist()
    return Report(rank, int(link.read(observation, "cqi")[rank - 1]), sinr_db[rank - 1], sinr_db)


@helper
def _enter_period(seen: Any, heard: Any, chosen: Any) -> None:
    """Enter the action of the period that has just ended, and the ACK/NACKs heard in it."""
    weight = 1 / min(heard["report_number"], AVERAGED_PERIODS)
    margin_db = seen["sinr_db"][chosen["rank"] - 1] - chosen["threshold_db"]
    seen["average_margin_db"] += weight * (margin_db - seen["average_margin_db"])
    seen["last_rank"], seen["last_level"] = chosen["rank"], chosen["level"]
    seen["acks"], seen["nacks"] = heard["first_acks"], heard["first_nacks"]
    if seen["acks"] + seen["nacks"]:
        bler = seen["nacks"] / (seen["acks"] + seen["nacks"])
        seen["average_bler"] += weight * (bler - seen["average_bler"])


@helper
def _enter_report(seen: Any, report: Any, number: int) -> None:
    push(seen["past_sinr_db"], 4)
    weight = 1 / min(number + 1, AVERAGED_PERIODS)
    for column in range(4):
        sinr_db = report["sinr_db"][column]
        # The first report also stands for those before it.
        for past in range(1 if number else PAST_REPORTS):
            seen["past_sinr_db"][4 * past + column] = seen["sinr_db"][column] if number else sinr_db
        seen["cqi"][column], seen["sinr_db"][column] = report["cqi"][column], sinr_db
        seen["capacity_sinr_db"][column] = report["capacity_sinr_db"][column]
        seen["average_sinr_db"][column] += weight * (sinr_db - seen["average_sinr_db"][column])
    seen["ri"], seen["snr_db"] = report["rank"], report["snr_db"]
    seen["delay_spread_ns"] = math.log10(max(report["delay_spread_ns"], 1.0))
    seen["doppler_hz"] = math.log10(max(report["doppler_hz"], 1.0))


@kernel
def _step_links(stored: Stored) -> int:
    exchange, records, links, windows, timing, rules, formats, tables = unpacked(stored)
    n_stalled = 0
    for link in range(len(records)):
        progress = advance(exchange, links, link, windows, timing, rules, formats, tables)
        n_stalled += progress == STALLED
        if progress == STEPPED:
            clock, heard = links.states[link]["clock"], links.states[link]["heard"]
            number = clock["slot"] // timing.csi_period_slots
            report = take_report(exchange, links, link, windows, rules, number)
            if number:
                _enter_period(records[link], heard, formats[clock["action"]])
            _enter_report(records[link], report, number)
            publish(exchange, links, link, timing, rules)
    return n_stalled


FAMILY = Family(
    name="ue",
    title="UE family",
    level_name="CQI",
    timing=_timing,
    mcs_of_level=mcs_of_cqi,
    level_of_cqi=lambda mcs_table: list(mcs_of_cqi(mcs_table)),
    fields=_fields,
    read_report=_read_report,
    step_links=_step_links,
)
