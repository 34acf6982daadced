"""`sbilens population`: the distribution of parameters over many observations."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sbilens.data.posteriors import PosteriorsLike, opened
from sbilens.populations.export import check_export_path, write_population_hierarc
from sbilens.populations.hyperposterior import Range
from sbilens.populations.inference import infer_population
from sbilens.populations.joint.injections import InjectionsLike
from sbilens.reports.page import check_report_folder, write_report
from sbilens.reports.population import finding, population_sections
from sbilens.runtime import files

logger = logging.getLogger(__name__)

TITLE = "Population"


def population(
    posteriors: PosteriorsLike,
    output: Path | str,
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
) -> dict[str, Any]:
    """Infer a population, write its report to the folder `output`, and return its metrics.

    `posteriors` is a file, `Posteriors`, or a dict of arrays or tensors by name. The other
    arguments are those of `infer_population`. For κ the folder also gets `hierarc.json`.
    """
    output = Path(output)
    export = output / "hierarc.json"
    check_report_folder(output, TITLE)
    check_export_path(export, of_population=True)
    with opened(posteriors) as found:
        result = infer_population(
            found,
            parameter=parameter,
            trend=trend,
            selection=selection,
            found_elsewhere=found_elsewhere,
            alone=alone,
            period=period,
            family=family,
            mu_range=mu_range,
            sigma_range=sigma_range,
            sigma_prior=sigma_prior,
            xi_range=xi_range,
            drop_flagged=drop_flagged,
        )

    metrics = result.metrics
    logger.info(finding(metrics))
    for warning in metrics["warnings"]:
        logger.warning(warning)
    truth = metrics.get("truth")
    sections = population_sections({"Inferred": result}, truth=truth and tuple(truth.values()))
    exported = result.is_kappa and metrics["method"] != "joint"
    with files.atomic_path(export) if exported else nullcontext() as draft:
        if draft:
            write_population_hierarc(draft, result)
        write_report(output, f"{TITLE}: {metrics['parameter']}", sections, metrics)
    if not exported:
        export.unlink(missing_ok=True)
    return metrics
