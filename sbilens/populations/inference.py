"""The distribution of parameters over many observations, by the estimator that suits them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations import budget, cautions, convergence
from sbilens.populations.circular import circular_population
from sbilens.populations.grid import grid_population
from sbilens.populations.hyperposterior import Range
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.joint.fit import joint_population
from sbilens.populations.joint.injections import Injections, InjectionsLike
from sbilens.populations.joint.partners import with_partners
from sbilens.populations.natural import natural_population
from sbilens.populations.results import Objects, Population
from sbilens.populations.screening import parameter_column, period_of, screen

_MOST_IN_TAILS = 0.025  # of the objects, where a prior has a fifth of a percent


def infer_population(
    posteriors: Posteriors,
    *,
    parameter: str | Sequence[str] | None = None,
    trend: str | None = None,
    selection: InjectionsLike | None = None,
    found_elsewhere: bool = False,
    alone: bool = False,
    period: float | None = None,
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
        parameter: A name or several, which may be left out where there is only one. Parameters
            that are degenerate with them are fitted too.
        trend: A context or condition, such as `z_lens`, with which the means change linearly.
        selection: Simulated objects, as a table, an .npz or a dict: their true parameters, and
            whether each was `found`. The result is then the population before that selection.
        found_elsewhere: The objects were found in other data than their posteriors come from.
        alone: Take the parameters that were not asked for to follow their training prior.
        period: Of a circular parameter, where the posteriors do not state it; 0 for none.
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
    given: list[str | None] = [
        *dict.fromkeys([parameter] if isinstance(parameter, str) else parameter or ())
    ]
    given = given or [None]
    columns = tuple(parameter_column(posteriors, name) for name in given)
    names = [name or posteriors.parameters[k] for name, k in zip(given, columns, strict=True)]
    estimated, flagged = screen(posteriors, *columns)
    used = estimated & ~flagged if drop_flagged else estimated
    if used.sum() < 2:
        raise ValueError(f"`samples` has {used.sum()} usable rows. A population needs 2 or more.")
    objects = Objects(posteriors, columns, used, flagged[used])
    if found_elsewhere and selection is None:
        raise ValueError("`found_elsewhere` belongs to `selection`. Give both, or neither.")

    plain = len(names) == 1 and trend is None and selection is None
    if circular := {name: own for name in names if (own := period_of(posteriors, name, period))}:
        if not plain:
            raise ValueError(
                f"`{next(iter(circular))}` is circular, so it is fitted alone, with no trend or "
                "selection. For those, ask for its two components, such as e1 and e2."
            )
        found = circular_population(objects, hyperprior, circular[names[0]])
    else:
        injections = None
        if selection is not None:
            injections = Injections.read(selection, posteriors.parameters, trend)
            objects = _with_selected(objects, injections)
        objects = objects if alone else with_partners(objects)
        joint = partial(
            joint_population,
            objects,
            len(names),
            hyperprior,
            trend=trend,
            injections=injections,
            found_elsewhere=found_elsewhere,
        )
        if plain and len(objects.columns) == 1:
            found = _lone_population(
                objects, hyperprior, joint, kappa=convergence.is_kappa(names[0])
            )
        elif family in (None, "gaussian"):
            found = joint()
        else:
            raise ValueError(
                f"`family` {family} is for one parameter, with no trend or selection, and here "
                f"{', '.join(objects.names)} would be fitted. Leave it out, or set `alone`."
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


def _with_selected(objects: Objects, injections: Injections) -> Objects:
    """With the parameters that decide whether an object is found, which must be fitted too."""
    posteriors = objects.posteriors
    names = [name for name in injections.columns if name in posteriors.parameters]
    if circular := set(names) & set(posteriors.config.periods):
        raise ValueError(
            f"`selection` depends on {circular.pop()}, which is circular. Leave it out."
        )
    columns = dict.fromkeys([*objects.columns, *map(posteriors.parameters.index, names)])
    return replace(objects, columns=tuple(columns))


def _lone_population(
    objects: Objects, hyperprior: Hyperprior, joint: Callable[[], Population], *, kappa: bool
) -> Population:
    """The grid is exact for posteriors of any shape, but it must take them at their word."""
    config, family = objects.posteriors.config, hyperprior.family
    if family == "natural" and (hyperprior.sigma_prior or not kappa):
        raise ValueError("`family` natural is for κ, and takes no `sigma_prior`.")
    if family == "natural" or (
        kappa and config.centred_on == "lens" and not (family or hyperprior.sigma_prior)
    ):
        return natural_population(objects, hyperprior)
    if kappa or family == "gev":
        return grid_population(
            objects, hyperprior.for_kappa() if kappa else hyperprior, kappa=kappa
        )
    if objects.names[0] in config.response:
        return joint()
    found = grid_population(objects, hyperprior, kappa=False)
    # There the ratio of posterior to prior is unknown, so it is better continued from the core.
    return joint() if found.metrics["support"]["fraction_in_tails"] > _MOST_IN_TAILS else found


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
    if posteriors.truth is not None and not found.metrics.keys() & {
        "circular",
        "trend",
        "selection",
    }:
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
    return metrics | {
        "warnings": [*cautions.of_model(config, metrics), *cautions.warnings(metrics)]
    }
