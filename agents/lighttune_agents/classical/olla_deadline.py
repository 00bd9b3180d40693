"""OLLA for packets: a BLER target that follows the time left and the queue, and no higher MCS than the queue needs.

The margin for an old report is the conservative rule of arXiv 1908.02227: the largest recent drop between reports.
The rest is common practice in schedulers, in a form of our choice.
"""

import math
from typing import Annotated, ClassVar

from lighttune_agents.classical.olla import LOOP, OF_THE_LOOP, Olla, enter_outcome, move, report_to_loop
from lighttune_agents.rules import (
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    SearchSpace,
    Share,
    block_bits,
    helper,
    parameters,
    record,
    within,
)
from lighttune_agents.rules.table import format_for, lowered
from lighttune_gym.phy import sinr_db_at

_DROP_REPORTS, _MOST_EASED = 16, 64
_STATE = record(
    loop=LOOP,
    urgent_db=float,
    drop_share=float,
    spare_share=float,
    drops_db=(float, _DROP_REPORTS),  # a ring, of how far each report was below the one before
    largest_drop_db=float,
    n_eased=int,
    eased_slots=(int, _MOST_EASED),  # a ring, of the latest blocks that were below the loop's choice
)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    if outcome.attempt > 1:
        return
    enter_outcome(state.loop, link, outcome)
    ack_steps = state.loop.bler_target / (1 - state.loop.bler_target)
    # The ACK of an eased block counts a little: otherwise short queues would only ever lower the offset.
    for eased_slot in state.eased_slots[: min(state.n_eased, _MOST_EASED)]:
        if eased_slot == outcome.slot:
            ack_steps /= 4
            break
    at_lowest = outcome.rank == link.ranks[0] and outcome.level == 0
    move(state.loop, ack_steps if outcome.is_ack else -1.0, at_lowest, outcome.level == link.n_levels - 1)


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    bits_before = state.loop.reported[0]
    report_to_loop(state, link, report)
    drop_db = sinr_db_at(report.rank, bits_before) - report.sinr_db if bits_before else 0.0
    state.drops_db[state.loop.csi.n_reports % _DROP_REPORTS] = drop_db
    state.largest_drop_db = 0.0
    for past_db in state.drops_db:
        state.largest_drop_db = max(state.largest_drop_db, past_db)


@helper
def _level_with_margin(loop: Record, link: Link, rank: int, margin_db: float) -> int:
    rank, level = format_for(loop.thresholds_db, link, loop.rank, loop.sinr_db + loop.offset_db - margin_db, rank)
    return level


@helper
def _lowest_that_holds(link: Link, grant: Grant, rank: int, highest: int, bits: float, n_prb: int) -> int:
    """Return the lowest level whose block holds some bits on so many PRBs, or else the highest that is allowed."""
    low, high = 0, highest + 1
    while low < high:
        middle = (low + high) // 2
        if block_bits(link, grant, rank, middle, n_prb) < bits:
            low = middle + 1
        else:
            high = middle
    return min(low, highest)


@helper
def _for_the_queue(state: Record, link: Link, grant: Grant, rank: int, usual: int) -> int:
    round_trip_slots, level = link.harq_delay_slots + 2, usual
    urgent = _level_with_margin(state.loop, link, rank, state.urgent_db + state.drop_share * state.largest_drop_db)
    if math.isnan(grant.time_left_ms):
        if grant.queue_bits < round_trip_slots * block_bits(link, grant, rank, usual, link.n_prb) / 2:
            level = urgent
    elif grant.time_left_ms / link.slot_ms < round_trip_slots + 1:
        needed_bits = grant.queue_bits / max(0.7 * grant.time_left_ms / link.slot_ms, 1.0)
        level = max(urgent, _lowest_that_holds(link, grant, rank, usual, needed_bits, link.n_prb))
    spare_prbs = max(int(state.spare_share * grant.free_prbs), 1)
    return min(level, _lowest_that_holds(link, grant, rank, usual, grant.queue_bits, spare_prbs))


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    loop = state.loop
    rank, level = format_for(loop.thresholds_db, link, loop.rank, loop.sinr_db + loop.offset_db, grant.rank)
    if grant.queue_bits:
        level = _for_the_queue(state, link, grant, rank, level)
    return rank, lowered(link, level, state.loop.backoff)


@helper
def on_transmit(state: Record, link: Link, grant: Grant, rank: int, level: int) -> None:
    if level < lowered(link, _level_with_margin(state.loop, link, rank, 0.0), state.loop.backoff):
        state.eased_slots[state.n_eased % _MOST_EASED] = grant.slot
        state.n_eased += 1


@parameters
class DeadlineOlla(Olla):
    """A block is urgent if its retransmission would miss the deadline or, without one, outlast the rest of the queue.

    Args:
        urgent_db: The margin of an urgent block, which lowers its BLER target. It yields where the queue would be late.
        drop_share: The share of the largest recent drop between two reports that is added to that margin.
        spare_share: The share of the free PRBs over which a short queue may be spread.
    """

    urgent_db: Annotated[float, within(0, 20, "dB")] = 1.5
    drop_share: Share = 0.0
    spare_share: Share = 1.0

    families: ClassVar = ("slot", "cell")
    search_space: ClassVar[SearchSpace] = Olla.search_space | {
        "urgent_db": "0.0:8.0",
        "drop_share": "0.0:1.0",
        "spare_share": "0.0:1.0",
    }

    state_type = _STATE
    events = OF_THE_LOOP._replace(
        on_outcome=on_outcome, on_report=on_report, on_slot=None, choose=choose, on_transmit=on_transmit
    )
