"""Clustered-delay-line fading (TR 38.901 7.7.1) between a gNB's panel and a UE.

The panel lies in the y-z plane, with elements half a wavelength apart and slanted by ±45 degrees. The UE has
omnidirectional elements slanted by 0 and 90 degrees, at one place or at two half a wavelength apart along y.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lighttune_gym._lanes import LANES, empty_lanes, load_complex, spread, store
from lighttune_gym.channel.fading import Propagation, sample_offsets_ghz, sampling
from lighttune_gym.channel.streams import subkey, uniforms
from lighttune_gym.channel.tiles import count_tiles, to_tiles
from lighttune_gym.jit import helper, kernel
from lighttune_gym.nr.propagation import CdlTable, cdl_table, delay_profile, element_gain_lin
from lighttune_gym.scenario import Scenario

_SECTOR_DEG = 120.0
_GEOMETRY, _COUPLING, _PHASES = range(3)  # streams of an episode's key


class _Rays(NamedTuple):
    """Arrays over the rays, cluster by cluster. A ray's gain from port (polarisation, element) to an antenna is
    `polarised[ray, polarisation, rx] * steering[ray, element]`."""

    polarised: np.ndarray
    steering: np.ndarray
    doppler_shares: np.ndarray  # of the maximum Doppler
    firsts: np.ndarray  # [cluster + 1]: each cluster's first ray


def _angles_rad(table: CdlTable, key: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each ray's four angles, coupled at random (steps 1 and 2), and its cluster."""
    n_clusters, n_rays = len(table.powers_lin), len(table.ray_offsets)
    orders = uniforms(key, 4 * n_clusters * n_rays).reshape(4, n_clusters, n_rays).argsort(axis=-1)
    is_ray = ~table.is_specular[:, None] | (np.arange(n_rays) == 0)  # The line of sight is one ray.
    angles = {}
    for order, (name, middles_deg) in zip(orders, table.angles_deg.items(), strict=True):
        offsets_deg = table.spreads_deg[name] * table.ray_offsets[order] * ~table.is_specular[:, None]
        angles[name] = np.radians(middles_deg[:, None] + offsets_deg)[is_ray]
    return angles, is_ray.nonzero()[0]


def _fields(slants_deg: list[float]) -> np.ndarray:
    """Return [element, (theta, phi)] by polarisation model 2 (7.3.2)."""
    return np.stack([np.cos(np.radians(slants_deg)), np.sin(np.radians(slants_deg))], axis=1)


def _draw_rays(scenario: Scenario, table: CdlTable, key: int) -> _Rays:
    bearing, travel = uniforms(subkey(key, _GEOMETRY), 2)
    angles, clusters = _angles_rad(table, subkey(key, _COUPLING))
    aod, aoa, zod, zoa = (angles[name] for name in ("aod", "aoa", "zod", "zoa"))
    aod = aod + np.radians((bearing - 0.5) * _SECTOR_DEG)

    # Equations 7.5-22 and 7.5-29: how a ray carries each polarisation into each.
    phases = np.exp(2j * np.pi * uniforms(subkey(key, _PHASES), 4 * len(clusters))).reshape(-1, 2, 2)
    crossing = table.cross_polar_lin**-0.5
    carried = phases * np.array([[1, crossing], [crossing, 1]])
    is_specular = table.is_specular[clusters]
    carried[is_specular] = phases[is_specular, :1, :1] * np.diag([1, -1])
    at_gnb, at_ue = _fields([-45, 45] if scenario.n_tx > 1 else [0]), _fields([0, 90][: scenario.n_rx])
    by_polarisation = np.einsum("qi,rij,pj->rpq", at_ue, carried, at_gnb)

    (n1, n2), n_places = scenario.panel_size, max(scenario.n_rx // 2, 1)
    columns, rows = np.divmod(np.arange(n1 * n2), n2)
    steering = np.exp(1j * np.pi * (np.outer(np.sin(zod) * np.sin(aod), columns) - np.outer(np.cos(zod), rows)))
    at_places = np.exp(1j * np.pi * np.outer(np.sin(zoa) * np.sin(aoa), np.arange(n_places)))
    polarised = (by_polarisation[..., None] * at_places[:, None, None]).reshape(len(clusters), len(at_gnb), -1)

    n_rays = np.bincount(clusters)
    polarised *= np.sqrt((table.powers_lin / n_rays)[clusters] * element_gain_lin(aod, zod))[:, None, None]
    polarised /= np.sqrt(np.mean(np.sum(np.abs(polarised) ** 2, axis=0)))  # The rays' powers add over time.
    doppler_shares = np.sin(zoa) * np.cos(aoa - 2 * np.pi * travel)
    return _Rays(
        polarised.astype(np.complex64), steering.astype(np.complex64), doppler_shares, np.r_[0, n_rays.cumsum()]
    )


@lru_cache(maxsize=16)
def _frequency_basis(profile: str, delay_spread_ns: float, n_prb: int, scs_khz: int, n_samples: int) -> np.ndarray:
    """Return [cluster, tile, 2, LANES]."""
    delays_ns = delay_spread_ns * cdl_table(profile).delays
    return to_tiles(np.exp(-2j * np.pi * np.outer(delays_ns, sample_offsets_ghz(n_prb, scs_khz, n_samples))))


@helper
def _fill_phasors(cycles_per_slot: np.ndarray, slot: int, cosines: np.ndarray, sines: np.ndarray) -> None:
    # By their series at half the angle, within 4e-6: unlike math.sin, this loop becomes vector instructions.
    for ray in range(len(cycles_per_slot)):
        cycles = cycles_per_slot[ray] * slot
        half = np.pi * (cycles - np.rint(cycles))
        square = half * half
        sine = half * (1 - square / 6 * (1 - square / 20 * (1 - square * (1 / 42) * (1 - square * (1 / 72)))))
        cosine = 1 - square / 2 * (1 - square / 12 * (1 - square / 30 * (1 - square / 56 * (1 - square / 90))))
        cosines[ray], sines[ray] = 1 - 2 * sine * sine, 2 * sine * cosine


class _Work(NamedTuple):
    cosines: np.ndarray  # [ray]
    sines: np.ndarray
    taps: np.ndarray  # [cluster, 2, LANES], with antenna pairs in the lanes


@kernel
def _synthesise(
    slots: np.ndarray,
    gains: np.ndarray,
    chosen: np.ndarray,
    cycles_per_slot: np.ndarray,
    firsts: np.ndarray,
    basis: np.ndarray,
    work: _Work,
    out: np.ndarray,
) -> None:
    """Sum the rays of `gains[chosen[time]]`, [LANES pairs, ray, 2, LANES], into clusters, and those over the band."""
    _, n_tiles, n_pairs, _, _ = out.shape
    for time in range(len(slots)):
        _fill_phasors(cycles_per_slot, slots[time], work.cosines, work.sines)
        for group in range(gains.shape[1]):
            for cluster in range(len(basis)):
                tap = spread(0j)
                for ray in range(firsts[cluster], firsts[cluster + 1]):
                    tap += complex(work.cosines[ray], work.sines[ray]) * load_complex(gains, (chosen[time], group, ray))
                store(work.taps, (cluster,), tap)
            for lane in range(min(LANES, n_pairs - group * LANES)):
                for tile in range(n_tiles):
                    response = spread(0j)
                    for cluster in range(len(basis)):
                        weight = complex(work.taps[cluster, 0, lane], work.taps[cluster, 1, lane])
                        response += weight * load_complex(basis, (cluster, tile))
                    store(out, (time, tile, group * LANES + lane), response)


class CdlFading:
    """One realisation, for one bearing within the sector and one direction of travel."""

    def __init__(self, scenario: Scenario, propagation: Propagation, key: int, snr_db: float) -> None:
        self.propagation, self.doppler_hz = propagation, propagation.doppler_hz
        self.delay_spread_ns = delay_profile(propagation.profile, propagation.delay_spread_ns).spread_ns
        cycles_per_slot = self.doppler_hz * scenario.slot_ms * 1e-3
        self.n_samples, self.knot_spacing_slots = sampling(scenario, self.delay_spread_ns, cycles_per_slot, snr_db)
        self._rays = _draw_rays(scenario, cdl_table(propagation.profile), key)
        self._cycles_per_slot = cycles_per_slot * self._rays.doppler_shares
        band = scenario.n_prb, scenario.scs_khz, self.n_samples
        self._basis = _frequency_basis(propagation.profile, propagation.delay_spread_ns, *band)
        cosines, sines = np.zeros((2, len(self._cycles_per_slot)), np.float32)
        self._work = _Work(cosines, sines, empty_lanes(len(self._basis), 2))
        self._n_pairs = scenario.n_tx * scenario.n_rx
        self._unprecoded = _as_gains(self._by_port().reshape(1, -1, self._n_pairs))

    def _by_port(self) -> np.ndarray:
        """Return the rays' gains [ray, tx, rx]."""
        gains = self._rays.polarised[:, :, None, :] * self._rays.steering[:, None, :, None]
        return gains.reshape(len(gains), -1, gains.shape[-1])

    @cached_property
    def transmit_covariance(self) -> np.ndarray:
        by_port = self._by_port()
        paths = by_port.swapaxes(1, 2).reshape(-1, by_port.shape[1])
        return paths.conj().T @ paths / by_port.shape[2]

    def response(self, slots: np.ndarray) -> np.ndarray:
        return self._summed(slots, self._unprecoded, np.zeros(len(slots), np.int64), self._n_pairs)

    def precoded(self, slots: np.ndarray, precoders: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the response from the layers of `precoders[chosen[time]]`; a layer takes the place of a port.

        The rays are precoded before they are summed, so this costs the same for any number of ports.
        """
        used, chosen = np.unique(chosen, return_inverse=True)
        polarised, rank = self._rays.polarised, precoders.shape[2]
        n_rays, n_polarisations, n_rx = polarised.shape
        beams = self._rays.steering @ precoders[used].reshape(len(used), n_polarisations, -1, rank)
        gains = sum(beams[:, side, :, :, None] * polarised[:, side, None, :] for side in range(n_polarisations))
        return self._summed(slots, _as_gains(np.reshape(gains, (len(used), n_rays, -1))), chosen, rank * n_rx)

    def _summed(self, slots: np.ndarray, gains: np.ndarray, chosen: np.ndarray, n_pairs: int) -> np.ndarray:
        out = empty_lanes(len(slots), count_tiles(self.n_samples), n_pairs, 2)
        _synthesise(slots, gains, chosen, self._cycles_per_slot, self._rays.firsts, self._basis, self._work, out)
        return out


def _as_gains(by_pair: np.ndarray) -> np.ndarray:
    """Lay [precoder, ray, pair] out as `_synthesise` takes it."""
    return np.ascontiguousarray(to_tiles(by_pair).swapaxes(1, 2))
