"""The density over κ, which has one shape for all redshifts and is stretched to fit each."""

import torch
from torch import Tensor

from sbilens.estimators.estimator import Estimator

LEVELS = torch.linspace(-2.0, 4.4, 129)
"""Where a map of ranks is tabulated, in the units of `to_level`."""

_STEP = float(LEVELS[1] - LEVELS[0])


def to_level(kappa: Tensor, scale: Tensor) -> Tensor:
    """κ in units in which it is nearly Gaussian, and alike at all redshifts."""
    return (kappa / scale + 1).asinh()


def from_level(level: Tensor, scale: Tensor | float) -> Tensor:
    return (level.sinh() - 1) * scale


class ScaledEstimator(Estimator):
    """An `Estimator` over levels, whose θ is κ.

    An embedding (B, 1, E) is a summary and then κ's scale. With controls it goes on to hold, for
    each of LEVELS, the network's level that has that rank among them.
    """

    def level_density(self, levels: Tensor, embeddings: Tensor) -> Tensor:
        """(B, S) the network's own density at (S,) levels."""
        points = levels[None, :, None].expand(len(embeddings), -1, -1)
        return super().log_prob(points, embeddings[..., : self.features]).exp()

    def log_prob(self, theta: Tensor, embeddings: Tensor) -> Tensor:
        summary, scale, origins = self._parts(embeddings)
        level = to_level(theta[..., 0], scale)
        log_slope = -torch.hypot(theta[..., 0] + scale, scale).log()
        if origins.numel():
            cell = ((level - LEVELS[0]) / _STEP).nan_to_num().clamp(0, len(LEVELS) - 2).long()
            slope = origins.diff().gather(1, cell) / _STEP
            level = origins.gather(1, cell) + slope * (level - LEVELS[cell])
            log_slope = log_slope + slope.log()
        return super().log_prob(level[..., None], summary) + log_slope

    def from_noise(self, noise: Tensor, embeddings: Tensor) -> Tensor:
        summary, scale, origins = self._parts(embeddings)
        level = super().from_noise(noise, summary)[..., 0].contiguous()
        if origins.numel():
            cell = (torch.searchsorted(origins.contiguous(), level) - 1).clamp(0, len(LEVELS) - 2)
            beyond = (level - origins.gather(1, cell)) / origins.diff().gather(1, cell)
            level = LEVELS[cell] + _STEP * beyond
        return from_level(level, scale)[..., None]

    def _parts(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rest = embeddings[:, 0, self.features :]
        return embeddings[..., : self.features], rest[:, :1], rest[:, 1:]
