"""The observations of both families. Their layout is the same for every scenario."""

import math
from typing import Any

import numpy as np

from lighttune_gym._jit import helper
from lighttune_gym.link.harq import ATTEMPT, FEEDBACK, Links, next_process
from lighttune_gym.link.info import ObservationField
from lighttune_gym.link.timing import Family

_SINR_DB = (-30.0, 50.0)
_RANK, _CQI, _MCS = (0, 4, "integer"), (0, 15, "integer"), (-1, 28, "integer")
_PAST, _RECENT = 3, 8
_AVERAGED_PERIODS, _AVERAGED_BLOCKS = 8, 64


def observation_fields(family: Family, max_feedback: int = 1, max_age_slots: int = 1) -> dict[str, ObservationField]:
    """Return a family's fields. Those of shape (4,) run over the ranks; histories start with the latest."""
    common: dict[str, tuple[Any, ...]] = {
        "ri": ((), *_RANK),
        "average_bler": ((), 0.0, 1.0),
        "average_margin_db": ((), -15.0, 15.0),
    }
    if family == "ue":
        own: dict[str, tuple[Any, ...]] = {
            "cqi": ((4,), *_CQI),
            "sinr_db": ((4,), *_SINR_DB),
            "past_sinr_db": ((4 * _PAST,), *_SINR_DB),
            "average_sinr_db": ((4,), *_SINR_DB),
            "capacity_sinr_db": ((4,), *_SINR_DB),
            "snr_db": ((), *_SINR_DB),
            "delay_spread_ns": ((), 0.0, 4.0, "log"),
            "doppler_hz": ((), 0.0, 3.7, "log"),
            "acks": ((), 0, max_feedback, "integer"),
            "nacks": ((), 0, max_feedback, "integer"),
            "last_rank": ((), *_RANK),
            "last_level": ((), *_CQI),
        }
    else:
        own = {
            "cqi": ((), *_CQI),
            "sinr_db": ((), *_SINR_DB),
            "csi_age_slots": ((), 0, max_age_slots, "integer"),
            "past_ri": ((_PAST,), *_RANK),
            "past_sinr_db": ((_PAST,), *_SINR_DB),
            "average_ri": ((), 0.0, 4.0),
            "average_sinr_db": ((), *_SINR_DB),
            "recent_feedback": ((_RECENT,), -1, 1, "integer"),
            "in_flight_rank": ((_RECENT,), *_RANK),
            "in_flight_level": ((_RECENT,), *_MCS),
            "new_block": ((), 0, 1, "integer"),
        }
    fields, start = {}, 0
    for name, (shape, *limits) in (common | own).items():
        fields[name] = ObservationField(start, shape, *limits)
        start += math.prod(shape)
    return fields


def observation_scaling(fields: dict[str, ObservationField]) -> np.ndarray:
    """Return [(slope, offset), element], which take physical values to -1 to 1."""
    low, high = np.array([(f.low, f.high) for f in fields.values() for _ in range(math.prod(f.shape))]).T
    return np.array([2 / (high - low), (high + low) / (low - high)], np.float32)


def _record_of(family: Family) -> np.dtype:
    return np.dtype([(name, np.float32, field.shape) for name, field in observation_fields(family).items()])


# The same memory as an observation before scaling, so that kernels can write fields by name.
UE_RECORD, SLOT_RECORD = _record_of("ue"), _record_of("slot")


@helper
def _push(history: np.ndarray, count: int) -> None:
    for index in range(len(history) - 1, count - 1, -1):
        history[index] = history[index - count]


@helper
def observe_ue(seen: Any, links: Links, link: int, report: Any, formats: np.ndarray) -> None:
    """Bring a UE_RECORD, all zero at reset, up to date after a period."""
    state = links.states[link]
    n_periods = state["seen_report"]
    if n_periods:
        chosen = formats[state["action"]]
        weight = 1 / min(n_periods, _AVERAGED_PERIODS)
        margin_db = seen["sinr_db"][chosen["rank"] - 1] - chosen["threshold_db"]
        seen["average_margin_db"] += weight * (margin_db - seen["average_margin_db"])
        seen["last_rank"], seen["last_level"] = chosen["rank"], chosen["level"]
        seen["acks"], seen["nacks"] = state["step_first_acks"], state["step_first_nacks"]
        if seen["acks"] + seen["nacks"]:
            seen["average_bler"] += weight * (seen["nacks"] / (seen["acks"] + seen["nacks"]) - seen["average_bler"])

    _push(seen["past_sinr_db"], 4)
    weight = 1 / min(n_periods + 1, _AVERAGED_PERIODS)
    for rank in range(4):
        sinr_db = report["sinr_db"][rank]
        for past in range(1 if n_periods else _PAST):
            seen["past_sinr_db"][4 * past + rank] = seen["sinr_db"][rank] if n_periods else sinr_db
        seen["cqi"][rank], seen["sinr_db"][rank] = report["cqi"][rank], sinr_db
        seen["capacity_sinr_db"][rank] = report["capacity_sinr_db"][rank]
        seen["average_sinr_db"][rank] += weight * (sinr_db - seen["average_sinr_db"][rank])
    seen["ri"], seen["snr_db"] = report["rank"], report["snr_db"]
    seen["delay_spread_ns"] = math.log10(max(report["delay_spread_ns"], 1.0))
    seen["doppler_hz"] = math.log10(max(report["doppler_hz"], 1.0))


@helper
def observe_report(seen: Any, report: Any, number: int) -> None:
    """Enter a new report in a SLOT_RECORD."""
    rank, sinr_db = report["rank"], report["reported_sinr_db"]
    is_first = seen["ri"] == 0
    _push(seen["past_ri"], 1)
    _push(seen["past_sinr_db"], 1)
    for past in range(_PAST if is_first else 1):
        seen["past_ri"][past] = rank if is_first else seen["ri"]
        seen["past_sinr_db"][past] = sinr_db if is_first else seen["sinr_db"]
    seen["ri"], seen["cqi"], seen["sinr_db"] = rank, report["cqi"][rank - 1], sinr_db
    weight = 1.0 if is_first else 1 / min(number + 1, 2 * _AVERAGED_PERIODS)
    seen["average_ri"] += weight * (rank - seen["average_ri"])
    seen["average_sinr_db"] += weight * (sinr_db - seen["average_sinr_db"])


@helper
def observe_harq(seen: Any, links: Links, link: int, formats: np.ndarray) -> None:
    """Bring the rest of a SLOT_RECORD up to date after a slot, before a new report is entered."""
    state = links.states[link]
    if state["true_first_sent"]:
        margin_db = seen["sinr_db"] - formats[state["action"]]["threshold_db"]
        seen["average_margin_db"] += (margin_db - seen["average_margin_db"]) / min(state["n_sent"], _AVERAGED_BLOCKS)
    for entry in range(state["step_heard"]):
        if links.feedback[link, ATTEMPT, entry] == 1:
            feedback = links.feedback[link, FEEDBACK, entry]
            _push(seen["recent_feedback"], 1)
            seen["recent_feedback"][0] = feedback
            seen["average_bler"] += ((feedback < 0) - seen["average_bler"]) / min(state["first_sent"], _AVERAGED_BLOCKS)
    n_in_flight = min(state["n_sent"] - state["n_heard"], _RECENT)
    for back in range(_RECENT):
        seen["in_flight_rank"][back], seen["in_flight_level"][back] = 0, -1
    for back in range(n_in_flight):
        sent = formats[links.sent[link, (state["n_sent"] - 1 - back) & (links.sent.shape[1] - 1)]["action"]]
        seen["in_flight_rank"][back], seen["in_flight_level"][back] = sent["rank"], sent["level"]
    process = next_process(links.processes[link], state["slot"])
    seen["new_block"] = process >= 0 and links.processes[link, process]["failed_attempts"] == 0
