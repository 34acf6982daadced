"""The coordinates u in which a population is Gaussian."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sbilens.populations.distributions import centres, cumulative
from sbilens.populations.families import bounded_masses

_CELLS = 512
_REACH, _RESOLVED, _FAR = 8.0, 4.5, 1e6  # in standard deviations


@dataclass(frozen=True)
class Axis:
    """A map from one parameter to u, linear between its nodes.

    u is the normal score in the truncated Gaussian that has the moments of all the draws together.
    So it is linear unless the objects reach a hard bound, and then no population crosses that.
    """

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray, support: tuple[float, float]) -> "Axis":
        mean, std = draws.mean(dtype=float), draws.std(dtype=float)
        low = max(min(support[0], draws.min()), mean - _REACH * std)
        high = min(max(support[1], draws.max()), mean + _REACH * std)
        edges = np.linspace(low, high, _CELLS + 1, dtype=float)
        std = min(std, np.sqrt((mean - low) * (high - mean) / 3))  # no flatter than a uniform one
        masses = bounded_masses(edges, np.array([[mean, std]]))[0]
        scores = ndtri(cumulative(masses).clip(0, 1))
        nodes = np.array([edges, scores])[:, np.abs(scores) < _RESOLVED]
        steps = nodes[:, [0, -1]] - nodes[:, [1, -2]]
        far = nodes[:, [0, -1]] + _FAR * steps / np.abs(steps[1])
        return cls(*np.column_stack([far[:, 0], nodes, far[:, 1]]))

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.scores)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.values)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """ln du/dθ."""
        slopes = np.diff(self.scores) / np.diff(self.values)
        return np.interp(values, centres(self.values), np.log(slopes))
