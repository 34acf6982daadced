"""The verdicts of the demo's default models over many seeds, on held-out rows and on new ones."""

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


def verdicts(demo: Experiment, kind: str, seed: int, folder: Path) -> dict[str, object]:
    part: Any = demo.part(kind).model_copy(update={"baselines": {}})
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
    parser.add_argument("kind", choices=["images", "sightlines"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    arguments, found = parser.parse_args(), {}
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            found[seed] = verdicts(load_experiment("demo"), arguments.kind, seed, Path(scratch))
    print(to_json(found))
