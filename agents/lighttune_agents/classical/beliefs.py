"""Beliefs over a grid of SINRs."""

import numpy as np
from scipy.special import ndtr

from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper


def blers_on(grid_db: np.ndarray, link: LinkInfo, widths_db: np.ndarray, least: float) -> np.ndarray:
    """Return [action, SINR], for waterfalls of the given widths [action, 1]."""
    return ndtr((link.half_point_db[:, :1] - grid_db) / widths_db).clip(least, 1 - least)


@helper
def blur(belief: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Convolve with symmetric taps. What leaves the grid is lost."""
    size, reach = len(belief), len(taps) // 2
    for point in range(size):
        out[point] = 0.0
    for tap in range(len(taps)):
        shift, weight = tap - reach, taps[tap]
        source, target = belief[max(shift, 0) :], out[max(-shift, 0) :]
        for point in range(size - abs(shift)):
            target[point] += source[point] * weight
