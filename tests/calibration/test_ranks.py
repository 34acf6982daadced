import numpy as np
import pytest
from scipy import special, stats

from sbilens.calibration.c2st import c2st
from sbilens.calibration.joint import joint_ranks
from sbilens.calibration.rank_fit import fit_ranks
from sbilens.calibration.ranks import coverage, ecdf, ecdf_band, ks_test, sbc_ranks, to_quantiles


def test_ties_keep_the_ranks_of_a_discrete_parameter_uniform(rng):
    pool = rng.choice([0.1, 0.2, 0.7], (5000, 21, 1))
    ranks = sbc_ranks(pool[:, 1:].astype(np.float32), pool[:, 0], rng=rng)
    assert stats.chisquare(np.bincount(ranks[:, 0], minlength=21)).pvalue > 0.001


def test_ks_equals_scipys(rng):
    values = rng.random(300) ** 1.2
    expected = stats.kstest(values, "uniform")
    assert ks_test(values) == pytest.approx((expected.statistic, expected.pvalue))


def test_coverage_matches_the_closed_form(gaussian, rng):
    problem = gaussian(rng, count=4000, draws=300, dimensions=1, width=0.7)
    ranks = sbc_ranks(problem["samples"], problem["truth"], rng=rng)[:, 0]
    levels = np.array([0.3, 0.68, 0.95])
    expected = 2 * special.ndtr(0.7 * special.ndtri((1 + levels) / 2)) - 1
    np.testing.assert_allclose(
        coverage(to_quantiles(ranks, 300, rng=rng), levels), expected, atol=0.025
    )


def test_the_band_holds_whole_curves_95_percent_of_the_time(rng):
    levels, low, high = ecdf_band(300)
    curves = np.array([ecdf(values, levels) for values in rng.random((2000, 300))])
    assert ((low <= curves) & (curves <= high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("draws", [10, 1000])
def test_the_fit_is_unbiased_and_knows_its_error(rng, draws):
    ranks = rng.binomial(draws, special.ndtr(rng.normal(0.4, 1.5, (500, 1000))))
    fit = fit_ranks(list(ranks), draws)
    pulls = (fit.value - [0.4, np.log(1.5)]) / fit.error
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.15)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize("count", [10, 100])
def test_the_fits_p_values_hold_in_the_tail(rng, count):
    p = fit_ranks(list(rng.integers(101, size=(4000, count))), 100).p
    np.testing.assert_allclose((p < 0.01).mean(axis=0), 0.01, atol=0.005)


def test_joint_ranks_are_uniform_for_few_draws_of_a_curved_posterior(rng):
    pool = rng.standard_exponential((6000, 9, 2))
    pool[..., 1] += pool[..., 0] ** 2
    joint = joint_ranks(pool[:, 1:], pool[:, 0], rng=rng)
    for ranks in (joint.ellipsoid, joint.products[:, 0], joint.alignments[:, 0]):
        assert stats.chisquare(np.bincount(ranks, minlength=9)).pvalue > 0.001


@pytest.mark.parametrize("levels", [21, 10**9])
def test_c2st_falls_in_its_null_range_95_percent_of_the_time(rng, levels):
    results = [c2st(*rng.integers(levels, size=(2, 200)), rng=rng) for _ in range(200)]
    inside = [result.null_range[0] <= result.accuracy <= result.null_range[1] for result in results]
    assert 0.9 <= np.mean(inside) <= 0.99
