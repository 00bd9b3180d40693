"""A leaderboard as text, for the terminal and Markdown. Users' names stay text in each."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lighttune_benchmarks.common.console import printable
from lighttune_benchmarks.reports.columns import COLUMNS
from lighttune_benchmarks.results.store import BEST_CLASSICAL
from lighttune_benchmarks.statistics.board import Board
from lighttune_gym.config.ceiling import spelt_bler

_ALWAYS = {"judged_bler", "residual_bler"}
_IN_FULL = {"iqm", "chance_better", "settled_throughput_mbps", "act_us", "recovery_loss_mbit", "worst_bler"}
_IN_FULL |= {"bler_bound", "n_parameters", "state_bytes"}
_IN_FULL |= {"edge_throughput_mbps", "delay_p99_ms", "satisfied_share", "prb_share"}
LEGEND = (
    "An agent is ranked if the upper 95 % bound of its BLER is within the ceiling in every scenario. Those that"
    " cannot be told apart share a rank. BLER is of first transmissions; a block is lost if all its retries fail."
)


def readable(name: str) -> str:
    """Spell a spec such as `olla:step_db=1,backoff=2` as `olla (step_db = 1, backoff = 2)`."""
    agent, _, listed = name.partition(":")
    return f"{agent} ({listed.replace('=', ' = ').replace(',', ', ')})" if re.match(r"\w+=", listed) else name


def number(value: float, spelling: str) -> str:
    """Spell a figure as its column says, and a missing one as nothing."""
    if np.isnan(value):
        return ""
    if spelling == "bler":
        return spelt_bler(value)
    if spelling in (".1f", ".2f") and 0 < abs(value) < 1:  # A small figure keeps its digits.
        return np.format_float_positional(value, 3, fractional=False, min_digits=2)
    return format(value, spelling)


def interval(low: float, high: float) -> str:
    """Spell that of a gain, in percent."""
    return "" if np.isnan(low) or low == high else f"{100 * low:+.1f} to {100 * high:+.1f}"


def cells(board: Board, table: pd.DataFrame, full: bool) -> list[list[str]]:
    """Return a board's table as a header and rows of text."""
    measure = board.measure
    columns = {"Rank": [number(rank, ".0f") for rank in table["rank"]]}
    columns["Agent"] = [f"{name} ({note})" if note else name for name, note in table.note.items()]
    columns[measure.heading] = [number(score, measure.spelling) for score in table[measure.column]]
    gains = {f"Gain over {board.reference}": "gain"}
    if "equal_bler_gain" in table:
        gains["At equal BLER"] = "equal_bler_gain"
    if full and board.best_classical and board.reference != BEST_CLASSICAL:
        gains[f"Over {BEST_CLASSICAL}"] = "classical_gain"
    for place, (heading, key) in enumerate(gains.items()):
        columns[heading] = [number(gain, "+.1%") for gain in table[key]]
        columns["95% interval" + " " * place] = list(map(interval, table[f"{key}_low"], table[f"{key}_high"]))
    shown = set(_ALWAYS)
    if board.has_rare_errors:
        shown |= {"bler_bound", "two_in_a_row", "three_in_a_row"} if full else {"bler_bound"}
        if not full and "equal_bler_gain" in table:  # A terminal of 80 columns has no room for both.
            shown.remove("residual_bler")
    if "first_blocks_bler" in table and table["first_blocks_bler"].notna().any():
        shown = shown | {"first_blocks_bler"} if full else {*shown, "first_blocks_bler"} - {"residual_bler"}
    for column in COLUMNS:
        if column.key in shown & {*table} or (full and column.key in _IN_FULL and table[column.key].notna().any()):
            columns[column.heading] = [number(value, column.spelling) for value in table[column.key]]
    return [[heading.strip() for heading in columns], *map(list, zip(*columns.values(), strict=True))]


def markdown_text(text: str) -> str:
    """Escape what Markdown or HTML would act on."""
    text = re.sub(r"([\\`*_\[\]|~$!#]|:(?=//))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Return a header and rows as a Markdown table."""
    lines = [[markdown_text(cell) for cell in row] for row in rows]
    lines.insert(1, [":--" if index in left else "--:" for index in range(len(rows[0]))])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
