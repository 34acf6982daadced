"""H0 from a sample of lenses, with its budget of errors and the lenses' agreement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from sbilens.cosmography.delays import Delays
from sbilens.cosmography.grid import H0, H0_LIMITS, MEAN, SCATTER, Grid, GridPosterior, Term
from sbilens.cosmography.lenses import Lens, Sample, gather
from sbilens.cosmography.sightlines import Sightline, own_sightlines, prior_sightline
from sbilens.cosmography.slopes import SlopeLikelihoods
from sbilens.data.description import Description
from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import Distribution, blurred, centres, moments, quantiles
from sbilens.populations.hyperposterior import LEVELS, Hyperposterior

MASS_SHEET = (1.0, 0.08)
"""The median of λ_int over a sample, and the σ of its logarithm. docs/h0.md has the evidence."""

MEAN_SLOPE_WIDTH = 0.16  # a sample's mean may lie wherever one galaxy's slope may
DISAGREEMENT = 0.01  # the chance below which lenses are taken to disagree

_EDGES = np.linspace(np.log(5), np.log(1000), 5301)  # of ln H0
_ONE_LENS = np.log(np.geomspace(*H0_LIMITS, 401))
_DEPTH = 30.0  # in ln density: enough to hold the posterior without any one lens
_NEAR_LIMIT = 0.1  # in ln H0
_SMALL = 0.05  # of a shared error, at which its effect is linear


@dataclass(frozen=True)
class LensResult:
    """One lens under the others' population of slopes, with no internal mass sheet.

    Attributes:
        log_h0: Its own, in quantiles at LEVELS.
        log_distance: Its model's, before κ, likewise.
        others: The mean and σ of ln H0 without it, before the errors that lenses share.
        tension: How far above the others it lies, as a normal score.
        variances: Of its ln H0 at a fixed population, by cause.
    """

    lens: Lens
    sightline: Sightline
    slope_measured: bool
    log_h0: dict[str, float]
    log_distance: dict[str, float]
    others: tuple[float, float]
    tension: float
    variances: dict[str, float]


@dataclass(frozen=True)
class H0Result:
    """`h0` and `power_law` are distributions of ln H0, and `metrics` is as in metrics.json.

    `lenses` has the columns of lenses.csv, for each row by its name. `results` and `sample` are
    never blinded: `offset` is to be added to their ln H0, and taken from their ln distances.
    """

    metrics: dict[str, Any]
    h0: Distribution
    power_law: Distribution
    lenses: dict[str, dict[str, float]]
    results: list[LensResult]
    sample: Sample
    offset: float


def infer_h0(
    models: Posteriors,
    delays: Mapping[str, Delays],
    fields: Posteriors | None = None,
    *,
    omega_m: float = 0.3,
    mass_sheet: tuple[float, float] = MASS_SHEET,
    mean_slope: tuple[float, float] | None = None,
    keep_flagged: bool = False,
    offset: float = 0.0,
) -> H0Result:
    """What `sbilens.h0` finds, with nothing written. `offset` blinds ln H0."""
    sample = gather(models, delays, fields, omega_m, keep_flagged=keep_flagged)
    lenses = sample.used
    sightlines = {lens.name: prior_sightline(lens.z_lens, lens.z_source) for lens in lenses}
    from_fields, of_kappa = own_sightlines(fields, list(sightlines)) if fields else ({}, [])
    sightlines |= from_fields
    slopes = SlopeLikelihoods.of(models.take(np.array([lens.row for lens in lenses])))
    distances = [lens.distance.behind(sightlines[lens.name].kappa) for lens in lenses]

    def terms_of(slopes: SlopeLikelihoods) -> list[Term]:
        parts = zip(distances, lenses, slopes.tabulated(), strict=True)
        return [Term(own, lens.origin, slope * own.ratios) for own, lens, slope in parts]

    mean_slope = mean_slope or (slopes.centre, MEAN_SLOPE_WIDTH)
    fit = Grid.whole(mean_slope).fit(terms_of(slopes))
    (mean, error), (scatter, _) = fit.moments(MEAN), fit.moments(SCATTER)
    slopes = slopes.near(mean, float(np.hypot(scatter, error)))
    terms = terms_of(slopes)
    # The first cells may be wider than the posterior, so that zoom keeps about one lens's width.
    fit = fit.zoomed(_DEPTH + len(terms) / 2).fit(terms)
    fit = fit.zoomed(_DEPTH).fit(terms)

    results = [
        _lens_result(fit, term, lens, sightlines[lens.name], bool(measured))
        for term, lens, measured in zip(terms, lenses, slopes.measured, strict=True)
    ]
    of_model = {
        name: abs(fit.grid.fit(terms_of(own)).moments(H0)[0] - fit.moments(H0)[0]) / _SMALL
        for name, own in slopes.faulty(_SMALL).items()
    }
    agreement = _agreement(results)
    budget, shared = _budget(fit, results, of_model, agreement)
    added = float(np.linalg.norm(list(shared.values())))
    # Where the slopes are unknown, the grid's cells leave a comb that the true posterior lacks.
    comb = max((0.6 * fit.ridge_step()) ** 2 - fit.variance_at_fixed_population(), 0)
    power_law = _widened(fit, offset, np.sqrt(added**2 + comb))
    whole = float(np.hypot(added, mass_sheet[1]))
    h0 = _widened(fit, offset + np.log(mass_sheet[0]), np.sqrt(whole**2 + comb))

    population = Hyperposterior(
        {"mu": fit.grid.edges[MEAN], "sigma": fit.grid.edges[SCATTER]}, fit.masses.sum(axis=H0)
    )
    metrics = {
        "h0": _summary(h0, whole),
        "h0_power_law": _summary(power_law, added),
        "blinded": offset != 0,
        "omega_m": omega_m,
        "budget": budget | {"mass sheet": mass_sheet[1]},
        "shared_errors": shared,
        "mass_sheet": dict(zip(("median", "std"), mass_sheet, strict=True)),
        "slope": {
            **{name: population.summary(name) for name in population.edges},
            "mean_prior": dict(zip(("mean", "std"), mean_slope, strict=True)),
            "response": slopes.response.model_dump(),
        },
        "agreement": agreement,
        "lenses": {
            "used": len(lenses),
            "slope_measured": int(slopes.measured.sum()),
            "own_kappa": len(from_fields),
            "left_out": sample.left_out,
            "discrepant": _discrepant(results),
        },
        "calibration_verdict": models.config.calibration_verdict,
    }
    metrics["warnings"] = [*_warnings(metrics, models.config, fit), *of_kappa]
    table = _table(sample, results, fit.moments(H0)[0], offset)
    return H0Result(metrics, h0, power_law, table, results, sample, offset)


def _lens_result(
    fit: GridPosterior, term: Term, lens: Lens, sightline: Sightline, measured: bool
) -> LensResult:
    others = fit.without(term)
    slopes = (others.slopes() * term.slope)[term.allowed] + 1e-300
    slopes /= slopes.sum()
    u = lens.origin - centres(_ONE_LENS)

    def levels(masses: np.ndarray, edges: np.ndarray) -> dict[str, float]:
        found = quantiles(edges, masses / masses.sum(), list(LEVELS.values()))
        return dict(zip(LEVELS, found.tolist(), strict=True))

    scales = lens.distance.scales[term.allowed]
    kappa, kappa_std = moments(sightline.kappa.edges, sightline.kappa.masses)
    variances = {
        "delays": lens.distance.delay_error**2,
        "model": lens.distance.model_error**2 + slopes @ (scales - slopes @ scales) ** 2,
        "kappa": (kappa_std / (1 - kappa)) ** 2,
    }
    return LensResult(
        lens,
        sightline,
        measured,
        levels(slopes @ term.distance.at(u, term.allowed), _ONE_LENS),
        levels(slopes @ lens.distance.at(u[::-1], term.allowed), lens.origin - _ONE_LENS[::-1]),
        others.moments(H0),
        others.tension(term),
        {name: float(own) for name, own in variances.items()},
    )


def _agreement(results: Sequence[LensResult]) -> dict[str, Any] | None:
    """Each tension is against the others, so a χ² about their common value is a little less."""
    if len(results) < 2:
        return None
    tensions, freedom = np.array([own.tension for own in results]), len(results) - 1
    chi2, worst = float(tensions**2 @ (1 - _weights(results))), int(np.abs(tensions).argmax())
    return {
        "chi2": chi2,
        "degrees_of_freedom": freedom,
        "p_value": float(chdtrc(freedom, chi2)),
        "worst": results[worst].lens.name,
        "worst_tension": float(tensions[worst]),
    }


def _discrepant(results: Sequence[LensResult]) -> dict[str, float]:
    """The tensions that chance would seldom give to any of so many lenses."""
    most = -ndtri(DISAGREEMENT / 2 / len(results)) if len(results) > 1 else np.inf
    return {own.lens.name: own.tension for own in results if abs(own.tension) > most}


def _weights(results: Sequence[LensResult]) -> np.ndarray:
    """Each lens's share in H0."""
    weights = np.array([1 / sum(own.variances.values()) for own in results])
    return weights / weights.sum()


def _budget(
    fit: GridPosterior,
    results: Sequence[LensResult],
    of_model: Mapping[str, float],
    agreement: Mapping[str, Any] | None,
) -> tuple[dict[str, float], dict[str, float]]:
    """The fractional errors on a power law's H0 by cause, and by name those not yet in the fit."""
    parts: dict[str, float] = defaultdict(float)
    of_kappa: dict[str, float] = defaultdict(float)
    for weight, own in zip(_weights(results), results, strict=True):
        for name, variance in own.variances.items():
            parts[name] += weight**2 * variance
        kappa, _ = moments(own.sightline.kappa.edges, own.sightline.kappa.masses)
        for name, shift in own.sightline.shifts.items():
            of_kappa[f"κ: {name}"] += weight * shift / (1 - kappa)
    fixed, total = fit.variance_at_fixed_population(), sum(parts.values())
    variances = {
        "delays": fixed * parts["delays"] / total,
        "model": fixed * parts["model"] / total + sum(own**2 for own in of_model.values()),
        "slope population": max(fit.moments(H0)[1] ** 2 - fixed, 0),
        "kappa": fixed * parts["kappa"] / total + sum(own**2 for own in of_kappa.values()),
    }
    shared = {name: abs(float(own)) for name, own in {**of_model, **of_kappa}.items()}
    if agreement and agreement["p_value"] < DISAGREEMENT:
        excess = agreement["chi2"] / agreement["degrees_of_freedom"] - 1
        variances["disagreement"] = fixed * excess
        shared["disagreement"] = (fixed * excess) ** 0.5
    return {name: float(own**0.5) for name, own in variances.items()}, shared


def _widened(fit: GridPosterior, shift: float, error: float) -> Distribution:
    masses = Distribution.from_cells(fit.grid.edges[H0] + shift, fit.marginal(H0)).rebinned(_EDGES)
    masses = blurred(masses[None], np.array([error / (_EDGES[1] - _EDGES[0])]))[0]
    return Distribution.from_cells(_EDGES, masses.clip(0))


def _summary(log_h0: Distribution, shared: float) -> dict[str, float]:
    found = Hyperposterior({"h0": np.exp(log_h0.edges)}, log_h0.masses).summary("h0")
    share = min(shared / moments(log_h0.edges, log_h0.masses)[1], 1)
    parts = {"statistical_std": (1 - share**2) ** 0.5, "shared_std": share}
    return found | {name: float(found["std"] * own) for name, own in parts.items()}


def _table(
    sample: Sample, results: Sequence[LensResult], log_h0: float, offset: float
) -> dict[str, dict[str, float]]:
    table: dict[str, dict[str, float]] = {}
    for lens in sample.lenses:
        p16, median, p84 = np.exp(lens.distance.quantiles - offset)
        table[lens.name] = {"ddt_median": median, "ddt_p16": p16, "ddt_p84": p84}
        table[lens.name] |= {"z_lens": lens.z_lens, "z_source": lens.z_source}
        table[lens.name]["ratios_chi2"] = lens.distance.chi2 or np.nan
    for own in results:
        row, kappa = table[own.lens.name], own.sightline.kappa
        row |= {f"h0_{key}": np.exp(own.log_h0[key] + offset) for key in ("median", "p16", "p84")}
        row["kappa_mean"], row["kappa_std"] = map(float, moments(kappa.edges, kappa.masses))
        if len(results) > 1:
            row |= {"tension": own.tension, "shift_without": np.expm1(own.others[0] - log_h0)}
    return table


def _warnings(metrics: Mapping[str, Any], config: Description, fit: GridPosterior) -> Iterator[str]:
    """What a reader must know before quoting H0."""
    yield from config.warnings
    if config.calibration_verdict == "fail":
        yield "The lens model failed calibration, so this may be biased by more than its errors."
    by_reason = defaultdict(list)
    for name, reason in metrics["lenses"]["left_out"].items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - 10} more" * (len(names) > 10)
        yield f"Left out {', '.join(names[:10])}{more}: {reason}."
    if not metrics["lenses"]["slope_measured"]:
        yield (
            "No image measures its lens's slope, so H0 rests on what is assumed of their mean: "
            "{mean:.2f} ± {std:.2f}. More such lenses will not narrow it."
        ).format(**metrics["slope"]["mean_prior"])
    if "disagreement" in metrics["budget"]:
        yield (
            "The lenses disagree: χ² = {chi2:.1f} for {degrees_of_freedom} degrees of freedom. "
            "The error is widened to match."
        ).format(**metrics["agreement"])
    for name, tension in metrics["lenses"]["discrepant"].items():
        yield (
            f"{name} lies {abs(tension):.1f}σ or more from the other lenses, and is kept. Check "
            "its delays, redshifts and neighbours."
        )
    ends = quantiles(fit.grid.edges[H0], fit.marginal(H0), [0.01, 0.99])
    if np.abs(ends - np.log(H0_LIMITS)).min() < _NEAR_LIMIT:
        yield "H0 runs into the limits of its prior, so these delays say little of it."
