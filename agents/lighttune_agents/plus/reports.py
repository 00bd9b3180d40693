"""Running statistics of the CSI reports: the inputs of the network. They hardly depend on the agent's actions."""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus.surroundings import OF_THE_CELL, SURROUNDINGS, describe_surroundings
from lighttune_agents.plus.tails import HISTORY, OF_BLOCKS, OF_REPORTS, describe_blocks, enter_block, enter_in_history
from lighttune_agents.plus.trend import TREND, follow
from lighttune_agents.rules import MAX_RANK, Grant, Link, Outcome, Record, Report, clipped, helper, local, record
from lighttune_agents.rules.stack import copy_numbers
from lighttune_agents.rules.table import at_other_rank
from lighttune_agents.stored.weights import feature_names
from lighttune_gym.phy import capacity_bits

_SHORT, _MEDIUM, _LONG, _SLOW = 4, 16, 96, 32  # horizons of running means, in reports
_LONGEST_WAIT_SLOTS = 100  # A report that is later than this has been lost, and its age tells no more.
_MEMORY = record(
    latest_db=(float, MAX_RANK),
    previous_db=(float, MAX_RANK),
    short_db=(float, MAX_RANK),
    medium_db=(float, MAX_RANK),
    long_db=(float, MAX_RANK),
    extra=(float, MAX_RANK),
    n_reports=int,
    power=float,  # How much the reports scatter, and how alike two in a row are: the Doppler, as far as it matters.
    product=float,
    change=float,
    rank=int,
    rank_change=float,
)
# Weight files hold the features' names.
_BY_RANK = ("level", "latest", "previous", "short", "over_reported_rank", "long", "extra", "is_reported")
_SINGLE = ("standard_error", "scatter", "autocorrelation", "change", "csi_period", "most_layers", "bandwidth")
_OF_THE_FAMILY = {
    "ue": ("snr_over_sinr", "delay_spread", "doppler", "staleness", "snr"),
    "slot": ("cqi_at_end", "report_age", "unused_0", "unused_1", "unused_2"),
}
_SNR_OVER_SINR, _DELAY_SPREAD, _DOPPLER, _STALENESS, _SNR, _N_OF_THE_FAMILY = range(6)
_CQI_AT_END, _REPORT_AGE = range(2)
_OF_THE_TREND = ("predicted", "surprise", "third", "fourth", "peak", "trough", "skew")
_OF_THE_LINK = ("estimates", "few_pilots", "ports", "slot_length", "csi_delay", "top_modulation")
# Weights of release 0.1 end before the later features, those of 0.2 before the latest, and of 0.3 before the cell's.
_LATER = (*_OF_THE_TREND, *_OF_THE_LINK, "rank_step", "rank_change", "interfered", "early_in_period")
_OF_THE_GRANT = ("uplink", "spread", "short_blocks", "grant_width", "grant_share", "headroom")
_LATEST = (*OF_REPORTS, *OF_BLOCKS, *_OF_THE_GRANT)


def _features_type(**of_the_family: Any) -> np.dtype:
    by_rank = dict.fromkeys(_BY_RANK, (np.float32, MAX_RANK))
    single = dict.fromkeys(_SINGLE, np.float32)
    later = dict.fromkeys((*_LATER, *_LATEST, *OF_THE_CELL), np.float32)
    return record(**by_rank, **single, **of_the_family, **later)


def _names_of(features: np.dtype) -> list[str]:
    return feature_names({name: features[name] for name in features.names or ()})


_FEATURES = _features_type(of_the_family=(np.float32, _N_OF_THE_FAMILY))
FEATURE_NAMES = {
    family: _names_of(_features_type(**dict.fromkeys(names, np.float32))) for family, names in _OF_THE_FAMILY.items()
}
N_FEATURES = len(FEATURE_NAMES["ue"])
_N_OF_A_LINK = N_FEATURES - len(OF_THE_CELL)
FEATURE_COUNTS = _N_OF_A_LINK - len(_LATEST) - len(_LATER), _N_OF_A_LINK - len(_LATEST), _N_OF_A_LINK, N_FEATURES
STATISTICS = record(
    features=_FEATURES,
    inputs=(np.float32, N_FEATURES),  # the same, as of the latest slot
    base_db=(float, MAX_RANK),  # by rank - 1: the SINR to which the network's output is added
    memory=_MEMORY,
    trend=TREND,
    of_reports=HISTORY,
    of_blocks=HISTORY,
    surroundings=SURROUNDINGS,
    cqi=int,  # the latest that is known
    measured_slot=int,
    usual_snr_over_sinr=float,
    usual_delay_spread=float,
    usual_doppler=float,
    followed=int,  # the rank, from 0, whose trend is followed
    latest_only=bool,
)
_DIGEST = record(
    sinr_db=(float, MAX_RANK),
    extra=(float, MAX_RANK),  # one more figure of the report for each rank, to be averaged
)


@helper
def begin_statistics(statistics: Record, link: Link, latest_only: bool) -> None:
    """Set STATISTICS up."""
    features = statistics.features
    highest_rank = link.ranks[link.n_ranks - 1]
    features.csi_period = math.log(link.csi_period_slots * link.slot_ms / 20)
    features.most_layers = math.log(highest_rank / 4)
    features.bandwidth = math.log(link.n_prb / 200)
    features.estimates = link.dmrs_symbols > 0
    features.few_pilots = link.dmrs_symbols == 1
    features.ports = math.log(link.n_ports / 4)
    features.slot_length = math.log(2 * link.slot_ms)
    features.csi_delay = math.log((1 + link.csi_delay_slots) * link.slot_ms / 4.5)
    features.top_modulation = link.mcs_table == 2 or link.mcs_table == 4
    features.uplink = link.is_uplink
    features.spread = link.transform_precoding
    features.short_blocks = math.log(link.data_re_per_prb / 132)
    statistics.followed = min(highest_rank, 2) - 1
    statistics.latest_only = latest_only


@helper
def _remember(memory: Record, digest: Record, reported: int) -> None:
    memory.n_reports += 1
    count = memory.n_reports
    if count > 1:
        now_db = digest.sinr_db[reported] - memory.medium_db[reported]
        before_db = memory.latest_db[reported] - memory.medium_db[reported]
        weight = 1 / min(count - 1, _SLOW)
        memory.power += weight * (now_db * now_db - memory.power)
        memory.product += weight * (now_db * before_db - memory.product)
        memory.change += weight * (abs(now_db - before_db) - memory.change)
    for column in range(MAX_RANK):
        new_db = digest.sinr_db[column]
        memory.previous_db[column] = memory.latest_db[column] if count > 1 else new_db
        memory.latest_db[column] = new_db
        memory.short_db[column] += (new_db - memory.short_db[column]) / min(count, _SHORT)
        memory.long_db[column] += (new_db - memory.long_db[column]) / min(count, _LONG)
        memory.extra[column] += (digest.extra[column] - memory.extra[column]) / min(count, _SLOW)


@helper
def _limited(value: float) -> float:
    return clipped(value, -5.0, 5.0)


@helper
def _enter_digest(statistics: Record, digest: Record, rank: int) -> None:
    """Write the features that the families share."""
    memory, features, medium_db = statistics.memory, statistics.features, statistics.memory.medium_db
    reported, followed = rank - 1, statistics.followed
    _remember(memory, digest, reported)
    for column in range(MAX_RANK):
        # Ranks below the reported one are thus set against its mean before this report, as they were in training.
        medium_db[column] += (digest.sinr_db[column] - medium_db[column]) / min(memory.n_reports, _MEDIUM)
        base_db = medium_db[column]
        statistics.base_db[column] = base_db
        features.level[column] = (base_db - 10) / 10
        features.latest[column] = _limited((memory.latest_db[column] - base_db) / 2)
        features.previous[column] = _limited((memory.previous_db[column] - base_db) / 2)
        features.short[column] = _limited((memory.short_db[column] - base_db) / 2)
        features.over_reported_rank[column] = _limited((base_db - medium_db[reported]) / 6)
        features.long[column] = _limited((memory.long_db[column] - base_db) / 2)
        features.extra[column] = memory.extra[column]
        features.is_reported[column] = column == reported
    features.standard_error = 2 / math.sqrt(min(memory.n_reports, _LONG))
    features.scatter = math.log(memory.power + 0.2) / 2
    features.autocorrelation = 2 * memory.product / (memory.power + 0.05)
    features.change = math.log(memory.change + 0.2)
    features.rank_step = rank - memory.rank if memory.rank else 0
    memory.rank_change += (abs(features.rank_step) - memory.rank_change) / min(memory.n_reports, _SLOW)
    features.rank_change = 2 * memory.rank_change
    memory.rank = rank
    sinr_db = digest.sinr_db[followed]
    follow(statistics.trend, sinr_db, medium_db[followed], features)
    enter_in_history(statistics.of_reports, sinr_db, medium_db[followed], statistics.cqi == 15, features)


@helper
def _digest_at_ue(statistics: Record, link: Link, report: Report, digest: Record) -> None:
    of_the_ue = statistics.features.of_the_family
    horizon = min(statistics.memory.n_reports + 1, _SHORT)
    snr_over_sinr = (report.snr_db - report.sinr_db_by_rank[0]) / 5
    statistics.usual_snr_over_sinr += (snr_over_sinr - statistics.usual_snr_over_sinr) / horizon
    statistics.usual_delay_spread += (math.log(report.delay_spread_ns / 60) - statistics.usual_delay_spread) / horizon
    statistics.usual_doppler += (math.log(report.doppler_hz / 40) - statistics.usual_doppler) / horizon
    of_the_ue[_SNR_OVER_SINR] = statistics.usual_snr_over_sinr
    of_the_ue[_DELAY_SPREAD] = statistics.usual_delay_spread
    of_the_ue[_DOPPLER] = statistics.usual_doppler
    of_the_ue[_STALENESS] = min(report.doppler_hz * link.csi_period_slots * link.slot_ms * 1e-3, 2.0)
    of_the_ue[_SNR] = (report.snr_db - 20) / 10
    statistics.features.interfered = _limited(2 * (snr_over_sinr - statistics.usual_snr_over_sinr))
    for column in range(MAX_RANK):
        digest.sinr_db[column] = report.sinr_db_by_rank[column]
        digest.extra[column] = (report.capacity_sinr_db[column] - report.sinr_db_by_rank[column]) / 3


@helper
def _with_that_capacity_db(bits: float, rank: int) -> float:
    return 10 * math.log10(2 ** min(bits / rank, 13.0) - 1 + 1e-3)


@helper
def _digest_at_gnb(statistics: Record, report: Report, digest: Record) -> None:
    statistics.features.of_the_family[_CQI_AT_END] = int(statistics.cqi == 15) - int(statistics.cqi == 0)
    bits = capacity_bits(report.rank, report.sinr_db)
    for column in range(MAX_RANK):  # The other ranks are taken to have the same capacity.
        digest.sinr_db[column] = _with_that_capacity_db(bits, column + 1)
        digest.extra[column] = 2.0 * (column + 1 == report.rank)


@helper
def enter_report(statistics: Record, link: Link, report: Report) -> None:
    """Bring STATISTICS up to a report. A stand-in is no measurement, and gives only a base."""
    if report.is_stand_in:
        if not statistics.memory.n_reports:
            for column in range(MAX_RANK):
                statistics.base_db[column] = at_other_rank(report.rank, report.sinr_db, column + 1)
        return
    if statistics.latest_only:
        statistics.memory = local(_MEMORY)
        statistics.trend = local(TREND)
    if report.cqi >= 0:
        statistics.cqi = report.cqi
    statistics.measured_slot = report.measured_slot
    digest = local(_DIGEST)
    if link.is_ue:
        _digest_at_ue(statistics, link, report, digest)
    else:
        _digest_at_gnb(statistics, report, digest)
    _enter_digest(statistics, digest, report.rank)


@helper
def enter_outcome(statistics: Record, outcome: Outcome) -> None:
    """Enter a block's SINR, if it was measured."""
    if not math.isnan(outcome.sinr_db):
        bits = capacity_bits(outcome.rank, outcome.sinr_db)
        enter_block(statistics.of_blocks, _with_that_capacity_db(bits, statistics.followed + 1))


@helper
def write_inputs(statistics: Record, link: Link, grant: Grant) -> None:
    """Write the network's inputs for a slot."""
    features = statistics.features
    if not link.is_ue:
        oldest_slots = link.csi_period_slots + link.csi_delay_slots + _LONGEST_WAIT_SLOTS
        age_ms = min(max(grant.slot - statistics.measured_slot, 0), oldest_slots) * link.slot_ms
        features.of_the_family[_REPORT_AGE] = math.log(1 + age_ms) - 2
        features.early_in_period = 2 * math.exp(-age_ms / 8)
        describe_surroundings(statistics.surroundings, link, grant, statistics.base_db[0], features)
    if link.is_uplink:
        describe_blocks(statistics.of_blocks, statistics.base_db[statistics.followed], features)
        features.grant_width = math.log(grant.max_prbs / 50) / 2
        features.grant_share = math.log(grant.max_prbs / link.n_prb)
        features.headroom = min(grant.power_headroom_db, 0.0) / 15
    copy_numbers(features, statistics.inputs)
