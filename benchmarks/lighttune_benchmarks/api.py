"""The benchmark from Python."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_benchmarks.loading.wrapping import Wrappers
from lighttune_benchmarks.planning.request import Request
from lighttune_benchmarks.reports.curves import curves_of
from lighttune_benchmarks.reports.folder import write_reports
from lighttune_benchmarks.reports.frontier import table_of
from lighttune_benchmarks.results.rows import episodes, public_columns
from lighttune_benchmarks.results.store import Run, read_run
from lighttune_benchmarks.statistics.board import boards
from lighttune_benchmarks.suites.suite import chosen_first_seed
from lighttune_benchmarks.workers.pool import Workers
from lighttune_benchmarks.workers.sandbox import USUAL_TIMEOUT_S
from lighttune_gym.config.fields import plain
from lighttune_gym.envs.files import with_saved_copies
from lighttune_gym.hints import GivenFields


def ceiling_option(bler_ceiling: float | str | None) -> float | str | None:
    """Return a `Request`'s ceiling, given that of a call."""
    return None if bler_ceiling == "suite" else "none" if bler_ceiling is None else plain(bler_ceiling)


def listed(value: Any) -> list[Any]:
    """Return one value, several or none as a list."""
    return [] if value is None else [value] if isinstance(value, str | Path | int | float) else list(value)


def evaluate(
    agents: Any = (),
    *,
    suite: str | Path | None = None,
    envs: str | Path | Sequence[str | Path] | None = None,
    snr_db: float | Sequence[float] | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    fresh_seeds: bool = False,
    fields: GivenFields | None = None,
    reference: str | None = None,
    bler_ceiling: float | str | None = "suite",
    frontier: bool = False,
    only: bool = False,
    out: str | Path | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    summary: bool = False,
    timeout: float = USUAL_TIMEOUT_S,
    wrappers: Wrappers | None = None,
    sweep: Mapping[str, Any] | None = None,
    record: bool = False,
    curves: bool = False,
    warm_up_ms: float | None = None,
) -> pd.DataFrame:
    """Do what `lighttune bench` does, and return the rows of `episodes.csv` or, with `summary`, the leaderboard.

    Args:
        agents: An agent, a Stable-Baselines3 model or a text that `--agent` takes; a list of them; or a dict of
            them by name, where a list stands for one agent's trainings. An object is played in this process, and
            played again by every call.
        fresh_seeds: Draw a `first_seed` that no one has played or can guess, to check a submission.
        bler_ceiling: The BLER within which agents are ranked, in place of the suite's. None or "none" lifts it.
        frontier: Play each agent at several ceilings; the leaderboard then has its gain at equal BLER.
        only: Leave out the suite's own agents, except the reference.
        out: A folder for the record and the reports; without it nothing is kept.
        timeout: Seconds after which a step counts as hung; not for objects.
        wrappers: The Gymnasium wrappers behind which the objects were trained, the innermost first.
        sweep: Values by scenario field, or by "AGENT.parameter"; all are crossed.
        warm_up_ms: Each episode's start, which is played and not scored, in place of the suite's.
        record: Keep curves over time in `out`, for its report and for `read_curves`.
        curves: Record, and return the curves.
    """
    if summary and curves:
        raise ValueError("give summary or curves, got both; with record=True and out, read_curves has the curves")
    if record and not (out or curves):
        raise ValueError("record needs out, a folder to keep the curves in, or curves=True to return them")
    if isinstance(agents, Mapping):
        labelled = list(agents.items())
    else:
        labelled = [(None, agent) for agent in (agents if isinstance(agents, list | tuple) else [agents])]
    with (
        Workers(plain(jobs), cluster, plain(timeout)) as workers,
        tempfile.TemporaryDirectory(prefix="lighttune-") as scratch,
    ):
        request = Request(
            agents=labelled,
            wrappers=wrappers,
            suite=suite,
            envs=listed(envs),
            snr_db=listed(plain(snr_db)),
            seeds=plain(seeds),
            first_seed=chosen_first_seed(plain(first_seed), fresh_seeds),
            fields=with_saved_copies(fields or {}, Path(scratch)),  # Workers get a DataFrame or an array as a file.
            sweep=plain(dict(sweep or {})),
            bler_ceiling=ceiling_option(bler_ceiling),
            warm_up_ms=plain(warm_up_ms),
            reference=reference,
            only=only,
            record=record or curves,
            frontier=frontier,
        )
        plan = request.plan(workers)
        with plan.open(Path(out or Path(scratch, "run"))) as store:
            run = plan.complete(store)
            if out:
                write_reports(run, store.folder)
    for message in failure_messages(run):
        warnings.warn(message, stacklevel=2)
    if curves:
        return curves_of(run)
    if summary:
        return pd.concat(
            [table_of(board).assign(family=board.family, measure=board.measure.column) for board in boards(run)]
        )
    return public_columns(episodes(run))


def read_curves(run: str | Path) -> pd.DataFrame:
    """Return a row for each CSI period of each recorded episode in a run's folder."""
    return curves_of(read_run(Path(run)))


def failure_messages(run: Run) -> list[str]:
    """Return a line for each agent that failed."""
    return [
        f"{agent} failed {len(rows)} episodes, first on {rows.condition.iloc[0]}, seed {rows.seed.iloc[0]}:"
        f" {rows.error.iloc[0].strip().splitlines()[-1]}"
        for agent, rows in run.rows[run.rows.status != "ok"].groupby("agent")
    ]
