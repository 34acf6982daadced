"""Each lens's time-delay distance and κ, as hierArc takes them."""

from pathlib import Path
from typing import Any

import numpy as np

from sbilens.cosmography.inference import H0Result, LensResult
from sbilens.populations.forms import hierarc_keywords
from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours

_KIND = "time-delay distances"
_NOTE = (
    "Each of `lenses` is the keywords of one hierArc LensLikelihood: the model's distance under "
    "the fitted population of slopes, with its κ and no internal mass sheet. hierArc takes lenses "
    "to be independent, so add `shared_error_on_mean` to the fractional error on H0 in quadrature. "
    "Give kinematics as further entries, which share lambda_mst with these."
)


def check_export_path(path: Path) -> None:
    check_ours(path, rf'\A\{{"generator": "sbilens", "kind": "{_KIND}"', "an export of distances")


def write_hierarc(path: Path, result: H0Result) -> None:
    metrics = result.metrics
    shared = [metrics["budget"]["slope population"], *metrics["shared_errors"].values()]
    document = {
        "generator": "sbilens",
        "kind": _KIND,
        "note": _NOTE,
        "blinded": metrics["blinded"],
        "warnings": metrics["warnings"],
        "shared_error_on_mean": np.linalg.norm(shared),
        "lenses": {own.lens.name: _keywords(own, result.offset) for own in result.results},
    }
    files.write_text(path, files.to_json(document) + "\n")


def _keywords(own: LensResult, offset: float) -> dict[str, Any]:
    """A lognormal that is as wide as the likelihood at both 68% and 95%."""
    levels, kappa = own.log_distance, own.sightline.kappa
    width = max((levels["p84"] - levels["p16"]) / 2, (levels["p97_5"] - levels["p2_5"]) / 3.92)
    middle = (levels["p16"] + levels["median"] + levels["p84"]) / 3 - offset
    return {
        "name": own.lens.name,
        "z_lens": own.lens.z_lens,
        "z_source": own.lens.z_source,
        "likelihood_type": "DdtLogNorm",
        "ddt_mu": middle + width**2,  # hierArc divides by the distance, which moves the peak back
        "ddt_sigma": width,
        **hierarc_keywords(kappa.edges, kappa.masses, "PDF"),
    }
