"""The events that LightTune and its rivals share: predict each candidate's BLER, choose one, and learn from it.

A *period* is the time for which a choice holds. An algorithm puts its own `judge`, `predict` and `learn` in place of
those here, and a subclass in Python puts its own methods in place of any.
"""

from typing import Any

import numpy as np

from lighttune_agents.lighttune.features import (
    OBSERVER,
    begin_observer,
    correct,
    follow_report,
    note_width,
    write_features,
)
from lighttune_agents.lighttune.loops import LOOPS, begin_loops, move_loops
from lighttune_agents.rules import (
    MAX_LEVELS,
    MAX_RANK,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    helper,
    local,
    record,
    uniform,
)

# The candidates lie around the table's level; a CQI step is about two MCS steps.
_CQIS_BELOW, _CQIS_ABOVE, _MCS_BELOW, _MCS_ABOVE = 3, 2, 6, 4
# For each dB by which a rank's lowest level is out of reach, a level less is tried. Past this, the rank is not.
_OUT_OF_REACH_DB = 6.0
_HOPELESS_BLER = 0.9
_OTHER_WIDTH = 0.2  # in that feature, which is half again as many PRBs
# A gNB that hears reports more rarely decides this often all the same. Else a bad choice would last for seconds.
LONGEST_PERIOD_SLOTS = 80
# The share of a period that a UE waits to have answered. It hears once a period, so waiting for the last few
# ACK/NACKs would cost it a whole period more.
_ENOUGH_AT_UE = 0.75


def candidates_type(n_features: int) -> np.dtype:
    """Return the record in which formats are judged. A model has one as its `candidates`."""
    candidate = record(rank=int, level=int, bler=float, features=(np.float32, n_features))
    return record(one=(candidate, 1), many=(candidate, MAX_RANK * MAX_LEVELS))


def selector_fields(n_features: int, n_periods: int) -> dict[str, Any]:
    """Return the fields that the states have in common, with room for so many periods that wait for their BLER."""
    period = record(
        first_slot=int,
        answered_slot=int,  # It is over once the outcomes up to this slot are in.
        predicted_bler=float,
        frozen_bler=np.float32,  # as predicted without any tuning
        margin_db=float,
        spread_db=float,
        width=np.float32,
        n_blocks=np.int32,
        n_nacks=np.int32,
        n_counted=np.int32,  # the blocks for which its BLER counts
        rank=np.int8,
        level=np.int8,
        is_blind=bool,  # There was no report yet.
        is_own=bool,  # or the scheduler has chosen its format
        has_others=bool,  # Blocks of other formats were sent in it.
        features=(np.float32, n_features),
    )
    return {
        "seed": int,
        "rank_span": int,
        "rank_cost": float,
        "caution": float,
        "loops": bool,
        "dither": bool,
        "has_new_report": bool,
        "is_due": bool,
        "outer": LOOPS,
        "observer": OBSERVER,
        "rank": int,
        "level_by_rank": (np.int8, MAX_RANK),
        "predicted_bler": float,
        "decided_slot": int,
        "answered_slot": int,
        "n_periods": int,
        "n_closed": int,
        "periods": (period, n_periods),
    }


@helper
def describe(state: Record, link: Link, candidates: np.ndarray, lift_db: float) -> None:
    """Write each candidate's features."""
    for candidate in candidates:
        write_features(state.observer, link, candidate.rank, candidate.level, lift_db, candidate.features)


@helper
def judge(state: Record, link: Link, candidates: np.ndarray) -> None:
    """Write the mean BLER that each candidate would have, by which one is chosen."""


@helper
def predict(state: Record, link: Link, candidates: np.ndarray, period: Record) -> None:
    """Write for one candidate the prediction whose error triggers an update, and the one that is scored."""
    judge(state, link, candidates)
    period.predicted_bler = state.predicted_bler = candidates[0].bler


@helper
def learn(state: Record, link: Link, period: Record, bler: float) -> None:
    """Take a past period's measured BLER."""


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    begin_observer(state.observer)
    note_width(state.observer, link.n_prb)
    begin_loops(state.outer, link)
    state.answered_slot = -1


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    follow_report(state.observer, report)
    state.has_new_report = True


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    """Count a first transmission in the period that it was chosen in."""
    state.answered_slot = max(state.answered_slot, outcome.slot)
    if outcome.attempt > 1:
        return
    for number in range(state.n_periods - 1, state.n_closed - 1, -1):
        period = state.periods[number % len(state.periods)]
        if period.first_slot <= outcome.chosen_slot:
            if not period.has_others or (period.rank == outcome.rank and period.level == outcome.level):
                period.n_blocks += 1
                period.n_nacks += not outcome.is_ack
            return


@helper
def take_bler(state: Record, link: Link, period: Record, bler: float) -> None:
    """Let the model and our loops learn from a period."""
    # A device is told only the BLER, so at a UE each period counts as a whole one.
    period.n_counted = link.csi_period_slots if link.is_ue else period.n_blocks
    learn(state, link, period, bler)
    if state.loops and period.is_blind == (state.observer.n_reports == 0):
        correct(state.observer, period, bler)
    if state.loops and period.is_own:
        move_loops(state.outer, period.level == link.n_levels - 1, bler)


@helper
def _close_periods(state: Record, link: Link) -> None:
    """Learn from the periods that have been answered, and from the oldest if there is no room for another."""
    while state.n_closed < state.n_periods:
        period = state.periods[state.n_closed % len(state.periods)]
        if period.answered_slot > state.answered_slot and state.n_periods - state.n_closed < len(state.periods):
            return
        state.n_closed += 1
        if period.n_blocks:
            take_bler(state, link, period, period.n_nacks / period.n_blocks)


@helper
def _table_level(state: Record, link: Link, rank: int, lift_db: float) -> tuple[int, float]:
    """Return the table's level for the corrected forecast, and how many dB even the lowest level lacks."""
    of_rank = state.observer.ranks[rank - 1]
    formats = link.formats[rank - 1]
    n_passing = 0
    sinr_db = of_rank.forecast_db + of_rank.correction_db + lift_db
    for level in range(link.n_levels):
        n_passing += formats[level].threshold_db <= sinr_db
    return max(n_passing - 1, 0), max(formats[0].threshold_db - sinr_db, 0.0)


@helper
def near_the_table(state: Record, link: Link, rank_span: int, lift_db: float, out: np.ndarray) -> int:
    """List the formats near the table's, at the reported rank and those within a span of it. Return their count."""
    count = 0
    for rank in link.ranks[: link.n_ranks]:
        middle, lacking_db = _table_level(state, link, rank, lift_db)
        if abs(rank - state.observer.reported_rank) <= rank_span and lacking_db < _OUT_OF_REACH_DB:
            lowest = max(middle - (_CQIS_BELOW if link.is_ue else _MCS_BELOW), 0)
            n_above = max((_CQIS_ABOVE if link.is_ue else _MCS_ABOVE) - int(lacking_db), 0)
            for level in range(lowest, min(middle + n_above + 1, link.n_levels)):
                out[count].rank, out[count].level = rank, level
                count += 1
    if not count:
        out[0].rank, out[0].level = link.ranks[0], 0
    return max(count, 1)


@helper
def list_candidates(state: Record, link: Link, out: np.ndarray) -> int:
    """List the formats that are judged, and return their count."""
    return near_the_table(state, link, state.rank_span, state.outer.shift_db, out)


@helper
def best_of(state: Record, link: Link, candidates: np.ndarray, only_rank: int) -> int:
    """Return the place of the candidate of most throughput, among all or at one rank; -1 if there is none.

    Where every one will fail, the lowest is the way out.
    """
    first, best, best_worth, least_bler = -1, -1, -1.0, 1.0
    for place in range(len(candidates)):
        candidate, bler = candidates[place], candidates[place].bler
        if only_rank and candidate.rank != only_rank:
            continue
        # With HARQ a failed block costs a second slot, and sometimes a third; without, it is lost.
        share = 1 / (1 + state.caution * bler + bler * bler) if link.max_transmissions > 1 else 1 - 0.999 * bler
        worth = link.formats[candidate.rank - 1, candidate.level].bits * share
        if candidate.rank != state.observer.reported_rank:
            worth *= 1 - state.rank_cost
        if worth > best_worth:
            best, best_worth = place, worth
        if first < 0:
            first = place
        least_bler = min(least_bler, bler)
    return first if least_bler > _HOPELESS_BLER else best


@helper
def _keep_best(state: Record, link: Link, candidates: np.ndarray) -> None:
    """Note the best rank, and for a scheduler that fixes the rank the best level of each."""
    for rank in link.ranks[: link.n_ranks]:
        place = best_of(state, link, candidates, rank)
        level, _ = _table_level(state, link, rank, state.outer.shift_db)
        state.level_by_rank[rank - 1] = level if place < 0 else candidates[place].level
    best = candidates[max(best_of(state, link, candidates, 0), 0)]
    state.rank = best.rank
    state.level_by_rank[best.rank - 1] = best.level


@helper
def plan(state: Record, link: Link) -> None:
    """Choose the coming period's format."""
    work = local(link.model.candidates)
    if state.dither:
        count = near_the_table(state, link, state.rank_span, 0.0, work.many)
        drawn = work.many[int(count * uniform(state.seed, state.n_periods))]
        state.rank = drawn.rank
        state.level_by_rank[drawn.rank - 1] = drawn.level
        return
    count = list_candidates(state, link, work.many)
    describe(state, link, work.many[:count], state.outer.shift_db)
    judge(state, link, work.many[:count])
    _keep_best(state, link, work.many[:count])


@helper
def _period_slots(link: Link) -> int:
    return link.csi_period_slots if link.is_ue else min(link.csi_period_slots, LONGEST_PERIOD_SLOTS)


@helper
def _next_period(state: Record, link: Link, slot: int, rank: int, level: int, features: np.ndarray) -> int:
    """Enter a period but for its prediction, and return its place in the ring."""
    place = state.n_periods % len(state.periods)
    period = state.periods[place]
    of_rank = state.observer.ranks[rank - 1]
    state.n_periods += 1
    period.first_slot = slot
    period.answered_slot = slot + int(np.ceil(_period_slots(link) * (_ENOUGH_AT_UE if link.is_ue else 1.0))) - 1
    period.rank, period.level = rank, level
    period.margin_db = of_rank.forecast_db - link.formats[rank - 1, level].threshold_db
    period.spread_db = of_rank.spread_db
    period.width = state.observer.width
    period.is_own = level == state.level_by_rank[rank - 1]
    period.is_blind = state.observer.n_reports == 0
    period.has_others = False
    period.n_blocks = period.n_nacks = 0
    for feature in range(len(period.features)):
        period.features[feature] = features[feature]
    return place


@helper
def open_period(state: Record, link: Link, slot: int, rank: int, level: int) -> None:
    """Predict a format's BLER, and keep what learning from it will need."""
    sent = local(link.model.candidates.one)
    sent[0].rank, sent[0].level = rank, level
    describe(state, link, sent, 0.0)
    place = _next_period(state, link, slot, rank, level, sent[0].features)
    predict(state, link, sent, state.periods[place])


@helper
def is_due(state: Record, link: Link, slot: int) -> bool:
    """Return whether a period has ended: a report has come, or none has for too long."""
    has_rare_reports = _period_slots(link) < link.csi_period_slots
    return state.has_new_report or (has_rare_reports and slot >= state.decided_slot + LONGEST_PERIOD_SLOTS)


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    note_width(state.observer, min(grant.free_prbs, grant.max_prbs))
    _close_periods(state, link)
    if is_due(state, link, grant.slot):
        state.has_new_report, state.decided_slot = False, grant.slot
        plan(state, link)
        open_period(state, link, grant.slot, state.rank, int(state.level_by_rank[state.rank - 1]))


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    rank = grant.rank if grant.rank else state.rank
    return rank, int(state.level_by_rank[rank - 1])


@helper
def on_transmit(state: Record, link: Link, grant: Grant, rank: int, level: int) -> None:
    """A format or a width that another has chosen starts a period of its own, if there is room."""
    latest = state.periods[(state.n_periods - 1) % len(state.periods)]
    is_as_wide = abs(latest.width - state.observer.width) < _OTHER_WIDTH
    if latest.rank == rank and latest.level == level and is_as_wide:
        return
    if latest.first_slot >= grant.slot and state.n_closed < state.n_periods:  # No block was sent in it.
        state.n_periods -= 1
    elif state.n_periods - state.n_closed >= len(state.periods) - 1:
        latest.has_others = True
        return
    else:
        latest.answered_slot = min(latest.answered_slot, grant.slot - 1)
    open_period(state, link, grant.slot, rank, level)


@helper
def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    asked = local(link.model.candidates.one)
    asked[0].rank, asked[0].level = rank, level
    describe(state, link, asked, 0.0)
    judge(state, link, asked)
    return asked[0].bler


@helper
def predicted_bler(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return state.predicted_bler


SELECTION = Events(choose, start, on_report, on_outcome, on_slot, on_transmit, bler_of, predicted_bler)
