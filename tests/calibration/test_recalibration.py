import numpy as np
import pytest
from scipy import stats

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge


def recalibrated(recalibration, samples):
    offset, scale = recalibration.affine(samples.mean(axis=1), samples.std(axis=1))
    return offset[:, None] + scale[:, None] * samples


def test_it_repairs_faults_on_other_data_and_leaves_the_rest_alone(gaussian, rng):
    width, bias = np.array([1, 0.6, 1.5, 0.05, 1]), np.array([0, 0, 0.5, 2, -0.4])
    held_out = gaussian(rng, count=4000, draws=200, width=width, bias=bias)
    recalibration = Recalibration.fit(held_out["samples"], held_out["truth"])
    assert (recalibration.shift[0], recalibration.scale[0]) == (0, 1)
    np.testing.assert_allclose(recalibration.scale, 1 / width, rtol=0.04)
    np.testing.assert_allclose(recalibration.shift * width, -bias, atol=0.06)
    other = gaussian(rng, draws=200, width=width, bias=bias)
    assert judge(**other, rng=rng).verdict == "fail"
    other["samples"] = recalibrated(recalibration, other["samples"])
    assert judge(**other, rng=rng).verdict == "pass"


@pytest.mark.parametrize("shape", [stats.gamma(4), stats.t(4), stats.uniform()])
def test_it_repairs_posteriors_of_other_shapes(rng, shape):
    def faulty(count):
        centre = 10 * rng.standard_normal((count, 1, 1))
        pool = (shape.rvs((count, 1001, 1), random_state=rng) - shape.mean()) / shape.std()
        return centre + 0.3 + 0.6 * pool[:, 1:], (centre + pool)[:, 0]

    recalibration = Recalibration.fit(*faulty(3000))
    samples, truth = faulty(1000)
    assert judge(recalibrated(recalibration, samples), truth, rng=rng).verdict == "pass"


def test_an_exact_posterior_is_left_as_it_is(binomial, rng):
    problems = (binomial(rng, count=500, draws=30, dimensions=3) for _ in range(100))
    fits = [Recalibration.fit(problem["samples"], problem["truth"]) for problem in problems]
    assert sum(fit != Recalibration((0, 0, 0), (1, 1, 1)) for fit in fits) <= 9


def test_wild_outliers_and_missing_rows_barely_move_it(gaussian, rng):
    problem = gaussian(rng, count=3000, dimensions=1, width=0.5)
    clean = Recalibration.fit(problem["samples"], problem["truth"])
    problem["truth"][:10] = 1e6
    problem["samples"][10:20] = np.nan
    recalibration = Recalibration.fit(problem["samples"], problem["truth"])
    assert recalibration.scale[0] == pytest.approx(clean.scale[0], rel=0.03)
    assert recalibration.shift[0] == pytest.approx(clean.shift[0], abs=0.05)


def test_affine_is_the_stated_map(rng):
    mean, std, u = rng.random((3, 4, 2), dtype=np.float32)
    offset, scale = Recalibration((0.5, 0.0), (2.0, 1.0)).affine(mean, std)
    assert offset.dtype == scale.dtype == np.float32
    np.testing.assert_allclose(
        offset + scale * u, mean + [0.5, 0] * std + [2, 1] * (u - mean), atol=1e-6
    )


def test_a_slight_narrowness_that_all_parameters_share_is_mended(gaussian, rng):
    problems = [gaussian(rng, count=1000, draws=200, width=0.96) for _ in range(20)]
    scales = np.array([Recalibration.fit(p["samples"], p["truth"]).scale for p in problems])
    assert np.mean(scales > 1) > 0.6  # alone, a fifth would show
    assert scales.mean() == pytest.approx(1 / 0.96, abs=0.01)


def test_a_false_alarm_does_little_harm(gaussian, rng):
    problems = (gaussian(rng, count=1000, draws=100) for _ in range(150))
    shifts = np.abs([Recalibration.fit(p["samples"], p["truth"]).shift for p in problems])
    assert 0 < shifts.max() < 0.06  # in full, each would be over 0.09
