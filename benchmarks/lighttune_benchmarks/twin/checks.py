"""Whether a twin is like its log, by measures that an engineer can read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lighttune_benchmarks.common.means import known_mean
from lighttune_benchmarks.twin.summary import Stretch

_DEVIATIONS = 3.0  # With some thirty checks, chance alone should fail one in few logs.
_FEW_BLOCKS, _FEW_NACKS, _FEW_FALLS = 100, 8, 12


class Check(NamedTuple):
    """A measure of a stretch, which is NaN where the log cannot tell it.

    Attributes:
        tolerance: A difference that does not matter, beyond what chance gives.
        share: The same, as a share of the measure.
    """

    name: str
    measure: Callable[[Stretch], float]
    tolerance: float
    share: float = 0.0
    spelling: str = ".1%"


def _after_nack(stretch: Stretch) -> float:
    follows_nack = stretch.follows & (np.roll(stretch.nack, 1) > 0)
    return stretch.nack[follows_nack].mean() if follows_nack.sum() >= _FEW_NACKS else np.nan


def _in_long_bursts(stretch: Stretch) -> float:
    return stretch.burstiness(8, 63) if stretch.nack.sum() >= _FEW_NACKS else np.nan


def _reaction(stretch: Stretch) -> float:
    reaction, n_falls = stretch.reaction()
    return reaction if n_falls >= _FEW_FALLS else np.nan


def _bler_among(stretch: Stretch, is_chosen: np.ndarray) -> float:
    return stretch.nack[is_chosen].mean() if is_chosen.sum() >= _FEW_BLOCKS else np.nan


def _bler_by_mcs(side: int) -> Callable[[Stretch], float]:
    return lambda stretch: _bler_among(stretch, side * (stretch.rate_db - stretch.rate_db.mean()) > 0)


def _bler_by_width(is_narrow: bool) -> Callable[[Stretch], float]:
    def measure(stretch: Stretch) -> float:
        prbs = stretch.blocks["prbs"]
        has_both = stretch.known.prbs and (2 * prbs[prbs > 0] < prbs.max()).any()
        return _bler_among(stretch, (prbs > 0) & ((2 * prbs < prbs.max()) == is_narrow)) if has_both else np.nan

    return measure


def _bler_after_pause(stretch: Stretch) -> float:
    return _bler_among(stretch, stretch.pause_slots * stretch.scenario.slot_ms > 10)


def _mean_sinr_db(stretch: Stretch) -> float:
    return float(known_mean(stretch.blocks["sinr_db"].clip(-20, 40))) if stretch.known.sinr else np.nan


CHECKS = (
    Check("BLER", lambda stretch: stretch.bler, 0.005, 0.1),
    Check("BLER right after a NACK", _after_nack, 0.05, 0.1),
    Check("Correlation of NACKs 8 to 63 blocks apart", _in_long_bursts, 0.02, 0.2, ".3f"),
    Check("Mean MCS", lambda stretch: stretch.blocks["mcs"].mean(), 0.7, 0.0, ".1f"),
    Check("Deviation of the MCS", lambda stretch: stretch.blocks["mcs"].std(), 0.3, 0.15, ".2f"),
    Check("Mean rank", lambda stretch: stretch.rank.mean(), 0.15, 0.0, ".2f"),
    Check("Mean CQI", lambda stretch: stretch.cqi.mean() if stretch.known.cqi else np.nan, 0.5, 0.0, ".1f"),
    Check("Deviation of the CQI", lambda stretch: stretch.cqi.std() if stretch.known.cqi else np.nan, 0.2, 0.15, ".2f"),
    Check("Mean SINR of the blocks, dB", _mean_sinr_db, 0.7, 0.0, ".1f"),
    Check("Falls of the MCS that a NACK explains", _reaction, 0.04),
    Check("BLER below the mean MCS", _bler_by_mcs(-1), 0.01, 0.2),
    Check("BLER above the mean MCS", _bler_by_mcs(1), 0.01, 0.2),
    Check("BLER on less than half the band", _bler_by_width(True), 0.01, 0.2),
    Check("BLER on wider grants", _bler_by_width(False), 0.01, 0.2),
    Check("BLER after a pause of 10 ms", _bler_after_pause, 0.01, 0.2),
    Check("Deviation of the BLER among a frame's slots", Stretch.spread_over_slots, 0.01, 0.2),
)


def measures_of(stretch: Stretch) -> np.ndarray:
    """Return that of each check."""
    return np.array([check.measure(stretch) for check in CHECKS], float)


def _variance(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.var(ddof=1)) if len(known) > 1 else 0.0


def _row(check: Check, twin: np.ndarray, parts: dict[str, np.ndarray]) -> dict[str, object]:
    """Take one measure of the twin [link, stretch], and of each part's stretches."""
    of_twin = float(known_mean(twin))
    of_a_stretch = float(np.mean([_variance(of_link) for of_link in twin]))
    row: dict[str, object] = {"check": check.name, "twin": of_twin}
    passes = True
    for name, values in parts.items():
        n_known = max(int(np.count_nonzero(~np.isnan(values))), 1)
        # The twin must meet the part that it was fitted to. The other may also differ as the log's stretches do.
        within = of_a_stretch if name == "fitted_part" else max(of_a_stretch, *map(_variance, parts.values()))
        deviation = np.sqrt(within / n_known + _variance(known_mean(twin, 1)) / len(twin))
        allowed = check.tolerance + check.share * abs(of_twin) + _DEVIATIONS * deviation
        row[name] = measured = float(known_mean(values))
        row[f"{name}_allowed"] = allowed
        passes &= not abs(measured - of_twin) > allowed
    return row | {"passes": passes}


def run_checks(twin: np.ndarray, fitted: np.ndarray, held_out: np.ndarray) -> pd.DataFrame:
    """Return a row for each check that the log and the twin both allow.

    Args:
        twin: Its measures [link, stretch, check].
        fitted, held_out: Those of the log's two parts [stretch, check].
    """
    rows = [
        _row(check, twin[..., place], {"fitted_part": fitted[:, place], "held_out_part": held_out[:, place]})
        for place, check in enumerate(CHECKS)
    ]
    table = pd.DataFrame(rows)
    return table[table.twin.notna() & table[["fitted_part", "held_out_part"]].notna().any(axis=1)].reset_index(
        drop=True
    )
