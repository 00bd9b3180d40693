"""Plays an agent of one link in a cell."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from lighttune_agents.protocol.agent import Agent
from lighttune_agents.protocol.batching import later_seed, user_seeds
from lighttune_gym import LinkInfo
from lighttune_gym.hints import Info


class PerUser:
    """Keeps an instance for each user, and makes a new one for each session.

    An agent with `whole_cell`, such as a rule whose users share a record, serves them all by itself.

    Args:
        shows_queue: Let them see the cell's further fields, as those do whose `families` has "cell". Others see
            exactly what the slot family shows.

    Attributes:
        agents: By user.
    """

    families = ("cell",)
    whole_cell = True

    def __init__(self, factory: Callable[[], Agent], shows_queue: bool = False) -> None:
        self._factory, self._shows_queue = factory, shows_queue
        self.agents: list[Any] = []
        self._is_shared = False

    def reset(self, link: LinkInfo, seed: int) -> None:
        if link.cell is None:
            raise ValueError("PerUser needs the link of a LinkAdaptCell env, got a single link")
        first = self._factory()
        self._is_shared = getattr(first, "whole_cell", False)
        self.agents = [first, *(first if self._is_shared else self._factory() for _ in range(link.cell.n_ues - 1))]
        shows_queue = self._shows_queue or "cell" in getattr(first, "families", ())
        self._shown = link if shows_queue else link.without_queue()
        self._size = self._shown.observation_size
        self._latest = self.agents[0]
        self._seeds = [seed] if self._is_shared else user_seeds(seed, link)
        self._n_users = [0] * len(self.agents)  # that each place has had
        for agent, user_seed in zip(self.agents, self._seeds, strict=False):
            agent.reset(copy.deepcopy(self._shown), user_seed)

    def act(self, observation: np.ndarray, info: Info) -> int:
        ue = info["ue"]
        if info.get("new_user") and not self._is_shared:
            if self._n_users[ue]:
                self.agents[ue] = self._factory()
                self.agents[ue].reset(copy.deepcopy(self._shown), later_seed(self._seeds[ue], self._n_users[ue]))
            self._n_users[ue] += 1
        self._latest = self.agents[ue]
        return self._latest.act(observation[: self._size], info)

    @property
    def predicted_bler(self) -> float | None:
        """The prediction of the instance that acted last."""
        return getattr(self._latest, "predicted_bler", None)

    @property
    def metrics(self) -> dict[str, float]:
        """Each number's mean over the instances that have it."""
        found: dict[str, list[float]] = {}
        for metrics in (getattr(agent, "metrics", None) for agent in self.agents):
            for name, value in metrics.items() if isinstance(metrics, Mapping) else ():
                if isinstance(value, Real) or getattr(value, "shape", None) == ():
                    found.setdefault(name, []).append(float(value))
        return {name: sum(values) / len(values) for name, values in found.items()}

    @property
    def updates(self) -> int | None:
        """The sum over the instances, if they count theirs."""
        counts = [getattr(agent, "updates", None) for agent in self.agents]
        if self._is_shared:  # A rule keeps them by row.
            counts = list(getattr(getattr(self.agents[0], "rows", None), "updates", counts[:1]))
        return sum(counts) if all(isinstance(count, int | np.integer) for count in counts) else None  # type: ignore[arg-type]
