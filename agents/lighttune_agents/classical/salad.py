"""SALAD (Wiesmayr et al., arXiv 2510.05784): an SINR estimate from ACK/NACKs alone, probing, and a BLER feedback loop.

The estimator, the probe, the online choice of the step and the defaults are those of the authors' release. The
sigmoids are fitted to our error model, but no steeper than theirs: those of our large blocks are
ten times as steep, and with them the loop misses its target. SALAD has one layer and no reports; we send at the rank
usually reported, keep an estimate for each rank, and start each from the report. Its least predicted BLER and least
target, which suit a target of 10 %, fall with a lower one here; else it could not go below 5 %.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.salad_teacher import TEACHER, bler_at, move_db, teach
from lighttune_agents.protocol.agent import BlerTarget, Share, parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    MAX_ACTIONS,
    MAX_RANK,
    REPORT,
    Step,
    clipped,
    count_outcomes,
    rank_of,
    read_report,
    record,
    usual_rank,
)
from lighttune_gym import LinkInfo
from lighttune_gym.channel.streams import uniform
from lighttune_gym.jit import helper, kernel

_LOGISTIC_PER_NORMAL = 1 / 1.702  # the scale of the sigmoid closest to a normal CDF


_MAX_WINDOW = 1000
_STATE = record(
    **dict.fromkeys(("bler_target", "step", "probe_score", "probe_chance", "probe_target", "feedback_gain"), float),
    **dict.fromkeys(("credit", "score"), float),
    **dict.fromkeys(("seed", "window", "n_steps", "n_heard"), int),
    adapts_step=bool,
    teacher=TEACHER,
    report=REPORT,
    sinr_db=(float, MAX_RANK + 1),  # by rank; NaN before it is used
    centres_db=(float, MAX_ACTIONS),
    scales_db=(float, MAX_ACTIONS),
    surprises=(float, _MAX_WINDOW),  # a ring
    variances=(float, _MAX_WINDOW),
)


@helper
def _start(own: Any, rank: int) -> None:
    if math.isnan(own["sinr_db"][rank]):
        own["sinr_db"][rank] = own["report"]["sinr_db_by_rank"][rank - 1]


@helper
def _learn(own: Any, rank: int, action: int, nack: bool) -> None:
    sinr_db, centre_db, scale_db = own["sinr_db"][rank], own["centres_db"][action], own["scales_db"][action]
    bler = clipped(bler_at(sinr_db, centre_db, scale_db), min(0.05, own["bler_target"] / 2), 0.95)
    own["sinr_db"][rank] += own["step"] * move_db(bler, nack, scale_db)
    if own["adapts_step"]:
        own["step"] = teach(own["teacher"], rank, sinr_db, centre_db, scale_db, nack, own["step"])
    own["credit"] += own["bler_target"] - nack
    place, own["n_heard"] = own["n_heard"] % own["window"], own["n_heard"] + 1
    own["surprises"][place], own["variances"][place] = bler - nack, bler * (1 - bler)
    own["score"] = own["surprises"][: own["window"]].sum() / math.sqrt(own["variances"][: own["window"]].sum())


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        if step.new_report[row] or not own["n_steps"]:
            read_report(step, row, link, own["report"])
        for entry in range(count_outcomes(step, row)):
            if step.attempt[row, entry] == 1:
                action = step.action[row, entry]
                _start(own, rank_of(link, action))
                _learn(own, rank_of(link, action), action, step.feedback[row, entry] < 0)
        rank = usual_rank(step, row, link)
        _start(own, rank)

        probes = own["score"] > own["probe_score"] and uniform(own["seed"], own["n_steps"]) < own["probe_chance"]
        own["n_steps"] += 1
        target = (own["probe_target"] if probes else own["bler_target"]) + own["feedback_gain"] * own["credit"]
        scales_to_spare = math.log(1 / clipped(target, min(own["bler_target"] / 100, 0.001), 0.99) - 1)
        actions[row] = first = link["first_action"][rank]
        for action in range(first + 1, first + link["n_levels"]):
            if own["sinr_db"][rank] >= own["centres_db"][action] + scales_to_spare * own["scales_db"][action]:
                actions[row] = action


@parameters
class Salad(Compiled):
    """The authors' names: `step` is epsilon, `window` W, `probe_score` rho and `feedback_gain` k_E."""

    bler_target: BlerTarget = None
    step: Annotated[float, within(0, 10, "a gain")] = 1.0
    adapts_step: bool = True
    window: Annotated[int, within(1, _MAX_WINDOW, "a number of ACK/NACKs")] = 15
    probe_score: Annotated[float, within(0, 10, "standard deviations")] = 0.25
    probe_chance: Share = 0.15
    probe_target: Annotated[float, within(1e-6, 0.99, "a share")] = 0.95
    feedback_gain: Share = 0.02
    least_scale_db: Annotated[float, within(0, 5, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "step": "0.003:5.0:log",
        "probe_chance": "0.0:1.0",
        "feedback_gain": "0.00003:1.0:log",
        "probe_score": "0.0:10.0",
        "adapts_step": (False, True),
    }

    state_type, decide = _STATE, _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        state["sinr_db"], state["centres_db"][: link.n_actions] = np.nan, link.half_point_db[:, 0]
        scales_db = link.width_db[:, 0] * _LOGISTIC_PER_NORMAL
        state["scales_db"][: link.n_actions] = np.maximum(scales_db, self.least_scale_db)

    def bler_of(self, action: int) -> float:
        """Return the sigmoid's chance that an action fails, within the limits that SALAD itself sets on it."""
        rank, estimates_db = self.rows.link.action_rank[action], self.sinr_db
        sinr_db = (
            self.rows.states[0]["report"]["sinr_db_by_rank"][rank - 1]
            if np.isnan(estimates_db[rank])
            else estimates_db[rank]
        )
        return min(max(bler_at(sinr_db, self.centres_db[action], self.scales_db[action]), 0.05), 0.95)
