"""Agents whose rule is one kernel over rows. The same kernel serves the two plain methods, on a single row."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numba
import numpy as np
from numba.extending import is_jitted

from lighttune_agents.protocol.agent import Info, Infos, aimed_bler
from lighttune_agents.protocol.step import STEP_KEYS, UPLINK_KEYS, Step, link_record, step_of
from lighttune_gym import LinkInfo

__all__ = ["Compiled", "CompiledRows"]

_ONLY_ROW = np.zeros(1, np.int64)


class Compiled:
    """A subclass names a row's record and its kernel. Parameters are copied to the fields of the same name.

    The kernel takes (states [row], links [1], step, actions [row], *tables). After `reset`, the fields of the one row
    can be read as attributes.
    """

    state_type: ClassVar[np.dtype]
    decide: ClassVar[Any]
    tables_depend_on: ClassVar[tuple[str, ...]] = ()  # Settings that agree on these parameters can share a call.

    usual_target: ClassVar = 0.1  # of an agent with a `bler_target`, where there is no ceiling

    def target(self, link: LinkInfo) -> float:
        """Return the BLER at which it aims, if it has a `bler_target`."""
        return aimed_bler(link, self.bler_target, self.usual_target)

    def begin(self, state: Any, link: LinkInfo) -> None:
        """Complete a row's first state."""

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        """Return the kernel's further arguments."""
        return ()

    def fill(self, link: LinkInfo, states: np.ndarray, tables: Any, rows: slice) -> None:
        """Complete its own rows, which have these states, one by one or in the tables."""

    def in_rows(self) -> "CompiledRows":
        """Return the batched form."""
        return CompiledRows([self])

    def reset(self, link: LinkInfo, seed: int) -> None:
        self.rows = self.in_rows()
        self.rows.reset(link, np.array([seed % 2**63]))

    def act(self, observation: np.ndarray, info: Info) -> int:
        try:
            *outcomes, slot, new_report = map(info.__getitem__, STEP_KEYS)
        except KeyError as error:
            raise ValueError(f"info must be the env's own, with all its keys, got one without {error}") from None
        columns = [column[None] for column in outcomes]
        columns += [np.array([slot]), np.array([new_report])]
        columns += [np.array([info[key]]) if key in info else none for key, none in UPLINK_KEYS.items()]
        step = Step(self.rows.n_actions, _ONLY_ROW, observation[None], *columns)
        return self.rows.decided(step).item()

    def __getattr__(self, name: str) -> Any:
        if "rows" not in vars(self) or name not in self.state_type.fields:  # type: ignore[operator]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = self.rows.states[name][0]
        return value if value.shape else value.item()


class CompiledRows:
    """Agents of one class, each on its own equal share of the rows."""

    batched = True

    def __init__(self, agents: Sequence[Compiled]) -> None:
        self.agents = list(agents)

    def joins(self, other: Any) -> bool:
        """Take in another's agents if they can share the kernel's call, and return whether they could."""
        own = self.agents[0]
        is_of_its_kind = isinstance(other, CompiledRows) and type(other.agents[0]) is type(own)
        names = own.tables_depend_on
        if is_alike := is_of_its_kind and all(getattr(own, name) == getattr(other.agents[0], name) for name in names):
            self.agents += other.agents
        return is_alike

    def reset(self, link: LinkInfo, seeds: np.ndarray) -> None:
        self.states = np.zeros(len(seeds), self.agents[0].state_type)
        names = self.states.dtype.names or ()
        for agent, states in zip(self.agents, self.states.reshape(len(self.agents), -1), strict=True):
            for name in vars(agent).keys() & names:
                states[name] = getattr(agent, name) or 0
            if "bler_target" in names:
                states["bler_target"] = agent.target(link)
            agent.begin(states[0], link)
            states[1:] = states[0]
        if "seed" in names:
            self.states["seed"] = seeds
        self.link, self.n_actions = link, link.n_actions
        self._links, self._actions = link_record(link), np.zeros(len(seeds), np.int64)
        self.tables, self._size = self.agents[0].tables(link, len(seeds)), link.observation_size
        share = len(seeds) // len(self.agents)
        for place, agent in enumerate(self.agents):
            rows = slice(place * share, (place + 1) * share)
            agent.fill(link, self.states[rows], self.tables, rows)

    def act(self, observations: np.ndarray, infos: Infos) -> np.ndarray:
        return self.decided(step_of(self.n_actions, observations, infos))

    def attached(self, observations: np.ndarray, infos: Infos) -> Callable[[], np.ndarray]:
        """Return `act` for arrays that are overwritten in place. Finding their types takes longer than most rules."""
        n_actions, _, *arrays = first = step_of(self.n_actions, observations, infos)
        decide, active = type(self.agents[0]).decide, infos["active"]
        states, links, rest = self.states, self._links, (self._actions, *self.tables)
        if is_jitted(decide):
            decide = decide.compile(tuple(map(numba.typeof, (states, links, first, *rest))))

        def act() -> np.ndarray:
            decide(states, links, Step(n_actions, active.nonzero()[0], *arrays), *rest)
            return self._actions

        return act

    def decided(self, step: Step) -> np.ndarray:
        """Call the kernel."""
        if step.observations.shape[-1] < self._size:
            raise ValueError(f"observation must be the link's {self._size} numbers, got {step.observations.shape[-1]}")
        type(self.agents[0]).decide(self.states, self._links, step, self._actions, *self.tables)
        return self._actions

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("predicted_bler", "updates") or name not in (self.states.dtype.names or ()):
            raise AttributeError(name)
        return self.states[name]
