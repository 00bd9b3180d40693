"""Trains PPO, DQN or recurrent PPO with Stable-Baselines3, resumably, and exports plain arrays."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecMonitor

from lighttune_agents.rl.policy import KIND
from lighttune_agents.rl.shaping import Shaped
from lighttune_agents.rl.vec_env import NativeVecEnv
from lighttune_agents.seeds import first_training_seed
from lighttune_agents.spec import Training
from lighttune_agents.weights import feature_names, save_weights

_CHECKPOINT_S = 20


class _Plan(NamedTuple):
    n_links: int
    links_per_channel: int
    episode_steps: int  # short, so that training meets many channels
    rollout_steps: int
    batch: int
    steps: dict[str, int]


_PLANS = {
    "ue": _Plan(512, 8, 32, 16, 1024, {"ppo": 1_200_000, "dqn": 1_000_000, "recurrent-ppo": 800_000}),
    "slot": _Plan(1024, 8, 600, 32, 4096, {"ppo": 12_000_000, "dqn": 8_000_000, "recurrent-ppo": 5_000_000}),
}


class _LinkwiseDqn(DQN):
    """Explores on each link by itself; DQN's own rule makes all links explore in the same step."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        actions, _ = super().predict(observation, deterministic=True)
        if not deterministic:
            random = np.random.randint(self.action_space.n, size=actions.shape)  # type: ignore[attr-defined]
            actions = np.where(np.random.rand(*actions.shape) < self.exploration_rate, random, actions)
        return actions, state


def build_model(algorithm: str, env_id: str, fields: dict[str, Any], seed: int) -> tuple[Any, Shaped]:
    """Return an untrained model and its task. Credit is undelayed, so the discount is 0."""
    plan = _PLANS[gym.spec(env_id).kwargs["family"]]
    fields = {"episode_steps": plan.episode_steps, "undelayed_reward": True} | fields
    links: Any = gym.make_vec(env_id, plan.n_links, links_per_channel=plan.links_per_channel, **fields)
    task = Shaped(VecMonitor(NativeVecEnv(links)), links.link, plan.links_per_channel)
    common: dict[str, Any] = {"gamma": 0.0, "batch_size": plan.batch, "seed": seed, "device": "cpu"}
    model: Any
    if algorithm == "dqn":
        model = _LinkwiseDqn(
            "MlpPolicy",
            task,
            learning_rate=LinearSchedule(2e-3, 2e-5, 1),
            buffer_size=1_000_000,
            learning_starts=0,
            train_freq=plan.rollout_steps // 4,
            gradient_steps=plan.n_links * plan.rollout_steps // plan.batch,
            exploration_fraction=0.3,
            exploration_final_eps=0.15,
            policy_kwargs={"net_arch": [96, 96]},
            **common,
        )
        return model, task
    common |= {"learning_rate": LinearSchedule(2e-3, 5e-5, 1), "n_steps": plan.rollout_steps, "n_epochs": 3}
    common |= {"ent_coef": 0.02, "gae_lambda": 0.0}
    if algorithm == "ppo":
        return PPO("MlpPolicy", task, policy_kwargs={"net_arch": {"pi": [96, 96], "vf": [32]}}, **common), task
    sizes = {"lstm_hidden_size": 64, "enable_critic_lstm": False, "net_arch": {"pi": [64], "vf": [32]}}
    return RecurrentPPO("MlpLstmPolicy", task, policy_kwargs=sizes, **common), task


def export(model: Any, task: Shaped, path: Path, **about: Any) -> None:
    """Write the greedy policy as plain arrays."""
    policy, is_dqn = model.policy, isinstance(model, DQN)
    modules = policy.q_net.q_net if is_dqn else [*policy.mlp_extractor.policy_net, policy.action_net]
    layers = [module for module in modules if isinstance(module, torch.nn.Linear)]
    tensors = {
        f"{name}_{index}": getattr(layer, name) for index, layer in enumerate(layers) for name in ("weight", "bias")
    }
    if lstm := getattr(policy, "lstm_actor", None):
        tensors["lstm_weight"] = torch.cat([lstm.weight_ih_l0, lstm.weight_hh_l0], dim=1)
        tensors["lstm_bias"] = lstm.bias_ih_l0 + lstm.bias_hh_l0
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    link = task.get_attr("link", 0)[0]
    save_weights(
        path,
        arrays | {"mean": task.mean, "whitening": task.whitening},
        kind=KIND,
        family=link.family,
        features=feature_names(link.fields),
        n_layers=len(layers),
        activation="relu" if is_dqn else "tanh",
        level_offsets=task.level_offsets,
        rank_offsets=task.rank_offsets,
        **about,
    )


class _Reporter(BaseCallback):
    def __init__(self, report: Callable[[int], None]) -> None:
        super().__init__()
        self._report = report

    def _on_rollout_start(self) -> None:
        self._report(self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True


def train_policy(algorithm: str, training: Training) -> None:
    """Train for so many env steps, from the checkpoint in the training's folder. TensorBoard logs go there too."""
    torch.set_num_threads(1)
    env_id, fields, seed, work = training.env_id, training.fields, training.seed, training.folder
    plan = _PLANS[training.family]
    total, checkpoint = training.steps or plan.steps[algorithm], work / "checkpoint.pt"
    model, task = build_model(algorithm, env_id, fields, seed)
    first_seed = first_training_seed(seed)
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.set_parameters(saved["parameters"])
        model.num_timesteps, task.mean, task.whitening = (
            saved["steps"],
            saved["mean"].numpy(),
            saved["whitening"].numpy(),
        )
    else:
        task.seed(first_seed)
        task.fit_whitening(min(plan.episode_steps // 2, max(total // plan.n_links // 4, 2)), seed)
    task.seed(first_seed + plan.n_links + model.num_timesteps)
    saved_at = time.monotonic()

    def save() -> None:
        state = {"parameters": model.get_parameters(), "steps": model.num_timesteps}
        state |= {"mean": torch.tensor(task.mean), "whitening": torch.tensor(task.whitening)}
        torch.save(state, work / "checkpoint.partial")
        (work / "checkpoint.partial").replace(checkpoint)

    def report(done: int) -> None:
        nonlocal saved_at
        training.progress(done, total)
        if time.monotonic() - saved_at > _CHECKPOINT_S:
            save()
            saved_at = time.monotonic()

    model.set_logger(configure(str(work / "tensorboard"), ["tensorboard"]))
    log_interval = plan.n_links if algorithm == "dqn" else 1  # DQN counts episodes, and PPO rollouts.
    model.learn(max(total - model.num_timesteps, 0), _Reporter(report), log_interval, reset_num_timesteps=False)
    model.logger.close()
    save()
    export(model, task, training.out, algorithm=algorithm, env_id=env_id, seed=seed, steps=model.num_timesteps)


ppo, dqn, recurrent_ppo = (partial(train_policy, algorithm) for algorithm in ("ppo", "dqn", "recurrent-ppo"))
