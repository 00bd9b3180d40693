"""Reads a log's column of times."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lighttune_gym.channel.logs.cells import numbers, refuse_first, refuse_thousands, words

_UNIT_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "msec": 1.0, "millis": 1.0, "milliseconds": 1.0}
_UNIT_MS |= {"s": 1e3, "sec": 1e3, "seconds": 1e3}
_DAY_MS = 86_400_000
_LATE_ROWS = 5  # So many in a row may be behind the clock; after more, the clock was set back.
_TWO_DIGIT_YEAR = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d\d)(?=[ ,T])"


class Clock(NamedTuple):
    """The time of each row, in the order in which they happened."""

    times_ms: np.ndarray  # ascending from 0
    duration_ms: float
    is_reversed: bool  # The file has the newest row first.
    caution: str | None


def stamps_ms(cells: pd.Series, name: str, unit: str | None, commas_are_decimal: bool) -> pd.Series:
    """Return each row's time since the first row's."""
    refuse_thousands(cells, commas_are_decimal)
    values = numbers(cells)
    if np.isnan(values.iloc[0]):
        return _dates_ms(cells)
    refuse_first(cells, ~np.isfinite(values), "a time")
    rounded = cells.str.fullmatch(r"\d[.,]\d{1,6}[eE]\+?(09|1\d)")
    refuse_first(cells, rounded, "a time with all its digits (a spreadsheet rounded it; or give trace_step_ms)")
    units_ms = [_UNIT_MS[word] for word in (unit, *words(name.replace("\u00b5", "u"))) if word in _UNIT_MS]
    # Unix times between 2001 and 2096 tell their unit by their size.
    units_ms += [unit_ms for unit_ms in (1e3, 1.0, 1e-3, 1e-6) if 1e12 <= values.iloc[0] * unit_ms < 4e12]
    if not units_ms:
        raise ValueError(f"the time column {name!r} has no unit; give trace_time_unit='s', 'ms', 'us' or 'ns'")
    return (values - values.iloc[0]) * units_ms[0]


def _on_24_hours(match: re.Match[str]) -> str:
    return f"{int(match['hour']) % 12 + 12 * (match['half'].lower() == 'p'):02d}{match['rest']}"


def _readings(text: pd.Series) -> list[pd.Series]:
    """Return the dates under each order of day, month and year that the first cell allows."""
    if re.match(_TWO_DIGIT_YEAR, text.iloc[0]):
        year_last, year_first = r"\1\2\3\g<2>20\4", r"20\1-\3-\4"
        spellings = [year_last, *[year_first] * bool(re.match(r"\d\d\D\d\d\D", text.iloc[0]))]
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
        refuse_first(cells, unread, "a date and time such as 2024-01-31 12:00:00 (or give trace_step_ms)")
    # The wrong order of day and month turns a midnight into a month's gap.
    return min(whole, key=lambda reading_ms: reading_ms.abs().max())


def clock_of(stamps: pd.Series, cells: pd.Series) -> Clock:
    """Make times that only advance."""
    steps_ms = stamps.diff()
    is_reversed = (steps_ms < 0).sum() > (steps_ms > 0).sum()
    stamps = stamps[::-1] if is_reversed else stamps
    steps_ms, caution = stamps.diff(), None
    if (is_back := steps_ms < 0).any():
        if is_back.sum() > max(3, len(stamps) / 5):
            refuse_first(cells, is_back, "a time at or after that of the row before (many do not: sort the log)")
        is_late = stamps < stamps.cummax()
        if is_late.groupby((~is_late).cumsum()).sum().max() <= _LATE_ROWS:
            stamps, remedy = stamps.cummax(), "those rows take the time of the row before"
        else:
            usual_ms = steps_ms[steps_ms > 0].median()
            stamps, remedy = steps_ms.mask(is_back, usual_ms).fillna(0).cumsum(), "the rest follows on from there"
        place = f"{cells.index.name} {is_back.idxmax()}"
        caution = f"its clock steps back {is_back.sum()} time(s), first in {place}; {remedy}"
    times_ms, last_ms = _spread_repeats(stamps.to_numpy() - stamps.iloc[0])
    return Clock(times_ms, float(times_ms[-1] + last_ms), is_reversed, caution)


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
