"""The verdicts of the demo's networks over many seeds, on held-out rows and on new ones."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import sbilens
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.reports.assessment import assess
from sbilens.runtime.files import to_json
from sbilens.studies.stages import Stages
from sbilens.studies.study import Study


def verdicts(demo: Experiment, name: str, seed: int, folder: Path) -> dict[str, object]:
    """Without a target, the main model is the one that the demo calls `no adaptation`."""
    changes: dict[str, Any] = {"baselines": {}} | ({"target": None} if name == "unadapted" else {})
    kind = "sightlines" if name == "sightlines" else "images"
    part: Any = demo.part(kind).model_copy(update=changes)
    study = Study(kind, part, seed, Stages(folder), folder / "model", workers=1)
    study.train_all()
    test = study.data(study.domains[-1], test=True)
    model = sbilens.load_model(folder / "model")
    run = assess(sbilens.infer(model, test, folder / "test.h5", workers=1), seed=seed)
    return {
        "held_out": model.card.calibration_verdict,
        "held_out_summary": model.card.calibration_summary,
        "test": run.verdict,
        "faults": run.faults,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["adapted", "unadapted", "sightlines"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    arguments, found = parser.parse_args(), {}
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            found[seed] = verdicts(load_experiment("demo"), arguments.model, seed, Path(scratch))
    print(to_json(found))
