"""A leaderboard as text: for the terminal, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lighttune_benchmarks.reports.standings import BLER_LIMIT, Board

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"} | {
    mark: "\\" + mark for mark in "&%$#_{}"
}
_WHERE_MEASURED = {
    "recovery_loss_mbit": ("Recovery loss, Mbit", ".1f"),
    "edge_throughput_mbps": ("Edge Mbit/s", ".1f"),
    "delay_p99_ms": ("99% delay, ms", ".1f"),
    "satisfied_share": ("Satisfied", ".1%"),
    "prb_share": ("PRBs used", ".1%"),
}
LEGEND = (
    "Rank is by the mean of the first figure after the agent's name; Capped ranks those whose first-transmission BLER"
    f" is at most {BLER_LIMIT:.0%} in every scenario. Agents that cannot be told apart share a rank."
)


def printable(text: str) -> str:
    """Replace line breaks and control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _number(value: float, spelling: str) -> str:
    return "" if np.isnan(value) else format(value, spelling)


def cells(board: Board, table: pd.DataFrame, full: bool) -> list[list[str]]:
    """Return a board's table as a header and rows of text."""
    reference, measure = board.reference, board.measure
    columns: dict[str, Callable[[Any], str]] = {
        "Rank": lambda row: _number(row.rank, ".0f"),
        "Capped": lambda row: _number(row.capped_rank, ".0f"),
        "Agent": lambda row: row.Index + (f" ({row.note})" if row.note else ""),
        measure.heading: lambda row: _number(getattr(row, measure.column), measure.spelling),
        f"Gain over {reference}": lambda row: _number(row.gain, "+.1%"),
        "95% interval": lambda row: (
            ""
            if np.isnan(row.gain_low) or row.Index == reference
            else f"{100 * row.gain_low:+.1f} to {100 * row.gain_high:+.1f}"
        ),
        "BLER": lambda row: _number(row.first_bler, ".1%"),
    }
    if full:
        columns |= {
            "IQM": lambda row: _number(row.iqm, ".3f"),
            "P(better)": lambda row: _number(row.chance_better, ".2f"),
            "Last quarter, Mbit/s": lambda row: _number(row.settled_throughput_mbps, ".1f"),
            "Decision, us": lambda row: _number(row.act_us, ".0f"),
        }
        for column, (heading, spelling) in _WHERE_MEASURED.items():
            if table[column].notna().any():
                columns[heading] = lambda row, column=column, spelling=spelling: _number(getattr(row, column), spelling)  # type: ignore[misc]
    return [list(columns), *([cell(row) for cell in columns.values()] for row in table.itertuples())]


def print_table(title: str, rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Print a header and rows on the standard output, with the given columns aligned left."""
    table = Table(
        title=Text(printable(title)), box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False, collapse_padding=True
    )
    for index, heading in enumerate(rows[0]):
        table.add_column(Text(printable(heading)), justify="left" if index in left else "right", overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def markdown_text(text: str) -> str:
    """Escape what Markdown or HTML would act on."""
    text = re.sub(r"([\\`*_\[\]|~$!#]|:(?=//))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Return a header and rows as a Markdown table."""
    lines = [[markdown_text(cell) for cell in row] for row in rows]
    lines.insert(1, [":--" if index in left else "--:" for index in range(len(rows[0]))])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    """Return a leaderboard's header and rows as a table that needs the booktabs package."""

    def escaped(texts: Iterable[str]) -> str:
        return " & ".join("".join(_LATEX.get(letter, letter) for letter in printable(text)) for text in texts)

    header, *body = (escaped(row) + r" \\" for row in rows)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{escaped([caption])}}}", r"\begin{tabular}{rrlrrrr}"]
    return "\n".join(
        [*opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )
