"""The kernels of a forward-forward network.

With h a layer's M outputs and T the threshold, the losses of a positive (+) and a negative (-) sample are

    quadratic (LightTune):  mean_j [(h+_j² - T)² - 4 (h+_j² - T) + (h-_j² - T)² + 4 (h-_j² - T)]
    softplus (Hinton):      softplus(T - mean_j h+_j²) + softplus(mean_j h-_j² - T)

Each layer learns from its own loss, so no gradient passes between layers.
"""

import math

import numpy as np

from lighttune_agents.forward_forward.dense import add_outer, add_products, add_rows, dense
from lighttune_gym.jit import helper, kernel

# Arrays, as the kernels take them:
#   weights [row, neuron]: laid out as in `dense`; a narrower layer leaves its last columns unused
#   widths [layer]
#   codes [class, input]: how each label enters, after the features
#   hidden [layer + 1, neuron]: each layer's outputs, and a row to work in


@helper
def _feature_sums(weights: np.ndarray, features: np.ndarray, bias_row: int, out: np.ndarray) -> None:
    """Write the part of the first layer's sums that all labels share."""
    for neuron in range(len(out)):
        out[neuron] = weights[bias_row, neuron]
    add_rows(weights, 0, features, out)


@helper
def _forward(
    weights: np.ndarray, widths: np.ndarray, shared: np.ndarray, n_features: int, code: np.ndarray, hidden: np.ndarray
) -> None:
    first = hidden[0][: widths[0]]
    for neuron in range(len(first)):
        first[neuron] = shared[neuron]
    add_rows(weights, n_features, code, first)
    for neuron in range(len(first)):
        first[neuron] = max(first[neuron], np.float32(0))
    row = n_features + len(code) + 1
    for layer in range(1, len(widths)):
        row = dense(weights, row, hidden[layer - 1][: widths[layer - 1]], hidden[layer][: widths[layer]], 0.0)


@helper
def _mean_square(values: np.ndarray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index] * values[index]
    return total / len(values)


@kernel
def fill_goodness(
    weights: np.ndarray, widths: np.ndarray, codes: np.ndarray, hidden: np.ndarray, samples: np.ndarray, out: np.ndarray
) -> None:
    """Write [sample, class]: the last layer's mean squared output."""
    last, n_features = len(widths) - 1, samples.shape[1]
    shared = hidden[last + 1][: widths[0]]
    for sample in range(len(samples)):
        _feature_sums(weights, samples[sample], n_features + codes.shape[1], shared)
        for label in range(len(codes)):
            _forward(weights, widths, shared, n_features, codes[label], hidden)
            out[sample, label] = _mean_square(hidden[last][: widths[last]])


@helper
def _fill_slopes(outputs: np.ndarray, sign: float, threshold: float, is_quadratic: bool, slopes: np.ndarray) -> None:
    """Write the loss's slope at each pre-activation, for a positive (`sign` 1) or a negative (-1) sample."""
    width = len(outputs)
    if is_quadratic:  # For a positive sample this is the paper's equation 48.
        for j in range(width):
            slopes[j] = 4 * outputs[j] * (outputs[j] * outputs[j] - threshold - 2 * sign) / width
    else:
        pull = -sign / (1 + math.exp(sign * (_mean_square(outputs) - threshold)))
        for j in range(width):
            slopes[j] = 2 * outputs[j] * pull / width


@kernel
def add_gradients(
    weights: np.ndarray,
    widths: np.ndarray,
    codes: np.ndarray,
    hidden: np.ndarray,
    samples: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    is_quadratic: bool,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add each sample's closed-form gradient; `labels` is [sample, (positive, negative)]."""
    n_features, n_inputs = samples.shape[1], samples.shape[1] + codes.shape[1]
    shared = hidden[len(widths)][: widths[0]]
    for sample in range(len(samples)):
        _feature_sums(weights, samples[sample], n_inputs, shared)
        for side in range(2):
            code, row = codes[labels[sample, side]], n_inputs + 1
            _forward(weights, widths, shared, n_features, code, hidden)
            for layer in range(len(widths)):
                own = slopes[: widths[layer]]
                _fill_slopes(hidden[layer][: widths[layer]], 1.0 - 2 * side, threshold, is_quadratic, own)
                if layer:
                    add_outer(gradient, row, hidden[layer - 1][: widths[layer - 1]], own)
                    row += widths[layer - 1] + 1
                else:
                    add_products(gradient, 0, samples[sample], own)
                    add_outer(gradient, n_features, code, own)
