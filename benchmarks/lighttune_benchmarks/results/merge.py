"""Puts runs of different agents on the same episodes together."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from lighttune_agents import is_built_in
from lighttune_benchmarks.results.schema import OBJECT
from lighttune_benchmarks.results.store import KEY, Run, differences, summarised

_MUST_AGREE = ("suite", "simulator", "seeds", "conditions")


def _same_results(one: Run, other: Run, agent: str, how: Literal["inner", "outer"] = "outer") -> bool:
    good = (run.rows[(run.rows.agent == agent) & (run.rows.status == "ok")] for run in (one, other))
    pairs = pd.merge(*good, on=KEY, how=how)
    return bool(np.array_equal(pairs.throughput_mbps_x, pairs.throughput_mbps_y))


def _doubts(one: Run, other: Run, agent: str) -> list[str]:
    """Name what may make it two different agents."""
    ours, theirs = (run.about["agents"][agent] for run in (one, other))
    found = list(differences(ours, theirs, path=f"agents / {agent}"))
    read, also_read = (run.about.get("inputs", {}).get(agent, {}) for run in (one, other))
    found += [f"{agent} read another {key}" for key in read if also_read.get(key, read[key]) != read[key]]
    codes = (run.about["packages"].get("code") for run in (one, other))
    found += differences(*codes, path=f"the code of lighttune-gym that played {agent}")
    if ours["fingerprint"] == OBJECT:
        found.append(f"{agent} was an object, and its results differ")
    elif not is_built_in(ours["name"]) and not _same_results(one, other, agent, "inner"):
        found.append(f"{agent} has other results in the same episodes, so something that it reads has changed")
    return found


def merge_runs(runs: Mapping[str, Run]) -> Run:
    """Return one run with the agents of all, or raise a ValueError that names why they are not comparable."""
    (first_name, merged), *others = runs.items()
    for name, run in others:
        found = list(differences(*({key: side.about[key] for key in _MUST_AGREE} for side in (merged, run))))
        for agent in filter(merged.about["agents"].__contains__, run.about["agents"]):
            # A change that changes no result makes no other agent.
            if (doubts := _doubts(merged, run, agent)) and not _same_results(merged, run, agent):
                found += doubts
        if found:
            raise ValueError(f"{first_name} and {name} are not comparable: {summarised(found)}")
        rows = pd.concat([merged.rows, run.rows]).sort_values("status", ascending=False, kind="stable")
        about = dict(merged.about)
        for key in "agents", "inputs":
            known = merged.about.get(key, {})
            about[key] = known | {
                agent: description for agent, description in run.about.get(key, {}).items() if agent not in known
            }
        named = (name for side in (merged, run) for name in side.about.get("made", {}).get("named", ()))
        about["made"] = {"command": "", "named": list(dict.fromkeys(named))}
        for key in "settings", "tunings", "sizes", "changes":
            first, second = (side.about.get("made", {}).get(key, {}) for side in (merged, run))
            about["made"][key] = second | first
        if run.about["packages"] != about["packages"]:  # No run resumes from rows of mixed origin.
            about["packages"] = about["packages"] | {"code": "mixed"}
        merged = Run(about, rows.drop_duplicates(KEY))
    return merged
