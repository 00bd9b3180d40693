"""Running statistics of the CSI reports: the inputs of the network. They do not depend on the agent's actions."""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus.trend import TREND, follow
from lighttune_agents.weights import feature_names
from lighttune_gym import LinkInfo, Report
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import capacity_bits

_RANKS = np.arange(1, 5)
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
# Weights of release 0.1 know only those before these.
_LATER = (*_OF_THE_TREND, *_OF_THE_LINK, "rank_step", "rank_change", "interfered", "early_in_period")
_FEATURES = {family: record_of(np.float32, _BY_RANK, (*_SINGLE, *own, *_LATER)) for family, own in _OWN.items()}
FEATURE_NAMES = {family: names_of(kind) for family, kind in _FEATURES.items()}
N_FEATURES = len(FEATURE_NAMES["ue"])
N_FIRST_FEATURES = N_FEATURES - len(_LATER)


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


@kernel
def _digest(
    memories: np.ndarray,
    trends: np.ndarray,
    followed: int,
    sinr_db: np.ndarray,
    extra: np.ndarray,
    rank: int,
    records: np.ndarray,
    base_db: np.ndarray,
) -> None:
    """Enter a report, and write its features and the SINR to which the network's output is added.

    Args:
        followed: The rank, from 0, whose trend is followed.
    """
    memory, features, reported = memories[0], records[0], rank - 1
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
    follow(trends[0], sinr_db[followed], medium_db[followed], features)


class ReportStatistics:
    """`features` and `base_db` [rank - 1] follow the reports."""

    def __init__(self, link: LinkInfo, latest_only: bool = False) -> None:
        self._link, self._latest_only = link, latest_only
        self._memory, self._record = np.zeros(1, _MEMORY), np.zeros(1, _FEATURES[link.family])
        self._record["csi_period"] = np.log(link.csi_period_slots * link.slot_ms / 20)
        self._record["most_layers"], self._record["bandwidth"] = np.log(link.ranks[-1] / 4), np.log(link.n_prb / 200)
        self._record["estimates"], self._record["few_pilots"] = link.dmrs_symbols is not None, link.dmrs_symbols == 1
        self._record["ports"], self._record["slot_length"] = np.log(link.n_ports / 4), np.log(2 * link.slot_ms)
        self._record["csi_delay"] = np.log((1 + link.csi_delay_slots) * link.slot_ms / 4.5)
        self._record["top_modulation"] = link.mcs_table in (2, 4)
        self._trend, self._followed = np.zeros(1, TREND), min(link.ranks[-1], 2) - 1
        self.base_db = np.zeros(4)

    @property
    def features(self) -> np.ndarray:
        """The network's inputs, in the order of FEATURE_NAMES."""
        return self._record.view(np.float32)

    def enter_report(self, observation: np.ndarray, report: Report) -> None:
        """Take a new report."""
        if self._latest_only:
            self._memory[:] = self._trend[:] = 0
        sinr_db, extra = self._enter_own(observation, report)
        _digest(self._memory, self._trend, self._followed, sinr_db, extra, report.rank, self._record, self.base_db)

    def enter_step(self, observation: np.ndarray, slot: int, has_new_report: bool) -> None:
        """Take what changes between reports; it comes before `enter_report`."""

    def _enter_own(self, observation: np.ndarray, report: Report) -> tuple[np.ndarray, np.ndarray]:
        """Write the family's own features; return each rank's SINR, and one more figure for each to average."""
        raise NotImplementedError


class _UeStatistics(ReportStatistics):
    def __init__(self, link: LinkInfo, latest_only: bool = False) -> None:
        super().__init__(link, latest_only)
        self._usual = dict.fromkeys(("snr_over_sinr", "delay_spread", "doppler"), 0.0)

    def _enter_own(self, observation: np.ndarray, report: Report) -> tuple[np.ndarray, np.ndarray]:
        link, features, sinr_db = self._link, self._record[0], np.array(report.sinr_db_by_rank)
        snr_db, doppler_hz = link.read(observation, "snr_db"), link.read(observation, "doppler_hz")
        context = {
            "snr_over_sinr": (snr_db - report.sinr_db_by_rank[0]) / 5,
            "delay_spread": math.log(link.read(observation, "delay_spread_ns") / 60),
            "doppler": math.log(doppler_hz / 40),
        }
        horizon = min(self._memory["count"].item() + 1, _SHORT)
        for name, value in context.items():
            self._usual[name] += (value - self._usual[name]) / horizon
            features[name] = self._usual[name]
        features["staleness"] = min(doppler_hz * link.csi_period_slots * link.slot_ms * 1e-3, 2.0)
        features["interfered"] = min(max(2 * (context["snr_over_sinr"] - self._usual["snr_over_sinr"]), -5), 5)
        features["snr"] = (snr_db - 20) / 10
        return sinr_db, (link.read(observation, "capacity_sinr_db") - sinr_db) / 3


class _GnbStatistics(ReportStatistics):
    _measured_slot = -1_000_000_000

    def _enter_own(self, observation: np.ndarray, report: Report) -> tuple[np.ndarray, np.ndarray]:
        self._record["cqi_at_end"] = (report.cqi == 15) - (report.cqi == 0)
        # The gNB knows one rank's SINR, and takes the others to have the same capacity.
        layer_bits = np.minimum(capacity_bits(report.rank, report.sinr_db) / _RANKS, 13)
        return 10 * np.log10(2**layer_bits - 1 + 1e-3), 2.0 * np.equal(_RANKS, report.rank)

    def enter_step(self, observation: np.ndarray, slot: int, has_new_report: bool) -> None:
        link = self._link
        age_slots = link.read(observation, "csi_age_slots")
        self._record["report_age"] = math.log(1 + age_slots * link.slot_ms) - 2
        self._record["early_in_period"] = 2 * math.exp(-age_slots * link.slot_ms / 8)
        if has_new_report:
            n_missed = (slot - age_slots - self._measured_slot) // link.csi_period_slots - 1
            self._measured_slot = slot - age_slots
            if n_missed > 0 and link.cell:
                self._catch_up(observation, min(n_missed, slot // link.csi_period_slots))

    def _catch_up(self, observation: np.ndarray, n_missed: int) -> None:
        """Enter the reports that came while a cell's user was not served, as far as the observation tells them."""
        ranks, sinrs_db = (
            self._link.read(observation, name)[:n_missed].tolist() for name in ("past_ri", "past_sinr_db")
        )
        for rank, sinr_db in zip(ranks[::-1], sinrs_db[::-1], strict=True):
            self.enter_report(observation, Report(rank, 7, sinr_db, []))


def statistics_for(link: LinkInfo, latest_only: bool = False) -> ReportStatistics:
    """Return the statistics of the link's family."""
    return {"ue": _UeStatistics, "slot": _GnbStatistics}[link.family](link, latest_only)
