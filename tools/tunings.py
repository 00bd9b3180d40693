"""Tunes a suite's agents: `python -m tools.tunings SUITE [AGENT...]`. It resumes.

The shipped choices enter the finals again, and stay where the search finds nothing better.
The choices go to results/tuned. Copying them into the package changes its hash, after which no search resumes.
The variables JOBS and TRIALS give the processes, and the trials for each ceiling.
"""

import json
import os
import sys
from pathlib import Path

from lighttune_agents import algorithm_of, spec_of
from lighttune_agents.stored.weights import DATA
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.run.runner import Workers
from lighttune_benchmarks.run.suite import choose_suite
from lighttune_benchmarks.workflows.tuning import tune

_TRIALS = 200  # for each ceiling; the open board gets a quarter as many
# The seeds of the search, and of the finals. The larger suites have many conditions in each seed.
_SEEDS = {"paper": (1, 2), "slot": (1, 3), "shift": (1, 3), "field": (1, 6), "cell": (1, 6), "uplink": (3, 24)}
_SEEDS["reliability"] = 10, 400
_MOST_SNRS = {"paper": 2, "slot": 2, "shift": 1}  # of each scenario in the search; the finals play all
_WORK, _OUT = Path("results/tuning"), Path("results/tuned")


def choose(name: str, agents: list[str]) -> None:
    """Keep of each tuning its choices, its budget and its search space."""
    (seeds, final_seeds), trials = _SEEDS[name], int(os.environ.get("TRIALS", _TRIALS))
    suite = choose_suite(name, seeds=seeds)
    agents = agents or [agent for agent in suite.agents if spec_of(agent).is_tuned]
    by_stem = {algorithm_of(agent): agent for agent in agents}
    by_stem |= {agent: agent for agent in agents if agent in by_stem}  # Of its presets, the algorithm's own is tuned.
    outs = {agent: _WORK / f"{stem}-{name}.json" for stem, agent in by_stem.items()}
    budget, workers = trials if suite.bler_bound else trials * 5 // 4, Workers(int(os.environ.get("JOBS", 0)) or None)
    shipped = {agent: path for agent, out in outs.items() if (path := DATA / "tuned" / out.name).exists()}
    records = tune(outs, suite, {}, budget, final_seeds, _WORK, workers, _MOST_SNRS.get(name), shipped)
    for agent, record in records.items():
        with whole_file(_OUT / outs[agent].name) as partial:
            partial.write_text(
                json.dumps({key: own for key, own in record.items() if key != "trials"}, indent=1) + "\n", "utf-8"
            )


if __name__ == "__main__":
    choose(sys.argv[1], sys.argv[2:])
