"""A mixture of Gaussians, the density that networks are trained with."""

import math

import torch
from torch import Tensor, nn

from sbilens.estimators.density import Density


class GaussianMixture(Density):
    """Gaussians whose precision is UᵀU, with U triangular, or diagonal if not `correlated`.

    sbi's own mixture cannot take the weights of stored models: its diagonal of U is a softplus
    where this one's is an exponential, and it adds a floor to the precision. Nor can it draw from
    given noise, which keeps a row's draws independent of its batch mates.
    """

    above_diagonal: Tensor

    def __init__(
        self, dimensions: int, features: int, *, components: int, correlated: bool
    ) -> None:
        sizes = [1, dimensions, dimensions, dimensions**2]
        output = nn.Linear(features, components * sum(sizes))
        super().__init__(output, torch.Size([dimensions]), torch.Size([features]))
        self.sizes = sizes
        self.register_buffer(
            "above_diagonal", torch.ones(dimensions, dimensions).triu(1) * correlated
        )
        with torch.no_grad():
            output.weight.mul_(0.1)

    def components(self, condition: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Log weights (B, C), means (B, C, D), U (B, C, D, D) and ln det U (B, C)."""
        outputs = self.net(condition).unflatten(1, (-1, sum(self.sizes)))
        logits, means, log_diagonal, slopes = outputs.split(self.sizes, dim=-1)
        log_diagonal = 9 * (log_diagonal / 9).tanh()
        unit = slopes.unflatten(-1, self.above_diagonal.shape) * self.above_diagonal
        unit = unit + torch.eye(len(self.above_diagonal), device=unit.device)
        factor = log_diagonal.exp()[..., None] * unit
        return logits[..., 0].log_softmax(dim=1), means, factor, log_diagonal.sum(dim=-1)

    def log_density(self, values: Tensor, condition: Tensor) -> Tensor:
        log_weights, means, factor, log_determinant = self.components(condition)
        whitened = factor @ (values.mT[:, None] - means[..., None])
        terms = (log_weights + log_determinant)[..., None] - whitened.square().sum(dim=2) / 2
        return terms.logsumexp(dim=1) - values.shape[-1] * math.log(2 * math.pi) / 2

    def from_noise(self, noise: Tensor, condition: Tensor) -> Tensor:
        """The last column of the noise picks a component."""
        log_weights, means, factor, _ = self.components(condition)
        edges = log_weights.exp().cumsum(dim=1)[:, :-1].contiguous()
        chosen = torch.searchsorted(edges, torch.special.ndtr(noise[..., -1]).contiguous())
        identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
        roots = torch.linalg.solve_triangular(factor, identity, upper=True).flatten(1, 2).mT
        # One product for all components is three times faster than gathering each draw's matrix.
        draws = means.flatten(1)[:, None].baddbmm(noise[..., :-1], roots)
        picks = chosen[..., None, None].expand(-1, -1, 1, means.shape[-1])
        return draws.unflatten(-1, means.shape[1:]).gather(2, picks)[:, :, 0]
