"""A board's ranked table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents import is_built_in
from lighttune_benchmarks.results.store import BEST_CLASSICAL
from lighttune_benchmarks.statistics.board import Board
from lighttune_benchmarks.statistics.comparison import Comparison
from lighttune_benchmarks.statistics.figures import COLUMNS
from lighttune_benchmarks.statistics.verdict import Verdict

RANKS = ("rank", "open_rank")  # within the ceiling, and at any BLER
_GAINS = ("gain", "gain_low", "gain_high")
_OVER_CLASSICAL = tuple(f"classical_{name}" for name in _GAINS)
Standing = dict[str, Any]  # an agent's row of the table, by column


def _is_configuration(board: Board, label: str) -> bool:
    """Return whether a row is an agent's name with parameters, and has no label of its own."""
    return label.startswith(f"{board.agents[label]['name']}:")


def _ranked_on(board: Board, track: str, eligible: Iterable[str]) -> list[str]:
    """Return who is ranked on a track: of an agent's configurations, the first that is eligible."""
    first: dict[str, str] = {}
    for label in eligible:
        agent = board.agents[label]
        is_on_track = agent["track"] in (None, track) or is_built_in(agent["name"])
        if is_on_track and not agent["oracle"]:
            first.setdefault(agent["name"] if _is_configuration(board, label) else label, label)
    return list(first.values())


def _note(board: Board, label: str, is_ranked: bool, has_score: bool, verdict: Verdict | None) -> str:
    """Say why an agent has no rank."""
    agent = board.agents[label]
    if label in board.notes:
        return board.notes[label]
    if agent["oracle"]:
        return "oracle"
    if is_ranked:
        return ""
    if not has_score:
        return "no episode has a packet to be scored by"
    if verdict and verdict.reason:
        return verdict.reason
    if "swept" in agent:
        return "further swept value"
    return "further configuration" if _is_configuration(board, label) else f"track is {agent['track']!r}"


def _gains(board: Board, comparison: Comparison, label: str) -> Standing:
    """Return an agent's figures against the reference and the best classical agent; NaN where there are none."""
    gains = dict.fromkeys([*_GAINS, "iqm", "chance_better"], np.nan)
    if label in comparison.means and board.reference in comparison.means:
        gains |= zip(_GAINS, comparison.gain(label, board.reference), strict=True)
        gains["iqm"] = comparison.interquartile_mean(label, board.reference)
        gains["chance_better"] = comparison.chance_of_improvement(label, board.reference)
    if board.best_classical:
        gains |= zip(_OVER_CLASSICAL, comparison.gain(label, BEST_CLASSICAL), strict=True)
    return gains


def standings(board: Board, conditions: Sequence[str] | None = None) -> dict[str, Standing]:
    """Return each agent's figures, over all conditions or the given ones.

    Those within the ceiling come first, the best on top; then the others, the oracles, and any that failed.
    """
    comparison = board.comparison(conditions)
    verdicts = board.verdicts(conditions)
    means = board.means(conditions)
    within = [label for label, verdict in verdicts.items() if verdict.status == "within"]
    open_ranks = comparison.ranks(_ranked_on(board, "throughput", verdicts))
    ranks = comparison.ranks(_ranked_on(board, "bler", within)) if board.ceiling else open_ranks

    def standing(label: str) -> Standing:
        verdict = verdicts.get(label)
        return {
            **means.get(label, dict.fromkeys(COLUMNS, np.nan)),
            board.measure.column: comparison.means.get(label, np.nan),
            "worst_bler": verdict.bler if verdict else np.nan,
            "bler_bound": verdict.bound if verdict else np.nan,
            "oracle": board.agents[label]["oracle"],
            "note": _note(board, label, label in ranks, label in comparison.means, verdict),
            "is_within": label in within,
            "verdict": verdict.status if verdict else "",
            **board.sizes_of(label),
            "tuning": board.tuning_of(label),
            "rank": ranks.get(label, np.nan),
            "open_rank": open_ranks.get(label, np.nan),
            **_gains(board, comparison, label),
        }

    def order(label: str) -> tuple[bool, bool, bool, float]:
        has_failed = label not in verdicts
        is_oracle = bool(board.agents[label]["oracle"])
        return has_failed, is_oracle, label not in within, -comparison.means.get(label, -np.inf)

    return {label: standing(label) for label in sorted(board.agents, key=order)}


def standings_table(board: Board, conditions: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the `standings` as a table, with a row for each agent."""
    table = pd.DataFrame.from_dict(standings(board, conditions), orient="index").rename_axis("agent")
    return table.astype(dict.fromkeys(RANKS, float))
