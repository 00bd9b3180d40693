"""Golden traces: what every built-in agent does, step by step, in every family. Published results are sealed by them.

python -m tools.golden           name what no longer gives its trace
python -m tools.golden record    record them again, after a change that is meant to change results
"""

import json
import platform
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np

from lighttune_agents import is_built_in, names
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.harness.enrolment import entrant_of
from lighttune_benchmarks.harness.episode import Task, play
from lighttune_benchmarks.harness.suite import Row, Suite, conditions_of
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED

PATH = Path(__file__).parents[1] / "tests/data/golden.npz"
_SEEDS = range(FIRST_VALIDATION_SEED, FIRST_VALIDATION_SEED + 2)
_FEW_USERS = {"n_ues": 3, "episode_ms": 150}
# One for each regime and kind of traffic, so that every shipped tuning is played.
CASES = {
    "ue steady": Row(env="LinkAdapt-TDLB50-v0", snr_db=[14], fields={"episode_steps": 40, "csi_period_ms": 20}),
    "ue changing": Row(env="LinkAdapt-Mismatch-v0", snr_db=[18], fields={"episode_steps": 40, "csi_period_ms": 20}),
    "ue field": Row(env="LinkAdapt-City-v0", snr_db=[5], fields={"episode_steps": 30}),
    "slot steady": Row(env="LinkAdaptSlot-TDLB50-v0", snr_db=[14], fields={"episode_steps": 500}),
    "slot changing": Row(env="LinkAdaptSlot-TDD-v0", snr_db=[22], fields={"episode_steps": 400}),
    "slot field": Row(env="LinkAdaptSlot-CellEdge-v0", snr_db=[6], fields={"episode_steps": 500}),
    "cell full": Row(env="LinkAdaptCell-FullBuffer-v0", fields=_FEW_USERS),
    "cell ftp": Row(env="LinkAdaptCell-Ftp-v0", fields=_FEW_USERS | {"files_per_s": 30}),
    "cell xr": Row(env="LinkAdaptCell-Xr-v0", fields=_FEW_USERS),
}
STEP = np.dtype([("action", np.int16), ("acks", np.int16), ("nacks", np.int16), ("acked_bits", np.int64)])
_SCORES = ("throughput_mbps", "first_bler", "residual_bler", "settled_throughput_mbps")

Traces = dict[str, np.ndarray]  # STEPs by "case/agent/seed", and _SCORES by that and "/scores"


class _Spy:
    """Notes what an agent hears and does."""

    def __init__(self, agent: Any, steps: list[tuple[int, ...]]) -> None:
        self._agent, self._steps = agent, steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def act(self, observation: np.ndarray, info: dict[str, Any]) -> int:
        heard = info["harq_feedback"].tolist()
        self._steps.append(
            (action := self._agent.act(observation, info), heard.count(1), heard.count(-1), info["acked_bits"])
        )
        return action


def _spied(entrant: Any, steps: list[tuple[int, ...]]) -> _Spy:
    return _Spy(entrant.build(), steps)


def record(cases: Iterable[str] = CASES, agents: Sequence[str] = ()) -> Traces:
    """Play the cases with the given agents, or with all."""
    entrants, traces = [entrant_of(name) for name in agents or filter(is_built_in, names())], {}
    for case in cases:
        (condition,) = conditions_of(Suite(name="golden", scenarios=[CASES[case]]))
        playing = [entrant for entrant in entrants if condition.family in entrant.plays_in]
        for seed in _SEEDS:
            steps: dict[str, list[tuple[int, ...]]] = {entrant.label: [] for entrant in playing}
            spies = [(replace(e, live=partial(_spied, e, steps[e.label])), 0) for e in playing]
            for row in play(Task(condition, seed, spies)):
                if row["status"] != "ok":
                    raise RuntimeError(f"{row['agent']} failed on {case}: {row['error']}")
                key = f"{case}/{row['agent']}/{seed}"
                traces[key] = np.array(steps[row["agent"]], STEP)
                traces[f"{key}/scores"] = np.array([row[name] for name in _SCORES], float)
    return traces


def _machine() -> str:
    """Return all that rounding depends on."""
    libraries = [version(name) for name in ("numpy", "scipy", "numba")]
    return json.dumps([llvmlite.binding.get_host_cpu_name(), platform.system(), *libraries])


def stored() -> tuple[Traces, bool]:
    """Return the golden traces, and whether they were recorded on such a machine as this."""
    with np.load(PATH, allow_pickle=False) as file:
        traces = dict(file)
    return traces, traces.pop("machine").item() == _machine()


def changed(found: Traces, golden: Traces, is_same_machine: bool) -> list[str]:
    """Return each "case/agent" that differs. Elsewhere, rounding may turn an ACK in one seed, but hardly in both."""

    def is_equal(key: str) -> bool:
        if key not in golden or found[key].shape != golden[key].shape:
            return False
        if key.endswith("/scores"):
            return np.allclose(found[key], golden[key], rtol=1e-9, atol=0, equal_nan=True)
        return np.array_equal(found[key], golden[key])

    episodes = {key.removesuffix("/scores") for key in found if not is_equal(key)}
    counts = Counter(key.rpartition("/")[0] for key in episodes)
    return sorted(name for name, count in counts.items() if is_same_machine or count == len(_SEEDS))


if __name__ == "__main__":
    if sys.argv[1:] == ["record"]:
        arrays: dict[str, Any] = record() | {"machine": np.array(_machine())}
        with whole_file(PATH) as partial_path:
            np.savez_compressed(partial_path, **arrays)
    elif differing := changed(record(), *stored()):
        sys.exit(f"These differ from their golden traces: {', '.join(differing)}")
