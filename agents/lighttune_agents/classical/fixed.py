"""The same action at every step."""

from typing import Annotated, Any

import numpy as np

from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    Step,
    record,
)
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        actions[row] = states[row]["action"]


@parameters
class Fixed(Compiled):
    """By default the link's lowest rank and its middle level."""

    rank: Annotated[int | None, within(1, 4, "a number of layers")] = None
    level: Annotated[int | None, within(0, 28, "a CQI or MCS index")] = None

    state_type, decide = record(action=int), _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        level = link.levels[len(link.levels) // 2] if self.level is None else self.level
        state["action"] = link.action(self.rank or link.ranks[0], level)
