"""Shannon's capacity: a scale on which reports of different rank compare."""

import math

from numba.extending import register_jitable


@register_jitable
def capacity_bits(rank: int, sinr_db: float) -> float:
    """Return the bits per resource element of so many layers."""
    return rank * math.log2(1 + 10 ** (sinr_db / 10))


@register_jitable
def sinr_db_at(rank: int, bits: float) -> float:
    """Invert `capacity_bits`."""
    return 10 * math.log10(2.0 ** min(max(bits / rank, 1e-3), 30.0) - 1)
