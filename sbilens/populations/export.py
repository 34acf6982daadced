"""κ distributions for hierArc, and time-delay distances corrected by κ."""

import json
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations import convergence
from sbilens.populations.distributions import cumulative
from sbilens.populations.families import gev_location_and_scale
from sbilens.populations.forms import FORMS, hierarc_keywords
from sbilens.populations.results import Population
from sbilens.populations.reweighting import Reweighted, reweight
from sbilens.populations.screening import UNNAMED
from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours

logger = logging.getLogger(__name__)

_MARK = r'\A\{\n "generator": "sbilens",[^{}]*"prior": \{\s*"kind": '
_UNSTATED_LABEL = "kappa, of unstated definition"
_SHARED_NOTE = (
    "Each of `shared_errors` is one standard normal variable that moves every lens's κ by the "
    "amount given. Each distribution includes them, but hierArc draws lenses independently and so "
    "averages them down. For several lenses, add `shared_error_on_mean` to the fractional error "
    "on H0 in quadrature."
)
_NO_KINEMATICS = (
    "This κ corrects time-delay distances alone. With kinematics, hierArc would scale the "
    "velocity dispersion by the same 1 − κ, and so be wrong by the κ in front of the lens."
)
_DISTANCES_ALONE = ("DdtGaussian", "DdtLogNorm", "DdtHist", "DdtHistKDE", "TDMag", "TDMagMagnitude")
_MOST_LENSES = 10_000  # in a population's export


def to_hierarc(
    posteriors: Posteriors, population: Population | None = None, form: str = "PDF"
) -> dict[str, dict[str, Any]]:
    """Keywords of hierArc's `LensLikelihood` by lens name, for likelihoods without kinematics.

    Each κ is under the population if one is given, and else under the sky's natural distribution.
    Lenses without an estimate are absent, and so are those whose κ may be beyond the model's range.
    """
    return _lenses(posteriors, _reweighted(posteriors, population), form)


def population_to_hierarc(population: Population, form: str = "PDF") -> dict[str, Any]:
    """The same keywords for a lens that is known only to belong to the population."""
    if not population.is_kappa:
        raise ValueError(f"hierArc takes kappa, not {population.metrics['parameter']}.")
    return hierarc_keywords(population.distribution.edges, population.distribution.masses, form)


def write_hierarc(
    path: Path | str,
    posteriors: Posteriors,
    population: Population | None = None,
    form: str = "PDF",
) -> None:
    """Write `to_hierarc` as JSON under `lenses`, with all that `read_hierarc` checks."""
    prior: dict[str, Any] = {"kind": "natural distribution of the simulated sky"}
    if population is not None:
        described = {name: population.metrics[name] for name in ("family", "mu", "sigma")}
        prior = {"kind": "inferred population", **described}
    _write(
        Path(path),
        convergence.kappa_label(posteriors, posteriors.parameters[0]),
        posteriors.config.centred_on,
        convergence.redshift_ranges(posteriors, np.ones(len(posteriors), bool)),
        prior,
        calibration_verdict=posteriors.config.calibration_verdict,
        warnings=posteriors.config.warnings,
        **_each_lens(posteriors, population, form),
    )


def write_population_hierarc(path: Path | str, population: Population) -> None:
    """Write a population as hierArc's global distribution, and each of its lenses under it."""
    metrics = population.metrics
    mu, sigma = metrics["mu"]["median"], metrics["sigma"]["median"]
    parameters = {"mean": mu, "sigma": sigma}
    if metrics["family"] == "gev":
        location, scale = gev_location_and_scale(mu, sigma, metrics["xi"]["median"])
        parameters = {"xi": metrics["xi"]["median"], "mean": location, "sigma": scale}
    distributions = ["GEV" if "xi" in parameters else "GAUSSIAN"]
    posteriors, lenses = population.objects.posteriors, {}
    if (
        len(posteriors.parameters) == 1
        and len(set(posteriors.names)) == len(posteriors) <= _MOST_LENSES
    ):
        used = population.objects.used
        lenses = _each_lens(posteriors if used.all() else posteriors.take(used), population, "PDF")
    _write(
        Path(path),
        metrics["label"],
        metrics["centred_on"],
        metrics.get("redshifts", {}),
        {"kind": "hyperprior", **metrics["hyperprior"]},
        **{name: metrics[name] for name in ("calibration_verdict", "warnings", "mu", "sigma")},
        global_note="All lenses share `mu.std`: give it to hierArc as a prior on the global mean.",
        los_distributions=distributions,
        kwargs_los=[parameters],
        kwargs_model={"los_sampling": True, "los_distributions": distributions},
        global_los_distribution=0,
        **{form: population_to_hierarc(population, form) for form in FORMS},
        **lenses,
    )


def read_hierarc(
    path: Path | str,
    name: str | None = None,
    *,
    z_lens: float,
    z_source: float,
    label: str = "kappa_ext",
    likelihood_type: str | None = None,
) -> dict[str, Any]:
    """One lens's keywords for hierArc, with its redshifts, once they are checked against the file.

    Args:
        path: The export of `infer` or of `population`.
        name: The lens, for its own κ. With none, it draws from the population's distribution.
        label: The convergence that you mean hierArc to take for κ_ext.
        likelihood_type: hierArc's, which joins the keywords. It is needed, so that one with
            kinematics can be refused.
    """
    if likelihood_type not in _DISTANCES_ALONE:
        raise ValueError(
            f"`likelihood_type` is {likelihood_type or 'missing'}. {_NO_KINEMATICS} Give it here, "
            f"and not to hierArc, as one of: {', '.join(_DISTANCES_ALONE)}."
        )
    written = json.loads(Path(path).read_text(encoding="utf-8"))
    own, ranges = {"z_lens": z_lens, "z_source": z_source}, written.get("redshifts", {})
    if written["label"] not in (label, _UNSTATED_LABEL):
        raise ValueError(
            f"{path}: holds {written['label']}, not {label}. Infer {label}, or pass "
            f"label={written['label']!r} to use this in its place."
        )
    if convergence.OUT_OF_RANGE in written.get("flags", {}).get(name, ""):
        raise ValueError(
            f"{path}: {name} is flagged, since its {convergence.OUT_OF_RANGE}. It would bias H0, "
            "so leave it out, or model the cluster and mark its central galaxy `--modelled`."
        )
    if name is None and "los_distributions" in written:
        keywords = {"global_los_distribution": 0, "los_distributions": written["los_distributions"]}
    elif name in written.get("lenses", ()):
        keywords = written["lenses"][name]
        stored = written.get("lens_redshifts", {}).get(name, {})
        ranges = {
            key: {"min": z, "median": z, "max": z} for key, z in stored.items() if z is not None
        }
        if flag := written["flags"].get(name):
            logger.warning("%s is flagged: %s", name, flag)
    else:
        known = ", ".join(list(written.get("lenses", ["the population, with no name"]))[:12])
        raise ValueError(f"{path}: has no estimate for a lens named {name!r}, only for: {known}.")
    if not ranges:
        logger.warning("%s does not state its redshifts, so they could not be checked.", path)
    convergence.check_redshifts(f"{path}: {name or 'the lens'}", own, ranges)
    return own | keywords | {"likelihood_type": likelihood_type}


def check_export_path(path: Path, *, of_population: bool = False) -> None:
    """Refuse a path that holds anything but an earlier export of the same kind."""
    if of_population:
        check_ours(path, _MARK + '"hyperprior', "a population's hierArc export")
    else:
        check_ours(path, _MARK + '"(?!hyperprior)', "a hierArc export of lenses")


def correct_time_delay_distance(
    samples: np.ndarray, kappa: np.ndarray | dict[str, Any], *, rng: np.random.Generator
) -> np.ndarray:
    """D_dt samples (M,) from a model without κ_ext, each divided by a draw of 1 - κ (Eq. 6).

    `kappa` is one lens's hierArc keywords in the PDF form, or draws of κ.
    """
    samples = np.asarray(samples, dtype=float)
    if samples.ndim != 1 or not (np.isfinite(samples) & (samples > 0)).all():
        raise ValueError("`samples` must be a flat array of positive, finite distances.")
    if isinstance(kappa, dict):
        if kappa.get("los_distribution_individual") != "PDF":
            raise ValueError("`kappa` must be one lens of `to_hierarc`, in the PDF form.")
        histogram = kappa["kwargs_los_individual"]
        below = cumulative(np.asarray(histogram["pdf_array"]))
        draws = np.interp(below[-1] * rng.random(len(samples)), below, histogram["bin_edges"])
    else:
        draws = rng.choice(np.ravel(kappa), len(samples))
    if not (draws < 1).all():
        raise ValueError("`kappa` holds NaN, or values of 1 or more. Give an external convergence.")
    return samples / (1 - draws)


def _reweighted(posteriors: Posteriors, population: Population | None) -> Reweighted:
    names = posteriors.parameters
    if len(names) > 1 or not (names == UNNAMED or convergence.is_kappa(names[0])):
        raise ValueError(f"`parameters` is {', '.join(names)}. hierArc takes kappa alone.")
    if len(set(posteriors.names)) < len(posteriors):
        raise ValueError("`names` names two lenses alike. Give each its own name.")
    return reweight(posteriors, population)


def _each_lens(posteriors: Posteriors, population: Population | None, form: str) -> dict[str, Any]:
    """The entries of an export that hold each lens's own κ, and the errors that they share."""
    reweighted = _reweighted(posteriors, population)
    rows = _exported(posteriors, reweighted)

    def by_lens(arrays: Mapping[str, np.ndarray]) -> dict[str, dict[str, float]]:
        return {
            posteriors.names[row]: {name: float(values[row]) for name, values in arrays.items()}
            for row in np.flatnonzero(rows)
        }

    flags = zip(posteriors.names, posteriors.flags, strict=True)
    entries: dict[str, Any] = {"flags": {name: flag for name, flag in flags if flag}}
    if reweighted.shifts and rows.any():
        means = [shift[rows].mean() for shift in reweighted.shifts.values()]
        entries["shared_note"] = _SHARED_NOTE
        entries["shared_error_on_mean"] = np.linalg.norm(means)
        entries["shared_errors"] = by_lens(reweighted.shifts)
    entries["lens_redshifts"] = by_lens(convergence.redshifts(posteriors))
    return entries | {"lenses": _lenses(posteriors, reweighted, form)}


def _exported(posteriors: Posteriors, reweighted: Reweighted) -> np.ndarray:
    return np.isfinite(reweighted.masses).all(axis=1) & ~convergence.out_of_range(posteriors)


def _lenses(posteriors: Posteriors, reweighted: Reweighted, form: str) -> dict[str, dict[str, Any]]:
    return {
        posteriors.names[row]: hierarc_keywords(reweighted.edges, reweighted.masses[row], form)
        for row in np.flatnonzero(_exported(posteriors, reweighted))
    }


def _write(
    path: Path,
    label: str | None,
    centred_on: str | None,
    redshifts: dict,
    prior: dict[str, Any],
    **contents: Any,
) -> None:
    check_export_path(path, of_population=prior["kind"] == "hyperprior")
    document = {
        "generator": "sbilens",
        "label": label or _UNSTATED_LABEL,
        "quantity": convergence.describe_kappa(label, redshifts, centred_on),
        "centred_on": centred_on,
        "kinematics": _NO_KINEMATICS,
        "prior": prior,
        "redshifts": redshifts,
        **contents,
    }
    # The lenses' millions of numbers are all finite, and too many for `to_json` to look through.
    quick = partial(json.dumps, default=np.ndarray.tolist, allow_nan=False)
    lines = [
        f' "{key}": {(quick if key == "lenses" else files.to_json)(value)}'
        for key, value in document.items()
    ]
    files.write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
