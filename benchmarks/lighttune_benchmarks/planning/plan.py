"""A run: it is planned and checked, opened in a folder, and then completed by playing what that folder lacks."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import accumulate, chain, count
from pathlib import Path

from lighttune_agents.stored.writing import NotOursError
from lighttune_benchmarks.common.console import console, progress_bar
from lighttune_benchmarks.common.digests import digest
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.loading.modules import present_digest, relative_to_agent
from lighttune_benchmarks.planning.about import describe_run
from lighttune_benchmarks.planning.checks import announce_logs, check_size, check_unseen, check_weights
from lighttune_benchmarks.planning.lineup import line_up
from lighttune_benchmarks.planning.loader import AgentLoader
from lighttune_benchmarks.planning.reuse import changed_agents, published_rows, samples
from lighttune_benchmarks.planning.tasks import Finished, Tasks
from lighttune_benchmarks.playing.task import Result, Task
from lighttune_benchmarks.results.store import KEY, Run, Store, open_store
from lighttune_benchmarks.suites.suite import Condition, Suite, conditions_of
from lighttune_benchmarks.workers.pool import Workers, play_here
from lighttune_gym import FAMILIES

_BRIEF_SLOTS = 200_000  # that take less time than a worker takes to start
_AGENTS_FOR_A_CHANNEL = 20  # So many built-in agents cost about as much as the channel that they share.


def _count_user_slots(condition: Condition) -> int:
    n_ues = condition.resolved().n_users if FAMILIES[condition.family].has_traffic else 1
    return n_ues * condition.count_slots()


class Plan:
    """A run before it is played.

    Args:
        agents: Added to the suite's own, or, with `only`, in their place. The reference always plays.
        rerun: Play the suite's agents even where their published results could be used.
        record: Keep curves over time. The published results have none, so the reference is then played.
        frontier: Also play at further ceilings each agent that may follow one.
        command: What asked for the run, for its report.
        conditions: The suite's, if they are at hand.
    """

    def __init__(
        self,
        suite: Suite,
        agents: Sequence[str | AgentConfig],
        workers: Workers,
        *,
        only: bool = False,
        reference: str | None = None,
        rerun: bool = False,
        record: bool = False,
        frontier: bool = False,
        command: str = "",
        conditions: list[Condition] | None = None,
    ) -> None:
        self.suite = suite
        self._workers = workers
        self._rerun = rerun
        self._record = record
        self.conditions = conditions or conditions_of(suite)
        loader = AgentLoader(workers.kept, suite.tuned_for, suite.all_trainings)
        families = {condition.family for condition in self.conditions}
        self._lineup = line_up(suite, agents, loader, families, only, reference, frontier)
        self.configs = self._lineup.configs
        self._check()
        self.about = describe_run(suite, self.conditions, self._lineup, frontier, command)

    def _check(self) -> None:
        configs = self.configs.values()
        if self._workers.cluster and any(config.make_object for config in configs):
            raise ValueError("a cluster needs agents by name or as FILE.py:Class, got an object")
        needs_worker = self._workers.cluster or next((config.label for config in configs if config.source), None)
        if needs_worker and any(condition.has_function for condition in self.conditions):
            raise ValueError(
                f"scheduler must be FILE.py:name where episodes are played in other processes, as for {needs_worker!r},"
                " got a function; or give the agents as objects"
            )
        check_size(configs, self.conditions, self.suite.seeds, self._record)
        check_weights(self._lineup.named, self.conditions)
        check_unseen(configs, self.suite)
        announce_logs(configs, self.conditions, self.suite.seed_range)

    def published_rows(self) -> list[Result]:
        """Return those that stand in for the built-in agents that the user did not name."""
        if self._rerun:
            return []
        played = {config.label for config in self._lineup.named}
        if self._record:
            played.add(self._lineup.reference.label)
        wanted = {
            label
            for label, config in self.configs.items()
            if config.is_built_in and (config.frontier_of or label) not in played
        }
        return published_rows(self.about, wanted, self.suite.seed_range)

    @contextmanager
    def open(self, folder: Path | None, parent: Path = Path("results")) -> Iterator[Store]:
        """Open the run in a folder, or else in one under `parent` that only this very configuration uses."""
        name = "".join(letter if letter.isalnum() else "-" for letter in self.suite.name)[:60]
        usual = parent / f"{name}-{digest(self.about | {'reference': None, 'made': None})[:8]}"
        further = (usual.with_name(f"{usual.name}-{number}") for number in count(2))
        for candidate in [folder] if folder else chain([usual], further):
            with ExitStack() as stack:
                try:
                    store = stack.enter_context(open_store(candidate, self.about))
                    store.check_modules(lambda agent, key: present_digest(key, self.configs[agent].file))
                except NotOursError:
                    if folder:
                        raise
                    continue
                store.forget_objects()
                yield store
                return

    def complete(self, store: Store) -> Run:
        """Play what the store lacks."""
        self._drop_stale_rows(store)
        finished = self._add_published_rows(store)
        tasks = Tasks(self.configs.values(), self.conditions, self.suite.seed_range, self._record)
        n_done = 0
        n_episodes = sum(len(task.seeds) for task in tasks.lacking(finished))
        if n_episodes:
            batches = self._play(tasks.lacking(finished, self._workers.count), tasks.lacking(finished))
            with closing(batches), progress_bar("Episodes") as show:
                show(n_done, n_episodes)
                for results in batches:
                    store.add(map(self._with_inputs, results))
                    n_done += len({result["seed"] for result in results})
                    show(n_done, n_episodes)
        return store.read()

    def run(self, folder: Path | None, parent: Path = Path("results")) -> Run:
        """Open the run, and complete it."""
        with self.open(folder, parent) as store:
            return self.complete(store)

    def _add_published_rows(self, store: Store) -> Finished:
        """Return the rows that then need not be played."""
        stored = store.finished()
        published = {tuple(row[name] for name in KEY): row for row in self.published_rows()}
        if fresh := [row for key, row in published.items() if key not in stored]:
            console.print(f"Using the published results of {len({row['agent'] for row in fresh})} agents.")
            store.add(fresh)
        return (store.finished(with_curves=True) if self._record else stored) | published.keys()

    def _drop_stale_rows(self, store: Store) -> None:
        """Play again some stored rows of each user's agent. If they differ, none of its rows is reused."""
        users = [config for config in self.configs.values() if config.source]
        if not users or (stored := store.read().rows.query("status == 'ok'")).empty:
            return
        stale = {config.label for config in users if store.has_other_inputs(config.label, config.inputs)}
        tasks = samples(stored, [config for config in users if config.label not in stale], self.conditions)
        with closing(self._play(tasks, [])) as batches:
            stale |= changed_agents(stored, list(chain(*batches)))
        if stale:
            console.print(
                f"{', '.join(sorted(stale))} no longer gives its stored results, so all its episodes are played again."
                f" The earlier ones are kept in {store.set_aside(stale)}"
            )

    def _with_inputs(self, result: Result) -> Result:
        config = self.configs[result["agent"]]
        return result | {"inputs": config.inputs | relative_to_agent(result.get("inputs", {}), config.file)}

    def _play(self, for_workers: Iterable[Task], for_this_process: Iterable[Task]) -> Generator[list[Result]]:
        """Take the same episodes, cut for many workers and for one, and yield their rows from wherever they belong."""
        is_brief = not self._workers.cluster and self._is_brief()

        def belongs_here(task: Task) -> bool:
            is_of_this_process = bool(task.first_agent.make_object) or task.condition.has_function
            return is_of_this_process or (is_brief and task.first_agent.is_built_in)

        files = {path for condition in self.conditions for path in condition.files}
        files |= {path for config in self.configs.values() for path in config.user_files | config.data_files}
        remote = (task for task in for_workers if not belongs_here(task))
        yield from self._workers.play(remote, files, self.about["packages"]["code"])
        yield from play_here(filter(belongs_here, for_this_process))

    def _is_brief(self) -> bool:
        """Return whether the built-in agents take less time than a worker takes to start."""
        most_slots = _BRIEF_SLOTS / self.suite.seeds / (1 + len(self.configs) / _AGENTS_FOR_A_CHANNEL)
        return all(total < most_slots for total in accumulate(map(_count_user_slots, self.conditions)))
