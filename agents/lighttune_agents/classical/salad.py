"""SALAD (Wiesmayr et al., arXiv 2510.05784): an SINR estimate from ACK/NACKs alone, probing, and a BLER feedback loop.

The estimator, the probe, the online choice of the step and the defaults are those of the authors' release. The
sigmoids are fitted to our error model, but no steeper than theirs: those of our large blocks are
ten times as steep, and with them the loop misses its target. SALAD has one layer and no reports; we send at the rank
usually reported, or a lower one while that is out of reach. We keep an estimate for each rank, and start each from the
report. Its least predicted BLER and least target, which suit a target of 10 %, fall with a lower one here; else it
could not go below 5 %.
"""

import math
from typing import Annotated, ClassVar

from lighttune_agents.classical.salad_teacher import TEACHER, bler_at, move_db, teach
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
    clipped,
    helper,
    parameters,
    record,
    uniform,
    within,
)
from lighttune_agents.rules.table import fill_thresholds, granted_rank, nearest_rank, rank_in_reach

_LOGISTIC_PER_NORMAL = 1 / 1.702  # the scale of the sigmoid closest to a normal CDF
_MAX_WINDOW = 1000
_STATE = record(
    seed=int,
    bler_target=float,
    step=float,
    adapts_step=bool,
    window=int,
    probe_score=float,
    probe_chance=float,
    probe_target=float,
    feedback_gain=float,
    least_scale_db=float,
    credit=float,  # the NACKs that the target allows, less those that came
    score=float,  # by how many deviations the recent outcomes were better than predicted
    scales_to_spare=float,  # above a sigmoid's centre, for this slot's target
    n_slots=int,
    n_heard=int,
    usual_rank=int,
    heard_rank=int,  # of the latest outcome
    used_rank=int,
    reported_db=(float, MAX_RANK),  # by rank - 1
    sinr_db=(float, MAX_RANK),  # NaN before that rank is used
    surprises=(float, _MAX_WINDOW),  # a ring: the predicted BLER, less 1 for a NACK
    teacher=TEACHER,
    track=TRACK_RECORD,
    thresholds_db=THRESHOLDS,
)


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    state.sinr_db[:] = math.nan
    fill_thresholds(state.thresholds_db, link, settings.bler_target)


@helper
def _estimate_db(state: Record, rank: int) -> float:
    return state.reported_db[rank - 1] if math.isnan(state.sinr_db[rank - 1]) else state.sinr_db[rank - 1]


@helper
def _scale_db(state: Record, sent: Record) -> float:
    return max(sent.width_db[0] * _LOGISTIC_PER_NORMAL, state.least_scale_db)


@helper
def _modelled_bler(state: Record, rank: int, sent: Record) -> float:
    """Go by the sigmoid, within the limits that SALAD itself sets on it."""
    bler = bler_at(_estimate_db(state, rank), sent.half_db[0], _scale_db(state, sent))
    return clipped(bler, min(0.05, state.bler_target / 2), 0.95)


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    for column in range(MAX_RANK):
        state.reported_db[column] = report.sinr_db_by_rank[column]
    state.usual_rank = nearest_rank(link, report.mean_rank)


@helper
def _score(state: Record) -> float:
    total, variance = 0.0, 0.0
    for surprise in state.surprises[: min(state.n_heard, state.window)]:
        total += surprise
        variance += abs(surprise) * (1 - abs(surprise))
    return total / math.sqrt(variance)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    if outcome.attempt > 1:
        return
    sent = link.formats[outcome.rank - 1, outcome.level]
    is_nack = not outcome.is_ack
    sinr_db = _estimate_db(state, outcome.rank)
    scale_db = _scale_db(state, sent)
    bler = _modelled_bler(state, outcome.rank, sent)
    state.sinr_db[outcome.rank - 1] = sinr_db + state.step * move_db(bler, is_nack, scale_db)
    if state.adapts_step:
        state.step = teach(state.teacher, outcome.rank, sinr_db, sent.half_db[0], scale_db, is_nack, state.step)
    enter(state.track, bler, 1.0 * is_nack)
    state.credit += state.bler_target - is_nack
    state.surprises[state.n_heard % state.window] = bler - is_nack
    state.n_heard += 1
    state.heard_rank = outcome.rank
    state.score = _score(state)


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    """Set this slot's rank, and its target, which is now and then that of a probe."""
    state.used_rank = state.usual_rank
    if state.n_heard:
        heard_db = state.sinr_db[state.heard_rank - 1]
        state.used_rank = rank_in_reach(state.thresholds_db, link, state.usual_rank, state.heard_rank, heard_db)
    state.sinr_db[state.used_rank - 1] = _estimate_db(state, state.used_rank)
    state.n_slots += not grant.is_repeat
    probes = state.score > state.probe_score and uniform(state.seed, state.n_slots - 1) < state.probe_chance
    target = (state.probe_target if probes else state.bler_target) + state.feedback_gain * state.credit
    state.scales_to_spare = math.log(1 / clipped(target, min(state.bler_target / 100, 0.001), 0.99) - 1)


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    rank = granted_rank(grant, state.used_rank)
    sinr_db = _estimate_db(state, rank)
    for level in range(link.n_levels - 1, 0, -1):
        sent = link.formats[rank - 1, level]
        if sinr_db >= sent.half_db[0] + state.scales_to_spare * _scale_db(state, sent):
            return rank, level
    return rank, 0


@helper
def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return tempered(state.track, _modelled_bler(state, rank, link.formats[rank - 1, level]))


@parameters
class Salad(Rule):
    """The authors' names: `step` is epsilon, `window` W, `probe_score` rho and `feedback_gain` k_E."""

    bler_target: BlerTarget = None
    step: Annotated[float, within(0, 10, "a gain")] = 1.0
    adapts_step: bool = True
    window: Annotated[int, within(1, _MAX_WINDOW, "a number of ACK/NACKs")] = 15
    probe_score: Annotated[float, within(0, 10, "standard deviations")] = 0.25
    probe_chance: Share = 0.15
    probe_target: Annotated[float, within(1e-6, 0.99, "a share")] = 0.95
    feedback_gain: Share = 0.02
    least_scale_db: Annotated[float, within(0, 5, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[SearchSpace] = {
        "bler_target": "0.02:0.7:log",
        "step": "0.003:5.0:log",
        "probe_chance": "0.0:1.0",
        "feedback_gain": "0.00003:1.0:log",
        "probe_score": "0.0:10.0",
        "adapts_step": (False, True),
    }

    state_type = _STATE
    events = Events(choose, start, on_report, on_outcome, on_slot, bler_of=bler_of)
