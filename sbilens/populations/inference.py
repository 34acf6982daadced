"""The distribution of parameters over many observations, by the estimator that suits them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations import budget, cautions, convergence
from sbilens.populations.grid import grid_population
from sbilens.populations.hyperposterior import Range
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.natural import natural_population
from sbilens.populations.results import Objects, Population
from sbilens.populations.screening import parameter_column, screen


def infer_population(
    posteriors: Posteriors,
    *,
    parameter: str | None = None,
    family: str | None = None,
    mu_range: Range | None = None,
    sigma_range: Range | None = None,
    sigma_prior: str | None = None,
    xi_range: Range | None = None,
    drop_flagged: bool = False,
) -> Population:
    """Infer the distribution of one or more parameters over the observations.

    Args:
        posteriors: With a prior to divide by: each row's own, a marginal or `prior_samples`.
        parameter: Its name, which may be left out where there is only one.
        family: `gaussian`, `gev` or, for κ, the sky's `natural` shape. In all, μ and σ are the mean
            and standard deviation. The default is `natural` for the κ of lenses, and otherwise a
            Gaussian, moved to allow for any skew that κ shows.
        mu_range: Limits on μ. They make the hyperprior of a Gaussian or GEV flat.
        sigma_range: Limits on σ, likewise.
        sigma_prior: `uniform` or `log_uniform`, in place of the default.
        xi_range: Limits of the flat hyperprior on the GEV's shape, in scipy's sign.
        drop_flagged: Leave out flagged rows that have an estimate. This selects on the data, so
            it suits only objects known not to belong to the population.
    """
    ranges = {"mu": mu_range, "sigma": sigma_range, "xi": xi_range}
    hyperprior = Hyperprior(family, sigma_prior, {name: r for name, r in ranges.items() if r})
    column = parameter_column(posteriors, parameter)
    names = [parameter or posteriors.parameters[column]]
    estimated, flagged = screen(posteriors, column)
    used = estimated & ~flagged if drop_flagged else estimated
    if used.sum() < 2:
        raise ValueError(f"`samples` has {used.sum()} usable rows. A population needs 2 or more.")
    objects = Objects(posteriors, (column,), used, flagged[used])
    if names[0] in posteriors.config.periods:
        raise ValueError(f"`{names[0]}` is circular, so it has no linear mean. Fit its components.")
    is_kappa = convergence.is_kappa(names[0])
    found = (
        _kappa_population(objects, hyperprior)
        if is_kappa
        else grid_population(objects, hyperprior, kappa=False)
    )
    found.metrics["observations"] |= {
        "used": len(objects),
        "without_estimate": int((~estimated).sum()),
        "flagged_kept": int(objects.flagged.sum()),
        "flagged_dropped": int((flagged & ~used).sum()),
    }
    return replace(found, metrics=_completed(found, names))


def h0_bias(mu: float, true_mu: float) -> float:
    """The fractional bias on H0 from a wrong mean κ (Eq. 13)."""
    return (true_mu - mu) / (1 - true_mu)


def _kappa_population(objects: Objects, hyperprior: Hyperprior) -> Population:
    of_lenses = objects.posteriors.config.centred_on == "lens"
    if hyperprior.family == "natural" and hyperprior.sigma_prior:
        raise ValueError("`sigma_prior` belongs to the Gaussian and the GEV. Leave it out.")
    if hyperprior.family == "natural" or (
        of_lenses and not hyperprior.family and not hyperprior.sigma_prior
    ):
        return natural_population(objects, hyperprior)
    return grid_population(objects, hyperprior.for_kappa(), kappa=True)


def _completed(found: Population, names: Sequence[str]) -> dict[str, Any]:
    """An estimator's metrics, with all that follows from them and from the posteriors."""
    posteriors, used = found.objects.posteriors, found.objects.used
    config, mu = posteriors.config, found.metrics["mu"]
    metrics = {
        "parameter": names[0],
        "label": convergence.kappa_label(posteriors, names[0]),
        "centred_on": config.centred_on,
        **found.metrics,
        "calibration_verdict": config.calibration_verdict,
        "calibration_summary": config.calibration_summary,
    }
    if posteriors.truth is not None:
        truth = posteriors.truth[:, found.objects.columns[0]].astype(float)
        if np.isfinite(truth).all():
            metrics["truth"] = {"mu": truth.mean(), "sigma": truth.std()}
    if convergence.is_kappa(names[0]):
        ranges, sheet = convergence.redshift_ranges(posteriors, used), 1 - mu["median"]
        metrics["redshifts"] = ranges
        metrics["quantity"] = convergence.describe_kappa(
            metrics["label"], ranges, config.centred_on
        )
        metrics["h0"] = {  # Eq. 11 and 12
            "error_from_mean": mu["std"] / sheet,
            "error_from_scatter": metrics["sigma"]["median"] / (sheet * used.sum() ** 0.5),
        }
        if "truth" in metrics:
            metrics["h0"]["bias"] = h0_bias(mu["median"], metrics["truth"]["mu"])
    if controls := budget.control_forecast(posteriors, metrics):
        metrics["controls"] = controls
    return metrics | {"warnings": [*config.warnings, *cautions.warnings(metrics)]}
