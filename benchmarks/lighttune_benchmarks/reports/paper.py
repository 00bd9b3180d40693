"""The folder `paper/`: tables, figures at a column's width that read in greyscale, and a document that holds them."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lighttune_benchmarks.reports import figure as panels
from lighttune_benchmarks.reports import latex
from lighttune_benchmarks.reports.drawing import add_legend, draw_line, finish, save_figure
from lighttune_benchmarks.reports.frontier import has_frontier
from lighttune_benchmarks.reports.sweeps import Axis
from lighttune_benchmarks.statistics.board import Board

_COLUMN_IN = 3.4
_N_BEST = 2
_MOST_AGENTS = 9
_MOST_BARS = 14
_MOST_ROWS = 24
_MOST_SWEEPS = 4
_SHARES = np.linspace(0, 1, 101)
_OPENING = [r"\documentclass[twocolumn]{article}", r"\usepackage[margin=0.7in]{geometry}", r"\usepackage[T1]{fontenc}"]
_OPENING += [r"\usepackage{times,booktabs,graphicx}", r"\begin{document}"]


def bibtex(version: str) -> str:
    """Return the entry by which a run's software is cited."""
    return (
        "@misc{lighttune-gym,\n"
        "  title = {{lighttune-gym}: a benchmark for {5G NR} link adaptation},\n"
        "  author = {{The lighttune-gym contributors}},\n"
        "  year = {2026},\n"
        f"  note = {{Version {latex.escaped(version)}}}\n}}\n"
    )


def _column(draw: Callable[..., None], height_in: float, n_panels: int = 1) -> Figure:
    figure = Figure(figsize=(_COLUMN_IN, height_in), layout="constrained")
    draw(*figure.subplots(n_panels, squeeze=False)[:, 0])
    add_legend(figure, figure.axes[0], _COLUMN_IN)
    return figure


def _samples(board: Board, name: str, kind: str) -> np.ndarray:
    """Return an agent's episodes' throughputs, or in a cell the quantiles of all its episodes."""
    rows = board.complete[board.complete.agent == name]
    if board.family != "cell":
        return rows.throughput_mbps.to_numpy() if kind == "user_mbps" else np.zeros(0)
    return np.array([value for stored in rows.series.dropna() for value in json.loads(stored).get(kind, ())])


def _draw_cdfs(axes: Axes, samples: dict[str, np.ndarray], quantity: str) -> None:
    for place, (name, values) in enumerate(samples.items()):
        if len(values):
            draw_line(axes, place, name, np.quantile(values, _SHARES), _SHARES)
    finish(axes, xlabel=quantity, ylabel="CDF")


def _figures(
    board: Board, table: pd.DataFrame, axes: Sequence[Axis]
) -> Iterator[tuple[str, str, Callable[[], Figure]]]:
    """Yield each one's name, its caption, and what draws it."""
    names = board.featured(table, _N_BEST)[:_MOST_AGENTS]
    bars = panels.bars_of(board, table, _MOST_BARS)
    draw: Callable[..., None] = partial(panels.draw_gains, board=board, shown=bars)
    yield "gains", "Gains, with 95% intervals.", partial(_column, draw, 0.8 + 0.16 * len(bars))
    draw = partial(panels.draw_details, board=board, table=table)
    yield "details", f"Scores, and gains over {board.reference} with 95% intervals.", partial(_column, draw, 3.9, 2)
    whose = "Users'" if board.family == "cell" else "Episodes'"
    for name, kind, quantity in (
        ("throughput-cdf", "user_mbps", f"{whose} throughput (Mbit/s)"),
        ("delay-cdf", "delay_ms", "Packet delay (ms)"),
    ):
        if any(map(len, (samples := {agent: _samples(board, agent, kind) for agent in names}).values())):
            yield name, f"{quantity}.", partial(_column, partial(_draw_cdfs, samples=samples, quantity=quantity), 2.6)
    if has_frontier(board):
        draw = partial(panels.draw_frontier, board=board, table=table, n_best=_N_BEST)
        yield "frontier", "Score against measured BLER; the dotted line is the ceiling.", partial(_column, draw, 2.8)
    for number, axis in enumerate(axes[:_MOST_SWEEPS], 1):
        draw = partial(panels.draw_sweep, board=board, names=names, axis=axis)
        caption = f"Scores, gains over {board.reference}, and BLERs; the dotted line is the ceiling."
        yield f"sweep-{number}", caption, partial(_column, draw, 5.6, 3)


def write_paper(
    title: str, tables: Sequence[tuple[Board, pd.DataFrame]], axes: dict[Board, list[Axis]], folder: Path
) -> list[str]:
    """Write each board's files and `paper.tex`, and return the names of the two that stand for all."""
    folder.mkdir(exist_ok=True)
    lines = [*_OPENING, rf"{latex.escaped(title)}~\cite{{lighttune-gym}}."]
    for board, table in tables:
        has_others = sum(other.measure == board.measure and other.family == board.family for other, _ in tables) > 1
        parts = [board.family, *board.measure.scenarios.split(), *[f"{board.ceiling:.0e}" if has_others else ""]]
        stem = "-".join(filter(None, parts))
        needed = list(dict.fromkeys([*board.featured(table, _N_BEST), *table.index]))[:_MOST_ROWS]
        texts = {"leaderboard": latex.leaderboard(title, board, table[table.index.isin(needed)])}
        texts["scenarios"] = latex.scenarios(board, board.featured(table, _N_BEST)[:_MOST_AGENTS])
        if groups := board.variants():
            texts["ablation"] = "\n".join(latex.ablation(board, table, variants) for variants in groups)
        for name, text in texts.items():
            (folder / f"{stem}-{name}.tex").write_text(text, "utf-8")
            lines.append(rf"\input{{{stem}-{name}}}")
        for name, caption, draw in _figures(board, table, axes[board]):
            save_figure(draw, folder / f"{stem}-{name}", ["pdf"], **{"font.size": 8})
            caption = latex.escaped(f"{board.title}. {caption}")
            lines.append(rf"\begin{{figure}}\includegraphics{{{stem}-{name}}}\caption{{{caption}}}\end{{figure}}")
        lines.append(r"\clearpage")
    lines += [r"\bibliographystyle{plain}", r"\bibliography{citation}", r"\end{document}", ""]
    (folder / "paper.tex").write_text("\n".join(lines), "utf-8")
    (folder / "citation.bib").write_text(bibtex(tables[0][0].about["packages"]["lighttune-gym"]), "utf-8")
    return [f"{folder.name}/paper.tex", f"{folder.name}/citation.bib"]
