"""A run's figure for a paper: gains with their intervals, and throughput against SNR."""

from collections.abc import Sequence

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.reports.standings import Board
from lighttune_benchmarks.reports.text import printable

_CURVES, _BARS = 5, 40


def leaderboard_figure(boards: Sequence[tuple[Board, pd.DataFrame]]) -> Figure:
    """Draw a row of two panels for each board and its table."""
    heights = [max(2.8, 0.19 * min(len(table), _BARS) + 0.9) for _, table in boards]
    with mpl.rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(9, sum(heights)), layout="constrained")
        panels = figure.subplots(len(boards), 2, squeeze=False, height_ratios=heights)
        for (bars, curves), (board, table) in zip(panels, boards, strict=True):
            shown = table.dropna(subset="gain")[:_BARS][::-1]
            colours = ["0.75" if row.oracle else "C0" if row.gain >= 0 else "C1" for row in shown.itertuples()]
            errors = 100 * (shown.gain_high - shown.gain).fillna(0)
            bars.barh(range(len(shown)), 100 * shown.gain, xerr=errors, color=colours, error_kw={"linewidth": 1})
            bars.set_yticks(range(len(shown)), [printable(name)[:40] for name in shown.index])
            bars.axvline(0, color="0.2", linewidth=0.8)
            bars.set(title=board.title, xlabel=f"Gain over {printable(board.reference)[:40]} (%), 95 % interval")
            bars.margins(y=0.01)
            if len(shown) > 10:  # One hopeless agent must not squeeze the others.
                bars.set_xlim(left=max(bars.get_xlim()[0], min(-10, 150 * shown.gain.iloc[1])))

            means = board.complete.groupby(["agent", "snr"])[["snr_db", "throughput_mbps"]].mean()
            best = table[~table.oracle & ((table["rank"] > 0) | (table.note != ""))].index[:_CURVES]
            names = [name for name in dict.fromkeys([*best, board.reference]) if name in means.index]
            lines = [
                curves.plot(*means.loc[name].sort_values("snr_db").to_numpy().T, marker="o", markersize=3)[0]
                for name in names
            ]
            if lines:
                curves.legend(lines, [f" {printable(name)[:40]}" for name in names], frameon=False)
            curves.set(xlabel="SNR (dB)", ylabel="Throughput (Mbit/s)")
            curves.grid(alpha=0.3)
    return figure
