"""A run's figure for a paper: gains with their intervals, and the best agents against SNR."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.reports.standings import Board
from lighttune_benchmarks.reports.text import printable

_CURVES, _BARS = 4, 40
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def _label(name: str) -> str:
    return f" {printable(name)[:40]}"  # A legend would drop a label that starts with an underscore.


def _draw_gains(axes: Any, board: Board, table: pd.DataFrame) -> None:
    shown = table.dropna(subset="gain")[:_BARS][::-1]
    colours = ["0.75" if row.oracle else "#7fb5e6" if row.gain >= 0 else "#f2b48c" for row in shown.itertuples()]
    errors = 100 * (shown.gain_high - shown.gain).fillna(0)
    axes.barh(range(len(shown)), 100 * shown.gain, xerr=errors, color=colours, error_kw={"linewidth": 1})
    axes.set_yticks(range(len(shown)), [_label(name) for name in shown.index])
    axes.axvline(0, color="0.2", linewidth=0.8)
    axes.set(title=board.title, xlabel=f"Gain over{_label(board.reference)} (%), 95 % interval")
    axes.margins(y=0.01)
    # One hopeless agent must not squeeze the others: its bar is cut, and says so.
    if len(shown) > 4 and 100 * shown.gain.iloc[0] < (left := min(-10, 150 * shown.gain.iloc[1])):
        axes.set_xlim(left, max(1, 115 * shown.gain_high.max()))
        axes.text(left, 0, f" cut: {100 * shown.gain.iloc[0]:.0f}", va="center", fontsize=8)


def _draw_curves(throughputs: Any, gains: Any, board: Board, table: pd.DataFrame) -> None:
    column = board.measure.column
    means = board.complete.groupby(["agent", "snr"])[["snr_db", column]].mean()
    best = table[table["rank"].notna()].index[:_CURVES]
    for name in dict.fromkeys([*best, board.reference]) if board.reference in means.index else ():
        own = means.loc[name].sort_values("snr_db")
        throughputs.plot(own.snr_db, own[column], ".-", label=_label(name))
        gains.plot(own.snr_db, 100 * (own / means.loc[board.reference].loc[own.index] - 1)[column], ".-")
    if throughputs.lines:
        throughputs.legend(frameon=False, fontsize=8)
    for axes, label in (throughputs, board.measure.heading), (gains, "Gain (%)"):
        axes.set(xlabel="SNR (dB)", ylabel=label)
        axes.grid(alpha=0.3)


def leaderboard_figure(boards: Sequence[tuple[Board, pd.DataFrame]]) -> Figure:
    """Draw three panels for each board and its table."""
    heights = [max(4.2, 0.19 * min(len(table), _BARS) + 0.9) for _, table in boards]
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(9, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(boards), squeeze=False, height_ratios=heights)[:, 0]
        for part, (board, table) in zip(parts, boards, strict=True):
            bars, *curves = part.subplot_mosaic("ab;ac").values()
            _draw_gains(bars, board, table)
            _draw_curves(curves[0], curves[1], board, table)
    return figure
