"""From goodness to each class's chance. The calibration is ours; it is fitted offline and never tuned.

Both forms keep the sense of an update: raising a label's goodness moves the chances toward that label.
"""

import math

import numpy as np
from scipy.special import softmax

from lighttune_gym.jit import kernel

_MAX_SAMPLES = 20_000
_RIDGE = 1e-6  # keeps the slope finite where the classes can be separated


def contrast(n_classes: int) -> np.ndarray:
    """Return the weights that turn ordered classes' goodness into one score, which rises with the class."""
    return np.linspace(-1, 1, n_classes)


@kernel
def fill_ordered(goodness: np.ndarray, calibration: np.ndarray, out: np.ndarray) -> None:
    """Write the chances [sample, class] of ordered classes."""
    slope, last = calibration[0], goodness.shape[1] - 1
    for sample in range(len(goodness)):
        score, above = 0.0, 1.0
        for label in range(last + 1):
            score += (2 * label / last - 1) * goodness[sample, label]  # the contrast
        for label in range(last):
            further = 1 / (1 + math.exp(min(calibration[1 + label] - slope * score, 80)))
            out[sample, label], above = above - further, further
        out[sample, last] = above


def calibrated_chances(goodness: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """Return [..., class].

    Args:
        calibration: A slope, for a softmax. For ordered classes, also the cuts of a proportional-odds model:
            P(class > k) = sigmoid(slope * score - cut k).
    """
    if len(calibration) == 1:
        return softmax(calibration[0] * goodness.astype(float), axis=-1)
    chances = np.empty(goodness.shape)
    fill_ordered(goodness.reshape(-1, len(calibration)), calibration, chances.reshape(-1, len(calibration)))
    return chances


def fit_calibration(goodness: np.ndarray, labels: np.ndarray, is_ordinal: bool) -> np.ndarray:
    """Return the calibration of most likelihood."""
    from scipy.optimize import minimize  # Agents that only play never need it.

    stride = -(-len(labels) // _MAX_SAMPLES)
    goodness, labels, n_cuts = goodness[::stride], labels[::stride], (goodness.shape[1] - 1) * is_ordinal

    def unpacked(free: np.ndarray) -> np.ndarray:
        """A positive slope, and cuts that ascend."""
        return np.r_[np.exp(free[0]), np.cumsum(np.r_[free[1:2], np.exp(free[2:])]) * np.exp(free[0])]

    def surprise(free: np.ndarray) -> float:
        chances = calibrated_chances(goodness, unpacked(free))[np.arange(len(labels)), labels]
        return -np.log(chances + 1e-9).mean() + _RIDGE * np.exp(free[0])

    cuts = np.quantile(goodness @ contrast(goodness.shape[1]), [np.mean(labels <= k) for k in range(n_cuts)])
    start = np.r_[0.0, cuts[:1], np.log(np.diff(cuts) + 1e-3)]
    return unpacked(minimize(surprise, start, method="L-BFGS-B", bounds=[(-30, 30)] * len(start)).x)
