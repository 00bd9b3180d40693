"""CQI-Tune and RI-CQI-Tune: a forward-forward BLER classifier, tuned online."""

import copy
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.forward_forward.dense import Rule
from lighttune_agents.forward_forward.model import KIND, ForwardForward, Negatives
from lighttune_agents.forward_forward.online import TIE, OnlineTuner
from lighttune_agents.lighttune.in_kernel import InKernel
from lighttune_agents.lighttune.samples import N_SAMPLES, collect
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_gym import scenario_of
from lighttune_gym.config.seeds import first_training_seed

BLER_CLASSES = np.array([0, 0.1, 0.3, 0.6, 1])


@parameters
class CqiTune(Selector):
    """With `rank_span` 1 it is RI-CQI-Tune; with `frozen` it never updates.

    Args:
        scores_frozen: Act and tune as usual, but give the untuned model's prediction as `predicted_bler`. So both can
            be scored on the actions that the tuned agent takes.
    """

    frozen: bool = False
    delta: Share = 0.1
    negatives: Negatives = "uniform"
    rule: Rule = "sgd"
    learning_rate: Annotated[float, within(0, 1, "a step")] = 0.003
    scores_frozen: bool = False

    stem = "cqi-tune"
    search_space: ClassVar[dict[str, Any]] = Selector.search_space | {
        "delta": "0.0:1.0",
        "rule": ("sgd", "one-step", "adam"),
        "learning_rate": "0.00001:0.1:log",
    }

    def in_rows(self) -> Any:
        is_shipped = type(self) in (CqiTune, BroadCqiTune) and not (self.weights or self.dither or self.scores_frozen)
        return InKernel(self).in_rows() if is_shipped else super().in_rows()

    def weights_for(self, family: str) -> Path:
        """Without our loops the features are others, so the shipped weights were trained without them too."""
        return super().weights_for(family if self.loops else f"plain-{family}")

    @classmethod
    def new_model(cls, **settings: Any) -> ForwardForward:
        """Return an untrained classifier; the settings are those of `ForwardForward`."""
        usual: dict[str, Any] = {"width": (32, 16), "ordinal": True}
        return ForwardForward(len(cls.feature_names), len(BLER_CLASSES), **usual | settings)

    @classmethod
    def fit(cls, samples: np.ndarray, out: str | Path, about: dict[str, Any], **settings: Any) -> None:
        """Write weights for [sample, the features and then the BLER]."""
        model, labels = (
            cls.new_model(seed=about["seed"], **settings),
            np.abs(samples[:, -1:] - BLER_CLASSES).argmin(axis=1),
        )
        model.fit(samples[:, :-1], labels, epochs=20, seed=about["seed"])
        model.save(out, features=cls.feature_names, class_values=BLER_CLASSES.tolist(), **about)

    @classmethod
    def train(
        cls,
        out: str | Path,
        env_id: str = "LinkAdapt-TDLA30-v0",
        n_samples: int = N_SAMPLES,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        """Collect samples with this class's own features, on training seeds, and write its weights."""
        about = {"family": scenario_of(env_id)[1], "env_id": env_id, "seed": seed, "samples": n_samples}
        first_seed = first_training_seed(seed)
        samples = collect(env_id, lambda number: (first_seed + number, {}), n_samples, lambda done, total: None, cls)
        cls.fit(samples, out, about, **settings)

    def _start(self, seed: int) -> None:
        _, about = self._load(KIND)
        self.model = ForwardForward.load(self.weights_for(self.link.family))
        self._untuned = copy.deepcopy(self.model) if self.scores_frozen else None
        self.class_values = np.array(about.get("class_values", np.linspace(0, 1, self.model.n_classes)))
        self.tuner = OnlineTuner(
            self.model,
            class_values=self.class_values.tolist(),
            negatives=self.negatives,
            rule=self.rule,
            learning_rate=self.learning_rate,
            seed=seed,
        )

    @property
    def updates(self) -> int:
        """How often the classifier was updated."""
        return self.tuner.updates

    def expected_blers(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(features).dot(self.class_values)

    def predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the median class's BLER, which has the least absolute error."""
        return self._medians(self.model, features)

    def _medians(self, model: ForwardForward, features: np.ndarray) -> np.ndarray:
        by_action = model.predict_proba(features).tolist()
        return self.class_values.take([bisect_left(list(accumulate(chances)), 0.5) for chances in by_action])

    def _scored(self, features: np.ndarray, predicted: float) -> float:
        return self._medians(self._untuned, features).item() if self._untuned else predicted

    def triggers(self, predicted: float, bler: float) -> bool:
        """Return whether a period's outcome calls for an update."""
        return abs(predicted - bler) >= self.delta - TIE

    def learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        if not self.frozen and self.triggers(predicted, bler):
            self.tuner.update(features, bler)


class BroadCqiTune(CqiTune):
    """The same, trained on the whole range of links."""

    stem = "cqi-tune-broad"
