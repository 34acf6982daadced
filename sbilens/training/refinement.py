"""A last fit of the density to a finished network.

While a network improves, its density lags behind, and ends a little wide and locally biased. With
the summaries fixed, a step costs milliseconds, so the density can converge.

−ln q barely notices a faint, broad component, though that can double a posterior's variance. So
this fit also scores the means and variances.
"""

import torch
from torch import Tensor, nn

from sbilens.estimators.estimator import Estimator
from sbilens.training.checkpoint import weights_of
from sbilens.training.optimiser import GRADIENT_CLIP, muon_and_adam, take_step

MAX_STEPS = 2000
PASSES = 6
BATCH_SIZE = 512
LEARNING_RATE = 1e-2

Examples = tuple[Tensor, Tensor]
"""(N, K, E) summaries and their (N, D) labels."""


@torch.enable_grad()
def refine(
    estimator: Estimator, training: Examples, held_out: Examples, generator: torch.Generator
) -> None:
    """Fit the estimator and its adjustment, and keep the result if it does better on `held_out`."""

    def loss(embeddings: Tensor, theta: Tensor) -> Tensor:
        moments = estimator.moment_score(theta, embeddings).mean()
        return moments - estimator.log_prob(theta[:, None], embeddings).mean()

    embeddings, theta = training
    before, loss_before = weights_of(estimator), loss(*held_out).item()
    optimisers = muon_and_adam(estimator, [], weight_decay=0.0, dtype=torch.float32)
    steps = min(PASSES * len(theta) // BATCH_SIZE, MAX_STEPS)
    for step in range(steps):
        rows = torch.randint(len(theta), (BATCH_SIZE,), generator=generator)
        loss(embeddings[rows, step % embeddings.shape[1], None], theta[rows]).backward()
        nn.utils.clip_grad_norm_(estimator.parameters(), GRADIENT_CLIP, foreach=True)
        take_step(optimisers, LEARNING_RATE * min((step + 1) / 50, 1 - step / steps))
    if not loss(*held_out).item() < loss_before:
        estimator.load_state_dict(before)
