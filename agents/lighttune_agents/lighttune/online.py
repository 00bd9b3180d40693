"""LightTune's online loop: one update when a late label shows that a prediction was far off."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lighttune_agents.lighttune.dense import Optimiser, Rule
from lighttune_agents.lighttune.forward_forward import ForwardForward, Negatives, check_negatives


class OnlineTuner:
    """Tunes a model in place, without autograd and without keeping samples.

    Args:
        delta: The least error that causes an update.
        class_values: What each class stands for; the error is the distance from the true value. Without them a
            target is a class, and the error is 1 if it was missed and else 0.
        negatives: "uniform" draws any wrong class; "hard" takes the wrong class of most goodness.
        rule: "sgd", "adam", or "one-step", which is Adam without stored moments.
    """

    def __init__(
        self,
        model: ForwardForward,
        *,
        delta: float = 0.3,
        class_values: Sequence[float] | None = None,
        negatives: Negatives = "uniform",
        rule: Rule = "one-step",
        learning_rate: float = 0.003,
        seed: int = 0,
    ) -> None:
        check_negatives(negatives)
        if not delta >= 0:
            raise ValueError(f"delta must be an error from 0, got {delta!r}")
        if class_values is not None and len(class_values) != model.n_classes:
            raise ValueError(f"class_values must be {model.n_classes} numbers, got {len(class_values)}")
        self.model, self._delta, self._negatives = model, delta, negatives
        self._values = None if class_values is None else [float(value) for value in class_values]
        self._optimiser = Optimiser(model.weights.size, rule, learning_rate)
        self._random = random.Random(seed)

    @property
    def updates(self) -> int:
        """How many updates were made."""
        return self._optimiser.steps

    def observe(self, features: ArrayLike, predicted: int, target: float) -> bool:
        """Take the truth for features that were given the class `predicted`; return whether the model changed."""
        if self._values is None:
            label, error = int(target), float(predicted != target)
        else:
            distances = [abs(value - target) for value in self._values]
            label, error = distances.index(min(distances)), distances[predicted]
        if not error >= self._delta - 1e-9:  # 0.3 is not quite 0.7 - 0.4.
            return False
        if self._negatives == "uniform":
            negative = (label + self._random.randrange(1, self.model.n_classes)) % self.model.n_classes
        else:
            goodness = self.model.goodness(features)
            goodness[label] = -np.inf
            negative = int(goodness.argmax())
        self._optimiser.step(self.model.weights, self.model.gradient(features, label, negative))
        return True
