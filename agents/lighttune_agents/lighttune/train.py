"""Collects samples on the training channel, and trains LightTune's classifier and its two rivals on them."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from lighttune_agents.lighttune.cqi_tune import BLER_CLASSES
from lighttune_agents.lighttune.dense import initial_weights
from lighttune_agents.lighttune.features import FEATURE_NAMES, N_FEATURES
from lighttune_agents.lighttune.forward_forward import ForwardForward
from lighttune_agents.lighttune.offline import Loss, minimise, mlp
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.seeds import first_training_seed
from lighttune_agents.spec import Training
from lighttune_agents.weights import kept_samples, save_weights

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
    collector, episode = _Collector(rank_span=1), first_training_seed(seed)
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


def _samples(training: Training) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Return features, measured BLERs, and what the weights file records."""
    torch.set_num_threads(1)
    count = training.steps or N_SAMPLES
    samples = kept_samples(
        training.folder / "samples.npz",
        lambda: {"samples": collect(training.env_id, training.fields, training.seed, count, training.progress)},
    )["samples"]
    training.progress(count, count)
    about = training.about | {"samples": count, "features": FEATURE_NAMES[training.family]}
    return samples[:, :N_FEATURES], samples[:, N_FEATURES:], about


def classifier(training: Training, threshold: float = 1.0) -> None:
    """Train the forward-forward classifier of `cqi-tune` and `ri-cqi-tune`."""
    features, blers, about = _samples(training)
    labels, seed = np.abs(blers - BLER_CLASSES).argmin(axis=1), training.seed
    is_ue = training.family == "ue"
    if not is_ue:
        # The gNB chooses by the best class, which leans to the commonest, BLER 0. Drawing rarer classes more
        # often, and a one-hot label, reduce that bias. The UE's throughput is better without either.
        odds = np.bincount(labels)[labels] ** -0.5
        drawn = np.random.default_rng(seed).choice(len(labels), len(labels), p=odds / odds.sum())
        features, labels = features[drawn], labels[drawn]
    model = ForwardForward(N_FEATURES, len(BLER_CLASSES), ordinal=is_ue, seed=seed, threshold=threshold)
    model.fit(features, labels, epochs=20, seed=seed).save(training.out, **about)


def _regress(training: Training, kind: str, width: int, error: Loss, **schedule: Any) -> None:
    *arrays, about = _samples(training)
    features, blers = map(torch.tensor, arrays)

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        return error(mlp(weights, features[batch], 1), blers[batch])

    start = initial_weights(N_FEATURES, width, 3, training.seed)
    weights = minimise(start, loss, len(blers), seed=training.seed, **schedule)
    save_weights(training.out, {"weights": weights}, kind=kind, **about)


def bler_regressor(training: Training) -> None:
    """Train `backprop-tune`."""
    _regress(training, "backprop-tune", 32, binary_cross_entropy_with_logits, epochs=20, batch=256, rate=0.01)


def efficiency_regressor(training: Training) -> None:
    """Train `mlp-se`. The sizes and the schedule are the paper's."""

    def error(shares: torch.Tensor, blers: torch.Tensor) -> torch.Tensor:
        return mse_loss(shares, 1 - blers)

    _regress(training, "mlp-se", 64, error, epochs=250, restart_epochs=10, batch=2048, rate=1e-3)
