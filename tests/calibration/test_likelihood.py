import numpy as np
import pytest
from scipy import stats

from sbilens.calibration.likelihood import binned_recovery, likelihood_scores, weighted_recovery
from sbilens.calibration.scores import accuracy_scores

NOISE = 0.5
VARIANCE = 1 / (1 + NOISE**-2)


@pytest.fixture
def measured(rng):
    """A unit normal prior and a Gaussian likelihood: truths, data, posterior means and draws."""
    truth = rng.standard_normal(1000)
    data = truth + NOISE * rng.standard_normal(1000)
    mean = VARIANCE * data / NOISE**2
    return truth, data, mean, rng.normal(mean[:, None], VARIANCE**0.5, (1000, 1000))


def test_dividing_out_the_prior_recovers_the_likelihood(measured, rng):
    truth, data, mean, samples = measured
    scores = likelihood_scores(samples, truth, rng.standard_normal(50_000))
    assert np.median(np.abs(scores.centre - data)) < 0.03
    assert np.median(scores.sigma) == pytest.approx(NOISE, rel=0.03)
    assert np.median(scores.mad) == pytest.approx(NOISE, rel=0.03)
    exact_mae = stats.foldnorm.median(np.abs(data - truth) / NOISE, scale=NOISE)
    assert np.median(scores.mae / exact_mae) == pytest.approx(1, abs=0.03)
    assert np.median(scores.log_p - stats.norm.logpdf(truth, data, NOISE)) == pytest.approx(
        0, abs=0.04
    )
    exact = stats.norm.logpdf(truth, mean, VARIANCE**0.5)
    assert scores.log_posterior.mean() == pytest.approx(exact.mean(), abs=0.02)


def test_a_density_on_a_grid_gives_the_exact_log_posterior(measured):
    truth, _, mean, samples = measured
    grid = np.linspace(-6, 6, 1000)
    density = 7 * stats.norm.pdf(grid, mean[:, None], VARIANCE**0.5)
    scores = likelihood_scores(samples[:, :20], truth, grid=grid, density=density)
    exact = stats.norm.logpdf(truth, mean, VARIANCE**0.5)
    np.testing.assert_allclose([scores.log_posterior, scores.log_p], [exact, exact], atol=0.003)
    with pytest.raises(ValueError, match="`grid` must be"):
        likelihood_scores(samples, truth, grid=grid[::-1], density=density)


def test_binned_recovery_is_free_of_the_priors_pull(measured, rng):
    truth, _, _, samples = measured
    table = binned_recovery(likelihood_scores(samples, truth, rng.standard_normal(50_000)), truth)
    slope = np.polyfit([row["truth"] for row in table], [row["mean"] for row in table], 1)[0]
    assert slope == pytest.approx(1, abs=0.06)  # the posterior means have a slope of 0.8


def test_weighted_recovery_follows_equations_25_to_27():
    # Weights 4 and 1: W = 5, V = 17/25, and Σ w (κ − mean)² / W = 4.
    found = weighted_recovery(np.array([1.0, 6.0]), np.array([0.5, 1.0]))
    assert found == pytest.approx((2, np.sqrt(4 * 17 / 25), np.sqrt(4 * 25 / 8)))


def test_accuracy_scores_match_the_closed_form(measured):
    truth, _, mean, _ = measured
    scores = accuracy_scores(mean, np.full(1000, VARIANCE**0.5), truth, np.array([-1.0, 1.0]))
    assert scores == pytest.approx({"r2": 0.8, "mse": 0.2, "chi2": 1, "contraction": 0.8}, rel=0.1)
