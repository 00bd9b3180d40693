"""The reduced action spaces that link adaptation papers use."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from lighttune_gym.decisions.info import LinkInfo


class OffsetTable:
    """Maps (offset action, observation) to a link action, for one observation or a batch.

    Attributes:
        ranks: [reported rank, offset action].
        actions: [reported rank, CQI, offset action].
    """

    def __init__(self, link: LinkInfo, level_offsets: Sequence[int], rank_offsets: Sequence[int]) -> None:
        for name, offsets in ("level_offsets", level_offsets), ("rank_offsets", rank_offsets):
            if np.ndim(offsets) != 1 or not len(offsets) or np.asarray(offsets).dtype.kind != "i":
                raise ValueError(f"{name} must be a list of whole steps, got {offsets!r}")
        self._link = link
        self.n_actions = len(level_offsets) * len(rank_offsets)
        ranks, n_levels = np.array(link.ranks), len(link.levels)
        wanted = np.add.outer(np.arange(5), np.repeat(rank_offsets, len(level_offsets)))
        # [reported rank, offset action]: index into the link's ranks.
        self._rank_index = np.abs(wanted[..., None] - ranks).argmin(axis=-1)
        self.ranks = ranks[self._rank_index]
        # [reported rank, CQI, offset action]
        levels = np.array(link.level_of_cqi)[None, :, None] - link.levels[0] + 0 * self.ranks[:, None]
        self._has_cqi_by_rank = bool(link.fields["cqi"].shape)
        if not self._has_cqi_by_rank:
            # The gNB has one CQI. At another rank it starts from the level of the most similar block size.
            bits = link.block_bits.reshape(-1, n_levels)
            reported_bits = bits[np.abs(np.arange(5)[:, None] - ranks).argmin(axis=1)[:, None, None], levels]
            distances = np.abs(bits[self._rank_index][:, None] - reported_bits[..., None])
            levels = np.where(self.ranks[:, None] == np.arange(5)[:, None, None], levels, distances.argmin(axis=-1))
        levels = (levels + np.tile(level_offsets, len(rank_offsets))).clip(0, n_levels - 1)
        self.actions = self._rank_index[:, None] * n_levels + levels

    def link_action(self, action: Any, observation: np.ndarray) -> Any:
        """Offset the reported rank, then the level of the reported CQI; both stop at the ends of their ranges."""
        ri = self._link.read(observation, "ri")
        cqi = self._link.read(observation, "cqi")
        if self._has_cqi_by_rank:
            rank = self.ranks[ri, action]
            cqi = cqi[rank - 1] if observation.ndim == 1 else cqi[np.arange(len(cqi)), rank - 1]
        return self.actions[ri, cqi, action]


def _check(action: Any, space: gym.Space) -> None:
    if isinstance(action, bool) or not space.contains(action):
        raise ValueError(f"action must be an integer in {space}, got {action!r}")


class OnNativeVector(gym.vector.VectorWrapper):
    """What our wrappers return when they are given a vector env.

    Attributes:
        single: The same wrapper on one env of that link.
    """

    def __init__(self, env: gym.vector.VectorEnv, wrapper: Callable[[gym.Env], Any]) -> None:
        super().__init__(env)
        links: Any = env.unwrapped
        if not hasattr(links, "simulation"):
            raise ValueError(f"the vector env must be a native one; give any other its wrappers in make_vec, got {env}")
        one: Any = gym.Env()
        one.link, self._simulation = links.link, links.simulation
        one.observation_space = env.single_observation_space
        self.single = wrapper(one)

    def __getattr__(self, name: str) -> Any:
        if name not in ("link", "scenario"):
            raise AttributeError(name)
        return getattr(self.unwrapped, name)


class VectorActions(OnNativeVector):
    """What `CqiOffsetAction` and `FixedRankAction` become around a native vector env."""

    def __init__(self, env: gym.vector.VectorEnv, wrapper: Callable[[gym.Env], Any]) -> None:
        super().__init__(env, wrapper)
        self.single_action_space = self.single.action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def step(self, actions: Any) -> Any:
        """Step with the link's own actions."""
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu" or not self.action_space.contains(actions.astype(np.int64)):
            raise ValueError(f"actions must be {self.num_envs} integers in {self.single_action_space}, got {actions!r}")
        return self.env.step(self.single.link_action(actions.astype(np.int64), self._simulation.observations))


class _AlsoForVectors:
    def __new__(cls, env: Any = None, *settings: Any, **named: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return VectorActions(env, lambda one: cls(one, *settings, **named))
        return super().__new__(cls)


class CqiOffsetAction(_AlsoForVectors, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """An action is an offset from the report, in levels (CQI or MCS steps) and optionally in ranks.

    Action i stands for `rank_offsets[i // len(level_offsets)]` and `level_offsets[i % len(level_offsets)]`.
    """

    def __init__(
        self, env: gym.Env, level_offsets: Sequence[int] = range(-4, 5), rank_offsets: Sequence[int] = (0,)
    ) -> None:
        # As plain lists, so that the env's spec can be written as JSON.
        level_offsets = np.asarray(level_offsets).tolist()
        rank_offsets = np.asarray(rank_offsets).tolist()
        gym.utils.RecordConstructorArgs.__init__(self, level_offsets=level_offsets, rank_offsets=rank_offsets)
        gym.Wrapper.__init__(self, env)
        self._table = OffsetTable(env.get_wrapper_attr("link"), level_offsets, rank_offsets)
        self.action_space = gym.spaces.Discrete(self._table.n_actions)

    def step(self, action: Any) -> Any:
        """Step with the action that the offset stands for."""
        _check(action, self.action_space)
        # From the env itself: a wrapper in between may have rescaled what it returned.
        observation = self.get_wrapper_attr("simulation").observations[0]
        return self.env.step(int(self.link_action(action, observation)))

    def link_action(self, action: Any, observation: np.ndarray) -> Any:
        """Return the link's action, for one observation or a batch."""
        return self._table.link_action(action, observation)


class FixedRankAction(_AlsoForVectors, gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """An action is a level, counted from the lowest, at one rank."""

    def __init__(self, env: gym.Env, rank: int = 1) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rank=np.asarray(rank).tolist())
        gym.ActionWrapper.__init__(self, env)
        link = env.get_wrapper_attr("link")
        self._first_action = link.action(rank, link.levels[0])
        self.action_space = gym.spaces.Discrete(len(link.levels))

    def action(self, action: Any) -> int:
        """Return the link's action."""
        _check(action, self.action_space)
        return self._first_action + int(action)

    def link_action(self, action: Any, observation: np.ndarray) -> Any:
        """Return the links' own actions for a batch of the agent's."""
        return self._first_action + action
