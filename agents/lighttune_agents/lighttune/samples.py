"""Collects (features, measured BLER) on training seeds, for LightTune's classifier and its rivals alike."""

import itertools
import random
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from lighttune_agents.lighttune import selection
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.protocol.batching import decisions
from lighttune_agents.rules.events import Function, from_python
from lighttune_agents.rules.records import Link, Record
from lighttune_agents.rules.stack import plain_local
from lighttune_gym import LinkInfo, Simulation, scenario_of
from lighttune_gym.hints import Fields, Infos

N_SAMPLES = 83_200  # as in the paper's appendix
_EPISODE_PERIODS, _EPISODE_SLOTS = 64, 10_240
_LINKS_PER_CHANNEL = 4
_BLIND_EVERY = 8  # of a gNB's episodes


class _Wanderer(Selector):
    """Wanders among the candidates, staying a while near each, as an agent does that is too bold or too shy."""

    events = selection.SELECTION
    has_shared: ClassVar = False

    def model_on(self, link: LinkInfo) -> np.ndarray:
        return self.model_with({})

    def state_type_on(self, link: LinkInfo, model: np.ndarray | None, is_exported: bool) -> np.dtype:
        return self.state_type_with(link, is_exported)

    def python_hooks(self, link: LinkInfo) -> dict[Function, Function]:
        self.samples: list[list[float]] = []
        self._random: random.Random | None = None
        return Selector.python_hooks(self, link) | {selection.plan: self._wander, selection.learn: self._keep}

    def _wander(self, state: Record, link: Link) -> None:
        if self._random is None:
            self._random = random.Random(int(state.seed))
            self._place, self._rank_span = self._random.random(), self._random.choice((0, 1, 1, 3))
        if self._random.random() < 0.1:
            self._place = self._random.random()
        listed = plain_local(link.model.candidates).many
        listed = listed[: from_python(selection.near_the_table)(state, link, self._rank_span, 0.0, listed)]
        state.rank = self._random.choice(listed["rank"])
        levels = listed["level"][listed["rank"] == state.rank]
        place = self._random.gauss(0.3 + 0.5 * self._place, 0.17)
        state.level_by_rank[state.rank - 1] = levels[min(max(int(place * len(levels)), 0), len(levels) - 1)]

    def _keep(self, state: Record, link: Link, period: Record, bler: float) -> None:
        self.samples.append([*period.features.tolist(), bler])


class _Blind:
    """Lets a batched collector take every report for a stand-in, as in a log that has none."""

    def __init__(self, rows: Any) -> None:
        self._rows, self.reset = rows, rows.reset

    def act(self, observations: np.ndarray, infos: Infos) -> np.ndarray:
        return self._rows.act(observations, infos | {"is_stand_in": np.ones(len(observations), bool)})


def _episode_samples(env_id: str, fields: Fields, seed: int, collector: Any) -> list[list[float]]:
    scenario, family = scenario_of(env_id, **fields)
    n_periods = min(_EPISODE_PERIODS, max(_EPISODE_SLOTS // scenario.csi_period_slots, 4))
    n_steps = fields.get("episode_steps", n_periods * (1 if family == "ue" else scenario.csi_period_slots))
    simulation = Simulation(*scenario_of(env_id, **fields | {"episode_steps": n_steps}), 1, _LINKS_PER_CHANNEL)
    simulation.reset(seed)
    rows = collector.in_rows()
    player: Any = _Blind(rows) if family == "slot" and seed % _BLIND_EVERY == _BLIND_EVERY - 1 else rows
    for _ in decisions(simulation, player, range(seed * _LINKS_PER_CHANNEL, (seed + 1) * _LINKS_PER_CHANNEL)):
        pass
    collectors = [agent for agent, _ in rows.by_row]
    if not collectors[0].samples:
        raise ValueError(f"episode_steps must be enough for a period's ACK/NACKs, got {n_steps}")
    return [sample for one in collectors for sample in one.samples]


def collect(
    env_id: str,
    episode: Callable[[int], tuple[int, dict[str, Any]]],
    count: int,
    progress: Callable[[int, int], None],
    agent_class: type[Selector] = Selector,
    loops: bool = True,
) -> np.ndarray:
    """Return [sample, the features and then the measured BLER], with the features of an agent's class.

    Args:
        episode: Gives the seed and the fields of each episode, by its number.
    """
    collector = type("Collector", (_Wanderer, agent_class), {})(loops=loops)
    samples: list[list[float]] = []
    episodes = map(episode, itertools.count())
    while len(samples) < count:
        progress(len(samples), count)
        seed, fields = next(episodes)
        samples += _episode_samples(env_id, fields, seed, collector)
    return np.array(samples[:count], np.float32)
