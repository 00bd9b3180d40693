"""The forward-forward classifier as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lighttune_agents.forward_forward.dense import UpdateRule
from lighttune_agents.forward_forward.model import ForwardForward, Negatives
from lighttune_agents.forward_forward.online import OnlineTuner


class ForwardForwardClassifier(ClassifierMixin, BaseEstimator):
    """`fit` trains offline. `partial_fit` is LightTune's online loop: one update for each sample that it gets wrong.

    Features should be of about unit size, as after a `StandardScaler`. With `ordinal`, the classes' order is that in
    which they sort.

    Args:
        learning_rate, epochs: Of `fit`.
        online_rule, online_learning_rate: Of `partial_fit`.

    Attributes:
        model_: The `ForwardForward`.
    """

    def __init__(
        self,
        width: int | Sequence[int] = 32,
        *,
        n_layers: int = 2,
        threshold: float = 1.0,
        loss: Literal["quadratic", "softplus"] = "quadratic",
        ordinal: bool = False,
        negatives: Negatives = "uniform",
        epochs: int = 30,
        learning_rate: float = 0.01,
        online_rule: UpdateRule = "adam",
        online_learning_rate: float = 0.003,
        random_state: Any = None,
    ) -> None:
        self.width = width
        self.n_layers = n_layers
        self.threshold = threshold
        self.loss = loss
        self.ordinal = ordinal
        self.negatives = negatives
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.online_rule = online_rule
        self.online_learning_rate = online_learning_rate
        self.random_state = random_state

    def _begin(self, classes: ArrayLike) -> int:
        """Make an untrained model, and return its seed."""
        self.classes_, seed = np.unique(classes), check_random_state(self.random_state).randint(2**31 - 1)
        if len(self.classes_) < 2:
            raise ValueError(f"y must have at least two classes, got one class: {self.classes_}")
        settings = {name: getattr(self, name) for name in ("width", "n_layers", "threshold", "loss", "ordinal")}
        self.model_ = ForwardForward(self.n_features_in_, len(self.classes_), **settings, seed=seed)
        self.tuner_ = OnlineTuner(
            self.model_,
            negatives=self.negatives,
            rule=self.online_rule,
            learning_rate=self.online_learning_rate,
            seed=seed,
        )
        return seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train anew."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        seed, labels = self._begin(y), self.classes_.searchsorted(y)
        self.model_.fit(
            X, labels, epochs=self.epochs, learning_rate=self.learning_rate, negatives=self.negatives, seed=seed
        )
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Tune on the samples in order. Without a `fit` before, the first call must name all `classes`."""
        is_first = not hasattr(self, "model_")
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        samples, targets = validate_data(self, X, y, reset=is_first)
        check_classification_targets(targets)
        if is_first:
            self._begin(np.asarray(classes))
        if len(unknown := np.setdiff1d(targets, self.classes_)):
            raise ValueError(f"y must hold the classes {self.classes_[:20].tolist()}, got {unknown[:4].tolist()}")
        for sample, label in zip(samples, self.classes_.searchsorted(targets), strict=True):
            self.tuner_.observe(sample, self.model_.predict(sample), label)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return [sample, class]."""
        check_is_fitted(self)
        return self.model_.predict_proba(validate_data(self, X, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each sample's most likely class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
