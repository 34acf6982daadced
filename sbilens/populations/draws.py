"""Posterior draws as smooth masses in even cells, and the Monte Carlo noise left in them.

Eq. 23 over raw draws is noisy wherever the population is narrower than the posteriors, since few
draws fall inside it, and the noise has peaks that pass for narrow populations. A posterior is
smooth on that scale, so each is smoothed by a kernel whose bias cancels to second order.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from sbilens.populations.distributions import centres, moments, quantiles

_BLOCK_VALUES = 2**19


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` rows of `width` values each, small enough to stay in the cache."""
    rows = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + rows) for start in range(0, count, rows))


@dataclass(frozen=True)
class SmoothedDraws:
    """N posteriors in K even cells.

    Attributes:
        masses: (N, K), each row summing to 1.
        bandwidths: (N,) kernel widths, in cells.
        distinct: (N,) effective numbers of distinct draws.
    """

    masses: np.ndarray
    bandwidths: np.ndarray
    distinct: np.ndarray

    def variance(self, weights: np.ndarray, scales: np.ndarray) -> float:
        """The Monte Carlo variance of Σ_i Σ_j scales[i, j] × (masses[i] · weights[j]).

        With one set of weights (1, K), and as scales (N, 1) the inverse of each row's product,
        this is the variance of ln L.
        """
        spectra = dct(weights)
        total = 0.0
        for rows in blocks(*self.masses.shape):
            kernel = _kernel(self.bandwidths[rows], self.masses.shape[1])
            felt = idct(scales[rows] @ spectra * kernel * (2 - kernel))
            felt -= np.sum(self.masses[rows] * felt, axis=1, keepdims=True)
            relative = np.sum(self.masses[rows] * felt**2, axis=1) / self.distinct[rows]
            total += np.log1p(relative).sum()
        return total


def smooth_draws(draws: np.ndarray, edges: np.ndarray) -> SmoothedDraws:
    """Smooth finite draws (N, S) into even cells. Draws beyond the edges are dropped."""
    masses = np.empty((len(draws), len(edges) - 1), dtype=np.float32)
    bandwidths, distinct = np.empty((2, len(draws)))
    for rows in blocks(len(draws), max(draws.shape[1], len(edges))):
        distinct[rows] = _count_distinct(draws[rows])
        masses[rows], bandwidths[rows] = _smooth(_histograms(draws[rows], edges), distinct[rows])
    return SmoothedDraws(masses, bandwidths, distinct)


def _count_distinct(draws: np.ndarray) -> np.ndarray:
    """S² / Σ multiplicity²: repeating a draw, as count matching does, adds nothing."""
    count, size = draws.shape
    ordered = np.sort(draws, axis=1)
    first = np.ones(draws.shape, dtype=bool)
    first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(first)
    repeats = np.diff(starts, append=draws.size)
    return size**2 / np.add.reduceat(repeats**2, np.searchsorted(starts, np.arange(count) * size))


def _histograms(draws: np.ndarray, edges: np.ndarray) -> np.ndarray:
    size = len(edges) - 1
    position = (draws - edges[0]) * (size / (edges[-1] - edges[0])) + 1
    cells = np.clip(position, 0, size + 1, out=position).astype(np.intp)
    cells += np.arange(len(draws))[:, None] * (size + 2)
    counts = np.bincount(cells.ravel(), minlength=len(draws) * (size + 2)).reshape(len(draws), -1)
    inside = counts[:, 1:-1]
    # A posterior wholly beyond an edge still says on which side it lies.
    beyond = ~inside.any(axis=1)
    inside[beyond, 0], inside[beyond, -1] = counts[beyond, 0], counts[beyond, -1]
    return inside / inside.sum(axis=1, keepdims=True)


def _smooth(histograms: np.ndarray, distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel estimate of Jones, Linton and Nielsen (1995), and its bandwidths."""
    edges = np.arange(histograms.shape[1] + 1.0)
    mean, std = moments(edges, histograms)
    lower, upper = quantiles(edges, histograms, [0.25, 0.75])
    bandwidths = 0.8 * np.minimum(std, (upper - lower) / 1.349) * distinct ** (-1 / 7)
    kernel = _kernel(bandwidths, histograms.shape[1])
    pilot = np.maximum(idct(dct(histograms) * kernel), 1e-15)
    smooth = pilot * np.maximum(idct(dct(histograms / pilot) * kernel), 0)
    smooth /= smooth.sum(axis=1, keepdims=True)
    # One more draw, spread wide, stands for the tails that no draw reached.
    width = 1.5 * np.maximum(std, 0.3)
    unseen = np.exp(-np.minimum(((centres(edges) - mean[:, None]) / width[:, None]) ** 2 / 2, 60))
    smooth += unseen / (unseen.sum(axis=1) * distinct)[:, None]
    return smooth / smooth.sum(axis=1, keepdims=True), bandwidths


def _kernel(bandwidths: np.ndarray, size: int) -> np.ndarray:
    """The cosine spectra (N, size) of discrete Gaussians, which reflect at the edges."""
    decay = 1 - np.cos(np.pi * np.arange(size) / size)
    return np.exp(-np.minimum(bandwidths[:, None] ** 2 * decay, 60))
