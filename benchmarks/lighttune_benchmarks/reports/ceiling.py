"""Judges agents by a BLER ceiling."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

__all__ = ["by_scenario", "can_be_met", "is_exact", "judged_blers", "worst_bler"]


def is_exact(rows: pd.DataFrame) -> bool:
    """Return whether the rows have `expected_bler`, which runs of earlier releases lack."""
    return not (rows.expected_bler.isna() & rows.first_bler.notna()).any()


def can_be_met(rows: pd.DataFrame, ceiling: float | None) -> pd.Series:
    """Return for each row whether the lowest level meets the ceiling in its episode."""
    return ~(rows.floor_bler > (ceiling or 1))


def judged_blers(rows: pd.DataFrame, ceiling: float | None) -> pd.Series:
    """Return each row's BLER, but none where the ceiling cannot be met."""
    return (rows.expected_bler if is_exact(rows) else rows.first_bler).where(can_be_met(rows, ceiling))


def worst_bler(rows: pd.DataFrame, ceiling: float | None) -> pd.Series:
    """Return each agent's highest mean of those over the scenarios."""
    return judged_blers(rows, ceiling).groupby([rows.agent, rows.scenario]).mean().groupby("agent").max()


def known_mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Return the mean of what is not NaN, and NaN where all is."""
    counts = np.asarray((~np.isnan(values)).sum(axis=axis))
    return np.divide(np.nansum(values, axis=axis), counts, out=np.full(counts.shape, np.nan), where=counts > 0)


def by_scenario(blers: np.ndarray, scenarios: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each scenario's BLER [agent], given the judged ones [agent, condition, seed]."""
    names = np.array(scenarios)
    return {name: known_mean(blers[:, names == name], (1, 2)) for name in dict.fromkeys(scenarios)}
