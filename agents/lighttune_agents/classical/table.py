"""The inner loop that table-based agents share: the highest level whose AWGN error rate meets a target."""

from typing import Any

import numpy as np

from lighttune_agents.protocol.step import MAX_LEVELS, MAX_RANK
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper
from lighttune_gym.phy import capacity_bits, sinr_db_at

THRESHOLDS = (float, (MAX_RANK + 1, MAX_LEVELS))  # in dB, by rank and level; they never fall


def fill_thresholds(thresholds_db: np.ndarray, link: LinkInfo, bler_target: float) -> None:
    """Write the THRESHOLDS. Where the modulation changes, a level may need less than the one below it."""
    by_rank = link.thresholds_db(bler_target).reshape(len(link.ranks), -1)
    thresholds_db[list(link.ranks), : len(link.levels)] = np.minimum.accumulate(by_rank[:, ::-1], axis=1)[:, ::-1]


@helper
def _count_met(thresholds_db: np.ndarray, link: Any, rank: int, sinr_db: float) -> int:
    count = 0
    for level in range(link["n_levels"]):
        count += thresholds_db[rank, level] <= sinr_db
    return count


@helper
def at_rank(thresholds_db: np.ndarray, link: Any, rank: int, sinr_db: float) -> int:
    """Return the action of that rank, with the lowest level if none meets the target."""
    return link["first_action"][rank] + max(_count_met(thresholds_db, link, rank, sinr_db) - 1, 0)


@helper
def in_reach(thresholds_db: np.ndarray, link: Any, rank: int, sinr_db: float) -> tuple[int, float]:
    """Return the rank and its SINR. While even its lowest level misses the target, fewer layers share the capacity."""
    for place in range(link["n_ranks"] - 1, -1, -1):
        lower = int(link["ranks"][place])
        if lower < rank and sinr_db < thresholds_db[rank, 0]:
            rank, sinr_db = lower, sinr_db_at(lower, capacity_bits(rank, sinr_db))
    return rank, sinr_db


@helper
def up_to_rank(thresholds_db: np.ndarray, link: Any, rank: int, sinr_db: float) -> int:
    """Return the action of that rank, or of a lower one if it is out of reach."""
    rank, sinr_db = in_reach(thresholds_db, link, rank, sinr_db)
    return at_rank(thresholds_db, link, rank, sinr_db)


@helper
def best(thresholds_db: np.ndarray, link: Any, sinr_db: np.ndarray, offset_db: float) -> int:
    """Return the largest block that meets the target, given the SINR of ranks 1 to 4."""
    found, found_bits = 0, 0
    for rank in link["ranks"][: link["n_ranks"]]:
        count = _count_met(thresholds_db, link, rank, sinr_db[rank - 1] + offset_db)
        action = link["first_action"][rank] + count - 1
        if count and link["block_bits"][action] > found_bits:
            found, found_bits = action, link["block_bits"][action]
    return found


@helper
def smooth_bits(thresholds_db: np.ndarray, link: Any, rank: int, sinr_db: float) -> float:
    """Return the block size at an SINR, interpolated, so that ranks can be compared without the levels' steps."""
    count, bits = _count_met(thresholds_db, link, rank, sinr_db), link["block_bits"][link["first_action"][rank] :]
    if not count:  # Down there, capacity is in proportion to the SINR.
        return bits[0] * 10 ** ((sinr_db - thresholds_db[rank, 0]) / 10)
    if count == link["n_levels"]:
        return float(bits[count - 1])
    below_db, above_db = thresholds_db[rank, count - 1], thresholds_db[rank, count]
    return bits[count - 1] + (bits[count] - bits[count - 1]) / (above_db - below_db) * (sinr_db - below_db)


@helper
def lowered(link: Any, action: int, steps: int) -> int:
    """Return the action so many levels lower, stopping at the ends of its rank."""
    level = action % link["n_levels"]
    return action - level + min(max(level - steps, 0), link["n_levels"] - 1)
