"""CQI-Tune and RI-CQI-Tune: a forward-forward BLER classifier, tuned online."""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.lighttune.dense import Rule
from lighttune_agents.lighttune.forward_forward import KIND, ForwardForward, Negatives
from lighttune_agents.lighttune.online import OnlineTuner
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.protocol import Share, parameters, within
from lighttune_gym import LinkInfo

BLER_CLASSES = np.linspace(0, 1, 10)


@parameters
class CqiTune(Selector):
    """With `rank_span` 1 it is RI-CQI-Tune; with `frozen` it never updates."""

    frozen: bool = False
    delta: Share = 0.3
    negatives: Negatives = "uniform"
    rule: Rule = "one-step"
    learning_rate: Annotated[float, within(0, 1, "a step")] = 0.003

    stem = "cqi-tune"
    search_space: ClassVar[dict[str, Any]] = {
        "delta": (0.1, 0.2, 0.3, 0.5),
        "rule": ("one-step", "adam"),
        "learning_rate": (0.0003, 0.001, 0.003, 0.01),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        self._load(KIND)
        self._tuner = OnlineTuner(
            ForwardForward.load(self.weights_for(link.family)),
            delta=self.delta,
            class_values=BLER_CLASSES.tolist(),
            negatives=self.negatives,
            rule=self.rule,
            learning_rate=self.learning_rate,
            seed=seed,
        )

    @property
    def updates(self) -> int:
        """How often the classifier was updated."""
        return self._tuner.updates

    def _predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        goodness = self._tuner.model.goodness(features)
        self._expected_blers = self._tuner.model.chances(goodness) @ BLER_CLASSES
        return BLER_CLASSES[goodness.argmax(axis=1)]

    def _choose(self, actions: np.ndarray, blers: np.ndarray) -> int:
        # Over a UE's long period the best class hides the risk on which throughput turns. Between the gNB's close
        # levels the expected BLER does worse: its noise outweighs a level's worth.
        return super()._choose(actions, self._expected_blers if self._link.family == "ue" else blers)

    def _learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        if not self.frozen:
            self._tuner.observe(features, round(predicted * (len(BLER_CLASSES) - 1)), bler)
