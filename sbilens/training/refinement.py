"""A last fit of the density to a finished network.

While a network improves, its density lags behind, and ends a little wide and locally biased. With
the summaries fixed, a step costs milliseconds, so the density can converge.
"""

import torch
from torch import Tensor, nn

from sbilens.estimators.estimator import Estimator
from sbilens.training.checkpoint import weights_of

MAX_STEPS = 2000
PASSES = 20
BATCH_SIZE = 512
LEARNING_RATE = 2e-3

Examples = tuple[Tensor, Tensor]
"""(N, K, E) summaries and their (N, D) labels."""


@torch.enable_grad()
def refine(
    estimator: Estimator, training: Examples, held_out: Examples, generator: torch.Generator
) -> None:
    """Fit the estimator and its adjustment, and keep the result if the held-out loss falls."""

    def loss(embeddings: Tensor, theta: Tensor) -> Tensor:
        return -estimator.log_prob(theta[:, None], embeddings).mean()

    embeddings, theta = training
    before, loss_before = weights_of(estimator), loss(*held_out).item()
    optimiser = torch.optim.Adam(estimator.parameters(), fused=True)
    steps = min(PASSES * len(theta) // BATCH_SIZE, MAX_STEPS)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 50, 1 - step / steps)
        rows = torch.randint(len(theta), (BATCH_SIZE,), generator=generator)
        loss(embeddings[rows, step % embeddings.shape[1], None], theta[rows]).backward()
        nn.utils.clip_grad_norm_(estimator.parameters(), 5.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
    if not loss(*held_out).item() < loss_before:
        estimator.load_state_dict(before)
