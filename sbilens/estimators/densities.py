"""Conditional densities q(u | embedding) over unbounded, standardised parameters."""

import math
import warnings

import torch
from torch import Tensor, nn

MIXTURE_COMPONENTS = 8
FLOW_DRAWS_PER_PASS = 4000  # so that a flow's layers stay in a CPU's cache


class Density(nn.Module):
    """u is (B, S, D) and the embedding (B, E)."""

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        """(B, S)."""
        raise NotImplementedError

    def from_noise(self, noise: Tensor, embedding: Tensor) -> Tensor:
        """Draws from (B, S, D + 1) standard normal noise; its last column picks a component."""
        raise NotImplementedError


class GaussianMixture(Density):
    """Gaussians whose precision is UᵀU, with U triangular, or diagonal if not `correlated`."""

    above_diagonal: Tensor

    def __init__(
        self, dimensions: int, features: int, *, components: int, correlated: bool
    ) -> None:
        super().__init__()
        self.sizes = [1, dimensions, dimensions, dimensions**2]
        self.output = nn.Linear(features, components * sum(self.sizes))
        self.register_buffer(
            "above_diagonal", torch.ones(dimensions, dimensions).triu(1) * correlated
        )
        with torch.no_grad():
            self.output.weight.mul_(0.1)

    def _components(self, embedding: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Log weights (B, C), means (B, C, D), U (B, C, D, D) and ln det U (B, C)."""
        outputs = self.output(embedding).unflatten(1, (-1, sum(self.sizes)))
        logits, means, log_diagonal, slopes = outputs.split(self.sizes, dim=-1)
        log_diagonal = 9 * (log_diagonal / 9).tanh()
        unit = slopes.unflatten(-1, self.above_diagonal.shape) * self.above_diagonal
        unit = unit + torch.eye(len(self.above_diagonal), device=unit.device)
        factor = log_diagonal.exp()[..., None] * unit
        return logits[..., 0].log_softmax(dim=1), means, factor, log_diagonal.sum(dim=-1)

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        log_weights, means, factor, log_determinant = self._components(embedding)
        whitened = factor @ (u.mT[:, None] - means[..., None])
        terms = (log_weights + log_determinant)[..., None] - whitened.square().sum(dim=2) / 2
        return terms.logsumexp(dim=1) - u.shape[-1] * math.log(2 * math.pi) / 2

    def moments(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """(B, D) means and variances."""
        log_weights, means, factor, _ = self._components(embedding)
        weights = log_weights.exp()[..., None]
        mean = (weights * means).sum(dim=1)
        spreads = _inverse(factor).square().sum(dim=-1) + (means - mean[:, None]).square()
        return mean, (weights * spreads).sum(dim=1)

    def from_noise(self, noise: Tensor, embedding: Tensor) -> Tensor:
        log_weights, means, factor, _ = self._components(embedding)
        edges = log_weights.exp().cumsum(dim=1)[:, :-1].contiguous()
        chosen = torch.searchsorted(edges, torch.special.ndtr(noise[..., -1]).contiguous())
        roots = _inverse(factor)
        rows = torch.arange(len(noise), device=noise.device)[:, None]
        return means[rows, chosen] + (roots[rows, chosen] * noise[..., None, :-1]).sum(dim=-1)


def _inverse(upper: Tensor) -> Tensor:
    identity = torch.eye(upper.shape[-1], device=upper.device)
    return torch.linalg.solve_triangular(upper, identity, upper=True)


class _SbiFlow(Density):
    def __init__(self, config: str, dimensions: int, features: int) -> None:
        super().__init__()
        from sbi import neural_nets

        settings = getattr(neural_nets, config)(z_score_input="none", z_score_condition="none")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="In one-dimensional output space")
            self.flow = settings.build(torch.zeros(2, dimensions), torch.zeros(2, features))

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        raise NotImplementedError

    def from_noise(self, noise: Tensor, embedding: Tensor) -> Tensor:
        rows = max(FLOW_DRAWS_PER_PASS // noise.shape[1], 1)
        pairs = zip(noise[..., :-1].contiguous().split(rows), embedding.split(rows), strict=True)
        return torch.cat([self._invert(*pair) for pair in pairs])


class MaskedAutoregressiveFlow(_SbiFlow):
    """sbi's default MAF. For one parameter it is only a Gaussian."""

    def __init__(self, dimensions: int, features: int) -> None:
        super().__init__("MAFConfig", dimensions, features)

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.log_prob(u.transpose(0, 1), embedding).T

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        context = embedding.repeat_interleave(noise.shape[1], dim=0)
        u, _ = self.flow.net._transform.inverse(noise.flatten(0, 1), context=context)
        return u.unflatten(0, noise.shape[:2])


class SplineFlow(_SbiFlow):
    """sbi's neural spline flow, from zuko."""

    def __init__(self, dimensions: int, features: int) -> None:
        super().__init__("ZukoNSFConfig", dimensions, features)

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.net(embedding[:, None]).log_prob(u)

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.net(embedding[:, None]).transform.inv(noise)


def build_density(name: str, dimensions: int, features: int) -> Density:
    match name:
        case "maf":
            return MaskedAutoregressiveFlow(dimensions, features)
        case "spline":
            return SplineFlow(dimensions, features)
        case "gaussian":
            return GaussianMixture(dimensions, features, components=1, correlated=False)
        case _:
            return GaussianMixture(
                dimensions, features, components=MIXTURE_COMPONENTS, correlated=True
            )
