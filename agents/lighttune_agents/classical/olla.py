"""Outer-loop link adaptation (Sampath et al., VTC 1997).

In the slot family this is the rule of Sionna SYS, with the opposite sign and with no wind-up at the ends of the table.
The update once a period in the UE family, the CSI filter and the back-off are our choices.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.table import LevelTable, ReportClock, capacity_bits, first_attempts, sinr_db_at
from lighttune_gym import LinkInfo

_USUAL_STEP_DB = {"ue": 1.0, "slot": 0.25}


@parameters
class Olla:
    """Adds `offset_db` to the reported SINR, and steers it by the ACK/NACKs of first transmissions.

    Args:
        step_db: In the slot family, what a NACK subtracts (0.25 by default); an ACK adds target / (1 - target) of
            it. In the UE family, each period subtracts `step_db * (measured BLER - target)` (1 by default).
        csi_weight: Of a new report in a running mean; 1 uses the latest alone.
        backoff: Levels to subtract from the loop's choice. The loop is not told, and in time makes up for it.
    """

    bler_target: BlerTarget = 0.1
    step_db: Annotated[float | None, within(0, 20, "dB")] = None
    csi_weight: Share = 1.0
    max_offset_db: Annotated[float, within(0, 60, "dB")] = 20.0
    backoff: Annotated[int, within(0, 28, "a number of levels")] = 0

    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25),
        "step_db": {"ue": (0.25, 0.5, 1.0, 2.0, 4.0), "slot": (0.05, 0.1, 0.25, 0.5)},
        "csi_weight": (0.03, 0.1, 0.3, 1.0),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._table, self._clock = link, LevelTable(link, self.bler_target), ReportClock(link)
        self._step_db = _USUAL_STEP_DB[link.family] if self.step_db is None else self.step_db
        self.offset_db = 0.0
        self.sinr_db: Any = 0.0  # filtered: of ranks 1 to 4 in the UE family, of the reported rank in the slot family
        self._mean: Any = 0.0
        self._n_reports = self._n_blocks = self._n_periods = self._choice = 0
        self._rank = link.ranks[0]

    def act(self, observation: np.ndarray, info: Info) -> int:
        link, table = self._link, self._table
        if link.family == "ue":
            acks, nacks = link.read(observation, "acks"), link.read(observation, "nacks")
            if acks + nacks:
                # A bad period starts fewer blocks. Unweighted, the BLER over blocks would settle below the target.
                self._n_blocks, self._n_periods = self._n_blocks + acks + nacks, self._n_periods + 1
                weight = (acks + nacks) * self._n_periods / self._n_blocks
                change_db = weight * self._step_db * (self.bler_target - nacks / (acks + nacks))
                self._move(change_db, self._choice == 0, self._choice == link.n_actions - 1)
            self.sinr_db = self._filtered(link.read(observation, "sinr_db")).tolist()
            self._choice = table.best(self.sinr_db, self.offset_db)
        else:
            level = self._choice % table.n_levels
            for _, nack in first_attempts(info):
                change_db = self._step_db * (-1 if nack else self.bler_target / (1 - self.bler_target))
                self._move(change_db, level == 0, level == table.n_levels - 1)
            if self._clock.is_new(observation):
                self._rank = link.read(observation, "ri")
                bits = self._filtered(capacity_bits(self._rank, link.read(observation, "sinr_db")))
                self.sinr_db = sinr_db_at(self._rank, bits)
            self._choice = table.at_rank(self._rank, self.sinr_db + self.offset_db)
        return table.lowered(self._choice, self.backoff) if self.backoff else self._choice

    def _move(self, change_db: float, at_lowest: bool, at_highest: bool) -> None:
        # At either end of the table the offset changes nothing and would only wind up.
        if not (at_highest if change_db > 0 else at_lowest):
            self.offset_db = min(max(self.offset_db + change_db, -self.max_offset_db), self.max_offset_db)

    def _filtered(self, report: Any) -> Any:
        self._n_reports += 1
        self._mean = self._mean + max(self.csi_weight, 1 / self._n_reports) * (report - self._mean)
        return self._mean
