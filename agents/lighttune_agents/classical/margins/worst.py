"""The worst of the last N reports, after the worst-CQI report of Pocovi et al. (IEEE Access, 2018).

There the UE reports its worst recent channel; here the gNB keeps the window. The further back-off is ours.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.margins.rule import RULE, Rule, action_for, reported_db
from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.step import Step, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel

_MAX_WINDOW = 2048


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        own = states[row]
        if step.new_report[row]:
            own["recent_db"][own["n_reports"] % own["window"]] = reported_db(step, row, links[0])
            own["n_reports"] += 1
            worst_db = np.inf
            for place in range(min(own["n_reports"], own["window"])):
                worst_db = min(worst_db, own["recent_db"][place])
            own["action"] = action_for(own, links[0], step, row, worst_db)
        actions[row] = own["action"]


@parameters
class WorstOfN(Rule):
    """Goes by the lowest of `window` reports, less `backoff_db`."""

    window: Annotated[int, within(1, _MAX_WINDOW, "a number of reports")] = 64
    backoff_db: Annotated[float | None, within(-10, 40, "dB")] = None

    search_space: ClassVar[dict[str, Any]] = {"window": f"1:{_MAX_WINDOW}:log", "backoff_db": "-6.0:16.0"}

    state_type, decide = record(window=int, recent_db=(np.float32, _MAX_WINDOW), **RULE), _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        super().begin(state, link)
        state["backoff_db"] = 1.5 * (self.deviations(link) - 1.5) if self.backoff_db is None else self.backoff_db
