"""Reads a measured SNR or CQI log as values over time."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lighttune_gym.config.fields import TableText
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.logs import columns, mixing
from lighttune_gym.logs.clock import refuse_thousands, stamps_ms, timeline_of
from lighttune_gym.logs.frame import is_saved_frame
from lighttune_gym.logs.table import MISSING, Table, numbers, refuse_first, words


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


class Trace(NamedTuple):
    """Each value holds until the next one's time."""

    kind: str  # "snr" (dB) or "cqi"
    values: np.ndarray
    times_ms: np.ndarray  # ascending from 0
    edges_ms: np.ndarray  # of its stretches, which lie end to end: the pauses are taken out


class Reading(NamedTuple):
    """A trace, with what a user should know of it."""

    trace: Trace
    summary: str
    cautions: list[str]  # of the user's own choices


def name_of(source: Path | TableText | None) -> str:
    """Return what messages call a trace."""
    return repr(str(source)) if isinstance(source, Path) and not is_saved_frame(source) else "DataFrame"


def read_log(scenario: Scenario) -> Reading:
    """Read the scenario's trace; what is wrong or ambiguous in it raises a ValueError that names the cause."""
    try:
        return _read(scenario)
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"trace {name_of(scenario.trace)}: {str(error).strip()}") from None


def _read(scenario: Scenario) -> Reading:
    source, wanted = scenario.trace, scenario.trace_column
    assert source is not None
    table = Table(
        source,
        lambda name: words(name) == words(wanted) if isinstance(wanted, str) else bool(columns.kind_of(name)),
    )
    column = columns.value_column(table, scenario)
    name, kind = table.names[column] or column, _kind(table, column, scenario)
    clock = None if scenario.trace_step_ms else columns.time_column(table, scenario.trace_time_column)
    filters = {columns.named_column(table, "trace_where", key): value for key, value in scenario.trace_where or ()}
    labels = [other for other, count in table.sample.nunique().items() if count <= mixing.MOST_LINKS]
    labels = [other for other in labels if other not in (column, clock) and not columns.kind_of(table.names[other])]
    cells = table.read(dict.fromkeys([column, column if clock is None else clock, *filters, *labels]))
    cells = _without_footer(cells, column, clock)
    for other, value in filters.items():
        cells = mixing.where(cells, other, table.names[other] or f"column {other}", value)

    has_decimal_commas = table.separator == ";" or cells[column].str.contains(r"^0,|,(?:\d\d?|\d{4,})(?!\d)").any()
    values = _values(cells[column], kind, scenario.trace_missing or (), has_decimal_commas)
    if values.isna().all():
        raise ValueError(f"column {name!r} has no values")
    if not scenario.trace_kind:
        _refuse_doubtful(table, column, kind, values.dropna())
    stamps = pd.Series(np.arange(len(cells)) * (scenario.trace_step_ms or 0.0), cells.index)
    if clock is not None:
        stamps = stamps_ms(cells[clock], table.names[clock], scenario.trace_time_unit, has_decimal_commas)
    has_value = values.notna()
    is_new = mixing.refuse_mixture(
        table.names, cells.loc[has_value, labels], None if clock is None else stamps, values[has_value]
    )
    timeline = timeline_of(stamps, has_value.to_numpy(), is_new.reindex(cells.index, fill_value=False).to_numpy())
    edges_ms = timeline.edges_ms if len(cells) > 1 else np.array([0, scenario.trace_step_ms or 1e3])

    held, n_stretches = values.iloc[timeline.rows].ffill().bfill().to_numpy(float), len(edges_ms) - 1
    summary = (
        f"column {name!r} ({_KINDS[kind].unit}), {len(held):,} rows, {edges_ms[-1] / 1e3:g} s"
        f"{f' in {n_stretches} stretches' * (n_stretches > 1)},"
        f" from {held.min():.3g} to {held.max():.3g}{' dB' * (kind != 'cqi')}"
    )
    is_reversed = columns.is_uplink(table, column) and not scenario.is_uplink
    cautions = [f"column {name!r} seems to be the uplink's; to play it as one, give direction='uplink'"] * is_reversed
    return Reading(Trace(kind.removesuffix("_linear"), held, timeline.times_ms, edges_ms), summary, cautions)


def _kind(table: Table, column: int, scenario: Scenario) -> str:
    name = table.names[column]
    kind = scenario.trace_kind or columns.kind_of(name) or ("cqi" if scenario.trace_cqi_table else None)
    if kind is None or (scenario.trace_kind is None and columns.LINEAR & columns.parts(name)):
        raise ValueError("it does not say that it holds dB or CQIs; give trace_kind='snr' (dB), 'snr_linear' or 'cqi'")
    powers = [other for other, own in enumerate(table.names) if words(own) == ["rsrp"]]
    is_in_watts = powers and numbers(table.sample[powers[0]]).between(0, 1e-3, inclusive="neither").any()
    if kind == "snr" and not scenario.trace_kind and is_in_watts and not numbers(table.sample[column]).min() < 0:
        raise ValueError(f"its RSRP is in watts, so {name!r} may be linear too; give trace_kind='snr_linear' or 'snr'")
    return kind


def _without_footer(cells: pd.DataFrame, column: int, clock: int | None) -> pd.DataFrame:
    """Drop what follows the last time or, in a log without times, the text below its last empty line."""
    if clock is not None:
        cells = cells[(cells[[column, clock]] != "").any(axis=1)]
        time = r"^[-+]?[\d.]" if re.match(r"[-+]?[\d.]", "".join(cells[clock][:1])) else r"\d:\d\d"
        is_data = cells[clock].str.contains(time)
    else:
        is_data = numbers(cells[column]).notna().groupby(cells.follows_gap.cumsum()).transform("any")
    return cells[is_data[::-1].cummax()[::-1]] if is_data.any() else cells


def _values(cells: pd.Series, kind: str, also_missing: tuple[float | str, ...], commas_are_decimal: bool) -> pd.Series:
    """Return dB or CQIs, with NaN for a gap."""
    low, high, meaning, _ = _KINDS[kind]
    if kind == "snr_linear":
        refuse_thousands(cells, commas_are_decimal)
    values = numbers(cells if kind == "snr_linear" else cells.str.replace(r"(?i)\s*db$", "", regex=True))
    marks = pd.Series([str(mark).strip().lower() for mark in also_missing], dtype=str)
    is_missing = cells.str.lower().isin([*MISSING, *marks]) | values.isin(numbers(marks).dropna())
    advice = "; if that marks a gap, list it in trace_missing"
    advice += "; if the column is linear, give trace_kind='snr_linear'" * bool(kind == "snr" and values.min() >= 0)
    refuse_first(cells, ~(is_missing | values.between(low, high)), meaning, advice)
    values = values.mask(is_missing)
    return 10 * np.log10(values.clip(lower=10 ** (_KINDS["snr"].low / 10))) if kind == "snr_linear" else values


def _refuse_doubtful(table: Table, column: int, kind: str, values: pd.Series) -> None:
    """A device that does not measure a quantity often logs a constant in its place."""
    others = [other for other, name in enumerate(table.names) if other != column and columns.kind_of(name)]
    varying = [table.names[other] for other in others if numbers(table.sample[other]).nunique() > 1]
    if len(values) > 1 and values.nunique() == 1 and (varying or not values.iloc[0]):
        advice = f"give trace_column, one of {varying}" if varying else "give another trace_column"
        raise ValueError(
            f"column {table.names[column]!r} is {values.iloc[0]:g} throughout; if the device does not measure it,"
            f" {advice}; to play it as it is, give trace_kind={kind!r}"
        )
