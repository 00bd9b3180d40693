"""Neighbouring cells that interfere in bursts.

Each sends one stream from two ports over tapped fading of its own, with a new precoder in each burst.
"""

from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.fading import Fading, Propagation
from lighttune_gym.channel.streams import normals, pick, subkey, uniforms
from lighttune_gym.channel.tdl import TdlFading
from lighttune_gym.channel.tiles import count_tiles, to_tiles
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels._lanes import LANES, empty_lanes
from lighttune_gym.nr.propagation import CDL_PROFILES

_LEVEL, _BURSTS, _FADING, _SPREAD = range(4)  # streams of a neighbour's key
_OFF = -1.0


class Interference(NamedTuple):
    """What neighbours put on the receiver's antennas at some slots, over noise of power 1."""

    is_on: np.ndarray  # [time, neighbour]
    vectors: np.ndarray  # [time, neighbour, tile, rx, 2, LANES]; not written where it is off


def _propagation_beside(serving: Fading) -> Propagation:
    correlation = "low" if serving.propagation.profile in CDL_PROFILES else serving.propagation.correlation
    return Propagation("TDL-C", serving.delay_spread_ns, serving.doppler_hz, correlation)


def neighbours_fading(scenario: Scenario, serving: Fading, key: int, last_slot: int, count: int) -> TdlFading | None:
    """Return the channels of so many cells of a network as one, with a port for each; none if they are static."""
    if not scenario.interferer_fading:
        return None
    one_port = scenario.model_copy(update={"n_tx": 1, "panel": None, "codebook_subset": None})
    return TdlFading(one_port, _propagation_beside(serving), key, last_slot, 0.0, serving.n_samples, count)


class Neighbour:
    """One interferer in one episode."""

    def __init__(self, scenario: Scenario, key: int) -> None:
        self._scenario, self._key = scenario, key
        level, self._burst_phase = uniforms(subkey(key, _LEVEL), 2).tolist()
        self.inr_db = pick(scenario.inr_db, level)

    def _bursts(self, slots: np.ndarray) -> np.ndarray:
        scenario = self._scenario
        return np.floor(slots * scenario.slot_ms / scenario.interference_burst_ms + self._burst_phase).astype(int)

    def amplitudes(self, slots: np.ndarray) -> np.ndarray | float:
        """Return those of its bursts at ascending slots [slot, 1]. Their powers are log-normal, about the same mean."""
        if not (spread_db := self._scenario.inr_spread_db):
            return 10 ** (self.inr_db / 20)
        bursts = self._bursts(slots)
        draws = normals(subkey(self._key, _SPREAD), int(bursts[-1] - bursts[0]) + 1, int(bursts[0]))[bursts - bursts[0]]
        return 10 ** ((self.inr_db + spread_db * draws[:, None] - spread_db**2 * np.log(10) / 20) / 20)

    def turns(self, slots: np.ndarray) -> np.ndarray:
        """Return the phase of its precoder, in cycles, at ascending slots; _OFF between its bursts."""
        scenario, bursts = self._scenario, self._bursts(slots)
        first, count = int(bursts[0]), int(bursts[-1] - bursts[0]) + 1
        chances, turns = uniforms(subkey(self._key, _BURSTS), 2 * count, 2 * first).reshape(-1, 2).T
        return np.where(chances < scenario.interferer_load, turns, _OFF)[bursts - first]

    def fading(self, serving: Fading, stretch: int, last_slot: int) -> TdlFading:
        """Return its channel: without a line of sight, and with the delay spread and the Doppler of the UE's own."""
        two_ports = self._scenario.model_copy(update={"n_tx": 2, "panel": None, "codebook_subset": None})
        key = subkey(subkey(self._key, _FADING), stretch)
        return TdlFading(two_ports, _propagation_beside(serving), key, last_slot, 0.0, n_samples=serving.n_samples)


class Neighbourhood:
    """All interferers, during one stretch of the UE's own fading."""

    def __init__(
        self, scenario: Scenario, neighbours: list[Neighbour], serving: Fading, stretch: int, last_slot: int
    ) -> None:
        self._scenario = scenario
        self._neighbours = neighbours
        self._n_samples = serving.n_samples
        self._fadings = [one.fading(serving, stretch, last_slot) for one in neighbours if scenario.interferer_fading]
        self._band_amplitudes = None  # [tile, rx, 2, LANES]
        if scenario.interferer_band_share < 1:  # A sample on the edge gets the mean power over its PRBs.
            samples = np.arange(count_tiles(self._n_samples) * LANES).reshape(-1, 1, 1, LANES)
            self._band_amplitudes = np.sqrt((scenario.interferer_band_share * self._n_samples - samples).clip(0, 1))

    def changes(self, slots: np.ndarray) -> np.ndarray:
        """Return whether some interferer changes abruptly between each of consecutive slots and the next."""
        return np.count_nonzero(np.diff([neighbour.turns(slots) for neighbour in self._neighbours]), axis=0) > 0

    def at(self, slots: np.ndarray) -> Interference:
        """Return the interference at ascending slots."""
        turns = np.stack([neighbour.turns(slots) for neighbour in self._neighbours], axis=1)
        is_on = turns != _OFF
        vectors = empty_lanes(*turns.shape, count_tiles(self._n_samples), self._scenario.n_rx, 2)
        for number, neighbour in enumerate(self._neighbours):
            if not len(times := is_on[:, number].nonzero()[0]):
                continue
            amplitude = neighbour.amplitudes(slots[times])
            if not self._fadings:  # The static channel of TS 38.101-4 B.1 for one antenna is all ones.
                vectors[times, number] = to_tiles(amplitude * np.ones((len(times), self._n_samples)))[:, :, None]
            else:
                weights = amplitude / np.sqrt(2) * np.exp(2j * np.pi * np.outer(turns[times, number], [0, 1]))
                vectors[times, number] = self._fadings[number].one_stream(slots[times], weights.astype(np.complex64))
            if self._band_amplitudes is not None:
                vectors[times, number] *= self._band_amplitudes
        return Interference(is_on, vectors)
