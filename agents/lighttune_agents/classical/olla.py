"""Outer-loop link adaptation (Sampath et al., VTC 1997).

In the slot family this is the rule of Sionna SYS, with the opposite sign and with no wind-up at the ends of the table.
The update once a period in the UE family, the CSI filter and the back-off are our choices.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.table import LevelTable, first_counts
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.phy import capacity_bits, sinr_db_at

_FASTER_WEIGHTS = (0.1, 0.25, 0.5, 1.0)
_JUDGED_REPORTS = 24


class _FilterBank:
    """Running means of the reports, of which the one counts that has lately predicted the next report best."""

    def __init__(self, slowest_weight: float) -> None:
        self._weights = np.array([slowest_weight, *(w for w in _FASTER_WEIGHTS if w > slowest_weight)])[:, None]
        self._errors = np.zeros(len(self._weights))
        self._means: Any = 0.0  # [filter, rank]

    def take(self, report: Any, number: int) -> Any:
        surprises = np.atleast_1d(report) - self._means
        if number > 1:
            self._errors += (surprises * surprises).sum(axis=1) - self._errors / _JUDGED_REPORTS
        self._means = self._means + np.maximum(self._weights, 1 / number) * surprises
        best = self._means[self._errors.argmin()]
        return best if np.ndim(report) else best.item()


class _PeriodLoop:
    """The UE's loop: one move a period, and then the rank with the largest block."""

    usual_step_db = 1.0

    def __init__(self, link: LinkInfo, table: LevelTable) -> None:
        self._link, self._table, self._last_action = link, table, link.n_actions - 1
        self._n_blocks = self._n_periods = self._choice = 0

    def choose(self, olla: "Olla", observation: np.ndarray, info: Info) -> int:
        acks, nacks = first_counts(self._link, observation)
        if n_blocks := acks + nacks:
            steps = self._weight(olla, n_blocks) * (olla.bler_target - nacks / n_blocks)
            olla.move(steps, at_lowest=self._choice == 0, at_highest=self._choice == self._last_action)
        olla.sinr_db = olla.filtered(self._link.read(observation, "sinr_db")).tolist()
        self._choice = self._table.best(olla.sinr_db, olla.offset_db)
        return self._choice

    def _weight(self, olla: "Olla", n_blocks: int) -> float:
        # A bad period starts fewer blocks. Unweighted, the BLER over blocks would settle below the target.
        self._n_blocks, self._n_periods = self._n_blocks + n_blocks, self._n_periods + 1
        return n_blocks * self._n_periods / self._n_blocks


class _SummedLoop(_PeriodLoop):
    """The gNB's steps for each block, of which a UE can apply only the sum, once a period."""

    def _weight(self, olla: "Olla", n_blocks: int) -> float:
        return n_blocks / (1 - olla.bler_target)


class _BlockLoop:
    """The gNB's loop: one move for each ACK or NACK, at the reported rank."""

    usual_step_db = 0.25

    def __init__(self, link: LinkInfo, table: LevelTable) -> None:
        self._reader, self._table = Reader(link), table
        self._rank, self._level = link.ranks[0], 0

    def choose(self, olla: "Olla", observation: np.ndarray, info: Info) -> int:
        reader, table = self._reader, self._table
        reader.take(observation, info)
        for outcome in reader.outcomes(attempt=1):
            steps = olla.bler_target / (1 - olla.bler_target) if outcome.ack else -1
            olla.move(steps, at_lowest=self._level == 0, at_highest=self._level == table.n_levels - 1)
        if reader.has_new_report:
            report = reader.report()
            self._rank = report.rank
            olla.sinr_db = sinr_db_at(report.rank, olla.filtered(capacity_bits(report.rank, report.sinr_db)))
        choice = table.at_rank(self._rank, olla.sinr_db + olla.offset_db)
        self._level = choice % table.n_levels
        return choice


@parameters
class Olla:
    """Adds `offset_db` to the reported SINR, and steers it by the ACK/NACKs of first transmissions.

    Args:
        step_db: In the slot family, what a NACK subtracts (0.25 by default); an ACK adds target / (1 - target) of
            it. In the UE family, each period subtracts `step_db * (measured BLER - target)` (1 by default).
        csi_weight: Of a new report in a running mean; 1 uses the latest alone.
        adapts_filter: Raise that weight while a quicker mean predicts the reports better, as on a drive.
        backoff: Levels to subtract from the loop's choice. The loop is not told, and in time makes up for it.
    """

    bler_target: BlerTarget = 0.1
    step_db: Annotated[float | None, within(0, 20, "dB")] = None
    csi_weight: Share = 1.0
    adapts_filter: bool = False
    max_offset_db: Annotated[float, within(0, 60, "dB")] = 20.0
    backoff: Annotated[int, within(0, 28, "a number of levels")] = 0

    _loops: ClassVar[dict[str, Any]] = {"ue": _PeriodLoop, "slot": _BlockLoop}
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "step_db": {"ue": "0.1:6:log", "slot": "0.03:1:log"},
        "csi_weight": (0.02, 0.05, 0.1, 0.3, 1.0),
        "adapts_filter": (True,),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._table = LevelTable(link, self.bler_target)
        self._loop = self._loops[link.family](link, self._table)
        self._step_db = self._loop.usual_step_db if self.step_db is None else self.step_db
        self.offset_db = 0.0
        self.sinr_db: Any = 0.0  # filtered: of ranks 1 to 4 in the UE family, of the reported rank in the slot family
        self._mean: Any = 0.0
        self._n_reports, self._bank = 0, _FilterBank(self.csi_weight)

    def act(self, observation: np.ndarray, info: Info) -> int:
        choice = self._loop.choose(self, observation, info)
        return self._table.lowered(choice, self.backoff) if self.backoff else choice

    def move(self, steps: float, *, at_lowest: bool, at_highest: bool) -> None:
        """Add so many steps to the offset."""
        # At either end of the table the offset changes nothing and would only wind up.
        if not (at_highest if steps > 0 else at_lowest):
            moved_db = self.offset_db + steps * self._step_db
            self.offset_db = min(max(moved_db, -self.max_offset_db), self.max_offset_db)

    def filtered(self, report: Any) -> Any:
        """Take a new report, a number or one for each rank, and return what to go by."""
        self._n_reports += 1
        if self.adapts_filter:
            return self._bank.take(report, self._n_reports)
        self._mean = self._mean + max(self.csi_weight, 1 / self._n_reports) * (report - self._mean)
        return self._mean


@parameters
class PerBlockOlla(Olla):
    """In both families each NACK subtracts `step_db`. With many blocks a report, a UE's loop then overshoots."""

    step_db: Annotated[float | None, within(0, 20, "dB")] = 0.05

    _loops: ClassVar[dict[str, Any]] = {"ue": _SummedLoop, "slot": _BlockLoop}
    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {"step_db": "0.003:0.3:log"}
