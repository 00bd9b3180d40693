"""Every agent is played in its batched form, which this module finds or makes."""

import copy
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from lighttune_agents.protocol.agent import BatchedAgent
from lighttune_gym import LinkInfo, Rows, Simulation
from lighttune_gym.hints import Info, Infos

__all__ = ["Alone", "CopyingAgent", "InstancePerRow", "batched_form", "decisions", "has_batched_form", "user_seeds"]

_MOST_USERS = 64


def user_seeds(seed: int, link: LinkInfo) -> list[int]:
    """Return those of one episode's rows."""
    return [(seed * _MOST_USERS + ue) % 2**32 for ue in range(link.cell.n_ues)] if link.cell else [seed]


def _has_own_rows(agent: Any) -> bool:
    """Return whether an agent makes its batched form, and no subclass or patch has changed its plain methods."""
    classes = type(agent).__mro__
    maker = next((place for place, cls in enumerate(classes) if "in_rows" in vars(cls)), None)
    changers = [vars(agent), *map(vars, classes[:maker])] if maker is not None else []
    is_changed = any("act" in members or "reset" in members for members in changers)
    return maker is not None and not is_changed and getattr(agent, "has_rows", True)


def has_batched_form(agent: Any) -> bool:
    """Return whether an agent is batched, or makes a form that is."""
    if hasattr(type(agent), "for_link"):
        return has_batched_form(agent.agent)
    return _has_own_rows(agent) or bool(getattr(agent, "batched", False))


def later_seed(seed: int, n_before: int) -> int:
    """Return the seed of a user's agent, given that of the first user in its place and how many have been there."""
    return int(np.random.SeedSequence([seed, n_before]).generate_state(1)[0]) if n_before else seed


def batched_form(build: Callable[[], Any], link: LinkInfo, whole_cell: bool = False) -> Any:
    """Build an agent, and return what plays it in rows."""
    agent = build()
    if not has_batched_form(agent):
        spare = [agent]
        return InstancePerRow(lambda: spare.pop() if spare else build(), whole_cell)
    if hasattr(type(agent), "for_link"):
        return batched_form(lambda: agent.for_link(link), link, whole_cell)
    return agent.in_rows() if _has_own_rows(agent) else CopyingAgent(agent)


class InstancePerRow:
    """The adapter for plain agents: an instance for each row or, with `whole_cell`, for all rows of an episode.

    Attributes:
        agents: By row.
        spent_s: In the instances, during the last `act`.
    """

    batched = True

    def __init__(self, build: Callable[[], Any], whole_cell: bool = False) -> None:
        self._build, self._whole_cell = build, whole_cell
        self._hindsights: Sequence[Any] = ()

    def foresee(self, hindsights: Sequence[Any]) -> None:
        """Take each row's, for oracles."""
        self._hindsights = hindsights

    def reset(self, link: LinkInfo, seeds: np.ndarray) -> None:
        n_served = link.cell.n_ues if link.cell and self._whole_cell else 1
        self._seeds = seeds
        self._n_users = np.zeros(len(seeds), np.int64)  # that each row has had
        self.agents: list[Any] = []
        for row in range(0, len(seeds), n_served):
            self.agents += [self._started(row, link)] * n_served
        self._link = link
        self._size = link.observation_size
        self._n_actions = link.n_actions
        self._actions = np.zeros(len(seeds), np.int64)
        self.predicted_bler = np.full(len(seeds), np.nan)

    def _started(self, row: int, link: LinkInfo) -> Any:
        agent = self._build()
        if self._hindsights:
            agent.foresee(self._hindsights[row])
        agent.reset(copy.deepcopy(link), later_seed(self._seeds.item(row), self._n_users.item(row)))
        return agent

    def act(self, observations: np.ndarray, infos: Infos) -> np.ndarray:
        self.spent_s = 0.0
        for row in infos["new_user"].nonzero()[0].tolist() if "new_user" in infos and not self._whole_cell else ():
            if self._n_users[row]:
                self.agents[row] = self._started(row, self._link)
            self._n_users[row] += 1
        columns = [(key, values, values.ndim > 1) for key, values in infos.items() if key != "active"]
        for row in infos["active"].nonzero()[0].tolist():
            info = {key: values[row].copy() if is_array else values.item(row) for key, values, is_array in columns}
            agent = self.agents[row]
            observation = observations[row, : self._size].copy()
            started_s = perf_counter()
            action = agent.act(observation, info)
            self.spent_s += perf_counter() - started_s
            is_plain = type(action) is int and 0 <= action < self._n_actions
            self._actions[row] = action if is_plain else self._link.checked(action)
            predicted = getattr(agent, "predicted_bler", None)
            self.predicted_bler[row] = np.nan if predicted is None else predicted
        return self._actions


class CopyingAgent:
    """Gives a user's batched agent new arrays at each step, which it may keep or write to."""

    def __init__(self, agent: BatchedAgent) -> None:
        self.agent = agent

    def __getattr__(self, name: str) -> Any:
        return getattr(self.agent, name)

    def reset(self, link: LinkInfo, seeds: np.ndarray) -> None:
        self._size = link.observation_size
        self.agent.reset(copy.deepcopy(link), seeds.copy())

    def act(self, observations: np.ndarray, infos: Infos) -> np.ndarray:
        actions = self.agent.act(
            observations[:, : self._size].copy(), {key: values.copy() for key, values in infos.items()}
        )
        actions = np.asarray(actions.cpu() if hasattr(actions, "cpu") else actions)
        if actions.shape != observations.shape[:1] or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be {len(observations)} integers, one for each row, got {actions.dtype} {actions.shape}"
            )
        return actions


class Alone:
    """Gives a batched agent the two plain methods, to play one env. In a cell, each user is a row."""

    batched, whole_cell = False, True

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def reset(self, link: LinkInfo, seed: int) -> None:
        self.begin(link, np.array(user_seeds(seed, link)))

    def begin(self, link: LinkInfo, seeds: np.ndarray) -> None:
        """Do as `reset`, given each row's seed."""
        self._observations = np.zeros((len(seeds), link.observation_size), np.float32)
        self.agent.reset(link, seeds)

    def act(self, observation: np.ndarray, info: Info) -> int:
        n_rows, size = self._observations.shape
        active = np.arange(n_rows) == info.get("ue", 0)
        infos = {key: np.zeros((n_rows, *np.shape(value)), np.asarray(value).dtype) for key, value in info.items()}
        for key, value in info.items():
            infos[key][active] = value
        infos |= {"active": active} | ({"ue": np.arange(n_rows)} if "ue" in info else {})
        self._observations[active] = observation[:size]
        return int(self.agent.act(self._observations.copy(), infos)[active.argmax()])


def decisions(simulation: Simulation, agent: BatchedAgent, seeds: Sequence[int]) -> Iterator[tuple[np.ndarray, Infos]]:
    """Let one agent play all the rows of a simulation that was reset, and yield what it saw after each decision."""
    rows = Rows(simulation)
    observations, infos = rows.shown_to(slice(None))
    agent.reset(simulation.describe(), np.array(seeds))
    while rows.show():
        rows.actions.reshape(-1)[:] = agent.act(observations, infos)
        yield observations, infos
        if rows.take() >= 0:
            raise ValueError(f"action must be an integer from 0 to {simulation.n_actions - 1}, got {rows.actions}")
        simulation.run()
