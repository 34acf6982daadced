"""The default density: each parameter in turn, as a mixture of truncated Gaussians.

    q(θ | x) = Π_d mean_m Σ_k w_mdk N(θ_d; μ_mdk, σ_mdk, truncated at the prior's bounds)

Each member m has a small perceptron for each parameter d, which sees x and the earlier parameters.
It gives μ and σ as offsets from a linear regression and its scatter, so that a linear problem
starts at its answer. The perceptrons share no weight. They are stacked along the first axis of
every tensor, member by member, and run as one.
"""

import math
from itertools import product

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn
from torch.nn.functional import silu

from sbilens.embeddings.base import Standardise, Warp
from sbilens.estimators.density import Density
from sbilens.estimators.support import within

MEMBERS = 3
COMPONENTS = 5
HIDDEN_LAYERS = 2
GAIN = 2.0  # of the first layer, so that it reaches the bend of its activation early
RIDGES = np.logspace(-3, 4, 8)
LEAST_SCATTER = 1e-4  # of the prior's
MOST_OUTSIDE = 3.0  # σ. Further past a bound, single precision would lose a Gaussian's mass.
FAR = 1e4  # stands for an open bound, whose gradient would be NaN
LOG_WIDENINGS = torch.cat([torch.arange(-6, 7) / 40, torch.tensor([0.2, 0.27, 0.37, 0.5, 0.7])])
LIKELY_LOG_WIDENING = 0.08
NARROWING_ODDS = 20  # that narrowing needs, since on noise alone it makes sound posteriors too sure
POINTS_PER_PASS = 2048  # so that the work stays in a CPU's cache


class Perceptrons(nn.Module):
    """P residual perceptrons after their first layers, which give COMPONENTS triples each."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(_random(count, width, width) for _ in range(HIDDEN_LAYERS))
        self.biases = nn.ParameterList(torch.zeros(count, 1, width) for _ in range(HIDDEN_LAYERS))
        self.last_weight = nn.Parameter(0.01 * torch.randn(count, 3 * COMPONENTS, width))
        start = torch.zeros(count, 3, COMPONENTS)
        start[:, 1] = torch.linspace(-0.5, 0.5, COMPONENTS)
        self.last_bias = nn.Parameter(start.view(count, -1, 1))

    def forward(self, hidden: Tensor, only: slice | None = None) -> Tensor:
        """(P, 3 COMPONENTS, N) from (P, N, width), for all of the perceptrons or `only` some."""
        *layers, last = (
            (weight, bias) if only is None else (weight[only], bias[only])
            for weight, bias in zip(
                [*self.weights, self.last_weight], [*self.biases, self.last_bias], strict=True
            )
        )
        for weight, bias in layers:
            hidden = (hidden + bias).baddbmm_(silu(hidden), weight)
        weight, bias = last
        return bias.baddbmm(weight, silu(hidden).mT)


class Autoregressive(Density):
    """Its values are θ itself. There is no map that sends the bounds to infinity, since that would
    erase narrow structure near them."""

    bounds: Tensor
    edges: Tensor
    visible: Tensor
    slopes: Tensor
    scatter: Tensor
    log_widening: Tensor

    def __init__(self, dimensions: int, features: int, *, width: int) -> None:
        count, inputs = MEMBERS * dimensions, features + dimensions
        super().__init__(
            Perceptrons(count, width), torch.Size([dimensions]), torch.Size([features])
        )
        self.choices = dimensions
        self.warp, self.scale = Warp(dimensions), Standardise(features)
        self.first_weight = nn.Parameter(_random(count, inputs, width))
        self.first_bias = nn.Parameter(0.5 * torch.randn(count, 1, width))
        self.guess_weight = nn.Parameter(0.25 * torch.randn(count, 1, width))
        visible = torch.ones(dimensions, inputs).tril(features - 1).repeat(MEMBERS, 1)
        self.register_buffer("visible", visible[..., None], persistent=False)
        self.register_buffer("bounds", torch.tensor([[-math.inf, math.inf]] * dimensions))
        self.register_buffer("edges", torch.tensor([-FAR, FAR]).repeat(count, 1)[..., None])
        self.register_buffer("slopes", torch.zeros(count, inputs, 1))
        self.register_buffer("scatter", torch.ones(count, 1, 1))
        self.register_buffer("log_widening", torch.zeros(count, 1, 1))

    @torch.no_grad()
    def start(self, theta: Tensor, bounds: Tensor, condition: Tensor) -> None:
        """Fit all but the perceptrons, to (N, D) labels in (D, 2) bounds and (N, E) conditions."""
        self.scale.fit(condition)
        self.warp.fit(theta)
        self.bounds.copy_(bounds)
        self.edges[..., 0] = self.warp(self.bounds.T).T.clamp(-FAR, FAR).repeat(MEMBERS, 1)
        given, dimensions = (
            torch.cat([self.scale(condition), self.warp(theta)], dim=1),
            theta.shape[1],
        )
        columns = given.double().cpu().numpy()
        for index, known in enumerate(range(condition.shape[1], given.shape[1])):
            line = RidgeCV(RIDGES).fit(columns[:, :known], columns[:, known])
            self.slopes[index::dimensions, :known, 0] = given.new_tensor(line.coef_)
            self.scatter[index::dimensions] = max(math.sqrt(-line.best_score_), LEAST_SCATTER)

    @torch.no_grad()
    def recalibrate(self, theta: Tensor, conditions: Tensor) -> None:
        """Scale each parameter's Gaussians by its most probable factor, given held-out labels.

        Overfitting leaves them narrow, and members that disagree leave their mean wide.
        `conditions` are their (N, K, E) summaries under K dropout masks. No mode moves.
        """
        scores = []
        for log_widening in LOG_WIDENINGS:
            self.log_widening.fill_(log_widening)
            terms = torch.cat([self.log_terms(theta[:, None], own) for own in conditions.unbind(1)])
            prior = -((log_widening / LIKELY_LOG_WIDENING) ** 2) / 2
            prior -= math.log(NARROWING_ODDS) * (log_widening < 0)
            scores.append(prior + terms.logsumexp(dim=0).sum(dim=(1, 2)))
        best = LOG_WIDENINGS[torch.stack(scores).argmax(dim=0)]
        self.log_widening[:, 0, 0] = best.repeat(MEMBERS)

    def log_terms(self, values: Tensor, condition: Tensor) -> Tensor:
        """(MEMBERS, D, B, S) each perceptron's log density, for (B, S, D) values."""
        u, condition = self.warp(values), self.scale(condition)
        rows, _, dimensions = u.shape
        earlier = u if dimensions > 1 else u[:, :1]  # a lone parameter has one mixture for each row
        given = torch.cat([condition[:, None].expand(-1, earlier.shape[1], -1), earlier], dim=2)
        given = given.flatten(0, 1)
        hidden = self.first_bias.baddbmm(given.expand(len(self.slopes), -1, -1), self._first())
        guess = self.slopes[..., 0] @ given.T
        log_weights, mean, log_width = self._mixtures(hidden, guess[:, None])
        sharpness = (-log_width).exp() / math.sqrt(2)
        low, high = (((edge - mean) * sharpness).erf() for edge in self.edges.split(1, dim=1))
        heights = log_weights - log_width - (high - low).log() + math.log(2 / math.pi) / 2
        heights, mean, sharpness = (
            own.view(MEMBERS, dimensions, COMPONENTS, rows, -1)
            for own in (heights, mean, sharpness)
        )
        terms = heights - ((u.permute(2, 0, 1)[:, None] - mean) * sharpness).square()
        log_slope = self.warp.log_slope(values).where(within(values, self.bounds), -math.inf)
        return terms.logsumexp(dim=2) + log_slope.permute(2, 0, 1)

    def log_density(self, values: Tensor, condition: Tensor) -> Tensor:
        def averaged(points: Tensor, given: Tensor) -> Tensor:
            return (self.log_terms(points, given).logsumexp(dim=0) - math.log(MEMBERS)).sum(dim=0)

        size = POINTS_PER_PASS * (16 if values.shape[2] == 1 else 1)
        rows = max(size // values.shape[1], 1)
        return torch.cat(
            [
                torch.cat([averaged(part, given) for part in points.split(size, dim=1)], dim=1)
                for points, given in zip(values.split(rows), condition.split(rows), strict=True)
            ]
        )

    def from_noise(self, noise: Tensor, condition: Tensor) -> Tensor:
        """Each parameter takes one column for its place, and one for its member and component."""
        (rows, draws, _), features = noise.shape, condition.shape[1]
        places, picks = torch.special.ndtr(noise.double()).flatten(0, 1).T.contiguous().chunk(2)
        members = (picks * MEMBERS).long().clamp_max(MEMBERS - 1)
        picks = picks * MEMBERS - members
        # The regression's guess comes along as one more unit of the first layer.
        first = torch.cat([self._first(), self.slopes], dim=2)
        biases = nn.functional.pad(self.first_bias, (0, 1))
        of_data = self.scale(condition) @ first[:, :features] + biases
        u = noise.new_zeros(rows * draws, len(places))
        for index, member in product(range(len(places)), range(MEMBERS)):
            own, chosen = member * len(places) + index, (members[index] == member).nonzero()[:, 0]
            units = of_data[own].index_select(0, chosen // draws)
            units.addmm_(u.index_select(0, chosen), first[own, features:])
            hidden, guess = units[None, :, :-1].contiguous(), units[:, -1].contiguous()
            mixture = torch.cat(self._mixtures(hidden, guess, slice(own, own + 1)))
            u[chosen, index] = _truncated_draws(
                mixture, self.edges[own], places[index, chosen], picks[index, chosen]
            )
        low, high = self.bounds.nextafter(self.bounds.flip(1)).T  # they were rounded either way
        return self.warp.inverse(u).clamp(low, high).view(rows, draws, -1)

    def _first(self) -> Tensor:
        """(P, inputs, width) weights on what each perceptron may see, and on its guess."""
        return GAIN * (self.first_weight * self.visible).addcmul(self.slopes, self.guess_weight)

    def _mixtures(
        self, hidden: Tensor, guess: Tensor, only: slice | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, means and log widths, each (P, COMPONENTS, N)."""
        logits, offsets, log_factors = self.net(hidden, only).chunk(3, dim=1)
        scatter, widening, edges = (
            own[only or slice(None)] for own in (self.scatter, self.log_widening, self.edges)
        )
        log_width = log_factors.clamp(-9, 3) + (scatter.log() + widening)
        reach = MOST_OUTSIDE * log_width.exp()
        mean = guess.addcmul(scatter, offsets).clamp(edges[:, :1] - reach, edges[:, 1:] + reach)
        return logits.log_softmax(dim=1), mean, log_width


def _random(count: int, inputs: int, outputs: int) -> Tensor:
    return torch.randn(count, inputs, outputs) * 0.5 / math.sqrt(inputs)


def _truncated_draws(mixture: Tensor, edges: Tensor, places: Tensor, picks: Tensor) -> Tensor:
    """(N,) draws from (3, COMPONENTS, N) mixtures between (2, 1) edges, given uniform numbers."""
    component = (mixture[0, :-1].exp().cumsum(dim=0) < picks).sum(dim=0)
    mean, log_width = mixture[1:].gather(1, component.expand(2, 1, -1))[:, 0].double()
    width = log_width.exp()
    low, high = torch.special.ndtr((edges - mean) / width)
    return (mean + width * torch.special.ndtri(low.lerp(high, places))).clamp(*edges).float()
