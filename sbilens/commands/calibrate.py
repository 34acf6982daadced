"""`sbilens calibrate`: a verdict and a report on posteriors whose truths are known."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sbilens.calibration.verdict import worst
from sbilens.data.posterior_fields import known_name
from sbilens.data.posteriors import Posteriors, PosteriorsLike, opened
from sbilens.reports.assessment import Assessment, assess
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import check_report_folder, write_report

logger = logging.getLogger(__name__)

TITLE = "Calibration report"
Runs = PosteriorsLike | Sequence[PosteriorsLike] | Mapping[str, PosteriorsLike]


def calibrate(posteriors: Runs, output: Path | str, *, seed: int = 0) -> dict[str, Any]:
    """Write `report.html`, `figures/*.pdf` and `metrics.json` into `output`; return the metrics.

    A run is a file, `Posteriors`, or a dict of arrays or tensors. Several, as a sequence or by
    name, are shown side by side. Their metrics are then under `runs`, and `verdict` is the worst.
    """
    check_report_folder(Path(output), TITLE)
    runs = {name: _assess(run, seed) for name, run in _named(posteriors).items()}
    if len(runs) == 1:
        metrics = next(iter(runs.values())).metrics
    else:
        verdict = worst(run.verdict for run in runs.values())
        metrics = {
            "verdict": verdict,
            "summary": " ".join(
                f"{name}: {run.judgement.summary}"
                for name, run in runs.items()
                if run.verdict == verdict
            ),
            "faults": [f"{name}: {fault}" for name, run in runs.items() for fault in run.faults],
            "runs": {name: run.metrics for name, run in runs.items()},
        }
    write_report(Path(output), TITLE, calibration_sections(runs), metrics)
    for name, run in runs.items():
        logger.info("%s: %s. %s", name, run.verdict, run.judgement.summary)
        for sentence in (*run.faults, *run.metrics["notes"]):
            logger.info("  %s", sentence)
    return metrics


def _named(posteriors: Runs) -> dict[str, PosteriorsLike]:
    """Runs by name: a file's stem, or as much more as it takes to tell them apart."""
    if isinstance(posteriors, Mapping) and all(
        isinstance(run, Path | str | Posteriors | Mapping) and known_name(name) != "samples"
        for name, run in posteriors.items()
    ):
        runs, names = list(posteriors.values()), [str(name) for name in posteriors]
    else:
        several = isinstance(posteriors, Sequence) and not isinstance(posteriors, str)
        runs = list(posteriors) if several else [posteriors]  # type: ignore[arg-type]
        paths = [Path(run if isinstance(run, Path | str) else "posteriors") for run in runs]
        names = [path.stem for path in paths]
        if len(set(names)) < len(names):
            names = [str(Path(*path.parts[-2:])) for path in paths]
    if not runs:
        raise ValueError("There are no posteriors to calibrate. Give at least one file.")
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def _assess(run: PosteriorsLike, seed: int) -> Assessment:
    with opened(run) as posteriors:
        return assess(posteriors, seed=seed)
