"""Golden traces: what every built-in agent does, step by step, in every family. Published results are sealed by them.

python -m tools.golden           name what no longer gives its trace
python -m tools.golden record    record them again, after a change that is meant to change results
"""

import json
import platform
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np

from lighttune_agents import is_built_in, names
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.common.digests import file_digest
from lighttune_benchmarks.planning.loader import load_agent
from lighttune_benchmarks.playing.batch import Batch, Watcher
from lighttune_benchmarks.playing.task import Player, Task
from lighttune_benchmarks.results.published import SEALS
from lighttune_benchmarks.suites.suite import Row, Suite, conditions_of
from lighttune_gym import Rows
from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED

PATH = Path(__file__).parents[1] / "tests/data/golden.npz"
_SEEDS = range(FIRST_VALIDATION_SEED, FIRST_VALIDATION_SEED + 2)
_FEW_USERS = {"n_ues": 3, "episode_ms": 150}
CASES = {
    "ue steady": Row(env="LinkAdapt-TDLB50-v0", snr_db=[14], fields={"episode_steps": 40, "csi_period_ms": 20}),
    "ue changing": Row(env="LinkAdapt-Mismatch-v0", snr_db=[18], fields={"episode_steps": 40, "csi_period_ms": 20}),
    "ue field": Row(env="LinkAdapt-City-v0", snr_db=[5], fields={"episode_steps": 30}),
    "slot steady": Row(env="LinkAdaptSlot-TDLB50-v0", snr_db=[14], fields={"episode_steps": 500}),
    "slot changing": Row(env="LinkAdaptSlot-TDD-v0", snr_db=[22], fields={"episode_steps": 400}),
    "slot field": Row(env="LinkAdaptSlot-CellEdge-v0", snr_db=[6], fields={"episode_steps": 500}),
    "slot uplink": Row(env="LinkAdaptSlot-UplinkEdge-v0", fields={"episode_steps": 400}),
    "slot reliability": Row(env="LinkAdaptSlot-Factory-v0", fields={"episode_steps": 400}),
    "cell uplink": Row(env="LinkAdaptCell-UplinkFtp-v0", fields=_FEW_USERS | {"files_per_s": 30, "n_prb": 51}),
    "cell full": Row(env="LinkAdaptCell-FullBuffer-v0", fields=_FEW_USERS),
    "cell ftp": Row(env="LinkAdaptCell-Ftp-v0", fields=_FEW_USERS | {"files_per_s": 30}),
    "cell xr": Row(env="LinkAdaptCell-Xr-v0", fields=_FEW_USERS),
    "cell sessions": Row(env="LinkAdaptCell-Sessions-v0", fields={"n_ues": 3, "episode_ms": 300, "session_gap_ms": 30}),
    "network": Row(env="LinkAdaptCell-NetworkFtp-v0", fields={"n_ues": 1, "episode_ms": 40, "files_per_s": 100}),
}
_WITHOUT_REPLAYS = ("cell sessions", "network")  # No user of these can be played alone.
_CEILINGS = {"ue changing": None, "slot changing": 0.02, "cell ftp": None, "slot reliability": 1e-3}
STEP = np.dtype([("action", np.int16), ("acks", np.int16), ("nacks", np.int16), ("acked_bits", np.int64)])
_SCORES = ("throughput_mbps", "first_bler", "residual_bler", "settled_throughput_mbps")

Traces = dict[str, np.ndarray]  # STEPs by "case/agent/seed", and _SCORES by that and "/scores"


def _noting(steps: dict[tuple[int, int], list[tuple[int, ...]]], n_episodes: int) -> Watcher:
    """Note what each (player, episode) hears and does."""

    def note(rows: Rows) -> None:
        active = rows.infos["active"]
        n_ues = rows.actions.shape[1] // n_episodes
        for player, row in np.argwhere(active).tolist():
            heard = rows.infos["harq_feedback"][player, row].tolist()
            acked_bits = rows.infos["acked_bits"][player, row]
            steps[player, row // n_ues].append((rows.actions[player, row], heard.count(1), heard.count(-1), acked_bits))

    return note


def record(cases: Iterable[str] = CASES, agents: Sequence[str] = ()) -> Traces:
    """Play the cases with the given agents, or with all."""
    configs = [load_agent(name) for name in agents or filter(is_built_in, names())]
    traces = {}
    for case in cases:
        (condition,) = conditions_of(Suite(name="golden", scenarios=[CASES[case]]))
        ceiling = _CEILINGS.get(case, USUAL_CEILING)
        playing = [replace(config, bler_ceiling=ceiling) for config in configs if condition.family in config.plays_in]
        if case in _WITHOUT_REPLAYS:
            playing = [config for config in playing if config.label not in ("best-fixed", "late-genie")]
        steps: dict[tuple[int, int], list[tuple[int, ...]]] = defaultdict(list)
        batch = Batch(Task(condition, _SEEDS, [Player(config, 0) for config in playing]), lambda is_watched: None)
        batch.run(_noting(steps, len(_SEEDS)))
        for row in batch.results():
            if row["status"] != "ok":
                raise RuntimeError(f"{row['agent']} failed on {case}: {row['error']}")
            key = f"{case}/{row['agent']}/{row['seed']}"
            player = [config.label for config in playing].index(row["agent"])
            traces[key] = np.array(steps[player, _SEEDS.index(row["seed"])], STEP)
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


def seal(*suites: str) -> None:
    """Note the present traces as the package's own, and as those with which some suites were published."""
    seals = json.loads(SEALS.read_text("utf-8"))
    seals["traces"] = file_digest(PATH)
    seals["suites"] |= dict.fromkeys(suites, seals["traces"])
    with whole_file(SEALS) as partial:
        partial.write_text(json.dumps(seals, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    if sys.argv[1:] == ["record"]:
        arrays: dict[str, Any] = record() | {"machine": np.array(_machine())}
        with whole_file(PATH) as partial_path:
            np.savez_compressed(partial_path, **arrays)
        seal()
    elif differing := changed(record(), *stored()):
        sys.exit(f"These differ from their golden traces: {', '.join(differing)}")
