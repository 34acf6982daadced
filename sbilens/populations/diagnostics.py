"""The numerical errors of a population on a grid, and where it meets its limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sbilens.populations.distributions import Distribution, centres, cumulative
from sbilens.populations.families import unbounded_masses
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.likelihood import CellLikelihood

ALLOWED = np.exp(-2)
"""Of its peak: a density within 2σ of it."""
SUPPORT_POINTS = 20


def numerical_errors(likelihood: CellLikelihood, pairs: Sequence[np.ndarray]) -> dict[str, Any]:
    """The errors from finite draws and prior samples, in units of the statistical error.

    Each pair (2, K) holds the populations one standard deviation either side of the best. An
    error ε in the difference of their ln L moves the peak by ε / 2 standard deviations. The log of
    a noisy sum is also too low by half its variance, and that bias is counted too.
    """
    draws = likelihood.cells.draws
    covariances, modes = likelihood.errors(np.concatenate(pairs))

    def variance(signs: np.ndarray) -> np.ndarray:
        # The log of a very noisy term varies less than the term does.
        return np.log1p(np.maximum(np.sum(signs @ covariances * signs, axis=-1), 0)).sum(axis=0)

    each = np.eye(2 * len(pairs))
    totals = variance(each)
    bias = (totals[1::2] - totals[::2]) / 2
    from_draws = (variance(each[1::2] - each[::2]) + bias**2) / 4
    from_prior = np.sum((modes[1::2] - modes[::2]) ** 2, axis=1) / 4
    return {
        "distinct_draws": draws and float(np.median(draws.distinct)),
        "from_draws": float(np.sqrt(from_draws.max())),
        "from_prior_samples": float(np.sqrt(from_prior.max())),
        "widening": float(np.sqrt(1 + (from_draws + from_prior).max())),
    }


def pull(likelihood: CellLikelihood, pairs: Sequence[np.ndarray], rows: np.ndarray) -> float:
    """By how many standard deviations the rows of a mask move μ or σ, to first order."""
    powers = likelihood.powers[rows]
    shifts = [powers @ np.diff(np.log(likelihood.terms(pair, rows))) / 2 for pair in pairs]
    return float(np.abs(shifts).max())


def support(likelihood: CellLikelihood, points: np.ndarray, *, mixed: bool) -> dict[str, Any]:
    """The range that a typical row's prior covers well, and the population's share beyond it.

    A population over `mixed` redshifts is no one row's, so it is held to their average prior.
    """
    trusted = likelihood.cells.prior.overall.trusted_range[:, None] if mixed else likelihood.trusted
    ends = np.unique(trusted)
    below = cumulative(unbounded_masses(ends, points))
    inside = [np.diff(np.interp(trusted, ends, own), axis=0).mean() for own in below]
    return outside_range(np.median(trusted, axis=1), 1 - np.array(inside))


def outside_range(limits: np.ndarray, shares: np.ndarray) -> dict[str, Any]:
    """Of the shares that equally probable populations have beyond the limits, take a low one.

    A small sample allows wide populations, which is no reason to retrain.
    """
    return {"range": limits.tolist(), "fraction_outside": float(np.quantile(shares, 0.1))}


def in_tails(likelihood: CellLikelihood, population: Distribution) -> float:
    """The share of the objects that a population puts in the pooled tails of their priors."""
    low, high = likelihood.trusted.min(), likelihood.trusted.max()
    x = centres(population.edges)
    terms = likelihood.terms(population.masses * [(x < low) | (x > high), np.ones(len(x))])
    return float(np.mean(terms[:, 0] / terms[:, 1]))


def is_upper_limit(grid: Hyperposterior, hyperprior: Hyperprior) -> bool:
    """Whether the likelihood allows the smallest σ of the hyperprior."""
    edges = grid.edges["sigma"]
    prior = np.diff(edges) * np.exp(hyperprior.log_marginal("sigma", centres(edges)))
    likelihood, least = grid.marginal("sigma") / prior, hyperprior.limits["sigma"][0]
    return bool(edges[0] == least and likelihood[0] > ALLOWED * likelihood.max())


def cut_off(grid: Hyperposterior, hyperprior: Hyperprior) -> list[str]:
    """The axes on which the posterior is still high at a limit of the hyperprior."""
    found = []
    for name, edges in grid.edges.items():
        density, limits = grid.marginal(name) / np.diff(edges), hyperprior.limits[name]
        ends = (-1,) if name == "sigma" else (0, -1)  # σ's lower end is reported as an upper limit
        if any(edges[e] == limits[e] and density[e] > ALLOWED * density.max() for e in ends):
            found.append(name)
    return found
