"""A trained model as an sbi posterior."""

from collections.abc import Callable

import torch
from sbi.inference import DirectPosterior
from sbi.utils import BoxUniform
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal

from sbilens.estimators.density import Density
from sbilens.estimators.estimator import Estimator


class _OfObservations(Density):
    """An estimator, and what embeds observations for it."""

    def __init__(
        self, estimator: Estimator, embed: Callable[[Tensor], Tensor], shape: tuple[int, ...]
    ) -> None:
        super().__init__(estimator, estimator.support.mean.shape, torch.Size(shape))
        self.estimator, self.embed = estimator, embed
        self.choices = estimator.noise_columns - self.input_shape[0]

    def log_density(self, values: Tensor, condition: Tensor) -> Tensor:
        return self.estimator.log_prob(values, self.embed(condition))

    def from_noise(self, noise: Tensor, condition: Tensor) -> Tensor:
        return self.estimator.from_noise(noise, self.embed(condition))


def direct_posterior(
    estimator: Estimator, embed: Callable[[Tensor], Tensor], shape: tuple[int, ...], labels: Tensor
) -> DirectPosterior:
    """sbi needs the prior for its support: a box, or else a Gaussian fitted to the labels."""
    bounds = estimator.bounds
    prior: Distribution = (
        BoxUniform(bounds[:, 0], bounds[:, 1])
        if bounds.isfinite().all()
        else Independent(Normal(labels.mean(dim=0), labels.std(dim=0)), 1)
    )
    return DirectPosterior(_OfObservations(estimator, embed, shape), prior)
