"""A forward-forward classifier: the class whose label gives the last layer most goodness wins.

With h a layer's M outputs and T the threshold, the losses of a positive (+) and a negative (-) sample are

    quadratic (LightTune):  mean_j [(h+_j² - T)² - 4 (h+_j² - T) + (h-_j² - T)² + 4 (h-_j² - T)]
    softplus (Hinton):      softplus(T - mean_j h+_j²) + softplus(mean_j h-_j² - T)

Each layer learns from its own loss, so no gradient passes between layers.
"""

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lighttune_agents.extras import require
from lighttune_agents.lighttune.dense import add_outer, dense, initial_weights
from lighttune_agents.weights import load_weights, save_weights
from lighttune_gym.jit import helper, kernel

KIND = "forward-forward"
Negatives = Literal["uniform", "hard"]


@helper
def _forward(
    weights: np.ndarray, features: np.ndarray, code: np.ndarray, inputs: np.ndarray, hidden: np.ndarray
) -> None:
    for index in range(len(inputs)):
        inputs[index] = features[index] if index < len(features) else code[index - len(features)]
    row = dense(weights, 0, inputs, hidden[0], 0.0)
    for layer in range(1, len(hidden)):
        row = dense(weights, row, hidden[layer - 1], hidden[layer], 0.0)


@helper
def _mean_square(values: np.ndarray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index] * values[index]
    return total / len(values)


@kernel
def _goodness(
    weights: np.ndarray, samples: np.ndarray, codes: np.ndarray, inputs: np.ndarray, hidden: np.ndarray, out: np.ndarray
) -> None:
    for sample in range(len(samples)):
        for label in range(len(codes)):
            _forward(weights, samples[sample], codes[label], inputs, hidden)
            out[sample, label] = _mean_square(hidden[len(hidden) - 1])


@kernel
def _add_gradient(
    weights: np.ndarray,
    features: np.ndarray,
    code: np.ndarray,
    sign: float,
    threshold: float,
    is_quadratic: bool,
    inputs: np.ndarray,
    hidden: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the closed-form gradient of a positive (`sign` 1) or negative (-1) sample."""
    _forward(weights, features, code, inputs, hidden)
    width = len(slopes)
    for layer in range(len(hidden)):
        h = hidden[layer]
        pull = -sign / (1 + math.exp(sign * (_mean_square(h) - threshold)))
        for j in range(width):
            # The paper's equation 48 is the first case, for a positive sample.
            slopes[j] = (
                4 * h[j] * (h[j] * h[j] - threshold - 2 * sign) / width if is_quadratic else 2 * h[j] * pull / width
            )
        if layer:
            add_outer(gradient, len(inputs) + 1 + (layer - 1) * (width + 1), hidden[layer - 1], slopes)
        else:
            add_outer(gradient, 0, inputs, slopes)


class ForwardForward:
    """Classifies features, which should be of about unit size.

    Args:
        threshold: T. From 2 up, the quadratic loss keeps every ReLU active and the classifier collapses to a constant.
        ordinal: Whether the classes are ordered; the label is then one input, instead of one-hot.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        width: int = 32,
        n_layers: int = 2,
        threshold: float = 1.0,
        loss: Literal["quadratic", "softplus"] = "quadratic",
        ordinal: bool = False,
        seed: int = 0,
    ) -> None:
        sizes = {"n_features": n_features, "n_classes": n_classes, "width": width, "n_layers": n_layers}
        for name, size in sizes.items():
            if not 1 + (name == "n_classes") <= size <= 10_000:
                raise ValueError(f"{name} must be a count from {1 + (name == 'n_classes')} to 10000, got {size!r}")
        if loss not in ("quadratic", "softplus") or not math.isfinite(threshold):
            raise ValueError(
                f"loss must be 'quadratic' or 'softplus' at a finite threshold, got {loss!r} at {threshold}"
            )
        self._settings = {**sizes, "threshold": threshold, "loss": loss, "ordinal": ordinal}
        self.n_features, self.n_classes, self.threshold, self.loss = n_features, n_classes, float(threshold), loss
        codes = np.linspace(-2, 2, n_classes)[:, None] if ordinal else 3 * np.eye(n_classes)
        self._codes = codes.astype(np.float32)
        self._inputs = np.zeros(n_features + codes.shape[1], np.float32)
        self._hidden, self._slopes = np.zeros((n_layers, width), np.float32), np.zeros(width, np.float32)
        self.weights = initial_weights(len(self._inputs), width, n_layers, seed)

    def _checked(self, features: ArrayLike) -> np.ndarray:
        array = np.ascontiguousarray(features, np.float32)
        if array.shape[-1] != self.n_features or not math.isfinite(array.sum()):
            raise ValueError(
                f"features must be {self.n_features} finite numbers a sample,"
                f" got shape {array.shape} of {array.ravel()[:8]}"
            )
        return array

    def goodness(self, features: ArrayLike) -> np.ndarray:
        """Return [..., class] for features [..., feature]."""
        array = self._checked(features)
        out = self._goodness_with(self.weights, array.reshape(-1, self.n_features))
        return out.reshape(*array.shape[:-1], self.n_classes)

    def _goodness_with(self, weights: np.ndarray, samples: np.ndarray) -> np.ndarray:
        out = np.empty((len(samples), self.n_classes), np.float32)
        _goodness(weights, samples, self._codes, self._inputs, self._hidden, out)
        return out

    def predict(self, features: ArrayLike) -> Any:
        """Return the class of one sample, or an array of them."""
        return self.goodness(features).argmax(axis=-1)

    def chances(self, goodness: np.ndarray) -> np.ndarray:
        """Turn goodness [..., class] into each class's rough probability, for a model trained on uniform negatives."""
        if self.loss == "softplus":
            odds = np.exp(goodness - goodness.max(axis=-1, keepdims=True))
        else:
            # The loss is least where h² = T - 2 + 4 q, q being the share of positives. A ReLU hides any smaller q.
            least = min(max(2 - self.threshold, 0) / 4, 0.99)
            positives = ((goodness + (2 - self.threshold)) / 4).clip(least, 0.995)
            odds = positives / (1 - positives) - least / (1 - least) + 1e-6
        return odds / odds.sum(axis=-1, keepdims=True)

    def gradient(self, features: ArrayLike, positive: int, negative: int) -> np.ndarray:
        """Return the gradient of each layer's own loss on one sample, laid out as `weights` is."""
        array, gradient = self._checked(features).reshape(self.n_features), np.zeros(self.weights.shape, np.float32)
        for label, sign in (positive, 1.0), (negative, -1.0):
            if not 0 <= label < self.n_classes:
                raise ValueError(f"a label must be a class from 0 to {self.n_classes - 1}, got {label!r}")
            settings = sign, self.threshold, self.loss == "quadratic"
            work = self._inputs, self._hidden, self._slopes
            _add_gradient(self.weights, array, self._codes[label], *settings, *work, gradient)
        return gradient

    def fit(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        *,
        epochs: int = 30,
        negatives: Negatives = "uniform",
        seed: int = 0,
    ) -> Self:
        """Train offline. This alone needs torch."""
        require("rl")
        from lighttune_agents.lighttune.offline import fit_forward_forward

        samples, classes = self._checked(features), np.asarray(labels)
        if classes.shape != samples.shape[:1] or not np.isin(classes, range(self.n_classes)).all():
            raise ValueError(f"labels must be {len(samples)} classes from 0 to {self.n_classes - 1}, got {classes}")
        check_negatives(negatives)
        self.weights = fit_forward_forward(
            self.weights,
            self._codes,
            samples,
            classes.astype(np.int64),
            threshold=self.threshold,
            is_quadratic=self.loss == "quadratic",
            goodness=self._goodness_with if negatives == "hard" else None,
            epochs=epochs,
            seed=seed,
        )
        return self

    def save(self, path: str | Path, **about: Any) -> None:
        """Write a versioned .npz file, with any further description."""
        save_weights(Path(path), {"weights": self.weights}, kind=KIND, settings=self._settings, **about)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        arrays, about = load_weights(Path(path), KIND)
        model = cls(**about["settings"])
        if arrays["weights"].shape != model.weights.shape:
            raise ValueError(
                f"weights {str(path)!r} must have shape {model.weights.shape}, got {arrays['weights'].shape}"
            )
        model.weights[:] = arrays["weights"]
        return model


def check_negatives(negatives: str) -> None:
    """Refuse an unknown scheme."""
    if negatives not in ("uniform", "hard"):
        raise ValueError(f"negatives must be 'uniform' or 'hard', got {negatives!r}")
