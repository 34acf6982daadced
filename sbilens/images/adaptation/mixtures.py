"""The weights of a mixture whose components are known."""

import torch
from torch import Tensor

EM_STEPS = 100
QUANTILES = (torch.arange(200) + 0.5) / 200
"""Where a distribution is cut into equally likely components."""


def fit_weights(likelihoods: Tensor) -> Tensor:
    """(K,) weights that best explain (N, K) likelihoods, by expectation maximisation."""
    likelihoods = likelihoods.double()
    weights = torch.full_like(likelihoods[0], 1 / likelihoods.shape[1])
    for _ in range(EM_STEPS):
        weights = weights * ((1 / (likelihoods @ weights)) @ likelihoods) / len(likelihoods)
    return weights.float()
