import numpy as np
import pytest

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge


def fitted(problem):
    return Recalibration.fit(problem["samples"], problem["truth"])


def test_it_repairs_narrow_posteriors_on_other_data(gaussian, rng):
    scale = np.array(fitted(gaussian(rng, count=4000, draws=200, width=0.8)).scale)
    np.testing.assert_allclose(scale, 1 / 0.8, rtol=0.02)
    other = gaussian(rng, draws=200, width=0.8)
    assert judge(**other, rng=rng).verdict == "fail"
    middle = other["samples"].mean(axis=1, keepdims=True)
    other["samples"] = middle + scale * (other["samples"] - middle)
    assert judge(**other, rng=rng).verdict == "pass"


def test_an_exact_or_a_wide_posterior_is_left_as_it_is(binomial, gaussian, rng):
    fits = [fitted(binomial(rng, count=500, draws=30, dimensions=3)) for _ in range(100)]
    assert sum(map(bool, fits)) <= 8  # 2.3 are expected
    assert not fitted(gaussian(rng, width=1.3))


def test_wild_outliers_and_missing_rows_barely_move_it(gaussian, rng):
    problem = gaussian(rng, count=3000, dimensions=1, width=0.5)
    clean = fitted(problem)
    problem["truth"][:10] = 1e6
    problem["samples"][10:20] = np.nan
    assert fitted(problem).scale[0] == pytest.approx(clean.scale[0], rel=0.03)


def test_a_slight_narrowness_that_all_parameters_share_is_mended(gaussian, rng):
    problems = [gaussian(rng, count=1000, draws=200, width=0.96) for _ in range(20)]
    scales = np.array([fitted(problem).scale for problem in problems])
    assert np.mean(scales > 1) > 0.6  # alone, a fifth would show
    assert scales.mean() == pytest.approx(1 / 0.96, abs=0.01)
