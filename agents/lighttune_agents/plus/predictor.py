"""The half of lighttune-plus that predicts: from reports and ACK/NACKs to the SINR that each format will meet."""

import math

import numpy as np

from lighttune_agents.plus.belief import FALSE_ACKS, FILTER, HISTORY, N_FILTERS, PRIORS, begin_filters, move_on, observe
from lighttune_agents.plus.calibration import (
    BLOCK,
    CONTEXT,
    calibrated,
    describe_block,
    describe_slot,
    learn,
    note_block,
)
from lighttune_agents.plus.forecast import (
    N_ATTEMPTS,
    N_COLUMNS,
    SHAPE,
    chance_of_passing,
    keep_plausible,
    modulation_of,
    write_forecast,
    write_guess,
)
from lighttune_agents.plus.price import WELL_KNOWN_BLER
from lighttune_agents.plus.reports import STATISTICS, begin_statistics, enter_outcome, enter_report, write_inputs
from lighttune_agents.plus.verdict import join
from lighttune_agents.rules import MAX_RANK, Grant, Link, Outcome, Record, Report, clipped, helper, local, record
from lighttune_agents.rules.records import MAX_ATTEMPTS
from lighttune_gym import LinkInfo

_GROUPS_PER_PERIOD = 12  # A UE takes a period's outcomes in about so many groups, and a gNB each by itself.
_USUAL_KEPT = 17  # forecasts, which serve 16 HARQ processes
_UNIT_DB, _MOST_UNITS = 2.0**-8, 32767.0  # Past forecasts are kept in 16 bits.
_FLOOR_SHARE = 0.1  # of the BLER target, at most. A link on which rare errors are asked for must allow them.
WORK = record(block=BLOCK)
_TALLY = record(rank=np.int16, level=np.int16, n_blocks=np.int16, n_nacks=np.int16)
# Outcomes that share a forecast, and are learned from together.
_GROUP = record(
    n_outcomes=int,
    place=int,  # of that forecast
    first_rank=int,
    last_slot=int,
    tallies=(_TALLY, MAX_ATTEMPTS),  # for each attempt, of the first format that had it
)


def predictor_type(link: LinkInfo) -> np.dtype:
    """Return the predictor's record. It keeps each new block's forecast until its transmissions have been answered."""
    n_needed = -(-link.round_trip_slots // (link.csi_period_slots if link.family == "ue" else 1)) + 2
    n_needed = n_needed if link.family == "ue" else min(n_needed, link.harq_processes + 1)
    n_kept = _USUAL_KEPT if n_needed <= _USUAL_KEPT else (1 << (n_needed - 2).bit_length()) + 1
    return record(
        margin_db=float,
        least_bler=float,
        sharpness=float,
        trust=float,
        learns=bool,
        calibrates=bool,
        n_attempts=int,  # that it counts with
        statistics=STATISTICS,
        is_blind=bool,  # It has had only stand-ins for reports.
        first_slot=int,  # from which blocks count: those before a first report tell nothing of its error
        priors=PRIORS,
        history=HISTORY,
        filters=(FILTER, N_FILTERS),
        group=_GROUP,
        forecast=(np.float32, SHAPE),  # from the reports alone
        verdict=(np.float32, SHAPE),  # the SINR that the coming step will meet, laid out as a forecast
        n_blocks=int,
        past_slots=(int, n_kept),  # a ring: from which each past forecast was in force
        past_forecasts=(np.int16, (n_kept, *SHAPE)),
        context=CONTEXT,
        past_blocks=(BLOCK, 1 if link.family == "ue" else n_kept),
    )


@helper
def begin_predictor(predictor: Record, link: Link, settings: Record) -> None:
    """Set a predictor up."""
    predictor.n_attempts = link.max_transmissions if settings.counts_harq else 1
    predictor.calibrates = settings.calibrates and settings.learns and not link.is_ue
    if settings.bler_target:
        predictor.margin_db += settings.rare_margin_db * math.log10(max(WELL_KNOWN_BLER / settings.bler_target, 1.0))
    most_floor = _FLOOR_SHARE * settings.bler_target if settings.bler_target else 1.0
    predictor.least_bler = predictor.history.false_nacks = min(settings.false_nacks, most_floor)
    begin_statistics(predictor.statistics, link, not settings.weighs_reports)
    begin_filters(predictor.filters, predictor.priors, False)


@helper
def take_report(predictor: Record, link: Link, report: Report) -> None:
    """Enter a report. The filters start afresh with the first stand-in, and with the first real one after that."""
    enter_report(predictor.statistics, link, report)
    is_blind = not predictor.statistics.memory.n_reports
    if is_blind != predictor.is_blind:
        predictor.is_blind, predictor.first_slot = is_blind, 0 if is_blind else report.slot
        predictor.history.updates = 0
        predictor.group = local(_GROUP)
        begin_filters(predictor.filters, predictor.priors, is_blind)


@helper
def _place_for(predictor: Record, slot: int) -> int:
    """Return that of the past forecast that was in force in a slot, or else that of the oldest."""
    size = len(predictor.past_slots)
    oldest = max(predictor.n_blocks - size, 0)
    number = max(predictor.n_blocks - 1, 0)
    while number > oldest and predictor.past_slots[number % size] > slot:
        number -= 1
    return number % size


@helper
def _learn_from_group(predictor: Record, link: Link) -> None:
    group, forecast = predictor.group, local(predictor.forecast)
    for rank in range(MAX_RANK):
        for attempt in range(N_ATTEMPTS):
            for column in range(N_COLUMNS):
                forecast[rank, attempt, column] = (
                    _UNIT_DB * predictor.past_forecasts[group.place, rank, attempt, column]
                )
    move_on(predictor.filters, predictor.history, forecast, group.first_rank - 1, group.last_slot)
    for attempt in range(predictor.n_attempts):
        tally = group.tallies[attempt]
        if tally.n_blocks:
            sent = link.carried[tally.rank - 1, tally.level]
            nacks = tally.n_nacks / tally.n_blocks
            observe(predictor.filters, predictor.history, forecast, tally.rank - 1, sent, attempt, nacks)
    predictor.group = local(_GROUP)


@helper
def hear(predictor: Record, calibration: Record, link: Link, outcome: Outcome) -> None:
    """Take an outcome, which is judged by the forecast of its own slot."""
    enter_outcome(predictor.statistics, outcome)
    if not (predictor.learns and predictor.n_blocks):
        return
    group = predictor.group
    place = _place_for(predictor, outcome.slot)
    if predictor.calibrates and outcome.attempt == 1:
        predictor.context.n_heard += 1
        if predictor.past_slots[place] == outcome.slot:
            learn(calibration, predictor.context, predictor.past_blocks[place], 1.0 - outcome.is_ack)
    if outcome.slot < predictor.first_slot:
        return
    most_outcomes = (link.csi_period_slots - 1) // _GROUPS_PER_PERIOD + 1 if link.is_ue else 1
    if group.n_outcomes and (group.n_outcomes == most_outcomes or group.place != place):
        _learn_from_group(predictor, link)
    if not group.n_outcomes:
        group.place, group.first_rank = place, outcome.rank
    group.n_outcomes += 1
    group.last_slot = outcome.slot
    # The gNB's own loop may send any MCS of the reported rank.
    tally = group.tallies[min(outcome.attempt, MAX_ATTEMPTS) - 1]
    level = outcome.mcs if link.gnb_outer_loop else outcome.level
    if not tally.n_blocks:
        tally.rank, tally.level = outcome.rank, level
    if tally.rank == outcome.rank and tally.level == level:
        tally.n_blocks += 1
        tally.n_nacks += not outcome.is_ack


@helper
def predict(predictor: Record, calibration: Record, link: Link, grant: Grant) -> None:
    """Write the verdict for a slot or, at a UE, for the middle of the period that it starts."""
    if predictor.group.n_outcomes:
        _learn_from_group(predictor, link)
    statistics = predictor.statistics
    write_inputs(statistics, link, grant)
    if predictor.is_blind:
        write_guess(statistics.base_db, predictor.forecast)
    else:
        write_forecast(link.model, statistics.inputs, statistics.base_db, predictor.sharpness, predictor.forecast)
        top_modulation = modulation_of(link.formats[link.ranks[0] - 1, link.n_levels - 1].bits_per_symbol)
        keep_plausible(predictor.forecast, statistics.base_db, top_modulation)
    highest_rank = link.ranks[link.n_ranks - 1]
    slot = grant.slot + (link.csi_period_slots / 2 if link.is_ue else 0.0)
    join(
        predictor.filters, predictor.history, predictor.forecast, highest_rank, slot, predictor.trust, predictor.verdict
    )
    if predictor.calibrates:
        width_prbs = statistics.surroundings.width_prbs
        describe_slot(calibration, predictor.context, grant.slot, link.slot_ms, width_prbs, predictor.is_blind)


@helper
def chance_of_failing(predictor: Record, rank: int, sent: Record, attempt: int) -> float:
    """Return the chance that the SINR is too low for a format, even by an attempt that counts from 0."""
    return 1 - chance_of_passing(predictor.verdict, rank - 1, sent, attempt, predictor.margin_db)


@helper
def with_control_errors(predictor: Record, chance: float) -> float:
    """Return the chance of a NACK, which a control channel's error may bring or hide."""
    return predictor.least_bler + (1 - predictor.least_bler - FALSE_ACKS) * chance


@helper
def first_bler(predictor: Record, calibration: Record, link: Link, rank: int, level: int) -> float:
    """Return the chance that a block fails at its first attempt."""
    sent, work = link.carried[rank - 1, level], local(WORK)
    work.block = predictor.context.block
    bler = with_control_errors(predictor, chance_of_failing(predictor, rank, sent, 0))
    return calibrated(calibration, predictor.context, level, sent.half_db[0], bler, work.block)


@helper
def keep_block(predictor: Record, calibration: Record, link: Link, slot: int, rank: int, level: int) -> None:
    """Keep what was predicted for a new block, until its outcome is heard."""
    place = predictor.n_blocks % len(predictor.past_slots)
    predictor.n_blocks += 1
    predictor.past_slots[place] = slot
    for row in range(MAX_RANK):
        for attempt in range(N_ATTEMPTS):
            for column in range(N_COLUMNS):
                units = clipped(predictor.forecast[row, attempt, column] / _UNIT_DB, -_MOST_UNITS, _MOST_UNITS)
                predictor.past_forecasts[place, row, attempt, column] = int(units)
    if predictor.calibrates:
        sent = link.carried[rank - 1, level]
        bler = with_control_errors(predictor, chance_of_failing(predictor, rank, sent, 0))
        predictor.past_blocks[place] = predictor.context.block
        describe_block(calibration, predictor.context, level, sent.half_db[0], bler, predictor.past_blocks[place])
        note_block(calibration, predictor.context, slot, sent.half_db[0])
