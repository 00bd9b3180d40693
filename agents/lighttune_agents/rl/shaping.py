"""The task as our RL agents see it in training: offset actions, whitened observations and a centred reward."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from lighttune_agents.rl.constraint import Constraint
from lighttune_gym import LinkInfo, OffsetTable

LEVEL_OFFSETS = {"ue": range(-4, 5), "slot": range(-9, 7)}
RANK_OFFSETS = (-1, 0, 1)
_LEAST_DEVIATION = 0.015  # of the scaled observation (0.6 dB); flatter directions are not blown up
_MEAN_WEIGHT = 0.1


class Shaped(VecEnvWrapper):
    """Wraps links that share channels in groups of `links_per_channel`.

    Args:
        is_mixed: The links differ, and so take the offsets themselves.
        bler_ceiling: Price NACKs so that the policy keeps it.

    Attributes:
        follows_policy: By link, whether its NACKs move the price. Those of a random action must not.
        unpriced, failures: By link, the two parts of the latest reward. Each is less its mean over the channel's links.
    """

    def __init__(
        self,
        venv: VecEnv,
        link: LinkInfo,
        links_per_channel: int,
        is_mixed: bool = False,
        bler_ceiling: float | None = None,
    ) -> None:
        step_slots = link.csi_period_slots if link.family == "ue" else 1
        self.constraint = Constraint(bler_ceiling, step_slots) if bler_ceiling else None
        self.link, self.is_mixed = link, is_mixed
        self.level_offsets = list(LEVEL_OFFSETS[link.family])
        self.rank_offsets = list(RANK_OFFSETS) if is_mixed or len(link.ranks) > 1 else [0]
        self._table = OffsetTable(link, self.level_offsets, self.rank_offsets)
        self._group = links_per_channel
        shape = venv.observation_space.shape
        assert shape is not None
        actions = venv.action_space if is_mixed else spaces.Discrete(self._table.n_actions)
        super().__init__(venv, spaces.Box(-np.inf, np.inf, shape, np.float32), actions)
        self.mean = np.zeros(shape, np.float32)
        self.whitening = np.eye(shape[0], dtype=np.float32)
        self.follows_policy = np.ones(self.num_envs, bool)
        self.unpriced = np.zeros(self.num_envs)
        self.failures = np.zeros(self.num_envs)

    @property
    def price(self) -> float:
        """What a step costs whose blocks all fail."""
        return self.constraint.price if self.constraint else 0.0

    def fit_whitening(self, n_steps: int, seed: int) -> None:
        """Decorrelate the observation, so that a difference of a dB between two of its fields is not lost."""
        self.reset()
        rng, seen = np.random.default_rng(seed), []
        usual = rng.integers(len(self.level_offsets), size=self.num_envs)
        for _ in range(n_steps):
            levels = (usual + rng.integers(-1, 2, self.num_envs)).clip(0, len(self.level_offsets) - 1)
            actions = rng.integers(len(self.rank_offsets), size=self.num_envs) * len(self.level_offsets) + levels
            is_continuous = isinstance(self.action_space, spaces.Box)
            self.step(np.array(self.level_offsets)[levels] / 3 if is_continuous else actions)  # in units of 3 dB
            seen.append(self._raw)
        samples = np.concatenate(seen)
        variances, axes = np.linalg.eigh(np.cov(samples.T))
        self.mean = samples.mean(axis=0)
        self.whitening = (axes / np.sqrt(variances + _LEAST_DEVIATION**2) @ axes.T).astype(np.float32)

    def reset(self) -> np.ndarray:
        self._raw = np.asarray(self.venv.reset())
        self._usual_reward = np.zeros((self.num_envs // self._group, 1))
        return self._whitened(self._raw)

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(actions if self.is_mixed else self._table.link_action(actions, self._raw))

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        raw, rewards, ended, infos = self.venv.step_wait()
        self._raw = np.asarray(raw)
        # The links of a channel differ only by their actions, so their mean takes the fading out of the reward.
        by_channel = rewards.reshape(-1, self._group)
        mean = by_channel.mean(axis=1, keepdims=True)
        self._usual_reward += np.where(self._usual_reward > 0, _MEAN_WEIGHT, 1) * (mean - self._usual_reward)
        scale = 1.0 if self.link.cell else self._usual_reward + 0.02  # A grant's reward comes scaled for its user.
        shaped = (by_channel - mean) / scale
        if self.constraint:
            sent, failed = self.venv.attempts  # type: ignore[attr-defined]
            self.constraint.take(sent[self.follows_policy].sum(), failed[self.follows_policy].sum())
            shares = (failed / np.maximum(sent, 1)).reshape(by_channel.shape)
            self.failures = (shares - shares.mean(axis=1, keepdims=True)).ravel()
        self.unpriced = shaped.ravel()
        priced = (self.unpriced - self.price * self.failures).astype(np.float32)
        self._usual_reward[ended[:: self._group]] = 0
        for link in ended.nonzero()[0]:
            # Without a discount nothing is bootstrapped, and PPO would spend a forward pass on each link.
            infos[link]["TimeLimit.truncated"] = False
            infos[link]["terminal_observation"] = self._whitened(
                infos[link].get("terminal_observation", self._raw[link])
            )
        return self._whitened(self._raw), priced, ended, infos

    def _whitened(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self.mean) @ self.whitening
