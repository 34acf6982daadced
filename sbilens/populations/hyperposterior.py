"""A posterior of two or three hyperparameters, on a grid that zooms to fit it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import ndtr

from sbilens.populations.distributions import centres, moments, quantiles

LEVELS = {"p2_5": 0.025, "p16": 0.16, "median": 0.5, "p84": 0.84, "p95": 0.95, "p97_5": 0.975}

_DEPTH = 12.0  # the grid holds all that is within this of the peak, in ln density
_SEARCH_CELLS = {"mu": 13, "sigma": 13, "xi": 9}
_FINAL_CELLS = {"mu": 33, "sigma": 33, "xi": 13}
_WIDENED_CELLS = 97
_MAX_ZOOMS = 40

Range = tuple[float, float]


@dataclass(frozen=True)
class Hyperposterior:
    """The probability of each cell of a grid.

    Attributes:
        edges: The cell edges, unevenly spaced, along `mu`, `sigma` and, for the GEV, `xi`.
        probability: One axis for each of those, summing to 1.
    """

    edges: Mapping[str, np.ndarray]
    probability: np.ndarray

    @classmethod
    def from_points(
        cls, mu: np.ndarray, sigma: np.ndarray, weights: np.ndarray
    ) -> "Hyperposterior":
        """The histogram of many weighted points."""
        edges = {}
        for name, values in (("mu", mu), ("sigma", sigma)):
            levels = [1e-4, 0.16, 0.5, 0.84, 1 - 1e-4]
            ends = np.quantile(values, levels, weights=weights, method="inverted_cdf")
            view = _View(ends[0], ends[-1], ends[2], (ends[3] - ends[1]) / 2)
            edges[name] = view.edges(_FINAL_CELLS[name])
        counts, *_ = np.histogram2d(mu, sigma, list(edges.values()), weights=weights)
        return cls(edges, counts / counts.sum())

    @property
    def points(self) -> np.ndarray:
        """The cell centres (H, axes), in the order of `probability.ravel()`."""
        return _points(self.edges)

    @property
    def medians(self) -> np.ndarray:
        return np.array([self.summary(name)["median"] for name in self.edges])

    def marginal(self, *names: str) -> np.ndarray:
        others = tuple(axis for axis, name in enumerate(self.edges) if name not in names)
        return self.probability.sum(axis=others)

    def summary(self, name: str) -> dict[str, float]:
        edges, masses = self.edges[name], self.marginal(name)
        values = quantiles(edges, masses, list(LEVELS.values())).tolist()
        mean, std = moments(edges, masses)
        return {**dict(zip(LEVELS, values, strict=True)), "mean": float(mean), "std": float(std)}

    def one_sigma_pair(self, name: str) -> np.ndarray:
        """The points (2, axes) at one axis's 16th and 84th percentiles, along any degeneracy."""
        pair = []
        for value in quantiles(self.edges[name], self.marginal(name), [0.16, 0.84]):
            cell = np.searchsorted(self.edges[name], value) - 1
            part = self.probability.take([cell], axis=list(self.edges).index(name))
            given = Hyperposterior(
                {**self.edges, name: np.array([value, value])}, part / part.sum()
            )
            pair.append(given.medians)
        return np.array(pair)

    def moved_to(self, mu: float, sigma: float) -> "Hyperposterior":
        """With these medians, by shifting μ and stretching σ."""
        edges, (old_mu, old_sigma, *_) = dict(self.edges), self.medians
        edges["mu"], edges["sigma"] = edges["mu"] + mu - old_mu, edges["sigma"] * sigma / old_sigma
        return Hyperposterior(edges, self.probability)

    def widened(self, name: str, error: float) -> "Hyperposterior":
        """Convolved along `mu` or `sigma` with a Gaussian of σ `error`; σ reflects at 0."""
        edges, summary = self.edges[name], self.summary(name)
        if error < 0.01 * summary["std"]:
            return self
        low = max(edges[0] - 5 * error, 0 if name == "sigma" else -np.inf)
        width = np.hypot((summary["p84"] - summary["p16"]) / 2, error)
        new = _View(low, edges[-1] + 5 * error, summary["median"], width).edges(_WIDENED_CELLS)

        def below(limits: np.ndarray) -> np.ndarray:
            """The share of each old cell that ends below each limit: a mean of the normal CDF."""
            z = (limits[:, None] - edges) / error
            integral = z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
            return np.diff(integral) / np.diff(z)

        shares = below(new) - below(-new) if name == "sigma" else below(new)
        axis = list(self.edges).index(name)
        moved = np.tensordot(np.maximum(np.diff(shares, axis=0), 0), self.probability, (1, axis))
        return Hyperposterior({**self.edges, name: new}, np.moveaxis(moved, 0, axis) / moved.sum())

    def spread_points(self, count: int) -> np.ndarray:
        """Equally probable points (count, axes), by systematic resampling."""
        levels = (np.arange(count) + 0.5) / count
        return self.points[np.searchsorted(np.cumsum(self.probability), levels)]


def fit_grid(
    log_density: Callable[[np.ndarray], np.ndarray],
    limits: Mapping[str, Range],
    guesses: Mapping[str, tuple[float, float]],
) -> Hyperposterior:
    """Grid a log density of points (H, axes) within the limits, from a guessed centre and width.

    A coarse grid shrinks round the peak, or grows where the density runs off it, until it settles.
    """
    views = {name: _View(*limits[name], *guesses[name]) for name in limits}
    cells = _SEARCH_CELLS
    for _ in range(_MAX_ZOOMS):
        edges = {name: view.edges(cells[name]) for name, view in views.items()}
        values = log_density(_points(edges)).reshape([cells[name] for name in edges])
        values -= values.max()
        masses = np.exp(values) * reduce(np.multiply.outer, map(np.diff, edges.values()))
        grid = Hyperposterior(edges, masses / masses.sum())
        settled = True
        for axis, name in enumerate(edges):
            profile = np.moveaxis(values, axis, 0).reshape(cells[name], -1).max(axis=1)
            views[name], fits = _next_view(edges[name], profile, grid.marginal(name), limits[name])
            settled &= fits
        if settled and cells is _FINAL_CELLS:
            return grid
        if settled:
            cells = _FINAL_CELLS
    raise ValueError(
        "the posterior of μ and σ has no single peak that a grid can resolve. "
        "Narrow `mu_range` and `sigma_range`, or give more draws."
    )


@dataclass(frozen=True)
class _View:
    low: float
    high: float
    centre: float
    width: float

    def edges(self, cells: int) -> np.ndarray:
        """Even near the centre and logarithmic far away, for the long tails of small samples."""
        centre, scale = np.clip(self.centre, self.low, self.high), 2 * self.width
        low, high = np.arcsinh((np.array([self.low, self.high]) - centre) / scale)
        edges = centre + scale * np.sinh(np.linspace(low, high, cells + 1))
        edges[[0, -1]] = self.low, self.high
        return edges


def _next_view(
    edges: np.ndarray, profile: np.ndarray, masses: np.ndarray, limits: Range
) -> tuple[_View, bool]:
    """A better view along one axis, and whether the present one already does."""
    kept = np.flatnonzero(profile > -_DEPTH)
    low, high = edges[max(kept[0] - 1, 0)], edges[min(kept[-1] + 2, len(profile))]
    runs_off = False
    if profile[0] > -0.7 * _DEPTH and low > limits[0]:
        low, runs_off = max(limits[0], low - np.ptp(edges) / 2), True
    if profile[-1] > -0.7 * _DEPTH and high < limits[1]:
        high, runs_off = min(limits[1], high + np.ptp(edges) / 2), True
    lower, upper = quantiles(edges, masses, [0.16, 0.84])
    density = masses / np.diff(edges)
    fits = bool(masses.max() < min(10 / len(masses), 0.6)) and not runs_off
    # A small sample's peak is much sharper than its quantiles suggest.
    width = min((upper - lower) / 2, 0.4 / density.max())
    return _View(low, high, centres(edges)[density.argmax()], width), fits


def _points(edges: Mapping[str, np.ndarray]) -> np.ndarray:
    mesh = np.meshgrid(*map(centres, edges.values()), indexing="ij")
    return np.column_stack([axis.ravel() for axis in mesh])
