"""Transport block sizes, code block segmentation and the LDPC circular buffer (TS 38.214, TS 38.212)."""

import math
from bisect import bisect_left
from collections import Counter
from functools import cache
from itertools import cycle, islice, pairwise
from typing import NamedTuple

from lighttune_gym.nr.tables import Scheme, read_table

REDUNDANCY_VERSIONS = (0, 2, 3, 1)

# TS 38.212 Table 5.3.2-1.
_LIFTING_SIZES = sorted(a << j for a in (2, 3, 5, 7, 9, 11, 13, 15) for j in range(8) if a << j <= 384)
# TS 38.212 Table 5.4.2.1-2: where each redundancy version starts, in lifting sizes, for each base graph.
_RV_START = {1: (0, 17, 33, 56), 2: (0, 13, 25, 43)}


class CodeBlock(NamedTuple):
    """One LDPC code block as it is sent."""

    info_bits: int  # CRCs included
    coded_bits: int  # in one transmission
    base_graph: int
    bits_per_symbol: int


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


def circular_buffer(block: CodeBlock) -> tuple[int, list[int]]:
    """Return the buffer's length and where each of four transmissions starts, filler bits left out.

    TS 38.212 5.2.2 and 5.4.2.1, with a full soft buffer.
    """
    bits = block.info_bits
    if block.base_graph == 1:
        used_columns, systematic_columns, sent_columns = 22, 22, 66
    else:
        used_columns = 10 if bits > 640 else 9 if bits > 560 else 8 if bits > 192 else 6
        systematic_columns, sent_columns = 10, 50
    lifting = _LIFTING_SIZES[bisect_left(_LIFTING_SIZES, bits / used_columns)]
    first_filler, n_fillers = bits - 2 * lifting, systematic_columns * lifting - bits
    starts = [_RV_START[block.base_graph][version] * lifting for version in REDUNDANCY_VERSIONS]
    return sent_columns * lifting - n_fillers, [max(min(at, first_filler), at - n_fillers) for at in starts]


def repetitions(block: CodeBlock, transmissions: int) -> Counter[int]:
    """Count the buffer's bits by how often they have been sent, after so many transmissions."""
    length, starts = circular_buffer(block)
    starts = list(islice(cycle(starts), transmissions))
    laps, rest = divmod(block.coded_bits, length)
    edges = sorted({0, length, *starts, *((start + rest) % length for start in starts)})
    counts: Counter[int] = Counter()
    for low, high in pairwise(edges):
        if times := sum(laps + ((low - start) % length < rest) for start in starts):
            counts[times] += high - low
    return counts
