"""Inner-loop link adaptation: the table alone, on the latest report."""

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, parameters
from lighttune_agents.table import LevelTable
from lighttune_gym import FAMILIES, LinkInfo, Report


@parameters
class Illa:
    """The UE picks the rank with the largest block; the gNB follows the reported rank."""

    bler_target: BlerTarget = 0.1

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._table = link, LevelTable(link, self.bler_target)
        self._read_report = FAMILIES[link.family].read_report
        self._choose = {"ue": self._largest_block, "slot": self._at_reported_rank}[link.family]

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self._choose(self._read_report(self._link, observation))

    def _largest_block(self, report: Report) -> int:
        return self._table.best(report.sinr_db_by_rank)

    def _at_reported_rank(self, report: Report) -> int:
        # A quantised report sits exactly on a threshold, and rounding must not put it below.
        return self._table.at_rank(report.rank, report.sinr_db + 1e-3)
