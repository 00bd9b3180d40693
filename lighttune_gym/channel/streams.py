"""Random numbers addressed by (key, index), so that any slot can be computed at any time, in any order."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from lighttune_gym.config.fields import Drawn
from lighttune_gym.kernels.jit import brief_kernel, helper

__all__ = ["uniform", "uniforms"]

NORMAL_BITS = 12
NORMAL_MASK = 2**NORMAL_BITS - 1


class Stream:
    """The sources of randomness. Renumbering them changes every trajectory. (Numba is slow to take an Enum.)"""

    EPISODE = 0
    SEGMENT = 1
    FADING = 2
    CSI_NOISE = 3
    DECODING = 4
    PRECODER = 5
    SHADOWING = 6
    BLOCKAGE = 7
    INTERFERENCE = 8
    NEIGHBOURS = 9
    CONTROL = 10
    PEDESTRIAN = 11
    USERS = 12
    TRAFFIC = 13
    PIECE = 14
    SOUNDING = 15
    RECEIVED_SINR = 16
    POPULATION = 17
    SESSIONS = 18
    LOCATION = 19
    SUBBANDS = 20
    ESTIMATE = 21


@helper
def random_bits(key: int, index: int) -> int:
    """Return 63 random bits: the output of SplitMix64 (Steele et al., 2014) at `index`."""
    z = np.uint64(key) + np.uint64(np.int64(index)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@helper
def uniform(key: int, index: int) -> float:
    """Return a number in [0, 1)."""
    return (random_bits(key, index) >> 10) * 2.0**-53


@brief_kernel
def subkey(key: int, index: int) -> int:
    """Return the key of an independent stream."""
    return random_bits(key, index + 1)


@brief_kernel
def _fill_uniform(key: int, first: int, out: np.ndarray) -> None:
    for offset in range(len(out)):
        out[offset] = uniform(key, first + offset)


def uniforms(key: int, count: int, first: int = 0) -> np.ndarray:
    """Return a stream's numbers from index `first`."""
    out = np.empty(count)
    _fill_uniform(key, first, out)
    return out


def pick(field: Drawn, share: float) -> float:
    """Return a field's number, or the point `share` of the way through its range."""
    return field[0] + share * (field[1] - field[0]) if isinstance(field, tuple) else field


@cache
def normal_quantiles() -> np.ndarray:
    """Return equally likely values of unit variance; NORMAL_BITS random bits pick one."""
    count = 2**NORMAL_BITS
    values = np.array([NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)])
    return (values / values.std()).astype(np.float32)


def normals(key: int, count: int, first: int = 0) -> np.ndarray:
    """Return normal numbers of a stream, from index `first`."""
    return normal_quantiles()[(uniforms(key, count, first) * 2**NORMAL_BITS).astype(np.intp)]


@helper
def normal(key: int, index: int) -> float:
    """Return one, from the indices `2 * index` and the next (Box and Muller)."""
    return math.sqrt(-2 * math.log(1 - uniform(key, 2 * index))) * math.cos(2 * math.pi * uniform(key, 2 * index + 1))
