"""Posterior draws as smooth masses in even cells, and the Monte Carlo noise left in them.

Eq. 23 over raw draws is noisy wherever the population is narrower than the posteriors, since few
draws fall inside it. The noise has peaks that pass for narrow populations, and gaps that rule out
true ones. A likelihood is smooth on that scale, so each posterior is fitted as the prior times the
exponential of a spline. Where that fits badly, as with two modes, a kernel corrects it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sbilens.calibration.blocks import blocks
from sbilens.populations.distributions import blurred, moments, quantiles
from sbilens.populations.tilting import covariance, tilt

_KNOTS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])  # in standard deviations of a posterior
_BEND = 0.6  # the expected change at a knot, in a coefficient that is -1/2 for a Gaussian
_REACH = 8.0
_TEST_BINS, _MAX_CHI_SQUARED = 20, 30.0
_FEATURES = 2 + len(_KNOTS)


@dataclass(frozen=True)
class SmoothedDraws:
    """N posteriors in K even cells.

    Attributes:
        masses: (N, K), each row summing to 1.
        distinct: (N,) effective numbers of distinct draws.
        hessians: (N, B, B) of each spline's fit; NaN where the spline did not do.
    """

    masses: np.ndarray
    distinct: np.ndarray
    hessians: np.ndarray

    def smoothed(self, functions: np.ndarray, rows: slice) -> np.ndarray:
        """The part of centred functions (rows, H, K) that each row's spline can follow."""
        masses, hessians = self.masses[rows].astype(float), self.hessians[rows]
        spline = np.isfinite(hessians[:, 0, 0])
        features = _features(_standard_scores(masses[spline]))
        means, response = covariance(masses[spline], features, functions[spline])
        coefficients = np.linalg.solve(hessians[spline], response)
        smoothed = functions.copy()
        smoothed[spline] = coefficients.mT @ (features - means[:, :, None])
        return smoothed

    def error_modes(self, rows: np.ndarray) -> np.ndarray:
        """The independent 1σ errors (rows, B, K) of the masses, within the spline's freedom."""
        masses = self.masses[rows].astype(float)
        features = _features(_standard_scores(masses))
        means, spread = covariance(masses, features, features)
        root = np.linalg.cholesky(spread + 1e-6 * np.eye(_FEATURES))
        modes = np.linalg.inv(root) @ (features - means[:, :, None])
        return modes * (masses / np.sqrt(self.distinct[rows, None]))[:, None]


def smooth_draws(
    draws: np.ndarray, edges: np.ndarray, log_prior: Callable[[slice], np.ndarray]
) -> SmoothedDraws:
    """Smooth finite draws (N, S) into K even cells. Draws beyond the edges are dropped.

    `log_prior` gives the log masses (rows or 1, K) that the fits of some rows start from.
    """
    masses = np.empty((len(draws), len(edges) - 1), dtype=np.float32)
    distinct, hessians = np.empty(len(draws)), np.empty((len(draws), _FEATURES, _FEATURES))
    for rows in blocks(len(draws), max(draws.shape[1], _FEATURES * len(edges))):
        ordered = np.empty(draws[rows].shape, dtype=np.float32)  # which sorts twice as fast
        np.subtract(draws[rows], edges[0], out=ordered)
        ordered.sort(axis=1)
        distinct[rows] = count_distinct(ordered)
        histograms = _histograms(ordered, (edges - edges[0]).astype(np.float32))
        masses[rows], hessians[rows] = _smooth(histograms, distinct[rows], log_prior(rows))
    return SmoothedDraws(masses, distinct, hessians)


def count_distinct(ordered: np.ndarray) -> np.ndarray:
    """S² / Σ multiplicity², of sorted rows: a repeated draw, as in count matching, adds nothing."""
    count, size = ordered.shape
    repeated = np.zeros(ordered.shape, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeated[:, 1:])
    places = np.flatnonzero(repeated)
    starts = np.flatnonzero(np.diff(places, prepend=-1) > 1)
    repeats = np.diff(starts, append=len(places))
    return size**2 / (size + np.bincount(places[starts] // size, repeats * (repeats + 1), count))


def _histograms(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    below = np.array([row.searchsorted(edges) for row in ordered])
    counts = np.diff(below)
    # A posterior wholly beyond an edge still says on which side it lies.
    beyond = ~counts.any(axis=1)
    counts[beyond, 0], counts[beyond, -1] = below[beyond, 0], ordered.shape[1] - below[beyond, -1]
    return _normalised(counts)


def _standard_scores(masses: np.ndarray) -> np.ndarray:
    edges = np.arange(masses.shape[1] + 1.0)
    mean, std = moments(edges, masses)
    return (edges[1:] - 0.5 - mean[:, None]) / np.maximum(std, 0.5)[:, None]


def _features(scores: np.ndarray) -> np.ndarray:
    """A quadratic spline's basis (N, B, K): the parabola, then a change of curvature per knot."""
    z = np.clip(scores, -_REACH, _REACH)[:, None]
    past = z - _KNOTS[:, None]
    return np.concatenate([z, z**2, past * np.abs(past) / 2], axis=1)


def _smooth(
    histograms: np.ndarray, distinct: np.ndarray, log_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scores = _standard_scores(histograms)
    features = _features(scores)
    reached = np.abs(scores) < _REACH
    within = _normalised(histograms * reached)
    bends = np.array([1e-3, 1e-3, *np.full(len(_KNOTS), _BEND**-2)])
    masses, hessians = tilt(
        np.where(reached, log_prior - scores**2 / 2, -np.inf),
        features,
        (features @ within[:, :, None])[:, :, 0],
        ridge=bends / distinct[:, None],
        tolerance=1e-7,
    )
    bad = distinct * _misfit(masses, histograms) > _MAX_CHI_SQUARED
    prior = np.broadcast_to(np.exp(log_prior), masses.shape)
    masses[bad] = _kernel_estimate(histograms[bad], distinct[bad], prior[bad])
    hessians[bad] = np.nan
    # One more draw, spread wide, stands for the tails that no draw reached.
    unseen = _normalised(np.sqrt(masses * prior))
    return _normalised(masses + unseen / distinct[:, None]), hessians


def _misfit(masses: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    """χ² per draw (N,), over bins of equal fitted mass."""
    below = np.cumsum(masses, axis=1) - masses / 2  # to each cell's middle, so no sign is favoured
    bins = np.minimum(below * _TEST_BINS, _TEST_BINS - 1).astype(np.intp)
    bins += np.arange(len(bins))[:, None] * _TEST_BINS
    fitted, found = (
        np.bincount(bins.ravel(), values.ravel(), len(bins) * _TEST_BINS).reshape(len(bins), -1)
        for values in (masses, histograms)
    )
    return np.sum((fitted - found) ** 2 / (fitted + 1e-3), axis=1)


def _kernel_estimate(histograms: np.ndarray, distinct: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Correct the prior by ratios of smoothed masses; repeats cancel the kernel's own width."""
    size = histograms.shape[1]
    deciles = quantiles(np.arange(size + 1.0), histograms, [tenth / 10 for tenth in range(1, 10)])
    width = np.diff(deciles, axis=0).min(axis=0) / 0.253  # of the sharpest mode, as a Gaussian σ
    bandwidths = 0.8 * width * distinct ** (-1 / 7)
    seen, masses = np.maximum(blurred(histograms, bandwidths), 0), prior
    for _ in range(3):
        masses = masses * seen / np.maximum(blurred(masses, bandwidths), 1e-13)
    return _normalised(masses)


def _normalised(masses: np.ndarray) -> np.ndarray:
    return masses / masses.sum(axis=1, keepdims=True)
