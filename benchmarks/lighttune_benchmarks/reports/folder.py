"""Writes everything that is derived from a run's record."""

import warnings
from pathlib import Path

import pandas as pd

from lighttune_benchmarks.harness.store import Run
from lighttune_benchmarks.reports import text
from lighttune_benchmarks.reports.figure import leaderboard_figure
from lighttune_benchmarks.reports.html import report_html
from lighttune_benchmarks.reports.rows import episodes, public_columns
from lighttune_benchmarks.reports.standings import Board, boards

_AGENT_COLUMN = (2,)
Tables = list[tuple[Board, pd.DataFrame]]


def _title(run: Run) -> str:
    suite, seeds = run.about["suite"], run.about["seeds"]
    return (
        f"Suite {suite['name']} v{suite['version']}: {len(run.about['conditions'])} conditions, {seeds['count']} seeds"
    )


def write_reports(run: Run, folder: Path) -> Tables:
    """Write `episodes.csv`, `report.html`, and the leaderboard as .md, .tex, .pdf and .png."""
    rows = public_columns(episodes(run)).copy()
    for column in "scenario", "agent", "error":  # A spreadsheet would run these as formulas.
        rows[column] = rows[column].astype("string").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
    rows.to_csv(folder / "episodes.csv", index=False)

    title, tables = _title(run), [(board, board.table()) for board in boards(run)]
    markdown, latex = [f"# {text.markdown_text(title)}\n", f"{text.LEGEND}\n"], []
    for board, table in tables:
        markdown += [
            f"## {board.title}\n",
            text.markdown_table(text.cells(board, table, True), _AGENT_COLUMN),
        ]
        latex.append(text.latex_table(f"{title}; {board.title}.", text.cells(board, table, False)))
    (folder / "leaderboard.md").write_text("\n".join(markdown), "utf-8")
    (folder / "leaderboard.tex").write_text("\n".join(latex), "utf-8")
    (folder / "report.html").write_text(report_html(title, run.about, tables), "utf-8")
    figure = leaderboard_figure(tables)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
        figure.savefig(folder / "leaderboard.png", dpi=130)
        figure.savefig(folder / "leaderboard.pdf", metadata={"CreationDate": None})
    return tables


def print_leaderboard(run: Run, tables: Tables) -> None:
    """Print each board."""
    for board, table in tables:
        text.print_table(f"{_title(run)}; {board.title}", text.cells(board, table, False), _AGENT_COLUMN)
    print(text.LEGEND)
