"""The posteriors of one parameter as masses in even cells, from their densities or their draws."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d

from sbilens.calibration.blocks import blocks
from sbilens.data.chains import independent_draws
from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import centres, moments
from sbilens.populations.draws import SmoothedDraws, smooth_draws
from sbilens.populations.priors import InterimPrior, grid_edges, interim_prior

_CELLS_PER_SPREAD = 24
_CELL_LIMITS = (128, 4096)


@dataclass(frozen=True)
class Cells:
    """N posteriors and their interim prior.

    Attributes:
        edges: (K + 1,), evenly spaced.
        masses: (N, K), each row summing to 1.
        draws: The draws behind `masses`, unless they came from densities.
    """

    edges: np.ndarray
    masses: np.ndarray
    prior: InterimPrior
    draws: SmoothedDraws | None = None

    @property
    def step(self) -> float:
        return float(self.edges[1] - self.edges[0])

    def nudged(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' masses, and their change when the posterior's mean moves by one unit.

        They are tilted by exp(slope × θ). For a Gaussian that is a shift, and unlike a shift it
        leaves the prior's hard edges in place.
        """
        # A posterior within one cell needs a little width to be moved at all.
        masses = convolve1d(self.masses[rows].astype(float), [0.01, 0.98, 0.01])
        mean, std = moments(self.edges, masses)
        return masses, masses * (centres(self.edges) - mean[:, None]) / std[:, None] ** 2


def in_cells(posteriors: Posteriors, column: int, rows: np.ndarray, *, zoom: bool) -> Cells:
    """One parameter for the rows of a mask, from densities where there are any.

    With `zoom`, draws go into cells fitted to their spread, which resolves a narrow population.
    Without it, the cells depend on the prior alone.
    """
    prior = interim_prior(posteriors, column, rows)
    low, high = prior.overall.support
    if posteriors.density is not None:
        edges = grid_edges(posteriors)
        inside = np.flatnonzero((edges[1:] > low) & (edges[:-1] < high))
        masses = posteriors.density[rows, inside[0] : inside[-1] + 1]
        # A posterior wholly beyond an edge still says on which side it lies.
        beyond = np.flatnonzero(~masses.any(axis=1))
        peaks = posteriors.density[np.flatnonzero(rows)[beyond]].argmax(axis=1)
        masses[beyond, np.where(peaks < inside[0], 0, -1)] = 1
        masses /= masses.sum(axis=1, keepdims=True)
        return Cells(edges[inside[0] : inside[-1] + 2], masses, prior)

    samples = posteriors.samples if rows.all() else posteriors.samples[rows]
    draws = independent_draws(samples[:, :, column : column + 1])[:, :, 0]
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
        low = max(low, min(least, prior.overall.edges[0]), least - spread)
        high = min(high, max(most, prior.overall.edges[-1]), most + spread)
        cells = int(np.clip(_CELLS_PER_SPREAD * (high - low) / spread, *_CELL_LIMITS))
    edges = np.linspace(low, high, cells + 1)
    smoothed = smooth_draws(draws, edges, lambda rows: prior.of(rows).log_masses(edges))
    return Cells(edges, smoothed.masses, prior, smoothed)


def _spread(draws: np.ndarray) -> float:
    """The width of (N, S) draws taken together, whatever their order and a few wild rows."""
    parts = [draws[rows] for rows in blocks(*draws.shape)]
    means = np.concatenate([part.mean(axis=1) for part in parts])
    widths = np.concatenate([part.std(axis=1) for part in parts])
    return float(np.hypot(np.ptp(np.percentile(means, [16, 84])) / 2, np.median(widths)))
