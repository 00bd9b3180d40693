"""Reads a measured SNR or CQI log as values over time."""

import csv
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lighttune_gym.channel.logs import mixing
from lighttune_gym.channel.logs.cells import has_decimal_commas, numbers, refuse_first, refuse_thousands, words
from lighttune_gym.channel.logs.clock import Clock, clock_of, stamps_ms
from lighttune_gym.channel.logs.frame import FrameTable, is_saved_frame
from lighttune_gym.channel.logs.table import MISSING, LogTable
from lighttune_gym.scenario import Scenario, TableText, warn


class _Kind(NamedTuple):
    low: float
    high: float
    meaning: str
    unit: str


_KINDS = {
    "snr": _Kind(-60, 90, "an SNR from -60 to 90 dB", "SNR in dB"),
    "snr_linear": _Kind(0, 1e9, "a linear SNR from 0 to 1e9", "linear SNR, turned into dB"),
    "cqi": _Kind(0, 15, "a CQI from 0 to 15", "CQI"),
}
_NAMES = {"snr": {"snr", "sinr", "rssnr", "snrdb", "sinrdb"}, "cqi": {"cqi"}}
_UPLINK, _LINEAR = {"ul", "uplink", "pusch", "pucch"}, {"lin", "linear"}
_TIME_WORDS = ({"timestamp", "datetime", "ts", "epoch"}, {"time", "t", "elapsed"}, {"date"})  # best first
Table = LogTable | FrameTable


class Trace(NamedTuple):
    """Each value holds until the next one's time."""

    kind: str  # "snr" (dB) or "cqi"
    values: np.ndarray
    times_ms: np.ndarray  # ascending from 0
    duration_ms: float


class Reading(NamedTuple):
    """A trace, with what a user should know of it."""

    trace: Trace
    summary: str
    cautions: list[str]


def read_trace(scenario: Scenario) -> Trace:
    """Read the scenario's trace, and warn of what is doubtful in it."""
    reading = read_log(scenario)
    for caution in reading.cautions:
        warn(caution)
    return reading.trace


def read_log(scenario: Scenario) -> Reading:
    """Read the scenario's trace; what is wrong or ambiguous in it raises a ValueError that names the cause."""
    name = f"trace {name_of(scenario.trace)}"
    try:
        reading = _read(scenario)
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text; save it as CSV in UTF-8") from None
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"{name}: {str(error).strip()}") from None
    return reading._replace(cautions=[f"{name}: {caution}" for caution in reading.cautions])


def name_of(source: Path | TableText | None) -> str:
    """Return what messages call a trace."""
    return repr(str(source)) if isinstance(source, Path) and not is_saved_frame(source) else "DataFrame"


def _split_at_capitals(name: str) -> list[str]:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _kind_of(name: str, split: Callable[[str], list[str]] = words) -> str | None:
    return next((kind for kind, known in _NAMES.items() if known & {*split(name)}), None)


def _table(scenario: Scenario) -> Table:
    source, wanted = scenario.trace, scenario.trace_column
    assert source is not None
    if isinstance(source, TableText):
        return FrameTable(source.text)
    if is_saved_frame(source):
        return FrameTable(source.read_text("utf-8"))
    return LogTable(
        source, lambda name: words(name) == words(wanted) if isinstance(wanted, str) else bool(_kind_of(name))
    )


def _name(table: Table, column: int) -> str:
    return table.names[column] if column < len(table.names) else ""


def _read(scenario: Scenario) -> Reading:
    table = _table(scenario)
    column = _value_column(table, scenario)
    name = _name(table, column)
    kind = scenario.trace_kind or _kind_of(name) or _kind_of(name, _split_at_capitals)
    if kind is None or (scenario.trace_kind is None and _LINEAR & {*_split_at_capitals(name)}):
        raise ValueError("it does not say that it holds dB or CQIs; give trace_kind='snr' (dB), 'snr_linear' or 'cqi'")
    time_column = None if scenario.trace_step_ms else _time_column(table, scenario.trace_time_column)
    filters = {_named_column(table, "trace_where", key): value for key, value in scenario.trace_where or ()}
    others = [time_column, *filters, *mixing.telling_columns(table.names, table.sample)]
    columns = [column, *(other for other in others if other is not None and other < table.n_columns)]
    cells = table.read(list(dict.fromkeys(columns)), time_column)
    for other, wanted in filters.items():
        cells = mixing.where(cells, other, _name(table, other) or f"column {other}", wanted)

    commas_are_decimal = table.commas_are_decimal or has_decimal_commas(cells[column])
    values = _values(cells[column], kind, scenario.trace_missing or (), commas_are_decimal)
    if values.isna().all():
        raise ValueError(f"column {name or column!r} has no values")
    stamps = None
    if time_column is not None:
        stamps = stamps_ms(cells[time_column], _name(table, time_column), scenario.trace_time_unit, commas_are_decimal)
    telling = cells.loc[values.notna(), [other for other in cells if other not in (column, time_column)]]
    cautions = mixing.refuse_mixture(table.names, telling, stamps)
    if stamps is None:
        step_ms = scenario.trace_step_ms or 0.0
        clock = Clock(np.arange(len(values)) * step_ms, len(values) * step_ms, False, None)
    else:
        clock = clock_of(stamps, cells[time_column])
    cautions += filter(None, [clock.caution, *_doubts(table, column, scenario, kind, values)])

    held = (values[::-1] if clock.is_reversed else values).ffill().bfill().to_numpy(float)
    summary = (
        f"column {name or column!r} ({_KINDS[kind].unit}), {len(held):,} rows, {clock.duration_ms / 1e3:g} s,"
        f" from {held.min():.3g} to {held.max():.3g}{'' if kind == 'cqi' else ' dB'}"
    )
    return Reading(Trace(kind.removesuffix("_linear"), held, clock.times_ms, clock.duration_ms), summary, cautions)


def _values(cells: pd.Series, kind: str, also_missing: tuple[float | str, ...], commas_are_decimal: bool) -> pd.Series:
    """Return dB or CQIs, with NaN for a gap."""
    low, high, meaning, _ = _KINDS[kind]
    if kind == "snr_linear":
        refuse_thousands(cells, commas_are_decimal)
    values = numbers(cells if kind == "snr_linear" else cells.str.replace(r"(?i)\s*db$", "", regex=True))
    marks = pd.Series([str(mark).strip().lower() for mark in also_missing], dtype=str)
    is_missing = cells.str.lower().isin([*MISSING, *marks]) | values.isin(numbers(marks).dropna())
    refuse_first(
        cells, ~(is_missing | values.between(low, high)), meaning, "; if that marks a gap, list it in trace_missing"
    )
    values = values.mask(is_missing)
    return 10 * np.log10(values.clip(lower=10 ** (_KINDS["snr"].low / 10))) if kind == "snr_linear" else values


def _has_both_directions(table: Table) -> bool:
    """Tell a base station's console, which has the downlink's columns and then the uplink's."""
    has_banner = re.search(r"--\s*DL\s*--.*--\s*UL\s*--", table.banner)
    return bool(has_banner) or [words(name)[:1] for name in table.names].count(["mcs"]) > 1


def _doubts(table: Table, column: int, scenario: Scenario, kind: str, values: pd.Series) -> list[str]:
    name, doubts = _name(table, column) or column, []
    if values.count() > 1 and values.nunique() == 1:
        others = [other for other in table.names if _kind_of(other) and other != name]
        advice = f"; if the device does not measure it, give trace_column, one of {others}" * bool(others)
        doubts.append(f"column {name!r} never changes{advice}")
    if _UPLINK & {*_split_at_capitals(str(name))} or (kind != "cqi" and _has_both_directions(table)):
        doubts.append(f"column {name!r} seems to be the uplink's, and is played as a downlink")
    powers = [index for index, other in enumerate(table.names) if words(other) == ["rsrp"]]
    if powers and kind == "snr" and scenario.trace_kind is None and values.min() > 0:
        watts = numbers(pd.Series([row[powers[0]] for row in table.sample if powers[0] < len(row)], dtype=str))
        if watts.between(0, 1e-3, inclusive="neither").any():
            doubts.append(f"its RSRP is in watts, so {name!r} may be linear too; give trace_kind='snr_linear' or 'snr'")
    return doubts


def _named_column(table: Table, option: str, given: int | str) -> int:
    if isinstance(given, int):
        found = [given] if 0 <= given < table.n_columns else []
    else:
        found = [index for index, name in enumerate(table.names) if words(name) == words(given)]
    if len(found) != 1:
        raise ValueError(f"{option} must name one of {_listing(table)}, got {given!r}")
    return found[0]


def _listing(table: Table) -> str:
    names = [name for name in table.names if name][:60]
    return f"the columns {names}" if names else f"the unnamed columns 0 to {table.n_columns - 1}"


def _value_column(table: Table, scenario: Scenario) -> int:
    if scenario.trace_column is not None:
        return _named_column(table, "trace_column", scenario.trace_column)
    if len(table.filled_columns) == 1:
        return table.filled_columns[0]
    if scenario.trace_kind != "cqi" and _has_both_directions(table):
        raise ValueError(
            f"it mixes directions, and its SNR is the uplink's;"
            f" give trace_column, such as the CQI among {_listing(table)}"
        )
    kinds = [scenario.trace_kind.removesuffix("_linear")] if scenario.trace_kind else _NAMES
    not_ours = _UPLINK if scenario.trace_kind == "snr_linear" else _UPLINK | _LINEAR
    for split, kind in product((words, _split_at_capitals), kinds):
        found = [
            i for i, name in enumerate(table.names) if _kind_of(name, split) == kind and not not_ours & {*split(name)}
        ]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise ValueError(f"no single column is the downlink's SNR or CQI; give trace_column, one of {_listing(table)}")


def _time_column(table: Table, given: int | str | None) -> int:
    if given is not None:
        return _named_column(table, "trace_time_column", given)
    for known in _TIME_WORDS:
        found = [index for index, name in enumerate(table.names) if known & {*words(name)}]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise ValueError("no single column is the time; give trace_step_ms (milliseconds a row) or trace_time_column")
