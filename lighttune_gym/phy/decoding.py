"""From SINR to a block's chance: mutual information is averaged over each code block's own resource elements.

A *profile* is the running sum of information per bit along the band, [sample + 1, 4], for four modulations at
once. Any code block's average is then the difference of two of its points.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym._jit import helper
from lighttune_gym._lanes import LANES, at_least, at_most, load, load_four, store
from lighttune_gym.phy.formats import CERTAIN_WIDTHS
from lighttune_gym.phy.information import BITS_PER_SYMBOL, information_per_bit, sinr_db_for

# The top 16 bits of a float32 are its exponent and 7 bits of mantissa: a free logarithm in steps under 0.035 dB.
_ROW_SHIFT = 16
_LOWEST_LIN, _HIGHEST_LIN = 2.0**-16, 2.0**16
_FIRST_ROW = (127 - 16) << 7
_N_ROWS = (32 << 7) + 1
_INVERSE_STEPS = 4096
_SURVIVAL_STEPS = 512


class Tables(NamedTuple):
    """Look-up tables that keep logarithms out of the kernels."""

    information: np.ndarray  # [plane, SINR row, 4]; modulation m is column m % 4 of plane m // 4
    sinr_db: np.ndarray  # [modulation, information step]
    survival: np.ndarray  # [step]: the normal CDF over ±CERTAIN_WIDTHS


@cache
def decoding_tables(n_planes: int) -> Tables:
    """Build the tables; the second plane is for 1024QAM."""
    middles = ((_FIRST_ROW + np.arange(_N_ROWS, dtype=np.int32)) << _ROW_SHIFT) + (1 << _ROW_SHIFT - 1)
    rows_db = 10 * np.log10(middles.view(np.float32).astype(float))
    information = np.zeros((2, _N_ROWS, 4), np.float32)
    for modulation, bits in enumerate(BITS_PER_SYMBOL):
        information[modulation // 4, :, modulation % 4] = information_per_bit(rows_db, bits)
    steps = np.arange(_INVERSE_STEPS + 2) / _INVERSE_STEPS
    widths = np.linspace(-CERTAIN_WIDTHS, CERTAIN_WIDTHS, _SURVIVAL_STEPS + 1)[1:-1]
    return Tables(
        information[:n_planes],
        np.array([sinr_db_for(steps, bits) for bits in BITS_PER_SYMBOL], np.float32),
        np.array([0, *(math.erfc(-z / math.sqrt(2)) / 2 for z in widths), 1, 1]),
    )


@helper
def fill_profiles(sinr_lin: np.ndarray, rank: int, n_samples: int, table: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write each plane's profile of `sinr_lin` [layer, tile, LANES], which is clipped, to `out` from row `at`."""
    n_tiles = sinr_lin.shape[1]
    for layer in range(rank):
        for tile in range(n_tiles):
            store(sinr_lin, (layer, tile), at_most(at_least(load(sinr_lin, (layer, tile)), _LOWEST_LIN), _HIGHEST_LIN))
    bits = sinr_lin.reshape(-1).view(np.int32)
    scale = np.float32(1 / (rank * n_samples))
    for plane in range(len(table)):
        running = load_four(table, (plane, 0)) * 0
        store(out, (at,), running)
        for sample in range(n_samples):
            layers = load_four(table, (plane, (bits[np.uint64(sample)] >> _ROW_SHIFT) - _FIRST_ROW))
            for layer in range(1, rank):
                row = bits[np.uint64(layer * n_tiles * LANES + sample)] >> _ROW_SHIFT
                layers += load_four(table, (plane, row - _FIRST_ROW))
            running += layers
            store(out, (at + sample + 1,), running * scale)
        at += n_samples + 1


@helper
def _between(profiles: np.ndarray, row: int, column: int, later_rows: int, past: float) -> float:
    earlier = profiles[np.uint64(row), np.uint64(column)]
    return earlier + past * (profiles[np.uint64(row + later_rows), np.uint64(column)] - earlier)


@helper
def add_block_information(
    block_format: Any, profiles: np.ndarray, at: int, later_rows: int, past: float, n_samples: int, out: np.ndarray
) -> None:
    """Add each code block's information per bit to `out`.

    The profiles are those at row `at`, moved the share `past` of the way to those `later_rows` further on.
    """
    column = block_format["modulation"] % 4
    at += block_format["modulation"] // 4 * (n_samples + 1)
    later_rows = later_rows if past > 0 else 0
    whole_band = _between(profiles, at + n_samples, column, later_rows, past)
    sweeps_per_block = block_format["sweeps_per_block"]
    scale = 1 / sweeps_per_block
    before = 0.0
    for block in range(block_format["n_code_blocks"]):
        position = (block + 1) * sweeps_per_block
        sweeps = int(position)
        position = (position - sweeps) * n_samples
        sample = int(position)
        low = _between(profiles, at + sample, column, later_rows, past)
        high = _between(profiles, at + sample + 1, column, later_rows, past)
        so_far = sweeps * whole_band + low + (position - sample) * (high - low)
        out[block] += (so_far - before) * scale
        before = so_far


@helper
def effective_sinr_db(information: float, modulation: int, table: np.ndarray) -> float:
    """Return the SINR of the flat channel that carries as much information."""
    position = min(max(information, 0.0), 1.0) * _INVERSE_STEPS
    step = np.uint64(position)
    low, high = table[np.uint64(modulation), step], table[np.uint64(modulation), step + np.uint64(1)]
    return low + (position - step) * (high - low)


@helper
def success_chance(block_format: Any, attempt: int, held: np.ndarray, passed: np.ndarray, tables: Tables) -> float:
    """Return the chance that every code block is decoded by this attempt, counted from 0.

    Args:
        held: [code block] information per bit, summed over the attempts so far.
        passed: [code block] chance of having been decoded, zero before the first attempt; updated. A decoded code
            block stays decoded, however poor the next attempt.
    """
    share = 1 / (attempt + 1)
    safe, half_db = block_format["safe_information"][attempt], block_format["half_db"][attempt]
    steps_per_db = _SURVIVAL_STEPS / (2 * CERTAIN_WIDTHS * block_format["width_db"][attempt])
    chance = 1.0
    for block in range(block_format["n_code_blocks"]):
        information = held[block] * share
        if information >= safe:
            passed[block] = 1.0
            continue
        margin_db = effective_sinr_db(information, block_format["modulation"], tables.sinr_db) - half_db
        position = min(max(margin_db * steps_per_db + _SURVIVAL_STEPS / 2, 0.0), _SURVIVAL_STEPS)
        step = np.uint64(position)
        low, high = tables.survival[step], tables.survival[step + np.uint64(1)]
        passed[block] = max(passed[block], low + (position - step) * (high - low))
        chance *= passed[block]
    return chance
