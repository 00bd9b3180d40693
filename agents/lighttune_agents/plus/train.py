"""Trains both networks on what every action would have achieved, which the simulator can tell offline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lighttune_agents.lighttune.dense import initial_weights
from lighttune_agents.lighttune.offline import minimise, mlp
from lighttune_agents.plus import verdict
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
from lighttune_agents.plus.predictor import Predictor
from lighttune_agents.plus.recording import record, replay, simulation_for
from lighttune_agents.plus.reports import FEATURE_NAMES, N_FEATURES, statistics_for
from lighttune_agents.spec import Training
from lighttune_agents.weights import Arrays, kept_samples, save_weights
from lighttune_gym import LinkInfo, Reader

N_EPISODES = 3000
_EPISODES_A_PIECE = 100
_MOST_LEVELS = {"ue": 15, "slot": 29}
_EPOCHS = {"ue": 50, "slot": 30}
Tensors = dict[str, torch.Tensor]
# Takes a network's outputs and the forecasts that they correct; returns the means in dB, and the deviations.
_Reading = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


class Episode(NamedTuple):
    """One user's."""

    link: LinkInfo
    tape: Arrays
    is_biased: bool  # A bias in the reports is left to the ACK/NACKs.


def episodes_of(training: Training) -> list[Episode]:
    """Play the training's episodes, or read those that an interrupted one has kept."""
    numbers, episodes = range(training.steps or N_EPISODES), []
    for first in numbers[::_EPISODES_A_PIECE]:
        simulations = [simulation_for(training, number) for number in numbers[first:][:_EPISODES_A_PIECE]]

        def play(simulations: list = simulations) -> Arrays:
            return {
                f"{place} {user} {name}": array
                for place, pair in enumerate(simulations)
                for user, tape in enumerate(record(*pair))
                for name, array in tape.items()
            }

        tapes: dict[tuple[int, str], Arrays] = {}
        for key, array in kept_samples(training.folder / f"tapes-{first}.npz", play).items():
            place, user, name = key.split()
            tapes.setdefault((int(place), user), {})[name] = array
        for (index, _), tape in tapes.items():
            simulation = simulations[index][0]
            link = simulation.describe()
            link = replace(link, cell=link.cell and replace(link.cell, sizes_bits=np.zeros(0)))  # Those are large.
            episodes.append(Episode(link, tape, simulation.scenario.csi_bias_db != 0))
        training.progress(first + len(simulations), len(numbers))
    return episodes


def _labels(episode: Episode) -> Arrays:
    """Return labels [sample, rank - 1, attempt, level], and a row of the link's tables; what it lacks weighs 0."""
    link, decoded = episode.link, episode.tape["decoded"]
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


def _from_reports(episode: Episode) -> tuple[list[np.ndarray], list[np.ndarray]]:
    reports, reader, inputs, bases = statistics_for(episode.link), Reader(episode.link), [], []
    for observation, info, is_labelled in replay(episode.tape):
        if info["new_report"] or is_labelled:
            reader.take(observation, info)
            reports.enter_step(observation, info["slot"], info["new_report"])
        if info["new_report"]:
            reports.enter_report(observation, reader.report())
        if is_labelled:
            inputs.append(reports.features.copy())
            bases.append(np.multiply.outer(reports.base_db, np.indices(SHAPE[1:])[1] < SLOPE))
    return inputs, bases


def _from_filters(first: np.ndarray, episode: Episode) -> tuple[list[np.ndarray], list[np.ndarray]]:
    predictor, inputs, bases = Predictor(), [], []
    predictor.begin(episode.link, {"weights": first}, N_FEATURES)
    for observation, info, is_labelled in replay(episode.tape):
        predictor.predict(observation, info)
        if is_labelled:
            inputs.append(predictor.inputs.copy())
            bases.append(predictor.verdict.copy())
    return inputs, bases


def _samples(episodes: list[Episode], inputs_of: Callable[[Episode], tuple[list, list]]) -> Tensors:
    parts = []
    for number, episode in enumerate(episodes):
        inputs, bases = (np.array(rows, np.float32) for rows in inputs_of(episode))
        parts.append(_labels(episode) | {"inputs": inputs, "bases": bases, "episode": np.full(len(inputs), number)})
    return {name: torch.from_numpy(np.concatenate([part[name] for part in parts])) for name in parts[0]}


def _as_forecast(outputs: torch.Tensor, bases: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Do as `write_forecast`."""
    deviations_db = torch.exp(outputs[..., DEVIATION:].clamp(*LOG_DEVIATIONS))
    return bases[..., :DEVIATION] + MEAN_SCALE_DB * outputs[..., :DEVIATION], deviations_db


def _as_correction(outputs: torch.Tensor, bases: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Do as `verdict.refine`."""
    shifts, factors = outputs[..., :DEVIATION], outputs[..., DEVIATION:]
    means_db = bases[..., :DEVIATION] + verdict.MOST_SHIFT_DB * shifts / (3 + shifts.abs())
    return means_db, bases[..., DEVIATION:] * torch.exp(verdict.MOST_LOG_FACTOR * factors / (2 + factors.abs()))


def _fit(data: Tensors, reading: _Reading, width: int, epochs: int, seed: int) -> np.ndarray:
    """Minimise the cross-entropy of every level's predicted chance."""

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        inputs, bases, labels, episode = (
            data[name].index_select(0, batch) for name in ("inputs", "bases", "labels", "episode")
        )
        half_db, width_db, used, basis = (
            data[name].index_select(0, episode) for name in ("half_db", "width_db", "used", "basis")
        )
        means_db, deviations_db = reading(mlp(weights, inputs, int(np.prod(SHAPE))).reshape(-1, *SHAPE), bases)
        margins_db = torch.bmm(means_db.flatten(1, 2), basis).view_as(half_db) - half_db
        z = (margins_db * (deviations_db**2 + width_db**2).rsqrt()).clamp(-30, 30)
        # A sigmoid of this cubic is the normal CDF within 0.0002, and its tails keep a gradient.
        logits = z * (1.5976 + 0.070566 * (z * z).clamp(max=16))
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.float(), used) * labels.shape[-1]

    start = initial_weights(data["inputs"].shape[1], width, N_HIDDEN + 1, seed)
    return minimise(start, loss, len(data["labels"]), epochs=epochs, batch=384, rate=4e-3, seed=seed)


def forecast(training: Training) -> None:
    """Train `lighttune-plus` on so many episodes."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    episodes, schedule = episodes_of(training), (_EPOCHS[training.family], training.seed)

    def fit_first() -> Arrays:
        unbiased = [episode for episode in episodes if not episode.is_biased] or episodes
        return {"weights": _fit(_samples(unbiased, _from_reports), _as_forecast, WIDTH, *schedule)}

    first = kept_samples(training.folder / "first.npz", fit_first)["weights"]
    second = _fit(_samples(episodes, partial(_from_filters, first)), _as_correction, verdict.WIDTH, *schedule)
    torch.set_flush_denormal(False)
    about = training.about | {"episodes": training.steps or N_EPISODES}
    features = [*FEATURE_NAMES[training.family], *verdict.SUMMARY_NAMES]
    save_weights(training.out, {"weights": first, "refining": second}, kind=KIND, features=features, **about)
