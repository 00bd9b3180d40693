"""Finds the links that would have given a log's statistics, by a sequential synthetic likelihood.

Each round simulates some links. Small networks learn from all rounds what statistics a link gives, and their errors on
the latest round tell how far a stretch may lie from that. The next round's links are drawn from the posterior that
follows. Early on the errors are large, so the search narrows only as fast as the networks can be trusted.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import emcee
import numpy as np
from joblib import Parallel, delayed
from scipy.stats import qmc
from sklearn.covariance import ledoit_wolf
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from lighttune_benchmarks.twin.unknowns import Space

Simulate = Callable[[np.ndarray], np.ndarray]  # from points [link, unknown] to summaries [link, statistic]
_N_NETWORKS = 4  # Each leaves out its own share of the latest round.
_N_WALKERS, _N_MOVES = 128, 250
_TAIL_DEGREES = 4  # of Student's distribution
_OWN_VARIANCE = 0.15  # of each statistic, beyond what it shares with others. Real logs keep their ties less strictly.
_LEAST_DEVIATION = 0.01  # of any statistic
# The mean of several stretches varies less than one does, but the networks' own errors do not shrink with it.
_MOST_SHARPNESS = 3
_CLIP = 6.0  # deviations, beyond which it does not matter how far off a link's statistic is


class Emulator(NamedTuple):
    """Tells how far a link's statistics lie from the log's, and so how likely the link is."""

    networks: list[MLPRegressor]
    offset: np.ndarray
    whitening: np.ndarray

    def log_likelihoods(self, features: np.ndarray, sharpness: float) -> np.ndarray:
        """Return each link's. Each statistic has a heavy tail of its own, so one that no link meets does no harm."""
        differences = np.mean([_predicted(network, features) for network in self.networks], axis=0) + self.offset
        squares = sharpness * np.square(differences @ self.whitening)
        return -(_TAIL_DEGREES + 1) / 2 * np.log1p(squares / _TAIL_DEGREES).sum(axis=1)


def _predicted(network: MLPRegressor, features: np.ndarray) -> np.ndarray:
    """Do as its `predict`, without the checks that would take longer than the network."""
    for weights, biases in zip(network.coefs_[:-1], network.intercepts_, strict=False):
        features = np.maximum(features @ weights + biases, 0)
    return features @ network.coefs_[-1] + network.intercepts_[-1]


def _trained(features: np.ndarray, targets: np.ndarray, seed: int) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=(96, 96), alpha=0.3, batch_size=64, learning_rate_init=4e-3, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.set_params(max_iter=60, tol=0).fit(features.astype(np.float32), targets.astype(np.float32))


def _emulator(features: np.ndarray, differences: np.ndarray, n_latest: int, parallel: Parallel) -> Emulator:
    """Fit it to the differences from the log."""
    scales = np.maximum(differences[-n_latest:].std(axis=0), _LEAST_DEVIATION)
    targets = _CLIP * np.arcsinh(differences / scales / _CLIP)
    folds = np.r_[np.full(len(features) - n_latest, -1), np.arange(n_latest) % _N_NETWORKS]
    networks = list(
        parallel(
            delayed(_trained)(features[folds != fold], targets[folds != fold], fold) for fold in range(_N_NETWORKS)
        )
    )
    errors = np.concatenate(
        [targets[folds == fold] - _predicted(network, features[folds == fold]) for fold, network in enumerate(networks)]
    )
    deviations = np.maximum(errors.std(axis=0), _LEAST_DEVIATION / scales)
    correlations, _ = ledoit_wolf(errors / deviations)
    variances, axes = np.linalg.eigh(correlations)
    whitening = axes / np.sqrt(variances + _OWN_VARIANCE) @ axes.T / deviations[:, None]
    return Emulator(networks, errors.mean(axis=0), whitening)


def _drawn(
    space: Space, emulator: Emulator, tried: np.ndarray, n_links: int, sharpness: float, seed: int
) -> np.ndarray:
    """Return points of the posterior. The walkers start from the best that were tried, and from the prior."""
    rng = np.random.default_rng(seed)

    def log_posterior(points: np.ndarray) -> np.ndarray:
        log_likelihoods = emulator.log_likelihoods(space.features(points.clip(0, 1)), sharpness)
        return np.where(((points < 0) | (points > 1)).any(axis=1), -np.inf, log_likelihoods)

    def with_one_redrawn(points: np.ndarray, state: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        is_redrawn = state.rand(*points.shape) < 1.5 / points.shape[1]
        return np.where(is_redrawn, state.rand(*points.shape), points), np.zeros(len(points))

    starts = np.r_[tried, rng.random((4 * len(tried), tried.shape[1]))]
    starts = starts[np.argsort(-log_posterior(starts))[:_N_WALKERS]]
    moves = [(emcee.moves.DEMove(gamma0=0.15), 0.6), (emcee.moves.MHMove(with_one_redrawn), 0.4)]
    sampler = emcee.EnsembleSampler(_N_WALKERS, tried.shape[1], log_posterior, moves=moves, vectorize=True)
    start = emcee.State(starts, random_state=np.random.RandomState(seed).get_state())
    sampler.run_mcmc(start, _N_MOVES, skip_initial_state_check=True)
    points = sampler.get_chain(discard=_N_MOVES // 2, thin=20, flat=True)
    return rng.permutation(points)[:n_links]


def infer(
    space: Space, observed: np.ndarray, n_stretches: int, simulate: Simulate, rounds: Sequence[int], parallel: Parallel
) -> np.ndarray:
    """Return points of the posterior, as many as the last of the rounds asks for. The others are simulated.

    Args:
        observed: The mean statistics of so many stretches of the log.
    """
    points = qmc.LatinHypercube(len(space.unknowns), rng=0).random(rounds[0])
    tried, differences = points[:0], np.zeros((0, len(observed)))
    for number, n_next in enumerate(rounds[1:]):
        tried = np.r_[tried, points]
        differences = np.r_[differences, simulate(points) - observed]
        emulator = _emulator(space.features(tried), differences, len(points), parallel)
        is_late = number + 3 >= len(rounds)
        points = _drawn(space, emulator, tried, n_next, min(n_stretches, _MOST_SHARPNESS) if is_late else 1, number)
    return points
