import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sbilens.simulators.sightlines.selection import capped_chances, choose, pool_size
from sbilens.simulators.sightlines.settings import TEST_SETS, KappaDistribution


def skewed(rng, size):
    return rng.lognormal(np.log(0.06), 0.45, size) - 0.067


def grown_pool(rng, target, n):
    pool = np.empty(0)
    while (size := pool_size(pool, target, n)) > len(pool):
        pool = np.r_[pool, skewed(rng, size - len(pool))]
    return pool


@pytest.mark.parametrize("name", ["B2", "B3", "C1", "C2", "C3", "C4"])
def test_a_reachable_target_is_met(name):
    rng, target = np.random.default_rng(0), TEST_SETS[name]
    pool = grown_pool(rng, target, 2000)
    rows = choose(pool, target, 2000, rng)
    assert len(set(rows)) == 2000
    assert stats.kstest(pool[rows], "norm", (target.mean, target.std)).statistic < 0.04


def test_an_unfillable_tail_is_taken_whole_and_the_rest_keeps_its_shape():
    rng, target = np.random.default_rng(0), TEST_SETS["A"]
    pool = grown_pool(rng, target, 20_000)
    chosen = pool[choose(pool, target, 20_000, rng)]
    assert len(pool) == 85_000
    assert np.sum(chosen < -0.052) == np.sum(pool < -0.052) > 0
    upper_half = (chosen[chosen > target.mean] - target.mean) / target.std
    assert stats.kstest(upper_half, "halfnorm").statistic < 0.02


def test_the_choice_ignores_where_a_sightline_is_in_the_pool():
    rng = np.random.default_rng(0)
    rows = choose(skewed(rng, 50_000), TEST_SETS["B3"], 3000, rng)
    assert stats.kstest(rows / 50_000, "uniform").pvalue > 0.01


def test_a_target_outside_the_sky_is_refused_early():
    pool = skewed(np.random.default_rng(0), 8 * 4250)
    with pytest.raises(ValueError, match=r"too few sightlines.*kappa\.mean"):
        pool_size(pool, KappaDistribution(-0.1, 0.005), 1000)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-14, 1.0), min_size=1, max_size=40), st.floats(0, 1))
def test_capped_chances_sum_to_n(weights, share):
    n = max(1, round(share * len(weights)))
    chances = capped_chances(np.array(weights), n)
    assert chances.sum() == pytest.approx(n)
    assert np.all(np.diff(chances[np.argsort(weights)]) >= 0)
