"""What ACK/NACKs add to the forecast from the reports.

The true SINR is the forecast plus a residual: a slow part common to all ranks, a slow part for each rank, and a fast
part. Several Gaussian filters, each with another idea of how large and how fast the parts are, follow the residual, and
are weighed by how well they predicted recent ACK/NACKs.
"""

import math

import numpy as np

from lighttune_agents.plus.forecast import DEVIATION, expected_margin_db, level_db, normal_cdf
from lighttune_agents.rules import MAX_RANK, Record, helper, local, record

COMMON, FAST, N_PARTS = 4, 5, 6  # parts 0 to 3 are the ranks'
FILTER = record(
    mean_db=(np.float32, N_PARTS),
    covariance=(np.float32, (N_PARTS, N_PARTS)),
    weight=float,
    prior_weight=float,
    slow_db=np.float32,  # standard deviation of the common part
    slow_slots=np.float32,  # its correlation time
    rank_db=np.float32,  # the same two of each rank's part
    rank_slots=np.float32,
    fast_share=np.float32,  # of the forecast's variance that is correlated from slot to slot
    fast_db=np.float32,  # a standard deviation beyond the forecast's, as from an unseen neighbour
    fast_slots=np.float32,
    most_deviation_db=np.float32,  # of the forecast's, that it takes for fading
    ignores_reports=bool,  # What a new report adds is taken off again: the ACK/NACKs knew it first.
)
PRIORS = record(
    rank_db=float, slow_slots=float, fast_share=float, fast_slots=float, bias_db=float, burst_db=float, doubt=float
)
HISTORY = record(
    slot=float,  # of the latest outcome, for which the filters stand
    level_db=(float, MAX_RANK),  # of that outcome's forecast
    false_nacks=float,  # the least chance of a NACK
    updates=int,  # groups of outcomes that the filters have taken
)
_SWITCH_CHANCE = 1e-4  # in a slot, that another filter becomes the right one
FALSE_ACKS = 0.002
_STEADY_DB = 0.2  # what the forecast's mean is off by when reports are true
_BLIND_DB = np.array([4.0, 9.0])  # the same for a guess that stands in for the reports, if it is good and if it is not
_BIASED_RANK_FACTOR = 2.5
# Of four kinds of fast part, the first three are fading and the last is a neighbour's bursts.
_FADING_TIME_FACTORS = np.array([0.2, 1.0, 4.0])
_BURST_SLOTS = 50.0
_N_FAST_KINDS = len(_FADING_TIME_FACTORS) + 1
_DRIFTS_DB, _DRIFTS_SLOTS = np.array([8.0, 5.0]), np.array([400.0, 4000.0])  # of the filters that ignore the reports
_MOST_FADING_DB = 2.0  # The rest of an old report's deviation is the drift that those filters follow themselves.
N_FILTERS = 2 * _N_FAST_KINDS + len(_DRIFTS_DB)


@helper
def _begin_filter(one: Record, settings: Record, slow_db: float, slow_slots: float, fast_kind: int) -> None:
    is_steady = slow_db == _STEADY_DB
    one.mean_db[:] = 0.0
    for row in range(N_PARTS):
        one.covariance[row][:] = 0.0
    has_bursts = fast_kind == _N_FAST_KINDS - 1
    one.slow_db, one.slow_slots = slow_db, slow_slots
    one.rank_db = settings.rank_db * (1.0 if is_steady else _BIASED_RANK_FACTOR)
    one.rank_slots = settings.slow_slots
    one.fast_share = settings.fast_share
    one.fast_db = settings.burst_db if has_bursts else 0.0
    one.fast_slots = _BURST_SLOTS if has_bursts else settings.fast_slots * _FADING_TIME_FACTORS[fast_kind]
    one.most_deviation_db = math.inf
    for rank in range(MAX_RANK):
        one.covariance[rank, rank] = one.rank_db**2
    one.covariance[COMMON, COMMON] = slow_db**2
    one.covariance[FAST, FAST] = 1.0
    one.prior_weight = (1.0 if is_steady else settings.doubt) * (settings.doubt if one.fast_db else 1.0)


@helper
def begin_filters(filters: np.ndarray, settings: Record, is_blind: bool) -> None:
    """Set them up from PRIORS: each kind of fast part with true reports and with biased ones, and then the drifts."""
    true_db = _BLIND_DB[0] if is_blind else _STEADY_DB
    bias_db = _BLIND_DB[1] if is_blind else max(settings.bias_db, 2 * _STEADY_DB)
    for kind in range(_N_FAST_KINDS):
        _begin_filter(filters[kind], settings, true_db, settings.slow_slots, kind)
        _begin_filter(filters[_N_FAST_KINDS + kind], settings, bias_db, settings.slow_slots, kind)
    for drift in range(len(_DRIFTS_DB)):
        drifting = filters[2 * _N_FAST_KINDS + drift]
        _begin_filter(drifting, settings, _DRIFTS_DB[drift], _DRIFTS_SLOTS[drift], 1)
        drifting.ignores_reports = True
        drifting.most_deviation_db = _MOST_FADING_DB
    total = 0.0
    for one in filters:
        total += one.prior_weight
    for one in filters:
        one.weight = one.prior_weight = one.prior_weight / total


@helper
def scales_db(one: Record, deviation_db: float) -> tuple[float, float]:
    """Return the size of the fast part, whose own variance is 1, and the variance of what no filter can follow."""
    variance = min(deviation_db, one.most_deviation_db) ** 2
    return math.sqrt(one.fast_share * variance + one.fast_db**2), (1 - one.fast_share) * variance


@helper
def moments(one: Record, rank: int, fast_db: float, kept: float) -> tuple[float, float]:
    """Return the residual's mean and variance when the share `kept` of the fast part is left."""
    mean = one.mean_db
    covariance = one.covariance
    fast = fast_db * kept
    variance = covariance[rank, rank] + covariance[COMMON, COMMON] + 2 * covariance[rank, COMMON]
    variance += fast * (2 * covariance[rank, FAST] + 2 * covariance[COMMON, FAST] + fast * covariance[FAST, FAST])
    return mean[rank] + mean[COMMON] + fast * mean[FAST], variance + fast_db * fast_db - fast * fast


@helper
def _age(filters: np.ndarray, slots: float, risen_db: float) -> None:
    """Let time pass, in which the forecast has risen so much."""
    kept = local(filters[0].mean_db)
    for one in filters:
        one.mean_db[COMMON] -= one.ignores_reports * risen_db
        kept[:COMMON] = math.exp(-slots / one.rank_slots)
        kept[COMMON] = math.exp(-slots / one.slow_slots)
        kept[FAST] = math.exp(-slots / one.fast_slots)
        for row in range(N_PARTS):
            one.mean_db[row] *= kept[row]
            for column in range(N_PARTS):
                one.covariance[row, column] *= kept[row] * kept[column]
            deviation = 1.0 if row == FAST else one.slow_db if row == COMMON else one.rank_db
            one.covariance[row, row] += (1 - kept[row] ** 2) * deviation * deviation
        one.weight += min(_SWITCH_CHANCE * slots, 0.5) * (one.prior_weight - one.weight)


@helper
def observe(
    filters: np.ndarray, history: Record, forecast: np.ndarray, rank: int, sent: Record, attempt: int, nacks: float
) -> None:
    """Learn from blocks of one format, of which the share `nacks` failed. The rank and the attempt count from 0.

    Each filter takes the Gaussian nearest to its exact posterior.
    """
    columns, total = forecast[rank, min(attempt, 1)], 0.0
    margin_db = expected_margin_db(columns, sent, attempt)
    deviation_db = columns[DEVIATION]
    gain = local(filters[0].mean_db)
    span = 1 - FALSE_ACKS - history.false_nacks
    for one in filters:
        fast_db, white = scales_db(one, deviation_db)
        mean_db, variance = moments(one, rank, fast_db, 1.0)
        spread_db = math.sqrt(variance + white + sent.width_db[attempt] ** 2)
        z = (margin_db + mean_db) / spread_db
        ack = FALSE_ACKS + span * normal_cdf(z)
        density = math.exp(-0.5 * z * z) * 0.3989422804014327
        up, down = density / ack, density / (1 - ack)
        shift = ((1 - nacks) * up - nacks * down) / spread_db
        shrink = min(max((1 - nacks) * up * (up + z) + nacks * down * (down - z), 0.0), 0.95) / spread_db**2
        covariance = one.covariance
        for row in range(N_PARTS):
            gain[row] = covariance[row, rank] + covariance[row, COMMON] + fast_db * covariance[row, FAST]
        for row in range(N_PARTS):
            one.mean_db[row] += shift * gain[row]
            for column in range(N_PARTS):
                covariance[row, column] -= shrink * gain[row] * gain[column]
        one.weight *= ack if nacks == 0 else 1 - ack if nacks == 1 else ack ** (1 - nacks) * (1 - ack) ** nacks
        total += one.weight
    for one in filters:
        one.weight /= total
    history.updates += 1


@helper
def move_on(filters: np.ndarray, history: Record, forecast: np.ndarray, rank: int, slot: int) -> None:
    """Bring the filters up to the slot of an outcome, for which that forecast was in force."""
    risen_db = level_db(forecast, rank) - history.level_db[rank] if history.updates else 0.0
    _age(filters, max(slot - history.slot, 0.0), risen_db)
    history.slot = slot
    for other in range(MAX_RANK):
        history.level_db[other] = level_db(forecast, other)
