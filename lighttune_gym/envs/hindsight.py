"""An episode's whole channel, for marked oracles."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from gymnasium.utils import seeding

from lighttune_gym.envs.batch import LinkBatch
from lighttune_gym.link.timing import Family
from lighttune_gym.scenario import Scenario


class Hindsight:
    """Looks at the episode that `env.reset(seed=seed)` starts."""

    def __init__(self, scenario: Scenario, family: Family, seed: int) -> None:
        self._scenario, self._family, self._seed = scenario, family, seed

    def _started(self, n_links: int) -> LinkBatch:
        batch = LinkBatch(self._scenario, self._family, links_per_channel=n_links)
        batch.begin(0, seeding.np_random(self._seed)[0])
        batch.run()
        return batch

    @cached_property
    def outlook(self) -> np.ndarray:
        """[(share of blocks delivered, slots that a block takes), step, action]."""
        batch = self._started(1)
        foresight = batch.foresight()
        outlook = np.empty((2, self._scenario.episode_steps, batch.describe().n_actions), np.float32)
        for first in range(0, outlook.shape[1], 256):
            part = outlook[:, first : first + 256]
            decoded = np.array([foresight.next_step() for _ in range(part.shape[1])])
            part[:] = decoded[:, -1], 1 + (1 - decoded[:, :-1]).sum(axis=1)
        return outlook

    def delivered_bits(self, actions: Sequence[int]) -> np.ndarray:
        """Play the episode with each of the constant actions."""
        batch = self._started(len(actions))
        constant, bits, step_bits = np.array(actions), np.zeros(len(actions)), batch.links.states["true_bits"]
        for _ in range(self._scenario.episode_steps):
            batch.exchange.actions[:] = constant
            batch.run()
            bits += step_bits
        return bits
