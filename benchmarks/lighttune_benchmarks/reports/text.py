"""A leaderboard as text: for the terminal, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lighttune_benchmarks.reports.columns import COLUMNS
from lighttune_benchmarks.reports.standings import BLER_LIMIT, Board
from lighttune_benchmarks.run.store import BEST_CLASSICAL

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"} | {
    mark: "\\" + mark for mark in "&%$#_{}"
}
_IN_FULL = {"iqm", "chance_better", "settled_throughput_mbps", "act_us", "recovery_loss_mbit", "worst_bler"}
_IN_FULL |= {"edge_throughput_mbps", "delay_p99_ms", "satisfied_share", "prb_share"}
LEGEND = (
    "Rank is by the first figure after the agent's name, and agents that cannot be told apart share one. The capped"
    f" track ranks those whose first-transmission BLER is at most {BLER_LIMIT:.0%} in every scenario."
)


def printable(text: str) -> str:
    """Replace line breaks and control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _number(value: float, spelling: str) -> str:
    return "" if np.isnan(value) else format(value, spelling)


def _interval(low: float, high: float) -> str:
    return "" if np.isnan(low) or low == high else f"{100 * low:+.1f} to {100 * high:+.1f}"


def cells(board: Board, table: pd.DataFrame, full: bool, track: str | None = None) -> list[list[str]]:
    """Return a board's table as a header and rows of text, with the ranks of one of TRACKS or of both."""
    measure, ranks = board.measure, {"Rank": track} if track else {"Rank": "rank", "Capped": "capped_rank"}
    columns = {heading: [_number(rank, ".0f") for rank in table[key]] for heading, key in ranks.items()}
    columns["Agent"] = [f"{name} ({note})" if note else name for name, note in table.note.items()]
    columns[measure.heading] = [_number(score, measure.spelling) for score in table[measure.column]]
    columns[f"Gain over {board.reference}"] = [_number(gain, "+.1%") for gain in table.gain]
    columns["95% interval"] = list(map(_interval, table.gain_low, table.gain_high))
    if board.best_classical and board.reference != BEST_CLASSICAL:
        columns[f"Over {BEST_CLASSICAL}"] = [_number(gain, "+.1%") for gain in table.classical_gain]
        columns["Its interval"] = list(map(_interval, table.classical_gain_low, table.classical_gain_high))
    for column in COLUMNS:
        if column.key == "first_bler" or (full and column.key in _IN_FULL and table[column.key].notna().any()):
            columns[column.heading] = [_number(value, column.spelling) for value in table[column.key]]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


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
    aligned = "".join("l" if heading == "Agent" else "r" for heading in rows[0])
    opening = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped([caption])}}}",
        rf"\begin{{tabular}}{{{aligned}}}",
    ]
    return "\n".join(
        [*opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )
