"""Where in a log or a channel array each seed starts, so that intervals cover the channel's own variation."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from lighttune_benchmarks.console import console
from lighttune_benchmarks.harness.suite import Condition
from lighttune_gym import FAMILIES, Scenario, ScenarioWarning
from lighttune_gym.files import Source, sources_of

_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_64 = 0x9E3779B97F4A7C15  # the same, of 2**64


class _Played(NamedTuple):
    source: Source
    episode_ms: float
    is_spread: bool  # or the user has said where to start

    @property
    def n_pieces(self) -> int:
        """How many episodes fit into the source without meeting."""
        return max(int(self.source.duration_ms / self.episode_ms + 1e-9), 1)


def _played(condition: Condition, scenario: Scenario) -> list[_Played]:
    sources = sources_of(scenario)
    episode_ms = FAMILIES[condition.family].timing(scenario).end_slot * scenario.slot_ms if sources else 0
    return [_Played(source, episode_ms, source.start_field not in condition.fields) for source in sources]


def _start_ms(played: _Played, seed: int) -> float:
    """Give neighbouring seeds pieces that lie far apart; once all are taken, shift them for each further lap."""
    n_pieces, duration_ms = played.n_pieces, played.source.duration_ms
    stride = next(step for step in range(round(_GOLDEN * n_pieces), 2 * n_pieces + 1) if math.gcd(step, n_pieces) == 1)
    lap, place = divmod(seed, n_pieces)
    shift = lap * _GOLDEN_64 % 2**64 / 2**64
    start_ms = (place * stride % n_pieces + shift) * duration_ms / n_pieces
    return start_ms if played.source.repeats else min(start_ms, max(duration_ms - played.episode_ms, 0))


def scenario_for_seed(condition: Condition, seed: int) -> Scenario:
    """Return the condition's scenario, starting where that seed does."""
    scenario = condition.resolved()
    starts = {
        played.source.start_field: played.source.start_at(_start_ms(played, seed))
        for played in _played(condition, scenario)
        if played.is_spread
    }
    return scenario.model_copy(update=starts)


def _told(played: _Played, n_seeds: int) -> str:
    source, episode_s = played.source, played.episode_ms / 1e3
    share = min(n_seeds * played.episode_ms / source.duration_ms, 1)
    start = f"a start of its own, about {share:.0%} of it in all" if played.is_spread else source.start_field
    return f"Read {source.name}: {source.summary}. Each of {n_seeds} seeds plays {episode_s:g} s from {start}."


def announce_sources(conditions: Sequence[Condition], seeds: range) -> None:
    """Say in one line each what was read and what is played of it, and warn where seeds must share it."""
    played = [one for condition in conditions for one in _played(condition, condition.resolved())]
    for line in dict.fromkeys(_told(one, len(seeds)) for one in played):
        console.print(line)
    too_short = [one for one in played if one.is_spread and len(seeds) > one.n_pieces]
    for name, duration_ms in dict.fromkeys((one.source.name, one.source.duration_ms) for one in too_short):
        warnings.warn(
            f"{name} lasts {duration_ms / 1e3:g} s, too short for {len(seeds)} seeds; their episodes overlap,"
            " so the intervals leave out some of the channel's own variation",
            ScenarioWarning,
            stacklevel=2,
        )
