"""Outer-loop link adaptation (Sampath et al., VTC 1997).

In the slot family this is the rule of Sionna SYS, with the opposite sign and with no wind-up at the ends of the table.
Our choices are the update once a period in the UE family, the CSI filter, the back-off, and that a gNB gives up layers
when the lowest MCS is too high, as in a blockage that no report has shown yet.
"""

import math
from typing import Annotated, ClassVar

from lighttune_agents.classical.csi_filter import CSI_FILTER, begin_filter, smooth
from lighttune_agents.classical.track_record import TRACK_RECORD, enter, tempered
from lighttune_agents.rules import (
    MAX_RANK,
    THRESHOLDS,
    BlerTarget,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    Rule,
    SearchSpace,
    Share,
    helper,
    parameters,
    record,
    within,
)
from lighttune_agents.rules.table import clipped, fill_thresholds, format_for, in_reach, largest_format, lowered
from lighttune_gym.phy import capacity_bits, sinr_db_at

__all__ = ["Olla"]

_SIGMOID_DB = 1.5  # a usual scale, between stale reports and the true SINR
_UE_STEP_DB, _GNB_STEP_DB = 1.0, 0.25
LOOP = record(
    bler_target=float,
    step_db=float,
    max_offset_db=float,
    backoff=int,
    sums_blocks=bool,  # A UE applies the gNB's steps for each block, as their sum.
    offset_db=float,
    csi=CSI_FILTER,
    reported=(float, MAX_RANK),  # A UE's are each rank's SINR in dB. A gNB has one, the capacity in bits.
    filtered=(float, MAX_RANK),
    rank=int,  # as reported
    sinr_db=float,  # at a gNB: filtered, at that rank
    chosen_rank=int,  # These two are the table's answer for the latest slot.
    chosen_level=int,
    period_blocks=int,  # at a UE: the first transmissions heard in this period
    period_nacks=int,
    n_blocks=int,  # and in all that are over
    n_periods=int,
    track=TRACK_RECORD,
    thresholds_db=THRESHOLDS,
)


@helper
def start(loop: Record, link: Link, settings: Record) -> None:
    if math.isnan(settings.step_db):
        loop.step_db = _UE_STEP_DB if link.is_ue else _GNB_STEP_DB
    loop.rank, loop.offset_db = link.ranks[0], settings.start_db
    begin_filter(loop.csi, settings.csi_weight, settings.adapts_filter)
    fill_thresholds(loop.thresholds_db, link, settings.bler_target)


@helper
def steps_for(loop: Record, outcome: Outcome) -> float:
    """Return by how many steps an outcome moves an offset, which so stays where it is at the target."""
    return loop.bler_target / (1 - loop.bler_target) if outcome.is_ack else -1.0


@helper
def move(loop: Record, steps: float, at_lowest: bool, at_highest: bool) -> None:
    """Add so many steps to the offset. At either end of the table it changes nothing, and would only wind up."""
    if not (at_highest if steps > 0 else at_lowest):
        loop.offset_db = clipped(loop.offset_db + steps * loop.step_db, -loop.max_offset_db, loop.max_offset_db)


@helper
def _modelled_bler(loop: Record, link: Link, rank: int, level: int) -> float:
    """OLLA knows only which SINR meets its target. Around that we take the error rate to fall as a sigmoid."""
    sinr_db = loop.filtered[rank - 1] if link.is_ue else loop.sinr_db
    if rank != loop.rank and not link.is_ue:
        sinr_db = sinr_db_at(rank, loop.filtered[0])
    margin_db = sinr_db + loop.offset_db - loop.thresholds_db[rank - 1, level]
    return 1 / (1 + (1 / loop.bler_target - 1) * math.exp(clipped(margin_db / _SIGMOID_DB, -50.0, 50.0)))


@helper
def enter_outcome(loop: Record, link: Link, outcome: Outcome) -> None:
    """Enter a first transmission in the track record of the loop's predictions."""
    enter(loop.track, _modelled_bler(loop, link, outcome.rank, outcome.level), 1.0 - outcome.is_ack)


@helper
def on_outcome(loop: Record, link: Link, outcome: Outcome) -> None:
    """A gNB moves the offset for each first transmission. A UE only counts them, until its period ends."""
    if outcome.attempt > 1:
        return
    if link.is_ue:
        loop.period_blocks += 1
        loop.period_nacks += not outcome.is_ack
        return
    enter_outcome(loop, link, outcome)
    steps = steps_for(loop, outcome)
    rank, sinr_db = in_reach(loop.thresholds_db, link, loop.rank, loop.sinr_db + loop.offset_db)
    # A late NACK of a higher format still counts.
    was_lowest = outcome.rank == link.ranks[0] and outcome.level == 0
    at_lowest = was_lowest and rank == link.ranks[0] and sinr_db < loop.thresholds_db[rank - 1, 1]
    move(loop, steps, at_lowest, sinr_db >= loop.thresholds_db[rank - 1, link.n_levels - 1])


@helper
def count_values(link: Link) -> int:
    """Return how many a report has."""
    return MAX_RANK if link.is_ue else 1


@helper
def on_report(loop: Record, link: Link, report: Report) -> None:
    loop.rank = report.rank
    for column in range(count_values(link)):
        loop.reported[column] = (
            report.sinr_db_by_rank[column] if link.is_ue else capacity_bits(report.rank, report.sinr_db)
        )
    smooth(loop.csi, loop.reported[: count_values(link)], loop.filtered)
    loop.sinr_db = sinr_db_at(loop.rank, loop.filtered[0])


@helper
def _end_period(loop: Record, link: Link) -> None:
    loop.n_blocks += loop.period_blocks
    loop.n_periods += 1
    bler = loop.period_nacks / loop.period_blocks
    enter(loop.track, _modelled_bler(loop, link, max(loop.chosen_rank, 1), loop.chosen_level), bler)
    # A bad period starts fewer blocks. Unweighted, the BLER over blocks would settle below the target.
    weight = loop.period_blocks * loop.n_periods / loop.n_blocks
    if loop.sums_blocks:
        weight = loop.period_blocks / (1 - loop.bler_target)
    at_lowest = loop.chosen_rank == link.ranks[0] and loop.chosen_level == 0
    at_highest = loop.chosen_rank == link.ranks[link.n_ranks - 1] and loop.chosen_level == link.n_levels - 1
    move(loop, weight * (loop.bler_target - bler), at_lowest, at_highest)
    loop.period_blocks = loop.period_nacks = 0


@helper
def on_slot(loop: Record, link: Link, grant: Grant) -> None:
    """A UE takes the largest block of any rank, and a gNB that of the reported one, if it is in reach."""
    if link.is_ue:
        if loop.period_blocks:
            _end_period(loop, link)
        rank, level = largest_format(loop.thresholds_db, link, loop.filtered, loop.offset_db)
    else:
        rank, level = format_for(loop.thresholds_db, link, loop.rank, loop.sinr_db + loop.offset_db, 0)
    loop.chosen_rank, loop.chosen_level = rank, level


@helper
def choose(loop: Record, link: Link, grant: Grant) -> tuple[int, int]:
    rank, level = loop.chosen_rank, loop.chosen_level
    if grant.rank and grant.rank != rank:
        rank, level = format_for(loop.thresholds_db, link, loop.rank, loop.sinr_db + loop.offset_db, grant.rank)
    return rank, lowered(link, level, loop.backoff)


@helper
def bler_of(loop: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return tempered(loop.track, _modelled_bler(loop, link, rank, level))


# The same, for the rules that keep a LOOP in their state.
@helper
def start_loop(state: Record, link: Link, settings: Record) -> None:
    start(state.loop, link, settings)


@helper
def report_to_loop(state: Record, link: Link, report: Report) -> None:
    on_report(state.loop, link, report)


@helper
def outcome_to_loop(state: Record, link: Link, outcome: Outcome) -> None:
    on_outcome(state.loop, link, outcome)


@helper
def slot_to_loop(state: Record, link: Link, grant: Grant) -> None:
    on_slot(state.loop, link, grant)


@helper
def choice_of_loop(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    return choose(state.loop, link, grant)


@helper
def bler_by_loop(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return bler_of(state.loop, link, grant, rank, level)


OF_THE_LOOP = Events(
    start=start_loop,
    on_report=report_to_loop,
    on_outcome=outcome_to_loop,
    on_slot=slot_to_loop,
    choose=choice_of_loop,
    bler_of=bler_by_loop,
)


@parameters
class Olla(Rule):
    """Adds `offset_db` to the reported SINR, and steers it by the ACK/NACKs of first transmissions.

    Args:
        step_db: In the slot family, what a NACK subtracts (0.25 by default); an ACK adds target / (1 - target) of
            it. In the UE family, each period subtracts `step_db * (measured BLER - target)` (1 by default).
        csi_weight: Of a new report in a running mean; 1 uses the latest alone.
        adapts_filter: Raise that weight while a quicker mean predicts the reports better, as on a drive.
        start_db: The offset's first value. A loop that aims at rare errors takes long to find its own.
        backoff: Levels to subtract from the loop's choice. The loop is not told, and in time makes up for it.
    """

    bler_target: BlerTarget = None
    step_db: Annotated[float | None, within(0, 20, "dB")] = None
    csi_weight: Share = 1.0
    adapts_filter: bool = False
    max_offset_db: Annotated[float, within(0, 60, "dB")] = 20.0
    start_db: Annotated[float, within(-30, 30, "dB")] = 0.0
    backoff: Annotated[int, within(0, 28, "a number of levels")] = 0

    families: ClassVar[tuple[str, ...]] = ("ue", "slot")
    state_type = LOOP
    events = Events(choose, start, on_report, on_outcome, on_slot, bler_of=bler_of)
    search_space: ClassVar[SearchSpace] = {
        "bler_target": "0.02:0.7:log",
        "step_db": {"ue": "0.02:12:log", "slot": "0.005:8:log"},
        "csi_weight": "0.002:1.0:log",
        "adapts_filter": (False, True),
        "start_db": {"ue": (0.0,), "slot": (0.0,), "reliability": "-20.0:10.0"},
    }


@helper
def _start_per_block(loop: Record, link: Link, settings: Record) -> None:
    start(loop, link, settings)
    loop.sums_blocks = True


@parameters
class PerBlockOlla(Olla):
    """In both families each NACK subtracts `step_db`. With many blocks a report, a UE's loop then overshoots."""

    step_db: Annotated[float | None, within(0, 20, "dB")] = 0.05

    search_space: ClassVar[SearchSpace] = Olla.search_space | {"step_db": "0.003:0.3:log"}

    events = Olla.events._replace(start=_start_per_block)
