"""`sbilens calibrate`: a verdict and a report on posteriors whose truths are known."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sbilens.calibration.verdict import worst
from sbilens.data.posteriors import Posteriors
from sbilens.reports.assessment import Assessment, assess
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import check_report_folder, write_report

logger = logging.getLogger(__name__)

TITLE = "Calibration report"
Source = Path | str | Posteriors


def calibrate(
    posteriors: Source | Sequence[Source] | Mapping[str, Source],
    output: Path | str,
    *,
    seed: int = 0,
) -> dict[str, Any]:
    """Write `report.html`, `figures/*.pdf` and `metrics.json` into `output`; return the metrics.

    Several runs, as a sequence or by name, are shown side by side. Their metrics are then under
    `runs`, and `verdict` is the worst of theirs.
    """
    check_report_folder(Path(output), TITLE)
    runs = {name: _assess_source(source, seed) for name, source in _named(posteriors).items()}
    if len(runs) == 1:
        metrics = next(iter(runs.values())).metrics
    else:
        metrics = {
            "verdict": worst(run.verdict for run in runs.values()),
            "faults": [f"{name}: {fault}" for name, run in runs.items() for fault in run.faults],
            "runs": {name: run.metrics for name, run in runs.items()},
        }
    write_report(Path(output), TITLE, calibration_sections(runs), metrics)
    for name, run in runs.items():
        logger.info("%s: %s. %s", name, run.verdict, run.judgement.summary)
        for sentence in (*run.faults, *run.metrics["notes"]):
            logger.info("  %s", sentence)
    return metrics


def _named(posteriors: Source | Sequence[Source] | Mapping[str, Source]) -> dict[str, Source]:
    """Runs by name: a file's stem, or as much more as it takes to tell them apart."""
    if not isinstance(posteriors, Source) and not posteriors:
        raise ValueError("There are no posteriors to calibrate. Give at least one file.")
    if isinstance(posteriors, Mapping):
        return {str(name): source for name, source in posteriors.items()}
    sources = [posteriors] if isinstance(posteriors, Source) else list(posteriors)
    paths = [Path("posteriors" if isinstance(source, Posteriors) else source) for source in sources]
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [str(Path(*path.parts[-2:])) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return dict(zip(names, sources, strict=True))


def _assess_source(source: Source, seed: int) -> Assessment:
    if isinstance(source, Posteriors):
        return assess(source, seed=seed)
    posteriors = Posteriors.read(source)
    try:
        return assess(posteriors, seed=seed)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
