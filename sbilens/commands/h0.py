"""`sbilens h0`: the Hubble constant from lens models, time delays and κ."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sbilens.cosmography import blinding, export
from sbilens.cosmography.delays import read_delays
from sbilens.cosmography.inference import MASS_SHEET, infer_h0
from sbilens.cosmography.matching import check_models
from sbilens.cosmography.sightlines import check_kappa
from sbilens.data.posteriors import PosteriorsLike, opened
from sbilens.reports import h0 as report
from sbilens.reports.page import check_report_folder, write_report
from sbilens.runtime import files

logger = logging.getLogger(__name__)

TITLE = "H0"


def h0(
    models: PosteriorsLike,
    output: Path | str,
    *,
    delays: Path | str,
    kappa: PosteriorsLike | None = None,
    omega_m: float = 0.3,
    mass_sheet: tuple[float, float] | None = None,
    mean_slope: tuple[float, float] | None = None,
    keep_flagged: bool = False,
    blind: bool = False,
) -> dict[str, Any]:
    """Infer H0, write its report to the folder `output`, and return its metrics.

    Args:
        models: The posteriors of `infer lens`, for lensed quasars or supernovae.
        output: Gets `report.html`, `metrics.json`, `lenses.csv` and `hierarc.json`.
        delays: A table with a row for each image: `name`, `image`, `x` and `y` or `ra` and `dec`,
            `delay` and `delay_err`.
        kappa: The posteriors of `infer kappa`. A lens that is not in them gets the prior.
        omega_m: The matter density of flat ΛCDM.
        mass_sheet: The lenses' internal mass sheet λ_int, and its fractional error. The default
            is (1, 0.08).
        mean_slope: The centre and σ of the prior on the lenses' mean slope. The default is the
            mean of the training prior, and 0.16.
        keep_flagged: Use the lenses whose models are flagged too.
        blind: Multiply H0 by a secret factor, and divide distances by it. It is kept in `output`.
    """
    output = Path(output)
    table, hierarc = output / "lenses.csv", output / "hierarc.json"
    _check("omega_m", [omega_m], (0.01, 1))
    _check("mass_sheet", mass_sheet, (0.5, 1.5), (0, 0.5))
    _check("mean_slope", mean_slope, (1.5, 2.6), (0.001, 1))
    check_report_folder(output, TITLE)
    report.check_table_path(table)
    export.check_export_path(hierarc)
    key = blinding.blinding_key(output) if blind else None

    measured, fields = read_delays(Path(delays)), None
    with opened(models) as found:
        check_models(found)
    if kappa is not None:
        with opened(kappa) as fields:
            check_kappa(fields)
    result = infer_h0(
        found,
        measured,
        fields,
        omega_m=omega_m,
        mass_sheet=mass_sheet or MASS_SHEET,
        mean_slope=mean_slope,
        keep_flagged=keep_flagged,
        offset=blinding.blinding_offset(key) if key else 0.0,
    )

    metrics = result.metrics
    if key:
        blinding.store_key(output, key)
    with ExitStack() as drafts:
        report.write_lenses(drafts.enter_context(files.atomic_path(table)), result, list(measured))
        export.write_hierarc(drafts.enter_context(files.atomic_path(hierarc)), result)
        write_report(output, TITLE + ": blinded" * blind, report.h0_sections(result), metrics)
    logger.info(report.finding(metrics))
    for warning in metrics["warnings"]:
        logger.warning(warning)
    return metrics


def _check(name: str, values: Sequence[float] | None, *limits: tuple[float, float]) -> None:
    if values is not None and not (
        len(values) == len(limits)
        and all(low <= own <= high for own, (low, high) in zip(values, limits, strict=True))
    ):
        ranges = ", and then its error from ".join(f"{low:g} to {high:g}" for low, high in limits)
        raise ValueError(f"`{name}` is {' '.join(map(str, values))}. Give a value from {ranges}.")
