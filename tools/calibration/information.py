"""Computes the shipped table of BICM mutual information."""

import json
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from lighttune_gym.phy.information import BITS_PER_SYMBOL, SINR_GRID_DB


def bicm_information(sinr_db: float, bits_per_symbol: int) -> float:
    """Return the mean information of a bit of square Gray QAM, by Gauss-Hermite quadrature along one axis."""
    n_bits = bits_per_symbol // 2
    index = np.arange(2**n_bits)
    levels = 2.0 * index - index[-1]
    levels *= np.sqrt(10 ** (sinr_db / 10) / np.mean(levels**2))
    labels = ((index ^ (index >> 1))[None, :] >> np.arange(n_bits)[:, None]) & 1  # [bit, level]
    noise, weights = np.polynomial.hermite_e.hermegauss(80)
    # [sent, noise, candidate]
    log_likelihood = -0.5 * (levels[:, None, None] + noise[None, :, None] - levels[None, None, :]) ** 2
    everything = logsumexp(log_likelihood, axis=-1)
    lost_nats = [
        everything - logsumexp(log_likelihood, b=(label[:, None] == label[None, :])[:, None, :], axis=-1)
        for label in labels
    ]
    return float(1 - np.mean(np.array(lost_nats) @ weights) / weights.sum() / np.log(2))


def write_information(path: Path) -> None:
    """Write the table for every modulation."""
    curves = {bits: [round(bicm_information(db, bits), 10) for db in SINR_GRID_DB] for bits in BITS_PER_SYMBOL}
    path.write_text(json.dumps({"format_version": 1, "information_per_bit": curves}) + "\n", "utf-8")
