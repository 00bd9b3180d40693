"""Two rivals on LightTune's features and training data, both trained by backpropagation."""

from typing import Annotated

import numpy as np
from scipy.special import expit

from lighttune_agents.lighttune.dense import Optimiser, Rule, add_outer, layer_rows, mlp
from lighttune_agents.lighttune.features import N_FEATURES
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.protocol import Share, parameters, within
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel

__all__ = ["BackpropTune", "MlpSe", "Regressor"]


@kernel
def _outputs(weights: np.ndarray, samples: np.ndarray, hidden: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(samples)):
        mlp(weights, samples[sample], hidden, out[sample])


@kernel
def _backpropagate(
    weights: np.ndarray, features: np.ndarray, target: float, work: np.ndarray, gradient: np.ndarray
) -> None:
    """Add the gradient of the cross-entropy of sigmoid(output), for two hidden layers. `work` is [5, width]."""
    hidden, slopes, out = work[:2], work[2:4], work[4][:1]
    width = work.shape[1]
    second_row, last_row = len(features) + 1, len(features) + width + 2
    mlp(weights, features, hidden, out)
    out[0] = 1 / (1 + np.exp(-out[0])) - target
    for neuron in range(width):
        slopes[1, neuron] = out[0] * weights[last_row + neuron, 0] * (hidden[1, neuron] > 0)
    for neuron in range(width):
        slopes[0, neuron] = 0.0
        for later in range(width if hidden[0, neuron] > 0 else 0):
            slopes[0, neuron] += weights[second_row + neuron, later] * slopes[1, later]
    add_outer(gradient, last_row, hidden[1], out)
    add_outer(gradient, second_row, hidden[0], slopes[1])
    add_outer(gradient, 0, features, slopes[0])


class Regressor:
    """A network of 12 inputs, two ReLU layers and one output."""

    def __init__(self, weights: np.ndarray) -> None:
        if weights.ndim != 2 or [*layer_rows(N_FEATURES, weights.shape)][2:] != [
            slice(len(weights) - weights.shape[1] - 1, len(weights))
        ]:
            raise ValueError(f"weights must be those of a 12-n-n-1 network, got shape {weights.shape}")
        self.weights = np.array(weights, np.float32)
        self._work = np.zeros((5, weights.shape[1]), np.float32)

    def outputs(self, samples: np.ndarray) -> np.ndarray:
        """Return the output for each of `samples` [sample, feature]."""
        out = np.empty((len(samples), 1), np.float32)
        _outputs(self.weights, samples, self._work[:2], out)
        return out[:, 0]

    def gradient(self, features: np.ndarray, bler: float) -> np.ndarray:
        """Return the gradient of the cross-entropy between sigmoid(output) and a measured BLER."""
        gradient = np.zeros(self.weights.shape, np.float32)
        _backpropagate(self.weights, features, float(bler), self._work, gradient)
        return gradient


@parameters
class BackpropTune(Selector):
    """A BLER regressor of LightTune's size, with LightTune's trigger, tuned online by backpropagation."""

    delta: Share = 0.3
    rule: Rule = "one-step"
    learning_rate: Annotated[float, within(0, 1, "a step")] = 0.003

    stem = "backprop-tune"

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        self._network = Regressor(self._load(self.stem)["weights"])
        self._optimiser = Optimiser(self._network.weights.size, self.rule, self.learning_rate)
        self.updates = 0

    def _predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        return expit(self._network.outputs(features))

    def _learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        if abs(predicted - bler) >= self.delta:
            self._optimiser.step(self._network.weights, self._network.gradient(features, bler))
            self.updates += 1


@parameters
class MlpSe(Selector):
    """The 12-64-64-1 spectral-efficiency network of the paper's appendix, with an ACK/NACK correction.

    Two things are ours. The network gives the share of a candidate's nominal efficiency that gets through, which
    carries over to SNRs that it never saw. And how the measured efficiency corrects it was not found: we add, for
    each action, the running mean of measured minus predicted.
    """

    rank_span: Annotated[int, within(0, 3, "a number of layers")] = 1
    correction_weight: Share = 0.1

    stem = "mlp-se"

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        self._network = Regressor(self._load(self.stem)["weights"])
        self._corrections = np.zeros(link.n_actions)

    def _predict(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        return (1 - self._network.outputs(features) - self._corrections[actions]).clip(0, 1)

    def _learn(self, action: int, features: np.ndarray, predicted: float, bler: float) -> None:
        # Corrections fade, or an action that once failed would never be tried again.
        self._corrections *= 1 - self.correction_weight / 10
        self._corrections[action] += self.correction_weight * (predicted - bler)
