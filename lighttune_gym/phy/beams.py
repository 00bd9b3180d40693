"""The first stage of the search of a large codebook: the beams, by the power that each brings."""

import numpy as np

from lighttune_gym._lanes import LANES
from lighttune_gym.channel.tiles import to_tiles
from lighttune_gym.nr.codebook import Codebook

SEARCH_SAMPLES = 2 * LANES  # of the band, on which precoders are compared
_GROUPS_KEPT = 16  # shared evenly among the values of i13


def thinned(responses: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return responses at SEARCH_SAMPLES frequencies or fewer: as tiles, and as complex [time, pair, sample]."""
    count = min(n_samples, SEARCH_SAMPLES)
    tiles, lanes = np.divmod((2 * np.arange(count) + 1) * n_samples // (2 * count), LANES)
    parts = responses[:, tiles, :, :, lanes]  # [sample, time, pair, 2]
    by_pair = np.ascontiguousarray(parts).view(np.complex64)[..., 0].transpose(1, 2, 0)
    return np.ascontiguousarray(to_tiles(by_pair).swapaxes(1, 2)), by_pair


def element_covariance(by_pair: np.ndarray, n_tx: int) -> np.ndarray:
    """Return [time, element, element], summed over the band, the UE's antennas and both polarisations."""
    by_element = by_pair.reshape(len(by_pair), 2, n_tx // 2, -1)
    return (by_element.conj() @ by_element.swapaxes(2, 3)).sum(axis=1)


def beam_powers(covariance: np.ndarray, beams: np.ndarray) -> np.ndarray:
    """Return [time, beam]."""
    return np.einsum("tbe,be->tb", (beams @ covariance.swapaxes(1, 2)).view(np.float32), beams.view(np.float32))


def shortlists(powers: np.ndarray, codebook: Codebook) -> np.ndarray:
    """Return the precoders [time, place] that are worth a closer look, in ascending order.

    Power alone would always put all layers on one beam, so each distance between the two beams gets its own places.
    """
    scores, kinds = powers[:, codebook.first_beams] * powers[:, codebook.second_beams], np.unique(codebook.i13)
    kept = []
    for i13 in kinds:
        groups = np.flatnonzero(codebook.i13 == i13)
        count = min(_GROUPS_KEPT // max(len(kinds), 2), len(groups))
        kept.append(groups[np.argpartition(scores[:, groups], -count, axis=1)[:, -count:]])
    n_co_phasings = len(codebook.matrices) // len(codebook.i13)
    firsts = np.sort(np.concatenate(kept, axis=1), axis=1) * n_co_phasings
    return (firsts[..., None] + np.arange(n_co_phasings)).reshape(len(powers), -1)
