"""Turns a suite and agents into episodes, and plays those that the run's folder lacks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from lighttune_agents import require
from lighttune_benchmarks.console import announce_compiling, console, progress_bar
from lighttune_benchmarks.harness.digests import digest
from lighttune_benchmarks.harness.entrant import Entrant, entrant_of
from lighttune_benchmarks.harness.episode import Result, Task, play
from lighttune_benchmarks.harness.local import MAX_JOBS, play_locally, usable_cores
from lighttune_benchmarks.harness.published import published_run
from lighttune_benchmarks.harness.store import KEY, Run, Store, open_store, records
from lighttune_benchmarks.harness.suite import Suite, conditions_of
from lighttune_gym import SIMULATOR_REVISION

MAX_AGENTS = 1000
_PACKAGES = ("lighttune-gym", "gymnasium", "numpy", "numba", "scipy")


@dataclass(frozen=True)
class Workers:
    """Where episodes are played."""

    jobs: int | None = None
    cluster: str | None = None
    timeout_s: float = 30.0

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise ValueError(f"jobs must be a number of processes from 1 to {MAX_JOBS}, got {self.jobs}")
        if not 1 <= self.timeout_s <= 1e6:
            raise ValueError(f"timeout must be seconds from 1 to 1e6, got {self.timeout_s}")
        if self.cluster:
            require("cluster")

    @property
    def processes(self) -> int:
        """How many run on this machine."""
        return self.jobs or usable_cores()


class Plan:
    """A run before it is played.

    Args:
        agents: Added to the suite's own, or, with `only`, in their place. The reference always plays.
        rerun: Play the suite's agents even where their published results could be used.
    """

    def __init__(
        self,
        suite: Suite,
        agents: Sequence[str | Entrant] = (),
        *,
        only: bool = False,
        reference: str | None = None,
        rerun: bool = False,
    ) -> None:
        self.suite, self.conditions = suite, conditions_of(suite)
        self.seeds = range(suite.first_seed, suite.first_seed + suite.seeds)
        named = [self._entrant(agent) for agent in agents]
        families = {condition.family for condition in self.conditions}
        for entrant in named:
            if not families & {*entrant.families}:
                raise ValueError(f"agent {entrant.label!r} runs only in the {' and '.join(entrant.families)} family")
        reference = reference or suite.reference
        self.reference = next((e for e in named if e.label == reference), None) or self._entrant(reference)
        if not families <= {*self.reference.families}:
            raise ValueError(f"the reference must run in every scenario, got {self.reference.label!r}")
        field = [] if only else [e for e in map(self._entrant, suite.agents) if families & {*e.families}]
        self.entrants: dict[str, Entrant] = {}
        for entrant in *field, self.reference, *named:
            if self.entrants.setdefault(entrant.label, entrant).identity() != entrant.identity():
                raise ValueError(f"two different agents are both called {entrant.label!r}; rename one")
        if len(self.entrants) > MAX_AGENTS:
            raise ValueError(f"a run may have {MAX_AGENTS} agents, got {len(self.entrants)}")
        self.about: dict[str, Any] = {
            "suite": {"name": suite.name, "version": suite.version},
            "simulator": {"revision": SIMULATOR_REVISION},
            "conditions": {condition.name: condition.identity() for condition in self.conditions},
            "seeds": {"first": suite.first_seed, "count": suite.seeds},
            "agents": {label: entrant.identity() for label, entrant in self.entrants.items()},
            "reference": self.reference.label,
            "packages": {"python": python_version()} | {name: version(name) for name in _PACKAGES},
        }
        self._published = [] if rerun else self._take_published({entrant.label for entrant in named})

    def _entrant(self, agent: str | Entrant) -> Entrant:
        return (
            agent if isinstance(agent, Entrant) else entrant_of(agent, self.suite.tuned_for, self.suite.all_trainings)
        )

    def _take_published(self, named: set[str]) -> list[Result]:
        """Return the published rows that are of this run's episodes, for the agents that the user did not name."""
        run = published_run(self.suite.name)
        if run is None or run.about["simulator"] != self.about["simulator"]:
            return []
        agents = [
            label
            for label, identity in self.about["agents"].items()
            if label not in named
            and run.about["agents"].get(label, {}) | {"fingerprint": identity["fingerprint"]} == identity
        ]
        same = [
            name for name, identity in self.about["conditions"].items() if run.about["conditions"].get(name) == identity
        ]
        rows = run.rows[run.rows.agent.isin(agents) & run.rows.condition.isin(same) & run.rows.seed.isin(self.seeds)]
        return records(rows)

    @property
    def default_folder(self) -> Path:
        """A folder that only this very configuration uses."""
        name = "".join(letter if letter.isalnum() else "-" for letter in self.suite.name)[:60]
        return Path("results") / f"{name}-{digest(self.about | {'packages': None, 'reference': None})[:8]}"

    def tasks(self, finished: set[tuple[str, int, str, int]]) -> Iterator[Task]:
        """Yield the episodes that some agent has yet to play."""
        for seed in self.seeds:
            for condition in self.conditions:
                players = [
                    (entrant, training)
                    for entrant in self.entrants.values()
                    for training in range(entrant.trainings if condition.family in entrant.families else 0)
                    if (condition.name, seed, entrant.label, training) not in finished
                ]
                if players:
                    yield Task(condition, seed, players)

    def complete(self, store: Store, workers: Workers) -> Run:
        """Play what the store lacks."""
        finished = store.finished()
        if fresh := [row for row in self._published if tuple(row[name] for name in KEY) not in finished]:
            console.print(f"Using the published results of {len({row['agent'] for row in fresh})} agents.")
            store.add(fresh)
            finished = store.finished()
        if n_tasks := sum(1 for _ in self.tasks(finished)):
            with (
                closing(self._play(self.tasks(finished), n_tasks, workers)) as episodes,
                progress_bar("Episodes") as show,
            ):
                show(0, n_tasks)
                for count, results in enumerate(episodes, 1):
                    store.add(results)
                    show(count, n_tasks)
        return store.read()

    def _play(self, tasks: Iterator[Task], n_tasks: int, workers: Workers) -> Generator[list[Result]]:
        if any(entrant.live is not None for entrant in self.entrants.values()):
            if workers.cluster:
                raise ValueError("a cluster needs agents by name or as FILE.py:Class, got an object")
            return (play(task) for task in tasks)
        if workers.cluster:
            from lighttune_benchmarks.harness.cluster import play_on_cluster

            files = {path for entrant in self.entrants.values() for path in entrant.user_files}
            files |= {path for condition in self.conditions for path in condition.files}
            return play_on_cluster(tasks, files, workers.cluster, workers.timeout_s)
        announce_compiling()
        return play_locally(tasks, min(workers.processes, n_tasks), workers.timeout_s)

    def run(self, folder: Path, workers: Workers) -> Run:
        """Start or resume the run in a folder."""
        with open_store(folder, self.about) as store:
            return self.complete(store, workers)
