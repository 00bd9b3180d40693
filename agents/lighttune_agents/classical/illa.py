"""Inner-loop link adaptation: the table alone, on the latest report."""

from typing import Any

import numpy as np

from lighttune_agents.classical.table import THRESHOLDS, at_rank, best, fill_thresholds
from lighttune_agents.protocol.agent import BlerTarget, parameters
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    REPORT,
    Step,
    read_report,
    record,
)
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        link, report, thresholds_db = links[0], states[row]["report"], states[row]["thresholds_db"]
        if step.new_report[row] or not report["rank"]:
            read_report(step, row, link, report)
        if link["is_ue"]:
            actions[row] = best(thresholds_db, link, report["sinr_db_by_rank"], 0.0)
        else:  # A quantised report sits exactly on a threshold, and rounding must not put it below.
            actions[row] = at_rank(thresholds_db, link, report["rank"], report["sinr_db"] + 1e-3)


@parameters
class Illa(Compiled):
    """The UE picks the rank with the largest block; the gNB follows the reported rank."""

    bler_target: BlerTarget = None

    state_type, decide = record(report=REPORT, thresholds_db=THRESHOLDS), _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        fill_thresholds(state["thresholds_db"], link, self.target(link))
