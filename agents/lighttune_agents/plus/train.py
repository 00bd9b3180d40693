"""Trains the network on what every action would have achieved, which the simulator can tell offline."""

from functools import partial

import numpy as np
import torch

from lighttune_agents.forward_forward.dense import initial_weights
from lighttune_agents.forward_forward.offline import minimise, mlp
from lighttune_agents.plus.forecast import (
    DEVIATION,
    KIND,
    LOG_DEVIATIONS,
    MEAN_SCALE_DB,
    N_HIDDEN,
    SHAPE,
    SLOPE,
    WIDTH,
    action_table,
)
from lighttune_agents.plus.recording import record, simulation_for
from lighttune_agents.plus.reports import FEATURE_NAMES
from lighttune_agents.protocol.spec import Training
from lighttune_agents.stored.weights import Arrays, kept_samples, save_weights
from lighttune_gym import LinkInfo

N_EPISODES = 3000
_EPISODES_A_PIECE = 100
_MOST_LEVELS = {"ue": 15, "slot": 29}
_EPOCHS = {"ue": 50, "slot": 30}
Tensors = dict[str, torch.Tensor]


def _samples_of(training: Training, numbers: range) -> Arrays:
    """Play some episodes, and return all their samples; each names its episode, by which the tables run."""
    parts = []
    for number in numbers:
        simulation, seed = simulation_for(training, number)
        # A bias in the reports is left to the ACK/NACKs, unless the training is for just such a link.
        if not (training.mixed and simulation.scenario.csi_bias_db) and (samples := record(simulation, seed)):
            labels = _labels(simulation.describe(), samples.pop("decoded"))
            parts.append(samples | labels | {"n_samples": np.array([len(samples["inputs"])])})
    return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}


def _all_samples(training: Training, n_episodes: int) -> Tensors:
    """Play the training's episodes, or read those that an interrupted one has kept."""
    pieces = []
    for first in range(0, n_episodes, _EPISODES_A_PIECE):
        numbers = range(first, min(first + _EPISODES_A_PIECE, n_episodes))
        pieces.append(kept_samples(training.folder / f"samples-{first}.npz", partial(_samples_of, training, numbers)))
        training.progress(numbers.stop, n_episodes)
    if not (pieces := [piece for piece in pieces if piece]):
        raise ValueError(f"steps must be enough episodes for one to have samples, got {n_episodes}")
    data = {name: torch.from_numpy(np.concatenate([piece[name] for piece in pieces])) for name in pieces[0]}
    return data | {"episode": torch.repeat_interleave(data["n_samples"]), "base_db": data["base_db"].float()}


def _labels(link: LinkInfo, decoded: np.ndarray) -> Arrays:
    """Return labels [sample, rank - 1, attempt, level], and a row of the link's tables; what it lacks weighs 0."""
    shape, n_levels = (*SHAPE[:2], _MOST_LEVELS[link.family]), len(link.levels)
    labels = np.zeros((len(decoded), *shape), np.float16)
    half_db, width_db, used, basis = np.zeros(shape), np.ones(shape), np.zeros(shape), np.zeros((DEVIATION, shape[-1]))
    for rank in link.ranks:
        own, part = link.action_rank == rank, np.s_[..., rank - 1, : decoded.shape[1], :n_levels]
        labels[part], used[part] = decoded[..., own], 1
        half_db[part], width_db[part] = link.half_point_db[own, :2].T, link.width_db[own, :2].T
    levels = action_table(link, 1)[:n_levels]
    basis[:, :n_levels] = np.vstack([np.eye(SLOPE)[:, levels["modulation"]], levels["rate"]])
    tables = {"half_db": half_db, "width_db": width_db, "used": used, "basis": basis}
    return {"labels": labels} | {name: table[None].astype(np.float32) for name, table in tables.items()}


def _as_forecast(outputs: torch.Tensor, base_db: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Do as `write_forecast`; return the means and the deviations."""
    bases_db = base_db[..., None, None] * (torch.arange(DEVIATION) < SLOPE)
    return bases_db + MEAN_SCALE_DB * outputs[..., :DEVIATION], torch.exp(
        outputs[..., DEVIATION:].clamp(*LOG_DEVIATIONS)
    )


def _fit(data: Tensors, epochs: int, seed: int) -> np.ndarray:
    """Minimise the cross-entropy of every level's predicted chance."""

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        inputs, bases, labels, episode = (
            data[name].index_select(0, batch) for name in ("inputs", "base_db", "labels", "episode")
        )
        half_db, width_db, used, basis = (
            data[name].index_select(0, episode) for name in ("half_db", "width_db", "used", "basis")
        )
        means_db, deviations_db = _as_forecast(mlp(weights, inputs, int(np.prod(SHAPE))).reshape(-1, *SHAPE), bases)
        margins_db = torch.bmm(means_db.flatten(1, 2), basis).view_as(half_db) - half_db
        z = (margins_db * (deviations_db**2 + width_db**2).rsqrt()).clamp(-30, 30)
        # A sigmoid of this cubic is the normal CDF within 0.0002, and its tails keep a gradient.
        logits = z * (1.5976 + 0.070566 * (z * z).clamp(max=16))
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.float(), used) * labels.shape[-1]

    start = initial_weights(data["inputs"].shape[1], WIDTH, N_HIDDEN + 1, seed)
    return minimise(start, loss, len(data["labels"]), epochs=epochs, batch=384, rate=4e-3, seed=seed)


def forecast(training: Training) -> None:
    """Train `lighttune-plus` on so many episodes."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    n_episodes = training.steps or N_EPISODES
    weights = _fit(_all_samples(training, n_episodes), _EPOCHS[training.family], training.seed)
    torch.set_flush_denormal(False)
    about = training.about | {"episodes": n_episodes, "features": FEATURE_NAMES[training.family]}
    save_weights(training.out, {"weights": weights}, kind=KIND, **about)
