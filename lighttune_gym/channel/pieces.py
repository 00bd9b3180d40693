"""Where in a log or a channel array an episode plays. Training, tuning and testing each have their own part of it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lighttune_gym.config.seeds import FIRST_SEEDS, use_of

_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_64 = 0x9E3779B97F4A7C15  # the same, of 2**64
# A source is dealt out in rounds, so that each part meets all of a drive. These are shares of a round.
_PARTS = {"training": (0.0, 0.5), "tuning": (0.5, 0.7), "testing": (0.7, 1.0)}
_LEAST_ROUND_MS, _MOST_ROUNDS = 60_000, 10
_FEW_SAMPLES = 100
LEAST_PART = 0.2

Span = tuple[float, float]  # from and to, in milliseconds


class Place(NamedTuple):
    """Where an episode starts, and the span that it never leaves."""

    start_ms: float
    first_ms: float
    end_ms: float


def place_at(edges_ms: np.ndarray, start_ms: float) -> Place:
    """Return a start within the stretch that holds it; past the end, within the last."""
    number = min(int(edges_ms.searchsorted(start_ms + 1e-6, "right")), len(edges_ms) - 1)
    return Place(start_ms, edges_ms.item(number - 1), edges_ms.item(number))


def _spans_of(use: str, edges_ms: np.ndarray) -> np.ndarray:
    """Return [span, (from, to)] of a part. The parts depend on the source alone, and not on an episode's length."""
    n_rounds = min(max(int(edges_ms[-1] // _LEAST_ROUND_MS), 1), _MOST_ROUNDS)
    windows_ms = (np.arange(n_rounds)[:, None] + _PARTS[use]) * edges_ms[-1] / n_rounds
    firsts_ms = np.maximum(windows_ms[:, :1], edges_ms[:-1])  # [round, stretch]
    ends_ms = np.minimum(windows_ms[:, 1:], edges_ms[1:])
    return np.stack([firsts_ms, ends_ms], axis=-1)[ends_ms > firsts_ms + 1e-6]


def entry_of(seed: int, ue: int, n_users: int, n_entries: int, is_divided: bool) -> int:
    """Return which of a source's users a seed gives to one of its own. Each part may have users of its own."""
    use = use_of(seed)
    first, end = (round(share * n_entries) for share in _PARTS[use]) if is_divided else (0, n_entries)
    return first + ((seed - FIRST_SEEDS[use]) * n_users + ue) % (end - first)


class Pieces:
    """A part's spans, each cut into as many episodes as fit. Shorter spans are used only if none is long enough.

    Args:
        edges_ms: Of the source's stretches, which lie end to end from 0.
        n_samples: Of the source.
        repeats: Whether an episode that reaches its span's end goes on from that span's start.
        seed: Any of those whose part is wanted. None is for training.
        needs_whole_episodes: Divide it only if each part has room for an episode.

    Attributes:
        is_divided: False for a mere sketch of a channel, which all seeds share: it has few samples, and half of it
            would not fill an episode.
    """

    def __init__(
        self,
        edges_ms: np.ndarray,
        n_samples: int,
        episode_ms: float,
        repeats: bool,
        seed: int | None,
        needs_whole_episodes: bool = False,
    ) -> None:
        self.episode_ms = episode_ms
        self._repeats = repeats
        self.use = use_of(seed)
        self.is_divided = n_samples > _FEW_SAMPLES or edges_ms[-1] >= 2 * episode_ms
        if needs_whole_episodes:
            self.is_divided = all(np.diff(_spans_of(use, edges_ms)).max() >= episode_ms for use in _PARTS)
        self._spans_ms = _spans_of(self.use, edges_ms) if self.is_divided else np.c_[edges_ms[:-1], edges_ms[1:]]
        self._starts_at_once = needs_whole_episodes and not self.is_divided
        lengths_ms = np.diff(self._spans_ms)[:, 0]
        counts = (lengths_ms / episode_ms + 1e-9).astype(np.int64)
        self._firsts = np.r_[0, np.cumsum(counts if counts.any() else lengths_ms >= lengths_ms.max() / 2)]
        self.count = int(self._firsts[-1])

    def place_of(self, seed: int) -> Place:
        """Give neighbouring seeds pieces that lie far apart; once all are taken, shift them for each further lap."""
        if self._starts_at_once:
            return Place(0.0, 0.0, self._spans_ms.item(-1))
        lap, place = divmod(seed - FIRST_SEEDS[self.use], self.count)
        strides = range(round(_GOLDEN * self.count), 2 * self.count + 1)
        stride = next(step for step in strides if math.gcd(step, self.count) == 1)
        return self._within(place * stride % self.count, lap * _GOLDEN_64 % 2**64 / 2**64, shifts_short=False)

    def drawn(self, share: float, shifts_short: bool) -> Place:
        """Return the place that lies a share of the way through all pieces.

        Args:
            shifts_short: Also where the episode plays the whole span anyway.
        """
        piece, shift = divmod(share * self.count, 1)
        return self._within(int(piece), shift, shifts_short)

    def _within(self, piece: int, shift: float, shifts_short: bool) -> Place:
        span = int(self._firsts.searchsorted(piece, "right")) - 1
        first_piece, end_piece = self._firsts[span : span + 2].tolist()
        first_ms, end_ms = self._spans_ms[span].tolist()
        if end_ms - first_ms <= self.episode_ms and not shifts_short:
            return Place(first_ms, first_ms, end_ms)
        start_ms = first_ms + (piece - first_piece + shift) * (end_ms - first_ms) / (end_piece - first_piece)
        if not self._repeats:
            start_ms = min(start_ms, max(end_ms - self.episode_ms, first_ms))
        return Place(start_ms, first_ms, end_ms)

    def whole_part_ms(self) -> list[Span]:
        """Return all that any seed of the part may play."""
        return [(first_ms, end_ms) for first_ms, end_ms in self._spans_ms.tolist()]

    def played_ms(self, seeds: Iterable[int]) -> list[Span]:
        """Return what the episodes of those seeds play."""
        spans = []
        for start_ms, first_ms, end_ms in map(self.place_of, seeds):
            spans.append((start_ms, min(start_ms + self.episode_ms, end_ms)))
            if self._repeats and (beyond_ms := start_ms + self.episode_ms - end_ms) > 1e-6:
                spans.append((first_ms, min(first_ms + beyond_ms, end_ms)))
        return spans
