"""Trains the network on what every action would have achieved, which the simulator can tell offline."""

from functools import partial

import numpy as np
import torch

from lighttune_agents.forward_forward.dense import initial_weights
from lighttune_agents.forward_forward.offline import minimise, mlp
from lighttune_agents.plus.forecast import (
    DEVIATION,
    KIND,
    LEAST_LOG_DEVIATION,
    MEAN_SCALE_DB,
    MOST_LOG_DEVIATION,
    N_HIDDEN,
    N_OUTPUTS,
    SHAPE,
    SLOPE,
    WIDTH,
    centred_rate,
    modulation_of,
)
from lighttune_agents.plus.recording import record, simulation_for
from lighttune_agents.plus.reports import FEATURE_NAMES
from lighttune_agents.protocol.spec import Training
from lighttune_agents.rules.records import link_record
from lighttune_agents.stored.weights import Arrays, kept_samples, save_weights
from lighttune_gym import LinkInfo

N_EPISODES = 3000
_EPISODES_A_PIECE = 100
_MOST_LEVELS = {"ue": 15, "slot": 29}
_EPOCHS = {"ue": 50, "slot": 20}
_LOG_DEVIATIONS = LEAST_LOG_DEVIATION, MOST_LOG_DEVIATION
_LEAST_CHANCE, _RARE_WEIGHT = 2e-6, 0.1
# The loss lets a block be an outlier, as when a neighbour has just started to send, so that those do not widen every
# forecast. Further outputs tell, for each rank, their chance, depth and deviation. The agent does not use them.
_N_OF_OUTLIERS = SHAPE[0] * 3
_OUTLIER_LOGIT, _OUTLIER_SCALE_DB = -3.0, 2.5  # where those outputs are 0
Tensors = dict[str, torch.Tensor]


def _samples_of(training: Training, numbers: range) -> Arrays:
    """Play some episodes, and return all their samples; each names its episode, by which the tables run."""
    parts = []
    for number in numbers:
        simulation, seed = simulation_for(training, number)
        # A bias in the reports is left to the ACK/NACKs, unless the training is for just such a link.
        if not (training.mixed and simulation.scenario.csi_bias_db) and (samples := record(simulation, seed)):
            labels = _labels(simulation.describe(), samples.pop("failed"))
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
    shape = (*SHAPE[:2], _MOST_LEVELS[link.family])
    n_levels = len(link.levels)
    labels = np.zeros((len(decoded), *shape), np.float16)  # chances to fail, of which half precision holds rare ones
    half_db = np.zeros(shape)
    width_db = np.ones(shape)
    used = np.zeros(shape)
    basis = np.zeros((DEVIATION, shape[-1]))
    for rank in link.ranks:
        has_rank = link.action_rank == rank
        part = np.s_[..., rank - 1, : decoded.shape[1], :n_levels]
        labels[part], used[part] = decoded[..., has_rank], 1
        half_db[part] = link.half_point_db[has_rank, :2].T
        width_db[part] = link.width_db[has_rank, :2].T
    for level, sent in enumerate(link_record(link)["formats"][0, link.ranks[0] - 1, :n_levels]):
        basis[modulation_of(sent["bits_per_symbol"]), level] = 1
        basis[SLOPE, level] = centred_rate(sent["code_rate"])
    tables = {"half_db": half_db, "width_db": width_db, "used": used, "basis": basis}
    return {"labels": labels} | {name: table[None].astype(np.float32) for name, table in tables.items()}


def _failures(outputs: torch.Tensor, base_db: torch.Tensor, tables: Tensors) -> torch.Tensor:
    """Return the chances to fail [sample, rank - 1, attempt, level]: those of `chance_of_passing`, with outliers."""
    main = outputs[:, :N_OUTPUTS].reshape(-1, *SHAPE)
    outliers = outputs[:, N_OUTPUTS:].reshape(-1, SHAPE[0], 1, 3)
    means_db = base_db[..., None, None] * (torch.arange(DEVIATION) < SLOPE) + MEAN_SCALE_DB * main[..., :DEVIATION]
    margins_db = torch.bmm(means_db.flatten(1, 2), tables["basis"]).view_as(tables["half_db"]) - tables["half_db"]
    variances = torch.exp(2 * main[..., DEVIATION:].clamp(*_LOG_DEVIATIONS)) + tables["width_db"] ** 2
    sizes_db = _OUTLIER_SCALE_DB * torch.exp(outliers[..., 1:].clamp(*_LOG_DEVIATIONS)) / torch.tensor([[1.0], [2.0]])
    usual = torch.special.ndtr(-margins_db * variances.rsqrt())
    outlying = torch.special.ndtr((sizes_db[..., :1] - margins_db) * (variances + sizes_db[..., 1:] ** 2).rsqrt())
    return usual + 0.5 * torch.sigmoid(outliers[..., :1] + _OUTLIER_LOGIT) * (outlying - usual)


def _fit(data: Tensors, epochs: int, seed: int) -> np.ndarray:
    """Minimise the cross-entropy of every level's predicted chance, and a proper score that minds rare failures."""

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        inputs, bases, labels, episode = (
            data[name].index_select(0, batch) for name in ("inputs", "base_db", "labels", "episode")
        )
        tables = {name: data[name].index_select(0, episode) for name in ("half_db", "width_db", "used", "basis")}
        outputs = mlp(weights, inputs, N_OUTPUTS + _N_OF_OUTLIERS)
        failures = _failures(outputs, bases, tables) * (1 - 2 * _LEAST_CHANCE) + _LEAST_CHANCE
        labels, roots = labels.float(), failures.sqrt()
        scores = torch.nn.functional.binary_cross_entropy(failures, labels, reduction="none")
        return ((scores + _RARE_WEIGHT * (labels / roots + roots)) * tables["used"]).mean() * labels.shape[-1]

    start = initial_weights(data["inputs"].shape[1], WIDTH, N_HIDDEN + 1, seed)
    return minimise(start, loss, len(data["labels"]), epochs=epochs, batch=384, rate=4e-3, seed=seed, most_norm=2.0)


def forecast(training: Training) -> None:
    """Train `lighttune-plus` on so many episodes."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    n_episodes = training.steps or N_EPISODES
    weights = _fit(_all_samples(training, n_episodes), _EPOCHS[training.family], training.seed)
    torch.set_flush_denormal(False)
    about = training.about | {"episodes": n_episodes, "features": FEATURE_NAMES[training.family]}
    save_weights(training.out, {"weights": weights}, kind=KIND, **about)
