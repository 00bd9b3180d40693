"""The table, the figures and the page of a scored log."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from lighttune_benchmarks.reports import drawing
from lighttune_benchmarks.reports.folder import write_csv
from lighttune_benchmarks.reports.templates import page_templates
from lighttune_benchmarks.scoring.scores import CALIBRATED_SHARE, Tallies
from lighttune_benchmarks.scoring.tally import N_GROUPS

FILES = ["scores.csv", "report.html", "scores.png", "scores.pdf"]
CAVEAT = (
    "A log tells who predicts best, and not who would have carried most: it holds only the outcomes of the actions that"
    " the network took. Intervals are 95 %, over whole stretches of the log."
)
_TERMS = {
    "BLER": "The block error rate: the share of first transmissions that fail, and are answered by a NACK.",
    "Log loss": "The mean of -ln of the chance that a predictor gave to what then happened. Lower is better.",
    "Skill": "The share of constant's log loss that a predictor saves. Below 0 it is worse than constant.",
    "Calibration error": (
        f"The blocks are sorted by their predicted BLER into {N_GROUPS} equal groups. This is the mean distance between"
        " a group's predicted and measured BLER, in percentage points."
    ),
    "Calibrated": (
        f"Yes, if the interval of that error lies below {CALIBRATED_SHARE:.0%} of the log's BLER plus what chance alone"
        " would give. No, if it lies above. Otherwise, or if the log is too short to tell, undecided."
    ),
    "Brier": "The mean squared error of the predicted chance. Lower is better.",
    "AUC": "How often a failed block had a higher prediction than a decoded one. A coin gets 0.5.",
    "constant": "Predicts the cell's share of NACKs so far.",
    "logistic": "An online regression on the block's format, width, slot and pause, the report, and recent NACKs.",
}
_MOST_LINES = 9
_INK = "#222222"  # stands in an SVG for the page's colour of text
_BLER_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 1)
_LOWEST_SKILL = -0.5  # that a figure shows
_PANEL_IN = (4.2, 4.6)
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Scored(NamedTuple):
    """One direction of a log."""

    summary: str
    findings: str
    scores: pd.DataFrame
    tallies: Tallies  # the best first


def cells(scores: pd.DataFrame) -> list[list[str]]:
    """Return a header and rows of text."""

    def spelt(row: pd.Series, name: str, scale: float, digits: int) -> str:
        if np.isnan(row[name]):
            return ""
        half = scale * (row[f"{name}_high"] - row[name])
        return f"{scale * row[name]:.{digits}f}" + (f" ± {half:.{digits}f}" if half > 0 else "")

    rows = [["Agent", "Skill, %", "Calibrated", "Calibration error, %", "Log loss", "Brier", "AUC"]]
    for _, row in scores.iterrows():
        calibration = [row.calibrated, spelt(row, "calibration_error", 100, 1)]
        others = [spelt(row, "log_loss", 1, 4), spelt(row, "brier", 1, 4), spelt(row, "auc", 1, 3)]
        rows.append([row.agent, spelt(row, "skill", 100, 1), *calibration, *others])
    return rows


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _draw_calibration(axes: Axes, tallies: Tallies) -> None:
    """Both axes go by the square root, since most groups have a low BLER."""
    highest = 0.05
    for place, (name, tally) in enumerate(list(tallies.items())[:_MOST_LINES]):
        predicted, measured, low, high = tally.calibration()
        style = drawing.style(place, name)
        axes.plot(predicted, measured, **style)
        axes.vlines(predicted, low, high, color=style["color"], linewidth=0.7)
        highest = max(highest, predicted.max(), measured.max())
    end = min(1.1 * highest, 1)
    axes.plot([0, end], [0, end], color="0.5", linewidth=0.8, label=" Perfect calibration", zorder=1)
    scale = _signed_root, lambda roots: roots * np.abs(roots)
    axes.set_xscale("function", functions=scale)
    axes.set_yscale("function", functions=scale)
    ticks = [tick for tick in _BLER_TICKS if tick <= end]
    for axis in axes.xaxis, axes.yaxis:
        axis.set_ticks(ticks, [f"{100 * tick:g}" for tick in ticks])
    axes.set(xlim=(0, end), ylim=(0, end), box_aspect=1)
    drawing.finish(axes, xlabel="Predicted BLER (%)", ylabel="Measured BLER (%)")


def _draw_skill(axes: Axes, tallies: Tallies) -> None:
    _, base = tallies["constant"].over_time("log_loss")
    final_skills = []
    for place, (name, tally) in enumerate(list(tallies.items())[:_MOST_LINES]):
        n_blocks, losses = tally.over_time("log_loss")
        final_skills.append(1 - losses[-1] / base[-1])
        is_below = final_skills[-1] < _LOWEST_SKILL
        label = f"{name} (ends at {100 * final_skills[-1]:.0f} %)" if is_below else name
        drawing.draw_line(axes, place, label, n_blocks, 100 * (1 - losses / base))
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 100 * _LOWEST_SKILL))
    axes.set_ylim(top=min(axes.get_ylim()[1], 100 * max(final_skills) + 20))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    axes.locator_params("x", nbins=4)
    axes.set_box_aspect(1)
    drawing.finish(axes, xlabel="Blocks scored so far", ylabel="Skill so far (%)")


_PANELS = {"Calibration": _draw_calibration, "Skill over the log": _draw_skill}


def _figure(directions: Mapping[str, Scored]) -> Figure:
    figure = Figure(figsize=(len(_PANELS) * _PANEL_IN[0], len(directions) * _PANEL_IN[1]), layout="constrained")
    parts = figure.subfigures(len(directions), len(_PANELS), squeeze=False)
    for row, (direction, scored) in zip(parts, directions.items(), strict=True):
        for part, (title, draw) in zip(row, _PANELS.items(), strict=True):
            draw(axes := part.subplots(), scored.tallies)
            axes.set_title(f"{title}, {direction}")
            drawing.add_legend(part, axes, _PANEL_IN[0])
    return figure


def _svg(draw: Callable[[Any, Tallies], None], tallies: Tallies) -> str:
    """Return a panel that takes the page's colours. matplotlib escapes its texts."""
    inks = dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK)
    with mpl.rc_context(drawing.STYLE | inks | {"svg.fonttype": "none", "font.size": 11, "svg.hashsalt": "scores"}):
        figure = Figure(figsize=_PANEL_IN, layout="constrained")
        draw(axes := figure.subplots(), tallies)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, fontsize=9)
        figure.savefig(drawn := io.StringIO(), format="svg", transparent=True, metadata=_NO_METADATA)
    return drawn.getvalue()[drawn.getvalue().index("<svg") :].replace(f": {_INK}", ": currentColor")


def write_report(directions: Mapping[str, Scored], about: Mapping[str, Any], folder: Path) -> None:
    """Write the FILES.

    Args:
        about: The log's "name", the "notes" on how it was read, and the "command".
    """
    write_csv(pd.concat(scored.scores for scored in directions.values()), folder / "scores.csv")
    drawing.save_figure(partial(_figure, directions), folder / "scores")
    with drawing.without_font_warnings():
        sections = [
            {
                "direction": direction,
                "scored": scored,
                "rows": cells(scored.scores),
                "panels": {title: _svg(draw, scored.tallies) for title, draw in _PANELS.items()},
            }
            for direction, scored in directions.items()
        ]
    page = (
        page_templates()
        .get_template("scores.html")
        .render(sections=sections, caveat=CAVEAT, terms=_TERMS, n_groups=N_GROUPS, most_lines=_MOST_LINES, **about)
    )
    (folder / "report.html").write_text(page, "utf-8")
