"""A quantile of the prediction's error, adapted online: adaptive conformal inference (Gibbs and Candès, 2021).

A running mean predicts each report. The margin is a quantile of the recent errors, whose level rises after each report
that falls below the margin. Cohen et al. (2023) use the same idea to schedule URLLC. A window cannot show a quantile
beyond its own length, so `backoff_db` stands for the rest of the tail.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.margins.rule import RULE, Rule, action_for, reported_db
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.step import Step, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel

_MAX_WINDOW = 1024


@helper
def _enter(own: Any, error_db: float) -> int:
    """Put an error among the sorted ones, in place of the oldest, and return how many there are."""
    ranked_db, place = own["ranked_db"], own["n_errors"] % own["window"]
    count, at = min(own["n_errors"] + 1, own["window"]), own["n_errors"]
    if own["n_errors"] >= own["window"]:
        at = np.searchsorted(ranked_db[:count], own["errors_db"][place])
    own["errors_db"][place], own["n_errors"] = error_db, own["n_errors"] + 1
    while at > 0 and ranked_db[at - 1] > error_db:
        ranked_db[at], at = ranked_db[at - 1], at - 1
    while at < count - 1 and ranked_db[at + 1] < error_db:
        ranked_db[at], at = ranked_db[at + 1], at + 1
    ranked_db[at] = error_db
    return count


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        own = states[row]
        if step.new_report[row]:
            own["n_reports"] += 1
            error_db = reported_db(step, row, links[0]) - own["mean_db"]
            own["mean_db"] += max(own["mean_weight"], 1 / own["n_reports"]) * error_db
            if own["n_reports"] > 1:
                own["level"] += own["gain"] * (own["miss_share"] - (error_db < own["quantile_db"]))
                count = _enter(own, error_db)
                own["quantile_db"] = own["ranked_db"][min(max(int(own["level"] * count), 0), count - 1)]
            own["action"] = action_for(own, links[0], step, row, own["mean_db"] + own["quantile_db"])
        actions[row] = own["action"]


@parameters
class Conformal(Rule):
    """Holds the share of reports that fall below its prediction at `miss_share`, by default the BLER target.

    Args:
        gain: The step of the quantile's level.
    """

    miss_share: Annotated[float | None, within(1e-6, 0.5, "a share")] = None
    gain: Share = 0.002
    window: Annotated[int, within(1, _MAX_WINDOW, "a number of reports")] = 512
    mean_weight: Share = 0.05
    backoff_db: Annotated[float | None, within(-10, 40, "dB")] = None

    search_space: ClassVar[dict[str, Any]] = {
        "miss_share": "0.00002:0.5:log",
        "gain": "0.00001:0.1:log",
        "window": f"16:{_MAX_WINDOW}:log",
        "mean_weight": "0.0005:1.0:log",
        "backoff_db": "-6.0:16.0",
    }

    state_type = record(
        **dict.fromkeys(("miss_share", "gain", "mean_weight", "mean_db", "level", "quantile_db"), float),
        **dict.fromkeys(("window", "n_errors"), int),
        **dict.fromkeys(("errors_db", "ranked_db"), (float, _MAX_WINDOW)),  # a ring, and the same in order
        **RULE,
    )
    decide: ClassVar[Any] = _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        super().begin(state, link)
        state["miss_share"] = state["level"] = self.miss_share or self.target(link)
        state["backoff_db"] = 1.5 * max(self.deviations(link) - 1.5, 0) if self.backoff_db is None else self.backoff_db
