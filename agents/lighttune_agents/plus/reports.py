"""Running statistics of the CSI reports: the inputs of the network. They hardly depend on the agent's actions."""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus import tails
from lighttune_agents.plus.trend import TREND, follow
from lighttune_agents.protocol.step import (
    REPORT,
    Step,
    count_outcomes,
    rank_of,
    read,
    read_report,
    read_whole,
    record,
    was_measured,
)
from lighttune_agents.stored.weights import feature_names
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper
from lighttune_gym.phy import capacity_bits

_PAST_REPORTS = 3  # that a gNB's observation holds
_SHORT, _MEDIUM, _LONG, _SLOW = 4, 16, 96, 32  # horizons of running means, in reports


def record_of(kind: type, by_rank: tuple[str, ...], single: tuple[str, ...]) -> np.dtype:
    """Return a record of some fields with a value for each rank, and then some with one."""
    return np.dtype([*((name, kind, (4,)) for name in by_rank), *((name, kind) for name in single)])


def names_of(record: np.dtype) -> list[str]:
    """Name each number of a record."""
    return feature_names({name: record[name] for name in record.names or ()})


_MEMORY = record_of(
    np.float64,
    ("latest_db", "previous_db", "short_db", "medium_db", "long_db", "extra"),
    # How much the reports scatter, and how alike two in a row are: the Doppler, as far as it matters.
    ("count", "power", "product", "change", "rank", "rank_change"),
)
_BY_RANK = ("level", "latest", "previous", "short", "over_reported_rank", "long", "extra", "is_reported")
_SINGLE = ("youth", "scatter", "likeness", "change", "csi_period", "most_layers", "bandwidth")
_OWN = {
    "ue": ("snr_over_sinr", "delay_spread", "doppler", "staleness", "snr"),
    "slot": ("cqi_at_end", "report_age", "unused_0", "unused_1", "unused_2"),
}
_OF_THE_TREND = ("predicted", "surprise", "third", "fourth", "peak", "trough", "skew")
_OF_THE_LINK = ("estimates", "few_pilots", "ports", "slot_length", "csi_delay", "top_modulation")
# Weights of release 0.1 know only those before these, and those of 0.2 none of the latest.
_LATER = (*_OF_THE_TREND, *_OF_THE_LINK, "rank_step", "rank_change", "interfered", "early_in_period")
_OF_THE_GRANT = ("uplink", "spread", "short_blocks", "grant_width", "grant_share", "headroom")
_LATEST = (*tails.OF_REPORTS, *tails.OF_BLOCKS, *_OF_THE_GRANT)
_FEATURES = {
    family: record_of(np.float32, _BY_RANK, (*_SINGLE, *own, *_LATER, *_LATEST)) for family, own in _OWN.items()
}
FEATURE_NAMES = {family: names_of(kind) for family, kind in _FEATURES.items()}
N_FEATURES = len(FEATURE_NAMES["ue"])
FEATURE_COUNTS = N_FEATURES - len(_LATEST) - len(_LATER), N_FEATURES - len(_LATEST), N_FEATURES
# The same memory by either family's names, and as the network's inputs.
_EITHER: Any = {name: place for kind in _FEATURES.values() for name, place in (kind.fields or {}).items()}
_EITHER["inputs"] = np.dtype((np.float32, (N_FEATURES,))), 0
STATISTICS = record(
    features=np.dtype(_EITHER),
    base_db=(float, 4),  # by rank - 1: the SINR to which the network's output is added
    memory=_MEMORY,
    trend=TREND,
    of_reports=tails.HISTORY,
    of_blocks=tails.HISTORY,
    no_memory=_MEMORY,  # These two stay zero.
    no_trend=TREND,
    report=REPORT,
    extra=(float, 4),  # one more figure of the report for each rank, to be averaged
    **dict.fromkeys(("usual_snr_over_sinr", "usual_delay_spread", "usual_doppler"), float),
    measured_slot=int,
    followed=int,  # the rank, from 0, whose trend is followed
    latest_only=bool,
)


@helper
def _remember(memory: Any, sinr_db: np.ndarray, extra: np.ndarray, reported: int) -> None:
    memory["count"] += 1
    count = memory["count"]
    if count > 1:
        now_db = sinr_db[reported] - memory["medium_db"][reported]
        before_db = memory["latest_db"][reported] - memory["medium_db"][reported]
        weight = 1 / min(count - 1, _SLOW)
        memory["power"] += weight * (now_db * now_db - memory["power"])
        memory["product"] += weight * (now_db * before_db - memory["product"])
        memory["change"] += weight * (abs(now_db - before_db) - memory["change"])
    for column in range(4):
        new_db = sinr_db[column]
        memory["previous_db"][column] = memory["latest_db"][column] if count > 1 else new_db
        memory["latest_db"][column] = new_db
        memory["short_db"][column] += (new_db - memory["short_db"][column]) / min(count, _SHORT)
        memory["long_db"][column] += (new_db - memory["long_db"][column]) / min(count, _LONG)
        memory["extra"][column] += (extra[column] - memory["extra"][column]) / min(count, _SLOW)


@helper
def _limited(value: float) -> float:
    return min(max(value, -5), 5)


@helper
def _digest(own: Any) -> None:
    """Enter the report, and write the features that the families share."""
    memory, features, base_db, extra = own["memory"], own["features"], own["base_db"], own["extra"]
    sinr_db, rank, followed = own["report"]["sinr_db_by_rank"], own["report"]["rank"], own["followed"]
    reported = rank - 1
    _remember(memory, sinr_db, extra, reported)
    medium_db = memory["medium_db"]
    for column in range(4):
        # Ranks below the reported one are thus set against its mean before this report, as they were in training.
        medium_db[column] += (sinr_db[column] - medium_db[column]) / min(memory["count"], _MEDIUM)
        base_db[column] = base = medium_db[column]
        features["level"][column] = (base - 10) / 10
        features["latest"][column] = _limited((memory["latest_db"][column] - base) / 2)
        features["previous"][column] = _limited((memory["previous_db"][column] - base) / 2)
        features["short"][column] = _limited((memory["short_db"][column] - base) / 2)
        features["over_reported_rank"][column] = _limited((base - medium_db[reported]) / 6)
        features["long"][column] = _limited((memory["long_db"][column] - base) / 2)
        features["extra"][column], features["is_reported"][column] = memory["extra"][column], column == reported
    features["youth"] = 2 / math.sqrt(min(memory["count"], _LONG))
    features["scatter"] = math.log(memory["power"] + 0.2) / 2
    features["likeness"] = 2 * memory["product"] / (memory["power"] + 0.05)
    features["change"] = math.log(memory["change"] + 0.2)
    features["rank_step"] = rank - memory["rank"] if memory["rank"] else 0
    memory["rank_change"] += (abs(features["rank_step"]) - memory["rank_change"]) / min(memory["count"], _SLOW)
    features["rank_change"], memory["rank"] = 2 * memory["rank_change"], rank
    follow(own["trend"], sinr_db[followed], medium_db[followed], features)
    tails.enter_report(own["of_reports"], sinr_db[followed], medium_db[followed], own["report"]["cqi"] == 15, features)


def begin_statistics(own: Any, link: LinkInfo, latest_only: bool) -> None:
    """Set STATISTICS up."""
    features = own["features"]
    features["csi_period"] = np.log(link.csi_period_slots * link.slot_ms / 20)
    features["most_layers"], features["bandwidth"] = np.log(link.ranks[-1] / 4), np.log(link.n_prb / 200)
    features["estimates"], features["few_pilots"] = link.dmrs_symbols is not None, link.dmrs_symbols == 1
    features["ports"], features["slot_length"] = np.log(link.n_ports / 4), np.log(2 * link.slot_ms)
    features["csi_delay"] = np.log((1 + link.csi_delay_slots) * link.slot_ms / 4.5)
    features["top_modulation"] = link.mcs_table in (2, 4)
    features["uplink"], features["spread"] = link.direction == "uplink", link.transform_precoding
    features["short_blocks"] = np.log(link.data_re_per_prb / 132)
    own["followed"], own["latest_only"], own["measured_slot"] = min(link.ranks[-1], 2) - 1, latest_only, -(10**9)


@helper
def _enter_at_ue(own: Any, link: Any, step: Step, row: int) -> None:
    features, sinr_db = own["features"], own["report"]["sinr_db_by_rank"]
    snr_db, doppler_hz = read(step, row, link["snr_db"], 0), 10 ** read(step, row, link["doppler_hz"], 0)
    snr_over_sinr, delay_spread_ns = (snr_db - sinr_db[0]) / 5, 10 ** read(step, row, link["delay_spread_ns"], 0)
    horizon = min(own["memory"]["count"] + 1, _SHORT)
    own["usual_snr_over_sinr"] += (snr_over_sinr - own["usual_snr_over_sinr"]) / horizon
    own["usual_delay_spread"] += (math.log(delay_spread_ns / 60) - own["usual_delay_spread"]) / horizon
    own["usual_doppler"] += (math.log(doppler_hz / 40) - own["usual_doppler"]) / horizon
    features["snr_over_sinr"], features["delay_spread"] = own["usual_snr_over_sinr"], own["usual_delay_spread"]
    features["doppler"], features["snr"] = own["usual_doppler"], (snr_db - 20) / 10
    features["staleness"] = min(doppler_hz * link["csi_period_slots"] * link["slot_ms"] * 1e-3, 2.0)
    features["interfered"] = _limited(2 * (snr_over_sinr - own["usual_snr_over_sinr"]))
    for column in range(4):
        own["extra"][column] = (read(step, row, link["capacity_sinr_db"], column) - sinr_db[column]) / 3


@helper
def _with_that_capacity_db(bits: float, rank: int) -> float:
    return 10 * math.log10(2 ** min(bits / rank, 13.0) - 1 + 1e-3)


@helper
def _enter_at_gnb(own: Any) -> None:
    report = own["report"]
    own["features"]["cqi_at_end"] = int(report["cqi"] == 15) - int(report["cqi"] == 0)
    bits = capacity_bits(report["rank"], report["sinr_db"])
    for column in range(4):  # The other ranks are taken to have the same capacity.
        report["sinr_db_by_rank"][column] = _with_that_capacity_db(bits, column + 1)
        own["extra"][column] = 2.0 * (column + 1 == report["rank"])


@helper
def _age_at_gnb(own: Any, link: Any, step: Step, row: int) -> int:
    """Write the report's age. Return how many came unseen while a cell's user was not served, and are still shown."""
    age_slots, slot, period_slots = (
        read_whole(step, row, link["csi_age_slots"], 0),
        step.slot[row],
        link["csi_period_slots"],
    )
    own["features"]["report_age"] = math.log(1 + age_slots * link["slot_ms"]) - 2
    own["features"]["early_in_period"] = 2 * math.exp(-age_slots * link["slot_ms"] / 8)
    if not step.new_report[row]:
        return 0
    n_missed, own["measured_slot"] = (slot - age_slots - own["measured_slot"]) // period_slots - 1, slot - age_slots
    return max(min(n_missed, slot // period_slots, _PAST_REPORTS), 0) if link["is_in_cell"] else 0


@helper
def _enter_uplink(own: Any, link: Any, step: Step, row: int) -> None:
    features, followed = own["features"], own["followed"]
    for entry in range(count_outcomes(step, row)):
        if was_measured(step, row, entry):
            bits = capacity_bits(rank_of(link, step.action[row, entry]), step.sinr_db[row, entry])
            tails.enter_block(own["of_blocks"], _with_that_capacity_db(bits, followed + 1))
    tails.describe_blocks(own["of_blocks"], own["base_db"][followed], features)
    features["grant_width"] = math.log(step.max_prbs[row] / 50) / 2
    features["grant_share"], features["headroom"] = (
        math.log(step.max_prbs[row] / link["n_prb"]),
        min(step.headroom_db[row], 0) / 15,
    )


@helper
def enter_step(own: Any, link: Any, step: Step, row: int) -> None:
    """Bring STATISTICS up to a step."""
    n_missed, report = 0 if link["is_ue"] else _age_at_gnb(own, link, step, row), own["report"]
    for past in range(n_missed - 1 if step.new_report[row] else -2, -2, -1):  # the oldest first, and -1 for the new one
        if past < 0:
            read_report(step, row, link, report)
        else:
            report["rank"] = read_whole(step, row, link["past_ri"], past)
            report["sinr_db"] = read(step, row, link["past_sinr_db"], past)
        if own["latest_only"]:
            own["memory"], own["trend"] = own["no_memory"], own["no_trend"]
        if link["is_ue"]:
            _enter_at_ue(own, link, step, row)
        else:
            _enter_at_gnb(own)
        _digest(own)
    if link["is_uplink"]:
        _enter_uplink(own, link, step, row)
