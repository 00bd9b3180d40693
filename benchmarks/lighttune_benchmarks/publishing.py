"""Ships results, and vouches for them after an edit that should change none.

python -m lighttune_benchmarks.publishing RUN...    replace a suite's published results by a finished run
python -m lighttune_benchmarks.publishing           replay a sample of each, and seal them for the present code
"""

import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd

from lighttune_benchmarks.harness.digests import code_digest
from lighttune_benchmarks.harness.local import play_locally, usable_cores
from lighttune_benchmarks.harness.published import SEALS, published_path, published_run
from lighttune_benchmarks.harness.runner import Plan
from lighttune_benchmarks.harness.store import FILE_NAME, KEY, read_run
from lighttune_benchmarks.harness.suite import load_suite, suite_names

_SAMPLED_EPISODES = {"ue": 4, "slot": 1, "cell": 1}  # of each suite; a gNB's take far longer


def _seal(suite: str, code: str | None) -> None:
    SEALS.write_text(json.dumps(json.loads(SEALS.read_text("utf-8")) | {suite: code}, indent=1) + "\n", "utf-8")


def publish(folder: Path) -> None:
    """Ship a finished run."""
    about, rows = read_run(folder)
    if (rows.status != "ok").any():
        raise ValueError(f"{folder} has failed episodes")
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        database.execute("VACUUM")
        published_path(about["suite"]["name"]).write_bytes(lzma.compress(database.serialize()))
    _seal(about["suite"]["name"], about["packages"].get("code"))


def stale_agents(suite: str) -> list[str]:
    """Replay a sample of a suite's episodes, and return the agents that no longer get their published results."""
    published = published_run(suite)
    assert published is not None
    # An agent of the suite that has no published results is played by each run, and so cannot be stale.
    plan = Plan(load_suite(suite), list(published.about["agents"]), only=True, rerun=True)
    stored = published.rows.set_index(KEY).throughput_mbps
    is_other = any(published.about[key] != plan.about[key] for key in ("simulator", "conditions"))
    if is_other or list(plan.tasks(set(stored.index))):
        return list(plan.entrants)
    sample = []
    for family, count in _SAMPLED_EPISODES.items():
        tasks = [task for task in plan.tasks(set()) if task.condition.family == family]
        sample += [tasks[(2 * part + 1) * len(tasks) // (2 * count) + part + 1] for part in range(count) if tasks]
    rows = pd.DataFrame([row for rows in play_locally(sample, usable_cores(), 600, code_digest()) for row in rows])
    errors = (rows.set_index(KEY).throughput_mbps / stored).reindex(pd.MultiIndex.from_frame(rows[KEY])) - 1
    errors = errors.abs().fillna(1)
    # Rounding differs between processors, and one flipped ACK derails a closed loop. So single episodes may differ
    # a little, but not most of them.
    by_agent = errors.groupby("agent").median()
    return by_agent.index[by_agent > (0.02 if errors.median() < 1e-6 else 0)].tolist()


if __name__ == "__main__":
    for run in sys.argv[1:]:
        publish(Path(run))
    for name in () if sys.argv[1:] else filter(published_run, suite_names()):
        if stale := stale_agents(name):
            sys.exit(f"The published results of {name} are stale for {', '.join(stale)}; run ./remake.sh results")
        _seal(name, code_digest())
