"""What stands in for reports before the first, and once they have ceased.

Where blocks' SINRs are measured, their mean does. Otherwise the MCS climbs with each round trip of ACKs, and the
SINR that the highest good one needs is then reported.
"""

import math

from lighttune_agents.rules import Link, Outcome, Record, Report, record
from lighttune_agents.rules.table import lowered
from lighttune_gym.config.ceiling import RARE
from lighttune_gym.phy import capacity_bits, sinr_db_at

_FIRST_CQI, _CLIMB_LEVELS = 3, 3
_LONGEST_PERIOD_SLOTS = 20
_CEASED_PERIODS = 8
STAND_IN = record(
    first_level=int,  # that is chosen until the rule can be asked
    has_sinr=bool,
    has_real_report=bool,
    is_measured=bool,  # by a report or on a block. Until then the SINR is a guess.
    rank=int,  # of the latest report or measurement
    sinr_db=float,
    measured_slot=int,
    real_slot=int,  # of the latest real report
    told_slot=int,  # of the latest that has stood in
    sounded_rank=int,  # of a report that told only that
    n_measured=int,  # blocks since the latest report of either kind
    measured_bits=float,  # the sum of their capacities
)


def _climbs(link: Link) -> bool:
    return not 0 < link.bler_ceiling < RARE


def begin(stand_in: Record, link: Link) -> None:
    """Set a STAND_IN up."""
    stand_in.rank = link.ranks[0]
    stand_in.first_level = link.level_of_cqi[_FIRST_CQI] if _climbs(link) else 0


def note_report(stand_in: Record, link: Link, report: Report) -> None:
    """Take a real report."""
    stand_in.has_sinr = stand_in.has_real_report = True
    stand_in.is_measured = stand_in.is_measured or not report.is_stand_in
    stand_in.rank, stand_in.sinr_db = report.rank, report.sinr_db
    stand_in.real_slot = report.slot
    stand_in.measured_slot = report.measured_slot
    stand_in.n_measured, stand_in.measured_bits = 0, 0.0
    stand_in.first_level = link.level_of_cqi[max(report.cqi, 0)]


def note_outcome(stand_in: Record, link: Link, outcome: Outcome) -> None:
    """Take an outcome. Its attempt is 0 if it is of no known block."""
    if not math.isnan(outcome.sinr_db):
        stand_in.has_sinr = stand_in.is_measured = True
        stand_in.rank = outcome.rank
        stand_in.measured_slot = outcome.slot
        stand_in.n_measured += 1
        stand_in.measured_bits += capacity_bits(outcome.rank, outcome.sinr_db)
    elif outcome.attempt == 1 and not stand_in.has_sinr:
        if outcome.is_ack and outcome.level < link.n_levels - 1 and _climbs(link):
            stand_in.first_level = max(stand_in.first_level, lowered(link, outcome.level, -_CLIMB_LEVELS))
            return
        good_level = outcome.level if outcome.is_ack else lowered(link, outcome.level, _CLIMB_LEVELS)
        stand_in.has_sinr = True
        stand_in.rank = outcome.rank
        stand_in.measured_slot = outcome.slot
        stand_in.sinr_db = link.formats[outcome.rank - 1, good_level].threshold_db


def is_due(stand_in: Record, link: Link, slot: int, has_report: bool) -> bool:
    """Return whether one is to stand in now."""
    if not has_report:
        return stand_in.has_sinr
    if stand_in.has_real_report and slot - stand_in.real_slot <= _CEASED_PERIODS * link.csi_period_slots:
        return False
    if not stand_in.n_measured and slot - stand_in.told_slot < link.csi_period_slots:
        return False
    return slot - stand_in.told_slot >= min(link.csi_period_slots, _LONGEST_PERIOD_SLOTS)


def write_report(stand_in: Record, slot: int, report: Report) -> None:
    """Write the rank, the SINR and the slots of one that stands in."""
    if stand_in.n_measured:
        stand_in.sinr_db = sinr_db_at(stand_in.rank, stand_in.measured_bits / stand_in.n_measured)
    stand_in.n_measured = 0
    stand_in.measured_bits = 0.0
    stand_in.told_slot = slot
    report.is_stand_in = not stand_in.is_measured
    report.slot, report.measured_slot = slot, min(stand_in.measured_slot, slot)
    report.rank = stand_in.sounded_rank if stand_in.sounded_rank else stand_in.rank
    report.sinr_db = sinr_db_at(report.rank, capacity_bits(stand_in.rank, stand_in.sinr_db))
