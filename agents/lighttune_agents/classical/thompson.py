"""Latent Thompson sampling, after Saxena, Tullberg and Jaldén (arXiv 2010.08651).

Only the structure is theirs: a belief over the SINR, a pessimistic draw, the level of most expected throughput, and a
belief that widens with time. The grid, the constants, the start from the first report and the choice of rank are ours.
It is not told the Doppler: the widening is tuned.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from scipy.special import ndtr

from lighttune_agents.protocol import Info, parameters, within
from lighttune_agents.table import LevelTable, usual_rank
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.channel.streams import uniforms

_GRID_STEP_DB = 0.25
_GRID_DB = np.arange(-15, 45, _GRID_STEP_DB)
_PRIOR_DB = 4.0
_SAMPLES_PER_PERIOD = 4  # a period's ACK/NACKs are far from independent, so they count as this many at most


def _prior(reported_db: float) -> np.ndarray:
    return np.exp(-0.5 * ((_GRID_DB - reported_db) / _PRIOR_DB) ** 2) + 1e-9


@parameters
class Thompson:
    """Keeps a belief for each rank.

    Args:
        drift_db: The standard deviation by which a belief widens in a step.
        fading_db: That of the SINR about the believed one, from slot to slot.
    """

    drift_db: Annotated[float, within(0.01, 5, "dB")] = 0.2
    fading_db: Annotated[float, within(0, 10, "dB")] = 1.0

    search_space: ClassVar[dict[str, Any]] = {
        "drift_db": "0.02:1.6:log",
        "fading_db": "0.0:3.0",
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._seed, self._step, self._table = link, seed, -1, LevelTable(link, 0.1)
        widths_db = np.hypot(link.width_db[:, :1], self.fading_db)
        self._bler = ndtr((link.half_point_db[:, :1] - _GRID_DB) / widths_db).clip(1e-6, 1 - 1e-6)  # [action, SINR]
        expected_bits = link.block_bits[:, None] * (1 - self._bler - 1e-6)
        self._best = {
            rank: np.where(link.action_rank[:, None] == rank, expected_bits.round(3), -1).argmax(axis=0).tolist()
            for rank in link.ranks
        }
        # Repeated small moves give the right variance even where it is below the grid's step.
        variance = (self.drift_db / _GRID_STEP_DB) ** 2
        moves = int(2 * variance) + 1
        side = variance / moves / 2
        self._kernel = np.polynomial.polynomial.polypow([side, 1 - 2 * side, side], moves, maxpower=moves)
        self._kernel = self._kernel[max(moves - 100, 0) : moves + 101]
        self.beliefs: dict[int, np.ndarray] = {}
        self._ranks = link.action_rank.tolist()
        self._reader = Reader(link)
        self._learn = {"ue": self._learn_period, "slot": self._learn_blocks}[link.family]

    def act(self, observation: np.ndarray, info: Info) -> int:
        rank = self._learn(observation, info)
        belief = np.convolve(self.beliefs[rank], self._kernel, "same")
        running = belief.cumsum()
        self.beliefs[rank] = belief = belief / running[-1] + 1e-12
        self._step += 1
        drawn = running.searchsorted(uniforms(self._seed, 1, self._step).item() * running[-1])
        mean = round((belief @ _GRID_DB - _GRID_DB[0]) / _GRID_STEP_DB)
        return self._best[rank][min(drawn, mean)]

    def _learn_period(self, observation: np.ndarray, info: Info) -> int:
        """Take the UE's feedback, and return the rank to report."""
        self._weigh_period(info)
        sinr_db = self._link.read(observation, "average_sinr_db").tolist()
        rank = self._ranks[self._table.best(sinr_db)]
        if rank not in self.beliefs:
            self.beliefs[rank] = _prior(sinr_db[rank - 1])
        return rank

    def _learn_blocks(self, observation: np.ndarray, info: Info) -> int:
        """Take the gNB's feedback, and return the rank to send with."""
        self._reader.take(observation, info)
        for outcome in self._reader.outcomes(attempt=1):
            bler = self._bler[outcome.action]
            self.beliefs[self._ranks[outcome.action]] *= 1 - bler if outcome.ack else bler
        rank = usual_rank(self._link, observation)
        if rank not in self.beliefs:
            self.beliefs[rank] = _prior(self._reader.report().sinr_db_by_rank[rank - 1])
        return rank

    def _weigh_period(self, info: Info) -> None:
        first = info["harq_attempt"] == 1
        weight = min(1.0, _SAMPLES_PER_PERIOD / max(int(np.count_nonzero(first)), 1))
        actions, nacked = info["harq_action"][first], info["harq_feedback"][first] < 0
        for action in set(actions.tolist()):
            outcomes = nacked[actions == action]
            bler, nacks = self._bler[action], np.count_nonzero(outcomes)
            self.beliefs[self._ranks[action]] *= bler ** (weight * nacks) * (1 - bler) ** (
                weight * (len(outcomes) - nacks)
            )
