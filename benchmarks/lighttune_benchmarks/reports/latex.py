"""Tables for one column of a paper. They need the booktabs package alone, and users' names stay text."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lighttune_benchmarks.common.console import printable
from lighttune_benchmarks.reports.remarks import remarks
from lighttune_benchmarks.reports.text import number, readable
from lighttune_benchmarks.statistics.board import Board
from lighttune_benchmarks.statistics.standings import standings

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_ESCAPES |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {mark: "\\" + mark for mark in "&%$#_{}"}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
)
_ESCAPES |= {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστφχψω", _GREEK_NAMES.split(), strict=True)}
_LAST_KNOWN = 0xFF  # pdfLaTeX stops at a letter that it has no glyph for.
_AGENTS_ACROSS = 3


def escaped(text: str) -> str:
    """Return LaTeX that prints the text. A letter that its fonts lack loses its accent, or is spelt as its number."""

    def spelt(letter: str) -> str:
        if letter in _ESCAPES or ord(letter) <= _LAST_KNOWN:
            return _ESCAPES.get(letter, letter)
        bare = unicodedata.normalize("NFKD", letter).encode("ascii", "ignore").decode()
        return escaped(bare) or f"(U+{ord(letter):04X})"

    return "".join(map(spelt, printable(text)))


def _name(name: str) -> str:
    return escaped(readable(name)).replace(r"\_", r"\_\allowbreak{}")


def _gain(gain: float, low: float, high: float) -> str:
    if np.isnan(gain):
        return "--"
    return f"${100 * gain:+.1f}" + (rf" \pm {50 * (high - low):.1f}$" if high > low else "$")


def _percent(bler: float) -> str:
    return number(bler, "bler").removesuffix("%") if not 0 < bler < 0.001 else f"{100 * bler:.2g}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(columns: str, header: Sequence[str], body: Sequence[str]) -> list[str]:
    """N stands for the column of names, which wraps."""
    columns = columns.replace("N", r"p{0.3\columnwidth}")
    opening = rf"\begin{{tabular*}}{{\columnwidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}"
    return [opening, r"\toprule", *header, r"\midrule", *body, r"\bottomrule", r"\end{tabular*}"]


def _table(caption: str, lines: Sequence[str]) -> str:
    opening = [r"\begin{table}", rf"\caption{{{escaped(caption)}}}", r"\footnotesize\setlength{\tabcolsep}{2pt}"]
    return "\n".join([*opening, *lines, r"\end{table}", ""])


def _agents_table(board: Board, table: pd.DataFrame, caption: str, gains: dict[str, str]) -> str:
    header = ["", "Agent", escaped(board.measure.heading.removeprefix("Geometric mean, ")), *gains, "BLER", "Lost"]
    units, body = ["", "", "", *[r"\%"] * (len(gains) + 2)], []
    for name, row in table.iterrows():
        cells = [number(row["rank"], ".0f"), rf"\raggedright {_name(name)}"]
        cells.append(escaped(number(row[board.measure.column], board.measure.spelling)))
        cells += [_gain(row[key], row[f"{key}_low"], row[f"{key}_high"]) for key in gains.values()]
        body.append(_row([*cells, _percent(row.judged_bler), _percent(row.residual_bler)]))
        if row.note:
            body.append(
                _row(["", rf"\multicolumn{{{len(header) - 1}}}{{l}}{{\scriptsize\itshape {escaped(row.note)}}}"])
            )
    return _table(caption, _tabular("rN" + "r" * (len(header) - 2), [_row(header), _row(units)], body))


def leaderboard(title: str, board: Board, table: pd.DataFrame) -> str:
    """Return the board, with gains at equal BLER where the table has those."""
    is_equal = "equal_bler_gain" in table and table.equal_bler_gain.notna().sum() > 1
    caption = (
        f"{title}. {board.title}. Gain over {readable(board.reference)}{' at equal BLER' if is_equal else ''},"
        f" with its 95% interval. {' '.join(remarks(board))}"
    )
    return _agents_table(board, table, caption.strip(), {"Gain": "equal_bler_gain" if is_equal else "gain"})


def ablation(board: Board, table: pd.DataFrame, variants: Sequence[str]) -> str:
    """Return an agent's variants beside the first, which is the full one, on the same episodes."""
    comparison, first = board.comparison(), variants[0]
    changes = [comparison.gain(name, first) if first in comparison.means else [np.nan] * 3 for name in variants]
    shown = table.loc[list(variants)].assign(rank=np.nan)
    shown[["gain", "gain_low", "gain_high"]] = changes
    shown.loc[shown.note.str.startswith("further "), "note"] = ""
    caption = f"Ablation. {board.title}. Change from {readable(first)}, with its 95% interval."
    return _agents_table(board, shown, caption, {"Change": "gain"})


def scenarios(board: Board, names: Sequence[str]) -> str:
    """Return the score and the BLER of some agents in each scenario."""
    by_scenario = {
        scenario: standings(board, conditions) for (scenario,), conditions in board.conditions_by("scenario").items()
    }
    lines, measure = [], board.measure
    for start in range(0, len(names), _AGENTS_ACROSS):
        part = names[start : start + _AGENTS_ACROSS]
        heads = [rf"\multicolumn{{2}}{{p{{0.21\columnwidth}}}}{{\raggedleft {_name(name)}}}" for name in part]
        unit = "Mbit/s" if measure.column.endswith("_mbps") else escaped(measure.heading)
        header = [_row(["", *heads]), _row(["Scenario", *[unit, "BLER"] * len(part)])]
        body = []
        for scenario, rows in by_scenario.items():
            cells = [rf"\raggedright {_name(scenario)}"]
            for row in map(rows.__getitem__, part):
                mark = r"\rlap{$^*$}" if row["verdict"] not in ("within", "") else ""
                cells += [escaped(number(row[measure.column], measure.spelling)), _percent(row["judged_bler"]) + mark]
            body.append(_row(cells))
        lines += [*_tabular(r"p{0.24\columnwidth}" + "rr" * len(part), header, body), r"\par\smallskip"]
    marked = " * is not shown to keep the ceiling." if any("rlap" in line for line in lines) else ""
    return _table(f"{board.title}. {measure.heading} and BLER (%) by scenario.{marked}", lines)
