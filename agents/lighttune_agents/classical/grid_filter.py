"""The grid filter of "The AI Telco Engineer" (arXiv 2604.19803, appendix C-B), written from the paper.

It uses ACK/NACKs alone, and its defaults are the paper's. That replays the latest 64 at each decision; we carry the
belief forward, which the blur makes nearly the same at a 64th of the cost. The paper has one layer: we send at the rank
usually reported, with a belief for each. The least width of a waterfall is ours too.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from scipy.special import ndtr

from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.table import LevelTable, usual_rank
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.jit import kernel

_STEP_DB = 0.25
_GRID_DB = np.arange(-12, 30 + _STEP_DB, _STEP_DB)
_PRIOR = np.exp(-0.5 * ((_GRID_DB - 9) / 6.5) ** 2)
_UNIFORM_SHARE, _TRIMMED_SHARE = 0.006, 0.15
_OFFSETS_DB = (-2.94, 0.25)
_FIRST_GUESS_DB = 7.0


@kernel
def _update(belief: np.ndarray, blur: np.ndarray, bler: np.ndarray, ack: bool, work: np.ndarray) -> float:
    """Blur the belief, weigh it by an outcome, and return its mean between two percentiles, in grid steps."""
    size, reach, total = len(belief), len(blur) // 2, 0.0
    for point in range(size):
        blurred = 0.0
        for other in range(max(point - reach, 0), min(point + reach + 1, size)):
            blurred += belief[other] * blur[other - point + reach]
        work[point] = ((1 - _UNIFORM_SHARE) * blurred + _UNIFORM_SHARE / size) * (
            1 - bler[point] if ack else bler[point]
        )
        total += work[point]
    below = moment = 0.0
    for point in range(size):
        belief[point] = work[point] / total
        moment += point * max(min(below + belief[point], 1 - _TRIMMED_SHARE) - max(below, _TRIMMED_SHARE), 0.0)
        below += belief[point]
    return moment / (1 - 2 * _TRIMMED_SHARE)


@parameters
class GridFilter:
    """Adds a bounded outer loop to the belief's trimmed mean, and then looks the MCS up.

    Args:
        blur_db: The deviation by which the belief widens with each outcome.
        step_db: What an ACK adds to the outer loop.
        width_db: The least deviation of a waterfall.
    """

    bler_target: BlerTarget = 0.1
    blur_db: Annotated[float, within(0.01, 3, "dB")] = 0.52
    step_db: Share = 0.0237
    width_db: Annotated[float, within(0, 10, "dB")] = 0.5

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "blur_db": "0.08:0.8:log",
        "step_db": "0.002:0.05:log",
        "width_db": "0.3:3:log",
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._reader, self._table = link, Reader(link), LevelTable(link, self.bler_target)
        widths_db = np.maximum(link.width_db[:, :1], self.width_db)
        self._bler = ndtr((link.half_point_db[:, :1] - _GRID_DB) / widths_db).clip(1e-7, 1 - 1e-7)  # [action, SINR]
        reach = int(3 * self.blur_db / _STEP_DB) + 1
        blur = np.exp(-0.5 * (np.arange(-reach, reach + 1) * _STEP_DB / self.blur_db) ** 2)
        self._blur, self._work = blur / blur.sum(), np.zeros(len(_GRID_DB))
        self._beliefs = {rank: _PRIOR / _PRIOR.sum() for rank in link.ranks}
        self.sinr_db = dict.fromkeys(link.ranks, _FIRST_GUESS_DB)
        self._ranks, self._n_heard, self._credit = link.action_rank.tolist(), 0, 0.0

    def act(self, observation: np.ndarray, info: Info) -> int:
        self._reader.take(observation, info)
        for outcome in self._reader.outcomes(attempt=1):
            rank = self._ranks[outcome.action]
            steps = _update(self._beliefs[rank], self._blur, self._bler[outcome.action], outcome.ack, self._work)
            self.sinr_db[rank] = _GRID_DB.item(0) + steps * _STEP_DB
            self._credit += 1 if outcome.ack else 1 - 1 / self.bler_target
            self._n_heard += 1
        offset_db = min(max(self.step_db * self._credit, _OFFSETS_DB[0]), _OFFSETS_DB[1])
        youth_db = -0.95 if 0 < self._n_heard < 5 else -0.35 if 5 <= self._n_heard < 10 else 0.0
        rank = usual_rank(self._link, observation)
        return self._table.at_rank(rank, self.sinr_db[rank] + offset_db + youth_db)
