"""Trains the forecast on what every action would have achieved, which the simulator can tell offline."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lighttune_agents.lighttune.dense import initial_weights
from lighttune_agents.lighttune.offline import minimise, mlp
from lighttune_agents.plus.forecast import (
    DEVIATION,
    KIND,
    LOG_DEVIATIONS,
    MEAN_SCALE_DB,
    N_HIDDEN,
    SHAPE,
    WIDTH,
    action_table,
)
from lighttune_agents.plus.reports import FEATURE_NAMES, N_FEATURES, statistics_for
from lighttune_agents.seeds import first_training_seed
from lighttune_agents.spec import Training
from lighttune_agents.weights import Arrays, kept_samples, save_weights
from lighttune_gym import Reader

N_EPISODES = 3000
_EPISODES_A_PIECE = 100


def _variation(family: str, rng: np.random.Generator) -> dict[str, Any]:
    """Draw what `Random` does not: other report periods, antennas and changes. Bias is left to the ACK/NACKs."""
    period_ms = float(rng.choice([10, 10, 20, 40, 80, 80] if family == "ue" else [5, 10, 10, 10, 10, 20]))
    periods = int(rng.choice([30, 100]))
    fields: dict[str, Any] = {"csi_period_ms": period_ms, "csi_bias_db": 0.0}
    kind = rng.random()
    if kind < 0.1:
        fields |= {"switches": 1}
    elif kind < 0.25:
        fields |= {"path_loss_swing_db": 15.0, "shadowing_db": 4.0, "blockages": int(periods > 50)}
    elif kind < 0.4:
        fields |= {
            "n_tx": int(rng.choice([1, 2, 4])),
            "n_rx": int(rng.choice([1, 2])),
            "n_prb": int(rng.choice([24, 52, 106])),
        }
        if family == "slot" and kind < 0.3:
            period_ms, periods = 0.5, 1000
            fields |= {"csi_period_ms": period_ms, "csi_delay_slots": 1, "csi_quantized": False}
    return fields | {"episode_steps": periods if family == "ue" else int(periods * period_ms * 2)}


def _samples(env: Any, seed: int) -> Arrays:
    link, (observation, info) = env.link, env.reset(seed=seed)
    foresight, reports, reader = env.simulation.hindsight().foresight(), statistics_for(link), Reader(link)
    features, bases_db, decoded = [], [], []
    for step in range(env.scenario.episode_steps):
        reader.take(observation, info)
        if reader.has_new_report:
            reports.enter_report(observation, reader.report())
        if link.family == "slot" and step % 11:  # Neighbouring slots are nearly alike.
            foresight.skip_step()
        else:
            reports.enter_step(observation)
            features.append(reports.features.copy())
            bases_db.append(reports.base_db.copy())
            decoded.append(foresight.next_step()[:2])
        observation, *_, info = env.step(0)

    # [sample, rank - 1, attempt, level]; what the link lacks gets no weight.
    shape = len(features), 4, 2, len(link.levels)
    labels, margins_db, widths_db, used = np.zeros(shape), np.zeros(shape), np.ones(shape), np.zeros(shape)
    for rank in link.ranks:
        own = link.action_rank == rank
        part = np.s_[:, rank - 1, : len(decoded[0])]
        labels[part], widths_db[part], used[part] = np.array(decoded)[..., own], link.width_db[own, :2].T, 1
        margins_db[part] = np.array(bases_db)[:, rank - 1, None, None] - link.half_point_db[own, :2].T
    arrays = {
        "labels": labels,
        "margins_db": margins_db,
        "widths_db": widths_db,
        "used": used[..., :1],
        "features": features,
    }
    levels = action_table(link, 1)[: len(link.levels)]
    arrays["basis"] = np.vstack([np.eye(4)[:, levels["modulation"]], levels["rate"]])[None]  # the same in every episode
    return {name: np.asarray(array, np.float16) for name, array in arrays.items()}


def collect(env_id: str, fields: dict[str, Any], seed: int, episodes: range, progress: Callable[[int], None]) -> Arrays:
    """Return the samples of the episodes with these numbers. Only `Random` is varied further."""
    spec, parts = gym.spec(env_id).kwargs, []
    for episode in episodes:
        episode_seed = first_training_seed(seed) + episode
        varied = _variation(spec["family"], np.random.default_rng(episode_seed))
        if spec["preset"] != "Random":
            varied = {"episode_steps": 60 if spec["family"] == "ue" else 1200}
        parts.append(_samples(gym.make(env_id, **varied | fields).unwrapped, episode_seed))
        progress(episode + 1)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def fit_forecast(samples: Arrays, seed: int, out: Path, about: dict[str, Any]) -> None:
    """Minimise the cross-entropy of every level's predicted chance, and write the weights."""
    torch.set_num_threads(1)
    data = {name: torch.from_numpy(array) for name, array in samples.items()}

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        features, labels, margins_db, widths_db, used = (
            data[name][batch].float() for name in ("features", "labels", "margins_db", "widths_db", "used")
        )
        outputs = mlp(weights, features, int(np.prod(SHAPE))).reshape(-1, *SHAPE)
        variance = torch.exp(2 * outputs[..., DEVIATION:].clamp(*LOG_DEVIATIONS)) + widths_db**2
        z = (
            (margins_db + MEAN_SCALE_DB * outputs[..., :DEVIATION] @ data["basis"][0].float()) * variance.rsqrt()
        ).clamp(-30, 30)
        # A sigmoid of this cubic is the normal CDF within 0.0002, and its tails keep a gradient.
        logits = z * (1.5976 + 0.070566 * (z * z).clamp(max=16))
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, used) * labels.shape[-1]

    start = initial_weights(N_FEATURES, WIDTH, N_HIDDEN + 1, seed)
    weights = minimise(start, loss, len(data["labels"]), epochs=30, batch=256, rate=4e-3, seed=seed)
    save_weights(out, {"weights": weights}, kind=KIND, **about)


def forecast(training: Training) -> None:
    """Train `lighttune-plus` on so many episodes."""
    episodes = range(training.steps or N_EPISODES)

    def progress(done: int) -> None:
        training.progress(done, len(episodes))

    gather = partial(collect, training.env_id, training.fields, training.seed, progress=progress)
    pieces = [
        kept_samples(training.folder / f"samples-{first}.npz", partial(gather, episodes[first:][:_EPISODES_A_PIECE]))
        for first in episodes[::_EPISODES_A_PIECE]
    ]
    samples = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    about = training.about | {"episodes": len(episodes), "features": FEATURE_NAMES[training.family]}
    fit_forecast(samples, training.seed, training.out, about)
