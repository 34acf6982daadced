import re

import numpy as np
import pytest

from sbilens.data.posteriors import Posteriors
from sbilens.reports.assessment import assess
from sbilens.reports.opening import opening
from sbilens.reports.study import learning_curves, main_result


@pytest.mark.parametrize(
    ("flags", "calibration", "status", "summary"),
    [
        (("", "", ""), "pass", "pass", "R runs from 1.000 to 9.000. All 3 rings can be used"),
        (("", "a", "a; b"), None, "check", "R is 1.000. 2 of 3 rings cannot be used."),
        (("a", "a", "a"), None, "check", "3 of 3 rings cannot be used."),
        (("", "", ""), "fail", "fail", "R runs from 1.000 to 9.000. The model failed calibration"),
    ],
)
def test_a_page_opens_with_the_usable_rows(flags, calibration, status, summary):
    config = {"calibration_verdict": calibration}
    posteriors = Posteriors(np.zeros((3, 10, 1)), flags=flags, config=config)
    found = opening(posteriors, "ring", "R", np.array([1.0, 2.0, 9.0]))
    assert found.status == status and found.summary.startswith(summary)


def test_a_study_opens_with_the_main_model_on_the_target():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(500, 1))
    means = rng.normal(truth, 1) / 2

    def run(width):
        draws = rng.normal(means, width * 0.5**0.5, (500, 100))
        return {"adapted": assess(Posteriors(draws, ("e1",), truth=truth)).metrics}

    found = main_result("images", {"main": "adapted", "source": run(1), "target": run(0.5)})
    assert found.status == "fail" and "too narrow" in found.details[0]
    assert "500 target images" in found.summary
    error = float(re.search(r"(0\.\d+) on e1", found.summary)[1])
    assert error == pytest.approx(np.sqrt(np.mean((means - truth) ** 2)), abs=0.01)


def test_one_bad_epoch_does_not_flatten_the_learning_curves():
    history = [{"validation_loss": loss} for loss in (-1.0, -2.0, 500.0, -3.0)]
    (axes,) = learning_curves({"network": history, "counts": []}).axes
    assert axes.get_ylim() == pytest.approx((-3, -1), abs=0.2)
