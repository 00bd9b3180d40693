"""Stable-Baselines3's deep Q-network, as it must be changed to learn on many links under a moving price."""

from typing import Any

import numpy as np
from stable_baselines3 import DQN

from lighttune_agents.rl.shaping import Shaped


class ConstrainedDqn(DQN):
    """Explores on each link by itself, and replays its past steps at the present price of a NACK."""

    env: Shaped
    replay_buffer: Any

    def _setup_model(self) -> None:
        super()._setup_model()
        self._unpriced = np.zeros_like(self.replay_buffer.rewards)  # [step, link]
        self._failures = np.zeros_like(self._unpriced)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """DQN's own rule would make all links explore in the same step."""
        actions, _ = super().predict(observation, deterministic=True)
        if deterministic:
            return actions, state
        random = np.random.randint(self.action_space.n, size=actions.shape)  # type: ignore[attr-defined]
        self.env.follows_policy = np.random.rand(*actions.shape) >= self.exploration_rate
        return np.where(self.env.follows_policy, actions, random), state

    def _store_transition(self, *args: Any, **kwargs: Any) -> None:
        self._unpriced[self.replay_buffer.pos] = self.env.unpriced
        self._failures[self.replay_buffer.pos] = self.env.failures
        super()._store_transition(*args, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.replay_buffer.rewards[:] = self._unpriced - self.env.price * self._failures
        super().train(gradient_steps, batch_size)
