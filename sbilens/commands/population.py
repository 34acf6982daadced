"""`sbilens population`: the distribution of one parameter over many observations."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.export import check_export_path, write_population_hierarc
from sbilens.populations.hyperposterior import Range
from sbilens.populations.inference import h0_bias, infer_population
from sbilens.reports.page import check_report_folder, write_report
from sbilens.reports.population import population_sections

logger = logging.getLogger(__name__)

TITLE = "Population"


def population(
    posteriors: Path | str | Posteriors,
    output: Path | str,
    *,
    parameter: str | None = None,
    family: str = "gaussian",
    mu_range: Range | None = None,
    sigma_range: Range | None = None,
    sigma_prior: str = "uniform",
    xi_range: Range | None = None,
    drop_flagged: bool = False,
) -> dict[str, Any]:
    """Infer a population, write its report to the folder `output`, and return its metrics.

    For κ the folder also gets `hierarc.json`. The options are those of `infer_population`.
    """
    output = Path(output)
    export = output / "hierarc.json"
    check_report_folder(output, TITLE)
    check_export_path(export)
    source = "posteriors"
    if not isinstance(posteriors, Posteriors):
        source, posteriors = str(posteriors), Posteriors.read(posteriors)
    try:
        result = infer_population(
            posteriors,
            parameter=parameter,
            family=family,
            mu_range=mu_range,
            sigma_range=sigma_range,
            sigma_prior=sigma_prior,
            xi_range=xi_range,
            drop_flagged=drop_flagged,
        )
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None

    metrics = dict(result.metrics)
    truth = _true_moments(posteriors, metrics["parameter"])
    if truth:
        metrics["truth"] = {"mu": truth[0], "sigma": truth[1]}
        if result.is_kappa:
            metrics["h0"] = {**metrics["h0"], "bias": h0_bias(metrics["mu"]["median"], truth[0])}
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
    values = posteriors.truth[:, posteriors.parameters.index(parameter)].astype(float)
    return (float(values.mean()), float(values.std())) if np.isfinite(values).all() else None
