"""The coordinates u in which a population is Gaussian."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from sbilens.populations.distributions import centres, cumulative
from sbilens.populations.families import bounded_masses

_CELLS, _SAMPLED = 512, 100
_STRAIGHT = 0.05
_NODES, _WEIGHTS = hermegauss(24)
_REACH, _RESOLVED, _FAR = 8.0, 4.5, 1e6  # in standard deviations


@dataclass(frozen=True)
class Axis:
    """A map from one parameter to u, linear between its nodes.

    u follows the normal score in a truncated Gaussian like the population. So it is linear unless
    the objects reach a hard bound, and then no population crosses that. Over all the draws
    together, its mean is 0 and its σ is 1.
    """

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray, support: tuple[float, float], mean: float, std: float) -> "Axis":
        """For a population of this `mean` and `std`."""
        low, high = min(support[0], draws.min()), max(support[1], draws.max())
        mean = np.clip(mean, low + (high - low) / _CELLS, high - (high - low) / _CELLS)
        # No flatter than a uniform distribution, and no steeper than an exponential one.
        std = min(
            std, np.sqrt((mean - low) * (high - mean) / 3), 0.9 * (mean - low), 0.9 * (high - mean)
        )
        low, high = max(low, mean - _REACH * std), min(high, mean + _REACH * std)
        edges = np.linspace(low, high, _CELLS + 1, dtype=float)
        masses = bounded_masses(edges, np.array([[mean, std]]))[0]
        scores = ndtri(cumulative(masses).clip(0, 1))
        nodes = np.array([edges, scores])[:, np.abs(scores) < _RESOLVED]
        steps = nodes[:, [0, -1]] - nodes[:, [1, -2]]
        far = nodes[:, [0, -1]] + _FAR * steps / np.abs(steps[1])
        values, scores = np.column_stack([far[:, 0], nodes, far[:, 1]])
        own = np.interp(draws[:: -(-len(draws) // _SAMPLED)], values, scores)
        return cls(values, (scores - own.mean()) / own.std())

    @property
    def bends(self) -> bool:
        """Whether it is far from linear where most draws lie."""
        return bool(np.ptp(self.log_slope(self.to_values(np.array([-2.0, 0, 2])))) > _STRAIGHT)

    def moments(self, mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameter's mean and variance, for Gaussians in u."""
        values = self.to_values(mean[..., None] + std[..., None] * _NODES)
        middle = np.average(values, -1, _WEIGHTS)
        return middle, np.average((values - middle[..., None]) ** 2, -1, _WEIGHTS)

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.scores)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.values)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """ln du/dθ."""
        slopes = np.diff(self.scores) / np.diff(self.values)
        return np.interp(values, centres(self.values), np.log(slopes))
