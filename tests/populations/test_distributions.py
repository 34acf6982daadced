import numpy as np
import pytest
from scipy import stats

from sbilens.populations.distributions import estimate_distribution, moments, quantiles
from sbilens.populations.families import bounded_masses, gev_location_and_scale


@pytest.mark.parametrize(
    "true",
    [
        stats.norm(0.01, 0.04),
        stats.uniform(1, 2),
        stats.skewnorm(6, -0.04, 0.06),
        stats.truncnorm(-0.5, 3),
        stats.loguniform(0.01, 10),
        stats.lognorm(1.0),
        stats.t(3),
    ],
    ids=lambda true: true.dist.name,
)
def test_a_density_from_samples_is_right_within_its_stated_error(true):
    estimate = estimate_distribution(true.rvs(5000, random_state=0), "prior_samples")
    edges = true.ppf(np.linspace(0, 1, 21))
    assert np.abs(estimate.rebinned(edges) / 0.05 - 1).max() < 0.15
    pulls = (estimate.masses - np.diff(true.cdf(estimate.edges))) / np.linalg.norm(
        estimate.errors, axis=1
    )
    assert estimate.masses @ pulls**2 < 3


def test_a_hard_edge_stays_sharp():
    estimate = estimate_distribution(np.random.default_rng(0).uniform(1, 3, 5000), "prior_samples")
    assert estimate.rebinned(np.array([1.0, 1.02])) == pytest.approx(0.01, rel=0.12)
    assert estimate.support == pytest.approx((1, 3), abs=0.01)


def test_quantiles_match_scipy():
    edges = np.linspace(-8, 8, 2001)
    masses = np.diff(stats.norm.cdf(edges, [[0.0], [1.0]]))
    expected = stats.norm.ppf([[0.16], [0.5]], [0.0, 1.0])
    np.testing.assert_allclose(quantiles(edges, masses, [0.16, 0.5]), expected, atol=1e-4)


@pytest.mark.parametrize("xi", [-0.1, 0.0, 0.3])
def test_the_gev_matches_scipy(xi):
    true = stats.genextreme(xi, -0.01, 0.02)
    edges = np.linspace(-0.3, 2.0, 1000)
    masses = bounded_masses(edges, np.array([[true.mean(), true.std(), xi]]))[0]
    np.testing.assert_allclose(masses, np.diff(true.cdf(edges)), atol=1e-5)
    found = gev_location_and_scale(true.mean(), true.std(), xi)
    assert found == pytest.approx((-0.01, 0.02), abs=1e-5)


def test_a_gaussian_that_reaches_a_bound_is_a_truncated_gaussian_of_those_moments():
    true = stats.truncnorm(-0.5, 4.5, 1.2, 0.4)
    edges = np.linspace(1, 3, 513)
    masses = bounded_masses(edges, np.array([[true.mean(), true.std()], [1.01, 0.5]]))
    np.testing.assert_allclose(masses[0], np.diff(true.cdf(edges)), atol=1e-6)
    assert moments(edges, masses[0]) == pytest.approx((true.mean(), true.std()), rel=1e-4)
    assert not masses[1].any()
