"""Corrects the predicted BLERs at a gNB by what no simulator has taught, such as a slot that always fails more often.

A logistic regression starts from the predicted chance. Its further inputs are the format, the grant's width, the slot's
place in the frame, the pause before it and the user's recent outcomes. A cell's users learn it together. It counts only
as far as it has predicted better than the uncorrected chances, so it does no harm where those are right.

A scheduler that chooses the formats by itself, as in a log, tells by its choice what it knows. The agent's own choices
tell it nothing, and it would only mislead itself by them. So the format is an input only while another chooses.
"""

import math

import numpy as np

from lighttune_agents.rules import MAX_LEVELS, Record, clipped, helper, record
from lighttune_agents.rules.regression import fit, forget, log_likelihood, logit, regression_type, sigmoid, weighted_sum

# Each input with the prior variance of its weight. They were chosen on the first two thirds of four real logs.
_OF_THE_FORMAT = {
    "log_odds": 0.7,
    "blind_log_odds": 0.3,
    "needed": 1.0,  # the SINR that it needs
    "needed_by_width": 0.4,
    "over_usual": 0.4,
    "over_latest": 0.4,
}
_OF_THE_SLOT = {
    "one": 0.5,
    "is_blind": 0.5,
    "width": 0.4,
    "squared_width": 1.0,
    "width_over_usual": 0.1,
    "pause": 0.15,
    "is_new": 0.4,
    "unanswered": 0.15,
    "latest_surprise": 0.15,
    "usual_surprise": 0.15,
    "recent_bler": 0.05,
    "usual_bler": 0.2,
}
_PRIOR_VARIANCES = np.array([*_OF_THE_FORMAT.values(), *_OF_THE_SLOT.values()])
_N_OF_THE_FORMAT, _N_INPUTS = len(_OF_THE_FORMAT), len(_PRIOR_VARIANCES)
_LOG_ODDS, _BLIND_LOG_ODDS, _NEEDED, _NEEDED_BY_WIDTH, _OVER_USUAL, _OVER_LATEST = range(_N_OF_THE_FORMAT)
_ONE, _IS_BLIND, _WIDTH, _SQUARED_WIDTH, _WIDTH_OVER_USUAL, _PAUSE = range(_N_OF_THE_FORMAT, _N_OF_THE_FORMAT + 6)
_IS_NEW, _UNANSWERED, _LATEST_SURPRISE, _USUAL_SURPRISE, _RECENT_BLER, _USUAL_BLER = range(_PAUSE + 1, _N_INPUTS)
_LOG_ODDS_UNIT = 1.7
_BLIND_WEIGHT = -0.5 * _LOG_ODDS_UNIT  # A guess starts with half the usual say.
# Four tables add a term each: by the slot, by the slot and the pause, by the MCS, and by the MCS and the width.
_FRAME_SLOTS, _N_PAUSES, _N_WIDTHS, _LEVELS_A_ROW = 20, 6, 9, 3
_TABLE_SIZES = np.array(
    [_FRAME_SLOTS // 2, _FRAME_SLOTS * _N_PAUSES, MAX_LEVELS, (MAX_LEVELS // _LEVELS_A_ROW + 1) * _N_WIDTHS]
)
_TABLE_STARTS = np.cumsum(_TABLE_SIZES) - _TABLE_SIZES
_TABLE_VARIANCES = np.array([0.1, 0.15, 0.06, 0.17])
_N_TABLES, _N_TERMS = len(_TABLE_SIZES), int(_TABLE_SIZES.sum())
_BY_SLOT, _BY_SLOT_AND_PAUSE, _BY_LEVEL, _BY_LEVEL_AND_WIDTH = range(_N_TABLES)
_FORGOTTEN, _FORGOTTEN_OF_A_TERM = 2e-4, 1e-3  # with each block
_USUAL_PRBS, _LONGEST_PAUSE_MS = 52, 1000.0
_RECENT_BLOCKS, _USUAL_FORMATS, _USUAL_BLOCKS = 4, 16, 32  # horizons of running means
# The log odds that the corrected chances are the better ones: at first, with reports and without, and its limits.
_FIRST_EVIDENCE, _LEAST_EVIDENCE, _MOST_EVIDENCE = np.array([-2.5, 5.0]), -6.0, 15.0
_LEAST_WEIGHT = 0.1  # Below it the correction is left out, which saves its time.
_LEAST_GAIN = 0.3  # where the agent chooses. Formats that all seemed alike would leave it no way out of a bad one.
_LEAST_CHANCE = 1e-7
_CHECKED_BLOCKS = 16  # Who has chosen is checked for so many first blocks of a cell, and then for one in so many.

CALIBRATION = record(
    is_begun=bool,
    n_blocks=int,
    led_share=float,  # of recent blocks, whose format another has chosen
    evidence=(float, 2),  # with reports, and without
    regression=regression_type(_N_INPUTS),
    terms=(np.float32, _N_TERMS),
    variances=(np.float32, _N_TERMS),
)
# All that is needed to learn from a block.
BLOCK = record(
    inputs=(np.float32, _N_INPUTS),
    places=(np.int16, _N_TABLES),  # of its terms
    n_terms=np.int16,
    uncorrected=np.float32,
    corrected=np.float32,
    predicted=np.float32,
)
CONTEXT = record(
    n_sent=int,
    n_heard=int,
    sent_slot=int,
    usual_db=float,  # These two are of the SINRs that its blocks have needed.
    latest_db=float,
    usual_width=float,
    latest_surprise=float,  # These two are of NACKs less their predicted chances.
    usual_surprise=float,
    recent_bler=float,
    usual_bler=float,
    weight=float,  # of the corrected chances, in this slot
    gain=float,  # of the uncorrected log odds
    slot_log_odds=float,  # what the slot adds to each format's
    width_place=int,
    block=BLOCK,  # with the slot's inputs
)


@helper
def begin_calibration(calibration: Record) -> None:
    """Set a cell's CALIBRATION up."""
    calibration.is_begun = True
    forget(calibration.regression, _PRIOR_VARIANCES, 1.0)
    calibration.regression.weights[_BLIND_LOG_ODDS] = _BLIND_WEIGHT
    for kind in range(len(_FIRST_EVIDENCE)):
        calibration.evidence[kind] = _FIRST_EVIDENCE[kind]
    for table in range(_N_TABLES):
        for place in range(_TABLE_SIZES[table]):
            calibration.variances[_TABLE_STARTS[table] + place] = _TABLE_VARIANCES[table]


@helper
def describe_slot(
    calibration: Record, context: Record, slot: int, slot_ms: float, width_prbs: float, is_blind: bool
) -> None:
    """Write what all formats of a slot have in common."""
    inputs, places = context.block.inputs, context.block.places
    pause_slots = 1.0 * (slot - context.sent_slot) if context.n_sent else math.inf
    pause_slots = clipped(pause_slots, 1.0, _LONGEST_PAUSE_MS / slot_ms)
    width = math.log(width_prbs / _USUAL_PRBS) / 2
    inputs[_ONE] = 1.0
    inputs[_IS_BLIND] = is_blind
    inputs[_WIDTH] = width
    inputs[_SQUARED_WIDTH] = width * width
    inputs[_WIDTH_OVER_USUAL] = 2 * (width - context.usual_width) if context.n_sent else 0.0
    inputs[_PAUSE] = math.log((pause_slots * slot_ms + 1) / 8) / 2
    inputs[_IS_NEW] = 2 / (2 + context.n_sent)
    inputs[_UNANSWERED] = clipped(context.n_sent - context.n_heard, 0, 8) / 4
    inputs[_LATEST_SURPRISE] = context.latest_surprise
    inputs[_USUAL_SURPRISE] = 5 * context.usual_surprise
    inputs[_RECENT_BLER] = 2 * context.recent_bler
    inputs[_USUAL_BLER] = 3 * context.usual_bler
    pause_place = min(int(math.log2(pause_slots)), _N_PAUSES - 1)
    places[_BY_SLOT] = _TABLE_STARTS[_BY_SLOT] + slot % _TABLE_SIZES[_BY_SLOT]
    places[_BY_SLOT_AND_PAUSE] = _TABLE_STARTS[_BY_SLOT_AND_PAUSE] + slot % _FRAME_SLOTS * _N_PAUSES + pause_place
    context.block.n_terms = _N_TABLES if calibration.led_share > 0.5 else _BY_LEVEL
    context.width_place = int(math.log2(width_prbs))
    context.slot_log_odds = weighted_sum(calibration.regression, inputs, _N_OF_THE_FORMAT, _N_INPUTS)
    context.slot_log_odds += calibration.terms[places[_BY_SLOT]] + calibration.terms[places[_BY_SLOT_AND_PAUSE]]
    weights = calibration.regression.weights
    gain = 1 + (weights[_LOG_ODDS] + is_blind * weights[_BLIND_LOG_ODDS]) / _LOG_ODDS_UNIT
    context.gain = max(gain, 0.0 if context.block.n_terms == _N_TABLES else _LEAST_GAIN)
    weight = sigmoid(calibration.evidence[int(is_blind)])
    context.weight = max(weight - _LEAST_WEIGHT, 0.0) / (1 - _LEAST_WEIGHT)


@helper
def _squashed(difference_db: float) -> float:
    return difference_db / math.sqrt(16 + difference_db * difference_db)


@helper
def _describe_format(context: Record, level: int, needed_db: float, block: Record) -> None:
    inputs, places = block.inputs, block.places
    inputs[_NEEDED] = (needed_db - 10) / 8
    inputs[_NEEDED_BY_WIDTH] = inputs[_NEEDED] * inputs[_WIDTH]
    inputs[_OVER_USUAL] = _squashed(needed_db - context.usual_db) if context.n_sent else 0.0
    inputs[_OVER_LATEST] = _squashed(needed_db - context.latest_db) if context.n_sent else 0.0
    places[_BY_LEVEL] = _TABLE_STARTS[_BY_LEVEL] + level
    by_width = level // _LEVELS_A_ROW * _N_WIDTHS + context.width_place
    places[_BY_LEVEL_AND_WIDTH] = _TABLE_STARTS[_BY_LEVEL_AND_WIDTH] + by_width


@helper
def _corrected(calibration: Record, context: Record, level: int, needed_db: float, bler: float, block: Record) -> float:
    """Return the regression's chance for a format. Where the format is an input, it is written to the slot's BLOCK."""
    log_odds = context.gain * logit(clipped(bler, _LEAST_CHANCE, 1 - _LEAST_CHANCE)) + context.slot_log_odds
    if block.n_terms == _N_TABLES:
        _describe_format(context, level, needed_db, block)
        log_odds += weighted_sum(calibration.regression, block.inputs, _NEEDED, _N_OF_THE_FORMAT)
        log_odds += calibration.terms[block.places[_BY_LEVEL]] + calibration.terms[block.places[_BY_LEVEL_AND_WIDTH]]
    return sigmoid(log_odds)


@helper
def calibrated(calibration: Record, context: Record, level: int, needed_db: float, bler: float, block: Record) -> float:
    """Return a format's chance to fail, given the uncorrected one. `block` is a copy of the slot's, to work in."""
    if not context.weight:
        return bler
    chance = _corrected(calibration, context, level, needed_db, bler, block)
    return bler + context.weight * (chance - bler)


@helper
def describe_block(
    calibration: Record, context: Record, level: int, needed_db: float, bler: float, block: Record
) -> None:
    """Complete a copy of the slot's BLOCK for the format that goes out."""
    chance = _corrected(calibration, context, level, needed_db, bler, block)
    block.uncorrected = clipped(bler, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    block.corrected = clipped(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    block.predicted = bler + context.weight * (chance - bler)
    block.inputs[_LOG_ODDS] = logit(block.uncorrected) / _LOG_ODDS_UNIT
    block.inputs[_BLIND_LOG_ODDS] = block.inputs[_LOG_ODDS] * block.inputs[_IS_BLIND]


@helper
def is_checked(calibration: Record) -> bool:
    """Return whether `note_chooser` wants to know of the next block. Finding out takes as long as a choice."""
    return calibration.n_blocks < _CHECKED_BLOCKS or calibration.n_blocks % _CHECKED_BLOCKS == 0


@helper
def note_chooser(calibration: Record, is_own: bool) -> None:
    """Take whether a block has the format that the agent would have chosen."""
    calibration.led_share += (1.0 - is_own - calibration.led_share) / min(calibration.n_blocks + 1, _CHECKED_BLOCKS)


@helper
def note_block(calibration: Record, context: Record, slot: int, needed_db: float) -> None:
    """Take a block that goes out."""
    calibration.n_blocks += 1
    context.n_sent += 1
    context.sent_slot, context.latest_db = slot, needed_db
    context.usual_db += (needed_db - context.usual_db) / min(context.n_sent, _USUAL_FORMATS)
    context.usual_width += (context.block.inputs[_WIDTH] - context.usual_width) / min(context.n_sent, _RECENT_BLOCKS)


@helper
def learn(calibration: Record, context: Record, block: Record, nack: float) -> None:
    """Take a BLOCK's outcome."""
    context.latest_surprise = nack - block.predicted
    context.usual_surprise += (context.latest_surprise - context.usual_surprise) / _USUAL_BLOCKS
    context.recent_bler += (nack - context.recent_bler) / _RECENT_BLOCKS
    context.usual_bler += (nack - context.usual_bler) / _USUAL_BLOCKS
    kind = int(block.inputs[_IS_BLIND])
    evidence = log_likelihood(block.corrected, nack) - log_likelihood(block.uncorrected, nack)
    calibration.evidence[kind] = clipped(calibration.evidence[kind] + evidence, _LEAST_EVIDENCE, _MOST_EVIDENCE)
    # The weights have moved since the block went out.
    log_odds = logit(block.uncorrected) + weighted_sum(calibration.regression, block.inputs, 0, _N_INPUTS)
    variance = 0.0
    for table in range(block.n_terms):
        log_odds += calibration.terms[block.places[table]]
        variance += calibration.variances[block.places[table]]
    step, shrink = fit(calibration.regression, block.inputs, sigmoid(log_odds), nack, 1.0, variance)
    forget(calibration.regression, _PRIOR_VARIANCES, _FORGOTTEN)
    for table in range(block.n_terms):
        place = block.places[table]
        variance = calibration.variances[place]
        calibration.terms[place] += step * variance
        variance -= shrink * variance * variance
        calibration.variances[place] = variance + _FORGOTTEN_OF_A_TERM * (_TABLE_VARIANCES[table] - variance)
