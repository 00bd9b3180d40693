"""Offline training with torch, on weights laid out as in `dense`."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn.functional import softplus

from lighttune_agents.lighttune.dense import layer_rows

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of the weights and a batch of sample numbers


def minimise(
    start: np.ndarray,
    loss: Loss,
    n_samples: int,
    *,
    epochs: int,
    batch: int,
    rate: float,
    seed: int,
    restart_epochs: int = 0,
) -> np.ndarray:
    """Run Adam, with a rate that decays along a cosine to 1e-5 and restarts every so many epochs if asked."""
    weights = torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.Adam([weights], rate)
    n_batches = -(-n_samples // batch)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(
        optimiser, (restart_epochs or epochs) * n_batches, eta_min=1e-5
    )
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for samples in torch.randperm(n_samples, generator=generator).tensor_split(n_batches):
            optimiser.zero_grad()
            loss(weights, samples).backward()
            optimiser.step()
            schedule.step()
    return weights.detach().numpy()


def mlp(weights: torch.Tensor, inputs: torch.Tensor, n_outputs: int) -> torch.Tensor:
    """Return what `dense.mlp` does."""
    *hidden, last = (weights[rows] for rows in layer_rows(inputs.shape[-1], weights.shape))
    for layer in hidden:
        inputs = torch.relu(inputs @ layer[:-1] + layer[-1])
    return inputs @ last[:-1, :n_outputs] + last[-1, :n_outputs]


def _squares(weights: torch.Tensor, inputs: torch.Tensor) -> Iterator[torch.Tensor]:
    for rows in layer_rows(inputs.shape[-1], weights.shape):
        inputs = torch.relu(inputs.detach() @ weights[rows][:-1] + weights[rows][-1])
        yield inputs**2


def fit_forward_forward(
    start: np.ndarray,
    codes: np.ndarray,
    samples: np.ndarray,
    labels: np.ndarray,
    *,
    threshold: float,
    is_quadratic: bool,
    goodness: Callable[[np.ndarray, np.ndarray], np.ndarray] | None,
    epochs: int,
    seed: int,
) -> np.ndarray:
    """Return weights that minimise every layer's own loss.

    Args:
        codes: [class, input]: how each label enters the network.
        goodness: For hard negatives: gives [sample, class] from weights and samples. Without it they are uniform.
    """
    all_features, all_labels, all_codes = torch.tensor(samples), torch.tensor(labels), torch.tensor(codes)
    generator = torch.Generator().manual_seed(seed)

    def loss(weights: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        features, right = all_features[batch], all_labels[batch]
        wrong = (right + torch.randint(1, len(codes), right.shape, generator=generator)) % len(codes)
        if goodness:
            scores = torch.tensor(goodness(weights.detach().numpy(), features.numpy()))
            wrong = scores.scatter(1, right[:, None], -1).argmax(dim=1)
        inputs = torch.stack([torch.cat([features, all_codes[label]], dim=1) for label in (right, wrong)])
        total = torch.zeros(())
        for squares in _squares(weights, inputs):
            if is_quadratic:
                positive, negative = squares - threshold
                total = total + (positive**2 - 4 * positive + negative**2 + 4 * negative).mean()
            else:
                positive, negative = squares.mean(dim=-1) - threshold
                total = total + (softplus(-positive) + softplus(negative)).mean()
        return total

    return minimise(
        start, loss, len(labels), epochs=epochs, batch=min(256, len(labels) // 20 + 1), rate=0.01, seed=seed
    )
