"""Tunes agents: `python -m tools.tunings general [AGENT...]`, or a suite's name in place of `general`. It resumes.

The search starts from the shipped choices, which stay where it finds nothing better.
The choices go to results/tuned. Copying them into the package changes its hash, after which no search resumes.
The variables JOBS and TRIALS give the processes, and the trials for each ceiling.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from lighttune_agents import algorithm_of, is_built_in, names, spec_of
from lighttune_agents.stored.tuning_file import GENERAL, SHIPPED, track_of
from lighttune_agents.stored.weights import DATA
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.suites.suite import Suite, choose_suite
from lighttune_benchmarks.tuning.trials import Demand
from lighttune_benchmarks.tuning.tuner import Budget, tune
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.ceiling import RARE, USUAL_CEILING
from tools.drawn_links import ROLES, drawn_suite

_TRIALS = 200  # for each ceiling; the open board gets a quarter as many
# The seeds of the search, and the fresh ones. The larger suites have many conditions in each seed.
_SEEDS = {"paper": (1, 5), "slot": (1, 5), "shift": (1, 5), "field": (1, 6), "cell": (1, 6), "uplink": (3, 24)}
_SEEDS["reliability"] = 10, 400
_SEEDS |= {"network": (1, 3), "real": (1, 3)}
# In a network each setting needs its own receivers, and so costs about a hundred times as much as on a link.
_MOST_TRIALS = {"network": 48}
_MOST_SNRS = {"paper": 2, "slot": 2, "shift": 1}  # of each scenario in the search; the fresh seeds play all
_GENERAL_LINKS = 32
_GENERAL_FINAL_SEEDS = 3
_GENERAL_RARE_CEILING = 0.01
_WITHOUT_TARGET = ("backoff", "worst-of-n", "mean-deviation", "conformal", "oai")
# These have OLLA's parameters among theirs, so its choice is a good start for them too.
_BUILT_ON_OLLA = ["olla-predictive", "olla-per-rank", "olla-deadline", "olla-sinr", "nostradamus"]
_BUILT_ON_OLLA += ["olla-coordinated", "olla-sessions"]
# Its defaults follow the ceiling. They take over at one whose errors are too rare for these episodes to measure.
_UNTUNED_FROM = {"lighttune-plus": 1e-3}
_GENERALLY_HELD = {
    "lighttune-plus": {"caution": (None,), "false_nacks": (0.005,), "rare_margin_db": (1.7,), "learns": (True,)}
}
_WORK, _OUT = Path("results/tuning"), Path("results/tuned")
Record = dict[str, Any]


def _shipped(stem: str, first: str) -> list[Path]:
    """Return an algorithm's shipped tunings, that of one name first."""
    paths = [DATA / "tuned" / f"{stem}-{name}.json" for name in dict.fromkeys([first, *SHIPPED])]
    if stem in _BUILT_ON_OLLA:
        paths.insert(1, DATA / "tuned" / f"olla-{first}.json")
    return [path for path in paths if path.exists()]


def _searched(suite: Suite, agents: list[str], budget: Budget, shipped_name: str, **options: Any) -> dict[str, Record]:
    """Return the record of each algorithm. Of its presets, the algorithm's own is tuned."""
    by_stem = {algorithm_of(agent): agent for agent in agents}
    by_stem |= {agent: agent for agent in agents if agent in by_stem}
    outs = {agent: _WORK / f"{stem}-{suite.name}.json" for stem, agent in by_stem.items()}
    shipped = {agent: _shipped(stem, shipped_name) for stem, agent in by_stem.items()}
    workers = Workers(int(os.environ.get("JOBS", 0)) or None)
    tune(outs, suite, {}, budget, _WORK, workers, shipped, **options)
    return {stem: json.loads(outs[agent].read_text("utf-8")) for stem, agent in by_stem.items()}


def _write(record: Record, name: str) -> None:
    """Keep of a tuning its choices, its budget and its search space."""
    kept = {key: value for key, value in record.items() if key not in ("trials", "search", "size", "digest")}
    with whole_file(_OUT / name) as partial:
        partial.write_text(json.dumps(kept, indent=1) + "\n", "utf-8")


class GeneralSearch(NamedTuple):
    """On which of the drawn links an agent's general settings are searched, and where they must keep the ceiling."""

    demand: Demand
    needs_harq: bool = False

    def suite(self, role: str) -> Suite:
        """Return a role's links.

        Those without a warm-up test how soon a loop settles. A rule without a target could only meet them by a margin
        that it would waste on all others.
        """
        suite = drawn_suite(role, _GENERAL_LINKS, draw=0)
        rows = [row for row in suite.scenarios if self.demand.yardstick or row.warm_up_ms != 0]
        rows = [row for row in rows if not self.needs_harq or row.fields.get("max_transmissions") != 1]
        return suite.model_copy(update={"scenarios": rows, "seeds": 1, "further_ceilings": [_GENERAL_RARE_CEILING]})


def general_search(agent: str) -> GeneralSearch:
    """An agent that steers to a BLER target must keep the ceiling wherever `olla` does, and any other on average."""
    algorithm = algorithm_of(agent)
    if algorithm not in _WITHOUT_TARGET:
        return GeneralSearch(Demand(yardstick="olla"))
    # Without retransmissions OpenAirInterface follows the report, whatever its settings are.
    return GeneralSearch(Demand(is_pooled=True), needs_harq=algorithm == "oai")


def tune_suite(name: str, agents: list[str], n_trials: int) -> None:
    """Search on a suite's own scenarios."""
    seeds, final_seeds = _SEEDS[name]
    suite = choose_suite(name, seeds=seeds)
    agents = agents or [agent for agent in suite.agents if spec_of(agent).is_tuned]
    n_trials = min(n_trials, _MOST_TRIALS.get(name, n_trials))
    configurations = n_trials if (suite.bler_ceiling or 1) < RARE else n_trials * 5 // 4
    for stem, record in _searched(
        suite, agents, Budget(configurations, final_seeds, _MOST_SNRS.get(name)), name
    ).items():
        _write(record, f"{stem}-{name}.json")


def tune_generally(agents: list[str], n_trials: int) -> None:
    """Search on links drawn from the whole training range."""
    agents = agents or [name for name in names() if is_built_in(name) and spec_of(name).is_tuned]
    agents = [agent for agent in agents if not agent.endswith("-frozen")]
    records: dict[str, Record] = {}
    for role, family in ROLES.items():
        playing = [agent for agent in agents if family in spec_of(agent).families]
        budget = Budget(n_trials * 5 // 4, _GENERAL_FINAL_SEEDS)
        found: dict[str, Record] = {}
        for search in dict.fromkeys(map(general_search, playing)):
            alike = [agent for agent in playing if general_search(agent) == search]
            narrowed = {agent: space for agent, space in _GENERALLY_HELD.items() if agent in alike}
            found |= _searched(search.suite(role), alike, budget, GENERAL, demand=search.demand, narrowed=narrowed)
        for stem, record in found.items():
            joined = records.setdefault(stem, record | {"suite": GENERAL, "scenarios": [], "budget": {}, "choices": {}})
            joined["budget"][role] = record["budget"][family]
            joined["choices"][role] = record["choices"][family]
            if stem in _UNTUNED_FROM:
                joined["choices"][role][track_of(_UNTUNED_FROM[stem], USUAL_CEILING)] = {"parameters": {}}
    for stem, record in records.items():
        _write(record, f"{stem}-{GENERAL}.json")


if __name__ == "__main__":
    trials = int(os.environ.get("TRIALS", _TRIALS))
    if sys.argv[1] == GENERAL:
        tune_generally(sys.argv[2:], trials)
    else:
        tune_suite(sys.argv[1], sys.argv[2:], trials)
