"""The grid filter of "The AI Telco Engineer" (arXiv 2604.19803, appendix C-B), written from the paper.

It uses ACK/NACKs alone, and its defaults are the paper's. That replays the latest 64 at each decision; we carry the
belief forward, which the blur makes nearly the same at a 64th of the cost. The paper has one layer: we send at the rank
usually reported, or a lower one while that is out of reach, with a belief for each. The least width of a waterfall is
ours too, and so is a wider bound on the outer loop for targets below 10 %.
"""

import math
from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.classical.beliefs import bler_at, blur
from lighttune_agents.classical.track_record import TRACK_RECORD, enter, tempered
from lighttune_agents.rules import (
    MAX_RANK,
    THRESHOLDS,
    BlerTarget,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    Rule,
    SearchSpace,
    Share,
    helper,
    local,
    parameters,
    record,
    within,
)
from lighttune_agents.rules.table import clipped, fill_thresholds, granted_rank, level_for, nearest_rank, rank_in_reach

_STEP_DB = 0.25
_GRID_DB = np.arange(-12, 30 + _STEP_DB, _STEP_DB)
_N_POINTS = len(_GRID_DB)
_PRIOR = np.exp(-0.5 * ((_GRID_DB - 9) / 6.5) ** 2)
_PRIOR /= _PRIOR.sum()
_UNIFORM_SHARE, _TRIMMED_SHARE = 0.006, 0.15
_LEAST_OFFSET_DB = -2.94
_MOST_OFFSET_DB = 0.25
_LEAST_FOR_LOW_TARGETS_DB = -30.0
_FIRST_GUESS_DB = 7.0
_LEAST_BLER = 1e-7
_MOST_BLUR_DB = 3
_MOST_TAPS = 2 * (int(3 * _MOST_BLUR_DB / _STEP_DB) + 1) + 1
_STATE = record(
    bler_target=float,
    step_db=float,
    width_db=float,
    credit=float,  # ACKs, less what the NACKs have cost
    n_heard=int,
    usual_rank=int,
    heard_rank=int,  # of the latest outcome
    sinr_db=(float, MAX_RANK),  # by rank - 1
    beliefs=(float, (MAX_RANK, _N_POINTS)),
    n_taps=int,
    taps=(float, _MOST_TAPS),  # of the blur
    track=TRACK_RECORD,
    thresholds_db=THRESHOLDS,
)
_WORK = record(belief=(float, _N_POINTS))


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    state.sinr_db[:] = _FIRST_GUESS_DB
    for column in range(MAX_RANK):
        for point in range(_N_POINTS):
            state.beliefs[column, point] = _PRIOR[point]
    reach = int(3 * settings.blur_db / _STEP_DB) + 1
    state.n_taps = 2 * reach + 1
    for tap in range(state.n_taps):
        state.taps[tap] = math.exp(-0.5 * ((tap - reach) * _STEP_DB / settings.blur_db) ** 2)
    total = state.taps.sum()
    for tap in range(state.n_taps):
        state.taps[tap] /= total
    fill_thresholds(state.thresholds_db, link, settings.bler_target)


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    state.usual_rank = nearest_rank(link, report.mean_rank)


@helper
def _weigh(state: Record, sent: Record, rank: int, is_ack: bool, out: np.ndarray) -> None:
    """Write a rank's belief, blurred, times the chance of a format's outcome."""
    blur(state.beliefs[rank - 1], state.taps[: state.n_taps], out)
    width_db = max(sent.width_db[0], state.width_db)
    for point in range(_N_POINTS):
        bler = bler_at(_GRID_DB[point], sent.half_db[0], width_db, _LEAST_BLER)
        out[point] = ((1 - _UNIFORM_SHARE) * out[point] + _UNIFORM_SHARE / _N_POINTS) * (1 - bler if is_ack else bler)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    """Update the belief, and take its mean between two percentiles."""
    if outcome.attempt > 1:
        return
    work, belief = local(_WORK), state.beliefs[outcome.rank - 1]
    _weigh(state, link.formats[outcome.rank - 1, outcome.level], outcome.rank, outcome.is_ack, work.belief)
    total, below, moment = work.belief.sum(), 0.0, 0.0
    enter(state.track, 1 - total if outcome.is_ack else total, 1.0 - outcome.is_ack)
    for point in range(_N_POINTS):
        belief[point] = work.belief[point] / total
        moment += point * max(min(below + belief[point], 1 - _TRIMMED_SHARE) - max(below, _TRIMMED_SHARE), 0.0)
        below += belief[point]
    state.sinr_db[outcome.rank - 1] = _GRID_DB[0] + moment / (1 - 2 * _TRIMMED_SHARE) * _STEP_DB
    state.credit += 1.0 if outcome.is_ack else 1 - 1 / state.bler_target
    state.n_heard += 1
    state.heard_rank = outcome.rank


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    least_db = _LEAST_OFFSET_DB if state.bler_target > 0.0999 else _LEAST_FOR_LOW_TARGETS_DB
    offset_db = clipped(state.step_db * state.credit, least_db, _MOST_OFFSET_DB)
    if 0 < state.n_heard < 10:  # The paper is shy after its first few outcomes.
        offset_db -= 0.95 if state.n_heard < 5 else 0.35
    rank = state.usual_rank
    if state.n_heard:
        heard_db = state.sinr_db[state.heard_rank - 1] + offset_db
        rank = rank_in_reach(state.thresholds_db, link, rank, state.heard_rank, heard_db)
    rank = granted_rank(grant, rank)
    return rank, level_for(state.thresholds_db, link, rank, state.sinr_db[rank - 1] + offset_db)


@helper
def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    """Go by the belief that the next outcome will meet."""
    work = local(_WORK)
    _weigh(state, link.formats[rank - 1, level], rank, False, work.belief)
    nack_weight = work.belief.sum()
    _weigh(state, link.formats[rank - 1, level], rank, True, work.belief)
    return tempered(state.track, nack_weight / (nack_weight + work.belief.sum()))


@parameters
class GridFilter(Rule):
    """Adds a bounded outer loop to the belief's trimmed mean, and then looks the MCS up.

    Args:
        blur_db: The deviation by which the belief widens with each outcome.
        step_db: What an ACK adds to the outer loop.
        width_db: The least deviation of a waterfall.
    """

    bler_target: BlerTarget = None
    blur_db: Annotated[float, within(0.01, _MOST_BLUR_DB, "dB")] = 0.52
    step_db: Share = 0.0237
    width_db: Annotated[float, within(0, 10, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[SearchSpace] = {
        "bler_target": "0.02:0.7:log",
        "blur_db": "0.01:3.0:log",
        "step_db": "0.00001:1.0:log",
        "width_db": "0.05:10.0:log",
    }

    state_type = _STATE
    events = Events(choose, start, on_report, on_outcome, bler_of=bler_of)
