"""Mutual information of Gray-mapped QAM with a bit-wise demapper (BICM), and the SINR that a code needs by it."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from lighttune_gym.nr.transport import CodeBlock, repetitions

__all__ = ["BITS_PER_SYMBOL", "INFORMATION_PATH", "SINR_GRID_DB", "capacity_limit_db", "information_per_bit"]

INFORMATION_PATH = Path(__file__).parent / "data" / "information.json"
BITS_PER_SYMBOL = (2, 4, 6, 8, 10)
SINR_GRID_DB = np.linspace(-50.0, 50.0, 401)


@cache
def _curves() -> dict[int, np.ndarray]:
    stored = json.loads(INFORMATION_PATH.read_text("utf-8"))["information_per_bit"]
    return {int(bits): np.array(curve) for bits, curve in stored.items()}


def information_per_bit(sinr_db: np.ndarray | float, bits_per_symbol: int) -> np.ndarray:
    """Return the information that a coded bit carries, 0 to 1."""
    return np.interp(sinr_db, SINR_GRID_DB, _curves()[bits_per_symbol])


def sinr_db_for(information: np.ndarray | float, bits_per_symbol: int) -> np.ndarray:
    """Invert `information_per_bit`."""
    return np.asarray(np.interp(information, _curves()[bits_per_symbol], SINR_GRID_DB))


@cache
def _after_repeats(times: int) -> np.ndarray:
    # Adding the LLRs of a repeated bit acts like adding the SNRs of a binary channel.
    return information_per_bit(SINR_GRID_DB + 10 * np.log10(times), 2)


def capacity_limit_db(block: CodeBlock, transmissions: int) -> float:
    """Return the SINR at which so many equal transmissions hold as much information as the block has bits."""
    held_bits = sum(count * _after_repeats(times) for times, count in repetitions(block, transmissions).items())
    return float(sinr_db_for(np.interp(block.info_bits, held_bits, _curves()[2]), block.bits_per_symbol))
