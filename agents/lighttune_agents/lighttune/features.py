"""The 12 features of a candidate format. The paper gives the count; the features are ours.

They are in fixed physical scales, so that a channel unlike the training one gives none a wild value.
"""

import math

import numpy as np

from lighttune_agents.rules import MAX_RANK, Link, Record, Report, clipped, helper, local, record
from lighttune_agents.rules.stack import copy_numbers

# Weight files hold these names.
FEATURE_NAMES = (
    *("margin", "width", "corrected_margin", "corrected_relative_margin"),
    *("deviation", "scatter", "recent_bler", "standard_error"),
    *("rank", "rank_over_reported", "threshold", "surprise"),
)
# Weights of releases 0.2 and 0.3 have two other features in those places.
EARLIER_NAMES = {"width": "relative_margin", "recent_bler": "autocorrelation"}
N_FEATURES = len(FEATURE_NAMES)
_MEAN_REPORTS, _SCATTER_REPORTS = 16, 32  # the horizons of running means
_MARGIN_DB, _MARGIN_LIMIT = 3.0, 2.0
_LEAST_SPREAD_DB, _BLIND_SPREAD_DB = 0.4, 3.0
_BLIND_ERROR = 2.0  # twice the standard error of a single report
_LEAST_POWER, _MAX_POWER = 0.05, 25.0  # of the reports' deviations, in dB squared
# The corrections' step falls from the first to the last, in spreads for a surprise of 1.
_FIRST_STEP, _LAST_STEP, _HALVING_PERIODS = 3.0, 0.5, 6.0
_TELLING_BLOCKS = 10  # A period with fewer moves the corrections less.
_RECENT_PERIODS, _RECENT_BLER_SCALE = 6, 2.0
_USUAL_PRBS = 52
_SHARED_CORRECTION, _MAX_CORRECTION_DB = 0.6, 30.0  # the share that the other ranks take too

_FEATURES = record(**dict.fromkeys(FEATURE_NAMES, np.float32))
_RANK = record(
    mean_db=float,
    deviation_db=float,  # of the latest report from the mean
    power=float,  # the running mean of a deviation's square
    product=float,  # and that of two deviations in a row
    autocorrelation=float,
    forecast_db=float,  # of the SINR in the coming period
    spread_db=float,  # around that forecast
    correction_db=float,  # what must be added to the forecast to explain the BLERs so far
)
# It knows no model, so all predictors can be scored on one footing.
OBSERVER = record(
    ranks=(_RANK, MAX_RANK),  # by rank - 1
    reported_rank=int,
    n_reports=int,
    n_judged=int,  # periods
    surprise=float,  # by how much the latest of those had a higher BLER than its margin told
    latest_bler=float,
    recent_bler=float,
    width=float,  # of the grant, on a logarithmic scale
)


@helper
def begin_observer(observer: Record) -> None:
    """Set an OBSERVER up."""
    for of_rank in observer.ranks:
        of_rank.power = 1.0


@helper
def _take_guess(observer: Record, report: Report) -> None:
    """Without reports the forecast is a guess with a wide spread, and the corrections do all the rest."""
    observer.reported_rank = report.rank
    for column in range(MAX_RANK):
        observer.ranks[column].forecast_db = report.sinr_db_by_rank[column]
        observer.ranks[column].spread_db = _BLIND_SPREAD_DB


@helper
def follow_report(observer: Record, report: Report) -> None:
    """Enter each rank's SINR."""
    if report.is_stand_in:
        if not observer.reported_rank:
            _take_guess(observer, report)
        return
    if not observer.n_reports:  # What has corrected a guess says nothing of the reports.
        observer.n_judged = 0
        for of_rank in observer.ranks:
            of_rank.correction_db = 0.0
    observer.n_reports += 1
    observer.reported_rank = report.rank
    for column in range(MAX_RANK):
        of_rank = observer.ranks[column]
        sinr_db = report.sinr_db_by_rank[column]
        if observer.n_reports > 1:
            now_db = sinr_db - of_rank.mean_db
            weight = 1 / min(observer.n_reports, _SCATTER_REPORTS)
            of_rank.power += weight * (now_db * now_db - of_rank.power)
            of_rank.product += weight * (now_db * of_rank.deviation_db - of_rank.product)
        of_rank.mean_db += (sinr_db - of_rank.mean_db) / min(observer.n_reports, _MEAN_REPORTS)
        of_rank.deviation_db = sinr_db - of_rank.mean_db
        # Reports that resemble each other are fresh, or follow a drift; others are best averaged.
        of_rank.autocorrelation = clipped(of_rank.product / (of_rank.power + _LEAST_POWER), 0.0, 1.0)
        of_rank.forecast_db = of_rank.mean_db + of_rank.autocorrelation * of_rank.deviation_db
        unexplained = min(of_rank.power, _MAX_POWER) * (1 - of_rank.autocorrelation**2)
        of_rank.spread_db = math.sqrt(unexplained + _LEAST_SPREAD_DB**2)


@helper
def note_width(observer: Record, n_prb: int) -> None:
    """Take the PRBs that the coming blocks may have."""
    observer.width = math.log(max(n_prb, 1) / _USUAL_PRBS) / 2


@helper
def write_features(observer: Record, link: Link, rank: int, level: int, lift_db: float, out: np.ndarray) -> None:
    """Write a format's features, as if the SINR were higher by `lift_db`."""
    of_rank = observer.ranks[rank - 1]
    needed_db = link.formats[rank - 1, level].threshold_db
    features = local(_FEATURES)
    margin_db = of_rank.forecast_db + lift_db - needed_db
    corrected_db = margin_db + of_rank.correction_db
    features.margin = clipped(margin_db / _MARGIN_DB, -_MARGIN_LIMIT, _MARGIN_LIMIT)
    features.corrected_margin = clipped(corrected_db / _MARGIN_DB, -_MARGIN_LIMIT, _MARGIN_LIMIT)
    features.width = observer.width
    features.corrected_relative_margin = math.tanh(corrected_db / of_rank.spread_db / 2)
    features.deviation = math.tanh(of_rank.deviation_db / of_rank.spread_db / 2)
    features.scatter = math.log(of_rank.spread_db) / 2
    features.recent_bler = _RECENT_BLER_SCALE * observer.recent_bler
    features.standard_error = 1 / math.sqrt(observer.n_reports) if observer.n_reports else _BLIND_ERROR
    features.rank = (rank - 2.5) / 2
    features.rank_over_reported = (rank - observer.reported_rank) / 2
    features.threshold = (needed_db - 8) / 16
    features.surprise = observer.surprise
    if link.model.has_earlier_features:
        features.width = math.tanh(margin_db / of_rank.spread_db / 2)
        features.recent_bler = of_rank.autocorrelation
    copy_numbers(features, out)


@helper
def correct(observer: Record, period: Record, bler: float) -> None:
    """Move the corrections by how far a period's BLER was from that of a plain sigmoid of its margin."""
    corrected_db = period.margin_db + observer.ranks[period.rank - 1].correction_db
    observer.surprise = bler - (0.5 - 0.5 * math.tanh(corrected_db / period.spread_db))
    step = max(_FIRST_STEP / (1 + observer.n_judged / _HALVING_PERIODS), _LAST_STEP)
    weight = min(math.sqrt(period.n_counted / _TELLING_BLOCKS), 1.0)
    move_db = weight * step * period.spread_db * observer.surprise
    observer.recent_bler += weight * (bler - observer.recent_bler) / _RECENT_PERIODS
    for column in range(MAX_RANK):
        of_rank = observer.ranks[column]
        share = 1.0 if column == period.rank - 1 else _SHARED_CORRECTION
        of_rank.correction_db = clipped(
            of_rank.correction_db - move_db * share, -_MAX_CORRECTION_DB, _MAX_CORRECTION_DB
        )
    observer.n_judged += 1
    observer.latest_bler = bler
