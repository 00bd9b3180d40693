"""Reads the cells of a log, which are all text."""

import re
from collections.abc import Callable

import pandas as pd

__all__ = ["numbers"]

MISSING = ("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "2147483647")  # the last is Android's
MCS_TABLE_SPELLINGS = "1 to 4, 64qam, 256qam, qam64LowSE or 1024qam"
_MCS_TABLES = {"64qam": 1, "qam64": 1, "256qam": 2, "qam256": 2, "qam64lowse": 3, "64qamlowse": 3, "lowse": 3}
_MCS_TABLES |= {"1024qam": 4, "qam1024": 4}
_MCS_TABLES |= {spelling: number for number in (1, 2, 3, 4) for spelling in (f"{number}", f"table{number}")}
_IN_BRACKETS = r"^\((\d[\d.,]*)\)$"  # a spreadsheet's spelling of a negative number


def words(name: str) -> list[str]:
    """Split a column's name at its punctuation, in lower case."""
    return re.findall(r"[a-z0-9]+", name.lower().replace("\u00b5", "u").replace("\u03bc", "u"))


def bare(name: str) -> str:
    """Return a column's name without its punctuation, in lower case."""
    return "".join(words(name))


def by_value(cells: pd.Series, read: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Return `read(cells)`, but read each distinct text only once. Most columns have few."""
    codes, distinct = pd.factorize(cells)
    return read(pd.Series(distinct, dtype=str)).take(codes).set_axis(cells.index)


def lowered(cells: pd.Series) -> pd.Series:
    """Return the cells in lower case."""
    return by_value(cells, lambda texts: texts.str.lower())


def is_missing(cells: pd.Series) -> pd.Series:
    """Tell the cells that are empty, or that mark a gap in a usual way."""
    return by_value(cells, lambda texts: texts.str.lower().isin(MISSING))


def _as_numbers(texts: pd.Series) -> pd.Series:
    values = pd.to_numeric(texts, errors="coerce").astype(float)
    if (is_unread := values.isna()).any():
        respelt = texts[is_unread].str.replace(",", ".").str.replace("\u2212", "-")
        respelt = respelt.str.replace(r"(?i)\s*db$", "", regex=True).str.replace(_IN_BRACKETS, r"-\1", regex=True)
        values[is_unread] = pd.to_numeric(respelt, errors="coerce").astype(float)
    return values


def numbers(cells: pd.Series) -> pd.Series:
    """Read numbers, and NaN for what is none. A comma that is left in a cell is a decimal mark."""
    return by_value(cells, _as_numbers)


def mcs_tables(cells: pd.Series) -> pd.Series:
    """Read the numbers of TS 38.214's MCS tables, and NaN for what is none."""
    return by_value(cells, lambda texts: texts.str.removesuffix(".0").map(bare).map(_MCS_TABLES).astype(float))


def refuse_first(cells: pd.Series, is_bad: pd.Series, meaning: str, advice: str = "") -> None:
    """Raise for the first bad cell. The index is named for what it counts: lines or rows."""
    if is_bad.any():
        place = is_bad.to_numpy().argmax()
        got = cells.iloc[place][:80]
        raise ValueError(f"{cells.index.name} {cells.index[place]} must hold {meaning}, got {got!r}{advice}")


def refuse_thousands(cells: pd.Series, commas_are_decimal: bool) -> None:
    """Refuse a column in which "1,000", or "1.000" in a log with decimal commas, may well be a thousand."""
    for mark in ",." if commas_are_decimal else ",":
        is_marked = cells.str.contains(mark, regex=False)
        is_grouped = cells[is_marked].str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+")
        # A program that writes three decimals writes them in every row.
        is_decimal = mark == "," and commas_are_decimal and is_marked[cells != ""].all()
        if len(is_grouped) and is_grouped.all() and not is_decimal:
            refuse_first(cells, is_marked, f"a number without a thousands separator ({mark!r} may be a decimal mark)")


def some_of(cells: pd.Series) -> str:
    """List the first distinct cells, for a message."""
    distinct = cells.unique().tolist()
    return ", ".join(cell[:60] for cell in distinct[:6]) + (", ..." if len(distinct) > 6 else "")
