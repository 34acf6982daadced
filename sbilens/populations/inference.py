"""The posterior on a population's mean μ and scatter σ (Park et al. 2022, Eq. 23)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sbilens.calibration.blocks import blocks
from sbilens.data.chains import FEWEST_EFFECTIVE_DRAWS
from sbilens.data.posteriors import Posteriors
from sbilens.populations import budget, convergence, diagnostics, skewness
from sbilens.populations.cells import in_cells
from sbilens.populations.distributions import Distribution
from sbilens.populations.hyperposterior import Hyperposterior, Range, fit_grid
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.likelihood import CellLikelihood
from sbilens.populations.screening import parameter_column, screen

_POINTS = 256
_MOST_BALANCINGS = 6
_GROUP = 20  # rows, whose mean information is known to about a fifth


@dataclass(frozen=True)
class Population:
    """An inferred population.

    Attributes:
        metrics: The summaries and warnings, as written to metrics.json.
        hyperposterior: The gridded posterior of μ, σ and, for the GEV, ξ.
        distribution: The population averaged over that posterior.
        prior: The interim prior that was divided out, averaged over the rows.
        unshifted: `distribution` without the shared errors.
        shifts: How far each shared error, at +1σ, moves μ.
    """

    metrics: dict[str, Any]
    hyperposterior: Hyperposterior
    distribution: Distribution
    prior: Distribution
    unshifted: Distribution
    shifts: Mapping[str, float]

    @property
    def is_kappa(self) -> bool:
        return "h0" in self.metrics


def infer_population(
    posteriors: Posteriors,
    *,
    parameter: str | None = None,
    family: str | None = None,
    mu_range: Range | None = None,
    sigma_range: Range | None = None,
    sigma_prior: str = "uniform",
    xi_range: Range | None = None,
    drop_flagged: bool = False,
) -> Population:
    """Infer the distribution of one parameter over the observations.

    Args:
        posteriors: With a prior to divide by: each row's own, a marginal or `prior_samples`.
        parameter: Its name, which may be left out where there is only one.
        family: `gaussian` or `gev`. In both, μ and σ are the mean and standard deviation. By
            default it is a Gaussian, moved to allow for any skew that κ shows.
        mu_range: Limits of the flat hyperprior on μ; by default the interim prior's support.
        sigma_range: Limits on σ; by default 0 and a third of that support.
        sigma_prior: `uniform` or `log_uniform`.
        xi_range: Limits of the flat hyperprior on the GEV's shape, in scipy's sign.
        drop_flagged: Leave out flagged rows that have an estimate. This selects on the data, so
            it suits only objects known not to belong to the population.
    """
    ranges = {"mu": mu_range, "sigma": sigma_range, "xi": xi_range}
    hyperprior = Hyperprior(
        family or "gaussian", sigma_prior, {k: v for k, v in ranges.items() if v}
    )
    column = parameter_column(posteriors, parameter)
    estimated, flagged = screen(posteriors, column)
    used = estimated & ~flagged if drop_flagged else estimated
    if used.sum() < 2:
        raise ValueError(f"`samples` has {used.sum()} usable rows. A population needs 2 or more.")
    likelihood = CellLikelihood(in_cells(posteriors, column, used, zoom=True))
    _check_resolution(likelihood)
    hyperprior = hyperprior.within(*likelihood.edges[[0, -1]].tolist(), likelihood.cells.step)
    name = parameter or posteriors.parameters[column]
    if name in posteriors.config.periods:
        raise ValueError(f"`{name}` is circular, so it has no linear mean. Fit its components.")
    is_kappa = convergence.is_kappa(name)
    redshifts = convergence.redshift_ranges(posteriors, used) if is_kappa else {}
    fit = partial(_fit, likelihood, hyperprior)

    grid = fit()
    if is_kappa and (groups := convergence.redshift_groups(posteriors, used, _GROUP)).any():
        grid = _balanced(likelihood, grid, groups, fit)
    pairs = [likelihood.populations(grid.one_sigma_pair(name)) for name in ("mu", "sigma")]
    errors = diagnostics.numerical_errors(likelihood, pairs)
    shared, amplitudes = budget.split_errors(posteriors, column, used)
    shifts = budget.shared_shifts(likelihood, shared, grid, likelihood.powers)
    skewed = None
    if is_kappa and family is None:
        groups = convergence.redshift_groups(posteriors, used, skewness.SMALLEST_GROUP)
        skewed = skewness.skewed_moments(likelihood, grid, groups, fit, shared)
    if errors["widening"] > 1.01:
        grid = fit(widening=errors["widening"])
    fitted, best, allowance = grid, grid.medians, None
    if skewed is not None:
        moved, shifts = skewed
        allowance = dict(zip(("mu", "sigma"), (moved - best).tolist(), strict=True))
        shifts[skewness.ERROR_NAME] = skewness.ERROR_SHARE * (moved - best)
        grid, best = grid.moved_to(*moved), np.append(moved, skewness.SKY_XI)
    shifts |= budget.stretches(likelihood, amplitudes, best)
    whole, summaries = _with_shared_errors(grid, shifts)
    summaries["sigma"]["upper_limit"] = diagnostics.is_upper_limit(fitted, hyperprior)
    unshifted = _average(likelihood, grid)

    metrics: dict[str, Any] = {
        "parameter": name,
        "label": convergence.kappa_label(posteriors, name),
        "family": hyperprior.family,
        "skew_allowance": allowance,
        **summaries,
        "shared_errors": {
            error: {"mu": abs(float(shift[0])), "sigma": abs(float(shift[1]))}
            for error, shift in shifts.items()
        },
        "hyperprior": {**hyperprior.limits, "sigma_prior": sigma_prior},
        "method": "samples" if likelihood.cells.draws else "quadrature",
        "divided_by": likelihood.cells.prior.name,
        "calibration_verdict": posteriors.config.calibration_verdict,
        "calibration_summary": posteriors.config.calibration_summary,
        "observations": {
            "used": int(used.sum()),
            "without_estimate": int((~estimated).sum()),
            "beyond_reach": likelihood.count_beyond_reach(unshifted.masses),
            "flagged_kept": int((flagged & used).sum()),
            "flagged_dropped": int((flagged & ~used).sum()),
            "flagged_pull": diagnostics.pull(likelihood, pairs, flagged[used]),
        },
        "errors": errors,
        "support": diagnostics.support(likelihood, best, mixed=convergence.are_mixed(redshifts)),
    }
    if is_kappa:
        metrics["redshifts"] = redshifts
        sheet = 1 - summaries["mu"]["median"]
        metrics["h0"] = {  # Eq. 11 and 12
            "error_from_mean": summaries["mu"]["std"] / sheet,
            "error_from_scatter": summaries["sigma"]["median"] / (sheet * used.sum() ** 0.5),
        }
    if posteriors.truth is not None and np.isfinite(truth := posteriors.truth[:, column]).all():
        metrics["truth"] = {"mu": truth.mean(dtype=float), "sigma": truth.std(dtype=float)}
        if is_kappa:
            metrics["h0"]["bias"] = h0_bias(summaries["mu"]["median"], metrics["truth"]["mu"])
    if controls := budget.control_forecast(posteriors, metrics):
        metrics["controls"] = controls
    metrics["warnings"] = [*posteriors.config.warnings, *diagnostics.warnings(metrics, fitted)]
    return Population(
        metrics,
        whole,
        _average(likelihood, whole) if shifts else unshifted,
        likelihood.cells.prior.overall,
        unshifted,
        {name: float(shift[0]) for name, shift in shifts.items()},
    )


def h0_bias(mu: float, true_mu: float) -> float:
    """The fractional bias on H0 from a wrong mean κ (Eq. 13)."""
    return (true_mu - mu) / (1 - true_mu)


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


def _with_shared_errors(
    grid: Hyperposterior, shifts: Mapping[str, np.ndarray]
) -> tuple[Hyperposterior, dict[str, dict[str, Any]]]:
    """The posterior with the shared errors, and its summaries with the parts of each error."""
    whole, parts = grid, {}
    for axis, name in enumerate(("mu", "sigma")):
        total = float(np.linalg.norm([shift[axis] for shift in shifts.values()]))
        whole = whole.widened(name, total)
        statistical = grid.summary(name)["std"]
        parts[name] = {"statistical_std": statistical, "shared_std": total}
    return whole, {name: whole.summary(name) | parts.get(name, {}) for name in grid.edges}


def _average(likelihood: CellLikelihood, grid: Hyperposterior) -> Distribution:
    masses = likelihood.populations(grid.spread_points(_POINTS)).mean(axis=0)
    if not masses.any():
        raise ValueError(
            "no population within `mu_range` and `sigma_range` fits inside the prior. Widen them."
        )
    return Distribution.from_cells(likelihood.edges, masses)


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
        return np.concatenate(values) / widening**2 + hyperprior.log_sigma_density(points[:, 1])

    centre, spread = likelihood.bulk
    guesses = {"mu": (centre, spread / 4), "sigma": (spread / 2, spread / 4), "xi": (0.0, 1.0)}
    return fit_grid(log_density, hyperprior.limits, guesses)
