"""MCS and CQI tables (TS 38.214 5.1.3.1, 5.2.2.1 and 6.1.4.1)."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Scheme(NamedTuple):
    """A modulation and a nominal code rate."""

    bits_per_symbol: int
    rate_x1024: float

    @property
    def efficiency(self) -> float:
        """Information bits in one resource element of one layer."""
        return self.bits_per_symbol * self.rate_x1024 / 1024


@cache
def read_table(name: str) -> list[dict[str, str]]:
    """Return the rows of one of the standard's tables in `data/`."""
    return list(csv.DictReader((Path(__file__).parent / "data" / f"{name}.csv").read_text("utf-8").splitlines()))


@cache
def _schemes(name: str, kind: str, table: int) -> dict[int, Scheme]:
    rows = [row for row in read_table(f"{name}_tables") if int(row["table"]) == table]
    if not rows:
        raise ValueError(f"mcs_table must be 1, 2, 3 or 4, got {table!r}")
    return {int(row[kind]): Scheme(int(row["qm"]), float(row["rate_x1024"])) for row in rows}


def mcs_schemes(table: int, transform_precoding: bool = False) -> dict[int, Scheme]:
    """Return the scheme of each MCS index, from 0. DFT-s-OFDM has tables of its own, but for that of 256QAM."""
    return _schemes("transform_precoding" if transform_precoding and table in (1, 3) else "mcs", "mcs", table)


def cqi_schemes(table: int) -> dict[int, Scheme]:
    """Return the scheme of each CQI index, 1 to 15."""
    return _schemes("cqi", "cqi", table)


@cache
def mcs_of_cqi(table: int, transform_precoding: bool = False) -> dict[int, int]:
    """Map each CQI to the MCS of equal efficiency, or the nearest, in the MCS table of the same number."""
    schemes = mcs_schemes(table, transform_precoding)
    return {
        cqi: min(schemes, key=lambda mcs: abs(schemes[mcs].efficiency - wanted.efficiency))
        for cqi, wanted in cqi_schemes(table).items()
    }
