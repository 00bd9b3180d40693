"""A fixed back-off from the latest report: the usual practice, and the reference for rare errors."""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.margins.rule import RULE, Rule, action_for, reported_db
from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.step import Step, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        if step.new_report[row]:
            states[row]["action"] = action_for(states[row], links[0], step, row, reported_db(step, row, links[0]))
        actions[row] = states[row]["action"]


@parameters
class Backoff(Rule):
    """Takes `backoff_db` off every report."""

    backoff_db: Annotated[float | None, within(-10, 40, "dB")] = None

    search_space: ClassVar[dict[str, Any]] = {"backoff_db": "-3.0:24.0"}

    state_type, decide = record(**RULE), _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        super().begin(state, link)
        state["backoff_db"] = 2.5 * self.deviations(link) if self.backoff_db is None else self.backoff_db
