"""Picks a link's rows from a log, and refuses a log in which several links are mixed."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lighttune_gym.channel.logs.cells import numbers, words
from lighttune_gym.channel.logs.table import MISSING

# Columns that tell links apart, by their names without spaces or case.
_USER = re.compile(r"imsi|imei|supi|(ue|user|ut|terminal|device)(id|idx|index|no|name)?")
_RNTI = re.compile(r"(c|ue)?rnti")
_CELL = re.compile(r"cell(id)?|pci")
_STREAM = re.compile(r"(stream|codeword|cw)(id|idx|index)?|layer(id|idx|index)")
_CARRIER = re.compile(r"(bwp|cc|componentcarrier|carrier|layer|antenna|beam)(id|idx|index)?")
_DIRECTION = re.compile(r"dir(ection)?|link|dlul|uldl|mode")
_DOWN, _UP = {"dl", "down", "downlink"}, {"ul", "up", "uplink"}


def _named(names: Sequence[str], pattern: re.Pattern[str]) -> list[int]:
    return [column for column, name in enumerate(names) if pattern.fullmatch("".join(words(name)))]


def telling_columns(names: Sequence[str], sample: list[list[str]]) -> list[int]:
    """Return the columns that may show a mixture; `sample` holds the first rows."""
    named = [column for kind in (_USER, _RNTI, _CELL, _STREAM, _CARRIER, _DIRECTION) for column in _named(names, kind)]
    directed = [column for row in sample for column, cell in enumerate(row) if cell.lower() in _DOWN | _UP]
    return sorted({*named, *directed})


def where(cells: pd.DataFrame, column: int, name: str, wanted: Any) -> pd.DataFrame:
    """Keep the rows in which a column holds the wanted number or text."""
    matches = cells[column].str.lower() == str(wanted).strip().lower()
    if not isinstance(wanted, str):
        matches |= numbers(cells[column]) == wanted
    if not matches.any():
        raise ValueError(f"trace_where finds no row with {name} {wanted!r}; it has {_some(cells[column])}")
    return cells[matches]


def _some(values: pd.Series) -> str:
    distinct = values.unique().tolist()
    return ", ".join(cell[:40] for cell in distinct[:6]) + ", ..." * (len(distinct) > 6)


def _filled(values: pd.Series) -> pd.Series:
    return values[~values.str.lower().isin(MISSING)]


def _take_turns(values: pd.Series, stamps_ms: pd.Series | None) -> bool:
    """Tell users side by side from one user who gets a new identity now and then, as at a handover."""
    is_change = values != values.shift()
    is_ordered = stamps_ms is None or stamps_ms.is_monotonic_increasing or stamps_ms.is_monotonic_decreasing
    return (
        is_change.sum() > values.nunique() or (not is_ordered and values.nunique() > 1) or _at_once(values, stamps_ms)
    )


def _at_once(values: pd.Series, stamps_ms: pd.Series | None) -> bool:
    """Tell whether the times of most rows are also those of another value's rows."""
    return stamps_ms is not None and (values.groupby(stamps_ms).transform("nunique") > 1).mean() > 0.5


def refuse_mixture(names: Sequence[str], cells: pd.DataFrame, stamps_ms: pd.Series | None) -> list[str]:
    """Raise if the rows are of several users, streams or directions; return cautions."""

    def columns(pattern: re.Pattern[str]) -> dict[int, pd.Series]:
        return {column: _filled(cells[column]) for column in _named(names, pattern) if column in cells}

    def refuse(what: str, column: int) -> None:
        label, values = names[column] if column < len(names) else column, _filled(cells[column])
        raise ValueError(
            f"it mixes {what}: the column {label!r} holds {_some(values)};"
            f" choose one, as in trace_where={{{label!r}: {values.iloc[0][:40]!r}}}"
        )

    for column in cells:
        held = {cell.lower() for cell in cells[column].unique()}
        if held & _DOWN and held & _UP:
            refuse("directions", column)
    users = columns(_USER)
    for what, found in ("users", users), ("streams", columns(_STREAM)):
        for column in (column for column, values in found.items() if values.nunique() > 1):
            refuse(what, column)
    for column in (column for column, values in columns(_CARRIER).items() if _at_once(values, stamps_ms)):
        refuse("streams", column)

    cautions = []
    rntis = {} if any(len(values) for values in users.values()) else columns(_RNTI)
    # An RNTI names a user only within its cell.
    for column, values in (rntis | columns(_CELL) if rntis else {}).items():
        if column in rntis and _take_turns(values, stamps_ms):
            refuse("users", column)
        n_changes = (values != values.shift()).sum() - 1
        if column not in rntis and (_at_once(values, stamps_ms) or n_changes > max(2, len(values) / 5)):
            refuse("users of several cells", column)
        if column in rntis and values.nunique() > 1:
            cautions.append(f"its {names[column]} changes ({_some(values)}); it is read as one user who reconnects")
    return cautions
