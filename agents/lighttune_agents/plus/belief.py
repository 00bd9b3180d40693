"""What ACK/NACKs add to the network's forecast, and the choice that follows from both.

The true SINR is the forecast plus a residual: a slow part common to all ranks, a slow part for each rank, and a fast
part. Several Gaussian filters, each with another idea of how large and how fast the parts are, follow the residual, and
are weighed by how well they predicted recent ACK/NACKs.
"""

import math

import numpy as np

from lighttune_agents.plus.forecast import DEVIATION, expected_margin_db, place_for
from lighttune_gym.jit import helper, kernel

_COMMON, _FAST, N_PARTS = 4, 5, 6  # parts 0 to 3 are the ranks'
FILTER = np.dtype(
    [
        ("mean_db", np.float64, (N_PARTS,)),
        ("covariance", np.float64, (N_PARTS, N_PARTS)),
        ("weight", np.float64),
        ("prior_weight", np.float64),
        ("slow_db", np.float64),  # standard deviation of the common part
        ("rank_db", np.float64),  # of each rank's
        ("slow_slots", np.float64),  # their correlation time
        ("fast_share", np.float64),  # of the forecast's variance that is correlated from slot to slot
        ("fast_db", np.float64),  # a standard deviation beyond the forecast's, as from an unseen neighbour
        ("fast_slots", np.float64),
    ]
)
OUTLOOK = np.dtype(
    [
        ("bler", np.float64),  # of first attempts
        ("delivered", np.float64),  # the share of blocks, by their last attempt
        ("slots", np.float64),  # that a block takes
    ]
)
_SWITCH_CHANCE = 1e-4  # in a slot, that another filter becomes the right one
_SURPRISE = 0.002  # the least chance of any outcome


@helper
def _normal_cdf(z: float) -> float:
    return 0.0 if z < -5 else 1.0 if z > 5 else 0.5 * math.erfc(-z * 0.7071067811865476)


@helper
def _scales_db(one: np.ndarray, deviation_db: float) -> tuple[float, float]:
    """Return the size of the fast part, whose own variance is 1, and the variance of what no filter can follow."""
    variance = deviation_db * deviation_db
    return math.sqrt(one["fast_share"] * variance + one["fast_db"] ** 2), (1 - one["fast_share"]) * variance


@helper
def _moments(one: np.ndarray, rank: int, fast_db: float, kept: float) -> tuple[float, float]:
    """Return the residual's mean and variance when the share `kept` of the fast part is left."""
    mean, covariance, fast = one["mean_db"], one["covariance"], fast_db * kept
    variance = covariance[rank, rank] + covariance[_COMMON, _COMMON] + 2 * covariance[rank, _COMMON]
    variance += fast * (2 * covariance[rank, _FAST] + 2 * covariance[_COMMON, _FAST] + fast * covariance[_FAST, _FAST])
    return mean[rank] + mean[_COMMON] + fast * mean[_FAST], variance + fast_db * fast_db - fast * fast


@helper
def age(filters: np.ndarray, slots: float) -> None:
    """Let time pass."""
    for index in range(len(filters)):
        one = filters[index]
        slow, fast = math.exp(-slots / one["slow_slots"]), math.exp(-slots / one["fast_slots"])
        for row in range(N_PARTS):
            kept = fast if row == _FAST else slow
            one["mean_db"][row] *= kept
            for column in range(N_PARTS):
                one["covariance"][row, column] *= kept * (fast if column == _FAST else slow)
            deviation = 1.0 if row == _FAST else one["slow_db"] if row == _COMMON else one["rank_db"]
            one["covariance"][row, row] += (1 - kept * kept) * deviation * deviation
        one["weight"] += min(_SWITCH_CHANCE * slots, 0.5) * (one["prior_weight"] - one["weight"])


@helper
def observe(
    filters: np.ndarray,
    rank: int,
    margin_db: float,
    deviation_db: float,
    width_db: float,
    nacks: float,
    gain: np.ndarray,
) -> None:
    """Learn from blocks of one rank (from 0) that were `margin_db` above their half point by the forecast.

    Each filter takes the Gaussian nearest to its exact posterior. `nacks` is the share that failed.
    """
    total = 0.0
    for index in range(len(filters)):
        one = filters[index]
        fast_db, white = _scales_db(one, deviation_db)
        mean_db, variance = _moments(one, rank, fast_db, 1.0)
        spread_db = math.sqrt(variance + white + width_db * width_db)
        z = (margin_db + mean_db) / spread_db
        ack = _SURPRISE + (1 - 2 * _SURPRISE) * _normal_cdf(z)
        density = math.exp(-0.5 * z * z) * 0.3989422804014327
        up, down = density / ack, density / (1 - ack)
        shift = ((1 - nacks) * up - nacks * down) / spread_db
        shrink = min(max((1 - nacks) * up * (up + z) + nacks * down * (down - z), 0.0), 0.95) / spread_db**2
        covariance = one["covariance"]
        for row in range(N_PARTS):
            gain[row] = covariance[row, rank] + covariance[row, _COMMON] + fast_db * covariance[row, _FAST]
        for row in range(N_PARTS):
            one["mean_db"][row] += shift * gain[row]
            for column in range(N_PARTS):
                covariance[row, column] -= shrink * gain[row] * gain[column]
        one["weight"] *= ack if nacks == 0 else 1 - ack if nacks == 1 else ack ** (1 - nacks) * (1 - ack) ** nacks
        total += one["weight"]
    for index in range(len(filters)):
        filters[index]["weight"] /= total


@kernel
def learn(
    filters: np.ndarray,
    feedback: np.ndarray,
    sent_actions: np.ndarray,
    attempts: np.ndarray,
    sent_slots: np.ndarray,
    forecasts: np.ndarray,
    first_slots: np.ndarray,
    actions: np.ndarray,
    slots: float,
    group: int,
    gain: np.ndarray,
) -> int:
    """Take a step's feedback, which spans so many slots, in groups of entries; return the number of updates.

    Args:
        feedback, sent_actions, attempts, sent_slots: The arrays of `info`.
        forecasts, first_slots: Those of `PastForecasts`. Each outcome is judged by the forecast of its own slot.
    """
    n_entries = n_updates = 0
    while n_entries < len(attempts) and attempts[n_entries]:
        n_entries += 1
    last = 0
    while (first := last) < n_entries:
        place = place_for(sent_slots[first], first_slots)
        last = min(first + group, n_entries)
        while place_for(sent_slots[last - 1], first_slots) != place:  # A group shares one forecast.
            last -= 1
        forecast = forecasts[place]
        age(filters, slots * (last - first) / n_entries)
        for attempt in range(len(actions[0]["half_db"])):
            chosen, count, failed = -1, 0, 0
            for entry in range(first, last):
                if attempts[entry] == attempt + 1 and (chosen < 0 or sent_actions[entry] == chosen):
                    chosen, count, failed = sent_actions[entry], count + 1, failed + (feedback[entry] < 0)
            if count:
                action = actions[chosen]
                margin_db, deviation_db = expected_margin_db(forecast, action, attempt)
                observe(
                    filters, action["rank"], margin_db, deviation_db, action["width_db"][attempt], failed / count, gain
                )
                n_updates += 1
    return n_updates


@kernel
def assess(
    filters: np.ndarray, forecast: np.ndarray, actions: np.ndarray, ahead_slots: float, trust: float, out: np.ndarray
) -> None:
    """Write each action's OUTLOOK for so many slots ahead."""
    rank, mean_db, variance = -1, 0.0, 0.0
    for index in range(len(actions)):
        action = actions[index]
        first_deviation_db = forecast[action["rank"], 0, DEVIATION]
        if action["rank"] != rank:
            rank, mean_db, variance = action["rank"], 0.0, 0.0
            for number in range(len(filters)):
                one = filters[number]
                fast_db, white = _scales_db(one, first_deviation_db)
                kept = math.exp(-ahead_slots / one["fast_slots"]) * (1.0 if one["fast_db"] else trust)
                own_db, own_variance = _moments(one, rank, fast_db, kept)
                mean_db += one["weight"] * own_db
                variance += one["weight"] * (own_variance + white + own_db * own_db)
            variance -= mean_db * mean_db
        decoded, slots = 0.0, 0.0
        for attempt in range(len(action["half_db"])):
            slots += 1 - decoded
            if decoded < 0.9999:
                margin_db, deviation_db = expected_margin_db(forecast, action, attempt)
                own = max(variance + deviation_db**2 - first_deviation_db**2, 0.25 * variance)
                decoded = max(
                    decoded, _normal_cdf((margin_db + mean_db) / math.sqrt(own + action["width_db"][attempt] ** 2))
                )
            if attempt == 0:
                out[index]["bler"] = 1 - decoded
        out[index]["delivered"], out[index]["slots"] = decoded, slots
