"""Eq. 23 of Park et al. (2022), as a matrix product over cells of one parameter:

L(population) = Π_i ∫ posterior_i(θ) / prior_i(θ) × population(θ) dθ.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from sbilens.calibration.blocks import blocks
from sbilens.populations.cells import Cells
from sbilens.populations.distributions import centres, quantiles, rebin
from sbilens.populations.families import bounded_masses
from sbilens.populations.tilting import covariance

_LEAST_MASS = 1e-100
_LEAST_PRIOR = 1e-3  # of a uniform density, so that gaps inside the prior cannot blow up
_COARSE_CELLS = 64
_MOST_POWER = 4.0
_LEAST_LEARNT = 0.05


class CellLikelihood:
    """The likelihoods of N observations: their posteriors over their interim priors (Eq. 24).

    Attributes:
        cells: The posteriors.
        edges: (K + 1,) their cells, and coarser ones beyond that span the rest of the support.
        trusted: (2, N) the range that each row's prior covers well.
        powers: (N,) of each factor in Eq. 23, which are 1 until `balance` sets them.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        low, high = cells.prior.overall.edges[[0, -1]]
        coarse = np.linspace(low, high, _COARSE_CELLS + 1)
        below = coarse[coarse < cells.edges[0] - cells.step]
        above = coarse[coarse > cells.edges[-1] + cells.step]
        self.edges = np.concatenate([below, cells.edges, above])
        self._padding = len(below), len(above)
        self._window = slice(len(below), len(below) + len(cells.edges) - 1)

        self.powers = np.ones(len(cells.masses))
        self.trusted = np.empty((2, len(cells.masses)))
        for rows in self._blocks():
            self.trusted[:, rows] = cells.prior.of(rows).trusted_range
        # Cells that are in the same tail of every row's prior have one ratio, and are summed.
        first, last = np.searchsorted(centres(self.edges), [self.trusted.min(), self.trusted.max()])
        self._starts = np.unique(np.clip([0, *range(first, last + 1)], 0, len(self.edges) - 2))
        self._ratios = np.empty((len(cells.masses), len(self._starts)))
        for rows in self._blocks():
            self._ratios[rows] = self._ratios_of(cells.masses[rows], rows)

    def populations(self, points: np.ndarray, xi: float | None = None) -> np.ndarray:
        """The masses (H, K) of the populations with these (H, axes) μ, σ and any ξ, or `xi`."""
        # Below half a cell, the cells would pull μ towards their centres.
        points = points.copy() if xi is None else np.insert(points, 2, xi, axis=1)
        points[:, 1] = np.maximum(points[:, 1], self.cells.step / 2)
        return bounded_masses(self.edges, points)

    def log_likelihood(self, populations: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The log of Eq. 23 (H,) for populations (H, K), over all rows or those of a mask."""
        masses, total = self._summed(populations), np.zeros(len(populations))
        ratios, powers = self._ratios, self.powers
        if rows is not None and not rows.all():
            ratios, powers = ratios[rows], np.ones(rows.sum())
        for block in blocks(len(ratios), len(masses)):
            total += powers[block] @ np.log(ratios[block] @ masses.T)
        return total

    def terms(self, populations: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each observation's factor (N, H) in Eq. 23."""
        return self._ratios[rows] @ self._summed(populations).T

    def balance(self, groups: np.ndarray, point: np.ndarray, step: float) -> None:
        """Give each of `groups` (N,) a say in μ by its size, not by how well it is measured.

        μ is then the plain mean over the rows, even if the groups' own means differ. Their
        information is the curvature of ln L at `point`, over a `step` in μ. Powers that average 1
        keep the width of the posterior equal to the scatter of its peak.
        """
        points = point + np.outer([-step, 0, step], np.eye(len(point))[0])
        curvature = np.log(self.terms(self.populations(points))) @ [-1, 2, -1]
        if curvature.mean() > 0:
            information = (np.bincount(groups, curvature) / np.bincount(groups))[groups]
            powers = 1 / np.clip(information / curvature.mean(), 1 / _MOST_POWER, _MOST_POWER)
            self.powers = powers / powers.mean()

    def count_beyond_reach(self, population: np.ndarray) -> int:
        """The rows so far from a population (K,) that they have lost all say in it."""
        terms = self.terms(np.stack([population, np.zeros_like(population)]))
        return int(np.sum(terms[:, 0] < 2 * terms[:, 1]))

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The median and robust width of all the posteriors together."""
        stacked = self.cells.masses.mean(axis=0, dtype=float)
        lower, median, upper = quantiles(self.cells.edges, stacked, [0.16, 0.5, 0.84]).tolist()
        return median, (upper - lower) / 2

    def response(self, populations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """How ln L changes (E, H) when the posteriors' means move by each of `shifts` (E, N).

        A prior holds a posterior back, so its likelihood has moved further, by 1 / `_learnt`.
        Moving a likelihood up is the same as moving the population down. `powers` are left out.
        """
        step = self.cells.step / 2
        down, up = (rebin(self.edges + move, populations, self.edges) for move in (-step, step))
        both, total = np.maximum([*down, *up], 0), np.zeros((len(shifts), len(populations)))
        for rows in self._blocks():
            lower, higher = np.split(np.log(self.terms(both, rows)), 2, axis=1)
            total += shifts[:, rows] / self._learnt(rows) @ (lower - higher) / (2 * step)
        return total

    def errors(self, populations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors of ln L at populations (H, K), to first order.

        Returns each row's covariance (N, H, H) from its finite draws, and the independent 1σ
        modes (H, R) from estimating the priors.
        """
        masses, draws, prior = self.cells.masses, self.cells.draws, self.cells.prior
        size = len(populations)
        covariances, modes = np.zeros((len(masses), size, size)), None
        for rows in self._blocks(8):
            prior_errors = prior.error_modes(rows, self.edges)
            if draws is None and prior_errors is None:
                break
            # How ln L answers to a change in the log of a posterior's mass in each cell.
            weights = self._over_prior(populations[None] + _LEAST_MASS, rows)[..., self._window]
            influence = weights / self.terms(populations, rows)[:, :, None] - 1
            influence *= self.powers[rows, None, None]
            if draws is not None:
                influence = draws.smoothed(influence, rows)
                _, spread = covariance(masses[rows], influence, influence)
                covariances[rows] = spread / draws.distinct[rows, None, None]
            if prior_errors is not None:
                relative = self._over_prior(prior_errors, rows)[..., self._window]
                if modes is None:
                    modes = np.zeros((len(prior.masses), size, relative.shape[1]))
                np.add.at(modes, prior.of_row[rows], (masses[rows, None] * influence) @ relative.mT)
        if modes is None:
            return covariances, np.zeros((size, 0))
        return covariances, modes.swapaxes(0, 1).reshape(size, -1)

    def _learnt(self, rows: slice) -> np.ndarray:
        """1 − posterior variance / prior variance, on the scale on which the prior is Gaussian.

        On its own scale a skewed prior can be narrower than a posterior that lies in its tail.
        """
        prior = self.cells.prior.of(rows).rebinned(self.edges)
        below = (np.cumsum(prior, axis=1) - prior / 2)[:, self._window]
        scores, masses = ndtri(np.clip(below, 1e-7, 1 - 1e-7)), self.cells.masses[rows]
        variance = np.vecdot(masses, scores**2) - np.vecdot(masses, scores) ** 2
        return np.maximum(1 - variance, _LEAST_LEARNT)

    def _blocks(self, depth: int = 4) -> Iterator[slice]:
        return blocks(len(self.cells.masses), depth * len(self.edges))

    def _summed(self, populations: np.ndarray) -> np.ndarray:
        return np.add.reduceat(populations + _LEAST_MASS, self._starts, axis=-1)

    def _ratios_of(self, masses: np.ndarray, rows: slice) -> np.ndarray:
        padded = np.pad(masses, ((0, 0), self._padding))
        return self._over_prior(padded[:, None], rows)[:, 0, self._starts]

    def _over_prior(self, masses: np.ndarray, rows: slice) -> np.ndarray:
        """Masses (rows or 1, H, K) divided by those rows' priors.

        Each tail of a prior is pooled into one cell before dividing. The ratio there is then
        bounded and well measured, and the likelihood stays normalised.
        """
        prior, x = self.cells.prior.of(rows), centres(self.edges)
        low, high = prior.trusted_range[:, :, None, None]

        def pooled(values: np.ndarray) -> np.ndarray:
            for tail in (x < low, x >= high):
                values = np.where(tail, np.vecdot(values, tail.astype(float))[..., None], values)
            return values

        uniform = pooled(np.diff(self.edges) / np.ptp(self.edges))
        floor = np.minimum(_LEAST_PRIOR * uniform, prior.tail_mass / 2)
        return pooled(masses) / np.maximum(pooled(prior.rebinned(self.edges)[:, None]), floor)
