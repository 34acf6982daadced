import numpy as np
import pytest

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge


def fitted(problem, repeats=1):
    rows = np.tile(np.arange(len(problem["truth"])), repeats)
    return Recalibration.fit(problem["samples"][rows], problem["truth"][rows], rows)


def test_it_repairs_narrow_posteriors_on_other_data(gaussian, rng):
    scale = np.array(fitted(gaussian(rng, count=4000, draws=200, width=0.8)).scale)
    np.testing.assert_allclose(scale, 1 / 0.8, rtol=0.02)
    other = gaussian(rng, draws=200, width=0.8)
    assert judge(**other, rng=rng).verdict == "fail"
    middle = other["samples"].mean(axis=1, keepdims=True)
    other["samples"] = middle + scale * (other["samples"] - middle)
    assert judge(**other, rng=rng).verdict == "pass"


def test_an_exact_posterior_is_barely_widened_and_a_wide_one_not_at_all(binomial, gaussian, rng):
    scales = [fitted(binomial(rng, count=1000, draws=100, dimensions=3)).scale for _ in range(40)]
    # The widths of three parameters are measured to 1.4%, and only excesses count.
    assert np.min(scales) == 1 and np.mean(scales) < 1.01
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
    assert scales.min() > 1.01
    assert scales.mean() == pytest.approx(1 / 0.96, abs=0.01)


def test_a_parameter_that_is_narrower_than_the_rest_is_widened_more(gaussian, rng):
    problem = gaussian(rng, count=4000, draws=200)
    middle = problem["samples"].mean(axis=1, keepdims=True)
    problem["samples"] = middle + (problem["samples"] - middle) / [1.15, 1, 1, 1, 1]
    np.testing.assert_allclose(fitted(problem).scale, [1.15, 1, 1, 1, 1], atol=0.03)


def test_noise_does_not_set_parameters_apart_even_if_rows_repeat(gaussian, rng):
    problems = [gaussian(rng, count=500, width=0.9) for _ in range(20)]
    once, often = (np.log([fitted(own, repeats).scale for own in problems]) for repeats in (1, 4))
    # Fitted one by one, the five would scatter by 3%.
    assert once.std(axis=1, ddof=1).mean() < 0.015
    np.testing.assert_allclose(often, once, atol=0.01)
