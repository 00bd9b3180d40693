"""A code block's information when the symbols of a slot differ in quality.

Profiles are computed for the slot's worst symbol. In each other symbol, the effective SINR of a code block's part is
raised by that symbol's advantage. Upwards, because information saturates and could not be lowered again.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.kernels.jit import helper
from lighttune_gym.phy.decoding import Profile, Span, Tables, effective_sinr_db, information_up_to
from lighttune_gym.phy.information import BITS_PER_SYMBOL, SINR_GRID_DB, information_per_bit, sinr_db_for

_LOWEST_DB, _STEP_DB, _N_STEPS = SINR_GRID_DB[0], SINR_GRID_DB[1] - SINR_GRID_DB[0], len(SINR_GRID_DB) - 1
_SLOPE_STEPS = 1024
_SMALL_DB = 0.4  # up to which the curve's slope serves


class Curves(NamedTuple):
    """Information per bit; the first axis is the modulation."""

    by_sinr: np.ndarray  # on SINR_GRID_DB
    slopes_per_db: np.ndarray  # by the information itself


@cache
def information_curves() -> Curves:
    """Build the tables."""
    middles, half_db = (np.arange(_SLOPE_STEPS + 1) + 0.5) / _SLOPE_STEPS, _SMALL_DB / 2
    slopes = [
        (information_per_bit(sinr_db_for(middles, bits) + half_db, bits) - middles) / half_db
        for bits in BITS_PER_SYMBOL
    ]
    by_sinr = [information_per_bit(SINR_GRID_DB, bits) for bits in BITS_PER_SYMBOL]
    return Curves(np.array(by_sinr, np.float32), np.array(slopes, np.float32).clip(0))


@helper
def _raised(information: float, advantage_db: float, modulation: int, curves: Curves, tables: Tables) -> float:
    if advantage_db < _SMALL_DB:
        step = np.uint64(min(max(information, 0.0), 1.0) * _SLOPE_STEPS)
        return information + advantage_db * curves.slopes_per_db[np.uint64(modulation), step]
    sinr_db = effective_sinr_db(information, modulation, tables.sinr_db) + advantage_db
    position = min((sinr_db - _LOWEST_DB) / _STEP_DB, _N_STEPS - 0.001)
    below = int(position)
    low, high = curves.by_sinr[modulation, below], curves.by_sinr[modulation, below + 1]
    return max(information, low + (position - below) * (high - low))


@helper
def add_information_by_symbol(
    block_format: Any,
    profile: Profile,
    span: Span,
    blocks: tuple[int, int],
    advantages_db: np.ndarray,
    curves: Curves,
    tables: Tables,
    out: np.ndarray,
) -> None:
    """Do as `add_block_information`, for resource elements that fill one symbol after another."""
    n_blocks, modulation = block_format["n_code_blocks"], block_format["modulation"]
    res_by_symbol, all_res = block_format["data_res_by_symbol"], block_format["data_re_per_prb"]
    at_start = information_up_to(profile, span.first_sample)
    # Positions count in parts of a code block, so fine that every edge of a symbol or a code block is a whole number.
    block, last_position, symbol_end = blocks[0], blocks[1] * all_res, 0
    position, block_end = block * all_res, (block + 1) * all_res
    for symbol in range(len(advantages_db)):
        length = n_blocks * res_by_symbol[symbol]
        symbol_start, symbol_end, before = symbol_end, symbol_end + length, at_start
        if position >= min(symbol_end, last_position):
            continue
        samples_per_part, scale = span.n_samples / max(length, 1), length / (all_res * span.share)
        if position > symbol_start:
            before = information_up_to(profile, span.first_sample + (position - symbol_start) * samples_per_part)
        while position < min(symbol_end, last_position):
            end = min(block_end, symbol_end)
            so_far = information_up_to(
                profile, span.first_sample + min((end - symbol_start) * samples_per_part, span.n_samples)
            )
            summed = (so_far - before) * scale
            if end - position == all_res:
                out[block] += _raised(summed, advantages_db[symbol], modulation, curves, tables)
            else:
                share = (end - position) / all_res
                out[block] += share * _raised(summed / share, advantages_db[symbol], modulation, curves, tables)
            if end == block_end:
                block, block_end = block + 1, block_end + all_res
            position, before = end, so_far
