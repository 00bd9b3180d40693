"""A code block's information when the symbols of a slot differ in quality.

Profiles are computed for the slot's worst symbol. In each other symbol, the effective SINR of a code block's part is
raised by that symbol's advantage. Upwards, because information saturates and could not be lowered again.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.jit import helper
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
    advantages_db: np.ndarray,
    curves: Curves,
    tables: Tables,
    out: np.ndarray,
) -> None:
    """Add each code block's information per bit to `out`, as its resource elements fill one symbol after another."""
    n_blocks, modulation = block_format["n_code_blocks"], block_format["modulation"]
    res_by_symbol, all_res = block_format["data_res_by_symbol"], block_format["data_re_per_prb"]
    at_start = information_up_to(profile, span.first_sample)
    block, n_res_before = 0, 0
    for symbol in range(len(advantages_db)):
        n_res = res_by_symbol[symbol]
        if not n_res:
            continue
        # In code blocks: where the symbol starts, and how long it is.
        first = n_blocks * n_res_before / all_res
        length = n_blocks * n_res / all_res
        n_res_before += n_res
        samples_per_block, scale = span.n_samples / length, length / span.share
        done, before = 0.0, at_start
        while done < length - 1e-9 and block < n_blocks:
            end = min(block + 1 - first, length)
            so_far = information_up_to(profile, span.first_sample + min(end * samples_per_block, span.n_samples))
            part, summed = end - done, (so_far - before) * scale
            information = summed if part > 1 - 1e-9 else summed / max(part, 1e-9)
            out[block] += part * _raised(information, advantages_db[symbol], modulation, curves, tables)
            block += first + end >= block + 1 - 1e-9
            done, before = end, so_far
