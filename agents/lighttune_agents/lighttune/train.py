"""Collects samples on the training channel, and trains LightTune's classifier and its two rivals on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from lighttune_agents.lighttune.cqi_tune import BLER_CLASSES
from lighttune_agents.lighttune.dense import initial_weights
from lighttune_agents.lighttune.features import N_FEATURES
from lighttune_agents.lighttune.forward_forward import ForwardForward
from lighttune_agents.lighttune.offline import minimise, mlp
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.seeds import FIRST_TRAINING_SEED, SEEDS_PER_TRAINING
from lighttune_agents.weights import save_weights

N_SAMPLES = 83_200  # as in the paper's appendix
_EPISODE_PERIODS = 64


class _Collector(Selector):
    """Wanders among the candidates, staying a while near each, so that the recent BLER takes all its values."""

    samples: list[list[float]]
    _place = 0.5

    def _predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        return np.zeros(len(actions))

    def _choose(self, actions: np.ndarray, blers: np.ndarray) -> int:
        if self._random.random() < 0.1:
            self._place = self._random.random()
        own = np.flatnonzero(self._link.action_rank[actions] == self._link.action_rank[self._random.choice(actions)])
        return int(own[min(max(int(self._random.gauss(self._place, 0.2) * len(own)), 0), len(own) - 1)])

    def _learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        self.samples.append([*features.tolist(), bler])


def collect(
    env_id: str, fields: dict[str, Any], seed: int, count: int, progress: Callable[[int, int], None]
) -> np.ndarray:
    """Return [sample, the features and then the measured BLER]."""
    link = gym.make(env_id, **fields).unwrapped.link  # type: ignore[attr-defined]
    steps = _EPISODE_PERIODS * (1 if link.family == "ue" else link.csi_period_slots)
    fields = {"episode_steps": steps, **fields}
    env: Any = gym.make(env_id, **fields).unwrapped
    collector, episode = _Collector(rank_span=1), FIRST_TRAINING_SEED + seed * SEEDS_PER_TRAINING
    collector.samples = []
    while (before := len(collector.samples)) < count:
        progress(before, count)
        collector.reset(link, episode)
        (observation, info), ended = env.reset(seed=episode), False
        while not ended:
            observation, _, _, ended, info = env.step(collector.act(observation, info))
        if len(collector.samples) == before:
            raise ValueError(f"episode_steps must be enough for a period's ACK/NACKs, got {env.scenario.episode_steps}")
        episode += 1
    return np.array(collector.samples[:count], np.float32)


def fit_predictor(name: str, samples: np.ndarray, seed: int, out: Path, about: dict[str, Any], **settings: Any) -> None:
    """Train "cqi-tune", which takes `ForwardForward`'s settings, "backprop-tune" or "mlp-se", and write its weights."""
    torch.set_num_threads(1)
    if name == "cqi-tune":
        labels = np.abs(samples[:, -1:] - BLER_CLASSES).argmin(axis=1)
        is_ue = about["family"] == "ue"
        if not is_ue:
            # The gNB chooses by the best class, which leans to the commonest, BLER 0. Drawing rarer classes more
            # often, and a one-hot label, reduce that bias. The UE's throughput is better without either.
            odds = np.bincount(labels)[labels] ** -0.5
            drawn = np.random.default_rng(seed).choice(len(labels), len(labels), p=odds / odds.sum())
            samples, labels = samples[drawn], labels[drawn]
        model = ForwardForward(N_FEATURES, len(BLER_CLASSES), ordinal=is_ue, seed=seed, **settings)
        model.fit(samples[:, :-1], labels, epochs=20, seed=seed).save(out, **about)
        return
    features, blers = torch.tensor(samples[:, :-1]), torch.tensor(samples[:, -1:])

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        outputs = mlp(weights, features[batch], 1)
        return (
            mse_loss(outputs, 1 - blers[batch])
            if name == "mlp-se"
            else binary_cross_entropy_with_logits(outputs, blers[batch])
        )

    if name == "mlp-se":  # The sizes and the schedule are the paper's.
        start = initial_weights(N_FEATURES, 64, 3, seed)
        weights = minimise(start, loss, len(samples), epochs=250, restart_epochs=10, batch=2048, rate=1e-3, seed=seed)
    else:
        weights = minimise(
            initial_weights(N_FEATURES, 32, 3, seed), loss, len(samples), epochs=20, batch=256, rate=0.01, seed=seed
        )
    save_weights(out, {"weights": weights}, kind=name, **about)
