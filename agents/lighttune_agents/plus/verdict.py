"""Joins the forecast and the filters into a verdict, which a second network refines.

The filters are Gaussian, and a neighbour that is either on or off is not. The second network has learnt offline what
their state means on such links. Its correction is bounded, so that the filters keep the last word on a strange one.
"""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus.belief import COMMON, FAST, moments, scales_db
from lighttune_agents.plus.forecast import DEVIATION, N_HIDDEN, SHAPE, SLOPE, Network, level_db, run
from lighttune_agents.plus.reports import names_of, record_of
from lighttune_gym.jit import helper, kernel

WIDTH = 48
MOST_SHIFT_DB, MOST_LOG_FACTOR = 6.0, 2.0
N_SPEEDS = 4  # Filters come as so many that trust the reports, so many that doubt them, and two that ignore them.
_DOUBTING, _IGNORING = N_SPEEDS, 2 * N_SPEEDS
SUMMARY = record_of(
    np.float32,
    # The last two run over the filters' speeds.
    ("residual", "spread", "rank_loss", "rank_doubt", "fast", "speed_weight"),
    (
        *("bias", "doubting_weight", "quick_drift", "slow_drift", "ignoring_weight", "wait", "freshness", "band_share"),
        *("latest", "nack_share", "quick_surprise", "slow_surprise", "experience"),
    ),
)
SUMMARY_NAMES = names_of(SUMMARY)


@helper
def _unexplained_db(one: Any, history: Any, forecast: np.ndarray, rank: int) -> float:
    """Return what a filter takes off again of the forecast's rise since the latest outcome."""
    return one["ignores_reports"] * (level_db(forecast, rank) - history["level_db"][rank]) if history["count"] else 0.0


@helper
def _ahead(
    one: Any, history: Any, forecast: np.ndarray, rank: int, fast_kept: float, slow_kept: float
) -> tuple[float, float]:
    """Return one filter's mean and variance of the residual, when such shares of its fast and common parts are left."""
    fast_db, white = scales_db(one, forecast[rank, 0, DEVIATION])
    mean_db, variance = moments(one, rank, fast_db, fast_kept)
    common_db = one["mean_db"][COMMON]
    mean_db += slow_kept * (common_db - _unexplained_db(one, history, forecast, rank)) - common_db
    return mean_db, variance + white + (1 - slow_kept**2) * max(
        one["slow_db"] ** 2 - one["covariance"][COMMON, COMMON], 0.0
    )


@helper
def join(
    filters: np.ndarray, history: Any, forecast: np.ndarray, slot: float, trust: float, summary: Any, out: np.ndarray
) -> None:
    """Write the forecast as the filters correct it for a slot, and what they say of each rank."""
    wait_slots = max(slot - history["slot"], 0.0)
    for rank in range(SHAPE[0]):
        out[rank, 0, 0] = out[rank, 0, DEVIATION] = 0.0  # At first these gather the mixture's two moments.
    for index in range(len(filters)):
        one = filters[index]
        fast_kept = math.exp(-wait_slots / one["fast_slots"]) * (1.0 if one["fast_db"] else trust)
        slow_kept = math.exp(-wait_slots / one["slow_slots"])
        for rank in range(SHAPE[0]):
            mean_db, variance = _ahead(one, history, forecast, rank, fast_kept, slow_kept)
            out[rank, 0, 0] += one["weight"] * mean_db
            out[rank, 0, DEVIATION] += one["weight"] * (variance + mean_db * mean_db)
    for rank in range(SHAPE[0]):
        mean_db = out[rank, 0, 0]
        variance = max(out[rank, 0, DEVIATION] - mean_db * mean_db, 1e-4)
        summary["residual"][rank], summary["spread"][rank] = _squashed(mean_db), math.log(variance + 0.05) / 2
        for attempt in range(SHAPE[1]):
            for column in range(DEVIATION):
                out[rank, attempt, column] = forecast[rank, attempt, column] + mean_db * (column < SLOPE)
            more = forecast[rank, attempt, DEVIATION] ** 2 - forecast[rank, 0, DEVIATION] ** 2
            out[rank, attempt, DEVIATION] = math.sqrt(max(variance + more, 0.25 * variance))
    summary["wait"], summary["freshness"] = (
        math.log(1 + min(wait_slots, 2000.0)) / 2 - 1,
        2 * math.exp(-wait_slots / 16),
    )


@helper
def _squashed(value_db: float) -> float:
    return math.asinh(value_db / 1.5)


@helper
def _odds(weight: float) -> float:
    return math.log((weight + 0.002) / (1.002 - weight)) / 3


@helper
def summarise(filters: np.ndarray, history: Any, forecast: np.ndarray, rank: int, summary: Any) -> None:
    """Write the rest of what the second network is told; `rank` is the reported one, from 0."""
    middling, doubting_weight = filters[_DOUBTING + 1], 0.0
    for own in range(SHAPE[0]):
        summary["rank_loss"][own] = _squashed(2 * middling["mean_db"][own])
        summary["rank_doubt"][own] = 2 * middling["covariance"][own, own] / max(middling["rank_db"] ** 2, 1e-6) - 1
    for speed in range(N_SPEEDS):
        summary["fast"][speed] = filters[_DOUBTING + speed]["mean_db"][FAST]
        summary["speed_weight"][speed] = _odds(filters[speed]["weight"] + filters[_DOUBTING + speed]["weight"])
        doubting_weight += filters[_DOUBTING + speed]["weight"]
    summary["bias"], summary["doubting_weight"] = _squashed(middling["mean_db"][COMMON]), _odds(doubting_weight)
    quick, slow = filters[_IGNORING], filters[_IGNORING + 1]
    summary["quick_drift"] = _squashed(quick["mean_db"][COMMON] - _unexplained_db(quick, history, forecast, rank))
    summary["slow_drift"] = _squashed(slow["mean_db"][COMMON] - _unexplained_db(slow, history, forecast, rank))
    summary["ignoring_weight"] = _odds(quick["weight"] + slow["weight"])
    summary["latest"], summary["nack_share"] = history["latest"], 3 * history["nack_share"]
    summary["quick_surprise"], summary["slow_surprise"] = 4 * history["quick_surprise"], 10 * history["slow_surprise"]
    summary["experience"] = math.log(1 + min(history["count"], 1000.0)) / 2 - 2


@helper
def gather(first: Network, summary: np.ndarray, inputs: np.ndarray) -> None:
    """Write the second network's inputs: the first one's last hidden layer, and then the summary."""
    hidden = first.hidden[N_HIDDEN - 1]
    for index in range(len(inputs)):
        inputs[index] = hidden[index] if index < len(hidden) else summary[index - len(hidden)]


@kernel
def refine(second: Network, inputs: np.ndarray, share: float, verdict: np.ndarray) -> None:
    """Add a share of the second network's correction."""
    run(second, inputs)
    for rank in range(SHAPE[0]):
        for attempt in range(SHAPE[1]):
            own = second.outputs[(rank * SHAPE[1] + attempt) * SHAPE[2] :]
            for column in range(DEVIATION):
                verdict[rank, attempt, column] += share * MOST_SHIFT_DB * own[column] / (3 + abs(own[column]))
            log_factor = share * MOST_LOG_FACTOR * own[DEVIATION] / (2 + abs(own[DEVIATION]))
            verdict[rank, attempt, DEVIATION] *= math.exp(log_factor)
