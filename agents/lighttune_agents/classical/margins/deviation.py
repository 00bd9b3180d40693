"""The mean less k deviations, after the CQI statistics studied for 3GPP Release 17 (Pocovi et al., VTC 2022).

There the UE reports the SINR's mean and deviation; here the gNB takes both from the reports.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.margins.rule import RULE, Rule, action_for, reported_db
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.step import Step, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        own = states[row]
        if step.new_report[row]:
            own["n_reports"] += 1
            surprise_db = reported_db(step, row, links[0]) - own["mean_db"]
            own["mean_db"] += max(own["mean_weight"], 1 / own["n_reports"]) * surprise_db
            if own["n_reports"] > 1:
                own["variance"] += max(own["spread_weight"], 1 / own["n_reports"]) * (surprise_db**2 - own["variance"])
            own["action"] = action_for(own, links[0], step, row, own["mean_db"] - own["k"] * math.sqrt(own["variance"]))
        actions[row] = own["action"]


@parameters
class MeanDeviation(Rule):
    """Takes `k` deviations and `backoff_db` off a running mean; the weights are those of a new report."""

    k: Annotated[float | None, within(0, 20, "a number of deviations")] = None
    backoff_db: Annotated[float, within(-10, 40, "dB")] = 1.0
    mean_weight: Share = 0.02
    spread_weight: Share = 0.005

    search_space: ClassVar[dict[str, Any]] = {
        "k": "0.0:7.0",
        "backoff_db": "-6.0:12.0",
        "mean_weight": "0.00003:1.0:log",
        "spread_weight": "0.0001:1.0:log",
    }

    state_type = record(**dict.fromkeys(("k", "mean_weight", "spread_weight", "mean_db", "variance"), float), **RULE)
    decide: ClassVar[Any] = _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        super().begin(state, link)
        state["k"], state["variance"] = self.deviations(link) if self.k is None else self.k, 9.0
