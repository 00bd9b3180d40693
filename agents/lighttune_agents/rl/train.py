"""Trains PPO, DQN, recurrent PPO or LOLLA with Stable-Baselines3, resumably, and exports plain arrays."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import LinearSchedule

from lighttune_agents.protocol.spec import Training
from lighttune_agents.rl import lolla
from lighttune_agents.rl.dqn import ConstrainedDqn
from lighttune_agents.rl.mixed import Grants, Links, MixedLinks, SinrOffsets
from lighttune_agents.rl.recipe import SIZES, ppo_settings, save_policy, unfitted_env
from lighttune_agents.rl.shaping import Shaped
from lighttune_agents.stored.writing import whole_file
from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.seeds import first_training_seed

_CHECKPOINT_S = 20
_STEPS = {
    "ue": {"ppo": 1_200_000, "dqn": 1_000_000, "recurrent-ppo": 800_000},
    "slot": {"ppo": 12_000_000, "dqn": 8_000_000, "recurrent-ppo": 5_000_000, "lolla": 6_000_000},
    "cell": {"ppo": 20_000_000, "dqn": 8_000_000},
}


def _model_for(algorithm: str, task: Shaped, seed: int) -> Any:
    settings: Any = ppo_settings(task) | {"seed": seed}
    if algorithm == "ppo":
        return PPO("MlpPolicy", task, **settings)
    if algorithm == "lolla":  # A Gaussian's entropy has no bound, and one output needs few neurons.
        return PPO("MlpPolicy", task, **settings | {"ent_coef": 0.0, "policy_kwargs": {"net_arch": [32, 32]}})
    if algorithm == "recurrent-ppo":
        sizes = {"lstm_hidden_size": 64, "enable_critic_lstm": False, "net_arch": {"pi": [64], "vf": [32]}}
        return RecurrentPPO("MlpLstmPolicy", task, **settings | {"policy_kwargs": sizes})
    return ConstrainedDqn(
        "MlpPolicy",
        task,
        learning_rate=LinearSchedule(2e-3, 2e-5, 1),
        buffer_size=1_000_000,
        learning_starts=0,
        train_freq=settings["n_steps"] // 4,
        gradient_steps=task.num_envs * settings["n_steps"] // settings["batch_size"],
        exploration_fraction=0.3,
        exploration_final_eps=0.15,
        policy_kwargs={"net_arch": [96, 96]},
        **{name: settings[name] for name in ("gamma", "batch_size", "seed", "device")},
    )


def _task_for(algorithm: str, training: Training, bler_ceiling: float | None) -> Shaped:
    kind = SinrOffsets if algorithm == "lolla" else Grants if training.family == "cell" else Links
    if kind is Links and not training.mixed:
        task: Any = unfitted_env(training.env_id, training.fields, bler_ceiling)
        task.venv.passes_infos = False
        return task
    sizes = SIZES[training.family]
    links = MixedLinks(kind, training, sizes.n_links, sizes.links_per_channel, sizes.episode_steps)
    return Shaped(links, links.link, sizes.links_per_channel, is_mixed=True, bler_ceiling=bler_ceiling)


class _Reporter(BaseCallback):
    def __init__(self, report: Callable[[int], None]) -> None:
        super().__init__()
        self._report = report

    def _on_rollout_start(self) -> None:
        self._report(self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True


def train_policy(algorithm: str, training: Training, bler_ceiling: float | None = None, **about: Any) -> None:
    """Train for so many env steps, from the checkpoint in the training's folder. TensorBoard logs go there too."""
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    seed = training.seed
    work = training.folder
    plan = SIZES[training.family]
    task = _task_for(algorithm, training, bler_ceiling)
    total = training.steps or _STEPS[training.family][algorithm]
    checkpoint = work / f"checkpoint{bler_ceiling or ''}.pt"
    model = _model_for(algorithm, task, seed)
    first_seed = first_training_seed(seed)
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.set_parameters(saved["parameters"])
        model.num_timesteps = saved["steps"]
        task.mean = saved["mean"].numpy()
        task.whitening = saved["whitening"].numpy()
        if task.constraint:
            task.constraint.log_price = saved["log_price"]
    else:
        task.seed(first_seed)
        task.fit_whitening(min(plan.episode_steps // 2, max(total // plan.n_links // 4, 2)), seed)
    task.seed(first_seed + plan.n_links + model.num_timesteps)
    saved_at = time.monotonic()

    def save() -> None:
        state = {"parameters": model.get_parameters(), "steps": model.num_timesteps}
        state |= {"mean": torch.tensor(task.mean), "whitening": torch.tensor(task.whitening)}
        state["log_price"] = task.constraint.log_price if task.constraint else 0.0
        with whole_file(checkpoint) as partial_path:
            torch.save(state, partial_path)

    def write(path: Path) -> None:
        origin = {"algorithm": algorithm, "env_id": training.env_id, "seed": seed, "bler_ceiling": bler_ceiling}
        save_policy(model, path, steps=model.num_timesteps, **origin, **about)

    def count_due(done: int) -> int:
        return min(done * training.n_checkpoints // total, training.n_checkpoints)

    n_kept = count_due(model.num_timesteps)

    def report(done: int) -> None:
        nonlocal saved_at, n_kept
        training.progress(done, total)
        if count_due(done) > n_kept:
            n_kept = count_due(done)
            write(training.checkpoint(done))
        if time.monotonic() - saved_at > _CHECKPOINT_S:
            save()
            saved_at = time.monotonic()

    model.set_logger(configure(str(work / "tensorboard"), ["tensorboard"]))
    log_interval = plan.n_links if algorithm == "dqn" else 1  # DQN counts episodes, and PPO rollouts.
    model.learn(max(total - model.num_timesteps, 0), _Reporter(report), log_interval, reset_num_timesteps=False)
    model.logger.close()
    save()
    write(training.out)
    if training.n_checkpoints:
        write(training.checkpoint(model.num_timesteps))


def offset_policy(training: Training, bler_ceiling: float = USUAL_CEILING) -> None:
    """Train LOLLA, which always has a constraint."""
    if training.family != "slot":
        raise ValueError(f"lolla is a gNB, and needs a LinkAdaptSlot env, got {training.env_id!r}")
    train_policy("lolla", training, bler_ceiling, kind=lolla.KIND, features=lolla.TELEMETRY)


ppo, dqn, recurrent_ppo = (partial(train_policy, algorithm) for algorithm in ("ppo", "dqn", "recurrent-ppo"))
