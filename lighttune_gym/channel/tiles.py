"""How kernels hold values along the band: a *tile* is LANES neighbouring frequency samples."""

import numpy as np

from lighttune_gym.kernels._lanes import LANES, empty_lanes


def count_tiles(n_samples: int) -> int:
    """Return how many tiles hold so many samples."""
    return -(-n_samples // LANES)


def to_tiles(values: np.ndarray) -> np.ndarray:
    """Lay complex [..., sample] out as [..., tile, 2, LANES], padded with zeros."""
    *outer, n_samples = values.shape
    padded = np.zeros((*outer, count_tiles(n_samples), LANES), np.complex64)
    padded.reshape(*outer, padded.shape[-2] * LANES)[..., :n_samples] = values
    tiles = empty_lanes(*padded.shape[:-1], 2)
    tiles[..., 0, :], tiles[..., 1, :] = padded.real, padded.imag
    return tiles


def from_tiles(tiles: np.ndarray, n_samples: int) -> np.ndarray:
    """Invert `to_tiles`."""
    values = tiles[..., 0, :] + 1j * tiles[..., 1, :]
    return values.reshape(*values.shape[:-2], -1)[..., :n_samples]
