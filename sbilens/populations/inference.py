"""The posterior on a population's mean μ and scatter σ (Park et al. 2022, Eq. 23)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations import diagnostics
from sbilens.populations.distributions import Distribution
from sbilens.populations.draws import blocks
from sbilens.populations.families import FAMILIES, bounded_masses, unbounded_masses
from sbilens.populations.hyperposterior import Hyperposterior, Range, fit_grid
from sbilens.populations.likelihood import Likelihood, build_likelihood, prior_name
from sbilens.populations.screening import is_kappa, parameter_column, screen

SIGMA_PRIORS = ("uniform", "log_uniform")
XI_RANGE = (-0.4, 0.4)
MIN_DISTINCT_DRAWS = 20


@dataclass(frozen=True)
class Population:
    """An inferred population.

    Attributes:
        metrics: The summaries and warnings, as written to metrics.json.
        hyperposterior: The gridded posterior of μ, σ and, for the GEV, ξ.
        distribution: The population averaged over that posterior.
        prior: The interim prior that was divided out.
    """

    metrics: dict[str, Any]
    hyperposterior: Hyperposterior
    distribution: Distribution
    prior: Distribution

    @property
    def is_kappa(self) -> bool:
        return "h0" in self.metrics


def infer_population(
    posteriors: Posteriors,
    *,
    parameter: str | None = None,
    family: str = "gaussian",
    mu_range: Range | None = None,
    sigma_range: Range | None = None,
    sigma_prior: str = "uniform",
    xi_range: Range | None = None,
    drop_flagged: bool = False,
) -> Population:
    """Infer the distribution of one parameter over the observations.

    Args:
        posteriors: With a marginal or `prior_samples` to divide by.
        parameter: Its name, which may be left out where there is only one.
        family: `gaussian` or `gev`. In both, μ and σ are the mean and standard deviation.
        mu_range: Limits of the flat hyperprior on μ; by default the interim prior's support.
        sigma_range: Limits on σ; by default 0 and a third of that support.
        sigma_prior: `uniform` or `log_uniform`.
        xi_range: Limits of the flat hyperprior on the GEV's shape, in scipy's sign.
        drop_flagged: Leave out flagged rows that have an estimate. This selects on the data, so
            it suits only objects known not to belong to the population.
    """
    ranges = {"mu": mu_range, "sigma": sigma_range, "xi": xi_range}
    _check_options(family, sigma_prior, ranges)
    column = parameter_column(posteriors, parameter)
    estimated, flagged = screen(posteriors, column)
    used = estimated & ~flagged if drop_flagged else estimated
    if used.sum() < 2:
        raise ValueError(f"`samples` has {used.sum()} usable rows. A population needs 2 or more.")
    likelihood = build_likelihood(posteriors, column, used, zoom=True)
    if likelihood.draws and np.median(likelihood.draws.distinct) < MIN_DISTINCT_DRAWS:
        raise ValueError(
            f"`samples` has under {MIN_DISTINCT_DRAWS} distinct draws per observation. "
            "Give (observations, draws, parameters), with several hundred draws or more."
        )
    if likelihood.bulk[1] < likelihood.step:
        raise ValueError(
            f"the posteriors lie within about {likelihood.bulk[1]:.2g} of each other, which cells "
            f"of {likelihood.step:.2g} cannot resolve. Remove any far outliers, or leave out "
            "`grid` and the densities to use the draws."
        )
    limits = _limits(likelihood, family, sigma_prior, ranges)

    grid = _fit(likelihood, limits, sigma_prior, widening=1.0)
    pairs = [_masses(likelihood, grid.one_sigma_pair(name)) for name in ("mu", "sigma")]
    errors = diagnostics.numerical_errors(likelihood, pairs)
    if errors["widening"] > 1.01:
        grid = _fit(likelihood, limits, sigma_prior, errors["widening"])
    average = _masses(likelihood, grid.spread_points(256)).mean(axis=0)
    if not average.any():
        raise ValueError(
            "no population within `mu_range` and `sigma_range` fits inside the prior. Widen them."
        )

    summaries: dict[str, dict[str, Any]] = {name: grid.summary(name) for name in limits}
    summaries["sigma"]["upper_limit"] = diagnostics.is_upper_limit(grid, limits, sigma_prior)
    median = np.array([[summary["median"] for summary in summaries.values()]])
    trusted = likelihood.prior.trusted_range
    metrics: dict[str, Any] = {
        "parameter": posteriors.parameters[column],
        "label": posteriors.config.get("label"),
        "family": family,
        **summaries,
        "hyperprior": {**limits, "sigma_prior": sigma_prior},
        "method": "samples" if likelihood.draws else "quadrature",
        "divided_by": prior_name(posteriors),
        "calibration_verdict": posteriors.config.get("calibration_verdict"),
        "observations": {
            "used": int(used.sum()),
            "without_estimate": int((~estimated).sum()),
            "beyond_reach": likelihood.count_beyond_reach(average),
            "flagged_kept": int((flagged & used).sum()),
            "flagged_dropped": int((flagged & ~used).sum()),
            "flagged_pull": diagnostics.pull(likelihood, pairs, flagged[used]),
        },
        "errors": errors,
        "support": {
            "range": trusted.tolist(),
            "fraction_outside": 1 - unbounded_masses(trusted, median).item(),
        },
    }
    if is_kappa(posteriors, column):
        metrics["h0"] = h0_terms(metrics)
    metrics["warnings"] = diagnostics.warnings(metrics, grid)
    distribution = Distribution.from_cells(likelihood.edges, average)
    return Population(metrics, grid, distribution, likelihood.prior)


def h0_terms(metrics: dict[str, Any]) -> dict[str, float]:
    """The fractional 1σ errors on H0 from the mean (Eq. 11) and scatter (Eq. 12) of κ."""
    sheet = 1 - metrics["mu"]["median"]
    return {
        "error_from_mean": metrics["mu"]["std"] / sheet,
        "error_from_scatter": metrics["sigma"]["median"]
        / (sheet * metrics["observations"]["used"] ** 0.5),
    }


def h0_bias(mu: float, true_mu: float) -> float:
    """The fractional bias on H0 from a wrong mean κ (Eq. 13)."""
    return (true_mu - mu) / (1 - true_mu)


def _check_options(family: str, sigma_prior: str, ranges: dict[str, Range | None]) -> None:
    for name, value, choices in (
        ("family", family, FAMILIES),
        ("sigma_prior", sigma_prior, SIGMA_PRIORS),
    ):
        if value not in choices:
            raise ValueError(f"`{name}` is {value!r}. Choose {' or '.join(choices)}.")
    allowed = {"mu": (-np.inf, np.inf), "sigma": (0, np.inf), "xi": (-0.49, 1)}
    for name, limits in ranges.items():
        least, most = allowed[name]
        if limits is not None and not (len(limits) == 2 and least <= limits[0] < limits[1] <= most):
            raise ValueError(
                f"`{name}_range` is {tuple(limits)}. "
                f"Give a lower and then a higher limit, between {least} and {most}."
            )
    if ranges["xi"] is not None and family != "gev":
        raise ValueError("`xi_range` belongs to the GEV. Set `family` to gev, or leave it out.")


def _limits(
    likelihood: Likelihood, family: str, sigma_prior: str, ranges: dict[str, Range | None]
) -> dict[str, Range]:
    low, high = likelihood.edges[[0, -1]].tolist()
    widest = {"mu": (low, high), "sigma": (0.0, (high - low) / 3)}
    limits = {}
    for name, (least, most) in widest.items():
        given = ranges[name] or (least, most)
        limits[name] = (max(given[0], least), min(given[1], most))
        if limits[name][0] >= limits[name][1]:
            raise ValueError(
                f"`{name}_range` is {tuple(given)}, but the prior of these posteriors allows only "
                f"{least:.4g} to {most:.4g}. Give a range that overlaps that."
            )
    if sigma_prior == "log_uniform" and limits["sigma"][0] == 0:
        limits["sigma"] = (min(likelihood.step, limits["sigma"][1]) / 2, limits["sigma"][1])
    return {**limits, "xi": ranges["xi"] or XI_RANGE} if family == "gev" else limits


def _masses(likelihood: Likelihood, points: np.ndarray) -> np.ndarray:
    # Below half a cell, the cells would pull μ towards their centres.
    points = points.copy()
    points[:, 1] = np.maximum(points[:, 1], likelihood.step / 2)
    return bounded_masses(likelihood.edges, points)


def _fit(
    likelihood: Likelihood, limits: dict[str, Range], sigma_prior: str, widening: float
) -> Hyperposterior:
    def log_density(points: np.ndarray) -> np.ndarray:
        values = [
            likelihood.log_likelihood(_masses(likelihood, points[rows]))
            for rows in blocks(len(points), len(likelihood.edges))
        ]
        log_prior = -np.log(points[:, 1]) if sigma_prior == "log_uniform" else 0
        return np.concatenate(values) / widening**2 + log_prior

    centre, spread = likelihood.bulk
    guesses = {"mu": (centre, spread / 4), "sigma": (spread / 2, spread / 4), "xi": (0.0, 1.0)}
    return fit_grid(log_density, limits, guesses)
