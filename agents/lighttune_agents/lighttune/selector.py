"""The loop that LightTune and its rivals share: predict each candidate's BLER, choose one, and learn from it."""

import random
from pathlib import Path
from typing import Annotated

import numpy as np

from lighttune_agents.lighttune.features import FEATURE_NAMES, Candidates
from lighttune_agents.lighttune.ledger import Ledger
from lighttune_agents.protocol import Info, parameters, within
from lighttune_agents.weights import Arrays, Shipped, load_weights
from lighttune_gym import LinkInfo, Reader


@parameters
class Selector(Shipped):
    """Decides once a CSI period, in both families. The selection rule is ours; the paper's was not found.

    Args:
        rank_span: How far from the reported rank it may go.
        dither: Choose a candidate at random instead, to score the predictions where they are hard.
    """

    rank_span: Annotated[int, within(0, 3, "a number of layers")] = 0
    dither: bool = False
    weights: Path | None = None

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._random = link, random.Random(seed)
        self._candidates, self._reader = Candidates(link), Reader(link)
        self._ledger = Ledger(link, self._reader)
        self._last_bler = self.predicted_bler = 0.0
        self._action = 0

    def _load(self, kind: str) -> Arrays:
        """Return the arrays of the weights file, which must be for this family and these features."""
        family = self._link.family
        return load_weights(self.weights_for(family), kind, family, FEATURE_NAMES[family])[0]

    def act(self, observation: np.ndarray, info: Info) -> int:
        self._reader.take(observation, info)
        for (action, features, predicted), self._last_bler in self._ledger.settle():  # noqa: B020
            self._learn(action, features, predicted, self._last_bler)
        if self._reader.has_new_report:
            actions, features = self._candidates.around_table(observation, self.rank_span, self._last_bler)
            blers = self._predict(actions, features)
            choice = self._choose(actions, blers)
            self._action, self.predicted_bler = int(actions[choice]), float(blers[choice])
            self._ledger.begin((self._action, features[choice], self.predicted_bler))
        return self._action

    def _choose(self, actions: np.ndarray, blers: np.ndarray) -> int:
        if self.dither:
            return self._random.randrange(len(actions))
        # With HARQ a failed block costs a second slot, and sometimes a third; without, it is lost.
        shares = 1 / (1 + blers + blers**2) if self._link.max_transmissions > 1 else 1 - 0.999 * blers
        # Where every candidate will fail, the lowest is the way out.
        return int((self._link.block_bits[actions] * shares).argmax()) if blers.min() < 0.98 else 0

    def _predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        raise NotImplementedError
