"""Reads a scenario's `traffic_trace`: a row for each packet, with its time, its user, its bytes and any deadline."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lighttune_gym.channel.array import file_stamp
from lighttune_gym.config.fields import TableText
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import MAX_BUDGET_MS
from lighttune_gym.logs.cells import is_missing, lowered, numbers, refuse_first, refuse_thousands
from lighttune_gym.logs.clock import UNIT_MS
from lighttune_gym.logs.log import Log, naming_the_log
from lighttune_gym.logs.options import LogOptions
from lighttune_gym.logs.trace import name_of

MAX_PACKETS, MAX_PACKET_BYTES = 20_000_000, 10**9
_ROLES = ("time", "ue", "bytes", "deadline")
_ALIASES = {"user": "ue", "budget": "deadline"}
_OWN_CLOCK_MS = 1000.0  # A trace whose first packet comes later than this does not count from an episode's start.


class Packets(NamedTuple):
    """Sorted by user, and each user's by time."""

    times_ms: np.ndarray
    sizes_bits: np.ndarray
    budgets_ms: np.ndarray  # NaN where a packet has no deadline
    first_rows: np.ndarray  # [user + 1]
    name: str

    @property
    def n_users(self) -> int:
        """How many it has."""
        return len(self.first_rows) - 1

    @property
    def duration_ms(self) -> float:
        """Until just after its last packet."""
        return float(self.times_ms[self.first_rows[1:] - 1].max()) + 1e-3

    @property
    def longest_budget_ms(self) -> float | None:
        """Among those that have one."""
        return None if np.isnan(longest_ms := np.fmax.reduce(self.budgets_ms)) else float(longest_ms)

    @property
    def summary(self) -> str:
        """What was read."""
        return f"{len(self.times_ms):,} packets of {self.n_users} users in {self.duration_ms / 1e3:.3g} s"


@dataclass(frozen=True)
class _Options(LogOptions):
    def column_option(self, role: str, name: int | str = "NAME") -> str:
        return f"traffic_trace_columns={ {role: name} }"

    @property
    def time_unit_option(self) -> str:
        return f"it with the role, as in {self.column_option('time_ms')}"


def packets_of(scenario: Scenario) -> Packets:
    """Read them; what is wrong or ambiguous raises a ValueError that names the cause."""
    source = scenario.traffic_trace
    assert source
    if isinstance(source, Path) and not source.is_file():
        raise ValueError(f"traffic_trace must be the path of a table of packets, got {str(source)!r}, which is none")
    return _parsed(source, scenario.traffic_trace_columns or (), file_stamp(source) if isinstance(source, Path) else ())


@lru_cache(maxsize=8)
def _parsed(source: Path | TableText, given: tuple[tuple[str, int | str], ...], stamp: Any) -> Packets:
    columns, units = {}, {}
    for spelt, name in given:
        role, _, unit = spelt.lower().partition("_")
        role = _ALIASES.get(role, role)
        if role not in _ROLES or (unit and (unit not in UNIT_MS or role not in ("time", "deadline"))):
            raise ValueError(f"traffic_trace_columns must have roles among {_ROLES}, as in time_ms, got {spelt!r}")
        columns[role], units[role] = name, unit or None
    with naming_the_log(f"traffic_trace {name_of(source)}"):
        log = Log(source, _Options(columns, time_unit=units.get("time")), wanted=("bytes",))
        return _read(log, units.get("deadline"), name_of(source))


def _cells(log: Log) -> tuple[dict[str, int], pd.DataFrame]:
    """Return the column of each role that the log has, and the cells of all packets."""
    columns = {role: column for role in _ROLES if (column := log.column(role)) is not None}
    for role in "time", "bytes":
        if role not in columns:
            raise ValueError(
                f"it needs a packet's {role} among {log.listing()}; give {log.options.column_option(role)}"
            )
    chunks, n_rows = [], 0
    for chunk in log.chunks(columns.values()):
        chunks.append(chunk[~(is_missing(chunk[columns["time"]]) & is_missing(chunk[columns["bytes"]]))])
        n_rows += len(chunks[-1])
        if n_rows > MAX_PACKETS:
            raise ValueError(f"it may hold {MAX_PACKETS:,} packets, and has more")
    if not n_rows:
        raise ValueError("it holds no packets")
    return columns, pd.concat(chunks)


def _times_ms(log: Log, column: int, cells: pd.Series) -> np.ndarray:
    since_first_ms = log.times_ms(column, cells, log.table.separator != ",").to_numpy()
    unit = log.time_unit(column)
    times_ms = numbers(cells).to_numpy() * UNIT_MS[unit] if unit else since_first_ms
    return times_ms if 0 <= times_ms.min() <= _OWN_CLOCK_MS else since_first_ms - since_first_ms.min()


def _budgets_ms(log: Log, column: int, cells: pd.Series, unit: str | None, time_cells: pd.Series) -> np.ndarray:
    name = log.name_of(column)
    if not unit:
        raise ValueError(f"the deadline {name!r} has no unit; give {log.options.column_option('deadline_ms', name)}")
    budgets_ms = numbers(cells) * UNIT_MS[unit]
    if budgets_ms.nunique() > 10 and budgets_ms.corr(numbers(time_cells)) > 0.95:
        raise ValueError(f"the deadline {name!r} grows with the time; give the time that each packet may take")
    is_wrong = ~is_missing(cells) & ~budgets_ms.between(0.1, MAX_BUDGET_MS)
    refuse_first(cells, is_wrong, f"the time that a packet may take, from 0.1 to {MAX_BUDGET_MS:g} ms")
    return budgets_ms.to_numpy()


def _users(cells: pd.Series) -> np.ndarray:
    """Number them in the order of their numbers or, if they are not all numbers, of their names."""
    refuse_first(cells, is_missing(cells), "a user")
    values = numbers(cells)
    return pd.factorize(lowered(cells) if values.isna().any() else values, sort=True)[0]


def _read(log: Log, deadline_unit: str | None, name: str) -> Packets:
    columns, rows = _cells(log)
    cells = {role: rows[column] for role, column in columns.items()}
    times_ms = _times_ms(log, columns["time"], cells["time"])
    refuse_thousands(cells["bytes"], log.table.separator != ",")
    sizes_bytes = numbers(cells["bytes"])
    is_whole = sizes_bytes.between(1, MAX_PACKET_BYTES) & (sizes_bytes % 1 == 0)
    refuse_first(cells["bytes"], ~is_whole, f"a whole number of bytes from 1 to {MAX_PACKET_BYTES:,}")
    budgets_ms = np.full(len(rows), np.nan)
    if "deadline" in columns:
        unit = deadline_unit or log.meanings[columns["deadline"]].unit or log.time_unit(columns["time"])
        budgets_ms = _budgets_ms(log, columns["deadline"], cells["deadline"], unit, cells["time"])
    users = _users(cells["ue"]) if "ue" in columns else np.zeros(len(rows), np.int64)
    order = np.lexsort((times_ms, users))
    first_rows = np.r_[0, np.bincount(users).cumsum()]
    return Packets(times_ms[order], 8 * sizes_bytes.to_numpy(np.int64)[order], budgets_ms[order], first_rows, name)
