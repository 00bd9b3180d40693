"""Trains any of the learned agents, resumably."""

import shutil
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lighttune_agents import Training, is_built_in, names, spec_of
from lighttune_agents.stored.writing import check_file, claimed_folder, whole_file
from lighttune_benchmarks.common.console import progress_bar
from lighttune_benchmarks.common.digests import digest, file_digest, installed_version, software
from lighttune_benchmarks.suites.suite import base_of
from lighttune_gym import scenario_of
from lighttune_gym.envs.files import files_of
from lighttune_gym.hints import Fields

_MIXABLE = ("LinkAdapt-Random-v0", "LinkAdaptSlot-Random-v0", "LinkAdaptCell-FullBuffer-v0")
_CELL_LEARNERS = ("ppo", "ppo-mixed", "dqn")
_RL_AGENTS = (*_CELL_LEARNERS, "recurrent-ppo", "lolla")
_MAX_CHECKPOINTS = 100


def _trainer_digest(name: str, trainer: Any) -> list[str]:
    """Hash the learning libraries, and the package of a plugin's trainer."""
    states = [str(installed_version(package)) for package in ("torch", "stable_baselines3", "sb3_contrib")]
    if not is_built_in(name):
        package = sys.modules[getattr(trainer, "func", trainer).__module__.partition(".")[0]]
        paths = [path for folder in getattr(package, "__path__", ()) for path in Path(folder).rglob("*.py")]
        states += sorted(map(file_digest, paths or [Path(str(package.__file__))]))
    return states


def checkpoints_beside(weights: Path) -> Path:
    """Return the folder for the checkpoints of a training that writes those weights."""
    return weights.with_name(f"{weights.stem}-checkpoints")


def _checkpoints(training: Training, trainer: Callable[[Training], None]) -> list[Path]:
    """Return a finished training's. A trainer that has written none is run again for each, on its steps."""
    folder = training.checkpoint(0).parent
    if training.steps and (not any(folder.iterdir()) or any(training.folder.glob("steps-*"))):
        for share in range(1, training.n_checkpoints):
            steps = max(training.steps * share // training.n_checkpoints, 1)
            shorter = replace(
                training, steps=steps, out=training.checkpoint(steps), folder=training.folder / f"steps-{steps}"
            )
            shorter.folder.mkdir(exist_ok=True)
            if not shorter.out.exists():
                trainer(replace(shorter, n_checkpoints=0))
        shutil.copyfile(training.out, training.checkpoint(training.steps))
    return list(folder.glob("*.npz"))


def train(
    name: str,
    env: str | None,
    fields: Fields,
    seed: int,
    steps: int | None,
    out: Path,
    work: Path,
    mixed: bool = False,
    n_checkpoints: int = 0,
    **settings: Any,
) -> Path:
    """Write an agent's weights to `out`, and return the folder under `work` that holds its checkpoints and logs."""
    spec = spec_of(name) if name in names() else None
    if spec is None or spec.trainer is None:
        trainable = [other for other in names() if spec_of(other).trainer]
        raise ValueError(f"the agent to train must be one of {', '.join(trainable)}, got {name!r}")
    if steps is not None and steps < 1:
        raise ValueError(f"steps must be a count from 1, got {steps}")
    if not 0 <= seed < 2**31:
        raise ValueError(f"seed must be a number from 0 to {2**31 - 1}, got {seed}")
    if not 0 <= n_checkpoints <= _MAX_CHECKPOINTS:
        raise ValueError(f"checkpoints must be a count from 0 to {_MAX_CHECKPOINTS}, got {n_checkpoints}")
    if n_checkpoints and not (steps or name in _RL_AGENTS):
        raise ValueError(f"{name} is trained anew for each of its checkpoints, so they need --steps, got none")
    env_id, env_fields = base_of(env or spec.training_env)
    fields = env_fields | fields
    _, family = scenario_of(env_id, **fields)
    mixed = mixed or (name in ("ppo-mixed", "lolla", "lighttune") and env_id in _MIXABLE)
    if mixed and env_id not in _MIXABLE:
        raise ValueError(f"--mixed draws its links over one of {', '.join(_MIXABLE)}, got env {env_id!r}")
    if family == "cell" and is_built_in(name) and name not in _CELL_LEARNERS:
        raise ValueError(f"{name} trains on a single link, and then also plays in cells; got env {env_id!r}")
    # Samples and checkpoints are found again only by a training that would make the same ones.
    files = {name: file_digest(path) for name, path in files_of(fields).items()}
    origin = [env_id, fields | files, seed, steps, mixed, software(), _trainer_digest(name, spec.trainer)]
    origin += [n_checkpoints, settings] if n_checkpoints else []
    folder = work / f"{name}-{digest(origin)[:8]}"
    command = digest([env_id, fields | files, seed, steps, mixed, settings])

    def receipt(weights: Path) -> str:
        """Name the empty file by which the same command knows what it has written."""
        return f"wrote-{digest([command, file_digest(weights)])}"

    def is_own(path: Path) -> bool:
        return any(work.glob(f"{name}-*/{receipt(path)}"))

    check_file(out, is_own, f"weights that this command has written with {work} as its folder")
    with (
        claimed_folder(checkpoints_beside(out), f"the checkpoints of training {command}")
        if n_checkpoints
        else nullcontext() as kept,
        claimed_folder(folder, "a training"),
        progress_bar(f"Training {name}") as show,
    ):
        training = Training(
            env_id=env_id,
            family=family,
            fields=fields,
            seed=seed,
            steps=steps,
            out=folder / "weights.npz",
            folder=folder,
            progress=show,
            mixed=mixed,
            n_checkpoints=n_checkpoints,
        )
        spec.trainer(training, **settings)
        if kept:
            with kept.writing() as stage:
                for path in _checkpoints(training, partial(spec.trainer, **settings)):
                    shutil.copyfile(path, stage / path.name)
        (folder / receipt(training.out)).touch()
        with whole_file(out) as unfinished:
            shutil.copyfile(training.out, unfinished)
    return folder
