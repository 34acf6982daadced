"""The posterior density over θ: a mixture over dropout members, recalibrated and bounded."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.calibration.recalibration import Recalibration
from sbilens.estimators.autoregressive import MEMBERS, Autoregressive
from sbilens.estimators.densities import build_density, draw
from sbilens.estimators.support import Support

MOMENT_DRAWS = 256
ADJUSTMENT_WIDTH = 128


class Estimator(nn.Module):
    """q(θ | embeddings), for θ of (B, S, D) and K embeddings per observation, (B, K, E).

    The density is over u, the form of θ that `support` gives. An autoregressive one keeps the
    bounds and the scales itself, so its support stays open and u is θ.

    Attributes:
        noise_columns: How many standard normal numbers a draw takes.
        terms: How many its `losses` have.
    """

    moment_noise: Tensor

    def __init__(
        self,
        name: str,
        dimensions: int,
        features: int,
        components: int = 8,
        width: int = 32,
        *,
        sketched: bool = False,
    ) -> None:
        super().__init__()
        self.support = Support(dimensions)
        self.density = build_density(
            name, dimensions, features, components=components, width=width, sketched=sketched
        )
        self.terms = MEMBERS * dimensions if isinstance(self.density, Autoregressive) else 1
        self.noise_columns = dimensions + getattr(self.density, "choices", 1) + 1
        self.features, self.adjustment = features, nn.Sequential()
        self.recalibration: Recalibration | None = None
        # Fixed, evenly spread draws make a posterior's moments a function of its embeddings alone.
        points = torch.quasirandom.SobolEngine(self.noise_columns - 1).draw(MOMENT_DRAWS)
        self.register_buffer("moment_noise", torch.special.ndtri(points + 0.5 / MOMENT_DRAWS))

    @property
    def bounds(self) -> Tensor:
        """(D, 2) the prior's."""
        return (self.density if isinstance(self.density, Autoregressive) else self.support).bounds

    def undo_recalibration(self) -> None:
        self.recalibration = None
        if isinstance(self.density, Autoregressive):
            self.density.log_widening.zero_()

    def add_adjustment(self) -> None:
        """A perceptron whose output is added to each embedding, in models of formats 1 and 2."""
        first = nn.Linear(self.features, ADJUSTMENT_WIDTH)
        self.adjustment.extend([first, nn.SiLU(), nn.Linear(ADJUSTMENT_WIDTH, self.features)])

    def _members(self, embeddings: Tensor) -> tuple[Tensor, ...]:
        """K conditions for the density, each (B, E)."""
        return (embeddings + self.adjustment(embeddings) if self.adjustment else embeddings).unbind(
            dim=1
        )

    def log_prob(self, theta: Tensor, embeddings: Tensor) -> Tensor:
        """(B, S); the K members are averaged as in Park et al. 2022, Eq. 17."""
        u, log_slope = self.support.to_unbounded(theta)
        if self.recalibration:
            offset, scale = self._correction(self.recalibration, embeddings)
            u, log_slope = (u - offset) / scale, log_slope - scale.log().sum(dim=-1)
        draws_first = u.transpose(0, 1)
        members = [self.density.log_prob(draws_first, own).T for own in self._members(embeddings)]
        return torch.stack(members).logsumexp(dim=0) - math.log(len(members)) + log_slope

    def losses(self, theta: Tensor, summaries: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """(terms, B) whose sum training minimises, for (B, D) labels and (B, E) summaries.

        It is −ln q, or its mean over an autoregressive density's members, which learn apart.
        `rows` are their numbers, if they are training rows.
        """
        if not isinstance(self.density, Autoregressive):
            return -self.log_prob(theta[:, None], summaries[:, None]).T
        terms = self.density.log_terms(theta[:, None], summaries, rows)
        return terms.flatten(0, 1)[..., 0] / -MEMBERS

    def from_noise(self, noise: Tensor, embeddings: Tensor) -> Tensor:
        """Draws of θ from (B, S, noise_columns) noise, whose last column picks the member."""
        return self._finished(self._unbounded_draws(noise, embeddings), embeddings)

    def _unbounded_draws(self, noise: Tensor, embeddings: Tensor) -> Tensor:
        """Draws of u, before any recalibration."""
        count = embeddings.shape[1]
        if count == 1:
            return draw(self.density, noise[..., :-1], *self._members(embeddings))
        member = (torch.special.ndtr(noise[..., -1]) * count).long().clamp_max(count - 1)
        # Each member draws only for the slots that chose it, gathered to the front of their rows.
        u = noise.new_empty(*member.shape, len(self.support.mean))
        for index, embedding in enumerate(self._members(embeddings)):
            chosen = member == index
            filled = (
                torch.arange(int(chosen.sum(dim=1).max()), device=u.device) < chosen.sum(1)[:, None]
            )
            if filled.numel():
                gathered = noise.new_zeros(*filled.shape, noise.shape[-1] - 1)
                gathered[filled] = noise[chosen][:, :-1]
                u[chosen] = draw(self.density, gathered, embedding)[filled]
        return u

    def uncertainties(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """(B, D) aleatoric and epistemic deviations: within members, and between their means."""
        draws = self._member_draws(embeddings)
        theta = self._finished(draws.flatten(1, 2), embeddings).view_as(draws)
        variances, means = torch.var_mean(theta, dim=2)
        return variances.mean(dim=1).sqrt(), means.std(dim=1, correction=0)

    def _member_draws(self, embeddings: Tensor) -> Tensor:
        noise = self.moment_noise.expand(len(embeddings), -1, -1)
        return torch.stack([draw(self.density, noise, e) for e in self._members(embeddings)], 1)

    def _finished(self, u: Tensor, embeddings: Tensor) -> Tensor:
        if self.recalibration:
            offset, scale = self._correction(self.recalibration, embeddings)
            u = offset + scale * u
        return self.support.to_bounded(u)

    def _correction(
        self, recalibration: Recalibration, embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(offset, scale) with u′ = offset + scale·u, each (B, 1, D)."""
        draws = self._member_draws(embeddings).flatten(1, 2)
        std, mean = torch.std_mean(draws, dim=1, keepdim=True)
        shift, scale = map(mean.new_tensor, (recalibration.shift, recalibration.scale))
        return mean * (1 - scale) + std * shift, scale.expand_as(mean)
