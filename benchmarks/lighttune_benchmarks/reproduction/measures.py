"""Means and ratios with their intervals, from an experiment's episodes."""

import numpy as np
import pandas as pd
from scipy import stats

from lighttune_benchmarks.reports.statistics import CONFIDENCE, Comparison

MEDIUM_DB = (10, 25)


def at_snr(rows: pd.DataFrame, regime: str) -> pd.DataFrame:
    """Return the episodes at "medium" or "high" SNR."""
    return rows[rows.snr_db.between(*MEDIUM_DB) if regime == "medium" else rows.snr_db > MEDIUM_DB[1]]


def by_seed(rows: pd.DataFrame, agent: str, metric: str = "throughput_mbps") -> np.ndarray:
    """Return an agent's mean of a metric for each seed."""
    return rows[rows.agent == agent].groupby("seed")[metric].mean().to_numpy()


def change(ours: np.ndarray, base: np.ndarray) -> str:
    """Spell the paired change of a mean in percent, with its interval."""
    gain, _, high = Comparison({"ours": ours[None, None], "base": base[None, None]}).gain("ours", "base")
    return f"{100 * gain:+.1f} ± {100 * (high - gain):.1f}"


def gain(rows: pd.DataFrame, agent: str, base: str, metric: str = "throughput_mbps") -> str:
    """Spell one agent's change over another's."""
    return change(by_seed(rows, agent, metric), by_seed(rows, base, metric))


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """Return the mean over seeds, and half its interval."""
    return float(values.mean()), float(stats.sem(values) * stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1))


def level(rows: pd.DataFrame, agent: str, metric: str) -> str:
    """Spell an agent's mean of a metric, with its interval."""
    return "{:.3f} ± {:.3f}".format(*mean_and_error(by_seed(rows, agent, metric)))
