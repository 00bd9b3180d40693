"""Appends to the observation what `observe` has put into `info`, for agents that see only the observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from lighttune_gym.decisions.info import LinkInfo
from lighttune_gym.decisions.observation import SINR_DB
from lighttune_gym.envs.wrappers import OnNativeVector
from lighttune_gym.hints import Info
from lighttune_gym.phy.csi import N_CQI, NO_SIGNAL_DB


def appended(link: LinkInfo, info: Info) -> np.ndarray:
    """Return the further numbers [..., number] of one info or a batch, each from -1 to 1."""
    parts = []
    if "block_sinr" in link.observed:
        sinr_db = info["harq_sinr_db"]
        is_measured = (info["harq_attempt"] > 0) & (sinr_db > NO_SIGNAL_DB)
        n_measured = is_measured.sum(axis=-1, keepdims=True)
        mean_db = (sinr_db * is_measured).sum(axis=-1, keepdims=True) / np.maximum(n_measured, 1)
        parts += [n_measured > 0, (n_measured > 0) * np.interp(mean_db, SINR_DB, (-1, 1))]
    if "channel" in link.observed:
        channel = info["channel"].reshape(*info["channel"].shape[:-3], -1)
        largest = np.maximum(np.abs(channel).max(axis=-1, keepdims=True), 1e-9)
        parts += [channel.real / largest, channel.imag / largest, np.interp(20 * np.log10(largest), SINR_DB, (-1, 1))]
    if "subbands" in link.observed:
        parts += [
            info["subband_cqi"] * (2 / N_CQI) - 1,
            np.asarray(info["first_prb"])[..., None] * (2 / link.n_prb) - 1,
        ]
    return np.concatenate(parts, axis=-1, dtype=np.float32).clip(-1, 1)


def _longer_space(link: LinkInfo, space: Any) -> gym.spaces.Box:
    if not link.observed:
        raise ValueError("AppendObserved needs an env with observe=[...], got one that observes nothing further")
    n_subbands = -(-link.n_prb // link.subband_prbs) if link.subband_prbs else 0
    sizes = {"block_sinr": 2, "channel": 2 * n_subbands * link.n_rx * link.n_ports + 1, "subbands": n_subbands + 1}
    ones = np.ones(sum(sizes[name] for name in link.observed), np.float32)
    return gym.spaces.Box(np.r_[space.low, -ones], np.r_[space.high, ones])


class _Appending:
    env: Any
    _link: LinkInfo

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return np.concatenate([observation, appended(self._link, info)], axis=-1), info

    def step(self, action: Any) -> Any:
        observation, *others, info = self.env.step(action)
        return np.concatenate([observation, appended(self._link, info)], axis=-1), *others, info


class AppendObserved(_Appending, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Takes an env or a native vector env. In this order, as far as they are observed, it appends:

    - Whether a block's SINR came in this step, and the mean of those that did.
    - The channel's real parts and its imaginary parts, over its largest entry, and that entry in dB.
    - Each subband's CQI, and the grant's first PRB.
    """

    def __new__(cls, env: Any = None) -> Any:
        return _AppendToVector(env) if isinstance(env, gym.vector.VectorEnv) else super().__new__(cls)

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._link = env.get_wrapper_attr("link")
        self.observation_space = _longer_space(self._link, env.observation_space)


class _AppendToVector(_Appending, OnNativeVector):
    def __init__(self, env: gym.vector.VectorEnv) -> None:
        super().__init__(env, AppendObserved)
        self._link = self.link
        self.single_observation_space = _longer_space(self._link, env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = super().reset(seed=seed, options=options)
        if (mask := (options or {}).get("reset_mask")) is not None:  # The other links' infos are blank.
            observations[~mask] = self._latest[~mask]
        self._latest: np.ndarray = observations.copy()
        return observations, infos

    def step(self, actions: Any) -> Any:
        observations, *others = super().step(actions)
        self._latest = observations.copy()
        return observations, *others
