"""Writes everything that is derived from a run's record."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_agents.stored.writing import Folder
from lighttune_benchmarks.reports import text
from lighttune_benchmarks.reports.curves import mean_curves
from lighttune_benchmarks.reports.figure import curves_figure, leaderboard_figure, save_figure, sweep_figure
from lighttune_benchmarks.reports.html import report_html
from lighttune_benchmarks.reports.rows import episodes, public_columns
from lighttune_benchmarks.reports.series import recorded_series
from lighttune_benchmarks.reports.standings import TRACKS, Board, boards
from lighttune_benchmarks.reports.sweeps import ALL, sweep_axes, sweep_points
from lighttune_benchmarks.run.store import BEST_CLASSICAL, FILE_NAME, Run
from lighttune_gym import SIMULATOR_REVISION

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_N_PRINTED, _N_DRAWN = 7, 3  # of the best agents
Tables = list[tuple[Board, pd.DataFrame]]


def _title(run: Run) -> str:
    suite, seeds = run.about["suite"], run.about["seeds"]
    revision = run.about.get("simulator", {}).get("revision", 1)
    return (
        f"Suite {suite['name']} v{suite['version']}: {len(run.about['conditions'])} conditions, {seeds['count']} seeds,"
        f" simulator revision {revision}{' (since corrected)' * (revision < SIMULATOR_REVISION)}"
    )


def _as_text(cell: Any) -> Any:
    """Mark what a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_csv(table: pd.DataFrame, path: Path) -> str:
    texts = table.select_dtypes(exclude="number")
    table.assign(**{name: texts[name].map(_as_text) for name in texts}).rename(columns=_as_text).to_csv(
        path, index=False
    )
    return path.name


def _write_tables(title: str, tables: Tables, folder: Path) -> list[str]:
    markdown, latex = [f"# {text.markdown_text(title)}\n", f"{text.LEGEND}\n"], []
    for board, table in tables:
        for track, name in TRACKS.items():
            shown = table.loc[board.shown_in(track, table.to_dict("index"))]
            markdown += [
                f"## {board.title}: {name}\n",
                text.markdown_table(text.cells(board, shown, True, track), (1,)),
            ]
            latex.append(text.latex_table(f"{title}; {board.title}. {name}.", text.cells(board, shown, False, track)))
    (folder / "leaderboard.md").write_text("\n".join(markdown), "utf-8")
    (folder / "leaderboard.tex").write_text("\n".join(latex), "utf-8")
    return ["leaderboard.md", "leaderboard.tex"]


def write_reports(run: Run, folder: Folder) -> Tables:
    """Write `report.html`, `episodes.csv` and the leaderboard, and the files of a sweep and of recorded curves."""
    with folder.writing() as stage:
        return _write_all(run, stage)


def _write_all(run: Run, folder: Path) -> Tables:
    rows, title = episodes(run), _title(run)
    tables = [(board, board.table()) for board in boards(run, rows)]
    files = [
        FILE_NAME,
        _write_csv(public_columns(rows), folder / "episodes.csv"),
        *_write_tables(title, tables, folder),
    ]
    files += save_figure(partial(leaderboard_figure, tables), folder / "leaderboard")

    featured = {board: board.featured(table, _N_DRAWN) for board, table in tables}
    points = {board: sweep_points(board) for board in featured}
    axes = {board: list(sweep_axes(own)) for board, own in points.items()}
    if overall := [(board, featured[board], axis) for board in axes for axis in axes[board] if axis.scenario == ALL]:
        parts = [own.assign(family=board.family, measure=board.measure.column) for board, own in points.items()]
        files.append(_write_csv(pd.concat(parts).drop(columns="unswept"), folder / "sweep.csv"))
        files += save_figure(partial(sweep_figure, overall), folder / "sweep")

    means = mean_curves(run, rows)
    curves = {board: list(recorded_series(board, means)) for board in featured}
    if recorded := [(featured[board], series) for board in curves for series in curves[board]]:
        files.append(_write_csv(means.drop(columns="condition"), folder / "curves.csv"))
        files += save_figure(partial(curves_figure, recorded), folder / "curves")

    drawn = {board: (axes[board], curves[board]) for board in featured}
    (folder / "report.html").write_text(report_html(title, run.about, tables, drawn, files), "utf-8")
    return tables


def print_leaderboard(run: Run, tables: Tables) -> None:
    """Print each board's best agents, the reference, the user's own, and any that failed."""
    for board, table in tables:
        shown = table[table.index.isin([*board.featured(table, _N_PRINTED), BEST_CLASSICAL, *board.notes])]
        text.print_table(f"{_title(run)}; {board.title}", text.cells(board, shown, False), (2,))
        if n_more := len(table) - len(shown):
            print(f"{n_more} more in the files.\n")
    print(text.LEGEND)
