"""Type I single-panel precoders (TS 38.214 5.2.2.2.1, codebook mode 1)."""

from functools import cache
from itertools import product

import numpy as np

SUBSET_BITS = {1: 1, 2: 6, 4: 8}


def _beam(index: int) -> np.ndarray:
    # N1 = 2, O1 = 4: eight beams.
    return np.array([1, np.exp(2j * np.pi * index / 8)])


def _two_ports(rank: int) -> list[tuple[list[int], np.ndarray]]:
    # Table 5.2.2.2.1-1.
    if rank == 1:
        return [([i2], np.array([[1], [1j**i2]])) for i2 in range(4)]
    return [([4 + i2], np.array([[1, 1], [1j**i2, -(1j**i2)]])) for i2 in range(2)]


def _four_ports(rank: int) -> list[tuple[list[int], np.ndarray]]:
    # Tables 5.2.2.2.1-5 to -8, in the order (i11, i13, i2). Layers take turns on two beams.
    signs = {1: [1], 2: [1, -1], 3: [1, 1, -1], 4: [1, 1, -1, -1]}[rank]
    beam_offsets = {1: [0], 2: [0, 4], 3: [4], 4: [4]}[rank]
    matrices = []
    for i11, offset, i2 in product(range(8), beam_offsets, range(4 if rank == 1 else 2)):
        beams = [(i11 + offset * (layer % 2)) % 8 for layer in range(rank)]
        columns = [np.kron([1, sign * 1j**i2], _beam(beam)) for beam, sign in zip(beams, signs, strict=True)]
        matrices.append((beams, np.stack(columns, axis=1)))
    return matrices


@cache
def precoders(n_tx: int, rank: int, subset: str | None = None) -> np.ndarray:
    """Return the allowed precoders [index, port, layer], each of total power 1.

    Args:
        subset: The standard's restriction mask, bit 0 on the right. With two ports a bit allows a matrix (0 to 3
            for rank 1, 4 and 5 for rank 2); with four it allows a beam.
    """
    entries = [([0], np.ones((1, 1)))] if n_tx == 1 else _two_ports(rank) if n_tx == 2 else _four_ports(rank)
    allowed = [matrix for bits, matrix in entries if subset is None or all(subset[-1 - bit] == "1" for bit in bits)]
    return (np.array(allowed).reshape(-1, n_tx, rank) / np.sqrt(n_tx * rank)).astype(np.complex64)
