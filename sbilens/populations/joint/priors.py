"""The interim prior of several parameters: smooth marginals, joined by a Gaussian copula."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sbilens.populations.distributions import (
    Distribution,
    centres,
    cumulative,
    estimate_distribution,
    quantile_samples,
    quantiles,
)
from sbilens.populations.priors import grid_edges, grid_masses, prior_name
from sbilens.populations.results import Objects

_MOST_SAMPLES = 100_000
_QUANTILES = 400  # that stand for one row's density
_SHOULDER = 0.025
_NODES = np.linspace(-12, 12, 241)
_DETERMINED = 0.01  # of a parameter's prior variance, that others leave unexplained
_CHANCE = 3.5  # standard errors, within which a correlation is taken for none


@dataclass(frozen=True)
class PriorSamples:
    """The prior of P rows, where P is 1 if all share it. Rows differ only in location and scale.

    Attributes:
        name: The array of `Posteriors` that it came from.
        mean, std: (P, D).
        standard: (M, D) the samples of all rows, less their `mean` and over their `std`.
        count: How many independent samples are behind it.
    """

    name: str
    mean: np.ndarray
    std: np.ndarray
    standard: np.ndarray
    count: float

    @classmethod
    def of(cls, objects: Objects) -> "PriorSamples":
        posteriors, name = objects.posteriors, prior_name(objects.posteriors)
        values = getattr(posteriors, name)
        values = values[objects.used] if name.startswith("row_") else values[None]
        if name.endswith("density"):
            size, count = max(_QUANTILES, _MOST_SAMPLES // len(values)), np.inf
            values = quantile_samples(grid_edges(posteriors), grid_masses(values, name), size)
            values = values[..., None]
        else:
            values = values[..., objects.columns].astype(float)
            count = len(np.unique(values[:, :4], axis=0)) * values.shape[1]
        mean, std = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
        if not (np.isfinite(mean).all() and std.all()):
            raise ValueError(f"`{name}` holds NaN, or one value throughout. Give prior draws.")
        standard = np.concatenate((values - mean) / std)
        kept = np.random.default_rng(0).permutation(len(standard))[:_MOST_SAMPLES]
        return cls(name, mean[:, 0], std[:, 0], standard[kept], min(count, _MOST_SAMPLES))

    @property
    def pooled(self) -> np.ndarray:
        """(M, D) samples of all the rows' priors together."""
        rows = np.arange(len(self.standard)) % len(self.mean)
        return self.mean[rows] + self.std[rows] * self.standard


class JointPrior:
    """The density behind `PriorSamples`, up to a factor for each row."""

    def __init__(self, samples: PriorSamples) -> None:
        self.samples = samples
        columns = samples.standard.T
        self._tables = [_table(estimate_distribution(own, samples.name)) for own in columns]
        scores = [np.interp(own, t[0], t[2]) for own, t in zip(columns, self._tables, strict=True)]
        excess = np.linalg.inv(np.atleast_2d(np.corrcoef(scores))) - np.eye(len(columns))
        self.correlated = bool(np.abs(excess).max() > _CHANCE / samples.count**0.5)
        self._excess = excess

    def log_density(self, draws: np.ndarray, rows: slice) -> np.ndarray:
        """(n, S), for the draws (n, S, D) of some rows."""
        rows = rows if len(self.samples.mean) > 1 else slice(None)
        standard = (draws - self.samples.mean[rows, None]) / self.samples.std[rows, None]
        pairs = list(zip(np.moveaxis(standard, -1, 0), self._tables, strict=True))
        total = np.sum([np.interp(own, table[0], table[1]) for own, table in pairs], axis=0)
        if self.correlated:
            scores = np.stack([np.interp(own, table[0], table[2]) for own, table in pairs], -1)
            total -= np.vecdot(scores @ self._excess, scores) / 2
        return total


def independent_columns(standard: np.ndarray) -> np.ndarray:
    """The mask of the columns of standardised samples (M, D) that no earlier ones determine."""
    return np.diag(np.linalg.qr(standard, mode="r")) ** 2 > _DETERMINED * len(standard)


def _table(marginal: Distribution) -> np.ndarray:
    """Nodes (3, K) of a standardised marginal: the value, its log density and its normal score.

    Few simulations lie in a prior's tails, so a network does not learn how thin they are, and its
    draws spill past them. Beyond its shoulders the density therefore falls no faster than the
    Gaussian of the same variance, which keeps the ratio of posterior to prior in bounds.
    """
    edges, masses = marginal.edges, marginal.masses
    nodes = np.union1d(centres(edges), _NODES)
    log_density, continued = np.log(masses / np.diff(edges) + 1e-300), []
    for level in (max(_SHOULDER, marginal.tail_mass), marginal.tail_mass):
        inside = nodes.clip(*quantiles(edges, masses, [level, 1 - level]))
        continued.append(
            np.interp(inside, centres(edges), log_density) + (inside**2 - nodes**2) / 2
        )
    scores = ndtri(np.interp(inside, edges, cumulative(masses))) + nodes - inside
    return np.array([nodes, np.max(continued, axis=0), scores])
