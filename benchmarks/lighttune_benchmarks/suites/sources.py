"""What a run plays of a log or a channel array, and what it shares with other episodes or with a tuning."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lighttune_benchmarks.common.console import console
from lighttune_benchmarks.suites.suite import Condition
from lighttune_gym import ScenarioWarning
from lighttune_gym.envs.files import Source, sources_of

Spans = Sequence[Sequence[float]]  # (from, to) in milliseconds


class Played(NamedTuple):
    """A source under one condition."""

    source: Source
    digest: str
    spans_ms: Spans
    is_spread: bool  # or the user has said where to start


def played_by(conditions: Iterable[Condition], seeds: range) -> Iterator[Played]:
    """Yield what those seeds play."""
    for condition in (condition for condition in conditions if condition.files):
        scenario = condition.resolved()
        for source in sources_of(scenario, condition.count_slots(), seeds[0]):
            pieces = source.pieces
            given = getattr(scenario, source.start_field)
            if given is not None:
                starts_ms = np.atleast_1d(given) * (scenario.slot_ms if source.field == "channel_array" else 1e3)
                spans_ms = [(float(starts_ms[0]), float(starts_ms[-1]) + pieces.episode_ms)]
            elif (
                source.field == "trace" and condition.family == "cell" and scenario.n_users > 1
            ):  # Further users draw their places.
                spans_ms = pieces.whole_part_ms()
            else:
                spans_ms = pieces.played_ms(seeds)
            yield Played(source, condition.files[condition.fields[source.field]], spans_ms, given is None)


def _covered_ms(spans: Spans) -> float:
    firsts, ends = np.array(sorted(map(tuple, spans))).reshape(-1, 2).T
    return float(np.sum(np.maximum(ends - np.maximum(firsts, np.r_[0, np.maximum.accumulate(ends)[:-1]]), 0)))


def _told(played: Played, n_seeds: int) -> str:
    source, pieces = played.source, played.source.pieces
    told = f"Read {source.name}: {source.summary}. Each of {n_seeds} seeds plays {pieces.episode_ms / 1e3:g} s from"
    if not played.is_spread:
        return f"{told} {source.start_field}."
    if not pieces.is_divided:
        return f"{told} its start, since it is too short to be divided between training, tuning and testing."
    part_s = _covered_ms(pieces.whole_part_ms()) / 1e3
    played_s = _covered_ms(played.spans_ms) / 1e3
    return (
        f"{told} a start of its own. They cover {played_s:.3g} s of the {part_s:.3g} s that are kept for {pieces.use}."
    )


def announce_sources(played: Sequence[Played], n_seeds: int, tuned_on: Mapping[str, Mapping[str, Spans]]) -> None:
    """Say in one line each what was read and what is played of it, and warn of what is played twice.

    Args:
        tuned_on: For each agent, the spans on which it was tuned, by the source's digest.
    """
    for line in dict.fromkeys(_told(one, n_seeds) for one in played):
        console.print(line)
    doubts = []
    for one in played:
        if one.is_spread and n_seeds > one.source.pieces.count and one.source.field != "traffic_trace":
            doubts.append(
                f"{one.source.name} lasts {one.source.duration_ms / 1e3:g} s, too short for {n_seeds} seeds; their"
                " episodes overlap, so the intervals leave out some of the channel's own variation"
            )
        for agent, spans in (
            (agent, spans_by_digest[one.digest])
            for agent, spans_by_digest in tuned_on.items()
            if one.digest in spans_by_digest
        ):
            shared_ms = _covered_ms(one.spans_ms) + _covered_ms(spans) - _covered_ms([*one.spans_ms, *spans])
            if shared_ms > 1e-3:
                doubts.append(
                    f"the episodes overlap by {shared_ms / 1e3:g} s of {one.source.name} with those on which {agent}"
                    " was tuned, which flatters it; leave the start to the seeds, or take another log"
                )
    for doubt in dict.fromkeys(doubts):
        warnings.warn(doubt, ScenarioWarning, stacklevel=2)
