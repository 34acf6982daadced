"""One lens's distance, against closed forms and plain importance sampling."""

import numpy as np
import pytest
from scipy import stats

from sbilens.cosmography.distance import SLOPES, distance_likelihood
from sbilens.cosmography.matching import LeftOut, Matched
from sbilens.populations.distributions import Distribution
from sbilens.simulators.lensing.distances import DAYS_PER_MPC_ARCSEC2 as DAYS

MEAN = np.array([0.12, 0.25, 0.6])
LOGS = np.log(3000) + np.linspace(-0.6, 0.6, 1201)


def percentiles(density):
    return np.interp([0.16, 0.5, 0.84], (np.cumsum(density) - density / 2) / density.sum(), LOGS)


def lens(days, errors, slopes, potentials):
    covariance = np.diag(np.square(errors)) if np.ndim(errors) == 1 else errors
    return Matched(np.asarray(days, float), covariance, slopes, potentials, "")


@pytest.fixture
def quad():
    rng = np.random.default_rng(0)
    slopes = rng.normal(2, 0.06, 1000)
    return slopes, (slopes - 1)[:, None] * (MEAN + 0.005 * rng.standard_t(4, (1000, 3)))


@pytest.mark.parametrize("error", [0.01, 0.25, 4.0])
def test_three_correlated_delays_give_the_closed_form_of_gaussian_potentials(error):
    rng = np.random.default_rng(1)
    model = 0.05**2 * np.outer(MEAN, MEAN) + np.diag([0.002, 0.004, 0.03]) ** 2
    noise = error**2 * (np.eye(3) + 1) / 2
    days = rng.multivariate_normal(DAYS * 3000 * rng.multivariate_normal(MEAN, model), noise)
    potentials = rng.multivariate_normal(MEAN, model, 20_000)
    found = distance_likelihood(lens(days, noise, rng.normal(2, 0.003, 20_000), potentials))
    exact = [
        stats.multivariate_normal.pdf(days, scale * MEAN, noise + scale**2 * model)
        for scale in DAYS * np.exp(LOGS)
    ]
    expected = percentiles(np.array(exact))
    assert found.quantiles == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_ratios_that_depend_on_the_slope_measure_it_as_importance_sampling_does():
    rng = np.random.default_rng(2)
    slopes = np.append(2.15, rng.normal(2, 0.15, 200_000))
    shapes = MEAN + np.outer(np.log(slopes - 1), [0.1, -0.1, 0])
    potentials = (slopes - 1)[:, None] * rng.normal(shapes, 0.004)
    days = DAYS * 3000 * potentials[0]
    found = distance_likelihood(lens(days, [0.5] * 3, slopes[1:1001], potentials[1:1001]))
    best = potentials @ days / np.vecdot(potentials, potentials)
    weights = np.exp(-np.sum((days - best[:, None] * potentials) ** 2, axis=1) / (2 * 0.5**2))
    logs = rng.normal(np.log(best / DAYS), 0.5 / np.linalg.norm(days))
    expected = np.quantile(logs, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
    assert np.ptp(expected) < 0.2  # the prior alone leaves 0.3
    assert found.quantiles == pytest.approx(expected, abs=0.015)


def test_kappa_moves_the_true_distance_up(quad):
    plain = distance_likelihood(lens(DAYS * 3000 * MEAN, [0.25] * 3, *quad))
    sheet = Distribution.from_cells(np.array([0.199, 0.201]), np.ones(1))
    isothermal = np.isclose(SLOPES, 2)
    for own, expected in ((plain, 3000), (plain.behind(sheet), 3000 / 0.8)):
        median = percentiles(own.at(LOGS, isothermal)[0])[1]
        assert np.exp(median) == pytest.approx(expected, rel=0.004)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda days: -days, "wrong order"),
        (lambda days: days[[1, 0, 2]], "ratios"),
        (lambda days: days * [1, 1.4, 1], "ratios"),
    ],
)
def test_delays_that_no_model_fits_are_refused(quad, change, reason):
    with pytest.raises(LeftOut, match=f"no model fits.*{reason}"):
        distance_likelihood(lens(change(DAYS * 3000 * MEAN), [0.25] * 3, *quad))


def test_a_model_that_cannot_carry_the_delays_is_refused(quad):
    slopes, potentials = quad
    with pytest.raises(LeftOut, match="slope was fixed"):
        distance_likelihood(lens([10, 20, 50], [1] * 3, 0 * slopes + 2, potentials))
    with pytest.raises(LeftOut, match="which of these images is first"):
        distance_likelihood(lens([1], [1], slopes, potentials[:, :1] - 0.12))
