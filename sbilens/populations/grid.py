"""The posterior of one parameter's mean μ and scatter σ, on a grid (Park et al. 2022, Eq. 23)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sbilens.calibration.blocks import blocks
from sbilens.data.chains import FEWEST_EFFECTIVE_DRAWS
from sbilens.populations import budget, convergence, diagnostics, skewness
from sbilens.populations.cells import in_cells
from sbilens.populations.distributions import Distribution
from sbilens.populations.hyperposterior import Hyperposterior, fit_grid
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.likelihood import CellLikelihood
from sbilens.populations.results import Objects, Population

_POINTS = 256
_MOST_BALANCINGS = 6
_GROUP = 20  # rows, whose mean information is known to about a fifth


@dataclass(frozen=True)
class GridFit:
    """A fit before its shared errors are added.

    Attributes:
        shifts: How far each of the errors in the data, at +1σ, moves μ and σ.
        upper_limit: Whether the likelihood allows the smallest σ.
    """

    likelihood: CellLikelihood
    grid: Hyperposterior
    shifts: dict[str, np.ndarray]
    upper_limit: bool
    metrics: dict[str, Any]

    def average(self, grid: Hyperposterior) -> Distribution:
        """The population, averaged over a posterior."""
        masses = self.likelihood.populations(grid.spread_points(_POINTS)).mean(axis=0)
        if not masses.any():
            raise ValueError(
                "no population within `mu_range` and `sigma_range` fits inside the prior. "
                "Widen them."
            )
        return Distribution.from_cells(self.likelihood.edges, masses)


def grid_population(objects: Objects, hyperprior: Hyperprior, *, kappa: bool) -> Population:
    """A Gaussian or a GEV. For κ, redshifts are balanced and by default skew is allowed for."""
    fit = fit_cells(objects, hyperprior, kappa=kappa)
    shifts = fit.shifts | budget.stretches(objects, fit.likelihood.cells, fit.grid.medians)
    whole, summaries = budget.with_shared_errors(fit.grid, shifts, upper_limit=fit.upper_limit)
    unshifted = fit.average(fit.grid)
    fit.metrics["observations"]["beyond_reach"] = fit.likelihood.count_beyond_reach(
        unshifted.masses
    )
    fit.metrics["support"]["fraction_in_tails"] = diagnostics.in_tails(fit.likelihood, unshifted)
    return Population(
        summaries | fit.metrics,
        whole,
        fit.average(whole) if shifts else unshifted,
        fit.likelihood.cells.prior.overall,
        unshifted,
        {name: float(shift[0]) for name, shift in shifts.items()},
        objects,
    )


def fit_cells(objects: Objects, hyperprior: Hyperprior, *, kappa: bool = False) -> GridFit:
    posteriors, used = objects.posteriors, objects.used
    likelihood = CellLikelihood(in_cells(posteriors, objects.columns[0], used, zoom=True))
    _check_resolution(likelihood)
    low, high = likelihood.edges[[0, -1]].tolist()
    hyperprior = hyperprior.within(low, high, likelihood.cells.step)
    fit = partial(_fit, likelihood, hyperprior)

    grid = fit()
    if kappa and (groups := convergence.redshift_groups(posteriors, used, _GROUP)).any():
        grid = _balanced(likelihood, grid, groups, fit)
    pairs = [likelihood.populations(grid.one_sigma_pair(name)) for name in ("mu", "sigma")]
    errors = diagnostics.numerical_errors(likelihood, pairs)
    shared = {name: own[:, 0] for name, own in budget.errors_of(objects, "shift").items()}
    shifts = budget.shared_shifts(likelihood, shared, grid, likelihood.powers)
    skewed = None
    if kappa and hyperprior.family is None:
        groups = convergence.redshift_groups(posteriors, used, skewness.SMALLEST_GROUP)
        skewed = skewness.skewed_moments(likelihood, grid, groups, fit, shared)
    if errors["widening"] > 1.01:
        grid = fit(widening=errors["widening"])
    fitted, allowance = grid, None
    if skewed is not None:
        moved, shifts = skewed
        allowance = dict(zip(("mu", "sigma"), (moved - grid.medians).tolist(), strict=True))
        shifts[skewness.ERROR_NAME] = skewness.ERROR_SHARE * (moved - grid.medians)
        grid = grid.moved_to(*moved)

    points = grid.spread_points(diagnostics.SUPPORT_POINTS)
    if kappa and "xi" not in grid.edges:  # no line of sight is emptier than the emptiest simulated
        points = np.insert(points, 2, skewness.SKY_XI, axis=1)
    mixed = kappa and convergence.are_mixed(convergence.redshift_ranges(posteriors, used))
    metrics = {
        "family": hyperprior.family or "gaussian",
        "skew_allowance": allowance,
        "hyperprior": hyperprior.described()
        | {"cuts_off": diagnostics.cut_off(fitted, hyperprior)},
        "method": "samples" if likelihood.cells.draws else "quadrature",
        "divided_by": likelihood.cells.prior.name,
        "observations": {"flagged_pull": diagnostics.pull(likelihood, pairs, objects.flagged)},
        "errors": errors,
        "support": diagnostics.support(likelihood, points, mixed=mixed),
    }
    return GridFit(
        likelihood, grid, shifts, diagnostics.is_upper_limit(fitted, hyperprior), metrics
    )


def _check_resolution(likelihood: CellLikelihood) -> None:
    cells = likelihood.cells
    if cells.draws and np.median(cells.draws.distinct) < FEWEST_EFFECTIVE_DRAWS:
        raise ValueError(
            f"`samples` has under {FEWEST_EFFECTIVE_DRAWS} distinct draws per observation. "
            "Give (observations, draws, parameters), with several hundred draws or more."
        )
    if likelihood.bulk[1] < cells.step:
        raise ValueError(
            f"the posteriors lie within about {likelihood.bulk[1]:.2g} of each other, which cells "
            f"of {cells.step:.2g} cannot resolve. Remove any far outliers, or leave out "
            "`grid` and the densities to use the draws."
        )


def _balanced(
    likelihood: CellLikelihood,
    grid: Hyperposterior,
    groups: np.ndarray,
    fit: Callable[[], Hyperposterior],
) -> Hyperposterior:
    """The groups' information depends on σ, and σ on their powers, so repeat until μ settles."""
    for _ in range(_MOST_BALANCINGS):
        before = grid.summary("mu")
        likelihood.balance(groups, grid.medians, before["std"])
        grid = fit()
        if abs(grid.medians[0] - before["median"]) < 0.2 * before["std"]:
            break
    return grid


def _fit(
    likelihood: CellLikelihood,
    hyperprior: Hyperprior,
    *,
    widening: float = 1.0,
    xi: float | None = None,
    rows: np.ndarray | None = None,
) -> Hyperposterior:
    """The posterior from all rows or those of a mask; with `xi`, for a GEV of that one shape."""

    def log_density(points: np.ndarray) -> np.ndarray:
        values = [
            likelihood.log_likelihood(likelihood.populations(points[block], xi), rows)
            for block in blocks(len(points), len(likelihood.edges))
        ]
        return np.concatenate(values) / widening**2 + hyperprior.log_density(points)

    centre, spread = likelihood.bulk
    guesses = {"mu": (centre, spread / 4), "sigma": (spread / 2, spread / 4), "xi": (0.0, 1.0)}
    return fit_grid(log_density, hyperprior.limits, guesses)
