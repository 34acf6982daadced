"""Finding lenses whose time-delay distance shows a κ that their catalog did not."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from sbilens.populations.distributions import centres, quantiles

log = logging.getLogger(__name__)

FEWEST_LENSES = 3
LEAST_CHANCE = 0.002

_COSMOLOGY_ERROR = 0.02  # of one lens's distance over another's, for any likely Ω_m


def concordant(lenses: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The lenses less any whose distance is far too short for its κ, beside the others'.

    About one lens in a thousand has a κ over 0.6, often from a halo that the catalog does not
    show. hierArc's draws never reach it, so that lens would raise H0, or allow none at all.

    Args:
        lenses: hierArc's keywords: those of `read_hierarc` for a lens's own κ, with `ddt_mean` and
            `ddt_sigma`, `ddt_mu` and `ddt_sigma`, or `ddt_samples`.
    """
    if len(lenses) < FEWEST_LENSES:
        raise ValueError(f"`lenses` has {len(lenses)}, and a comparison needs {FEWEST_LENSES}.")
    measured, errors = np.transpose([_log_distance(lens) for lens in lenses])
    measured -= np.log(_reference_distances(lenses))
    kappa = [_histogram(lens) for lens in lenses]
    scales = measured - np.log1p(-np.ravel([quantiles(*own, [0.5]) for own in kappa]))
    of_median = 1.25 * np.median(errors) / np.sqrt(len(lenses))
    sheets, errors = measured - np.median(scales), np.hypot(errors, of_median)
    kept = []
    for row, (edges, masses) in enumerate(kappa):
        excess = sheets[row] - np.log1p(-centres(edges))
        if masses @ ndtr(excess / np.hypot(errors[row], _COSMOLOGY_ERROR)) >= LEAST_CHANCE:
            kept.append(lenses[row])
            continue
        log.warning(
            "%s is left out. Beside the others, its distance needs a κ of %.2f, which its field "
            "does not show. Look for a massive neighbour that its model lacks.",
            lenses[row].get("name", f"lenses[{row}]"),
            -np.expm1(sheets[row]),
        )
    return kept


def _log_distance(lens: Mapping[str, Any]) -> tuple[float, float]:
    """The logarithm of the model's distance, and its error."""
    if "ddt_mu" in lens:
        return lens["ddt_mu"], lens["ddt_sigma"]
    if "ddt_samples" in lens:
        samples, weights = lens["ddt_samples"], lens.get("ddt_weights")
        mean, error = np.average(samples, weights=weights), np.cov(samples, aweights=weights) ** 0.5
    elif "ddt_mean" in lens:
        mean, error = lens["ddt_mean"], lens["ddt_sigma"]
    else:
        raise ValueError("`lenses` needs a `ddt_mean`, `ddt_mu` or `ddt_samples` for each.")
    return (np.log(mean), abs(error) / mean) if mean > 0 else (-np.inf, 0.0)


def _reference_distances(lenses: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Time-delay distances up to a factor, which the comparison removes."""
    from astropy.cosmology import Planck18

    near, far = (
        Planck18.comoving_distance([lens[name] for lens in lenses]).value
        for name in ("z_lens", "z_source")
    )
    return near * far / (far - near)


def _histogram(lens: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    if lens.get("los_distribution_individual") != "PDF":
        raise ValueError("`lenses` needs each lens's own κ, in the PDF form. Read it by name.")
    own = lens["kwargs_los_individual"]
    return np.asarray(own["bin_edges"]), np.asarray(own["pdf_array"]) / np.sum(own["pdf_array"])
