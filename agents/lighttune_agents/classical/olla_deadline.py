"""OLLA for packets: a BLER target that follows the time left and the queue, and no higher MCS than the queue needs.

The margin for an old report is the conservative rule of arXiv 1908.02227: the largest recent drop between reports.
The rest is common practice in schedulers, in a form of our choice.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import LOOP, Olla, move, take_report
from lighttune_agents.classical.table import at_rank, lowered
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.step import Step, count_outcomes, grant_sizes, read, read_whole, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import sinr_db_at

_DROP_REPORTS, _MOST_EASED = 16, 64
_STATE = record(
    **dict.fromkeys(("urgent_db", "drop_share", "spare_share"), float),
    **dict.fromkeys(("step", "n_eased"), int),
    drops_db=(float, _DROP_REPORTS),
    eased=(int, _MOST_EASED),  # a ring of the latest steps that were below the loop's choice, two for each process
    **LOOP,
)


@helper
def _steer(own: Any, link: Any, step: Step, row: int) -> None:
    for entry in range(count_outcomes(step, row)):
        if step.attempt[row, entry] == 1:
            # The ACK of an eased block counts too: otherwise short queues would only ever lower the offset.
            was_eased = False
            for eased in own["eased"][: min(own["n_eased"], 2 * link["harq_processes"])]:
                was_eased |= eased == step.chosen_step[row, entry]
            ack_steps = own["bler_target"] / (1 - own["bler_target"]) * (0.25 if was_eased else 1.0)
            level = step.action[row, entry] % link["n_levels"]
            move(own, ack_steps if step.feedback[row, entry] > 0 else -1.0, level == 0, level == link["n_levels"] - 1)


@helper
def _lowest_that_holds(sizes_bits: np.ndarray, bits: float, n_prb: int) -> int:
    """Return a level among those of `sizes_bits` [level, PRBs], or else the last."""
    return min(int(np.searchsorted(sizes_bits[:, n_prb], bits)), len(sizes_bits) - 1)


@helper
def _for_the_queue(own: Any, link: Any, step: Step, row: int, block_bits: np.ndarray, usual: int) -> int:
    lowest = link["first_action"][own["rank"]]
    sizes_bits, queue_bits = block_bits[lowest : usual + 1], 10 ** read(step, row, link["queue_bits"], 0)
    round_trip_slots, choice = link["harq_delay_slots"] + 2, usual
    margin_db = own["urgent_db"] + own["drop_share"] * max(own["drops_db"])
    urgent = at_rank(own["thresholds_db"], link, own["rank"], own["sinr_db"] + own["offset_db"] - margin_db)
    if not link["budget_ms"]:
        choice = urgent if queue_bits < round_trip_slots * sizes_bits[-1, -1] / 2 else usual
    else:
        slots_left = (link["budget_ms"] - 10 ** read(step, row, link["head_delay_ms"], 0)) / link["slot_ms"]
        if slots_left < round_trip_slots + 1:
            needed_bits = queue_bits / max(0.7 * slots_left, 1.0)
            choice = max(urgent, lowest + _lowest_that_holds(sizes_bits, needed_bits, link["n_prb"]))
    spare_prbs = max(int(own["spare_share"] * read_whole(step, row, link["free_prbs"], 0)), 1)
    return min(choice, lowest + _lowest_that_holds(sizes_bits, queue_bits, spare_prbs))


@kernel
def _decide(
    states: np.ndarray,
    links: np.ndarray,
    step: Step,
    actions: np.ndarray,
    sizes_bits: np.ndarray,
    slot_kinds: np.ndarray,
) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        _steer(own, link, step, row)
        if step.new_report[row]:
            bits_before = own["reported"][0]
            take_report(own, link, step, row)
            drop_db = sinr_db_at(own["rank"], bits_before) - read(step, row, link["sinr_db"], 0) if bits_before else 0.0
            own["drops_db"][own["csi"]["n_reports"] % _DROP_REPORTS] = max(drop_db, 0.0)
        choice = usual = at_rank(own["thresholds_db"], link, own["rank"], own["sinr_db"] + own["offset_db"])
        if link["has_packets"]:
            block_bits = sizes_bits[slot_kinds[step.slot[row] % len(slot_kinds)]]
            choice = _for_the_queue(own, link, step, row, block_bits, usual)
        if choice != usual:
            own["eased"][own["n_eased"] % min(2 * link["harq_processes"], _MOST_EASED)] = own["step"]
            own["n_eased"] += 1
        own["step"] += 1
        actions[row] = lowered(link, choice, own["backoff"])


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
    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {
        "urgent_db": "0.0:8.0",
        "drop_share": "0.0:1.0",
        "spare_share": "0.0:1.0",
    }

    state_type, decide = _STATE, _decide

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        return grant_sizes(link)
