"""A lognormal sky, whose κ grows with the source's redshift, seen through weak likelihoods."""

from dataclasses import replace

import numpy as np
import pytest

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population

GRID = np.linspace(-0.12, 0.5, 512)
LOG_WIDTH, NOISE = 0.45, 0.9


def survey(redshifts, *, overdensity, count=3000):
    """Exact posteriors under the natural sky, of fields `overdensity` σ denser than it."""
    rng = np.random.default_rng(0)
    z = rng.uniform(*redshifts, (count, 1))
    emptiest = 0.036 * z**1.1
    score = rng.normal(overdensity, 1, (count, 1))
    density = np.maximum(1 + GRID / emptiest, 1e-9)
    scores = np.log(density) / LOG_WIDTH + LOG_WIDTH / 2
    natural = np.exp(-(scores**2) / 2) / density
    return Posteriors(
        np.zeros((count, 1)),
        ("kappa",),
        truth=emptiest * np.expm1(LOG_WIDTH * score - LOG_WIDTH**2 / 2),
        grid=GRID,
        density=natural * np.exp(-(((scores - rng.normal(score, NOISE)) / NOISE) ** 2) / 2),
        row_prior_density=natural,
        context={"z_source": z[:, 0]},
    )


@pytest.mark.parametrize(("redshifts", "overdensity"), [((2, 2), 0.7), ((0.7, 3), 0)])
def test_mu_and_sigma_are_those_of_the_fields_whatever_their_skew(redshifts, overdensity):
    posteriors = survey(redshifts, overdensity=overdensity)
    metrics = infer_population(posteriors).metrics
    mu, sigma = posteriors.truth.mean(), posteriors.truth.std()
    assert metrics["mu"]["median"] == pytest.approx(mu, abs=3 * metrics["mu"]["statistical_std"])
    assert metrics["sigma"]["median"] == pytest.approx(sigma, rel=0.15)
    assert metrics["warnings"] == []
    assert infer_population(posteriors, family="gaussian").metrics["sigma"]["median"] < 0.85 * sigma


def test_a_zero_point_error_is_not_understated_for_skewed_posteriors():
    plain = survey((1.5, 2.5), overdensity=0, count=1000)
    ratios = plain.density / np.maximum(plain.row_prior_density, 1e-300)
    density = [np.interp(GRID - 0.003, GRID, row) for row in ratios] * plain.row_prior_density
    before, after = (each @ GRID / each.sum(axis=1) for each in (plain.density, density))
    metrics = infer_population(replace(plain, shared_errors={"sky": after - before})).metrics
    assert np.mean(after - before) < 0.002
    assert 0.9 * 0.003 < metrics["shared_errors"]["sky"]["mu"] < 1.5 * 0.003


def test_well_measured_redshifts_do_not_outvote_the_others():
    rng = np.random.default_rng(0)
    z, kappa, noise = np.repeat([[1, 2.5], [0.01, 0.05], [0.01, 0.04]], 1000, axis=1)
    data = rng.normal(kappa, noise)
    density = np.exp(-(((GRID - data[:, None]) / noise[:, None]) ** 2) / 2)
    posteriors = Posteriors(
        np.zeros((2000, 1)),
        ("kappa",),
        grid=GRID,
        density=density,
        marginal_density=np.ones_like(GRID),
        context={"z_source": z},
    )
    mu = infer_population(posteriors, family="gaussian").metrics["mu"]
    assert mu["median"] == pytest.approx(data.mean(), abs=0.001)  # by precision it would be 0.02
    # One σ serves both groups, which makes the error somewhat cautious.
    assert 1 < mu["std"] / (data.std() / 2000**0.5) < 1.3
