"""`sbilens population`: the distribution of one parameter over many observations."""

import logging
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from sbilens.data.posteriors import Posteriors, PosteriorsLike, opened
from sbilens.populations.export import check_export_path, write_population_hierarc
from sbilens.populations.hyperposterior import Range
from sbilens.populations.inference import h0_bias, infer_population
from sbilens.populations.screening import parameter_column
from sbilens.reports.page import check_report_folder, write_report
from sbilens.reports.population import finding, population_sections

logger = logging.getLogger(__name__)

TITLE = "Population"


class Options(TypedDict, total=False):
    parameter: str | None
    family: str | None
    mu_range: Range | None
    sigma_range: Range | None
    sigma_prior: str
    xi_range: Range | None
    drop_flagged: bool


def population(
    posteriors: PosteriorsLike, output: Path | str, **options: Unpack[Options]
) -> dict[str, Any]:
    """Infer a population, write its report to the folder `output`, and return its metrics.

    For κ the folder also gets `hierarc.json`.

    Args:
        posteriors: A file, `Posteriors`, or a dict of arrays or tensors by name.
        options: Those of `infer_population`, such as `parameter` and `family`.
    """
    output = Path(output)
    export = output / "hierarc.json"
    check_report_folder(output, TITLE)
    check_export_path(export, of_population=True)
    with opened(posteriors) as found:
        result = infer_population(found, **options)

    metrics = dict(result.metrics)
    truth = _true_moments(found, metrics["parameter"])
    if truth:
        metrics["truth"] = {"mu": truth[0], "sigma": truth[1]}
        if result.is_kappa:
            metrics["h0"] = {**metrics["h0"], "bias": h0_bias(metrics["mu"]["median"], truth[0])}
    logger.info(finding(metrics))
    for warning in metrics["warnings"]:
        logger.warning(warning)
    sections = population_sections({"Inferred": result}, truth=truth)
    if result.is_kappa:
        write_population_hierarc(export, result)
    else:
        export.unlink(missing_ok=True)
    write_report(output, f"{TITLE}: {metrics['parameter']}", sections, metrics)
    return metrics


def _true_moments(posteriors: Posteriors, parameter: str) -> tuple[float, float] | None:
    if posteriors.truth is None:
        return None
    values = posteriors.truth[:, parameter_column(posteriors, parameter)].astype(float)
    return (float(values.mean()), float(values.std())) if np.isfinite(values).all() else None
