"""The map between a prior's support and the unbounded space that most densities live in."""

import math

import torch
from torch import Tensor, nn

EDGE = 1e-6  # how near a bound single precision can go, as a fraction of the range


def within(theta: Tensor, bounds: Tensor) -> Tensor:
    """Which of (..., D) values lie within (D, 2) bounds, give or take their rounding."""
    slack = EDGE * theta.abs()
    return (theta + slack >= bounds[:, 0]) & (theta - slack <= bounds[:, 1])


class Support(nn.Module):
    """θ ↔ u for (..., D) parameters within (D, 2) bounds, which may be infinite.

    Two bounds take a probit, which makes a uniform prior a standard normal, and one takes a
    logarithm. u is then standardised over the training labels. Any u gives a θ inside the prior, so
    sampling never rejects.
    """

    bounds: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.tensor([[-math.inf, math.inf]] * dimensions))
        self.register_buffer("mean", torch.zeros(dimensions))
        self.register_buffer("std", torch.ones(dimensions))

    def fit(self, theta: Tensor, bounds: Tensor) -> None:
        self.bounds = bounds.float()
        columns = [
            self._unbound(theta[:, d], *self.bounds[d].tolist())[0] for d in range(len(bounds))
        ]
        self.std, self.mean = torch.std_mean(torch.stack(columns, dim=1), dim=0)

    def to_unbounded(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """u, and ln |du/dθ|, which is −inf outside the prior."""
        pairs = [
            self._unbound(theta[..., d], *edges) for d, edges in enumerate(self.bounds.tolist())
        ]
        values, log_slopes = (torch.stack(part, dim=-1) for part in zip(*pairs, strict=True))
        log_slopes = (log_slopes - self.std.log()).where(within(theta, self.bounds), -math.inf)
        return (values - self.mean) / self.std, log_slopes.sum(dim=-1)

    def to_bounded(self, u: Tensor) -> Tensor:
        values = u * self.std + self.mean
        columns = [
            self._bound(values[..., d], *edges) for d, edges in enumerate(self.bounds.tolist())
        ]
        return torch.stack(columns, dim=-1)

    @staticmethod
    def _unbound(theta: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
        if math.isfinite(low) and math.isfinite(high):
            value = torch.special.ndtri(((theta - low) / (high - low)).clamp(EDGE, 1 - EDGE))
            return value, value.square() / 2 + math.log(math.sqrt(2 * math.pi) / (high - low))
        if math.isfinite(low) or math.isfinite(high):
            value = (theta - low if math.isfinite(low) else high - theta).clamp_min(EDGE).log()
            return value, -value
        return theta, torch.zeros_like(theta)

    @staticmethod
    def _bound(value: Tensor, low: float, high: float) -> Tensor:
        if math.isfinite(low) and math.isfinite(high):
            return low + (high - low) * torch.special.ndtr(value).clamp(EDGE, 1 - EDGE)
        if math.isfinite(low):
            return low + value.exp()
        return high - value.exp() if math.isfinite(high) else value
