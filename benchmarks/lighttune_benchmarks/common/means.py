"""Means and their intervals, as every board, frontier, tuning and score takes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Variance(NamedTuple):
    """The variance of an estimate, from one source of noise."""

    value: float
    degrees_of_freedom: int


def ratio_of(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Divide, and give NaN where there is nothing to divide by."""
    return np.divide(sums, counts, out=np.full(np.shape(sums), np.nan), where=counts > 0)


def known_mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Return the mean of what is not NaN, and NaN where all is."""
    return ratio_of(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))


def geometric_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return that of what is not NaN. One zero makes it zero."""
    with np.errstate(divide="ignore"):
        return np.exp(known_mean(np.log(values), axis))


def variance_of_mean(samples: np.ndarray) -> Variance:
    """Take two or more independent samples."""
    return Variance(samples.var(ddof=1) / len(samples), len(samples) - 1)


def jackknife_variance(leaving_one_out: np.ndarray) -> Variance:
    """Take an estimate's values without each group of the data in turn. Those that are not finite do not count."""
    values = leaving_one_out[np.isfinite(leaving_one_out)]
    if len(values) < 2:
        return Variance(np.nan, 1)
    return Variance((len(values) - 1) * values.var(), len(values) - 1)


def half_width(parts: Sequence[Variance]) -> float:
    """Return that of Student's interval, for independent sources of noise (Welch and Satterthwaite)."""
    from scipy.special import stdtrit

    variance = sum(part.value for part in parts)
    if variance == 0:
        return 0.0
    degrees_of_freedom = 1 / sum((part.value / variance) ** 2 / part.degrees_of_freedom for part in parts)
    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance))
