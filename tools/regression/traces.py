"""Records and compares trajectories. `python traces.py FILE.npz` records every case.

This file uses only what the manual shows, so that `python -m tools compare` can run it on another revision.
"""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import lighttune_gym  # noqa: F401

Trace = dict[str, np.ndarray]  # each array runs over the steps

INTEGERS: tuple[str, ...] = (
    "action",
    "harq_feedback",
    "harq_action",
    "harq_attempt",
    "harq_step",
    "harq_slot",
    "harq_mcs",
)
INTEGERS += ("acked_bits", "slot", "new_report", "ue", "cell", "new_user")
TOLERANCES = {"observation": 1e-3, "reward": 1e-6}
_OBSERVATION_UNIT = 2.0**-12  # stored as integers, which pack far better
# (SNR in dB, slots). The first is where the lowest CQIs are reported; the second crosses several windows.
_EPISODES = ((-7.0, 480), (11.0, 2400), (24.0, 480))
_SATELLITE_EPISODES = ((2.0, 40_000),)  # It hears only eight answers in each round trip.
_LOG = "time_ms,snr_db\n0,10\n70,14\n130,7\n200,11\n"
# What no id uses by itself.
_VARIED: dict[str, dict[str, Any]] = {
    "random precoders": {"precoder": "random", "n_prb": 24, "n_tx": 2, "mcs_table": 1},
    "training rewards": {"undelayed_reward": True, "bler_penalty": 0.5, "harq_processes": 5, "n_prb": 51},
    "late feedback": {"harq_delay_slots": 14, "csi_delay_slots": 30, "max_transmissions": 2, "n_prb": 24},
    "fixed line of sight": {"profile": "TDLD30", "mcs_table": 4, "n_prb": 106, "scs_khz": 15},
}


def cases() -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each case's env id and fields, by name."""
    ids = [env_id for env_id in gym.registry if env_id.startswith(("LinkAdapt-", "LinkAdaptSlot-", "LinkAdaptCell-"))]
    varied = {name: ("LinkAdaptSlot-TDLB50-v0", fields) for name, fields in _VARIED.items()}
    return {env_id: (env_id, {}) for env_id in ids} | varied


def _near_the_report(link: Any, observation: np.ndarray, step: int) -> int:
    """Choose so that some blocks pass and some fail. Reports do not depend on actions, so neither does this."""
    rank = link.read(observation, "ri")
    cqi = np.atleast_1d(link.read(observation, "cqi"))
    level = link.level_of_cqi[cqi[min(rank, len(cqi)) - 1]] + (-2, 0, 1, -1, 2)[step % 5]
    if step % 7 == 3:
        rank = link.ranks[step % len(link.ranks)]
    return link.action(rank, int(np.clip(level, link.levels[0], link.levels[-1])))


def _steps(env: gym.Env, seed: int) -> Iterator[dict[str, Any]]:
    observation, info = env.reset(seed=seed)
    yield info | {"action": -1, "observation": observation, "reward": 0.0}
    for step in range(env.get_wrapper_attr("scenario").episode_steps):
        action = _near_the_report(env.get_wrapper_attr("link"), observation, step)
        observation, reward, _, has_ended, info = env.step(action)
        yield info | {"action": action, "observation": observation, "reward": reward}
        if has_ended:
            return


def record(env_id: str, fields: dict[str, Any]) -> Trace:
    """Play a case's episodes, one after another."""
    steps: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        if "-Trace-" in env_id:
            fields = fields | {"trace": Path(folder) / "log.csv"}
            fields["trace"].write_text(_LOG)
        link = gym.make(env_id, **fields).get_wrapper_attr("link")
        step_slots = link.csi_period_slots if link.family == "ue" else 1
        for seed, (snr_db, n_slots) in enumerate(_SATELLITE_EPISODES if "Satellite" in env_id else _EPISODES):
            episode_fields: dict[str, Any] = {"snr_db": snr_db, "episode_steps": n_slots // step_slots}
            if "Uplink" in env_id:  # Power control sets the SNR.
                del episode_fields["snr_db"]
            if "Cell-" in env_id:  # With the users' own SNRs.
                episode_fields = {"episode_ms": n_slots * link.slot_ms}
            if "Network" in env_id:  # Here one block that rounding has turned would change all that follows.
                episode_fields = {"episode_ms": n_slots * link.slot_ms / 4, "n_ues": 6 if "Sessions" in env_id else 2}
            env = gym.make(env_id, **episode_fields, **fields)
            steps += _steps(env.unwrapped, seed)
    return {key: np.array([step[key] for step in steps]) for key in (*INTEGERS, *TOLERANCES) if key in steps[0]}


def differences(expected: Trace, found: Trace) -> Iterator[str]:
    """Name each key that differs, with the first step at which it does."""
    for key, values in expected.items():
        if values.shape != found[key].shape:
            yield f"{key} has shape {found[key].shape}, not {values.shape}"
            continue
        is_close = np.abs(np.subtract(found[key], values, dtype=float)) <= TOLERANCES.get(key, 0)
        steps = np.flatnonzero(~is_close.reshape(len(values), -1).all(axis=1))
        if len(steps):
            yield f"{key} differs in {len(steps)} of {len(values)} steps, first in step {steps[0]}"


def save(path: Path, traces: Mapping[str, Trace]) -> None:
    """Write traces by case."""
    arrays: dict[str, Any] = {}
    for name, trace in traces.items():
        packed = trace | {"observation": np.rint(trace["observation"] / _OBSERVATION_UNIT).astype(np.int16)}
        arrays |= {f"{name}/{key}": values for key, values in packed.items()}
    np.savez_compressed(path, **arrays)


def load(path: Path) -> dict[str, Trace]:
    """Read what `save` wrote."""
    traces: dict[str, Trace] = {}
    with np.load(path, allow_pickle=False) as file:
        for label, values in file.items():
            name, _, key = label.partition("/")
            traces.setdefault(name, {})[key] = values * _OBSERVATION_UNIT if key == "observation" else values
    return traces


if __name__ == "__main__":
    save(Path(sys.argv[1]), {name: record(*case) for name, case in cases().items()})
