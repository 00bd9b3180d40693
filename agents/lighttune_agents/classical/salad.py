"""SALAD (Wiesmayr et al., arXiv 2510.05784): an SINR estimate from ACK/NACKs alone, probing, and a BLER feedback loop.

The estimator, the probe and the defaults are those of the authors' release, without its optional online tuning of the
step. The sigmoids are fitted to our error model, but no steeper than theirs: those of our large blocks are
ten times as steep, and with them the loop misses its target. SALAD has one layer and no reports; we send at the rank
usually reported, keep an estimate for each rank, and start each from the report.
"""

import math
from collections import deque
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.table import usual_rank
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.channel.streams import uniforms

_LOGISTIC_PER_NORMAL = 1 / 1.702  # the scale of the sigmoid closest to a normal CDF


@parameters
class Salad:
    """The authors' names: `step` is epsilon, `window` W, `probe_score` rho and `feedback_gain` k_E."""

    bler_target: BlerTarget = 0.1
    step: Annotated[float, within(0, 10, "a gain")] = 1.0
    window: Annotated[int, within(1, 1000, "a number of ACK/NACKs")] = 15
    probe_score: Annotated[float, within(0, 10, "standard deviations")] = 0.25
    probe_chance: Share = 0.15
    probe_target: BlerTarget = 0.95
    feedback_gain: Share = 0.02
    least_scale_db: Annotated[float, within(0, 5, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "step": "0.02:1.5:log",
        "probe_chance": (0.0, 0.05, 0.15),
        "feedback_gain": (0.002, 0.02),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._reader, self._seed = link, Reader(link), seed
        self._centres_db = link.half_point_db[:, 0].tolist()
        self._scales_db = np.maximum(link.width_db[:, 0] * _LOGISTIC_PER_NORMAL, self.least_scale_db).tolist()
        self._ranks = link.action_rank.tolist()
        self.sinr_db: dict[int, float] = {}
        self._recent: deque[tuple[float, float]] = deque(maxlen=self.window)  # (surprise, its variance)
        self._credit = self._score = 0.0

    def act(self, observation: np.ndarray, info: Info) -> int:
        self._reader.take(observation, info)
        for outcome in self._reader.outcomes(attempt=1):
            self._learn(outcome.action, not outcome.ack)
        link, rank = self._link, usual_rank(self._link, observation)
        if rank not in self.sinr_db:
            self.sinr_db[rank] = self._reader.report().sinr_db_by_rank[rank - 1]
        probe = self._score > self.probe_score and uniforms(self._seed, 1, self._reader.step).item() < self.probe_chance
        target = (self.probe_target if probe else self.bler_target) + self.feedback_gain * self._credit
        target = min(max(target, 0.001), 0.99)
        scales_to_spare = math.log(1 / target - 1)
        first = link.action(rank, link.levels[0])
        for action in range(first + len(link.levels) - 1, first, -1):
            if self.sinr_db[rank] >= self._centres_db[action] + scales_to_spare * self._scales_db[action]:
                return action
        return first

    def _learn(self, action: int, nack: bool) -> None:
        rank, scale_db = self._ranks[action], self._scales_db[action]
        bler = 0.5 - 0.5 * math.tanh((self.sinr_db[rank] - self._centres_db[action]) / (2 * scale_db))
        bler = min(max(bler, 0.05), 0.95)
        self.sinr_db[rank] += self.step * (bler - nack) / min(max(scale_db, 0.5), 2.0)
        self._credit += self.bler_target - nack
        self._recent.append((bler - nack, bler * (1 - bler)))
        surprise, variance = map(sum, zip(*self._recent, strict=True))
        self._score = surprise / math.sqrt(variance)
