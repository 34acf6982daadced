"""sbi's contract for a conditional density, met by one that draws from given noise."""

import math
from abc import abstractmethod
from typing import Any

import torch
from sbi.neural_nets.estimators import ConditionalDensityEstimator
from torch import Tensor


class Density(ConditionalDensityEstimator):
    """sbi puts draws first and observations second. A subclass has them the other way round."""

    choices = 1
    """How many columns of noise a draw takes beyond its D, for its random choices."""

    @abstractmethod
    def log_density(self, values: Tensor, condition: Tensor) -> Tensor:
        """(B, S), for (B, S, D) values and B conditions."""

    @abstractmethod
    def from_noise(self, noise: Tensor, condition: Tensor) -> Tensor:
        """(B, S, D) draws from (B, S, D + choices) standard normal noise."""

    def log_prob(self, input: Tensor, condition: Tensor, **kwargs: Any) -> Tensor:
        values, each, _ = self._broadcast_and_align(input, condition)
        if condition.ndim < each.ndim:  # a row's draws share its condition
            return self.log_density(values.transpose(0, 1), each[0]).T
        found = self.log_density(values.flatten(0, 1)[:, None], each.flatten(0, 1))
        return found.view(values.shape[:2])

    def loss(self, input: Tensor, condition: Tensor, **kwargs: Any) -> Tensor:
        return -self.log_prob(input, condition)[0]

    @torch.no_grad()
    def sample(self, sample_shape: torch.Size, condition: Tensor, **kwargs: Any) -> Tensor:
        shape = (len(condition), math.prod(sample_shape), self.input_shape[0] + self.choices)
        draws = self.from_noise(torch.randn(shape, device=condition.device), condition)
        return draws.transpose(0, 1).reshape(*sample_shape, len(condition), -1)
