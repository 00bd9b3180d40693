"""Two predictors that know nothing of radio, and that every agent should beat."""

import math
from collections import deque
from typing import Any

import numpy as np

from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel

_N_INPUTS = 9
_PRIOR_BLER, _PRIOR_BLOCKS = 0.1, 10
_FORGETTING = 0.9998
_MEMORIES = np.array([1.0, 4.0, 32.0])  # of the running NACK rates, in blocks


class Constant:
    """The share of NACKs so far."""

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._nacks, self._blocks = _PRIOR_BLER * _PRIOR_BLOCKS, _PRIOR_BLOCKS

    def act(self, observation: np.ndarray, info: dict[str, Any]) -> int:
        signs = info["harq_feedback"].tolist()
        self._nacks, self._blocks = self._nacks + signs.count(-1), self._blocks + len(signs) - signs.count(0)
        return 0

    def bler_of(self, action: int) -> float:
        """Return that share."""
        return self._nacks / self._blocks


@helper
def _chance(weights: np.ndarray, inputs: np.ndarray) -> float:
    logit = 0.0
    for index in range(len(inputs)):
        logit += weights[index] * inputs[index]
    return 1 / (1 + math.exp(-min(max(logit, -15.0), 15.0)))


@kernel
def _predict(
    weights: np.ndarray, rates: np.ndarray, margin_db: float, mcs: int, rank: int, sinr_db: float, out: np.ndarray
) -> float:
    out[0], out[1], out[2], out[3], out[4] = 1.0, margin_db / 4, (mcs - 14) / 8, rank - 1.0, (sinr_db - 10) / 8
    out[5] = math.tanh(margin_db / 2)
    for memory in range(len(rates)):
        out[6 + memory] = (rates[memory] - _PRIOR_BLER) * math.sqrt(min(_MEMORIES[memory], 8.0))
    return _chance(weights, out)


@kernel
def _learn(
    weights: np.ndarray, covariance: np.ndarray, rates: np.ndarray, inputs: np.ndarray, nack: bool, gain: np.ndarray
) -> None:
    """Take one step of a Kalman filter on the weights."""
    chance, spread = _chance(weights, inputs), 0.0
    for row in range(_N_INPUTS):
        gain[row] = 0.0
        for column in range(_N_INPUTS):
            gain[row] += covariance[row, column] * inputs[column]
        spread += gain[row] * inputs[row]
    curvature = max(chance * (1 - chance), 0.02)
    for row in range(_N_INPUTS):
        weights[row] += gain[row] * (nack - chance) / (1 + curvature * spread)
        for column in range(_N_INPUTS):
            covariance[row, column] -= curvature * gain[row] * gain[column] / (1 + curvature * spread)
            covariance[row, column] = _FORGETTING * covariance[row, column] + (1 - _FORGETTING) * 0.02 * (row == column)
    for memory in range(len(rates)):
        rates[memory] += (nack - rates[memory]) / _MEMORIES[memory]


class Logistic:
    """Online logistic regression on the report, the action, the margin between them, and recent NACKs."""

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._needed_db = link, link.thresholds_db().tolist()
        self._weights, self._covariance = np.zeros(_N_INPUTS), 0.5 * np.eye(_N_INPUTS)
        self._weights[0] = math.log(_PRIOR_BLER / (1 - _PRIOR_BLER))
        self._rates, self._work = np.full(len(_MEMORIES), _PRIOR_BLER), np.zeros(_N_INPUTS)
        self._asked: deque[np.ndarray] = deque()

    def act(self, observation: np.ndarray, info: dict[str, Any]) -> int:
        for sign in filter(None, info["harq_feedback"].tolist()):
            _learn(self._weights, self._covariance, self._rates, self._asked.popleft(), sign < 0, self._work)
        if info["new_report"]:
            self._sinr_db = self._link.read(observation, "sinr_db")
        return 0

    def bler_of(self, action: int) -> float:
        """Predict a block, which must then be sent."""
        self._asked.append(inputs := np.empty(_N_INPUTS))
        rank, mcs = self._link.action_rank.item(action), self._link.action_mcs.item(action)
        return _predict(
            self._weights, self._rates, self._sinr_db - self._needed_db[action], mcs, rank, self._sinr_db, inputs
        )
