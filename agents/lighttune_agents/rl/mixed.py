"""The task of `ppo-mixed` and `lolla`: episodes draw their links and cells, so each group has its own simulation."""

import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from lighttune_agents.protocol.spec import Training
from lighttune_agents.rl import lolla
from lighttune_agents.rl.policy import link_features
from lighttune_agents.rl.shaping import LEVEL_OFFSETS, RANK_OFFSETS
from lighttune_gym import OffsetTable, Simulation, scenario_of
from lighttune_gym.hints import Fields, Info

_MOST_UE_SLOTS, _CELL_MS, _SESSIONS_MS = 8000, 300, 1500
_EPISODES_OF_A_CELL = 12  # each with new users; building its table of formats takes longer than an episode
# Of a failed first attempt, in blocks of the user's usual worth: where it delays a packet, and where it makes one late.
_DELAY_PRICE, _LATE_PRICE = 0.7, 3.0


class Links:
    """Some links that share a channel. The policy offsets the report, and also sees the link's settings."""

    episodes_left = 1

    def __init__(self, training: Training, number: int, size: int, n_steps: int) -> None:
        seed, fields = training.episode(number)
        self._simulation: Any = self._simulation_for(training.env_id, fields, size, n_steps)
        self.link = self._simulation.describe()
        self._table = OffsetTable(self.link, LEVEL_OFFSETS[self.link.family], RANK_OFFSETS)
        self._features = link_features(self.link)
        self.begin(seed)

    def begin(self, seed: int) -> None:
        """Start an episode."""
        self._simulation.reset(seed)
        self.episodes_left -= 1

    def _simulation_for(self, env_id: str, fields: Fields, size: int, n_steps: int) -> Simulation:
        scenario, family = scenario_of(env_id, **fields)
        if family == "ue":
            n_steps = max(min(n_steps, _MOST_UE_SLOTS // scenario.csi_period_slots), 6)
        fields = {"episode_steps": n_steps, "undelayed_reward": True} | fields
        return Simulation(*scenario_of(env_id, **fields), links_per_channel=size)

    def spaces(self) -> tuple[spaces.Box, spaces.Space[Any]]:
        """Return what a policy sees and does."""
        size = self.link.observation_size + len(self._features)
        return spaces.Box(-np.inf, np.inf, (size,), np.float32), spaces.Discrete(self._table.n_actions)

    @property
    def has_ended(self) -> bool:
        """Whether the episode has."""
        return bool(self._simulation.has_ended[0])

    def observe(self, out: np.ndarray) -> None:
        """Write what the policy sees of each link."""
        out[:, : -len(self._features)] = self._simulation.observations
        out[:, -len(self._features) :] = self._features

    def step(self, offsets: np.ndarray) -> np.ndarray:
        """Take the policy's actions, and return their rewards."""
        return self._play(self._table.link_action(offsets, self._simulation.observations))[1]

    def _play(self, actions: np.ndarray) -> Any:
        before = self._simulation.first_attempts()
        self._simulation.step(actions)
        self.attempts = self._simulation.first_attempts() - before
        return self._simulation.results()


class SinrOffsets(Links):
    """The policy sees LOLLA's telemetry, and sets its offset."""

    def begin(self, seed: int) -> None:
        super().begin(seed)
        observations, _, infos = self._simulation.results()
        self._agent = lolla.Learning(step_db=0, averages_rank=bool(seed % 2)).in_rows()
        self._agent.reset(self.link, np.arange(len(observations)))
        self._active = {"active": np.ones(len(observations), bool)}
        self._actions = self._agent.act(observations, infos | self._active)

    def spaces(self) -> tuple[spaces.Box, spaces.Space[Any]]:
        seen = spaces.Box(-np.inf, np.inf, (len(lolla.TELEMETRY),), np.float32)
        return seen, spaces.Box(-lolla.MOST_UNITS, lolla.MOST_UNITS, (1,), np.float32)

    def observe(self, out: np.ndarray) -> None:
        out[:] = self._agent.states["telemetry"]

    def step(self, offsets: np.ndarray) -> np.ndarray:
        context = self._agent.context
        lolla.choose_by(self._agent.states, context.links, context.rows, offsets.astype(float), self._actions)
        observations, rewards, infos = self._play(self._actions)
        self._agent.act(observations, infos | self._active)
        return rewards


class Grants(Links):
    """The group's actions are all scored on one grant, and the first is sent.

    The env's own reward is the whole cell's, and says little of one grant. Here a grant earns its expected bits for
    each PRB, less a price for a failure that a packet would wait for.
    """

    episodes_left = _EPISODES_OF_A_CELL

    def begin(self, seed: int) -> None:
        super().begin(seed)
        self._hindsight = self._simulation.hindsight()
        self._usual_worth = dict[int, float]()

    def _simulation_for(self, env_id: str, fields: Fields, size: int, n_steps: int) -> Simulation:
        episode_ms = _SESSIONS_MS if fields.get("traffic") == "sessions" and "n_sites" not in fields else _CELL_MS
        return Simulation(*scenario_of(env_id, **{"episode_ms": episode_ms} | fields))

    def _failure_price(self, observation: np.ndarray, payload_bits: np.ndarray) -> np.ndarray:
        link = self.link
        assert link.cell
        round_trip_slots = link.harq_delay_slots + 2
        slots_to_empty = link.read(observation, "queue_bits") / np.maximum(payload_bits, 1)
        price = _DELAY_PRICE * np.clip(1 - (slots_to_empty - 1) / round_trip_slots, 0, 1)
        if link.cell.budget_ms is None:
            return price
        slots_left = (link.cell.budget_ms - link.read(observation, "head_delay_ms")) / link.slot_ms
        return np.where(slots_left < 1.5 * round_trip_slots, _LATE_PRICE, price)

    def step(self, offsets: np.ndarray) -> np.ndarray:
        observation, _, info = self._simulation.result()
        actions = self._table.link_action(offsets, observation)
        grant = self._hindsight.next_grant()
        worth = grant.payload_bits / grant.n_prb * grant.decoded[-1] / (1 + (1 - grant.decoded[:-1]).sum(axis=0))
        usual = worth.max() if info.get("new_user") else self._usual_worth.get(info["ue"], worth.max())
        self._usual_worth[info["ue"]] = usual = usual + (worth.max() - usual) / 8
        rewards = worth / (usual + 1) - self._failure_price(observation, grant.payload_bits) * (1 - grant.decoded[0])
        self.attempts = np.array([np.ones(len(actions)), 1 - grant.decoded[0, actions]])
        self._simulation.step(actions[0])
        return rewards[actions]


class MixedLinks(VecEnv):
    """Groups of links of one kind, which says what a policy sees and does."""

    render_mode = None

    def __init__(
        self, kind: type[Links], training: Training, n_links: int, links_per_channel: int, episode_steps: int
    ) -> None:
        self._kind = kind
        self._training = training
        self._size = links_per_channel
        self._episode_steps = episode_steps
        self._numbers: Iterator[int] = itertools.count()
        first = self._next_group()
        self.link, (seen, done) = first.link, first.spaces()
        super().__init__(n_links, seen, done)
        self._seen = np.zeros((n_links // links_per_channel, links_per_channel, *seen.shape), np.float32)

    def _next_group(self, group: Links | None = None) -> Links:
        """Return a group whose episode runs: the given one if it can. A cell to which no packet comes ends at once."""
        while group is None or group.has_ended:
            if group and group.episodes_left:
                group.begin(self._training.episode(next(self._numbers))[0])
            else:
                group = self._kind(self._training, next(self._numbers), self._size, self._episode_steps)
        return group

    def _observations(self) -> np.ndarray:
        for group, out in zip(self._groups, self._seen, strict=True):
            group.observe(out)
        return self._seen.reshape(self.num_envs, -1).copy()

    def reset(self) -> np.ndarray:
        if (seed := self._seeds[0]) is not None:
            self._numbers = itertools.count(max(seed - self._training.episode(0)[0], 0))
        self._reset_seeds()
        self._groups = [self._next_group() for _ in self._seen]
        return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._offsets = actions.reshape(-1, self._size)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Info]]:
        rewards = np.concatenate(
            [group.step(offsets) for group, offsets in zip(self._groups, self._offsets, strict=True)]
        )
        self.attempts = np.hstack([group.attempts for group in self._groups])
        ended = np.repeat([group.has_ended for group in self._groups], self._size)
        self._groups = [self._next_group(group) for group in self._groups]
        return self._observations(), rewards.astype(np.float32), ended, [{} for _ in ended]

    def close(self) -> None:
        self._groups = []

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        raise AttributeError(f"mixed links have no env of which to call {method_name}")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
