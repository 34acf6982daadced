"""`sbilens run`: an experiment from simulation to report."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sbilens.calibration.verdict import worst
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.images.part import ImagePart
from sbilens.models.folder import check_model_folder
from sbilens.observations.options import ReadOptions
from sbilens.reports.page import Section, check_report_folder, write_report
from sbilens.reports.study import main_result
from sbilens.runtime import files
from sbilens.runtime.shards import Workers, resolve_workers
from sbilens.sightlines.part import SightlinePart
from sbilens.studies.images import image_study
from sbilens.studies.sightlines import sightline_study
from sbilens.studies.stages import Stages
from sbilens.studies.study import Study
from sbilens.training.hardware import choose_device

log = logging.getLogger(__name__)


def run(
    experiment: Experiment | Path | str,
    output: Path | str,
    *,
    overrides: Sequence[str] = (),
    workers: Workers | None = None,
    options: ReadOptions | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Leave `model`, `report.html` and `metrics.json` in the folder `output`; return the metrics.

    With both kinds of observation the models are `model/images` and `model/sightlines`. Data sets,
    models and posteriors that were already made with the same settings are kept.
    """
    settings, output = load_experiment(experiment, overrides, options), Path(output)
    resolve_workers(workers)  # a mistake is found now, though each stage has its own default
    choose_device(device)
    check_report_folder(output, "sbilens")
    stages = Stages(output)
    studies = []
    for kind, part in settings.parts.items():
        if not isinstance(part, ImagePart | SightlinePart):
            raise ValueError(f"{kind}: have no study to run. Use `train`, `infer` and `calibrate`.")
        folder = output / "model" / kind if len(settings.parts) > 1 else output / "model"
        check_model_folder(folder)
        studies.append(Study(kind, part, settings.seed, stages, folder, workers, device))
    sections: list[Section] = []
    metrics: dict[str, Any] = {}
    with files.locked_folder(output):
        for study in studies:
            part = study.part
            own, metrics[study.kind] = (
                sightline_study(study, part)
                if isinstance(part, SightlinePart)
                else image_study(study)
            )
            sections += own
        summary = Section("Summary", [main_result(kind, own) for kind, own in metrics.items()])
        verdict = worst(own["verdict"] for own in metrics.values())
        metrics = {
            "verdict": verdict,
            **metrics,
            "experiment": settings.model_dump(mode="json", exclude_unset=True),
        }
        title = (
            "sbilens" if isinstance(experiment, Experiment) else f"sbilens: {Path(experiment).stem}"
        )
        page = write_report(output, title, [summary, *sections], metrics)
    log.info("Wrote %s. Calibration: %s.", page, verdict)
    return json.loads(files.to_json(metrics))
