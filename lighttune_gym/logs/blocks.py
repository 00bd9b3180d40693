"""Reads a log that has a row for each transmission, a piece at a time."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lighttune_gym.config.fields import TableText
from lighttune_gym.logs.block_columns import is_mcs, roles_of
from lighttune_gym.logs.clock import stamps_ms
from lighttune_gym.logs.table import MISSING, Table, numbers, refuse_first

__all__ = ["BlockLog"]

MAX_LINKS = 1000
_YES = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "ok", "ack", "pass", "passed", "success"), 1.0)
_NO = dict.fromkeys(
    ("0", "0.0", "-1", "false", "f", "no", "n", "ko", "nok", "nack", "nak", "fail", "failed", "dtx"), 0.0
)
_LIMITS = {"mcs": (0, 31), "rank": (1, 4), "ri": (1, 4), "prbs": (1, 275), "cqi": (0, 15), "cqi1": (0, 15)}
_LIMITS |= {
    "sinr_db": (-60, 90),
    "attempt": (0, 100),
    "rv": (0, 3),
    "frame": (0, 1023),
    "slot": (0, 2**53),
    "mcs_table": (1, 4),
}
_LABELS = ("ue", "carrier", "codeword", "direction")
_FRAMES, _FRAME_MS = 1024, 10


def _is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING)


def _flags(cells: pd.Series, role: str) -> pd.Series:
    """Return 1 for yes, 0 for no and NaN for an empty cell. A word such as NACK means the same in any column."""
    lowered = cells.str.lower()
    flags = lowered.map(_YES | _NO).astype(float)
    refuse_first(
        cells, flags.isna() & ~_is_missing(cells), f"{role} as 1 or 0, true or false, OK or KO, or ACK or NACK"
    )
    is_word = lowered.isin(("ok", "ko", "nok", "ack", "nack", "nak", "dtx", "pass", "fail"))
    return flags.where(is_word, 1 - flags) if role == "nack" else flags


def _values(cells: pd.Series, role: str) -> pd.Series:
    values, (low, high) = (
        numbers(cells.str.replace(r"(?i)\s*db$", "", regex=True) if role == "sinr_db" else cells),
        _LIMITS[role],
    )
    is_sound = values.between(low, high) & ((values % 1 == 0) | (role == "sinr_db"))
    is_wrong = ~is_sound if role in ("slot", "frame") else ~is_sound & ~_is_missing(cells)
    refuse_first(cells, is_wrong, f"{role} as {'dB' if role == 'sinr_db' else 'a whole number'} from {low} to {high}")
    return values.where(is_sound)


class BlockLog:
    """What is wrong or ambiguous raises a ValueError that names the cause.

    Args:
        columns: By role, where the log's own names do not tell.
        slot_ms: Of the carrier.

    Attributes:
        links: The labels of each link: one user's codeword on one carrier.
        n_rows: Read so far.
    """

    def __init__(self, source: Path | TableText, columns: Mapping[str, int | str], slot_ms: float) -> None:
        try:
            self._table = Table(source, lambda name: is_mcs(name, columns))
        except csv.Error as error:
            raise ValueError(str(error)) from None
        self.roles, self._slot_ms = roles_of(self._table, columns), slot_ms
        self._time_unit = "ms" if "time_ms" in columns else None
        self.links: dict[tuple[str, ...], int] = {}
        self._last_slot: list[float] = []
        self._first_slot: float | None = None
        self._first_time: pd.Series | None = None
        self._failures, self.n_rows = dict[Any, int](), 0
        self._refuse_hidden_links()

    def names(self) -> dict[str, str]:
        """Return each role's column."""
        return {role: self._table.names[column] or str(column) for role, column in self.roles.items()}

    def _refuse_hidden_links(self) -> None:
        """Rows of one time are of several links, if another column of few values tells them apart."""
        sample, keys = (
            self._table.sample,
            [self.roles[role] for role in (*_LABELS, "time", "slot", "frame") if role in self.roles],
        )
        if (n_repeats := sample.duplicated(keys).sum()) < max(len(sample) / 10, 2):
            return
        others = sample.columns.difference([*self.roles.values()])
        telling = [one for one in others if sample[one].nunique() <= 64 and not sample.duplicated([*keys, one]).any()]
        if telling or "slot" in self.roles:
            name = self._table.names[telling[0]] if telling else "NAME"
            raise ValueError(
                f"{n_repeats} of its first rows repeat a time, so it holds several users, carriers or codewords;"
                f" name the column that tells them apart, as in --column ue={name}"
            )

    def _slots(self, cells: dict[str, pd.Series]) -> pd.Series:
        """Return them from the log's first row on, which is read again with each piece."""
        if "time" in cells:
            self._first_time = cells["time"].iloc[:1] if self._first_time is None else self._first_time
            is_first = cells["time"].index[0] == self._first_time.index[0]
            name = self._table.names[self.roles["time"]]
            stamps = cells["time"] if is_first else pd.concat([self._first_time, cells["time"]])
            try:
                times_ms = stamps_ms(stamps, name, self._time_unit, self._table.separator == ";")
            except ValueError as error:
                raise ValueError(str(error).replace(" (or give trace_step_ms)", "")) from None
            return np.floor(times_ms.iloc[-len(cells["time"]) :] / self._slot_ms + 1e-3)
        slots = _values(cells["slot"], "slot")
        if "frame" in cells:  # The frame number wraps, and the slot counts within it.
            per_frame = round(_FRAME_MS / self._slot_ms)
            refuse_first(cells["slot"], slots >= per_frame, f"one of a frame's {per_frame} slots (or give --scs-khz)")
            slots += per_frame * _values(cells["frame"], "frame")
            slots[:] = np.unwrap(np.r_[self._last_slot, slots], period=_FRAMES * per_frame)[len(self._last_slot) :]
            self._last_slot = [slots.iloc[-1]]
        self._first_slot = slots.iloc[0] if self._first_slot is None else self._first_slot
        return slots - self._first_slot

    def _link_numbers(self, cells: dict[str, pd.Series]) -> np.ndarray:
        if not (labels := [cells[role].str.lower() for role in _LABELS if role in cells]):
            return np.full(len(cells["mcs"]), self.links.setdefault((), 0))
        codes, found = pd.MultiIndex.from_arrays(labels).factorize()
        numbers = np.array([self.links.setdefault(key, len(self.links)) for key in found])
        if len(self.links) > MAX_LINKS:
            raise ValueError(f"it may hold {MAX_LINKS} links (users times carriers and codewords), and has more")
        return numbers[codes]

    def _is_first(self, cells: dict[str, pd.Series], rows: pd.DataFrame) -> Any:
        """Tell first transmissions, by the best column that the log has for it."""
        if "new_tx" in cells or "retx" in cells:
            role = "new_tx" if "new_tx" in cells else "retx"
            if role == "retx" and numbers(cells[role]).notna().all():  # It may count them.
                return numbers(cells[role]) == 0
            return _flags(cells[role], role) == (role == "new_tx")
        if "attempt" in cells:  # They count from 0 or from 1.
            return _values(cells["attempt"], "attempt") <= min(
                numbers(self._table.sample[self.roles["attempt"]]).min(), 1
            )
        if "rv" in cells:
            return _values(cells["rv"], "rv") == 0
        if "harq" not in cells:
            return True
        is_first = []  # A process sends again after a NACK, up to four times in all.
        for key, ack in zip(zip(rows.link, cells["harq"], strict=True), rows.ack, strict=True):
            n_failed = self._failures.pop(key, 0)
            is_first.append(not n_failed)
            self._failures |= {key: n_failed + 1} if ack == 0 and n_failed < 3 else {}
        return np.array(is_first)

    def _rows(self, cells: dict[str, pd.Series]) -> pd.DataFrame:
        role = "ack" if "ack" in cells else "nack"
        rows = pd.DataFrame(
            {"slot": self._slots(cells), "ack": _flags(cells[role], role), "link": self._link_numbers(cells)}
        )
        for role in "mcs", "rank", "ri", "prbs", "cqi", "sinr_db", "mcs_table":
            rows[role] = _values(cells[role], role) if role in cells else np.nan
        if "cqi1" in cells and "codeword" in cells:
            is_second = numbers(cells["codeword"]) > min(numbers(self._table.sample[self.roles["codeword"]]).min(), 1)
            rows["cqi"] = _values(cells["cqi1"], "cqi1").where(is_second).fillna(rows.cqi)
        # MCS 29 to 31 only name a retransmission's modulation.
        return rows[self._is_first(cells, rows) & rows.ack.notna() & (rows.mcs <= 28)]

    def first_transmissions(self) -> Iterator[pd.DataFrame]:
        """Yield those that have an outcome: slot, link, mcs, ack and, or else NaN, rank, ri, prbs, cqi and sinr_db."""
        for chunk in self._table.chunks(dict.fromkeys([self.roles["mcs"], *self.roles.values()])):
            cells = {role: chunk[column] for role, column in self.roles.items()}
            is_data = (cells["mcs"] != "") | (cells.get("ack", cells.get("nack")) != "")  # not a footer
            if is_data.any():
                self.n_rows += int(is_data.sum())
                yield self._rows({role: own[is_data] for role, own in cells.items()})
