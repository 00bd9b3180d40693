"""Transport block sizes, code block segmentation and the LDPC circular buffer (TS 38.214, TS 38.212)."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lighttune_gym.nr.tables import Scheme, read_table

REDUNDANCY_VERSIONS = (0, 2, 3, 1)

# TS 38.212 Table 5.3.2-1.
_LIFTING_SIZES = np.sort([a << j for a in (2, 3, 5, 7, 9, 11, 13, 15) for j in range(8) if a << j <= 384])
# TS 38.212 Table 5.4.2.1-2: where each redundancy version starts, in lifting sizes, for base graphs 1 and 2.
_RV_START = np.array([(0, 17, 33, 56), (0, 13, 25, 43)])


_LBRM_PRBS = (32, 66, 107, 135, 162, 217, 273)  # Table 5.4.2.1-1

Limits = float | np.ndarray  # one for all code blocks, or [block]


class CodeBlock(NamedTuple):
    """One LDPC code block as it is sent."""

    info_bits: int  # CRCs included
    coded_bits: int  # in one transmission
    base_graph: int
    bits_per_symbol: int


CodeBlocks = Sequence[CodeBlock] | np.ndarray  # or [block, field of CodeBlock]


class TransportBlock(NamedTuple):
    """A slot's payload and the equal code blocks that carry it."""

    size_bits: int
    n_code_blocks: int
    code_block: CodeBlock


@cache
def _small_sizes_bits() -> list[int]:
    return [int(row["tbs"]) for row in read_table("tbs_table")]


def _size_bits(scheme: Scheme, n_re: int) -> int:
    # TS 38.214 5.1.3.2. Rates are multiples of 1/2048, so these floats are exact.
    n_info = n_re * scheme.efficiency
    if n_info <= 3824:
        step = 2 ** max(3, math.frexp(n_info)[1] - 7)
        sizes = _small_sizes_bits()
        return sizes[bisect_left(sizes, max(24, step * (n_info // step)))]
    step = 2 ** (math.frexp(n_info - 24)[1] - 6)
    # Ties round up, which Python's round() would not do.
    with_crc = max(3840, step * math.floor((n_info - 24) / step + 0.5)) + 24
    if scheme.rate_x1024 <= 256:
        n_blocks = math.ceil(with_crc / 3816)
    else:
        n_blocks = math.ceil(with_crc / 8424) if with_crc - 24 > 8424 else 1
    return 8 * n_blocks * math.ceil(with_crc / (8 * n_blocks)) - 24


def transport_block(scheme: Scheme, *, n_prb: int, rank: int, data_re_per_prb: int) -> TransportBlock:
    """Size and segment the block of one slot."""
    size_bits = _size_bits(scheme, n_prb * min(156, data_re_per_prb) * rank)
    rate = scheme.rate_x1024 / 1024
    # TS 38.212 7.2.2 and 5.2.2.
    base_graph = 2 if size_bits <= 292 or (size_bits <= 3824 and rate <= 0.67) or rate <= 0.25 else 1
    bits = size_bits + (24 if size_bits > 3824 else 16)
    largest = 8448 if base_graph == 1 else 3840
    n_blocks = 1 if bits <= largest else math.ceil(bits / (largest - 24))
    info_bits = bits // n_blocks + (24 if n_blocks > 1 else 0)
    coded_bits = n_prb * data_re_per_prb * rank // n_blocks * scheme.bits_per_symbol
    return TransportBlock(size_bits, n_blocks, CodeBlock(info_bits, coded_bits, base_graph, scheme.bits_per_symbol))


def soft_buffer_bits(schemes: Sequence[Scheme], *, carrier_prbs: int, max_layers: int) -> float:
    """Return the coded bits that a UE keeps of one transport block: TBS_LBRM / R_LBRM of TS 38.212 5.4.2.1."""
    highest = Scheme(max(scheme.bits_per_symbol for scheme in schemes), 948)
    n_prb = next((size for size in _LBRM_PRBS if size >= carrier_prbs), _LBRM_PRBS[-1])
    return _size_bits(highest, 156 * n_prb * max_layers) * 3 / 2


def _buffers(info_bits: np.ndarray, base_graph: np.ndarray, most_bits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Return each code block's buffer length, and [block, transmission] where each of four starts."""
    is_first_graph = base_graph == 1
    used_columns = np.select([is_first_graph, info_bits > 640, info_bits > 560, info_bits > 192], [22, 10, 9, 8], 6)
    systematic_columns, sent_columns = np.where(is_first_graph, 22, 10), np.where(is_first_graph, 66, 50)
    lifting = _LIFTING_SIZES[_LIFTING_SIZES.searchsorted(info_bits / used_columns)]
    first_filler, n_fillers = info_bits - 2 * lifting, systematic_columns * lifting - info_bits
    lengths = np.minimum(sent_columns * lifting, most_bits).astype(np.int64)  # N_cb
    columns = _RV_START[base_graph - 1][:, REDUNDANCY_VERSIONS] * lengths[:, None] // (sent_columns * lifting)[:, None]
    starts = columns * lifting[:, None]
    without_fillers = np.maximum(np.minimum(starts, first_filler[:, None]), starts - n_fillers[:, None])
    return lengths - n_fillers, without_fillers


def circular_buffer(block: CodeBlock, most_bits: float = math.inf) -> tuple[int, list[int]]:
    """Return the buffer's length and where each of four transmissions starts, filler bits left out.

    TS 38.212 5.2.2 and 5.4.2.1; `most_bits` is N_ref, the code block's share of a limited soft buffer.
    """
    lengths, starts = _buffers(np.array([block.info_bits]), np.array([block.base_graph]), most_bits)
    return lengths.item(), starts[0].tolist()


class Repetitions(NamedTuple):
    """Circular buffers, cut into stretches whose bits have been sent equally often: [block, stretch]."""

    n_bits: np.ndarray
    times: np.ndarray


def repetitions(blocks: CodeBlocks, transmissions: int, most_bits: Limits = math.inf) -> Repetitions:
    """Count how often each buffer's bits have been sent, after so many transmissions."""
    info_bits, coded_bits, base_graph, _ = np.asarray(blocks).T
    lengths, starts = _buffers(info_bits, base_graph, most_bits)
    lengths, starts = lengths[:, None], starts[:, np.arange(transmissions) % len(REDUNDANCY_VERSIONS)]
    laps, rest = np.divmod(coded_bits[:, None], lengths)
    edges = np.sort(np.hstack([starts, (starts + rest) % lengths, lengths]))  # The first transmission starts at 0.
    times = sum(laps + ((edges[:, :-1] - start[:, None]) % lengths < rest) for start in starts.T)
    return Repetitions(np.diff(edges), np.asarray(times))
