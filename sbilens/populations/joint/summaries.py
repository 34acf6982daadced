"""The points of a joint fit as means, scatters, trends and correlations, in their own units."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from sbilens.populations import budget, diagnostics
from sbilens.populations.distributions import Distribution
from sbilens.populations.families import unbounded_masses
from sbilens.populations.hyperposterior import LEVELS, Hyperposterior
from sbilens.populations.joint import model
from sbilens.populations.joint.injections import Injections
from sbilens.populations.joint.problem import Problem
from sbilens.populations.results import Population

HYPERPRIOR = {
    "mu_prior": f"Gaussian, {model.MEAN_SCALE:g} times as wide as the interim prior",
    "sigma_prior": f"half-Gaussian, {model.SCATTER_SCALE:g} times as wide as the interim prior",
    "correlation_prior": f"LKJ({model.LKJ_SHAPE:g})",
}

_CELLS, _POINTS = 256, 256
_MOST_UNSIMULATED = 0.05


@dataclass(frozen=True)
class QuantityIndex:
    """Where each parameter's `mu`, `sigma` and any `trend`, and the pairs, lie among the Q."""

    mu: np.ndarray
    sigma: np.ndarray
    trend: np.ndarray
    correlation: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "QuantityIndex":
        size, terms = len(problem.axes), problem.design.rows.shape[1]
        places = np.arange((terms + 1) * size + size * (size - 1) // 2)
        return cls(*np.split(places, [size, 2 * size, (terms + 1) * size]))

    def of_first(self, count: int) -> np.ndarray:
        """The places of the first few parameters' own quantities."""
        return np.concatenate([self.mu[:count], self.sigma[:count], self.trend[:count]])

    def per_quantity(self, factors: np.ndarray) -> np.ndarray:
        """Factors (..., D) on the parameters as factors (..., Q). Correlations do not change."""
        ones = np.ones((*factors.shape[:-1], len(self.correlation)))
        return np.concatenate([factors, factors, factors[..., : len(self.trend)], ones], axis=-1)


def quantities(problem: Problem, points: np.ndarray) -> np.ndarray:
    """(K, Q). With a trend, μ is at the covariate's mean and σ is the scatter about the trend."""
    found, design = problem.model.populations(points), problem.design
    means, widths = design.groups @ found.coefficients, np.linalg.norm(found.root, axis=2)
    shares = design.counts / design.counts.sum()
    parts = []
    for column, axis in enumerate(problem.axes):
        mean, variance = axis.moments(means[..., column], widths[:, [column]])
        trends = (mean * shares) @ design.groups[:, 1:] / design.unit
        parts.append(np.column_stack([mean @ shares, np.sqrt(variance @ shares), trends]))
    correlations = found.covariance / (widths[:, :, None] * widths[:, None])
    own = np.stack(parts, axis=2).reshape(len(points), -1)
    return np.hstack([own, correlations[:, *np.triu_indices(len(parts), 1)]])


def support(problem: Problem, points: np.ndarray) -> dict[str, Any]:
    """The range that the prior covers well, and the first parameter's share beyond it."""
    limits = problem.priors[0].trusted_range
    return diagnostics.outside_range(limits, _outside(problem, points, 0, limits))


def selection(problem: Problem, points: np.ndarray, injections: Injections) -> dict[str, Any]:
    """What decides whether an object is found, and the share of the population that is."""
    share, names = problem.model.selection, problem.objects.names
    for column in share.axes if share else ():
        values = injections.columns[names[column]]
        limits = np.array([values.min(), values.max()])
        if (outside := np.median(_outside(problem, points, column, limits))) > _MOST_UNSIMULATED:
            raise ValueError(
                f"{outside:.0%} of the population of {names[column]} lies outside the simulated "
                f"objects of `selection`, {limits[0]:.3g} to {limits[1]:.3g}. Simulate more widely."
            )
    found = injections.found.mean()
    if share is not None:
        totals, _, _ = share.log_total(*problem.model.populations(points[:: len(points) // 32]))
        found = np.exp(np.median(totals) / len(problem.objects))
    return {"depends_on": list(injections.columns), "share_found": float(found)}


def population(
    problem: Problem,
    asked: int,
    plain: np.ndarray,
    whole: np.ndarray,
    statistical: np.ndarray,
    shared: Mapping[str, np.ndarray],
    metrics: dict[str, Any],
) -> Population:
    """From draws (K, Q) without and with the shared errors, and the sizes (Q,) of the errors."""
    layout, names, design = QuantityIndex.of(problem), problem.objects.names, problem.design
    for draws in (plain, whole):
        draws[:, layout.sigma] = np.abs(draws[:, layout.sigma])
        draws[:, layout.correlation] = draws[:, layout.correlation].clip(-1, 1)
    total = np.sqrt(sum(own**2 for own in shared.values()) + 0 * statistical)

    def summary(place: int) -> dict[str, Any]:
        values = whole[:, place]
        levels = dict(zip(LEVELS, np.quantile(values, list(LEVELS.values())).tolist(), strict=True))
        errors = {
            "std": values.std(),
            "statistical_std": statistical[place],
            "shared_std": total[place],
        }
        return levels | {
            name: float(own) for name, own in ({"mean": values.mean()} | errors).items()
        }

    parameters = {}
    for column, name in enumerate(names):
        places = [layout.mu[column], layout.sigma[column]]
        own: dict[str, Any] = {"mu": summary(places[0]), "sigma": summary(places[1])}
        own["sigma"]["upper_limit"] = _reaches_zero(whole[:, places[1]])
        if design.name:
            own["trend"] = summary(layout.trend[column]) | {
                "with": design.name,
                "pivot": design.pivot,
            }
        own["shared_errors"] = budget.sizes({error: size[places] for error, size in shared.items()})
        parameters[name] = own | {
            "asked": column < asked,
            "unmeasured": float(problem.measurer.unmeasured[column]),
        }
    correlations: dict[str, dict[str, Any]] = {name: {} for name in names}
    matrices = np.tile(np.eye(len(names)), (len(whole), 1, 1))
    for place, (one, other) in zip(
        layout.correlation, combinations(range(len(names)), 2), strict=True
    ):
        correlations[names[one]][names[other]] = correlations[names[other]][names[one]] = summary(
            place
        )
        matrices[:, one, other] = matrices[:, other, one] = whole[:, place]

    first = {
        key: own for key, own in parameters[names[0]].items() if key not in ("asked", "unmeasured")
    }
    described = {"family": "gaussian", "skew_allowance": None, "method": "joint"}
    described["divided_by"] = problem.prior.samples.name
    mu, sigma = layout.mu[0], layout.sigma[0]
    grid = Hyperposterior.from_points(whole[:, mu], whole[:, sigma], np.ones(len(whole)))
    return Population(
        first | described | {"parameters": parameters, "correlations": correlations} | metrics,
        Hyperposterior(grid.edges, gaussian_filter(grid.probability, 1.2)),
        _distribution(problem, layout, whole),
        problem.priors[0],
        _distribution(problem, layout, plain),
        {name: float(size[mu]) for name, size in shared.items()},
        problem.objects,
        draws={name: whole[:, getattr(layout, name)] for name in ("mu", "sigma", "trend")}
        | {"correlation": matrices},
    )


def _outside(problem: Problem, points: np.ndarray, column: int, limits: np.ndarray) -> np.ndarray:
    """Each point's share (K,) of one parameter that lies beyond two limits."""
    found, (low, high) = problem.model.populations(points), problem.axes[column].to_scores(limits)
    mean = found.coefficients[..., column] @ problem.design.groups.T
    width = np.linalg.norm(found.root[:, [column]], axis=2)
    return np.mean(ndtr((low - mean) / width) + ndtr((mean - high) / width), axis=1)


def _reaches_zero(sigma: np.ndarray) -> bool:
    """Whether the density of draws at 0 is within 2σ of its peak."""
    counts, _ = np.histogram(sigma, 12, (0, np.quantile(sigma, 0.9)))
    return bool(counts[0] > diagnostics.ALLOWED * counts.max())


def _distribution(problem: Problem, layout: QuantityIndex, draws: np.ndarray) -> Distribution:
    """Of the first parameter over all the objects, so with the spread that a trend adds."""
    draws = draws[:: max(1, len(draws) // _POINTS)]
    along = problem.design.unit * np.linalg.norm(draws[:, layout.trend[:1]], axis=1)
    mu, sigma = draws[:, layout.mu[0]], np.hypot(draws[:, layout.sigma[0]], along)
    low, high = np.quantile([mu - 5 * sigma, mu + 5 * sigma], [0.02, 0.98])
    edges = np.linspace(low, high, _CELLS + 1)
    masses = unbounded_masses(edges, np.column_stack([mu, sigma])).mean(axis=0)
    return Distribution.from_cells(edges, masses)
