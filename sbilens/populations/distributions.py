"""One-dimensional distributions held as masses in cells, and their estimate from samples."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct
from scipy.interpolate import BSpline

MIN_SAMPLES = 200
TAIL_SAMPLES = 10
"""Beyond this many samples from either end, the shape of a distribution is unknown."""
TAIL_MASS = 1e-3

_INTERVALS = 32
_CELLS_PER_INTERVAL = 16
_STIFFNESSES = np.logspace(9, -1, 11)


@dataclass(frozen=True)
class Distribution:
    """A density that is constant within each of K cells, or P such densities.

    Attributes:
        edges: (K + 1,), increasing.
        masses: (K,) or (P, K), summing to 1.
        support: Values beyond these two are taken to be impossible.
        tail_mass: The mass at each end whose shape is not to be trusted.
        errors: (K, R) independent 1σ error modes of `masses`, where estimated from samples.
    """

    edges: np.ndarray
    masses: np.ndarray
    support: tuple[float, float]
    tail_mass: float = TAIL_MASS
    errors: np.ndarray | None = None

    @classmethod
    def from_cells(cls, edges: np.ndarray, masses: np.ndarray) -> "Distribution":
        return cls(edges, masses / masses.sum(), (edges[0], edges[-1]))

    @property
    def trusted_range(self) -> np.ndarray:
        return quantiles(self.edges, self.masses, [self.tail_mass, 1 - self.tail_mass])

    def rebinned(self, edges: np.ndarray) -> np.ndarray:
        """The masses in other cells."""
        return rebin(self.edges, self.masses, edges)

    def tails(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For other cells: how far each is past the trusted range, and the density at that end."""
        ends, x = self.trusted_range[..., None], centres(edges)
        cells = np.clip(np.searchsorted(self.edges, ends) - 1, 0, len(self.edges) - 2)
        density = self.masses / np.diff(self.edges)
        low, high = (np.take_along_axis(density, cell, -1) for cell in cells)
        return np.maximum(ends[0] - x, x - ends[1]), np.where(x > ends.mean(axis=0), high, low)

    def log_masses(self, edges: np.ndarray) -> np.ndarray:
        """Finite log masses in other cells, with exponential tails past the last samples."""
        beyond, density = self.tails(edges)
        decay = np.clip(beyond * density / self.tail_mass, 0, 20)
        least = 1e-4 / np.ptp(self.trusted_range, axis=0)[..., None]
        floor = np.where(beyond > 0, density * np.exp(-decay) / 2, least)
        return np.log(np.maximum(self.rebinned(edges), floor * np.diff(edges)))


def centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def cumulative(masses: np.ndarray) -> np.ndarray:
    """The mass (..., K + 1) below each edge."""
    return np.insert(np.cumsum(masses, axis=-1, dtype=float), 0, 0, axis=-1)


def rebin(edges: np.ndarray, masses: np.ndarray, new_edges: np.ndarray) -> np.ndarray:
    """Share masses (..., K) among other cells."""
    if np.array_equal(edges, new_edges):
        return masses
    place = np.interp(new_edges, edges, np.arange(len(edges)))
    cell = np.minimum(place.astype(int), len(edges) - 2)
    above = np.cumsum(masses, axis=-1, dtype=float)
    return np.diff(above[..., cell] - (cell + 1 - place) * masses[..., cell])


def blurred(masses: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Rows (N, K) convolved with Gaussians of σ `widths` (N,) cells, reflected at the ends."""
    decay = 1 - np.cos(np.pi * np.arange(masses.shape[1]) / masses.shape[1])
    return idct(dct(masses) * np.exp(-np.minimum(widths[:, None] ** 2 * decay, 60)))


def quantiles(edges: np.ndarray, masses: np.ndarray, levels: list[float]) -> np.ndarray:
    """The quantiles (levels, ...) of normalised masses (..., K)."""
    above = np.cumsum(masses, axis=-1)
    found = []
    for level in levels:
        cell = np.argmax(above >= level, axis=-1)[..., None]
        excess = (np.take_along_axis(above, cell, -1) - level) / np.take_along_axis(
            masses, cell, -1
        )
        found.append((edges[cell + 1] - excess * np.diff(edges)[cell])[..., 0])
    return np.array(found)


def quantile_samples(edges: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    """The values (N, count) that cut each of masses (N, K) into equally probable parts."""
    levels = np.arange(1, count + 1) / (count + 1)
    below = map(cumulative, masses)
    return np.array([np.interp(levels * row[-1], row, edges) for row in below])


def moments(edges: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of normalised masses (..., K)."""
    mean = masses @ centres(edges)
    return mean, np.sqrt(np.sum(masses * (centres(edges) - mean[..., None]) ** 2, axis=-1))


def estimate_distribution(
    samples: np.ndarray, name: str, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Distribution:
    """A smooth estimate of the distribution of the samples (M,) within the bounds.

    The log density is a cubic spline whose third derivative is penalised (Silverman 1982), so
    Gaussian, exponential and uniform shapes cost nothing. A kernel estimate would instead widen
    the distribution and round off its hard edges, and both would bias a population's mean.
    """
    if not np.isfinite(samples).all():
        raise ValueError(f"`{name}` holds NaN or infinite values. Remove them.")
    values = np.sort(samples[(samples >= bounds[0]) & (samples <= bounds[1])]).astype(float)
    distinct = 1 + np.count_nonzero(np.diff(values))
    if distinct < MIN_SAMPLES:
        raise ValueError(
            f"`{name}` has under {MIN_SAMPLES} distinct values, too few to estimate its density. "
            "Give a few thousand or more."
        )
    strays = len(values) // 10_000
    bulk = values[strays : len(values) - strays]
    knots = _knots(bulk)
    steps = np.arange((len(knots) - 1) * _CELLS_PER_INTERVAL + 1) / _CELLS_PER_INTERVAL
    edges = np.interp(steps, np.arange(len(knots)), knots)
    counts = np.diff(np.searchsorted(bulk, edges[1:], side="right"), prepend=0)

    basis = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
    design = basis(centres(edges))
    roughness = basis(centres(knots), nu=3) * np.diff(knots)[:, None] ** 3
    expected, precision = _fit_counts(counts, np.log(np.diff(edges)), design, roughness)
    errors = expected * np.linalg.solve(np.linalg.cholesky(precision), design.T)
    if strays:  # one more cell at each end holds them, at the density of its neighbour
        widths = strays * np.diff(edges)[[0, -1]] / np.maximum(expected[[0, -1]], strays / 32)
        edges = np.r_[edges[0] - widths[0], edges, edges[-1] + widths[1]]
        expected, errors = np.r_[strays, expected, strays], np.pad(errors, ((0, 0), (1, 1)))

    low, high = likely_ends(values)
    return Distribution(
        edges,
        expected / expected.sum(),
        support=(max(low, bounds[0]), min(high, bounds[1])),
        tail_mass=max(TAIL_MASS, TAIL_SAMPLES / len(values)),
        errors=errors.T / expected.sum(),
    )


def likely_ends(ordered: np.ndarray) -> tuple[float, float]:
    """A thinning tail goes on past its last sample, by about as far as its last few are spread."""
    low = 2 * ordered[..., 0] - ordered[..., TAIL_SAMPLES]
    high = 2 * ordered[..., -1] - ordered[..., -1 - TAIL_SAMPLES]
    return low.min(), high.max()


def _knots(values: np.ndarray) -> np.ndarray:
    """Halfway between even spacing and equal counts, to follow both the tails and the peak."""
    rank = np.linspace(0, 1, len(values))
    position = (values - values[0]) / (values[-1] - values[0])
    return np.unique(np.interp(np.linspace(0, 2, _INTERVALS + 1), rank + position, values))


def _fit_counts(
    counts: np.ndarray, log_widths: np.ndarray, design: np.ndarray, roughness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Penalised Poisson regression, one step looser than its (Laplace) evidence prefers.

    Returns the expected counts and the precision matrix of the spline's coefficients.
    """
    fits = []
    expected = counts + 0.5
    for stiffness in _STIFFNESSES:
        penalty = stiffness * roughness.T @ roughness
        for _ in range(50):
            precision = design.T @ (expected[:, None] * design) + penalty
            working = expected * (np.log(expected) - log_widths) + counts - expected
            coefficients = np.linalg.solve(precision, design.T @ working)
            previous = expected
            expected = np.exp(np.clip(design @ coefficients + log_widths, -200, 30))
            if np.abs(expected - previous).sum() < 0.1:
                break
        evidence = (
            counts @ np.log(expected)
            - expected.sum()
            - stiffness * np.sum((roughness @ coefficients) ** 2) / 2
            + (len(roughness) * np.log(stiffness) - np.linalg.slogdet(precision)[1]) / 2
        )
        fits.append((evidence, expected, precision))
    # The best fit rounds off sharp shoulders. A looser one trades that bias for counted noise.
    best = int(np.argmax([evidence for evidence, _, _ in fits]))
    return fits[min(best + 1, len(fits) - 1)][1:]
