"""The reproduction's plots."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.reproduction.measures import by_seed, mean_and_error

_LABELS = {
    "prediction_mae": "BLER prediction error",
    "false_alarm_rate": "False alarm rate",
    "throughput_mbps": "Mbit/s",
}
_COLUMNS = 4


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return figure


def against_snr(rows: pd.DataFrame, agents: Sequence[str], metrics: Sequence[str]) -> Figure:
    """Draw a panel for each metric and scenario."""
    panels = [(metric, scenario) for metric in metrics for scenario in rows.scenario.unique()]
    figure = Figure(figsize=(12, 2.7 * len(panels) / _COLUMNS), layout="constrained")
    for axes, (metric, scenario) in zip(figure.subplots(len(panels) // _COLUMNS, _COLUMNS).flat, panels, strict=True):
        groups = dict(list(rows[rows.scenario == scenario].groupby("snr_db")))
        for agent in agents:
            means, errors = zip(*(mean_and_error(by_seed(own, agent, metric)) for own in groups.values()), strict=True)
            axes.errorbar(list(groups), means, errors, label=agent, marker=".", linewidth=1)
        axes.set(title=scenario, xlabel="SNR (dB)", ylabel=_LABELS[metric])
        axes.set_ylim(bottom=0)
    return _with_legend(figure)


def running_misses(rows: pd.DataFrame) -> np.ndarray:
    """Return [seed, part of the episode]: the share so far of periods whose error reached delta."""
    parts = pd.DataFrame([json.loads(series)["misses"] for series in rows.series]).groupby(rows.seed.to_numpy()).mean()
    return parts.to_numpy().cumsum(axis=1) / np.arange(1, parts.shape[1] + 1)


def misses_over_time(rows: pd.DataFrame) -> Figure:
    """Draw the running share for each scenario."""
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    scenarios = rows.groupby("scenario", sort=False)
    for axes, (scenario, own) in zip(figure.subplots(1, len(scenarios)), scenarios, strict=True):
        for agent, episodes in own.groupby("agent", sort=False):
            means, errors = np.array([mean_and_error(part) for part in running_misses(episodes).T]).T
            percent = np.linspace(0, 100, len(means) + 1)[1:]
            axes.plot(percent, means, label=agent)
            axes.fill_between(percent, means - errors, means + errors, alpha=0.15)
        axes.set(
            title=scenario, xlabel="Share of the episode (%)", ylabel="Periods so far with error ≥ 0.3", ylim=(0, None)
        )
    return _with_legend(figure)
