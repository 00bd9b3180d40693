"""Trains any of the learned agents, resumably."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from lighttune_agents.extras import require
from lighttune_agents.weights import Arrays, load_weights, save_weights
from lighttune_benchmarks.console import announce_compiling, progress_bar
from lighttune_benchmarks.harness.digests import digest
from lighttune_benchmarks.harness.suite import base_of
from lighttune_gym.envs.catalogue import ENV_IDS, resolve_scenario

POLICIES = ("ppo", "dqn", "recurrent-ppo")
PREDICTORS = ("cqi-tune", "ri-cqi-tune", "backprop-tune", "mlp-se")
TRAINABLE = (*POLICIES, *PREDICTORS, "lighttune-plus")
_EPISODES_A_PIECE = 100


def _kept(path: Path, make: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        save_weights(path, make(), kind="samples")
    return load_weights(path, "samples")[0]


def train(
    name: str,
    env: str | None,
    fields: dict[str, Any],
    seed: int,
    steps: int | None,
    out: Path,
    work: Path,
    **settings: Any,
) -> Path:
    """Write an agent's weights to `out`, and return the folder under `work` that holds its checkpoints and logs."""
    if name not in TRAINABLE:
        raise ValueError(f"the agent to train must be one of {', '.join(TRAINABLE)}, got {name!r}")
    if steps is not None and steps < 1:
        raise ValueError(f"steps must be a count from 1, got {steps}")
    if not 0 <= seed < 2**31:
        raise ValueError(f"seed must be a number from 0 to {2**31 - 1}, got {seed}")
    if settings and not name.endswith("cqi-tune"):
        raise ValueError(f"only LightTune takes {', '.join(settings)}, got the agent {name!r}")
    env_id, own = base_of(env or ("LinkAdapt-TDLA30-v0" if name in PREDICTORS else "LinkAdapt-Random-v0"))
    fields = own | fields
    resolve_scenario(*ENV_IDS[env_id], fields)
    require("rl")
    announce_compiling()
    about = {"family": ENV_IDS[env_id][0], "env_id": env_id, "fields": json.loads(json.dumps(fields)), "seed": seed}
    folder = work / f"{name}-{digest([about, steps])[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False), progress_bar(f"Training {name}") as show:
            if name in POLICIES:
                from lighttune_agents.rl.train import train_policy

                train_policy(name, env_id, fields, seed, steps, out, folder, show)
            elif name in PREDICTORS:
                from lighttune_agents.lighttune.train import N_SAMPLES, collect, fit_predictor

                count = steps or N_SAMPLES
                samples = _kept(folder / "samples.npz", lambda: {"samples": collect(env_id, fields, seed, count, show)})
                show(count, count)
                fit_predictor(
                    name.removeprefix("ri-"), samples["samples"], seed, out, about | {"samples": count}, **settings
                )
            else:
                _train_plus(about, steps, out, folder, show)
    except Timeout:
        raise ValueError(f"the same training is already running in {folder}") from None
    return folder


def _train_plus(
    about: dict[str, Any], steps: int | None, out: Path, folder: Path, show: Callable[[int, int], None]
) -> None:
    from lighttune_agents.plus.train import N_EPISODES, collect, fit_forecast

    episodes = range(steps or N_EPISODES)
    gather = partial(
        collect, about["env_id"], about["fields"], about["seed"], progress=lambda done: show(done, len(episodes))
    )
    pieces = [
        _kept(folder / f"samples-{first}.npz", partial(gather, episodes[first : first + _EPISODES_A_PIECE]))
        for first in episodes[::_EPISODES_A_PIECE]
    ]
    samples = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    fit_forecast(samples, about["seed"], out, about | {"episodes": len(episodes)})
