"""The structures of `c/link_agent.h` as NumPy records, and the calls that a rule's events stand for."""

import math
from typing import Any

import numpy as np

from lighttune_agents.rules import MAX_NEIGHBOURS, MAX_SUBBANDS
from lighttune_agents.rules.records import (
    FORMAT,
    MAX_LEVELS,
    MAX_RANK,
    N_CQI,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    link_record,
    record,
)
from lighttune_gym import LinkInfo
from lighttune_gym.config.ceiling import RARE
from lighttune_gym.jit import helper

VERSION, UNKNOWN = 2, -1
LA_FIELD, LA_UPLINK, LA_RELIABILITY, LA_REGIMES = 2, 4, 5, 6
TRAFFICS = (None, "full", "ftp", "xr", "periodic", "sessions")


def _wholes(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, np.int32)


_AS_NAMED = (
    *("mcs_table", "transform_precoding", "n_prb", "n_ports", "data_re_per_prb", "dmrs_symbols"),
    *("max_transmissions", "csi_period_slots", "csi_delay_slots", "round_trip_slots"),
)
_OF_HARQ = ("harq_processes", "harq_delay_slots")
LINK = record(
    slot_ms=float,
    bler_ceiling=float,
    slots_in_cycle=np.int64,
    **_wholes("is_uplink", "regime", "traffic"),
    has_rank=(np.int32, MAX_RANK),
    **_wholes("n_mcs", *_AS_NAMED),
    cqi_sinr_db=(float, (MAX_RANK, N_CQI)),
    formats=(FORMAT, (MAX_RANK, MAX_LEVELS)),
    **_wholes(*_OF_HARQ),
)
CARRIER = record(
    slot_ms=float,
    bler_ceiling=float,
    slots_in_cycle=np.int64,
    **_wholes("n_prb", "is_uplink", "transform_precoding", "traffic", "mcs_table", "max_rank", "n_ports"),
    **_wholes("data_re_per_prb", "dmrs_symbols", "max_transmissions"),
    **_wholes("csi_period_slots", "csi_delay_slots", "round_trip_slots"),
)
REPORT = record(
    slot=np.int64,
    sinr_db=float,
    **_wholes("age_slots", "rank", "cqi", "is_overtaken"),
    mean_rank=float,
    is_stand_in=np.int32,
    subband_prbs=np.int32,
    subband_cqi=(np.int32, MAX_SUBBANDS),
)
GRANT = record(
    slot=np.int64,
    power_headroom_db=float,
    **_wholes("max_prbs", "rank", "mcs_table", "is_retransmission", "slots_since_grant", "free_prbs"),
    data_re_per_prb=(np.int32, MAX_RANK),
    has_deadline=np.int32,
    time_left_ms=float,
    queue_bits=float,
    neighbour_db=(float, MAX_NEIGHBOURS),
    neighbour_load=(float, MAX_NEIGHBOURS),
    n_neighbours=np.int32,
    first_prb=np.int32,
)
CHOICE = record(predicted_bler=float, **_wholes("rank", "mcs", "do_not_send"))
OUTCOME = record(slot=np.int64, sinr_db=float, **_wholes("is_ack", "rank", "mcs", "attempt", "mcs_table"))
DECLARED = {
    FORMAT: "la_format",
    LINK: "la_link",
    CARRIER: "la_carrier",
    REPORT: "la_report",
    GRANT: "la_grant",
    CHOICE: "la_choice",
    OUTCOME: "la_outcome",
}


def regime_of(bler_ceiling: float, is_uplink: bool) -> int:
    """Return the header's `regime`. A ceiling of 0 is none."""
    if 0 < bler_ceiling < RARE:
        return LA_RELIABILITY
    return LA_UPLINK if is_uplink else LA_FIELD


def link_struct(link: LinkInfo) -> np.ndarray:
    """Return an array of one LINK."""
    links, known = np.zeros(1, LINK), link_record(link)[0]
    first_link = links[0]
    for name in "slot_ms", "bler_ceiling", *_AS_NAMED, *_OF_HARQ:
        first_link[name] = getattr(link, name) or 0
    for name in "is_uplink", "cqi_sinr_db", "formats":
        first_link[name] = known[name]
    first_link["n_mcs"] = len(link.levels)
    first_link["has_rank"][np.subtract(link.ranks, 1)] = 1
    first_link["regime"] = regime_of(first_link["bler_ceiling"], first_link["is_uplink"])
    traffic = link.cell.traffic if link.cell else None
    # The other kinds have no settings of their own.
    first_link["traffic"] = TRAFFICS.index(traffic) if traffic in TRAFFICS else 0
    return links


@helper
def fill_outcome(given: Record, outcome: Outcome) -> None:
    """Write an OUTCOME."""
    given.slot = outcome.slot
    given.sinr_db = outcome.sinr_db
    given.is_ack = outcome.is_ack
    given.rank = outcome.rank
    given.mcs = outcome.mcs
    given.attempt = outcome.attempt


@helper
def fill_report(given: Record, report: Report) -> None:
    """Write a REPORT."""
    given.slot, given.age_slots = report.slot, report.slot - report.measured_slot
    given.rank = report.rank
    given.cqi = report.cqi
    given.sinr_db = report.sinr_db
    given.is_overtaken = report.is_overtaken
    given.mean_rank = report.mean_rank
    given.is_stand_in = report.is_stand_in
    given.subband_prbs = report.subband_prbs
    for subband in range(MAX_SUBBANDS if report.subband_prbs else 0):
        given.subband_cqi[subband] = report.subband_cqi[subband]


@helper
def fill_grant(given: Record, link: Link, grant: Grant) -> None:
    """Write a GRANT."""
    given.slot = grant.slot
    given.rank = grant.rank
    given.is_retransmission = not grant.is_new_block
    given.max_prbs = grant.max_prbs if link.is_uplink else UNKNOWN
    given.power_headroom_db = grant.power_headroom_db if link.is_uplink else math.nan
    given.slots_since_grant = grant.slots_since_grant
    given.free_prbs = grant.free_prbs
    given.first_prb = grant.first_prb
    given.queue_bits = grant.queue_bits
    given.has_deadline = not math.isnan(grant.time_left_ms)
    given.time_left_ms = grant.time_left_ms
    given.n_neighbours = grant.n_neighbours
    for place in range(grant.n_neighbours):
        given.neighbour_db[place] = grant.neighbour_db[place]
        given.neighbour_load[place] = grant.neighbour_load[place]
    for column in range(MAX_RANK):
        given.data_re_per_prb[column] = grant.data_re_per_prb[column]
