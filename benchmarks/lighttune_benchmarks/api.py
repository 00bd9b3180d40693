"""The benchmark from Python."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_benchmarks.harness.enrolment import Enrolment
from lighttune_benchmarks.harness.live import live_entrant
from lighttune_benchmarks.harness.options import storable
from lighttune_benchmarks.harness.runner import Plan, Workers
from lighttune_benchmarks.harness.sandbox import USUAL_TIMEOUT_S
from lighttune_benchmarks.harness.store import Run
from lighttune_benchmarks.harness.suite import choose_suite
from lighttune_benchmarks.reports.folder import write_reports
from lighttune_benchmarks.reports.standings import boards, episodes, public_columns
from lighttune_gym.files import with_saved_table


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | Path | int | float) else list(value)


def evaluate(
    agents: Any = (),
    *,
    suite: str | Path | None = None,
    envs: str | Path | Sequence[str | Path] | None = None,
    snr_db: float | Sequence[float] | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    fields: Mapping[str, Any] | None = None,
    reference: str | None = None,
    only: bool = False,
    out: str | Path | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    summary: bool = False,
    timeout: float = USUAL_TIMEOUT_S,
) -> pd.DataFrame:
    """Do what `lighttune bench` does, and return the rows of `episodes.csv` or, with `summary`, the leaderboard.

    Args:
        agents: An agent, a Stable-Baselines3 model or a text that `--agent` takes; a list of them; or a dict of
            them by name. An object is played in this process, and played again by every call.
        only: Leave out the suite's own agents, except the reference.
        out: A folder for the record and the reports; without it nothing is kept.
        timeout: Seconds after which a step counts as hung; not for objects.
    """
    if isinstance(agents, Mapping):
        labelled = list(agents.items())
    else:
        labelled = [(None, agent) for agent in (agents if isinstance(agents, list | tuple) else [agents])]
    workers = Workers(jobs, cluster, timeout)
    with tempfile.TemporaryDirectory(prefix="lighttune-") as scratch:
        fields = with_saved_table(fields or {}, Path(scratch))  # Workers get a DataFrame as a file.
        chosen = choose_suite(suite, _listed(envs), _listed(snr_db), seeds, first_seed, fields)
        entrants = []
        with Enrolment(chosen.tuned_for, chosen.all_trainings, timeout) as enrolment:
            for label, agent in labelled:
                entrant = enrolment.entrant(agent) if isinstance(agent, str) else live_entrant(agent, chosen.seed_range)
                entrants.append(replace(entrant, label=storable(str(label or entrant.label))))
        is_alone = only or bool(entrants and envs and not suite)
        plan = Plan(chosen, entrants, only=is_alone, reference=reference, timeout_s=timeout)
        run = plan.run(Path(out or scratch), workers)
    if out:
        write_reports(run, Path(out))
    for message in failure_messages(run):
        warnings.warn(message, stacklevel=2)
    if summary:
        return pd.concat(
            [board.table().assign(family=board.family, measure=board.measure.column) for board in boards(run)]
        )
    return public_columns(episodes(run))


def failure_messages(run: Run) -> list[str]:
    """Return a line for each agent that failed."""
    return [
        f"{agent} failed {len(rows)} episodes, first on {rows.condition.iloc[0]}, seed {rows.seed.iloc[0]}:"
        f" {rows.error.iloc[0].strip().splitlines()[-1]}"
        for agent, rows in run.rows[run.rows.status != "ok"].groupby("agent")
    ]
