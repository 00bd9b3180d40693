"""Inner-loop link adaptation: the table alone, on the latest report."""

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, parameters
from lighttune_agents.table import LevelTable
from lighttune_gym import LinkInfo


@parameters
class Illa:
    """The UE picks the rank with the largest block; the gNB follows the reported rank."""

    bler_target: BlerTarget = 0.1

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._table = link, LevelTable(link, self.bler_target)

    def act(self, observation: np.ndarray, info: Info) -> int:
        sinr_db = self._link.read(observation, "sinr_db")
        if self._link.family == "ue":
            return self._table.best(sinr_db.tolist())
        # A quantised report sits exactly on a threshold, and rounding must not put it below.
        return self._table.at_rank(self._link.read(observation, "ri"), sinr_db + 1e-3)
