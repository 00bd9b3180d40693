"""The inner loop that table-based agents share, and the readings that feed it."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from lighttune_gym import LinkInfo


class LevelTable:
    """Finds the highest level whose AWGN error rate meets a target."""

    def __init__(self, link: LinkInfo, bler_target: float) -> None:
        self.n_levels, self._ranks = len(link.levels), link.ranks
        self._bits = link.block_bits.tolist()
        # Where the modulation changes, a level may need less than the one below it.
        by_rank = link.thresholds_db(bler_target).reshape(-1, self.n_levels)
        rising_db = np.minimum.accumulate(by_rank[:, ::-1], axis=1)[:, ::-1].tolist()
        self._rows = {rank: (row * self.n_levels, rising_db[row]) for row, rank in enumerate(link.ranks)}

    def at_rank(self, rank: int, sinr_db: float) -> int:
        """Return the action of that rank, with the lowest level if none meets the target."""
        first, thresholds_db = self._rows[rank]
        return first + bisect_right(thresholds_db, sinr_db, 1) - 1

    def best(self, sinr_db: Sequence[float], offset_db: float = 0.0) -> int:
        """Return the largest block that meets the target, given the SINR of ranks 1 to 4."""
        best, best_bits = 0, 0
        for rank, (first, thresholds_db) in self._rows.items():
            count = bisect_right(thresholds_db, sinr_db[rank - 1] + offset_db)
            if count and self._bits[first + count - 1] > best_bits:
                best, best_bits = first + count - 1, self._bits[first + count - 1]
        return best

    def smooth_bits(self, rank: int, sinr_db: float) -> float:
        """Return the block size at an SINR, interpolated, so that ranks can be compared without the levels' steps."""
        first, thresholds_db = self._rows[rank]
        if sinr_db < thresholds_db[0]:  # Down there, capacity is in proportion to the SINR.
            return self._bits[first] * 10 ** ((sinr_db - thresholds_db[0]) / 10)
        return float(np.interp(sinr_db, thresholds_db, self._bits[first : first + self.n_levels]))

    def lowered(self, action: int, steps: int) -> int:
        """Return the action so many levels lower, stopping at the ends of its rank."""
        level = action % self.n_levels
        return action - level + min(max(level - steps, 0), self.n_levels - 1)


def usual_rank(link: LinkInfo, observation: np.ndarray) -> int:
    """Return the link's rank nearest to the mean of recent reports (slot family)."""
    mean = link.read(observation, "average_ri")
    return min(link.ranks, key=lambda rank: abs(rank - mean))


def first_counts(link: LinkInfo, observation: np.ndarray) -> tuple[int, int]:
    """Return the last period's ACKs and NACKs of first transmissions (UE family)."""
    return link.read(observation, "acks"), link.read(observation, "nacks")
