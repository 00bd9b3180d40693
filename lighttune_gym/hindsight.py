"""An episode's whole channel, for marked oracles, scores and validation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lighttune_gym.channel.cdl import CdlFading, Geometry
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.channel.tiles import from_tiles
from lighttune_gym.link.foresight import Foresight
from lighttune_gym.link.timing import Timing

_STEPS_AT_ONCE = 256


class Hindsight:
    """Made by `Simulation.hindsight`. It works on copies of the channel, and so disturbs no episode.

    Attributes:
        changes: (slot, kind) of each abrupt change of the channel.
    """

    def __init__(
        self, episode: ChannelEpisode, timing: Timing, formats: np.ndarray, replay: Callable[[int], Any]
    ) -> None:
        self._episode, self._timing, self._formats, self._replay = episode, timing, formats, replay
        self.changes = episode.changes

    @property
    def snr_db(self) -> float:
        """The SNR that was drawn for the episode or, with a log, the median over the part that is played."""
        return self._episode.snr.played_db(self._episode.n_slots)

    @property
    def geometry(self) -> Geometry:
        """The user's bearing and direction of travel at the episode's start, on a CDL channel."""
        fading = self._episode.copy().stretch_at(0).fading
        if not isinstance(fading, CdlFading):
            raise ValueError(f"profile must be a CDL for a geometry, got {fading.propagation.profile!r}")
        return fading.geometry

    def foresight(self) -> Foresight:
        """Return a view of what each action would achieve, step by step from the first."""
        return Foresight(self._episode.copy(), self._timing, self._formats)

    @cached_property
    def outlook(self) -> np.ndarray:
        """[(share of blocks delivered, slots that a block takes), step, action]."""
        foresight = self.foresight()
        outlook = np.empty((2, self._episode.scenario.episode_steps, self._formats.shape[1]), np.float32)
        for first in range(0, outlook.shape[1], _STEPS_AT_ONCE):
            part = outlook[:, first : first + _STEPS_AT_ONCE]
            decoded = np.array([foresight.next_step() for _ in range(part.shape[1])])
            part[:] = decoded[:, -1], 1 + (1 - decoded[:, :-1]).sum(axis=1)
        return outlook

    def delivered_bits(self, plans: Sequence[int] | np.ndarray) -> np.ndarray:
        """Play the episode with each of some constant actions, or with each plan of [plan, step]."""
        by_step = np.reshape(plans, (len(plans), -1)).T
        simulation = self._replay(len(plans))
        for actions in np.broadcast_to(by_step, (self._episode.scenario.episode_steps, len(plans))):
            simulation.step(actions)
        return simulation.truth()["delivered_bits"].astype(float)

    def responses(self, slots: np.ndarray) -> np.ndarray:
        """Return the fading at ascending slots, complex [slot, prb, rx, tx]. It needs `full_sampling=True`."""
        scenario = self._episode.scenario
        if not scenario.full_sampling:
            raise ValueError("full_sampling must be true for responses at every PRB, got False")
        tiles = np.concatenate([one.fading.response(slots[part]) for one, part in self._episode.copy().split(slots)])
        by_pair = from_tiles(tiles.swapaxes(1, 2), scenario.n_prb)
        return by_pair.reshape(len(slots), scenario.n_tx, scenario.n_rx, -1).transpose(0, 3, 2, 1)
