"""An online logistic regression, which an extended Kalman filter fits, and a weight between two predictors."""

import math

import numpy as np

from lighttune_agents.rules.records import Record, record
from lighttune_agents.rules.stack import local
from lighttune_agents.rules.table import clipped
from lighttune_gym.jit import helper

_LEAST_CURVATURE = (
    0.005  # A prediction that is nearly sure must still narrow the belief, or one surprise would upset it.
)
_MOST_LOGIT = 25.0


def regression_type(n_inputs: int) -> np.dtype:
    """Return the record of a Gaussian belief in so many weights."""
    return record(weights=(np.float32, n_inputs), covariance=(np.float32, (n_inputs, n_inputs)))


@helper
def logit(chance: float) -> float:
    """Return the logarithm of the odds."""
    return math.log(chance / (1 - chance))


@helper
def sigmoid(log_odds: float) -> float:
    """Invert `logit`."""
    return 1 / (1 + math.exp(-clipped(log_odds, -_MOST_LOGIT, _MOST_LOGIT)))


@helper
def log_likelihood(chance: float, share: float) -> float:
    """Return that of a chance, for each block of some of which a share has failed."""
    return share * math.log(chance) + (1 - share) * math.log1p(-chance)


@helper
def weighted_sum(regression: Record, inputs: np.ndarray, first: int, end: int) -> float:
    """Return what some of the inputs add to the logit."""
    total = 0.0
    for index in range(first, end):
        total += regression.weights[index] * inputs[index]
    return total


@helper
def fit(
    regression: Record, inputs: np.ndarray, chance: float, share: float, n_blocks: float, other_variance: float
) -> tuple[float, float]:
    """Learn that of so many blocks, each predicted with a chance, a share has failed.

    Args:
        other_variance: Of further weights whose inputs were 1, and that the caller keeps by themselves.

    Returns:
        What such a weight rises by for each unit of its variance, and what its variance falls by for each square unit.
    """
    gain = local(regression.weights)
    variance = other_variance
    for row in range(len(gain)):
        for column in range(len(gain)):
            gain[column] += regression.covariance[row, column] * inputs[row]
    for row in range(len(gain)):
        variance += gain[row] * inputs[row]
    curvature = n_blocks * max(chance * (1 - chance), _LEAST_CURVATURE)
    step = n_blocks * (share - chance) / (1 + curvature * variance)
    shrink = curvature / (1 + curvature * variance)
    for row in range(len(gain)):
        regression.weights[row] += step * gain[row]
        factor = np.float32(shrink * gain[row])
        for column in range(len(gain)):
            regression.covariance[row, column] -= factor * gain[column]
    return step, shrink


@helper
def forget(regression: Record, prior_variances: np.ndarray, share: float) -> None:
    """Give the weights a share of their first doubt again. A share of 1 sets the belief up."""
    kept = np.float32(1 - share)
    for row in range(len(prior_variances)):
        for column in range(len(prior_variances)):
            regression.covariance[row, column] *= kept
        regression.covariance[row, row] += share * prior_variances[row]
