"""κ distributions for hierArc, and time-delay distances corrected by κ."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import gamma

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import Distribution, centres, moments
from sbilens.populations.families import gev_location_and_scale, off_zero
from sbilens.populations.inference import Population
from sbilens.populations.reweighting import reweight
from sbilens.populations.screening import is_kappa
from sbilens.runtime import files

FORMS = ("PDF", "GEV")

_MARK = '{\n "generator": "sbilens"'
_UNSTATED_LABEL = "kappa, of unstated definition"


def to_hierarc(
    posteriors: Posteriors, population: Population | None = None, form: str = "PDF"
) -> dict[str, dict[str, Any]]:
    """Keywords of hierArc's `LensLikelihood` by lens name. Lenses without an estimate are absent.

    Each κ is under the population if one is given, and else under the sky's natural distribution.
    """
    if len(posteriors.parameters) > 1 or not is_kappa(posteriors, 0):
        raise ValueError(
            f"`parameters` is {', '.join(posteriors.parameters)}. hierArc takes kappa alone."
        )
    if len(set(posteriors.names)) < len(posteriors):
        raise ValueError("`names` names two lenses alike. Give each its own name.")
    reweighted = reweight(posteriors, population)
    return {
        name: _keywords(reweighted.edges, masses, form)
        for name, masses in zip(posteriors.names, reweighted.masses, strict=True)
        if np.isfinite(masses).all()
    }


def population_to_hierarc(population: Population, form: str = "PDF") -> dict[str, Any]:
    """The same keywords for a lens that is known only to belong to the population."""
    if not population.is_kappa:
        raise ValueError(
            f"the population is of {population.metrics['parameter']}. hierArc takes one of kappa."
        )
    return _keywords(population.distribution.edges, population.distribution.masses, form)


def write_hierarc(
    path: Path | str,
    posteriors: Posteriors,
    population: Population | None = None,
    form: str = "PDF",
) -> None:
    """Write `to_hierarc` as JSON under `lenses`, with the label, the prior used and the flags."""
    prior: dict[str, Any] = {"kind": "natural distribution of the simulated sky"}
    if population is not None:
        described = {name: population.metrics[name] for name in ("family", "mu", "sigma")}
        prior = {"kind": "inferred population", **described}
    flags = zip(posteriors.names, posteriors.flags, strict=True)
    _write(
        Path(path),
        posteriors.config.get("label"),
        prior=prior,
        calibration_verdict=posteriors.config.get("calibration_verdict"),
        flags={name: flag for name, flag in flags if flag},
        lenses=to_hierarc(posteriors, population, form),
    )


def write_population_hierarc(path: Path | str, population: Population) -> None:
    """Write a population as JSON: as hierArc's global distribution, and in both forms per lens."""
    metrics = population.metrics
    mu, sigma = metrics["mu"]["median"], metrics["sigma"]["median"]
    parameters = {"mean": mu, "sigma": sigma}
    if metrics["family"] == "gev":
        location, scale = gev_location_and_scale(mu, sigma, metrics["xi"]["median"])
        parameters = {"xi": metrics["xi"]["median"], "mean": location, "sigma": scale}
    _write(
        Path(path),
        metrics["label"],
        prior={"kind": "hyperprior", **metrics["hyperprior"]},
        **{name: metrics[name] for name in ("calibration_verdict", "warnings", "mu", "sigma")},
        los_distributions=[metrics["family"].upper()],
        kwargs_los=[parameters],
        **{form: population_to_hierarc(population, form) for form in FORMS},
    )


def check_export_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier export."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(_MARK.encode())):
        raise files.foreign_output(path, "a hierArc export")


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
        cells = Distribution.from_cells(
            np.asarray(histogram["bin_edges"]), np.asarray(histogram["pdf_array"])
        )
        below = np.insert(np.cumsum(cells.masses), 0, 0)
        draws = np.interp(rng.random(len(samples)), below, cells.edges)
    else:
        draws = rng.choice(np.ravel(kappa), len(samples))
    if not (draws < 1).all():
        raise ValueError("`kappa` holds NaN, or values of 1 or more. Give an external convergence.")
    return samples / (1 - draws)


def _keywords(edges: np.ndarray, masses: np.ndarray, form: str) -> dict[str, Any]:
    if form not in FORMS:
        raise ValueError(f"`form` is {form!r}. Choose {' or '.join(FORMS)}.")
    values = {"bin_edges": edges, "pdf_array": masses} if form == "PDF" else _fit_gev(edges, masses)
    return {"los_distribution_individual": form, "kwargs_los_individual": values}


def _fit_gev(edges: np.ndarray, masses: np.ndarray) -> dict[str, Any]:
    """The GEV of the same first three L-moments (Hosking, Wallis and Wood 1985).

    It keeps the mean, which is what H0 depends on. hierArc's `mean` and `sigma` are the GEV's
    location and scale.
    """
    mean, _ = moments(edges, masses)
    cdf = np.insert(np.cumsum(masses), 0, 0)
    first, second = (np.diff(cdf**power) / power @ (centres(edges) - mean) for power in (2, 3))
    spread = max(2 * first, np.diff(edges).min() / 6)
    skew = 6 * (second - first) / spread
    guess = 2 / (3 + skew) - np.log(2) / np.log(3)
    xi = off_zero(7.8590 * guess + 2.9554 * guess**2)
    scale = spread * xi / ((1 - 2**-xi) * gamma(1 + xi))
    location = mean - scale * (1 - gamma(1 + xi)) / xi
    return {"xi": float(xi), "mean": float(location), "sigma": float(scale)}


def _write(path: Path, label: str | None, **contents: Any) -> None:
    check_export_path(path)
    document = {"generator": "sbilens", "label": label or _UNSTATED_LABEL, **contents}
    files.write_text(path, files.to_json(document, indent=1) + "\n")
