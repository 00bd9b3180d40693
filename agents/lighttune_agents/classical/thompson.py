"""Latent Thompson sampling, after Saxena, Tullberg and Jaldén (arXiv 2010.08651).

Only the structure is theirs: a belief over the SINR, a pessimistic draw, the level of most expected throughput, and a
belief that widens with time. The grid, the constants, the start from the first report and the choice of rank are ours.
It is not told the Doppler: the widening is tuned.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.beliefs import blers_on, blur
from lighttune_agents.classical.table import THRESHOLDS, best, fill_thresholds
from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    MAX_RANK,
    REPORT,
    Step,
    count_first,
    count_outcomes,
    rank_of,
    read,
    read_report,
    record,
    usual_rank,
)
from lighttune_gym import LinkInfo
from lighttune_gym.channel.streams import uniform
from lighttune_gym.jit import helper, kernel

_GRID_STEP_DB = 0.25
_GRID_DB = np.arange(-15, 45, _GRID_STEP_DB)
_PRIOR_DB = 4.0
_SAMPLES_PER_PERIOD = 4  # a period's ACK/NACKs are far from independent, so they count as this many at most


_STATE = record(
    seed=int,
    n_steps=int,
    report=REPORT,
    has_belief=(np.int8, MAX_RANK + 1),  # by rank
    beliefs=(float, (MAX_RANK + 1, len(_GRID_DB))),
    work=(float, len(_GRID_DB)),
    thresholds_db=THRESHOLDS,
)


@helper
def _start(own: Any, link: Any, step: Step, row: int, rank: int) -> None:
    """Give a rank its first belief, unless it has one. A UE goes by its mean measurements."""
    if own["has_belief"][rank]:
        return
    own["has_belief"][rank] = True
    read_report(step, row, link, own["report"])
    sinr_db = (
        read(step, row, link["average_sinr_db"], rank - 1)
        if link["is_ue"]
        else own["report"]["sinr_db_by_rank"][rank - 1]
    )
    for point in range(len(_GRID_DB)):
        own["beliefs"][rank, point] = math.exp(-0.5 * ((_GRID_DB[point] - sinr_db) / _PRIOR_DB) ** 2) + 1e-9


@helper
def _keep_from_vanishing(belief: np.ndarray) -> None:
    """Only a draw scales a belief, and the blocks of a log may long be of another rank than the drawn one."""
    total = belief.sum()
    for point in range(len(belief) if total < 1e-30 else 0):
        belief[point] /= total


@helper
def _weigh(own: Any, link: Any, step: Step, row: int, blers: np.ndarray) -> None:
    """Take the first transmissions' outcomes, a run of one action at a time."""
    n_entries, entry = count_outcomes(step, row), 0
    weight = min(1.0, _SAMPLES_PER_PERIOD / max(count_first(step, row)[0], 1)) if link["is_ue"] else 1.0
    while entry < n_entries:
        action, acks, nacks = step.action[row, entry], 0, 0
        while entry < n_entries and (step.attempt[row, entry] > 1 or step.action[row, entry] == action):
            acks += step.attempt[row, entry] == 1 and step.feedback[row, entry] > 0
            nacks += step.attempt[row, entry] == 1 and step.feedback[row, entry] < 0
            entry += 1
        _start(own, link, step, row, rank_of(link, action))
        belief, bler = own["beliefs"][rank_of(link, action)], blers[action]
        if weight < 1:
            for point in range(len(belief) if acks + nacks else 0):
                belief[point] *= bler[point] ** (weight * nacks) * (1 - bler[point]) ** (weight * acks)
        for outcome in range(0 if weight < 1 else acks + nacks):
            for point in range(len(belief)):
                belief[point] *= bler[point] if outcome < nacks else 1 - bler[point]
        _keep_from_vanishing(belief)


@helper
def _choose_rank(own: Any, link: Any, step: Step, row: int) -> int:
    """Return it, with a belief. A UE goes by its mean measurements."""
    sinrs_db = own["report"]["sinr_db_by_rank"]
    if link["is_ue"]:
        for column in range(MAX_RANK):
            sinrs_db[column] = read(step, row, link["average_sinr_db"], column)
        rank = rank_of(link, best(own["thresholds_db"], link, sinrs_db, 0.0))
    else:
        rank = usual_rank(step, row, link)
    _start(own, link, step, row, rank)
    return rank


@helper
def _draw(own: Any, rank: int, taps: np.ndarray) -> int:
    """Widen the belief, and return the grid's point of a draw from it, but at most that of its mean."""
    belief, widened = own["beliefs"][rank], own["work"]
    blur(belief, taps, widened)
    total = widened.sum()
    wanted, running, mean_db, drawn = uniform(own["seed"], own["n_steps"]) * total, 0.0, 0.0, 0
    for point in range(len(belief)):
        belief[point] = widened[point] / total + 1e-12
        running, mean_db = running + widened[point], mean_db + belief[point] * _GRID_DB[point]
        drawn += running < wanted
    own["n_steps"] += 1
    return min(drawn, int(np.rint((mean_db - _GRID_DB[0]) / _GRID_STEP_DB)))


@kernel
def _decide(
    states: np.ndarray,
    links: np.ndarray,
    step: Step,
    actions: np.ndarray,
    blers: np.ndarray,
    taps: np.ndarray,
    best_actions: np.ndarray,
) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        _weigh(own, link, step, row, blers)
        rank = _choose_rank(own, link, step, row)
        actions[row] = best_actions[rank, _draw(own, rank, taps)]


@parameters
class Thompson(Compiled):
    """Keeps a belief for each rank.

    Args:
        drift_db: The standard deviation by which a belief widens in a step.
        fading_db: That of the SINR about the believed one, from slot to slot.
        nack_price: What a NACK costs beside its bits, as a share of the best expected bits. It has no BLER target.
    """

    drift_db: Annotated[float, within(0.01, 5, "dB")] = 0.2
    fading_db: Annotated[float, within(0, 10, "dB")] = 1.0
    nack_price: Annotated[float, within(0, 1000, "a price")] = 0.0

    search_space: ClassVar[dict[str, Any]] = {
        "drift_db": "0.01:5.0:log",
        "fading_db": "0.0:8.0",
        "nack_price": "0.01:100.0:log",
    }

    state_type, decide, tables_depend_on = _STATE, _decide, ("fading_db", "nack_price", "drift_db")

    def begin(self, state: Any, link: LinkInfo) -> None:
        fill_thresholds(state["thresholds_db"], link, 0.1)

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        blers = blers_on(_GRID_DB, link, np.hypot(link.width_db[:, :1], self.fading_db), 1e-6)
        expected_bits = (link.block_bits[:, None] * (1 - blers - 1e-6)).round(3)
        best_actions = np.zeros((MAX_RANK + 1, len(_GRID_DB)), int)
        for rank in link.ranks:
            own_bits = np.where(link.action_rank[:, None] == rank, expected_bits, -np.inf)
            best_actions[rank] = (own_bits - self.nack_price * own_bits.max(axis=0) * blers).argmax(axis=0)
        # Repeated small moves give the right variance even where it is below the grid's step.
        variance = (self.drift_db / _GRID_STEP_DB) ** 2
        moves = int(2 * variance) + 1
        side = variance / moves / 2
        taps = np.polynomial.polynomial.polypow([side, 1 - 2 * side, side], moves, maxpower=moves)
        return blers, taps[max(moves - 100, 0) : moves + 101], best_actions

    def bler_of(self, action: int) -> float:
        """Return the chance that an action fails under its rank's belief, or that of the nearest rank that has one."""
        rank = min(np.flatnonzero(self.has_belief), key=lambda known: abs(known - self.rows.link.action_rank[action]))
        return self.beliefs[rank] @ self.rows.tables[0][action] / self.beliefs[rank].sum()
