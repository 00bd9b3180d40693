"""What ACK/NACKs add to the forecast from the reports.

The true SINR is the forecast plus a residual: a slow part common to all ranks, a slow part for each rank, and a fast
part. Several Gaussian filters, each with another idea of how large and how fast the parts are, follow the residual, and
are weighed by how well they predicted recent ACK/NACKs.
"""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus.forecast import (
    TAIL_CHANCE,
    TAIL_DEPTH,
    TAIL_DEVIATION,
    PastForecasts,
    expected_margin_db,
    level_db,
    normal_cdf,
    place_for,
)
from lighttune_agents.protocol.step import Step, count_outcomes
from lighttune_gym.jit import helper

COMMON, FAST, N_PARTS = 4, 5, 6  # parts 0 to 3 are the ranks'
FILTER = np.dtype(
    [
        ("mean_db", np.float64, (N_PARTS,)),
        ("covariance", np.float64, (N_PARTS, N_PARTS)),
        ("weight", np.float64),
        ("prior_weight", np.float64),
        ("slow_db", np.float64),  # standard deviation of the common part
        ("slow_slots", np.float64),  # its correlation time
        ("rank_db", np.float64),  # the same two of each rank's part
        ("rank_slots", np.float64),
        ("fast_share", np.float64),  # of the forecast's variance that is correlated from slot to slot
        ("fast_db", np.float64),  # a standard deviation beyond the forecast's, as from an unseen neighbour
        ("fast_slots", np.float64),
        ("most_deviation_db", np.float64),  # of the forecast's, that it takes for fading
        ("ignores_reports", np.float64),  # 1 if what a new report adds is taken off again: the ACK/NACKs knew it first
    ]
)
HISTORY = np.dtype(
    [
        ("gain", np.float64, (N_PARTS,)),  # room to work
        ("slot", np.float64),  # of the latest outcome, for which the filters stand
        ("level_db", np.float64, (4,)),  # of that outcome's forecast
        ("false_nacks", np.float64),  # the least chance of a NACK
        ("count", np.float64),
    ]
)
_SWITCH_CHANCE = 1e-4  # in a slot, that another filter becomes the right one
_FALSE_ACKS = 0.002


@helper
def scales_db(one: Any, deviation_db: float) -> tuple[float, float]:
    """Return the size of the fast part, whose own variance is 1, and the variance of what no filter can follow."""
    variance = min(deviation_db, one["most_deviation_db"]) ** 2
    return math.sqrt(one["fast_share"] * variance + one["fast_db"] ** 2), (1 - one["fast_share"]) * variance


@helper
def moments(one: Any, rank: int, fast_db: float, kept: float) -> tuple[float, float]:
    """Return the residual's mean and variance when the share `kept` of the fast part is left."""
    mean, covariance, fast = one["mean_db"], one["covariance"], fast_db * kept
    variance = covariance[rank, rank] + covariance[COMMON, COMMON] + 2 * covariance[rank, COMMON]
    variance += fast * (2 * covariance[rank, FAST] + 2 * covariance[COMMON, FAST] + fast * covariance[FAST, FAST])
    return mean[rank] + mean[COMMON] + fast * mean[FAST], variance + fast_db * fast_db - fast * fast


@helper
def _age(filters: np.ndarray, slots: float, risen_db: float, kept: np.ndarray) -> None:
    """Let time pass, in which the forecast has risen so much."""
    for index in range(len(filters)):
        one = filters[index]
        one["mean_db"][COMMON] -= one["ignores_reports"] * risen_db
        kept[0] = kept[1] = kept[2] = kept[3] = math.exp(-slots / one["rank_slots"])
        kept[COMMON], kept[FAST] = math.exp(-slots / one["slow_slots"]), math.exp(-slots / one["fast_slots"])
        for row in range(N_PARTS):
            one["mean_db"][row] *= kept[row]
            for column in range(N_PARTS):
                one["covariance"][row, column] *= kept[row] * kept[column]
            deviation = 1.0 if row == FAST else one["slow_db"] if row == COMMON else one["rank_db"]
            one["covariance"][row, row] += (1 - kept[row] ** 2) * deviation * deviation
        one["weight"] += min(_SWITCH_CHANCE * slots, 0.5) * (one["prior_weight"] - one["weight"])


@helper
def _observe(filters: np.ndarray, history: Any, forecast: np.ndarray, sent: Any, attempt: int, nacks: float) -> None:
    """Learn from blocks of one format, of which the share `nacks` failed.

    Each filter takes the Gaussian nearest to its exact posterior.
    """
    margin_db, deviation_db = expected_margin_db(forecast, sent, attempt)
    rank, gain, span = sent["rank"], history["gain"], 1 - _FALSE_ACKS - history["false_nacks"]
    # An outcome that the tail explains says little of the residual.
    own, total = forecast[rank, min(attempt, 1)], 0.0
    tail_db = math.sqrt(deviation_db**2 + (own[TAIL_DEVIATION] / (attempt + 1)) ** 2)
    usual_share = 1 - own[TAIL_CHANCE]
    for index in range(len(filters)):
        one = filters[index]
        fast_db, white = scales_db(one, deviation_db)
        mean_db, variance = moments(one, rank, fast_db, 1.0)
        spread_db = math.sqrt(variance + white + sent["width_db"][attempt] ** 2)
        z = (margin_db + mean_db) / spread_db
        in_tail = normal_cdf((margin_db + mean_db - own[TAIL_DEPTH] / (attempt + 1)) / tail_db)
        ack = _FALSE_ACKS + span * (usual_share * normal_cdf(z) + own[TAIL_CHANCE] * in_tail)
        density = usual_share * math.exp(-0.5 * z * z) * 0.3989422804014327
        up, down = density / ack, density / (1 - ack)
        shift = ((1 - nacks) * up - nacks * down) / spread_db
        shrink = min(max((1 - nacks) * up * (up + z) + nacks * down * (down - z), 0.0), 0.95) / spread_db**2
        covariance = one["covariance"]
        for row in range(N_PARTS):
            gain[row] = covariance[row, rank] + covariance[row, COMMON] + fast_db * covariance[row, FAST]
        for row in range(N_PARTS):
            one["mean_db"][row] += shift * gain[row]
            for column in range(N_PARTS):
                covariance[row, column] -= shrink * gain[row] * gain[column]
        one["weight"] *= ack if nacks == 0 else 1 - ack if nacks == 1 else ack ** (1 - nacks) * (1 - ack) ** nacks
        total += one["weight"]
    for index in range(len(filters)):
        filters[index]["weight"] /= total
    history["count"] += 1


@helper
def _move_on(filters: np.ndarray, history: Any, forecast: np.ndarray, rank: int, slot: int) -> None:
    risen_db = level_db(forecast, rank) - history["level_db"][rank] if history["count"] else 0.0
    _age(filters, max(slot - history["slot"], 0.0), risen_db, history["gain"])
    history["slot"] = slot
    for other in range(4):
        history["level_db"][other] = level_db(forecast, other)


@helper
def _sent_row(link: Any, step: Step, row: int, entry: int, n_sent: int) -> int:
    """Return an outcome's place among so many formats. The gNB's own loop may send any MCS of the reported rank."""
    action = step.action[row, entry]
    if n_sent == link["n_actions"]:
        return action
    return action // link["n_levels"] * (n_sent // link["n_ranks"]) + step.mcs[row, entry]


@helper
def learn(
    filters: np.ndarray,
    history: Any,
    link: Any,
    step: Step,
    row: int,
    past: PastForecasts,
    table: np.ndarray,
    group: int,
) -> None:
    """Take a step's outcomes, in groups of so many. Each is judged by the forecast of its own slot."""
    forecasts, first_slots, sent_slots = past.values[row], past.first_slots[row], step.sent_slot[row]
    n_entries, last = count_outcomes(step, row), 0
    while last < n_entries:
        first = last
        place = place_for(sent_slots[first], first_slots)
        last = min(first + group, n_entries)
        while place_for(sent_slots[last - 1], first_slots) != place:  # A group shares one forecast.
            last -= 1
        _move_on(
            filters,
            history,
            forecasts[place],
            table[_sent_row(link, step, row, first, len(table))]["rank"],
            sent_slots[last - 1],
        )
        for attempt in range(len(table[0]["half_db"])):
            chosen, count, failed = -1, 0, 0
            for entry in range(first, last):
                if step.attempt[row, entry] == attempt + 1:
                    sent = _sent_row(link, step, row, entry, len(table))
                    if chosen < 0 or sent == chosen:
                        chosen, count, failed = sent, count + 1, failed + (step.feedback[row, entry] < 0)
            if count:
                _observe(filters, history, forecasts[place], table[chosen], attempt, failed / count)
