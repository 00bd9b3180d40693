"""Offline training by backpropagation, on weights laid out as in `dense`."""

from collections.abc import Callable

import numpy as np
import torch

from lighttune_agents.forward_forward.dense import layer_rows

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
    most_norm: float | None = None,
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
            if most_norm:
                torch.nn.utils.clip_grad_norm_(weights, most_norm)
            optimiser.step()
            schedule.step()
    return weights.detach().numpy()


def mlp(weights: torch.Tensor, inputs: torch.Tensor, n_outputs: int) -> torch.Tensor:
    """Return what `dense.mlp` does."""
    *hidden, last = (weights[rows] for rows in layer_rows(inputs.shape[-1], weights.shape))
    for layer in hidden:
        inputs = torch.relu(inputs @ layer[:-1] + layer[-1])
    return inputs @ last[:-1, :n_outputs] + last[-1, :n_outputs]
