"""Reads a log's column of times, and splits the log at its pauses."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lighttune_gym.logs.cells import numbers, refuse_first, refuse_thousands

UNIT_MS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_ROUNDED = r"\d[.,]\d{1,6}[eE]\+?(09|1\d)"
_DAY_MS = 86_400_000
_LATE_ROWS = 5  # So many in a row may be behind the clock; after more, the clock was set back.
_PAUSE_STEPS, _LEAST_PAUSE_MS = 10, 250.0  # A longer time without a value is a pause.
_TWO_DIGIT_YEAR = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d\d)(?=[ ,T])"


class Timeline(NamedTuple):
    """The rows that are played, in the order in which they happened, with the pauses taken out."""

    rows: np.ndarray  # their places in the log
    times_ms: np.ndarray  # ascending from 0
    edges_ms: np.ndarray  # of the stretches between pauses


def stamps_ms(cells: pd.Series, unit: str | None, commas_are_decimal: bool, no_unit: str) -> pd.Series:
    """Return each row's time since the first row's.

    Args:
        no_unit: The message for bare numbers whose unit is not known.
    """
    refuse_thousands(cells, commas_are_decimal)
    values = numbers(cells)
    if np.isnan(values.iloc[0]) and values.isna().mean() > 0.5:  # Else it is one bad cell among numbers.
        return _dates_ms(cells)
    refuse_first(cells, ~np.isfinite(values), "a time")
    large = cells[values >= 1e9]
    refuse_first(large, large.str.fullmatch(_ROUNDED), "a time with all its digits, which a spreadsheet has rounded")
    # Unix times between 2001 and 2096 tell their unit by their size.
    fitting = [name for name, unit_ms in UNIT_MS.items() if 1e12 <= values.iloc[0] * unit_ms < 4e12]
    if not (unit or fitting):
        raise ValueError(no_unit)
    return (values - values.iloc[0]) * UNIT_MS[unit or fitting[0]]


def _on_24_hours(match: re.Match[str]) -> str:
    return f"{int(match['hour']) % 12 + 12 * (match['half'].lower() == 'p'):02d}{match['rest']}"


def _readings(text: pd.Series) -> list[pd.Series]:
    """Return the dates under each order of day, month and year that the first cell allows."""
    if re.match(_TWO_DIGIT_YEAR, text.iloc[0]):
        year_last, year_first = r"\1\2\3\g<2>20\4", r"20\1-\3-\4"
        spellings = [year_last, *([year_first] if re.match(r"\d\d\D\d\d\D", text.iloc[0]) else [])]
        return [one for way in spellings for one in _readings(text.str.replace(_TWO_DIGIT_YEAR, way, regex=True))]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when the day cannot come first.
        guesses = [guess_datetime_format(text.iloc[0], dayfirst=first) for first in (False, True)]
    formats = ["ISO8601"] if re.match(r"\d{4}[-/.]\d", text.iloc[0]) else [guess for guess in guesses if guess]
    return [pd.to_datetime(text, format=spelling, errors="coerce", utc=True) for spelling in formats]


def _dates_ms(cells: pd.Series) -> pd.Series:
    text = cells.str.replace(r"[_ ](\d\d)\.(\d\d)\.(\d\d)", r" \1:\2:\3", regex=True)  # G-NetTrack's spelling
    twelve_hours = re.compile(r"\b(?P<hour>\d\d?)(?P<rest>:\d\d[:\d.,]*)\s*(?P<half>[ap])\.?m\b\.?", re.IGNORECASE)
    if twelve_hours.search(text.iloc[0]):
        text = text.map(lambda cell: twelve_hours.sub(_on_24_hours, cell))
    if re.fullmatch(r"\d+:\d\d:\d\d([.,]\d+)?", text.iloc[0]):
        of_day_ms = pd.to_timedelta(text.str.replace(",", "."), errors="coerce").dt.total_seconds() * 1e3
        refuse_first(cells, of_day_ms.isna(), "a time of day")
        return pd.Series(np.unwrap(of_day_ms, period=_DAY_MS), cells.index)  # across midnight

    readings = _readings(text)
    whole = [(dates - dates.iloc[0]).dt.total_seconds() * 1e3 for dates in readings if dates.notna().all()]
    if not whole:
        unread = min((dates.isna() for dates in readings), key=sum, default=cells.notna())
        refuse_first(cells, unread, "a date and time such as 2024-01-31 12:00:00")
    # The wrong order of day and month turns a midnight into a month's gap.
    return min(whole, key=lambda reading_ms: reading_ms.abs().max())


def timeline_of(stamps: pd.Series, has_value: np.ndarray, is_new_link: np.ndarray) -> Timeline:
    """Split a log where it pauses, where its clock is set back, and where its user gets a new identity."""
    order = np.arange(len(stamps))
    if (stamps.diff() < 0).sum() > (stamps.diff() > 0).sum():  # The newest row is first.
        order, is_new_link = order[::-1], np.roll(is_new_link, -1)
    stamps = stamps.iloc[order]
    has_value = has_value[order]
    starts = is_new_link[order]
    is_back, is_late = stamps.diff() < 0, stamps < stamps.cummax()
    if is_back.sum() > max(3, len(stamps) / 5):
        refuse_first(
            stamps.astype(str), is_back, "a time at or after that of the row before (many do not: sort the log)"
        )
    if is_late.groupby((~is_late).cumsum()).sum().max() <= _LATE_ROWS:
        stamps = stamps.cummax()
    gaps_ms = np.diff(stamps.to_numpy())
    if len(stamps) > 1 and not (gaps_ms > 0).any():
        raise ValueError("its time never advances; give trace_step_ms (milliseconds a row)")

    # Rows of one timestamp share the step up to the next.
    firsts = np.flatnonzero(np.r_[True, gaps_ms != 0])
    counts = np.diff(firsts, append=len(stamps))
    usual_ms = _usual_ms(gaps_ms)
    until_next_ms = np.r_[gaps_ms[firsts[1:] - 1], usual_ms]
    shares_ms = (np.where(until_next_ms > 0, np.minimum(until_next_ms, usual_ms), usual_ms) / counts).repeat(counts)
    times_ms = stamps.to_numpy() + (np.arange(len(stamps)) - firsts.repeat(counts)) * shares_ms

    # A row without a value is held like any other, unless it lies in a pause.
    pause_ms = max(_PAUSE_STEPS * max(usual_ms, _usual_ms(np.diff(stamps[has_value]))), _LEAST_PAUSE_MS)
    measured_ms = pd.Series(times_ms).where(has_value)
    around_ms = measured_ms.bfill().fillna(times_ms[-1]) - measured_ms.ffill().fillna(times_ms[0])
    is_kept = (around_ms.abs() <= pause_ms).to_numpy()
    times_ms, shares_ms, gaps_ms = times_ms[is_kept], shares_ms[is_kept], np.diff(times_ms[is_kept])
    ends = (gaps_ms < 0) | (gaps_ms > pause_ms) | (np.diff(starts.cumsum()[is_kept]) > 0)
    closed_ms = np.r_[0, np.where(ends, shares_ms[:-1], gaps_ms).cumsum()]
    return Timeline(order[is_kept], closed_ms, np.r_[0, closed_ms[1:][ends], closed_ms[-1] + shares_ms[-1]])


def _usual_ms(gaps_ms: np.ndarray) -> float:
    return float(np.median(gaps_ms[gaps_ms > 0])) if (gaps_ms > 0).any() else 0.0
