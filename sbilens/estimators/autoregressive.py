"""The default density: each parameter in turn, as a mixture of truncated Gaussians.

    q(θ | x) = Π_d mean_m Σ_k w_mdk N(θ_d; μ_mdk, σ_mdk, truncated at the prior's bounds)

Each member m has a small perceptron for each parameter d, which sees x and the earlier parameters.
It gives μ and σ as offsets from a linear regression and its scatter, so that a linear problem
starts at its answer. The perceptrons are stacked member by member.

Where no network has summarised x, they also see a `Sketch`: each parameter's estimate and error,
and by how many of those errors each earlier parameter misses its estimate.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.embeddings.base import Standardise, Warp
from sbilens.estimators.density import Density
from sbilens.estimators.perceptrons import GAIN, LOG_FACTORS, Perceptrons, random_weights, regress
from sbilens.estimators.sketch import Sketch
from sbilens.estimators.support import within

MEMBERS = 3
COMPONENTS = 5
OUTPUTS = 3 * COMPONENTS  # the logits, the means' offsets and the widths' log factors
LOUD_VALUES = 12  # beside a sketch, all of x is turned down to so many, lest its noise be learnt
MOST_OUTSIDE = 3.0  # σ. Further past a bound, single precision would lose a Gaussian's mass.
FAR = 1e4  # stands for an open bound, whose gradient would be NaN
LOG_WIDENINGS = torch.cat([torch.arange(-6, 7) / 40, torch.tensor([0.2, 0.27, 0.37, 0.5, 0.7])])
LIKELY_LOG_WIDENING = 0.08  # that all parameters share
LIKELY_DEPARTURE = 0.02  # of one parameter from that, as the scale of a Cauchy distribution
NARROWING_ODDS = 20  # that narrowing needs, since on noise alone it makes sound posteriors too sure
ROOT_HALF_PI = math.sqrt(math.pi / 2)
POINTS_PER_PASS = 2048  # so that the work stays in a CPU's cache


class Autoregressive(Density):
    """Its values are θ itself. There is no map that sends the bounds to infinity, since that would
    erase narrow structure near them."""

    bounds: Tensor
    edges: Tensor
    visible: Tensor
    slopes: Tensor
    scatter: Tensor
    log_widening: Tensor

    def __init__(
        self, dimensions: int, features: int, *, width: int, sketched: bool = False
    ) -> None:
        count, start = MEMBERS * dimensions, torch.zeros(3, COMPONENTS)
        start[1] = torch.linspace(-0.5, 0.5, COMPONENTS)
        net = Perceptrons(count, width, start.flatten())
        super().__init__(net, torch.Size([dimensions]), torch.Size([features]))
        self.choices, self.sketch = dimensions, Sketch(dimensions, features) if sketched else None
        # The inputs are those of the data, and then `step` for each parameter.
        features, self.step = features + 2 * dimensions * sketched, 1 + sketched
        inputs, seen = features + self.step * dimensions, self.step * torch.arange(dimensions)
        self.warp, self.scale = Warp(dimensions), Standardise(features)
        self.first_weight = nn.Parameter(random_weights(count, inputs, width))
        self.first_bias = nn.Parameter(0.5 * torch.randn(count, 1, width))
        self.guess_weight = nn.Parameter(0.25 * torch.randn(count, 1, width))
        visible = (torch.arange(inputs) < features + seen[:, None]).float().repeat(MEMBERS, 1)
        self.register_buffer("visible", visible[..., None], persistent=False)
        self.register_buffer("bounds", torch.tensor([[-math.inf, math.inf]] * dimensions))
        self.register_buffer("edges", torch.tensor([-FAR, FAR]).repeat(count, 1)[..., None])
        self.register_buffer("slopes", torch.zeros(count, inputs, 1))
        self.register_buffer("scatter", torch.ones(count, 1, 1))
        self.register_buffer("log_widening", torch.zeros(count, 1, 1))

    @torch.no_grad()
    def start(
        self, theta: Tensor, bounds: Tensor, condition: Tensor, rows: np.ndarray | None = None
    ) -> None:
        """Fit all but the perceptrons, to (N, D) labels in (D, 2) bounds and (N, E) conditions.

        A sketch must be trained first, and needs the numbers of these `rows`.
        """
        values, dimensions = condition.shape[1], theta.shape[1]
        self.scale.fit(condition := self._sketched(condition, rows))
        if self.sketch:
            self.scale.std[:values] *= math.sqrt(max(values / LOUD_VALUES, 1))
            self.scale.std[values:] = 1  # a width that hardly varies is not to be magnified
        self.warp.fit(theta)
        self.bounds.copy_(bounds)
        self.edges[..., 0] = self.warp(self.bounds.T).T.clamp(-FAR, FAR).repeat(MEMBERS, 1)
        given = self._given(self.warp(theta)[:, None], condition)
        for index, known in enumerate(range(condition.shape[1], given.shape[1], self.step)):
            line = regress(given[:, :known], given[:, [known]])
            self.slopes[index::dimensions, :known], self.scatter[index::dimensions] = line

    @torch.no_grad()
    def recalibrate(self, theta: Tensor, conditions: Tensor) -> None:
        """Scale each parameter's Gaussians by its most probable factor, given held-out labels.

        Overfitting leaves them narrow, and members that disagree leave their mean wide. Either
        does much the same to all parameters, so each one's prior is about a factor that they share.
        `conditions` are their (N, K, E) summaries under K dropout masks. No mode moves.
        """
        scores = []
        for log_widening in LOG_WIDENINGS:
            self.log_widening.fill_(log_widening)
            terms = torch.cat([self.log_terms(theta[:, None], own) for own in conditions.unbind(1)])
            scores.append(terms.logsumexp(dim=0).sum(dim=(1, 2)))
        penalty = math.log(NARROWING_ODDS) * (LOG_WIDENINGS < 0)
        departures = (LOG_WIDENINGS - LOG_WIDENINGS[:, None]) / LIKELY_DEPARTURE
        # (shared factor, own factor), and then the parameter. The odds are asked only once.
        priors = -departures.square().log1p() - (penalty - penalty[:, None]).relu()
        joint = priors.log_softmax(dim=1)[..., None] + torch.stack(scores)
        evidence = joint.logsumexp(dim=1).sum(dim=1)
        shared = (evidence - penalty - (LOG_WIDENINGS / LIKELY_LOG_WIDENING) ** 2 / 2).argmax()
        self.log_widening[:, 0, 0] = LOG_WIDENINGS[joint[shared].argmax(dim=0)].repeat(MEMBERS)

    def log_terms(
        self, values: Tensor, condition: Tensor, rows: np.ndarray | None = None
    ) -> Tensor:
        """(MEMBERS, D, B, S) each perceptron's log density, for (B, S, D) values.

        `rows` are their numbers, if they are training rows.
        """
        u = self.warp(values)
        count, _, dimensions = u.shape
        earlier = u if dimensions > 1 else u[:, :1]  # a lone parameter has one mixture for each row
        given = self._given(earlier, self._sketched(condition, rows))
        hidden = self.first_bias.baddbmm(given.expand(len(self.slopes), -1, -1), self._first())
        guess = self.slopes[..., 0] @ given.T
        logits, offsets, log_factors = self.net(hidden).chunk(3, dim=1)
        mean, log_width = self._gaussians(guess[:, None], offsets, log_factors)
        sharpness = (-log_width).exp() / math.sqrt(2)
        low, high = (((edge - mean) * sharpness).erf() for edge in self.edges.split(1, dim=1))
        heights = logits.log_softmax(dim=1) - log_width - ((high - low) * ROOT_HALF_PI).log()
        heights, mean, sharpness = (
            own.view(MEMBERS, dimensions, COMPONENTS, count, -1)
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
        (rows, draws, dimensions), condition = noise[..., ::2].shape, self._sketched(condition)
        places, picks = noise.flatten(0, 1).T.contiguous().chunk(2)
        picks = MEMBERS * torch.special.ndtr(picks)
        members = picks.byte().clamp_max(MEMBERS - 1)
        picks -= members
        first, features = self._first(), condition.shape[1]
        scaled = self.scale(condition)
        units = scaled @ first[:, :features] + self.first_bias
        guesses = (scaled @ self.slopes[:, :features])[..., 0]
        known = noise.new_zeros(rows * draws, dimensions * self.step)
        for index in range(dimensions):
            gaussians, seen = noise.new_empty(2, rows * draws), index * self.step
            for member in range(MEMBERS):
                own = member * dimensions + index
                only, chosen = slice(own, own + 1), (members[index] == member).nonzero()[:, 0]
                owners, earlier = chosen // draws, known.index_select(0, chosen)
                if index:
                    hidden = units[own].index_select(0, owners)
                    outputs = self.net(hidden.addmm_(earlier, first[own, features:])[None], only)[0]
                else:  # the first parameter has one mixture for each row
                    outputs = self.net(units[only], only)[0].gather(1, owners.expand(OUTPUTS, -1))
                guess = guesses[own].index_select(0, owners)
                guess.addmv_(earlier, self.slopes[own, features:, 0])
                offset, log_factor = _component(outputs, picks[index].index_select(0, chosen))
                found = torch.cat(self._gaussians(guess, offset, log_factor, only))[:, 0]
                gaussians.scatter_(1, chosen.expand(2, -1), found)
            u = _truncated_draws(gaussians, self.edges[index], places[index]).view(rows, draws, 1)
            inputs = self._inputs(u, condition, slice(index, index + 1))
            known[:, seen : seen + self.step] = inputs.flatten(0, 1)
        low, high = self.bounds.nextafter(self.bounds.flip(1)).T  # they were rounded either way
        return self.warp.inverse(known[:, :: self.step]).clamp(low, high).view(rows, draws, -1)

    def _sketched(self, condition: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """The conditions, and then any sketch's means and log widths."""
        return torch.cat([condition, self.sketch(condition, rows)], 1) if self.sketch else condition

    def _inputs(self, u: Tensor, sketched: Tensor, only: slice = slice(None)) -> Tensor:
        """(B, S, D × step) from (B, S, D) warped parameters: each, and then any miss."""
        if not self.sketch:
            return u
        mean, log_width = sketched[:, None, self.condition_shape[0] :].chunk(2, dim=2)
        misses = (u - mean[..., only]) / log_width[..., only].exp()
        return torch.stack([u, misses], dim=3).flatten(2)

    def _given(self, u: Tensor, sketched: Tensor) -> Tensor:
        """(B × S, inputs), of which each perceptron sees the first few."""
        of_data = self.scale(sketched)[:, None].expand(-1, u.shape[1], -1)
        return torch.cat([of_data, self._inputs(u, sketched)], dim=2).flatten(0, 1)

    def _first(self) -> Tensor:
        """(P, inputs, width) weights on what each perceptron may see, and on its guess."""
        return GAIN * (self.first_weight * self.visible).addcmul(self.slopes, self.guess_weight)

    def _gaussians(
        self, guess: Tensor, offsets: Tensor, log_factors: Tensor, only: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """Means and log widths, each (P, components, N), from the perceptrons' outputs."""
        scatter, widening, edges = self.scatter[only], self.log_widening[only], self.edges[only]
        log_width = log_factors.clamp(*LOG_FACTORS) + (scatter.log() + widening)
        reach = MOST_OUTSIDE * log_width.exp()
        mean = guess.addcmul(scatter, offsets).clamp(edges[:, :1] - reach, edges[:, 1:] + reach)
        return mean, log_width


def _component(outputs: Tensor, picks: Tensor) -> Tensor:
    """(2, N) the offset and the log factor that uniform `picks` choose from (OUTPUTS, N)."""
    outputs = outputs.view(3, COMPONENTS, -1)
    component = (outputs[0].softmax(dim=0)[:-1].cumsum(dim=0) < picks).sum(dim=0)
    return outputs[1:].gather(1, component.expand(2, 1, -1))[:, 0]


def _truncated_draws(gaussians: Tensor, edges: Tensor, places: Tensor) -> Tensor:
    """(N,) draws between (2, 1) edges, given (2, N) means and log widths and normal `places`."""
    mean, width = gaussians[0].double(), gaussians[1].double().exp()
    low, high = torch.special.ndtr((edges - mean) / width)
    ranks = low.lerp(high, torch.special.ndtr(places.double()))
    return (mean + width * torch.special.ndtri(ranks)).clamp(*edges).float()
