"""Reports and outcomes as named records, whatever the family."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lighttune_gym.decisions import FAMILIES
from lighttune_gym.decisions.family import Report
from lighttune_gym.decisions.info import LinkInfo
from lighttune_gym.hints import Info


class Outcome(NamedTuple):
    """The answer to one transmission."""

    ack: bool
    action: int  # with which the block was first sent
    attempt: int  # from 1
    step: int  # in which that action was chosen
    slot: int  # in which this transmission was sent
    sinr_db: float | None = None  # that was measured on it: on the uplink, or with `observe`


class Tally(NamedTuple):
    """The answers to the first transmissions of one step's action."""

    step: int
    acks: int
    nacks: int


class Reader:
    """Reads one episode of one link. Call `take` once a step, and then ask.

    Attributes:
        step: The number of the step whose action is now to be chosen.
        info: The step's.
    """

    def __init__(self, link: LinkInfo) -> None:
        self._link = link
        self._read_report = FAMILIES[link.family].read_report
        self.step = -1
        self.info: Info = {}
        self._observation = np.zeros(0)

    def take(self, observation: np.ndarray, info: Info) -> None:
        """Move on to the next step."""
        self.step += 1
        self.info = info
        self._observation = observation

    @property
    def slot(self) -> int:
        """The slot for which the next action is chosen."""
        return int(self.info["slot"])

    @property
    def has_new_report(self) -> bool:
        """Whether the report differs from that of the step before."""
        return self.info["new_report"]

    @property
    def answered_slot(self) -> int:
        """The slot of the latest transmission answered in the last step, or -1. All before it are answered too."""
        return max(self.info["harq_slot"].tolist())

    @property
    def power_headroom_db(self) -> float | None:
        """As the UE reports it for its widest grant, on the uplink. Below 0, the UE is at its power limit."""
        return self.info.get("power_headroom_db")

    @property
    def harq_sinr_db(self) -> list[float]:
        """The SINR of each block that was answered in the last step, where it is measured; oldest first."""
        return [outcome.sinr_db for outcome in self.outcomes() if outcome.sinr_db is not None]

    def report(self) -> Report:
        """Return the latest report."""
        return self._read_report(self._link, self._observation)

    def outcomes(self, attempt: int | None = None) -> list[Outcome]:
        """Return what was heard in the last step, oldest first: all of it, or that of one attempt."""
        info = self.info
        return [
            Outcome(
                info["harq_feedback"].item(entry) > 0,
                info["harq_action"].item(entry),
                heard_attempt,
                info["harq_step"].item(entry),
                info["harq_slot"].item(entry),
                info["harq_sinr_db"].item(entry) if "harq_sinr_db" in info else None,
            )
            for entry, heard_attempt in enumerate(info["harq_attempt"].tolist())
            if heard_attempt and attempt in (None, heard_attempt)
        ]

    def tallies(self) -> list[Tally]:
        """Return the first transmissions heard in the last step, counted for each step that they answer."""
        columns = (self.info[key].tolist() for key in ("harq_attempt", "harq_step", "harq_feedback"))
        counts = Counter(zip(*columns, strict=True))
        steps = sorted({step for attempt, step, _ in counts if attempt == 1})
        return [Tally(step, counts[1, step, 1], counts[1, step, -1]) for step in steps]
