"""Each object's likelihood, as the Gaussian that matches its draws where the population lies.

Eq. 23 over raw draws fails in many dimensions, and for a narrow population, since no draw falls
inside it. But its slope depends only on the mean and covariance of each posterior once that is
reweighted to the population. So the draws are reweighted towards it as far as they can carry, and
the Gaussian factor with those moments stands for the likelihood, as in expectation propagation
(Minka 2001). It is exact for Gaussians, and it picks out the mode that the population favours.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbilens.calibration.blocks import blocks

_STEPS = (1.0, 0.6, 0.35, 0.2, 0.1, 0.05, 0.02, 0.0)  # of the way from the prior to the population
_MOST_WEIGHT = 4.0  # of one draw, so that no tail is magnified
_UNCUT = 0.85  # of the draws
_MOST_HOLLOW = -0.3  # a deeper hollow, as between two modes, is only local
_FITTED_DRAWS = 400
_LEAST_PRECISION, _FURTHEST_PEAK = 1e-6, 8.0  # in standard deviations of all the draws together


@dataclass(frozen=True)
class Factors:
    """N factors exp(shift · u − u · precision · u / 2), of shapes (N, D, D) and (N, D)."""

    precision: np.ndarray
    shift: np.ndarray

    @classmethod
    def of_gaussians(cls, mean: np.ndarray, covariance: np.ndarray) -> "Factors":
        precision = np.broadcast_to(np.linalg.inv(covariance), (*mean.shape, mean.shape[1]))
        return cls(precision, times(precision, mean))

    def plus(self, other: "Factors", power: np.ndarray | float = 1.0) -> "Factors":
        """Multiplied by `other`, raised to one power or to (N,) of them."""
        power = np.reshape(power, (-1, 1))
        precision = self.precision + power[..., None] * other.precision
        return Factors(precision, self.shift + power * other.shift)


@dataclass(frozen=True)
class MatchedMoments:
    """The moments of N posteriors, each under a Gaussian `prior` and from `count` draws."""

    mean: np.ndarray
    covariance: np.ndarray
    count: np.ndarray
    prior: Factors

    @property
    def likelihoods(self) -> Factors:
        return Factors.of_gaussians(self.mean, self.covariance).plus(self.prior, -1)

    def with_noise(self, seed: int, sign: float) -> "MatchedMoments":
        """Moved by as much as other draws would move it."""
        rng, roots = np.random.default_rng(seed), np.linalg.cholesky(self.covariance)
        scale = sign / np.sqrt(self.count)[:, None]
        noise = rng.standard_normal(roots.shape) * scale[..., None]
        change = roots @ ((noise + noise.mT) / 2**0.5) @ roots.mT
        mean = self.mean + times(roots, rng.standard_normal(self.mean.shape) * scale)
        return replace(self, mean=mean, covariance=self.covariance + change)


class WeightedDraws:
    """Draws u (N, S, D), with the log (N, S) of the interim prior's density at each.

    Attributes:
        mean, covariance: Of each posterior as it is.
        spread: (D, D) the covariance of all the draws together.
    """

    def __init__(self, u: np.ndarray, log_prior: np.ndarray, distinct: np.ndarray) -> None:
        count, _, size = u.shape
        self._distinct, self.mean = distinct, u.mean(axis=1, dtype=float)
        self._offsets, self._log_weights = np.empty_like(u), np.empty(log_prior.shape)
        self.covariance, curvature = np.empty((2, count, size, size))
        slope = np.empty((count, size))
        for rows in blocks(count, u[0].size * 4):
            self._offsets[rows] = offsets = u[rows] - self.mean[rows, None]
            self.covariance[rows] = offsets.mT @ offsets / (u.shape[1] - 1)
            curvature[rows], slope[rows] = _quadratic(offsets, log_prior[rows])
            self._log_weights[rows] = _logs(offsets, curvature[rows], slope[rows]) - log_prior[rows]
        self._own_prior = Factors(curvature, slope + times(curvature, self.mean))
        self.spread = self.covariance.mean(axis=0) + np.cov(self.mean.T, bias=True)

    def reweighted(self, population: Factors | None = None) -> MatchedMoments:
        """Under the prior that is nearest to the population, or else to their own."""
        count, draws, size = self._offsets.shape
        change = (population or self._own_prior).plus(self._own_prior, -1)
        slope = change.shift - times(change.precision, self.mean)
        mean, covariance = self.mean.copy(), np.empty((count, size, size))
        steps, effective = np.empty((2, count))
        for rows in blocks(count, draws * max(size, len(_STEPS))):
            offsets = self._offsets[rows].astype(float)
            towards = _logs(offsets, change.precision[rows], slope[rows])
            weights, steps[rows] = _furthest(self._log_weights[rows], towards)
            centre = (weights[:, None] @ offsets)[:, 0]
            offsets -= centre[:, None]
            mean[rows] += centre
            effective[rows] = 1 / np.vecdot(weights, weights)
            covariance[rows] = (offsets * weights[..., None]).mT @ offsets
        effective = np.maximum(effective * self._distinct / draws, size + 3)
        covariance /= (1 - 1 / effective)[:, None, None]
        return MatchedMoments(mean, covariance, effective, self._own_prior.plus(change, steps))


@dataclass(frozen=True)
class Measurements:
    """N Gaussian likelihoods, of `peaks` (N, D) and `errors` (N, D, D), raised to `powers` (N,).

    `design` (N, T) times the population's coefficients (T, D) is its mean for each.
    """

    peaks: np.ndarray
    errors: np.ndarray
    powers: np.ndarray
    design: np.ndarray

    @cached_property
    def by_object(self) -> list[np.ndarray]:
        """The four, with the objects on the last axis."""
        return [own.T.copy() for own in (self.peaks, self.errors, self.powers, self.design)]


class Measurer:
    """Turns factors into proper Gaussians, about the population's `means` (N, D).

    Along a direction in which the objects say less than `least`, as a share of the precision of all
    the draws together, what they seem to say is noise that would add up. It is dropped.
    """

    def __init__(
        self,
        draws: WeightedDraws,
        design: np.ndarray,
        factors: Factors,
        means: np.ndarray,
        least: float,
    ) -> None:
        self._design, self._means, self._places = design, means, draws.mean
        root = np.linalg.cholesky(draws.spread)
        learnt, directions = np.linalg.eigh(root.T @ factors.precision.mean(axis=0) @ root)
        self._basis, self._seen = root @ directions, learnt > least

    @property
    def unmeasured(self) -> np.ndarray:
        """(D,) the share of each parameter's variance that lies along the dropped directions."""
        return np.sum(self._basis[:, ~self._seen] ** 2, axis=1) / np.sum(self._basis**2, axis=1)

    def seen_part(self, moves: np.ndarray) -> np.ndarray:
        """Moves (N, D), without their part along the dropped directions."""
        return moves @ ((self._basis * self._seen) @ np.linalg.inv(self._basis)).T

    def measured(self, factors: Factors) -> Measurements:
        basis, seen = self._basis, self._seen
        # The slope at the population's mean, but along dropped directions at the object's own.
        places = self._places + self.seen_part(self._means - self._places)
        slope = (factors.shift - times(factors.precision, places)) @ basis * seen
        curvature, turns = np.linalg.eigh(
            basis.T @ factors.precision @ basis * np.outer(seen, seen)
        )
        slope = times(turns.mT, slope)
        # A factor that is flat or hollow has no peak. What is added to give it one is divided out
        # again for those objects together, so that it neither biases nor narrows the population.
        floor = np.clip(np.abs(slope) / _FURTHEST_PEAK, _LEAST_PRECISION, 1)
        raised = np.maximum(curvature, floor)
        extra = raised - np.maximum(curvature, _MOST_HOLLOW)
        sizes = extra.sum(axis=1) + _LEAST_PRECISION
        count = sizes.sum() ** 2 / (sizes @ sizes)  # of the objects that got it, in effect
        added = np.sum((turns * extra[:, None]) @ turns.mT, axis=0) / count
        added += _LEAST_PRECISION * np.eye(len(basis))
        axes = basis @ turns
        design = np.ones((self._design.shape[1],) * 2)
        design[0, 1:] = -1  # a standardised covariate is, to second order, half −1 and half +1
        coefficients = np.linalg.lstsq(self._design, self._means)[0]
        return Measurements(
            np.concatenate([self._means + times(axes, slope / raised), design @ coefficients]),
            np.concatenate(
                [
                    (axes / raised[:, None]) @ axes.mT,
                    [basis @ np.linalg.inv(added) @ basis.T] * len(design),
                ]
            ),
            np.append(np.ones(len(axes)), [-count / len(design)] * len(design)),
            np.concatenate([self._design, design]),
        )


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _logs(offsets: np.ndarray, curvature: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """(n, S) quadratics, at offsets (n, S, D)."""
    return np.vecdot(offsets, slope[:, None] - offsets @ curvature / 2)


def _quadratic(offsets: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature (n, D, D) and slope (n, D) of the quadratics that best fit values (n, S)."""
    stride, size = -(-values.shape[1] // _FITTED_DRAWS), offsets.shape[2]
    offsets, values = offsets[:, ::stride], values[:, ::stride]
    whiten = np.linalg.inv(np.linalg.cholesky(offsets.mT @ offsets / offsets.shape[1]))
    x, (first, second) = whiten @ offsets.mT, np.triu_indices(size)
    design = np.concatenate([np.ones_like(x[:, :1]), x, x[:, first] * x[:, second]], axis=1)
    normal = design @ design.mT + 1e-6 * np.eye(design.shape[1])
    fitted = np.linalg.solve(normal, design @ values[..., None])[..., 0]
    half = np.zeros(whiten.shape)
    half[:, first, second] = -fitted[:, 1 + size :]
    return whiten.mT @ (half + half.mT) @ whiten, times(whiten.mT, fitted[:, 1 : 1 + size])


def _furthest(start: np.ndarray, towards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights (n, S) at the longest of the steps (n,) that gives no draw too much."""
    logs = start[:, None] + np.array(_STEPS)[:, None] * towards[:, None]
    weights = np.exp(logs - logs.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    largest = weights.max(axis=2) * weights.shape[2]
    chosen = np.argmax(largest <= np.maximum(largest.min(axis=1, keepdims=True), _MOST_WEIGHT), 1)
    rows = np.arange(len(weights))
    weights, wild = weights[rows, chosen], largest[rows, chosen] > _MOST_WEIGHT
    if wild.any():  # no step will do, so the heaviest draws are cut down
        own = logs[rows, chosen][wild]
        own = np.exp(np.minimum(own - np.quantile(own, _UNCUT, axis=1, keepdims=True), 0))
        weights[wild] = own / own.sum(axis=1, keepdims=True)
    return weights, np.array(_STEPS)[chosen]
