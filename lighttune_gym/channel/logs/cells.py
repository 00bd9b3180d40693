"""A log's cells and column names, which are text."""

import re

import pandas as pd

_GROUPED = r"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+"


def words(name: str) -> list[str]:
    """Split a column's name."""
    return re.findall(r"[a-z0-9]+", name.lower())


def numbers(cells: pd.Series) -> pd.Series:
    """Read cells; what is no number becomes NaN. A comma that is left in a cell is a decimal mark."""
    plain = cells.str.replace(",", ".").str.replace("\u2212", "-")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def refuse_first(cells: pd.Series, bad: pd.Series, meaning: str, advice: str = "") -> None:
    """Raise for the first bad cell. The index is named for what it counts: lines or rows."""
    if bad.any():
        place = bad.idxmax()
        raise ValueError(f"{cells.index.name} {place} must hold {meaning}, got {cells[place][:80]!r}{advice}")


def has_decimal_commas(cells: pd.Series) -> bool:
    """Return whether some comma in a column can only be a decimal mark."""
    with_comma = cells[cells.str.contains(",", regex=False)]
    return bool(with_comma.str.fullmatch(r"[-+\u2212]?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}))(\s*[dD][bB])?").any())


def refuse_thousands(cells: pd.Series, commas_are_decimal: bool) -> None:
    """Refuse a column in which "1,000", or "1.000" in a log with decimal commas, may well be a thousand."""
    for mark in ",." if commas_are_decimal else ",":
        is_marked = cells.str.contains(mark, regex=False)
        is_grouped = cells[is_marked].str.fullmatch(_GROUPED.format(mark=re.escape(mark)))
        # A program that writes three decimals writes them in every row.
        is_decimal = mark == "," and commas_are_decimal and is_marked[cells != ""].all()
        if len(is_grouped) and is_grouped.all() and not is_decimal:
            meaning = f"a number without a thousands separator ({mark!r} may be one, or a decimal mark)"
            refuse_first(cells, is_marked, meaning)
