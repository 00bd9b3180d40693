"""Tries each shipped setting that lies on the edge of its range a step further out: `python -m tools.edges [SUITE...]`.

It prints what the step gains on fresh tuning seeds. Where that is clearly more than nothing, and the agent keeps its
ceiling, the range in the agent's `search_space` is too narrow.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lighttune_agents import algorithm_of, make, names, spec_of
from lighttune_agents.classical.olla import Olla
from lighttune_agents.stored.tuning_file import GENERAL, SHIPPED, ceiling_of
from lighttune_agents.stored.weights import DATA
from lighttune_benchmarks.suites.suite import Suite, load_suite
from lighttune_benchmarks.tuning.trials import Demand, Setting, play_trials
from lighttune_benchmarks.tuning.tuner import by_role
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.ceiling import AIM
from tools.tunings import GeneralSearch, general_search

_FIRST_SEED = 2_900_000  # among the tuning seeds, and past those that any tuning plays
_SEEDS = {GENERAL: 2, "uplink": 12, "reliability": 150}
_USUAL_SEEDS = 3
_FACTOR, _SHARE = 4.0, 0.25  # the step on a logarithmic range, and that on a linear one as a share of it
_WORK = Path("results/edges")


class _Edge(NamedTuple):
    role: str
    name: str
    chosen: Setting
    beyond: Setting


def _beyond(value: float, searched: str) -> float:
    low, high = map(float, searched.split(":")[:2])
    if searched.endswith(":log"):
        return value * _FACTOR if value > math.sqrt(low * high) else value / _FACTOR
    return value + math.copysign(_SHARE * (high - low), value - (low + high) / 2)


def _edges(agent: str, tuning: dict[str, Any]) -> Iterator[_Edge]:
    for role, choices in tuning["choices"].items():
        for track, choice in choices.items():
            ceiling = None if track == "throughput" else ceiling_of(track, tuning["bler_ceiling"])
            parameters = choice["parameters"]
            for name in choice.get("on_the_edge", ()):
                value = parameters[name]
                if name != "bler_target":
                    further = _beyond(value, tuning["budget"][role]["space"][name])
                elif ceiling and value > AIM * ceiling / 2:  # A higher target would not hold on other links.
                    continue
                else:
                    further = _beyond(value, str(Olla.search_space[name]))
                with suppress(ValueError):  # The range ends where the parameter does.
                    make(agent, **{name: further})
                    beyond = Setting(agent, parameters | {name: further}, ceiling)
                    yield _Edge(role, name, Setting(agent, parameters, ceiling), beyond)


def _suite_for(name: str, role: str, search: GeneralSearch | None) -> Suite:
    if search:
        suite = search.suite(role)
    else:
        (suite,) = (part for (_, its_role), part in by_role(load_suite(name)).items() if its_role == role)
    seeds = {"first_seed": _FIRST_SEED, "seeds": _SEEDS.get(name, _USUAL_SEEDS)}
    return suite.model_copy(update=seeds | {"further_ceilings": [], "all_trainings": False})


def measure(name: str, workers: Workers) -> Iterator[dict[str, Any]]:
    """Yield a row for each edge in the tunings of a suite, or in the general ones."""
    agents = {algorithm_of(agent): agent for agent in names() if spec_of(agent).is_tuned and "frozen" not in agent}
    paths = {agent: DATA / "tuned" / f"{stem}-{name}.json" for stem, agent in agents.items()}
    tunings = {agent: json.loads(path.read_text("utf-8")) for agent, path in paths.items() if path.exists()}
    groups: dict[tuple[str, GeneralSearch | None], list[_Edge]] = {}
    for agent, tuning in tunings.items():
        for edge in _edges(agent, tuning):
            groups.setdefault((edge.role, general_search(agent) if name == GENERAL else None), []).append(edge)
    for (role, search), edges in groups.items():
        settings = [setting for edge in edges for setting in (edge.chosen, edge.beyond)]
        demand = search.demand if search else Demand()
        trials = play_trials(settings, _suite_for(name, role, search), _WORK, workers, demand)
        for edge, chosen, beyond in zip(edges, trials[::2], trials[1::2], strict=True):
            gain, gain_low, _ = beyond.gain_over(chosen)
            where = {"tuning": name, "role": role, "agent": edge.chosen.spec, "ceiling": edge.chosen.ceiling}
            values = {"parameter": edge.name, "tried": edge.beyond.parameters[edge.name]}
            yield where | values | {"gain": gain, "gain_low": gain_low, "holds": beyond.excess <= max(chosen.excess, 1)}


if __name__ == "__main__":
    with Workers(int(os.environ.get("JOBS", 0)) or None) as workers:
        table = pd.DataFrame([row for name in sys.argv[1:] or SHIPPED for row in measure(name, workers)])
    print(table.to_string(index=False, float_format="{:.3g}".format))
