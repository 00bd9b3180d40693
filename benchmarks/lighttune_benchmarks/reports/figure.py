"""A run's figures for a paper. Each shows the user's agents, the reference and the best of the rest."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.reports.series import Series
from lighttune_benchmarks.reports.standings import Board
from lighttune_benchmarks.reports.sweeps import Axis
from lighttune_benchmarks.reports.text import printable

_BEST, _MOST_BARS, _MOST_LINES, _MOST_ROWS, _MOST_COLUMNS = 3, 60, 20, 4, 6
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4cb0", "#8c6d31", "#444444"]
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_STYLE |= {"pdf.fonttype": 42}  # TrueType: publishers refuse Type 3.
_LONGEST_LABEL = 48


def _label(name: str) -> str:
    name = printable(name)
    name = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL // 2]}…{name[1 - _LONGEST_LABEL // 2 :]}"
    return f" {name}"  # A legend would drop a label that starts with an underscore.


def _style(place: int, name: str) -> dict[str, Any]:
    """Each place has its own style, which also shows in black and white."""
    lap, colour = divmod(place, len(_COLOURS))
    line = {"color": _COLOURS[colour], "linestyle": ("-", "--", ":")[lap % 3], "linewidth": 1.2}
    return line | {"marker": "osD^v"[place % 5], "markersize": 3.5, "label": _label(name)}


def _draw_line(axes: Any, place: int, name: str, x: Any, y: Any, band: Sequence[Any] = ()) -> None:
    style = _style(place, name)
    axes.plot(x, y, markevery=max(len(x) // 10, 1), **style)
    if band and len(x) == 1:
        axes.vlines(x, *band, color=style["color"])
    elif band:
        axes.fill_between(x, *band, color=style["color"], alpha=0.15, linewidth=0)


def _finish(axes: Any, with_legend: bool, **labels: str) -> None:
    axes.set(**labels)
    axes.grid(alpha=0.3)
    if with_legend and axes.lines:
        axes.legend(frameon=False, fontsize=7)


def _draw_gains(axes: Any, board: Board, shown: pd.DataFrame) -> None:
    shown = shown[::-1]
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


def _draw_against_snr(scores: Any, gains: Any, board: Board, names: Sequence[str]) -> None:
    snrs_db, conditions = board.snrs_db(), board.conditions_by("snr")
    by_snr, x = [board.comparison(conditions[label,]) for label in snrs_db], list(snrs_db.values())
    for place, name in enumerate(names):
        band = np.array([own.interval(name) for own in by_snr]).T
        _draw_line(scores, place, name, x, [own.means.get(name, np.nan) for own in by_snr], list(band))
        gain, *ends = 100 * np.array([own.gain(name, board.reference) for own in by_snr]).T
        _draw_line(gains, place, name, x, gain, ends)
    _finish(scores, True, xlabel="SNR (dB)", ylabel=board.measure.heading)
    _finish(gains, False, xlabel="SNR (dB)", ylabel="Gain (%)")


def _draw_by_scenario(scores: Any, gains: Any, board: Board, names: Sequence[str]) -> None:
    conditions = board.conditions_by("scenario")
    by_scenario, ticks = [board.comparison(own) for own in conditions.values()], np.arange(len(conditions))
    for place, name in enumerate(names):
        style = _style(place, name) | {"linestyle": ""}
        x = ticks + 0.6 * ((place + 0.5) / len(names) - 0.5)  # side by side, so that intervals do not hide each other
        scores.plot(x, [own.means.get(name, np.nan) for own in by_scenario], **style)
        gain, low, high = 100 * np.array([own.gain(name, board.reference) for own in by_scenario]).T
        gains.plot(x, gain, **style)
        gains.vlines(x, low, high, color=style["color"], linewidth=1)
    scores.set_xticks(ticks, [])
    gains.set_xticks(ticks, [_label(scenario) for (scenario,) in conditions], rotation=20, horizontalalignment="right")
    _finish(scores, True, ylabel=board.measure.heading)
    _finish(gains, False, ylabel="Gain (%)")


def _bars(board: Board, table: pd.DataFrame) -> pd.DataFrame:
    scored = table.loc[board.shown_in("rank", table.to_dict("index"))].dropna(subset="gain")
    needed = dict.fromkeys([*board.featured(scored, _BEST), *scored.index])
    return scored[scored.index.isin(list(needed)[:_MOST_BARS])]


def leaderboard_figure(boards: Sequence[tuple[Board, pd.DataFrame]]) -> Figure:
    """Draw three panels for each board and its table."""
    bars = [_bars(board, table) for board, table in boards]
    heights = [max(4.2, 0.19 * len(shown) + 0.9) for shown in bars]
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(9, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(boards), squeeze=False, height_ratios=heights)[:, 0]
        for part, (board, table), shown in zip(parts, boards, bars, strict=True):
            of_bars, scores, gains = part.subplot_mosaic("ab;ac").values()
            _draw_gains(of_bars, board, shown)
            draw_details = _draw_against_snr if board.shares_snrs() else _draw_by_scenario
            draw_details(scores, gains, board, board.featured(table.dropna(subset="gain"), _BEST)[:_MOST_LINES])
    return figure


def sweep_figure(sweeps: Sequence[tuple[Board, Sequence[str], Axis]]) -> Figure:
    """Draw scores and gains along each axis, for the given agents."""
    figure = Figure(figsize=(9, 3.2 * len(sweeps)), layout="constrained")
    for (scores, gains), (board, names, axis) in zip(
        figure.subplots(len(sweeps), 2, squeeze=False), sweeps, strict=True
    ):
        lines = sorted((line for line in axis.lines if line.agent in names), key=lambda line: names.index(line.agent))
        for place, line in enumerate(lines[:_MOST_LINES]):
            own = {key: np.array(values) for key, values in line.figures.items()}
            x = [_label(value) for value in line.x] if axis.scale == "category" else line.x
            _draw_line(scores, place, line.label, x, own["mean"], [own["low"], own["high"]])
            _draw_line(gains, place, line.label, x, 100 * own["gain"], [100 * own["gain_low"], 100 * own["gain_high"]])
        for axes in (scores, gains) if axis.scale == "log" else ():
            values = sorted({value for line in lines for value in line.x})
            ticks = values[:: len(values) // 8 + 1]
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
            axes.minorticks_off()
        _finish(scores, True, title=board.title, xlabel=_label(axis.name), ylabel=board.measure.heading)
        _finish(gains, False, xlabel=_label(axis.name), ylabel=f"Gain over{_label(board.reference)} (%)")
    return figure


def curves_figure(curves: Iterable[tuple[Sequence[str], Series]]) -> Figure:
    """Draw a row for each of the first scenarios, with the mean over its SNRs, for the given agents."""
    rows: dict[str, dict[str, list[tuple[Sequence[str], Series]]]] = {}
    for names, series in curves:
        rows.setdefault(series.title, {}).setdefault(series.quantity, []).append((names, series))
    shown = list(rows.items())[:_MOST_ROWS]
    n_columns = min(max(len(quantities) for _, quantities in shown), _MOST_COLUMNS)
    n_across = 3 if n_columns > 4 else 2
    n_down = -(-n_columns // n_across)
    figure = Figure(figsize=(9, 2.4 * n_down * len(shown)), layout="constrained")
    for part, (title, quantities) in zip(figure.subfigures(len(shown), squeeze=False)[:, 0], shown, strict=True):
        part.suptitle(_label(title))
        for number, (quantity, by_snr) in enumerate(list(quantities.items())[:n_columns]):
            axes, (names, first) = part.add_subplot(n_down, n_across, number + 1), by_snr[0]
            for place, name in enumerate(names[:_MOST_LINES]):
                if played := [series.agents[name] for _, series in by_snr if name in series.agents]:
                    _draw_line(axes, place, name, first.axis, np.ma.masked_invalid(played).mean(axis=0))
            _finish(axes, number == 0, xlabel=first.axis_label, ylabel=_label(quantity))
    return figure


def save_figure(draw: Callable[[], Figure], stem: Path) -> list[str]:
    """Write a .png and a .pdf, and return their names."""
    # The warnings are of letters that the font lacks.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = draw()
        figure.savefig(stem.with_suffix(".png"), dpi=130)
        figure.set_layout_engine("none")  # It is laid out by now, and doing so takes most of the time.
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    return [f"{stem.name}.png", f"{stem.name}.pdf"]
