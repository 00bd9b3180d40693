"""What every kind of fading offers, and how finely it is sampled."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels._lanes import LANES
from lighttune_gym.nr.propagation import DelayProfile

MAX_KNOT_SLOTS = 16
SPECULAR_DOPPLER = 0.7  # of the maximum; TR 38.901 7.7.2


class Propagation(NamedTuple):
    """The fading conditions of an episode, or of its stretch between two switches."""

    profile: str
    delay_spread_ns: float
    doppler_hz: float
    correlation: str


class Fading(Protocol):
    """One realisation of a channel, with unit mean gain."""

    propagation: Propagation
    taps: DelayProfile  # as the UE meets them
    delay_spread_ns: float
    doppler_hz: float
    n_samples: int  # evenly across the band
    knot_spacing_slots: int

    @property
    def transmit_covariance(self) -> np.ndarray:
        """The mean of H* H over time, the band and the UE's antennas: [tx, tx]."""

    def response(self, slots: np.ndarray) -> np.ndarray:
        """Return [slot, tile, antenna pair, 2, LANES] at ascending slots; the pair index is `tx * n_rx + rx`."""


def sample_offsets_ghz(n_prb: int, scs_khz: int, n_samples: int) -> np.ndarray:
    """Return the frequencies of so many samples, from the carrier."""
    return ((np.arange(n_samples) + 0.5) / n_samples - 0.5) * (n_prb * 12 * scs_khz * 1e-6)


def sampling(scenario: Scenario, spread_ns: float, cycles_per_slot: float, snr_db: float) -> tuple[int, int]:
    """Return how many frequency samples, and how few slots between evaluations of the receiver, keep within 0.15 dB.

    The higher the SNR, the narrower the fades of the weakest layer that still matter. `lighttune validate` checks
    these rules.
    """
    if scenario.full_sampling or scenario.precoder == "random":
        return scenario.n_prb, 1
    fades = scenario.n_prb * 12 * scenario.scs_khz * 1e-6 * spread_ns  # across the band
    strength = min(max((snr_db - 10) / 25, 0.0), 1.0)
    n_samples = 20 * max(fades**0.5, fades ** (0.5 + 0.38 * strength))
    # Few antennas and a flat channel mean deep, short fades, which interpolation would fill in.
    cycles_per_knot = 0.085 * 0.38**strength * (0.5 + 0.12 * min(fades, 10)) * min(1.0, scenario.n_rx / 4 + 0.25)
    spacing = min(cycles_per_knot / max(cycles_per_slot, 1e-9), MAX_KNOT_SLOTS)
    fewest = LANES if scenario.interferer_band_share < 1 else 1  # Even a flat channel then differs along the band.
    return min(scenario.n_prb, max(fewest, LANES * math.ceil(n_samples / LANES))), max(1, int(spacing))
