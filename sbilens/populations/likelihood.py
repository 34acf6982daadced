"""Eq. 23 of Park et al. (2022) as a matrix product over cells of one parameter."""

from functools import cached_property

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import (
    Distribution,
    centres,
    estimate_distribution,
    quantiles,
    rebin,
)
from sbilens.populations.draws import SmoothedDraws, blocks, smooth_draws
from sbilens.populations.tilting import covariance

_LEAST_WEIGHT = 1e-100
_LEAST_PRIOR = 1e-3  # of a uniform density, so that gaps inside the prior cannot blow up
_CELLS_PER_SPREAD = 24
_CELL_LIMITS = (128, 4096)
_COARSE_CELLS = 64
_GRID_LIMITS = (16, 10_000)


class Likelihood:
    """The likelihoods of N observations: their posteriors divided by the interim prior (Eq. 24).

    Each tail of the prior is pooled into one cell before dividing. The ratio there is then
    bounded and well measured, and the likelihood stays normalised.

    Attributes:
        edges: (K + 1,) cells that span the support.
        window: The evenly spaced cells among them that hold the posteriors.
        window_edges: The edges of those.
        masses: (N, cells of the window).
        prior: The interim prior.
        draws: The draws behind `masses`, unless they came from densities.
    """

    def __init__(
        self, edges: np.ndarray, posteriors: np.ndarray | SmoothedDraws, prior: Distribution
    ) -> None:
        self.draws = posteriors if isinstance(posteriors, SmoothedDraws) else None
        self.masses = posteriors.masses if isinstance(posteriors, SmoothedDraws) else posteriors
        self.prior = prior
        self.step = float(edges[1] - edges[0])
        coarse = np.linspace(prior.edges[0], prior.edges[-1], _COARSE_CELLS + 1)
        below, above = coarse[coarse < edges[0] - self.step], coarse[coarse > edges[-1] + self.step]
        self.edges = np.concatenate([below, edges, above])
        self.window_edges = edges
        self.window = slice(len(below), len(below) + len(edges) - 1)

        cells = len(self.edges) - 1
        first, last = np.searchsorted(centres(self.edges), prior.trusted_range)
        self._starts = np.unique(np.clip([0, *range(max(first, 1), last + 1)], 0, cells - 1))
        self._pooled_edges = self.edges[[*self._starts, cells]]
        uniform = np.diff(self.edges) / np.ptp(self.edges)
        floor = np.minimum(_LEAST_PRIOR * self._pool(uniform), prior.tail_mass / 2)
        self._pooled_prior = np.maximum(prior.rebinned(self._pooled_edges), floor)
        self._pool_of = np.searchsorted(self._starts, np.arange(cells), "right")[self.window] - 1

    def weights(self, populations: np.ndarray) -> np.ndarray:
        """Populations (..., K) divided by the prior, in the cells of the window."""
        return self._pooled_weights(populations)[..., self._pool_of]

    def terms(self, populations: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each observation's factor (N, H) in Eq. 23, for populations (H, K)."""
        return self.masses[rows] @ self.weights(populations).T

    def log_likelihood(self, populations: np.ndarray) -> np.ndarray:
        """The log of Eq. 23's product (H,), for populations (H, K)."""
        weights = self._pooled_weights(populations)[:, self._pool_of[0] : self._pool_of[-1] + 1]
        return np.sum(
            [
                np.log(self._pooled_masses[rows] @ weights.T).sum(axis=0)
                for rows in blocks(len(self.masses), len(weights))
            ],
            axis=0,
        )

    def count_beyond_reach(self, population: np.ndarray) -> int:
        """The rows so far from a population (K,) that they have lost all say in it."""
        return int(np.sum(self.terms(population[None]) < 2 * _LEAST_WEIGHT))

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The median and robust width of all the posteriors together."""
        stacked = self.masses.mean(axis=0, dtype=float)
        lower, median, upper = quantiles(self.window_edges, stacked, [0.16, 0.5, 0.84]).tolist()
        return median, (upper - lower) / 2

    def errors(self, populations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors of ln L at populations (H, K), to first order.

        Returns each row's covariance (N, H, H) from its finite draws, and the independent 1σ
        modes (H, R) from estimating the prior.
        """
        count, size = len(self.masses), len(populations)
        covariances, response = np.zeros((count, size, size)), np.zeros((size, len(self._pool_of)))
        if self.draws is None and self.prior.errors is None:
            return covariances, np.zeros((size, 0))
        weights, terms = self.weights(populations), self.terms(populations)
        for rows in blocks(count, 2 * weights.size):
            # How ln L answers to a change in the log of a posterior's mass in each cell.
            influence = weights / terms[rows, :, None] - 1
            if self.draws is not None:
                influence = self.draws.smoothed(influence, rows)
                _, spread = covariance(self.masses[rows], influence, influence)
                covariances[rows] = spread / self.draws.distinct[rows, None, None]
            response += np.sum(self.masses[rows, None] * influence, axis=0)
        if self.prior.errors is None:
            return covariances, np.zeros((size, 0))
        modes = rebin(self.prior.edges, self.prior.errors, self._pooled_edges)
        return covariances, response @ (modes / self._pooled_prior[:, None])[self._pool_of]

    @cached_property
    def _pooled_masses(self) -> np.ndarray:
        starts = np.flatnonzero(np.diff(self._pool_of, prepend=-1))
        return np.add.reduceat(self.masses, starts, axis=1).astype(float, copy=False)

    def _pool(self, masses: np.ndarray) -> np.ndarray:
        return np.add.reduceat(masses, self._starts, axis=-1)

    def _pooled_weights(self, populations: np.ndarray) -> np.ndarray:
        return self._pool(populations) / self._pooled_prior + _LEAST_WEIGHT


def build_likelihood(
    posteriors: Posteriors, column: int, rows: np.ndarray, *, zoom: bool
) -> Likelihood:
    """The likelihood of one parameter for the rows of a mask, from densities where there are any.

    With `zoom`, draws go into cells fitted to their spread, which resolves a narrow population.
    Without it, the cells depend on the prior alone, so that no row affects another.
    """
    prior = interim_prior(posteriors, column)
    low, high = prior.support
    if posteriors.density is not None:
        edges = _grid_edges(posteriors)
        inside = np.flatnonzero((edges[1:] > low) & (edges[:-1] < high))
        masses = posteriors.density[rows, inside[0] : inside[-1] + 1]
        # A posterior wholly beyond an edge still says on which side it lies.
        beyond = np.flatnonzero(~masses.any(axis=1))
        peaks = posteriors.density[np.flatnonzero(rows)[beyond]].argmax(axis=1)
        masses[beyond, np.where(peaks < inside[0], 0, -1)] = 1
        masses /= masses.sum(axis=1, keepdims=True)
        return Likelihood(edges[inside[0] : inside[-1] + 2], masses, prior)

    draws = posteriors.samples[:, :, column]
    draws = draws if rows.all() else draws[rows]
    cells = 512
    if zoom:
        least, most = float(draws.min()), float(draws.max())
        if most <= low or least >= high or least == most:
            raise ValueError(
                f"`samples` spans {least:.4g} to {most:.4g}, and its prior {low:.4g} to "
                f"{high:.4g}. Give posterior draws, and the prior they were made with."
            )
        spread = _spread(draws) or most - least
        # Past both the prior's samples and the draws may lie a hard bound.
        low = max(low, min(least, prior.edges[0]), least - spread)
        high = min(high, max(most, prior.edges[-1]), most + spread)
        cells = int(np.clip(_CELLS_PER_SPREAD * (high - low) / spread, *_CELL_LIMITS))
    edges = np.linspace(low, high, cells + 1)
    return Likelihood(edges, smooth_draws(draws, edges, prior.log_masses(edges)), prior)


def _spread(draws: np.ndarray) -> float:
    """The width of (N, S) draws taken together, whatever their order and a few wild rows."""
    parts = [draws[rows] for rows in blocks(*draws.shape)]
    means = np.concatenate([part.mean(axis=1) for part in parts])
    widths = np.concatenate([part.std(axis=1) for part in parts])
    return float(np.hypot(np.ptp(np.percentile(means, [16, 84])) / 2, np.median(widths)))


def prior_name(posteriors: Posteriors) -> str:
    """The array to divide by. The model's own average posterior is its real prior."""
    for name in ("marginal_density", "marginal_samples", "prior_samples"):
        if getattr(posteriors, name) is not None:
            return name
    raise ValueError(
        "has neither `prior_samples` nor `marginal_samples`, so the prior cannot be divided out. "
        "Add `prior_samples`, of shape (M, parameters): a few thousand draws from the prior "
        "that the posteriors were made with."
    )


def interim_prior(posteriors: Posteriors, column: int) -> Distribution:
    name = prior_name(posteriors)
    values = getattr(posteriors, name)
    if name == "marginal_density":
        if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            raise ValueError("`marginal_density` is negative, NaN or all 0. Give a density.")
        return Distribution.from_cells(_grid_edges(posteriors), values.astype(float))
    stated = posteriors.config.get("bounds")
    low, high = (stated and stated[column]) or (None, None)
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if posteriors.density is not None:
        edges = _grid_edges(posteriors)
        low, high = max(low, edges[0]), min(high, edges[-1])
        if low > values[:, column].max() or high < values[:, column].min():
            raise ValueError(f"`grid` lies wholly outside `{name}`. Give both in the same units.")
    return estimate_distribution(values[:, column], name, (low, high))


def _grid_edges(posteriors: Posteriors) -> np.ndarray:
    grid = np.asarray(posteriors.grid, dtype=float)
    fewest, most = _GRID_LIMITS
    step = np.diff(grid).mean() if grid.ndim == 1 and fewest <= len(grid) <= most else 0
    even = step > 0 and np.allclose(np.diff(grid), step, rtol=0.01, atol=0)
    if not even or len(posteriors.parameters) > 1:
        raise ValueError(
            f"`grid` must be {fewest} to {most:,} evenly spaced, increasing values of a single "
            "parameter. Mend it, or leave out `grid` and the densities to use the draws."
        )
    return np.linspace(grid[0] - step / 2, grid[-1] + step / 2, len(grid) + 1)
