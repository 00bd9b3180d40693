"""An episode's whole channel, for marked oracles, scores and validation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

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

    def delivered_bits(self, actions: Sequence[int]) -> np.ndarray:
        """Play the episode with each of the constant actions."""
        simulation, constant = self._replay(len(actions)), np.array(actions)
        for _ in range(self._episode.scenario.episode_steps):
            simulation.step(constant)
        return simulation.truth()["delivered_bits"].astype(float)

    def responses(self, slots: np.ndarray) -> np.ndarray:
        """Return the fading at ascending slots, complex [slot, prb, rx, tx]. It needs `full_sampling=True`."""
        scenario = self._episode.scenario
        if not scenario.full_sampling:
            raise ValueError("full_sampling must be true for responses at every PRB, got False")
        tiles = np.concatenate([one.fading.response(slots[part]) for one, part in self._episode.copy().split(slots)])
        by_pair = from_tiles(tiles.swapaxes(1, 2), scenario.n_prb)
        return by_pair.reshape(len(slots), scenario.n_tx, scenario.n_rx, -1).transpose(0, 3, 2, 1)
