"""The posterior of ln H0 with the mean and scatter of the lenses' slopes, on a grid that zooms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, softmax

from sbilens.cosmography.distance import SLOPES, DistanceLikelihood
from sbilens.populations.distributions import centres, moments

H0_LIMITS = (20.0, 250.0)
SCATTER_SCALE = 0.16  # of the half-Gaussian hyperprior on the slopes' scatter
MEAN, SCATTER, H0 = range(3)

_CELLS = (41, 15, 160)
_MEAN_LIMITS, _MEAN_REACH, _MOST_SCATTER = (1.45, 2.65), 5.0, 0.48
_FINEST = 0.6 * (SLOPES[1] - SLOPES[0])
_NEGLIGIBLE = 1e-15  # products of smaller numbers would be subnormal, and slow


@dataclass(frozen=True)
class Term:
    """One lens's likelihood, of its true `distance`, which is exp(`origin`) / H0.

    `slope` (SLOPES,) is the likelihood of its image and of the ratios of its delays.
    """

    distance: DistanceLikelihood
    origin: float
    slope: np.ndarray

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.slope > _NEGLIGIBLE * self.slope.max()

    def likelihood(self, log_h0: np.ndarray) -> np.ndarray:
        """(allowed SLOPES, H)."""
        weights = self.slope[self.allowed, None] / self.slope.max()
        found = weights * self.distance.at(self.origin - log_h0, self.allowed)
        return np.where(found > _NEGLIGIBLE, found, 0).astype(np.float32)


@dataclass(frozen=True)
class Grid:
    """Even cells along MEAN, SCATTER and H0, which is flat in its logarithm.

    `mean_prior` is the centre and σ of the Gaussian hyperprior on the mean slope.
    """

    edges: tuple[np.ndarray, ...]
    mean_prior: tuple[float, float]

    @classmethod
    def whole(cls, mean_prior: tuple[float, float]) -> "Grid":
        means = np.clip(mean_prior[0] + _MEAN_REACH * mean_prior[1] * np.r_[-1, 1], *_MEAN_LIMITS)
        return cls(_even([means, (0, _MOST_SCATTER), np.log(H0_LIMITS)]), mean_prior)

    @cached_property
    def populations(self) -> np.ndarray:
        """(means × scatters, SLOPES) masses, none so narrow as to fall between the means."""
        means, scatters = centres(self.edges[MEAN]), centres(self.edges[SCATTER])
        widths = np.hypot(scatters, max(_FINEST, (means[1] - means[0]) / 2))
        scores = (SLOPES - means[:, None, None]) / widths[:, None]
        masses = softmax(-(scores**2) / 2, axis=2).reshape(-1, len(SLOPES))
        return np.where(masses > _NEGLIGIBLE, masses, 0).astype(np.float32)

    def log_likelihood(self, term: Term) -> np.ndarray:
        found = self.populations[:, term.allowed] @ term.likelihood(centres(self.edges[H0]))
        return np.log(found + np.float32(_NEGLIGIBLE)).reshape(_CELLS)

    def fit(self, terms: Sequence[Term]) -> "GridPosterior":
        means, scatters = centres(self.edges[MEAN]), centres(self.edges[SCATTER])
        centre, width = self.mean_prior
        total = np.zeros(_CELLS)
        total -= ((means[:, None, None] - centre) / width) ** 2 / 2
        total -= (scatters[:, None] / SCATTER_SCALE) ** 2 / 2
        for term in terms:
            total += self.log_likelihood(term)
        return GridPosterior(self, total)


@dataclass(frozen=True)
class GridPosterior:
    grid: Grid
    log_density: np.ndarray

    @cached_property
    def masses(self) -> np.ndarray:
        return softmax(self.log_density)

    def marginal(self, axis: int) -> np.ndarray:
        return self.masses.sum(axis=_others(axis))

    def moments(self, axis: int) -> tuple[float, float]:
        mean, std = moments(self.grid.edges[axis], self.marginal(axis))
        return float(mean), float(std)

    def zoomed(self, depth: float) -> Grid:
        """The grid of all that is within `depth` of the peak in ln density, and a cell more."""
        kept, ranges = self.log_density > self.log_density.max() - depth, []
        for axis, edges in enumerate(self.grid.edges):
            cells = np.flatnonzero(kept.any(axis=_others(axis)))
            ranges.append(edges[[max(cells[0] - 1, 0), min(cells[-1] + 2, len(edges) - 1)]])
        return replace(self.grid, edges=_even(ranges))

    def without(self, term: Term) -> "GridPosterior":
        return GridPosterior(self.grid, self.log_density - self.grid.log_likelihood(term))

    def slopes(self) -> np.ndarray:
        """(SLOPES,) the masses of one more lens's slope."""
        return self.masses.sum(axis=H0).ravel() @ self.grid.populations

    def tension(self, term: Term) -> float:
        """How far a lens that is not in this fit lies above it in H0, as a normal score."""
        masses = self.masses.reshape(-1, _CELLS[H0])
        masses = np.where(masses > _NEGLIGIBLE, masses, 0).astype(np.float32)
        joint = (self.grid.populations[:, term.allowed].T @ masses) * term.slope[term.allowed, None]
        shorter = term.distance.shorter(term.origin - centres(self.grid.edges[H0]), term.allowed)
        chance = np.sum(joint * shorter) / (joint.sum() + 1e-300)
        return float(-ndtri(np.clip(chance, 1e-9, 1 - 1e-9)))

    def variance_at_fixed_population(self) -> float:
        """Of ln H0. The rest of its variance is from the slopes' mean and scatter."""
        masses, x = self.masses.reshape(-1, _CELLS[H0]), centres(self.grid.edges[H0])
        offsets = x - (masses @ x / (masses.sum(axis=1) + 1e-300))[:, None]
        return float(np.sum(masses * offsets**2))

    def ridge_step(self) -> float:
        """How far ln H0 moves from one mean slope of the grid to the next."""
        masses = self.masses.sum(axis=SCATTER)
        weights = masses.sum(axis=1) + 1e-300
        steps = np.abs(np.diff(masses @ centres(self.grid.edges[H0]) / weights))
        return float(np.average(steps, weights=np.minimum(weights[1:], weights[:-1])))


def _others(axis: int) -> tuple[int, ...]:
    return tuple(other for other in (MEAN, SCATTER, H0) if other != axis)


def _even(ranges: Sequence) -> tuple[np.ndarray, ...]:
    axes = zip(ranges, _CELLS, strict=True)
    return tuple(np.linspace(low, high, count + 1) for (low, high), count in axes)
