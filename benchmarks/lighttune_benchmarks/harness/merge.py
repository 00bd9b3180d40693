"""Puts runs of different agents on the same episodes together."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lighttune_benchmarks.harness.store import KEY, Run, differences, read_run, summarised

_MUST_AGREE = ("suite", "simulator", "seeds", "conditions")


def _same_results(one: Run, other: Run, agent: str) -> bool:
    pairs = one.rows[one.rows.agent == agent].merge(other.rows[other.rows.agent == agent], on=KEY, how="outer")
    return bool(np.array_equal(pairs.throughput_mbps_x, pairs.throughput_mbps_y))


def merge_runs(paths: Sequence[Path]) -> Run:
    """Return one run with the agents of all, or raise a ValueError that names why they are not comparable."""
    merged = read_run(paths[0])
    for path in paths[1:]:
        run = read_run(path)
        found = list(differences(*({key: side.about[key] for key in _MUST_AGREE} for side in (merged, run))))
        for agent, identity in run.about["agents"].items():
            known = merged.about["agents"].get(agent, identity)
            # A change of source that changes no result is no other agent.
            if known != identity and not _same_results(merged, run, agent):
                found += differences(known, identity, path=f"agents / {agent}")
        if found:
            raise ValueError(f"{paths[0]} and {path} are not comparable: {summarised(found)}")
        rows = pd.concat([merged.rows, run.rows]).sort_values("status", ascending=False, kind="stable")
        agents = merged.about["agents"] | {
            k: v for k, v in run.about["agents"].items() if k not in merged.about["agents"]
        }
        merged = Run(merged.about | {"agents": agents}, rows.drop_duplicates(KEY))
    return merged
