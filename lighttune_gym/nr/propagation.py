"""Delay profiles (TR 38.901 7.7.2, TS 38.101-4 B.2.1) and antenna correlation (TS 38.101-4 B.2.3.1)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lighttune_gym.nr.tables import read_table

SCALABLE_PROFILES = ("TDL-A", "TDL-B", "TDL-C", "TDL-D", "TDL-E")
FIXED_PROFILES = ("TDLA10", "TDLA30", "TDLB100", "TDLC60", "TDLC300", "TDLD10", "TDLD30")

# Table B.2.3.1.2-1: the correlation between the outermost antennas of the gNB, and of the UE.
CORRELATIONS = {"low": (0.0, 0.0), "medium": (0.3, 0.9), "medium_a": (0.3, 0.3874), "high": (0.9, 0.9)}


class DelayProfile(NamedTuple):
    """Rayleigh taps, and a specular path at delay 0. All powers together sum to 1."""

    delays_ns: np.ndarray
    powers_lin: np.ndarray
    specular_power_lin: float
    spread_ns: float  # RMS


@lru_cache
def delay_profile(name: str, delay_spread_ns: float) -> DelayProfile:
    """Look a profile up; only those of TR 38.901 scale with `delay_spread_ns`."""
    if name == "AWGN":
        return DelayProfile(np.zeros(0), np.zeros(0), 1.0, 0.0)
    table, column, scale = (
        ("tdl_profiles", "delay_norm", delay_spread_ns)
        if name in SCALABLE_PROFILES
        else ("tdl_38101_profiles", "delay_ns", 1.0)
    )
    rows = [[row[column], row["power_db"], row["los"]] for row in read_table(table) if row["profile"] == name]
    delays, powers_db, specular = np.array(rows, dtype=float).T
    powers_lin = 10 ** (powers_db / 10)
    powers_lin /= powers_lin.sum()
    spread_ns = scale * float(np.sqrt(powers_lin @ delays**2 - (powers_lin @ delays) ** 2))
    return DelayProfile(
        scale * delays[specular == 0], powers_lin[specular == 0], float(powers_lin @ specular), spread_ns
    )


def correlation_matrix(level: str, n_tx: int, n_rx: int) -> np.ndarray:
    """Return the correlation between the antenna pairs of two uniform linear arrays, indexed `tx * n_rx + rx`."""

    def one_end(outermost: float, n_antennas: int) -> np.ndarray:
        positions = np.linspace(0, 1, n_antennas)
        return outermost ** (np.subtract.outer(positions, positions) ** 2)

    at_gnb, at_ue = CORRELATIONS[level]
    return np.kron(one_end(at_gnb, n_tx), one_end(at_ue, n_rx))


def static_channel(n_tx: int, n_rx: int) -> np.ndarray:
    """Return the matrix [rx, tx] of TS 38.101-4 B.1. One antenna gets its first row, which is our choice."""
    if n_tx == 1:
        return np.ones((n_rx, 1), complex)
    # The second half of the ports is turned by j or -j; antennas 3 and 4 negate the second half of each half.
    rows = [np.kron([1, turn], [1, sign] if n_tx > 2 else [1]) for sign in (1, -1) for turn in (1j, -1j)]
    return np.repeat(rows[:n_rx], max(n_tx // 4, 1), axis=1)
