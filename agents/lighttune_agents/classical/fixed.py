"""The same action at every step."""

from typing import Annotated

import numpy as np

from lighttune_agents.protocol import Info, parameters, within
from lighttune_gym import LinkInfo


@parameters
class Fixed:
    """By default the link's lowest rank and its middle level."""

    rank: Annotated[int | None, within(1, 4, "a number of layers")] = None
    level: Annotated[int | None, within(0, 28, "a CQI or MCS index")] = None

    def reset(self, link: LinkInfo, seed: int) -> None:
        level = link.levels[len(link.levels) // 2] if self.level is None else self.level
        self._action = link.action(self.rank or link.ranks[0], level)

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self._action
