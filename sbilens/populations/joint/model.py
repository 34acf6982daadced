"""The posterior density of a Gaussian population's mean and covariance, with its gradient."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sbilens.populations.joint.likelihoods import Measurements
from sbilens.populations.joint.selection import FoundShare

MEAN_SCALE, SCATTER_SCALE, LKJ_SHAPE = 2.0, 1.5, 2.0
"""The hyperpriors: Gaussian on means and trends and half-Gaussian on σ, in units of the interim
prior's σ; and that of Lewandowski, Kurowicka and Joe (2009) on the correlations."""


class JointGaussians(NamedTuple):
    """K populations: the `coefficients` (K, T, D) of the mean, and covariance = root rootᵀ."""

    coefficients: np.ndarray
    root: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.mT


@dataclass(frozen=True)
class JointModel:
    """Over points (K, H) that hold the coefficients, then D scatters, then the correlations.

    A scatter is `knee` × sinh of its entry, so linear near 0 and logarithmic far from it. It may be
    negative, which makes σ = 0 an ordinary point. Each row of the correlations' Cholesky factor is
    a unit vector along (sinh of its entries, 1).

    Attributes:
        centre, scale: (D,) the interim prior's mean and σ.
        knee: (D,) about the least σ that the data could tell from 0.
        widths: One factor on all the errors, or (K,) of them.
    """

    data: Measurements
    centre: np.ndarray
    scale: np.ndarray
    knee: np.ndarray
    widths: np.ndarray
    selection: FoundShare | None = None

    def start(self) -> np.ndarray:
        size, terms = len(self.scale), self.data.design.shape[1]
        pairs = size * (size - 1) // 2
        return np.concatenate(
            [np.zeros(terms * size), np.arcsinh(0.7 / self.knee), np.zeros(pairs)]
        )

    def populations(self, points: np.ndarray) -> JointGaussians:
        coefficients, scatters, entries = self._split(points)
        rows = self._rows(entries)
        rows /= np.linalg.norm(rows, axis=2, keepdims=True)
        return JointGaussians(coefficients, (self.knee * np.sinh(scatters))[..., None] * rows)

    def folded(self, points: np.ndarray) -> np.ndarray:
        """The same populations, with no negative scatter."""
        coefficients, scatters, entries = self._split(points)
        row, column = self._pairs
        signs = np.sign(scatters[:, row] * scatters[:, column])
        return np.hstack([coefficients.reshape(len(points), -1), np.abs(scatters), signs * entries])

    def log_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior (K,) and its gradient (K, H)."""
        coefficients, scatters, entries = self._split(points)
        found, size = self.populations(points), len(self.scale)
        value, by_mean, by_covariance = self._log_likelihood(found)
        by_root = 2 * by_covariance @ found.root
        if self.selection is not None:
            own, own_by_mean, own_by_root = self.selection.log_total(*found)
            value, by_mean, by_root = value - own, by_mean - own_by_mean, by_root - own_by_root

        offsets = coefficients.copy()
        offsets[:, 0] -= self.centre
        pulls = offsets / (MEAN_SCALE * self.scale) ** 2
        sigma, rows = self.knee * np.sinh(scatters), self._rows(entries)
        lengths, freedom = np.linalg.norm(rows, axis=2, keepdims=True), size - 1 + 2 * LKJ_SHAPE
        units, sigma_pulls = rows / lengths, sigma / (SCATTER_SCALE * self.scale) ** 2
        value = value - np.sum(offsets * pulls, axis=(1, 2)) / 2 - np.vecdot(sigma, sigma_pulls) / 2
        value += np.log(np.cosh(np.hstack([scatters, entries]))).sum(axis=1)
        value -= freedom * np.log(lengths).sum(axis=(1, 2))

        along = np.vecdot(by_root, units)
        by_rows = (
            sigma[..., None] * (by_root - along[..., None] * units) - freedom * units
        ) / lengths
        gradient = [
            (by_mean - pulls).reshape(len(points), -1),
            (along - sigma_pulls) * self.knee * np.cosh(scatters) + np.tanh(scatters),
            by_rows[:, *self._pairs] * np.cosh(entries) + np.tanh(entries),
        ]
        return value, np.hstack(gradient)

    def _log_likelihood(self, found: JointGaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ ln N(peak; mean, errors + covariance), and its slopes with the last two."""
        from sbilens.populations.joint.kernel import log_likelihood  # only joint fits load numba

        widths = np.full(len(found.root), self.widths, float)
        coefficients, (peaks, errors, powers, design) = (
            found.coefficients.copy(),
            self.data.by_object,
        )
        return log_likelihood(peaks, errors, powers, design, coefficients, found.covariance, widths)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(len(self.scale), -1)

    def _split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, terms = len(self.scale), self.data.design.shape[1]
        coefficients, scatters, entries = np.split(points, [terms * size, (terms + 1) * size], 1)
        return coefficients.reshape(-1, terms, size), scatters, entries

    def _rows(self, entries: np.ndarray) -> np.ndarray:
        rows = np.tile(np.eye(len(self.scale)), (len(entries), 1, 1))
        row, column = self._pairs
        rows[:, row, column] = np.sinh(entries)
        return rows
