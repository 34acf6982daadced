"""The study of Tamargo-Arizmendi 2023: each model's accuracy and calibration in each domain."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from sbilens.images.dataset import ImageData
from sbilens.images.kind import ImageKind
from sbilens.models.folder import load_model
from sbilens.models.model import Model
from sbilens.reports.assessment import Assessment
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import Plot, Section
from sbilens.reports.study import example_images, learning_curves, score_table
from sbilens.studies.study import Study

AVERAGED = ("chi2", "r2", "mse", "coverage_68", "ks_p", "c2st_ranks", "c2st_dap")


def image_study(study: Study) -> tuple[list[Section], dict[str, Any]]:
    """Run the stages, and return the report's sections and metrics."""
    study.train_all()
    tests: dict[str, Path] = {
        domain: study.data(domain, test=True) for domain in reversed(study.domains)
    }
    runs = {domain: study.assess_all(path) for domain, path in tests.items()}
    data = {domain: ImageData.read(path) for domain, path in tests.items()}
    models = {name: load_model(folder) for name, folder in study.models.items()}
    scores: dict[str, dict[str, dict[str, Any]]] = {
        domain: {name: image_scores(run, models[name], data[domain]) for name, run in own.items()}
        for domain, own in runs.items()
    }
    overview = Section(
        "Lens images",
        [
            "A model that is adapted to the target is judged there. It has not seen the source's "
            "clean images, so it flags them."
            if len(tests) > 1
            else "Judged on new simulations.",
            *(
                score_table(own, f"On {len(data[domain]):,} {domain} lenses")
                for domain, own in scores.items()
            ),
            Plot(
                "images_examples",
                example_images({domain: own.images for domain, own in data.items()}),
                "Test images.",
            ),
            Plot(
                "images_learning",
                learning_curves({name: model.card.history for name, model in models.items()}),
                "Each model's best loss so far on its own validation set, over that of each epoch.",
            ),
        ],
    )
    details = [
        part
        for domain, own in runs.items()
        for part in calibration_sections(own, prefix=f"Images, {domain}")
    ]
    verdict = runs[study.domains[-1]][study.main].verdict
    return [overview, *details], {"verdict": verdict, "main": study.main, **scores}


def image_scores(run: Assessment, model: Model, test: ImageData) -> dict[str, Any]:
    """A run's metrics, with its loss in nats and its means over the parameters."""
    parameters = run.metrics["parameters"].values()
    means = {key: np.array([own[key] for own in parameters], float).mean() for key in AVERAGED}
    if test.theta is not None:
        context = cast(ImageKind, model.card.inputs).simulated(test).context
        means["loss"] = -np.nanmean(model.log_prob(test.theta, test.images, context=context))
    return means | {"shift_p_value": model.card.shift_p_value} | run.metrics
