"""What a fit searches, and what it expects before it has seen a log. The ranges are our choice.

Each unknown is a share from 0 to 1, and all shares are equally likely beforehand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lighttune_gym.hints import Fields

AUTHOR = "author."  # before the parameters of the rule that made the log
_CORRELATIONS = ("low", "xp_medium", "medium_a", "xp_high", "medium", "high")
_TAPPED = {"TDL-A": 0.25, "TDL-B": 0.25, "TDL-C": 0.3, "TDL-D": 0.2}
_CLUSTERED = {"CDL-A": 0.15, "CDL-B": 0.15, "CDL-C": 0.4, "CDL-D": 0.2, "CDL-E": 0.1}
# What a user holds by giving another field.
_HELD_BY = {
    "doppler_hz": "speed_kmh",
    "snr_db": "trace",
    "snr_spread_db": "snr_db",
    "slot_rise_db": "slot_noise_rise_db",
}


@dataclass(frozen=True)
class Number:
    """Runs through some values, at equal steps of its share.

    Attributes:
        off_share: The chance that it is 0, which switches its effect off.
        needs: It has an effect only if one of those unknowns is on.
    """

    name: str
    values: Sequence[float]
    is_log: bool = False
    off_share: float = 0.0
    needs: tuple[str, ...] = ()

    def is_on(self, shares: np.ndarray) -> np.ndarray:
        """Return where it has an effect."""
        return shares >= self.off_share

    def _scaled(self, shares: np.ndarray) -> np.ndarray:
        values = np.log(self.values) if self.is_log else self.values
        return np.interp(shares, np.linspace(self.off_share, 1, len(values)), values)

    def value(self, share: float) -> float:
        """Return it, with few digits."""
        scaled = float(self._scaled(np.array(share)))
        return 0.0 if share < self.off_share else float(f"{np.exp(scaled):.3g}") if self.is_log else round(scaled, 2)

    def features(self, shares: np.ndarray) -> list[np.ndarray]:
        """Return what the emulator is shown of it, on a scale of about 1."""
        low, high = self._scaled(np.array([0.0, 1.0]))
        scaled = 3 * (self._scaled(shares) - low) / (high - low)
        return [scaled, 1.0 * self.is_on(shares)] if self.off_share else [scaled - 1.5]


@dataclass(frozen=True)
class Choice:
    """One of some values, each with its chance."""

    name: str
    chances: dict[Any, float]
    needs: tuple[str, ...] = ()

    def _places(self, shares: np.ndarray) -> np.ndarray:
        edges = np.cumsum(list(self.chances.values()))
        return np.searchsorted(edges[:-1] / edges[-1], shares)

    def is_on(self, shares: np.ndarray) -> np.ndarray:
        """Return where it is not 0."""
        return np.array([bool(value) for value in self.chances])[self._places(shares)]

    def value(self, share: float) -> Any:
        """Return it."""
        return list(self.chances)[self._places(np.array(share))]

    def features(self, shares: np.ndarray) -> list[np.ndarray]:
        """Return whether it is at least each value. Neighbouring values are alike, and so share most of those."""
        return [1.0 * (self._places(shares) >= place) for place in range(1, len(self.chances))]


Unknown = Number | Choice


def _of_fading(carrier: Fields) -> list[Unknown]:
    profile = carrier.get("profile", "")
    is_clustered = all(name.startswith("CDL") for name in np.atleast_1d(profile))
    correlations = dict.fromkeys(_CORRELATIONS, 0.07) | {"low": 0.35}
    for usual in np.atleast_1d(carrier.get("correlation", "low")).tolist()[:1]:
        correlations[usual] = correlations.get(usual, 0) + 0.3
    unknowns: list[Unknown] = [
        Choice("profile", _CLUSTERED if is_clustered else _TAPPED),
        Number("doppler_hz", (2, 10, 35, 130, 800), is_log=True),
        Number("delay_spread_ns", (10, 60, 130, 300, 1300), is_log=True),
    ]
    has_antennas = carrier.get("n_tx", 4) * carrier.get("n_rx", 4) > 1
    return unknowns + ([Choice("correlation", correlations)] if has_antennas and not is_clustered else [])


def _of_interference(carrier: Fields) -> list[Unknown]:
    slot_ms = 15 / carrier.get("scs_khz", 30)
    neighbours, either = ("interferers",), ("interferers", "interference_db")
    # On the uplink, each slot is usually another user's.
    bursts_ms = (slot_ms, slot_ms, slot_ms, 10, 200) if carrier["direction"] == "uplink" else (slot_ms, 8, 20, 40, 400)
    spread = [Number("inr_spread_db", (0, 5, 10), needs=neighbours)] if carrier["direction"] == "uplink" else []
    return [
        *spread,
        Choice("interferers", {0: 0.34, 1: 0.2, 2: 0.22, 4: 0.14, 6: 0.1}),
        Number("inr_db", (-7, 2, 7, 20), needs=neighbours),
        Number("interferer_load", (0.05, 0.35, 0.6, 1.0), needs=neighbours),
        Number("interference_db", (1, 7, 18), off_share=0.65),
        Number("interference_duty", (0.02, 0.25, 0.6), needs=("interference_db",)),
        Number("interference_seen", (0, 0.1, 0.4, 1), needs=("interference_db",)),
        Number("interference_burst_ms", bursts_ms, is_log=True, needs=either),
    ]


def unknowns_of(carrier: Fields, held: Fields, has_policy: bool, has_bad_slots: bool = False) -> list[Unknown]:
    """Return those of a twin on a carrier, but for what the user holds."""
    level = Number("snr_db", (-15, 45)) if carrier.get("p0_dbm") is None else Number("path_loss_db", (75, 150))
    unknowns: list[Unknown] = [level, *_of_fading(carrier), *_of_interference(carrier)]
    unknowns += [
        Number("csi_bias_db", (-9, -2.5, -0.5, -0.1, 0, 0.1, 0.5, 2.5, 9)),
        Number("shadowing_db", (0.5, 3, 9), off_share=0.6),
        Number("shadowing_ms", (50, 1000, 5000), is_log=True, needs=("shadowing_db",)),
    ]
    if "traffic" in carrier:
        unknowns.append(Number("interferer_band_share", (0.05, 0.4, 1, 1), needs=("interferers",)))
    if has_bad_slots:
        unknowns.append(Number("slot_rise_db", (0.2, 6), off_share=0.3))
    if carrier.get("traffic") == "sessions":
        unknowns.append(Number("snr_spread_db", (0, 20)))
    if not has_policy:
        unknowns += [
            Number(f"{AUTHOR}bler_target", (0.005, 0.05, 0.1, 0.12, 0.4), is_log=True),
            Number(f"{AUTHOR}step_db", (0.02, 0.2, 0.4, 3), is_log=True),
            Number(f"{AUTHOR}csi_weight", (0.005, 0.2, 1, 1, 1), is_log=True),
        ]
    return [one for one in unknowns if one.name not in held and held.get(_HELD_BY.get(one.name, "")) is None]


class Space:
    """The unknowns together. A point has a share for each."""

    def __init__(self, unknowns: list[Unknown], held: Fields) -> None:
        self.unknowns, self._held = unknowns, held

    def _have_effect(self, points: np.ndarray) -> list[np.ndarray]:
        is_on = {one.name: one.is_on(shares) for one, shares in zip(self.unknowns, points.T, strict=True)}
        always, never = np.ones(len(points), bool), np.zeros(len(points), bool)
        return [
            np.any([is_on.get(name, always if self._held.get(name) else never) for name in one.needs] or [always], 0)
            for one in self.unknowns
        ]

    def features(self, points: np.ndarray) -> np.ndarray:
        """Return [point, feature], in which an unknown without an effect is 0."""
        by_unknown = zip(self.unknowns, points.T, self._have_effect(points), strict=True)
        return np.stack([column * matters for one, shares, matters in by_unknown for column in one.features(shares)], 1)

    def values(self, point: np.ndarray) -> Fields:
        """Return those that have an effect, by name."""
        by_unknown = zip(self.unknowns, point.tolist(), self._have_effect(point[None]), strict=True)
        return {one.name: one.value(share) for one, share, matters in by_unknown if matters.item()}
