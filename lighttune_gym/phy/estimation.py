"""What it costs to estimate the channel from DM-RS with a Wiener filter, in each symbol. Nothing here is fitted.

The filter spans one PRB bundle and one slot, takes a comb's ports jointly, and knows the delay profile, the Doppler
and the thermal noise. With pilots of covariance U diag(l) U* at an SNR of q, and c their correlation with a resource
element, its error there is 1 - sum_i |u_i* c|^2 q / (q l_i + 1). Of that, sum_i |u_i* c|^2 q / (q l_i + 1)^2 is noise
that it lets through; interference gets through alike.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.doppler import bessel_j0
from lighttune_gym.channel.fading import SPECULAR_DOPPLER, Fading
from lighttune_gym.nr.propagation import DelayProfile, delay_profile
from lighttune_gym.nr.slot import CYCLIC_PREFIX, SYMBOLS_PER_SLOT
from lighttune_gym.scenario import Scenario

_WIDEST_BUNDLE_PRBS = 4  # that a UE filters over, even if the precoder is wideband
_PORTS_BY_COMB = {1: (1,), 2: (2,), 3: (2, 1), 4: (2, 2)}


class _Filter(NamedTuple):
    eigenvalues: np.ndarray  # [mode]
    reach: np.ndarray  # [mode, symbol]: |u* c|^2, averaged over the subcarriers


class _Channel(NamedTuple):
    profile: str
    delay_spread_ns: float
    doppler_hz: float
    scs_khz: int


@lru_cache(maxsize=64)
def _filter(channel: _Channel, bundle_prbs: int, pilots: tuple[int, ...], n_ports: int) -> _Filter:
    """Decompose the filter of one of so many ports on a comb."""
    taps, n_subcarriers = delay_profile(channel.profile, channel.delay_spread_ns), 12 * bundle_prbs
    offsets_ghz = np.arange(1 - n_subcarriers, n_subcarriers) * channel.scs_khz * 1e-6
    symbol_s = 15e-3 / channel.scs_khz / SYMBOLS_PER_SLOT
    turns_rad = 2 * np.pi * channel.doppler_hz * symbol_s * np.arange(1 - SYMBOLS_PER_SLOT, SYMBOLS_PER_SLOT)
    scattered = np.outer(
        bessel_j0(turns_rad), np.exp(-2j * np.pi * np.outer(offsets_ghz, taps.delays_ns)) @ taps.powers_lin
    )
    by_lag = scattered + taps.specular_power_lin * np.exp(1j * SPECULAR_DOPPLER * turns_rad)[:, None]

    def correlation(symbols: np.ndarray, subcarriers: np.ndarray) -> np.ndarray:
        """Return that of each pilot with each of these resource elements."""
        symbol_lags = np.subtract.outer(pilot_symbols, symbols) + SYMBOLS_PER_SLOT - 1
        return by_lag[symbol_lags, np.subtract.outer(pilot_subcarriers, subcarriers) + n_subcarriers - 1]

    comb = np.arange(0, n_subcarriers, 2)
    pilot_symbols, pilot_subcarriers = np.repeat(pilots, len(comb)), np.tile(comb, len(pilots))
    covariance = correlation(pilot_symbols, pilot_subcarriers)
    if n_ports == 2:  # The other port lies on the same pilots, under the cover code +1, -1.
        cover = (-1) ** (pilot_subcarriers // 2)
        covariance = covariance * (1 + np.outer(cover, cover))
    eigenvalues, modes = np.linalg.eigh(covariance)
    reach = (
        np.abs(modes.conj().T @ correlation(*np.divmod(np.arange(SYMBOLS_PER_SLOT * n_subcarriers), n_subcarriers)))
        ** 2
    )
    return _Filter(eigenvalues.clip(0), reach.reshape(len(modes), SYMBOLS_PER_SLOT, -1).mean(axis=2))


def _past_the_prefix(taps: DelayProfile, scs_khz: int) -> float:
    """Return the share of the power that interferes: a tap late by the share x of a symbol keeps (1 - x)^2."""
    late = (taps.delays_ns * scs_khz * 1e-6 - CYCLIC_PREFIX).clip(0, 1)
    return float(taps.powers_lin @ (1 - (1 - late) ** 2))


class Losses(NamedTuple):
    """Arrays over [time, kind of slot, symbol], in units of the thermal noise."""

    signal: np.ndarray  # the share of the signal that the estimate holds
    noise: np.ndarray  # thermal noise, leakage and the estimate's error
    interference_gain: np.ndarray  # by which a neighbour's power is raised, since it gets into the estimate too


class Estimator:
    """The estimator for one stretch of fading."""

    def __init__(self, scenario: Scenario, fading: Fading) -> None:
        self._is_perfect = scenario.ideal_receiver
        profile, spread_ns = fading.propagation.profile, fading.propagation.delay_spread_ns
        channel = _Channel(profile, spread_ns, fading.doppler_hz, scenario.scs_khz)
        bundle = _WIDEST_BUNDLE_PRBS if scenario.prb_bundle == "wideband" else scenario.prb_bundle
        slots = [scenario.pilots(kind) for kind in range(scenario.n_slot_kinds)]
        self._filters = {
            n_ports: [_filter(channel, min(bundle, scenario.n_prb), pilots, n_ports) for pilots in slots]
            for n_ports in (1, 2)[: scenario.ranks[-1]]
        }
        between_symbols = _past_the_prefix(delay_profile(profile, spread_ns), scenario.scs_khz)
        between_subcarriers = (np.pi * fading.doppler_hz / (scenario.scs_khz * 1e3)) ** 2 / 6
        self._useful, self._leakage = 1 - between_symbols, between_symbols + between_subcarriers
        self._n_kinds = len(slots)

    def losses(self, rank: int, received_lin: np.ndarray) -> Losses:
        """Take the mean SNR behind the precoder at each time."""
        useful_lin, floor = self._useful * received_lin, 1 + self._leakage * received_lin
        # Layers share the power. With both combs in use, the pilots are 3 dB up.
        pilot_snr_lin = (useful_lin / floor * (2 if rank > 2 else 1) / rank)[:, None]
        error, passed_noise = np.zeros((2, len(received_lin), self._n_kinds, SYMBOLS_PER_SLOT))
        for n_ports in () if self._is_perfect else _PORTS_BY_COMB[rank]:
            for kind, (eigenvalues, reach) in enumerate(self._filters[n_ports]):
                damping = 1 / (pilot_snr_lin * eigenvalues + 1)
                error[:, kind] += n_ports / rank * (1 - pilot_snr_lin * damping @ reach)
                passed_noise[:, kind] += n_ports / rank * (pilot_snr_lin * damping**2 @ reach)
        error, useful_lin, floor = error.clip(0, 1 - 1e-9), useful_lin[:, None, None], floor[:, None, None]
        return Losses(self._useful * (1 - error), floor + useful_lin * error, 1 + useful_lin * passed_noise / floor)
