"""A trained model as an sbi posterior."""

from collections.abc import Callable
from typing import Any

import torch
from sbi.inference import DirectPosterior
from sbi.neural_nets.estimators import ConditionalDensityEstimator
from sbi.utils import BoxUniform
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal

from sbilens.estimators.estimator import Estimator


class _SbiEstimator(ConditionalDensityEstimator):
    """sbi puts draws first and observations second, the other way round from an Estimator."""

    def __init__(
        self, estimator: Estimator, embed: Callable[[Tensor], Tensor], shape: tuple[int, ...]
    ) -> None:
        super().__init__(estimator, estimator.support.mean.shape, torch.Size(shape))
        self.estimator, self.embed = estimator, embed

    def log_prob(self, input: Tensor, condition: Tensor, **kwargs: Any) -> Tensor:
        theta = input.reshape(-1, *input.shape[-2:]).transpose(0, 1)
        rows = max(len(theta), len(condition))
        embeddings = self.embed(condition).expand(rows, -1, -1)
        return self.estimator.log_prob(theta.expand(rows, -1, -1), embeddings).T

    def loss(self, input: Tensor, condition: Tensor, **kwargs: Any) -> Tensor:
        return -self.log_prob(input[None], condition)[0]

    @torch.no_grad()
    def sample(self, sample_shape: torch.Size, condition: Tensor, **kwargs: Any) -> Tensor:
        noise = torch.randn(
            len(condition), torch.Size(sample_shape).numel(), self.input_shape[0] + 2
        )
        draws = self.estimator.from_noise(noise, self.embed(condition))
        return draws.transpose(0, 1).reshape(*sample_shape, len(condition), -1)


def direct_posterior(
    estimator: Estimator, embed: Callable[[Tensor], Tensor], shape: tuple[int, ...], labels: Tensor
) -> DirectPosterior:
    """sbi needs the prior for its support: a box, or else a Gaussian fitted to the labels."""
    bounds = estimator.support.bounds
    prior: Distribution = (
        BoxUniform(bounds[:, 0], bounds[:, 1])
        if bounds.isfinite().all()
        else Independent(Normal(labels.mean(dim=0), labels.std(dim=0)), 1)
    )
    return DirectPosterior(_SbiEstimator(estimator, embed, shape), prior)
