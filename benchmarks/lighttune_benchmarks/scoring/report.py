"""The files of a scored log."""

import base64
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from lighttune_benchmarks.reports import html
from lighttune_benchmarks.reports.drawing import add_legend, draw_line, finish, save_figure
from lighttune_benchmarks.reports.folder import write_csv
from lighttune_benchmarks.scoring.tally import Tally

FILES = ["scores.csv", "report.html", "scores.png", "scores.pdf"]
CAVEAT = (
    "A log tells who predicts best, and not who would have carried most: it holds only the outcomes of the actions that"
    " the network took. Intervals are 95 %, over whole stretches of the log. Lower is better, but for the AUC."
)
_MOST_LINES, _N_GROUPS = 12, 10


def cells(scores: pd.DataFrame) -> list[list[str]]:
    """Return a header and rows of text."""

    def spelt(row: pd.Series, name: str, spelling: str) -> str:
        half = row[f"{name}_high"] - row[name]
        return (
            ""
            if np.isnan(row[name])
            else format(row[name], spelling) + (f" ± {half:{spelling.strip('+')}}" if half > 0 else "")
        )

    columns = {"log_loss": ".4f", "over_constant": "+.4f", "brier": ".4f", "auc": ".3f"}
    rows = [[row.agent, *(spelt(row, *column) for column in columns.items())] for _, row in scores.iterrows()]
    return [["Agent", "Log loss", "Less constant's", "Brier", "AUC"], *rows]


def _figure(tallies: Mapping[str, Tally]) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    calibration, losses = figure.subplots(1, 2)
    _, base = tallies["constant"].over_time("log_loss")
    for place, (name, tally) in enumerate(list(tallies.items())[:_MOST_LINES]):
        draw_line(calibration, place, name, *tally.calibration(_N_GROUPS))
        blocks, loss = tally.over_time("log_loss")
        draw_line(losses, place, name, blocks, loss - base)
    calibration.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
    finish(calibration, title="Calibration", xlabel="Predicted BLER, in tenths of the blocks", ylabel="Measured BLER")
    finish(losses, title="Loss over time", xlabel="Blocks", ylabel="Mean log loss so far, less constant's")
    add_legend(figure, losses, 9)
    return figure


def write_report(scores: pd.DataFrame, tallies: Mapping[str, Tally], summary: str, folder: Path) -> None:
    """Write the FILES."""
    write_csv(scores, folder / "scores.csv")
    save_figure(partial(_figure, tallies), folder / "scores")
    page = Environment(loader=FileSystemLoader(Path(html.__file__).parent / "page"), autoescape=True).get_template(
        "scores.html"
    )
    picture = base64.b64encode((folder / "scores.png").read_bytes()).decode()
    (folder / "report.html").write_text(
        page.render(rows=cells(scores), summary=summary, caveat=CAVEAT, picture=picture), "utf-8"
    )
