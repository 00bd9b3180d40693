"""The grid filter of "The AI Telco Engineer" (arXiv 2604.19803, appendix C-B), written from the paper.

It uses ACK/NACKs alone, and its defaults are the paper's. That replays the latest 64 at each decision; we carry the
belief forward, which the blur makes nearly the same at a 64th of the cost. The paper has one layer: we send at the rank
usually reported, with a belief for each. The least width of a waterfall is ours too, and so is a wider bound on
the outer loop for targets below 10 %.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.beliefs import blers_on, blur
from lighttune_agents.classical.table import THRESHOLDS, at_rank, fill_thresholds
from lighttune_agents.protocol.agent import BlerTarget, Share, parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    MAX_RANK,
    Step,
    clipped,
    count_outcomes,
    rank_of,
    record,
    usual_rank,
)
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel

_STEP_DB = 0.25
_GRID_DB = np.arange(-12, 30 + _STEP_DB, _STEP_DB)
_PRIOR = np.exp(-0.5 * ((_GRID_DB - 9) / 6.5) ** 2)
_UNIFORM_SHARE, _TRIMMED_SHARE = 0.006, 0.15
_LEAST_OFFSET_DB, _MOST_OFFSET_DB, _LEAST_FOR_LOW_TARGETS_DB = -2.94, 0.25, -30.0
_FIRST_GUESS_DB = 7.0


_STATE = record(
    **dict.fromkeys(("bler_target", "step_db", "credit"), float),
    n_heard=int,
    sinr_db=(float, MAX_RANK + 1),  # by rank
    beliefs=(float, (MAX_RANK + 1, len(_GRID_DB))),
    work=(float, len(_GRID_DB)),
    thresholds_db=THRESHOLDS,
)


@helper
def _update(belief: np.ndarray, taps: np.ndarray, bler: np.ndarray, ack: bool, work: np.ndarray) -> float:
    """Blur the belief, weigh it by an outcome, and return its mean between two percentiles, in grid steps."""
    size, total = len(belief), 0.0
    blur(belief, taps, work)
    for point in range(size):
        likelihood = 1 - bler[point] if ack else bler[point]
        work[point] = ((1 - _UNIFORM_SHARE) * work[point] + _UNIFORM_SHARE / size) * likelihood
        total += work[point]
    below = moment = 0.0
    for point in range(size):
        belief[point] = work[point] / total
        moment += point * max(min(below + belief[point], 1 - _TRIMMED_SHARE) - max(below, _TRIMMED_SHARE), 0.0)
        below += belief[point]
    return moment / (1 - 2 * _TRIMMED_SHARE)


@kernel
def _decide(
    states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray, blers: np.ndarray, taps: np.ndarray
) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        for entry in range(count_outcomes(step, row)):
            if step.attempt[row, entry] == 1:
                action, ack = step.action[row, entry], step.feedback[row, entry] > 0
                rank = rank_of(link, action)
                grid_steps = _update(own["beliefs"][rank], taps, blers[action], ack, own["work"])
                own["sinr_db"][rank] = _GRID_DB[0] + grid_steps * _STEP_DB
                own["credit"] += 1 if ack else 1 - 1 / own["bler_target"]
                own["n_heard"] += 1
        least_db = _LEAST_OFFSET_DB if own["bler_target"] > 0.0999 else _LEAST_FOR_LOW_TARGETS_DB
        offset_db = clipped(own["step_db"] * own["credit"], least_db, _MOST_OFFSET_DB)
        youth_db = -0.95 if 0 < own["n_heard"] < 5 else -0.35 if 5 <= own["n_heard"] < 10 else 0.0
        rank = usual_rank(step, row, link)
        actions[row] = at_rank(own["thresholds_db"], link, rank, own["sinr_db"][rank] + offset_db + youth_db)


@parameters
class GridFilter(Compiled):
    """Adds a bounded outer loop to the belief's trimmed mean, and then looks the MCS up.

    Args:
        blur_db: The deviation by which the belief widens with each outcome.
        step_db: What an ACK adds to the outer loop.
        width_db: The least deviation of a waterfall.
    """

    bler_target: BlerTarget = None
    blur_db: Annotated[float, within(0.01, 3, "dB")] = 0.52
    step_db: Share = 0.0237
    width_db: Annotated[float, within(0, 10, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "blur_db": "0.01:3.0:log",
        "step_db": "0.0003:1.0:log",
        "width_db": "0.05:10.0:log",
    }

    state_type, decide, tables_depend_on = _STATE, _decide, ("blur_db", "width_db")

    def begin(self, state: Any, link: LinkInfo) -> None:
        state["beliefs"], state["sinr_db"] = _PRIOR / _PRIOR.sum(), _FIRST_GUESS_DB
        fill_thresholds(state["thresholds_db"], link, self.target(link))

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        reach = int(3 * self.blur_db / _STEP_DB) + 1
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) * _STEP_DB / self.blur_db) ** 2)
        return blers_on(_GRID_DB, link, np.maximum(link.width_db[:, :1], self.width_db), 1e-7), taps / taps.sum()

    def bler_of(self, action: int) -> float:
        """Return the chance that an action fails, under the belief that the next outcome will meet."""
        blers, taps = self.rows.tables
        belief = np.convolve(self.beliefs[self.rows.link.action_rank[action]], taps, "same") + _UNIFORM_SHARE / len(
            _GRID_DB
        )
        return belief @ blers[action] / belief.sum()
