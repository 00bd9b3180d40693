"""Pairs late ACK/NACKs with the decision that they judge."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lighttune_agents.protocol import Info
from lighttune_gym import LinkInfo

_ENOUGH = 0.75  # of a UE's period: waiting for the last few ACK/NACKs would cost a whole period more


@dataclass
class _Period:
    decision: Any
    action: int
    sent: int = 0
    heard: int = 0
    failed: int = 0


class Ledger:
    """Holds each CSI period's decision until its first-transmission BLER is known."""

    def __init__(self, link: LinkInfo) -> None:
        self._link = link
        self._open: deque[_Period] = deque()
        self._n_closed = 0

    def begin(self, decision: Any, action: int) -> None:
        """Start a period."""
        self._open.append(_Period(decision, action))

    def count_block(self) -> None:
        """Note that this slot starts a new block (slot family)."""
        self._open[-1].sent += 1

    def settle(self, info: Info) -> Iterator[tuple[Any, float]]:
        """Take a step's feedback, and yield (decision, BLER) for the periods that it completes."""
        for period in self._by_time(info) if self._link.family == "ue" else self._by_count(info):
            self._n_closed += 1
            if period.heard:
                yield period.decision, period.failed / period.heard

    def _by_count(self, info: Info) -> Iterator[_Period]:
        # First attempts are heard in the order in which they were sent.
        for nack in (info["harq_feedback"][info["harq_attempt"] == 1] < 0).tolist():
            while len(self._open) > 1 and self._open[0].heard == self._open[0].sent:
                yield self._open.popleft()
            self._open[0].heard += 1
            self._open[0].failed += nack

    def _by_time(self, info: Info) -> Iterator[_Period]:
        link, attempts = self._link, info["harq_attempt"]
        # In periods: this step's feedback is spread over the one period's length before `heard_until`.
        heard_until = (
            self._n_closed
            + len(self._open)
            - (link.csi_delay_slots + link.harq_delay_slots - 1) / link.csi_period_slots
        )
        n_heard, span = np.count_nonzero(attempts), min(heard_until, 1.0)
        for number, period in enumerate(self._open if n_heard else (), self._n_closed):
            first, last = (
                round(n_heard * min(max(1 + (edge - heard_until) / span, 0), 1)) for edge in (number, number + 1)
            )
            own = (attempts[first:last] == 1) & (info["harq_action"][first:last] == period.action)
            period.heard += int(np.count_nonzero(own))
            period.failed += int(np.count_nonzero(info["harq_feedback"][first:last][own] < 0))
        while self._open and self._n_closed + _ENOUGH <= heard_until:
            yield self._open.popleft()
