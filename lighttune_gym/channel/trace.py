"""Reads a measured SNR or CQI log as values over time."""

import csv
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lighttune_gym.channel.log_table import MISSING, LogTable
from lighttune_gym.scenario import Scenario

_KINDS = {"snr": {"snr", "sinr", "rssnr", "snrdb", "sinrdb"}, "cqi": {"cqi"}}
_RANGES = {"snr": (-60, 90, "an SNR from -60 to 90 dB"), "cqi": (0, 15, "a CQI from 0 to 15")}
_NOT_OURS = {"ul", "uplink", "pusch", "pucch", "lin", "linear"}
_TIME_WORDS = ({"timestamp", "datetime", "ts", "epoch"}, {"time", "t", "elapsed"}, {"date"})  # best first
_UNIT_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "msec": 1.0, "millis": 1.0, "milliseconds": 1.0}
_UNIT_MS |= {"s": 1e3, "sec": 1e3, "seconds": 1e3}
_DAY_MS = 86_400_000


class Trace(NamedTuple):
    """Each value holds until the next one's time."""

    kind: str
    values: np.ndarray
    times_ms: np.ndarray  # ascending from 0
    duration_ms: float


def read_trace(scenario: Scenario) -> Trace:
    """Read the scenario's trace; what is wrong or ambiguous in it raises a ValueError that names the cause."""
    try:
        return _read(scenario)
    except UnicodeDecodeError:
        raise ValueError(f"trace {str(scenario.trace)!r} is not UTF-8 text; save it as CSV in UTF-8") from None
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"trace {str(scenario.trace)!r}: {str(error).strip()}") from None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _kind_of(name: str) -> str | None:
    return next((kind for kind, words in _KINDS.items() if words & {*_words(name)}), None)


def _read(scenario: Scenario) -> Trace:
    assert scenario.trace is not None
    wanted = scenario.trace_column
    table = LogTable(
        scenario.trace, lambda name: _words(name) == _words(wanted) if isinstance(wanted, str) else bool(_kind_of(name))
    )
    column = _value_column(table, scenario)
    kind = scenario.trace_kind or _kind_of(table.names[column] if column < len(table.names) else "")
    if kind is None:
        raise ValueError("it does not say what it holds; give trace_kind='snr' (dB) or 'cqi'")
    time_column = None if scenario.trace_step_ms else _time_column(table, scenario.trace_time_column)
    cells = table.read([column] if time_column is None else [column, time_column])

    low, high, meaning = _RANGES[kind]
    values = _numbers(cells[column].str.replace(r"(?i)\s*db$", "", regex=True))
    missing = cells[column].str.lower().isin(MISSING)
    _refuse_first(cells[column], ~(missing | values.between(low, high)), meaning)
    if missing.all():
        raise ValueError(f"column {column} has no values")
    if time_column is None:
        step_ms = scenario.trace_step_ms or 0.0
        times_ms = np.arange(len(values)) * step_ms
    else:
        name = table.names[time_column] if time_column < len(table.names) else ""
        stamps_ms = _stamps_ms(cells[time_column], name)
        if stamps_ms.is_monotonic_decreasing:  # Newest first.
            stamps_ms, values, missing = stamps_ms[::-1], values[::-1], missing[::-1]
        _refuse_first(cells[time_column], stamps_ms.diff() < 0, "a time at or after that of the row before")
        times_ms, step_ms = _spread_repeats(stamps_ms.to_numpy() - stamps_ms.iloc[0])
    return Trace(kind, values.mask(missing).ffill().bfill().to_numpy(float), times_ms, float(times_ms[-1] + step_ms))


def _named_column(table: LogTable, option: str, given: int | str) -> int:
    if isinstance(given, int):
        found = [given] if 0 <= given < table.n_columns else []
    else:
        found = [index for index, name in enumerate(table.names) if _words(name) == _words(given)]
    if len(found) != 1:
        raise ValueError(f"{option} must name one of {_listing(table)}, got {given!r}")
    return found[0]


def _listing(table: LogTable) -> str:
    names = [name for name in table.names if name][:60]
    return f"the columns {names}" if names else f"the unnamed columns 0 to {table.n_columns - 1}"


def _value_column(table: LogTable, scenario: Scenario) -> int:
    if scenario.trace_column is not None:
        return _named_column(table, "trace_column", scenario.trace_column)
    if len(table.filled_columns) == 1:
        return table.filled_columns[0]
    for kind in [scenario.trace_kind] if scenario.trace_kind else _KINDS:
        found = [i for i, name in enumerate(table.names) if _kind_of(name) == kind and not _NOT_OURS & {*_words(name)}]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise ValueError(f"no single column is the downlink's SNR or CQI; give trace_column, one of {_listing(table)}")


def _time_column(table: LogTable, given: int | str | None) -> int:
    if given is not None:
        return _named_column(table, "trace_time_column", given)
    for words in _TIME_WORDS:
        found = [index for index, name in enumerate(table.names) if words & {*_words(name)}]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise ValueError("no single column is the time; give trace_step_ms (milliseconds a row) or trace_time_column")


def _numbers(cells: pd.Series) -> pd.Series:
    # A comma that is left in a cell is a decimal mark.
    plain = cells.str.replace(",", ".").str.replace("\u2212", "-")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _refuse_first(cells: pd.Series, bad: pd.Series, meaning: str) -> None:
    if bad.any():
        raise ValueError(f"line {bad.idxmax()} must hold {meaning}, got {cells[bad.idxmax()][:80]!r}")


def _stamps_ms(cells: pd.Series, name: str) -> pd.Series:
    numbers = _numbers(cells)
    if np.isnan(numbers.iloc[0]):
        return _dates_ms(cells)
    _refuse_first(cells, ~np.isfinite(numbers), "a time")
    rounded = cells.str.fullmatch(r"\d[.,]\d{1,6}[eE]\+?(09|1\d)")
    _refuse_first(cells, rounded, "a time with all its digits (a spreadsheet rounded it; or give trace_step_ms)")
    units_ms = [_UNIT_MS[word] for word in _words(name.replace("\u00b5", "u")) if word in _UNIT_MS]
    # Unix times between 2001 and 2096 tell their unit by their size.
    units_ms += [unit_ms for unit_ms in (1e3, 1.0, 1e-3, 1e-6) if 1e12 <= numbers.iloc[0] * unit_ms < 4e12]
    if not units_ms:
        raise ValueError(f"the time column {name!r} has no unit; name it time_s or time_ms, or give trace_step_ms")
    return (numbers - numbers.iloc[0]) * units_ms[0]


def _dates_ms(cells: pd.Series) -> pd.Series:
    text = cells.str.replace(r"[_ ](\d\d)\.(\d\d)\.(\d\d)", r" \1:\2:\3", regex=True)  # G-NetTrack's spelling
    if re.fullmatch(r"\d+:\d\d:\d\d([.,]\d+)?", text.iloc[0]):
        stamps_ms = pd.to_timedelta(text.str.replace(",", "."), errors="coerce").dt.total_seconds() * 1e3
        _refuse_first(cells, stamps_ms.isna(), "a time of day")
        return pd.Series(np.unwrap(stamps_ms, period=_DAY_MS), cells.index)  # across midnight

    with warnings.catch_warnings(action="ignore"):  # pandas warns when the day cannot come first.
        guesses = [guess_datetime_format(text.iloc[0], dayfirst=first) for first in (False, True)]
    formats = ["ISO8601"] if re.match(r"\d{4}[-/.]\d", text.iloc[0]) else [guess for guess in guesses if guess]
    readings = [pd.to_datetime(text, format=spelling, errors="coerce", utc=True) for spelling in formats]
    whole = [(dates - dates.iloc[0]).dt.total_seconds() * 1e3 for dates in readings if dates.notna().all()]
    if not whole:
        unread = min((dates.isna() for dates in readings), key=sum, default=cells.notna())
        _refuse_first(cells, unread, "a date and time such as 2024-01-31 12:00:00 (or give trace_step_ms)")
    # The wrong order of day and month turns a midnight into a month's gap.
    return min(whole, key=lambda stamps_ms: stamps_ms.abs().max())


def _spread_repeats(stamps_ms: np.ndarray) -> tuple[np.ndarray, float]:
    """Share the log's usual step among the rows of one timestamp; return the times and the last row's length."""
    distinct_ms, firsts, counts = np.unique(stamps_ms, return_index=True, return_counts=True)
    if len(distinct_ms) < 2:
        raise ValueError("its time never advances; give trace_step_ms (milliseconds a row)")
    gaps_ms = np.diff(distinct_ms)
    usual_ms = float(np.median(gaps_ms))
    steps_ms = np.minimum(np.append(gaps_ms, usual_ms), usual_ms) / counts
    within = np.arange(len(stamps_ms)) - firsts.repeat(counts)
    return stamps_ms + within * steps_ms.repeat(counts), float(steps_ms[-1])
