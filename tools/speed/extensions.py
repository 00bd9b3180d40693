"""What each of a researcher's own parts costs: `python -m tools.speed.extensions [NAME...]`.

Each figure is its time over that of the same link without it. It is the best of some runs in turns.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import gymnasium as gym
import numpy as np
import pandas as pd

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.reports.text import markdown_table
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from lighttune_gym.hints import Fields

_UE, _SLOT, _CELL = "LinkAdapt-TDLB50-v0", "LinkAdaptSlot-TDLB50-v0", "LinkAdaptCell-FullBuffer-v0"
_USUAL_LENGTHS: dict[str, Fields] = {
    _UE: {"episode_steps": 50},
    _SLOT: {"episode_steps": 4000},
    _CELL: {"episode_ms": 200},
}
_ACTION, _N_LINKS, _N_RUNS = 8, 2, 2
_SCHEDULERS = """
import numba

def plain(users):
    return users["reported_bits"] / users["average_bits"]

compiled = numba.njit(plain)
"""


def _cases(folder: Path) -> dict[str, tuple[str, Fields, Fields]]:
    """Return by name an id, its fields without the part, and what the part changes of them."""
    (schedulers := folder / "schedulers.py").write_text(_SCHEDULERS, "utf-8")
    times_ms = np.repeat(np.arange(0, 60_000, 2.0), 10)
    packets = {
        "time_ms": times_ms + np.tile(np.arange(10) / 5, len(times_ms) // 10),
        "ue": np.arange(len(times_ms)) % 10,
    }
    pd.DataFrame(packets | {"bytes": 32}).to_csv(trace := folder / "packets.csv", index=False)
    parts = np.random.default_rng(0).normal(size=(10, 1000, 52, 4, 8)).astype(np.float32)
    np.save(array := folder / "users.npy", parts.view(np.complex64))
    sampled: Fields = {
        "n_prb": 52,
        "full_sampling": True,
        "profile": "TDL-C",
        "channel_estimation": "fixed",
        "pedestrian_share": 1,
    }
    return {
        "channel": (_UE, {}, {"observe": ["channel"]}),
        "subbands": (_SLOT, {}, {"observe": ["subbands"]}),
        "subbands in a cell": (_CELL, {}, {"observe": ["subbands"]}),
        "block_sinr": (_SLOT, {}, {"observe": ["block_sinr"]}),
        "compiled scheduler": (_CELL, {}, {"scheduler": f"{schedulers}:compiled"}),
        "plain scheduler": (_CELL, {}, {"scheduler": f"{schedulers}:plain"}),
        "traffic_trace": (_CELL, {"traffic": "periodic"}, {"traffic": "trace", "traffic_trace": trace}),
        "ue axis": (_CELL, sampled, {"channel_array": array, "channel_array_axes": "ue,slot,prb,rx,tx"}),
        "no feedback": (_SLOT, {}, {"harq_delay_slots": 540, "feedback_disabled_processes": 12}),
    }


def _single(env_id: str, fields: Fields) -> None:
    env = gym.make(env_id, **fields)
    env.reset(seed=0)
    while not env.step(_ACTION)[3]:
        pass


def _vector(env_id: str, fields: Fields) -> None:
    envs = gym.make_vec(env_id, _N_LINKS, **fields)
    envs.reset(seed=0)
    while not envs.step(np.full(_N_LINKS, _ACTION))[3].any():
        pass


def _bench(env_id: str, fields: Fields) -> None:
    evaluate(
        "olla",
        envs=env_id,
        fields=fields,
        snr_db=15,
        seeds=_N_LINKS,
        first_seed=FIRST_VALIDATION_SEED,
        warm_up_ms=0,
        jobs=1,
    )


def _ratio(play: Callable[[str, Fields], None], env_id: str, without: Fields, part: Fields) -> str:
    times_s = np.zeros((_N_RUNS, 2))
    for run, side in np.ndindex(times_s.shape):
        started_s = perf_counter()
        play(env_id, without | part if side else without)
        times_s[run, side] = perf_counter() - started_s
    return f"{times_s[:, 1].min() / times_s[:, 0].min():.2f}"


if __name__ == "__main__":
    rows = [["Part", "gym.make", "Vector env", "bench"]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, (env_id, without, part) in _cases(Path(scratch)).items():
            if name in (sys.argv[1:] or [name]):
                sizes = [{key: times * size for key, size in _USUAL_LENGTHS[env_id].items()} for times in (1, 10)]
                by_way = [
                    [_ratio(play, env_id, without | size, part) for size in sizes]
                    for play in (_single, _vector, _bench)
                ]
                rows.append([name, *(" and ".join(ratios) for ratios in by_way)])
    print(markdown_table(rows))
