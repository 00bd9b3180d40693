"""Judges agents by a BLER ceiling."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

__all__ = ["by_scenario", "can_be_met", "is_exact", "judged_blers", "likely_bler", "upper_bound", "worst_bler"]

_LIKELY_ERRORS = 1.3  # standard errors, for nine times in ten
# The added seed is so many times the worst one seen, or the ceiling if that is more. Both are our choices, by BLERs
# on tuning seeds, of which the worst was 56 times the ceiling. The tests check the coverage on those.
_UNSEEN_OVER_WORST, _UNSEEN_OVER_CEILING = 3.0, 50.0
_SEED_COUNTS = np.outer(10 ** np.arange(7), np.arange(10, 100)).ravel()  # with two digits


def is_exact(rows: pd.DataFrame) -> bool:
    """Return whether the rows have `expected_bler`, which runs of earlier releases lack."""
    return not (rows.expected_bler.isna() & rows.first_bler.notna()).any()


def can_be_met(rows: pd.DataFrame, ceiling: float | None) -> pd.Series:
    """Return for each row whether the lowest level meets the ceiling in its episode."""
    return ~(rows.floor_bler > (ceiling or 1))


def judged_blers(rows: pd.DataFrame, ceiling: float | None) -> pd.Series:
    """Return each row's BLER, but none where the ceiling cannot be met."""
    return (rows.expected_bler if is_exact(rows) else rows.first_bler).where(can_be_met(rows, ceiling))


def worst_bler(rows: pd.DataFrame, ceiling: float | None, is_bounded: bool = False) -> pd.Series:
    """Return each agent's highest mean of those over the scenarios, or its upper bound."""
    blers = judged_blers(rows, ceiling)
    if not is_bounded:
        return blers.groupby([rows.agent, rows.scenario]).mean().groupby("agent").max()
    by_seed = blers.groupby([rows.agent, rows.scenario, rows.seed]).mean().unstack()
    return pd.Series(upper_bound(by_seed.to_numpy(), ceiling), by_seed.index).groupby("agent").max()


def likely_bler(rows: pd.DataFrame, ceiling: float | None) -> float:
    """Return for one agent the worst scenario's BLER that other seeds should seldom exceed."""
    by_seed = judged_blers(rows, ceiling).groupby([rows.scenario, rows.seed]).mean().groupby("scenario")
    return float((by_seed.mean() + _LIKELY_ERRORS * by_seed.sem().fillna(0)).max())


def upper_bound(blers: np.ndarray, ceiling: float | None, n_seeds: np.ndarray | None = None) -> np.ndarray:
    """Return the one-sided 95 % bound of the mean of [..., seed].

    A few bad seeds carry that mean, so it is skewed, and a sample that lacks them looks both good and steady. As in
    the gamma interval of Fay and Feuer (1997), one more seed is added that is worse than all that were seen.

    Args:
        n_seeds: Return what it would be if so many seeds gave the same picture.
    """
    mean = known_mean(blers, -1)
    counts = np.maximum((~np.isnan(blers)).sum(axis=-1), 1) if n_seeds is None else n_seeds
    worst = np.fmax.reduce(blers, axis=-1)
    unseen = np.clip(_UNSEEN_OVER_WORST * worst, _UNSEEN_OVER_CEILING * (ceiling or 1), 1)
    variance = known_mean((blers - mean[..., None]) ** 2, -1) / counts + (unseen / counts) ** 2
    mean = mean + unseen / counts
    return np.minimum(gammaincinv(mean**2 / variance, 0.95) * variance / mean, 1)


def seeds_needed(blers: np.ndarray, ceiling: float) -> int:
    """Return about how many would bring the bound of [seed] within the ceiling."""
    is_over = upper_bound(blers, ceiling, _SEED_COUNTS) > ceiling
    return int(_SEED_COUNTS[min(is_over.sum(), len(_SEED_COUNTS) - 1)])


def known_mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Return the mean of what is not NaN, and NaN where all is."""
    counts = np.asarray((~np.isnan(values)).sum(axis=axis))
    return np.divide(np.nansum(values, axis=axis), counts, out=np.full(counts.shape, np.nan), where=counts > 0)


def by_scenario(blers: np.ndarray, scenarios: Sequence[str], bounded_for: float | None = None) -> dict[str, np.ndarray]:
    """Return each scenario's BLER [agent], or its bound for a ceiling, from the judged [agent, condition, seed]."""
    own = {name: blers[:, np.array(scenarios) == name] for name in dict.fromkeys(scenarios)}
    return {
        name: upper_bound(known_mean(one, 1), bounded_for) if bounded_for else known_mean(one, (1, 2))
        for name, one in own.items()
    }
