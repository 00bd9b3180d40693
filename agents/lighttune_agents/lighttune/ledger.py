"""Pairs late ACK/NACKs with the decision that they judge."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lighttune_gym import LinkInfo, Reader

# The share of a period that must have been answered. A UE hears once a period, so waiting for the last few
# ACK/NACKs would cost it a whole period more.
_ENOUGH = {"ue": 0.75, "slot": 1.0}


@dataclass
class _Period:
    decision: Any
    first_step: int
    first_slot: int
    acks: int = 0
    nacks: int = 0


class Ledger:
    """Holds each CSI period's decision until its first-transmission BLER is known."""

    def __init__(self, link: LinkInfo, reader: Reader) -> None:
        self._reader, self._enough_slots = reader, _ENOUGH[link.family] * link.csi_period_slots
        self._open: deque[_Period] = deque()

    def begin(self, decision: Any) -> None:
        """Start a period with the reader's present step."""
        self._open.append(_Period(decision, self._reader.step, self._reader.slot))

    def settle(self) -> Iterator[tuple[Any, float]]:
        """Take the reader's feedback, and yield (decision, BLER) for the periods that it completes."""
        for tally in self._reader.tallies():
            if period := next((one for one in reversed(self._open) if one.first_step <= tally.step), None):
                period.acks += tally.acks
                period.nacks += tally.nacks
        while self._open and self._open[0].first_slot + self._enough_slots <= self._reader.answered_slot + 1:
            period = self._open.popleft()
            if period.acks + period.nacks:
                yield period.decision, period.nacks / (period.acks + period.nacks)
