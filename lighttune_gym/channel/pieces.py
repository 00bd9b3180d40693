"""Where in a log or a channel array an episode plays, so that episodes cover all of it and none spans a pause."""

import math
from collections.abc import Iterable

import numpy as np

from lighttune_gym.config.seeds import FIRST_TUNING_SEED, FIRST_VALIDATION_SEED

_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_64 = 0x9E3779B97F4A7C15  # the same, of 2**64

Span = tuple[float, float]  # from and to, in milliseconds


def stretch_at(edges_ms: np.ndarray, time_ms: float) -> Span:
    """Return the stretch that holds a time; past the end, the last."""
    number = min(int(edges_ms.searchsorted(time_ms + 1e-6, "right")), len(edges_ms) - 1)
    return edges_ms.item(number - 1), edges_ms.item(number)


class Pieces:
    """Each stretch is cut into as many episodes as fit. Shorter stretches are used only if none is long enough.

    Args:
        edges_ms: Of the stretches, which lie end to end from 0.
        repeats: Whether an episode that reaches its stretch's end goes on from that stretch's start.
    """

    def __init__(self, edges_ms: np.ndarray, episode_ms: float, repeats: bool) -> None:
        self._edges_ms, self.episode_ms, self._repeats = edges_ms, episode_ms, repeats
        lengths_ms = np.diff(edges_ms)
        counts = (lengths_ms / episode_ms + 1e-9).astype(np.int64)
        self._firsts = np.r_[0, np.cumsum(counts if counts.any() else lengths_ms >= lengths_ms.max() / 2)]
        self.count = int(self._firsts[-1])

    def start_ms(self, seed: int) -> float:
        """Give neighbouring seeds pieces that lie far apart; once all are taken, shift them for each further lap.

        Tuning seeds take the pieces from the other end of that order, and so meet the test seeds' as late as can be.
        """
        is_tuning = FIRST_TUNING_SEED <= seed < FIRST_VALIDATION_SEED
        lap, place = divmod(seed - FIRST_TUNING_SEED * is_tuning, self.count)
        strides = range(round(_GOLDEN * self.count), 2 * self.count + 1)
        stride = next(step for step in strides if math.gcd(step, self.count) == 1)
        piece = (-1 - place if is_tuning else place) * stride % self.count
        return self._within(piece, lap * _GOLDEN_64 % 2**64 / 2**64, shifts_short=False)

    def drawn_ms(self, share: float, shifts_short: bool) -> float:
        """Return the start that lies a share of the way through all pieces.

        Args:
            shifts_short: Also where the episode plays the whole stretch anyway.
        """
        piece, shift = divmod(share * self.count, 1)
        return self._within(int(piece), shift, shifts_short)

    def _within(self, piece: int, shift: float, shifts_short: bool) -> float:
        stretch = int(self._firsts.searchsorted(piece, "right")) - 1
        first_piece, end_piece = self._firsts[stretch : stretch + 2].tolist()
        first_ms, end_ms = self._edges_ms[stretch : stretch + 2].tolist()
        if end_ms - first_ms <= self.episode_ms and not shifts_short:
            return first_ms
        start_ms = first_ms + (piece - first_piece + shift) * (end_ms - first_ms) / (end_piece - first_piece)
        return start_ms if self._repeats else min(start_ms, max(end_ms - self.episode_ms, first_ms))

    def spans_ms(self, starts_ms: Iterable[float]) -> list[Span]:
        """Return what episodes from those starts play."""
        spans = []
        for start_ms in starts_ms:
            first_ms, end_ms = stretch_at(self._edges_ms, start_ms)
            spans.append((start_ms, min(start_ms + self.episode_ms, end_ms)))
            if self._repeats and (beyond_ms := start_ms + self.episode_ms - end_ms) > 1e-6:
                spans.append((first_ms, min(first_ms + beyond_ms, end_ms)))
        return spans
