"""The interim prior that each posterior is divided by: one for all rows, or each row's own."""

from dataclasses import dataclass, replace

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import (
    MIN_SAMPLES,
    TAIL_MASS,
    TAIL_SAMPLES,
    Distribution,
    estimate_distribution,
    likely_ends,
    rebin,
)
from sbilens.populations.draws import SmoothedDraws, smooth_draws

PREFERENCE = (
    "row_prior_density",
    "row_prior_samples",
    "marginal_density",
    "marginal_samples",
    "prior_samples",
)
"""A row's own prior comes first, and the model's average posterior is its real prior."""

_GRID_LIMITS = (16, 10_000)
_CELLS_PER_WIDTH = 16
_CELL_LIMITS = (256, 4096)


@dataclass(frozen=True)
class InterimPrior:
    """The P different priors of N rows.

    Attributes:
        name: The array of `Posteriors` that they came from.
        overall: Their average over the rows.
        masses: (P, cells of `overall`).
        of_row: (N,) which of them each row has.
        draws: The samples behind `masses`, where rows have their own.
    """

    name: str
    overall: Distribution
    masses: np.ndarray
    of_row: np.ndarray
    draws: SmoothedDraws | None = None

    def of(self, rows: slice) -> Distribution:
        """The priors of some rows, or just one if it serves all."""
        return replace(self.overall, masses=self.masses[self._indices(rows)].astype(float))

    def error_modes(self, rows: slice, edges: np.ndarray) -> np.ndarray | None:
        """The independent 1σ errors (rows or 1, R, K) of priors estimated from samples."""
        if self.draws is not None:
            return rebin(self.overall.edges, self.draws.error_modes(self._indices(rows)), edges)
        if self.overall.errors is not None:
            return rebin(self.overall.edges, self.overall.errors.T, edges)[None]
        return None

    def _indices(self, rows: slice) -> np.ndarray:
        return self.of_row[rows] if len(self.masses) > 1 else np.zeros(1, int)


def prior_name(posteriors: Posteriors) -> str:
    """The array that is divided out."""
    name = next((name for name in PREFERENCE if getattr(posteriors, name) is not None), None)
    if name is None:
        raise ValueError(
            "has neither `prior_samples` nor `marginal_samples`, so the prior cannot be divided "
            "out. Add `prior_samples`, of shape (M, parameters): a few thousand draws from the "
            "prior that the posteriors were made with."
        )
    return name


def interim_prior(posteriors: Posteriors, column: int, rows: np.ndarray) -> InterimPrior:
    """The prior of one parameter, for the rows of a mask."""
    name = prior_name(posteriors)
    values, count = getattr(posteriors, name), int(rows.sum())
    if name == "row_prior_samples":
        return _from_row_samples(values[rows, :, column])
    if name.endswith("density"):
        own = name.startswith("row_")
        masses = grid_masses(values[rows] if own else values[None], name)
        overall = Distribution.from_cells(grid_edges(posteriors), masses.sum(axis=0, dtype=float))
        return InterimPrior(name, overall, masses, np.arange(count) * own)
    stated = posteriors.config.bounds
    low, high = (stated and stated[column]) or (None, None)
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if posteriors.density is not None:
        edges = grid_edges(posteriors)
        low, high = max(low, edges[0]), min(high, edges[-1])
        if low > values[:, column].max() or high < values[:, column].min():
            raise ValueError(f"`grid` lies wholly outside `{name}`. Give both in the same units.")
    overall = estimate_distribution(values[:, column], name, (low, high))
    return InterimPrior(name, overall, overall.masses[None], np.zeros(count, int))


def natural_masses(posteriors: Posteriors, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the sky's natural κ, and its masses for each row of a mask or once for all."""
    if posteriors.row_natural_density is not None:
        natural = posteriors.row_natural_density[rows]
        return grid_edges(posteriors), grid_masses(natural, "row_natural_density")
    if posteriors.natural_samples is None:
        raise ValueError(
            "the posteriors have no `natural_samples`, so the training prior cannot be replaced. "
            "Add draws of the sky's natural κ, or use a Gaussian population."
        )
    found = estimate_distribution(posteriors.natural_samples[:, 0], "natural_samples")
    return found.edges, found.masses[None]


def grid_masses(density: np.ndarray, name: str) -> np.ndarray:
    """Densities (N, G) as masses that sum to 1."""
    totals = density.sum(axis=1, keepdims=True)
    if not (np.isfinite(totals).all() and totals.all() and (density >= 0).all()):
        raise ValueError(f"`{name}` is negative, NaN or all 0. Give a density.")
    return density / totals


def grid_edges(posteriors: Posteriors) -> np.ndarray:
    """The edges (G + 1,) of the cells centred on `grid`."""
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


def _from_row_samples(samples: np.ndarray) -> InterimPrior:
    """Smooth samples (N, M) as posteriors are smoothed, each row from its least to its greatest."""
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(values.tobytes(), row) for row, values in enumerate(samples)]
    distinct, of_row = np.unique(alike, return_inverse=True)
    if len(distinct) == 1:
        overall = estimate_distribution(samples[0], "row_prior_samples")
        return InterimPrior("row_prior_samples", overall, overall.masses[None], of_row)
    ordered, size = np.sort(samples[distinct]).astype(float), samples.shape[1]
    if not np.isfinite(ordered).all() or (np.diff(ordered) > 0).sum(axis=1).min() < MIN_SAMPLES - 1:
        raise ValueError(
            f"`row_prior_samples`, or a three-dimensional `prior_samples`, needs {MIN_SAMPLES} "
            "distinct, finite values for every observation. Give a thousand or more."
        )
    lows = ordered[:, :1] - (ordered[:, [TAIL_SAMPLES]] - ordered[:, :1]) / TAIL_SAMPLES
    highs = ordered[:, -1:] + (ordered[:, -1:] - ordered[:, [-1 - TAIL_SAMPLES]]) / TAIL_SAMPLES
    low, high = likely_ends(ordered)
    cells = _CELLS_PER_WIDTH * (high - low) / np.percentile(ordered.std(axis=1), 10)
    edges = np.linspace(low, high, int(np.clip(cells, *_CELL_LIMITS)) + 1)

    def log_flat(rows: slice) -> np.ndarray:
        covered = np.diff(np.clip(edges, lows[rows], highs[rows])) / (highs - lows)[rows]
        return np.log(covered + 1e-12)

    draws = smooth_draws(ordered, edges, log_flat)
    overall = Distribution.from_cells(edges, np.bincount(of_row) @ draws.masses.astype(float))
    overall = replace(overall, tail_mass=max(TAIL_MASS, TAIL_SAMPLES / size))
    return InterimPrior("row_prior_samples", overall, draws.masses, of_row, draws)
