"""Latent Thompson sampling, after Saxena, Tullberg and Jaldén (arXiv 2010.08651).

Only the structure is theirs: a belief over the SINR, a pessimistic draw, the level of most expected throughput, and a
belief that widens with time. The grid, the constants, the start from the first report and the choice of rank are ours.
It is not told the Doppler: the widening is tuned.
"""

import math
from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.classical.beliefs import bler_at, blur
from lighttune_agents.classical.track_record import TRACK_RECORD, enter, tempered
from lighttune_agents.rules import (
    MAX_LEVELS,
    MAX_RANK,
    THRESHOLDS,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    Rule,
    SearchSpace,
    helper,
    local,
    parameters,
    record,
    uniform,
    within,
)
from lighttune_agents.rules.table import fill_thresholds, granted_rank, largest_format, nearest_rank

_GRID_STEP_DB = 0.25
_GRID_DB = np.arange(-15, 45, _GRID_STEP_DB)
_N_POINTS = len(_GRID_DB)
_PRIOR_DB = 4.0
_LEAST_BLER = 1e-6
_SAMPLES_PER_PERIOD = 4  # a period's ACK/NACKs are far from independent, so they count as this many at most
_MOST_REACH, _MOST_RUNS = 100, 8
# Outcomes of one format that followed each other.
_RUN = record(rank=np.int32, level=np.int32, n_acks=np.int32, n_nacks=np.int32)
_STATE = record(
    seed=int,
    fading_db=float,
    n_draws=int,
    usual_rank=int,
    drawn_point=int,
    reported_db=(float, MAX_RANK),  # by rank - 1; at a UE, its mean measurements
    has_belief=(bool, MAX_RANK),
    beliefs=(float, (MAX_RANK, _N_POINTS)),
    best_levels=(np.int8, (MAX_RANK, _N_POINTS)),  # at each SINR
    n_taps=int,
    taps=(float, 2 * _MOST_REACH + 1),  # by which a belief widens in a step
    n_runs=int,
    runs=(_RUN, _MOST_RUNS),  # that are not yet weighed
    track=TRACK_RECORD,
    thresholds_db=THRESHOLDS,
)
_WORK = record(belief=(float, _N_POINTS), blers=(float, MAX_LEVELS), bits=(float, MAX_LEVELS))


@helper
def _bler(state: Record, sent: Record, point: int) -> float:
    return bler_at(_GRID_DB[point], sent.half_db[0], math.sqrt(sent.width_db[0] ** 2 + state.fading_db**2), _LEAST_BLER)


@helper
def _best_level(state: Record, link: Link, rank: int, point: int, nack_price: float) -> int:
    work, most_bits = local(_WORK), -math.inf
    for level in range(link.n_levels):
        sent = link.formats[rank - 1, level]
        work.blers[level] = _bler(state, sent, point)
        work.bits[level] = np.rint(1000 * sent.bits * (1 - work.blers[level] - _LEAST_BLER)) / 1000
        most_bits = max(most_bits, work.bits[level])
    best, best_worth = 0, -math.inf
    for level in range(link.n_levels):
        worth = work.bits[level] - nack_price * most_bits * work.blers[level]
        if worth > best_worth:
            best, best_worth = level, worth
    return best


@helper
def _fill_taps(state: Record, drift_db: float) -> None:
    """Repeated small moves give the right variance even where it is below the grid's step."""
    variance = (drift_db / _GRID_STEP_DB) ** 2
    n_moves = int(2 * variance) + 1
    side, reach = variance / n_moves / 2, min(n_moves, _MOST_REACH)
    state.n_taps, state.taps[reach] = 2 * reach + 1, 1.0
    for _ in range(n_moves):
        before = 0.0
        for tap in range(state.n_taps):
            weight = state.taps[tap]
            after = state.taps[tap + 1] if tap + 1 < state.n_taps else 0.0
            state.taps[tap] = (1 - 2 * side) * weight + side * (before + after)
            before = weight


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    fill_thresholds(state.thresholds_db, link, 0.1)
    _fill_taps(state, settings.drift_db)
    for rank in link.ranks[: link.n_ranks]:
        for point in range(_N_POINTS):
            state.best_levels[rank - 1, point] = _best_level(state, link, rank, point, settings.nack_price)


@helper
def _start_belief(state: Record, rank: int) -> None:
    """Give a rank its first belief, unless it has one."""
    if not state.has_belief[rank - 1]:
        state.has_belief[rank - 1] = True
        for point in range(_N_POINTS):
            deviations = (_GRID_DB[point] - state.reported_db[rank - 1]) / _PRIOR_DB
            state.beliefs[rank - 1, point] = math.exp(-0.5 * deviations**2) + 1e-9


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    for column in range(MAX_RANK):
        state.reported_db[column] = (
            report.mean_sinr_db_by_rank[column] if link.is_ue else report.sinr_db_by_rank[column]
        )
    state.usual_rank = nearest_rank(link, report.mean_rank)
    if link.is_ue:
        state.usual_rank, _ = largest_format(state.thresholds_db, link, state.reported_db, 0.0)


@helper
def _weigh_runs(state: Record, link: Link) -> None:
    n_blocks = 0
    for run in state.runs[: state.n_runs]:
        n_blocks += run.n_acks + run.n_nacks
    weight = min(1.0, _SAMPLES_PER_PERIOD / n_blocks)
    for run in state.runs[: state.n_runs]:
        _start_belief(state, run.rank)
        belief = state.beliefs[run.rank - 1]
        sent = link.formats[run.rank - 1, run.level]
        all_weight, nack_weight = belief.sum(), 0.0
        for point in range(_N_POINTS):
            bler = _bler(state, sent, point)
            nack_weight += belief[point] * bler
            if n_blocks == 1:
                belief[point] *= bler if run.n_nacks else 1 - bler
            else:
                belief[point] *= bler ** (weight * run.n_nacks) * (1 - bler) ** (weight * run.n_acks)
        enter(state.track, nack_weight / all_weight, run.n_nacks / (run.n_acks + run.n_nacks))
        # Only a draw scales a belief, and the blocks of a log may long be of another rank than the drawn one.
        total = belief.sum()
        if total < 1e-30:
            for point in range(_N_POINTS):
                belief[point] /= total
    state.n_runs = 0


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    """A gNB weighs each first transmission at once, and a UE its whole period together."""
    if outcome.attempt > 1:
        return
    latest = state.runs[max(state.n_runs - 1, 0)]
    if not state.n_runs or latest.rank != outcome.rank or latest.level != outcome.level:
        state.runs[state.n_runs] = local(_RUN)
        state.n_runs += 1
    run = state.runs[state.n_runs - 1]
    run.rank, run.level = outcome.rank, outcome.level
    run.n_acks += outcome.is_ack
    run.n_nacks += not outcome.is_ack
    if not link.is_ue or state.n_runs == _MOST_RUNS:
        _weigh_runs(state, link)


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    """Widen the usual rank's belief, and draw a point of the grid from it, but at most that of its mean."""
    if state.n_runs:
        _weigh_runs(state, link)
    if grant.is_repeat and state.has_belief[state.usual_rank - 1]:
        return
    _start_belief(state, state.usual_rank)
    work = local(_WORK)
    belief = state.beliefs[state.usual_rank - 1]
    blur(belief, state.taps[: state.n_taps], work.belief)
    total = work.belief.sum()
    wanted = uniform(state.seed, state.n_draws) * total
    running = 0.0
    mean_db = 0.0
    drawn = 0
    for point in range(_N_POINTS):
        belief[point] = work.belief[point] / total + 1e-12
        running += work.belief[point]
        mean_db += belief[point] * _GRID_DB[point]
        drawn += running < wanted
    state.n_draws += 1
    state.drawn_point = min(drawn, int(np.rint((mean_db - _GRID_DB[0]) / _GRID_STEP_DB)))


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    """Another rank is taken to be as far from the drawn SINR as the reports say."""
    rank = granted_rank(grant, state.usual_rank)
    shift_db = state.reported_db[rank - 1] - state.reported_db[state.usual_rank - 1]
    point = min(max(state.drawn_point + int(shift_db / _GRID_STEP_DB), 0), _N_POINTS - 1)
    return rank, state.best_levels[rank - 1, point]


@helper
def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    """Go by the rank's belief, or by the usual rank's if it has none."""
    belief = state.beliefs[(rank if state.has_belief[rank - 1] else state.usual_rank) - 1]
    nack_weight = 0.0
    for point in range(_N_POINTS):
        nack_weight += belief[point] * _bler(state, link.formats[rank - 1, level], point)
    return tempered(state.track, nack_weight / belief.sum())


@parameters
class Thompson(Rule):
    """Keeps a belief for each rank.

    Args:
        drift_db: The standard deviation by which a belief widens in a step.
        fading_db: That of the SINR about the believed one, from slot to slot.
        nack_price: What a NACK costs beside its bits, as a share of the best expected bits. It has no BLER target.
    """

    drift_db: Annotated[float, within(0.01, 5, "dB")] = 0.2
    fading_db: Annotated[float, within(0, 10, "dB")] = 1.0
    nack_price: Annotated[float, within(0, 1000, "a price")] = 0.0

    search_space: ClassVar[SearchSpace] = {
        "drift_db": "0.01:5.0:log",
        "fading_db": "0.0:8.0",
        "nack_price": "0.01:100.0:log",
    }

    families: ClassVar[tuple[str, ...]] = ("ue", "slot")
    state_type = _STATE
    events = Events(choose, start, on_report, on_outcome, on_slot, bler_of=bler_of)
