"""OLLA for packets: a BLER target that follows the time left and the queue, and no higher MCS than the queue needs.

The margin for an old report is the conservative rule of arXiv 1908.02227: the largest recent drop between reports.
The rest is common practice in schedulers, in a form of our choice.
"""

from collections import deque
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import Olla
from lighttune_agents.protocol import Info, Share, parameters, within
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.phy import capacity_bits, sinr_db_at

_DROP_REPORTS = 16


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
        "urgent_db": "0.0:4.0",
        "drop_share": (0.0, 0.15, 0.4),
        "spare_share": (0.3, 0.6, 1.0),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        self._link, self._reader = link, Reader(link)
        self._cell = link.cell if "queue_bits" in link.fields and link.cell and link.cell.traffic != "full" else None
        self._drops_db: deque[float] = deque([0.0], maxlen=_DROP_REPORTS)
        self._rank, self._reported_bits = link.ranks[0], 0.0
        self._eased: deque[int] = deque(maxlen=2 * link.harq_processes)  # steps that were below the loop's choice

    def act(self, observation: np.ndarray, info: Info) -> int:
        reader, n_levels = self._reader, self._table.n_levels
        reader.take(observation, info)
        for outcome in reader.outcomes(attempt=1):
            # The ACK of an eased block counts too: otherwise short queues would only ever lower the offset.
            steps = self.bler_target / (1 - self.bler_target) if outcome.ack else -1
            steps *= 0.25 if outcome.ack and outcome.step in self._eased else 1
            level = outcome.action % n_levels
            self.move(steps, at_lowest=level == 0, at_highest=level == n_levels - 1)
        if reader.has_new_report:
            self._take_report()
        usual = self._table.at_rank(self._rank, self.sinr_db + self.offset_db)
        choice = self._for_the_queue(observation, usual) if self._cell else usual
        if choice != usual:
            self._eased.append(reader.step)
        return self._table.lowered(choice, self.backoff) if self.backoff else choice

    def _take_report(self) -> None:
        report = self._reader.report()
        if self._reported_bits:
            self._drops_db.append(max(sinr_db_at(report.rank, self._reported_bits) - report.sinr_db, 0.0))
        self._rank, self._reported_bits = report.rank, capacity_bits(report.rank, report.sinr_db)
        self.sinr_db = sinr_db_at(report.rank, self.filtered(self._reported_bits))

    def _for_the_queue(self, observation: np.ndarray, usual: int) -> int:
        assert self._cell
        link, lowest = self._link, usual - usual % self._table.n_levels
        queue_bits, free_prbs = link.read(observation, "queue_bits"), link.read(observation, "free_prbs")
        sizes_bits = self._cell.block_bits(self._reader.slot)[lowest : usual + 1]  # [level, PRBs]

        def lowest_that_holds(bits: float, n_prb: int) -> int:
            return min(lowest + int(sizes_bits[:, n_prb].searchsorted(bits)), usual)

        round_trip_slots, choice = link.harq_delay_slots + 2, usual
        margin_db = self.urgent_db + self.drop_share * max(self._drops_db)
        urgent = self._table.at_rank(self._rank, self.sinr_db + self.offset_db - margin_db)
        if self._cell.budget_ms is None:
            choice = urgent if queue_bits < round_trip_slots * sizes_bits[-1, -1] / 2 else usual
        else:
            slots_left = (self._cell.budget_ms - link.read(observation, "head_delay_ms")) / link.slot_ms
            if slots_left < round_trip_slots + 1:
                choice = max(urgent, lowest_that_holds(queue_bits / max(0.7 * slots_left, 1), link.n_prb))
        return min(choice, lowest_that_holds(queue_bits, max(int(self.spare_share * free_prbs), 1)))
