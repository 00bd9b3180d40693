"""Picks a link's rows from a log, and refuses a log in which several links are mixed."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lighttune_gym.logs.table import MISSING, numbers, words

MOST_LINKS = 256  # A column with more values than this in its first rows names no link.
# These tell links apart even where their rows do not share times. An RNTI may also change at a handover.
_IDENTITY = re.compile(
    r"imsi|imei|supi|(ue|user|ut|terminal|device)(id|idx|index|no|name)?|(stream|codeword|cw)(id|idx|index)?"
)
_RNTI = re.compile(r"(c|ue)?rnti")
_CLOCKS = {"slot", "subframe", "frame", "sfn", "tti", "symbol", "ms", "harq", "seq", "sample"}
_DOWN, _UP = {"dl", "down", "downlink"}, {"ul", "up", "uplink"}


def _some(values: pd.Series) -> str:
    distinct = values.unique().tolist()
    return ", ".join(cell[:40] for cell in distinct[:6]) + ", ..." * (len(distinct) > 6)


def where(cells: pd.DataFrame, column: int, name: str, wanted: Any) -> pd.DataFrame:
    """Keep the rows in which a column holds the wanted number or text."""
    matches = cells[column].str.lower() == str(wanted).strip().lower()
    if not isinstance(wanted, str):
        matches |= numbers(cells[column]) == wanted
    if not matches.any():
        raise ValueError(f"trace_where finds no row with {name} {wanted!r}; it has {_some(cells[column])}")
    return cells[matches]


def _alternate(values: pd.Series, period: int) -> bool:
    """Tell whether values are far more like those so many rows before than like the one just before."""
    return len(values) >= 4 * period and values.diff(period).abs().mean() < values.diff().abs().mean() / 2


def _are_side_by_side(labels: pd.Series, stamps_ms: pd.Series | None, values: pd.Series) -> bool:
    """Tell whether the labels name links: each has one row at the times that it shares, or they take turns."""
    n_labels = labels.nunique()
    if (labels == labels.shift(n_labels)).iloc[n_labels:].mean() > 0.9 and _alternate(values, n_labels):
        return True
    if stamps_ms is None or len(labels) < 1.5 * n_labels:
        return False
    by_time = labels.groupby(stamps_ms)
    n_rows = by_time.transform("size")
    return (n_rows > 1).mean() > 0.1 and (by_time.transform("nunique") == n_rows)[n_rows > 1].mean() > 0.95


def refuse_mixture(
    names: Sequence[str], cells: pd.DataFrame, stamps_ms: pd.Series | None, values: pd.Series
) -> pd.Series:
    """Raise if the rows are of several users, streams or directions. Return those at which an RNTI is new."""
    is_new = pd.Series(False, cells.index)
    has_identity = any(_IDENTITY.fullmatch("".join(words(names[column]))) for column in cells)
    for column in sorted(cells, key=lambda column: (not _RNTI.search(names[column].lower()), cells[column].nunique())):
        labels, name = cells[column][~cells[column].str.lower().isin(MISSING)], "".join(words(names[column]))
        held, is_change = {label.lower() for label in labels.unique()}, labels != labels.shift()
        if len(held) < 2:
            continue
        is_rnti = bool(_RNTI.fullmatch(name)) and not has_identity
        is_named = _IDENTITY.fullmatch(name) or (is_rnti and is_change.sum() > len(held))
        is_clock = _CLOCKS & {*words(names[column])}
        if (
            (held & _DOWN and held & _UP)
            or is_named
            or (not is_clock and _are_side_by_side(labels, stamps_ms, values[labels.index]))
        ):
            label = names[column] or column
            raise ValueError(
                f"it mixes {'directions' if held & _UP else 'users or streams'}: the column {label!r} holds"
                f" {_some(labels)}; choose one, as in trace_where={{{label!r}: {labels.iloc[0][:40]!r}}}"
            )
        is_new[is_change.index[is_change][1:]] |= is_rnti
    n_at_once = 1 if stamps_ms is None else int(np.median(stamps_ms[values.index].value_counts()))
    if n_at_once > 1 and _alternate(values, n_at_once):
        raise ValueError(f"it mixes users or streams: each time has {n_at_once} rows, and no column tells them apart")
    return is_new
