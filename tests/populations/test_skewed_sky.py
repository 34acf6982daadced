"""A lognormal sky, whose κ grows with the source's redshift, seen through weak likelihoods."""

from dataclasses import replace

import numpy as np
import pytest
from population_accuracy import GRID, skewed_sky

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population


@pytest.mark.parametrize(("redshifts", "overdensity"), [((2, 2), 0.7), ((0.7, 3), 0)])
def test_mu_and_sigma_are_those_of_the_fields_whatever_their_skew(redshifts, overdensity):
    posteriors = skewed_sky(np.random.default_rng(0), overdensity, redshifts=redshifts, count=3000)
    metrics = infer_population(posteriors).metrics
    mu, sigma = posteriors.truth.mean(), posteriors.truth.std()
    assert metrics["mu"]["median"] == pytest.approx(mu, abs=3 * metrics["mu"]["statistical_std"])
    assert metrics["sigma"]["median"] == pytest.approx(sigma, rel=0.15)
    assert metrics["warnings"] == []
    assert infer_population(posteriors, family="gaussian").metrics["sigma"]["median"] < 0.85 * sigma


def test_a_zero_point_error_is_not_understated_for_skewed_posteriors():
    plain = skewed_sky(np.random.default_rng(0), 0, redshifts=(1.5, 2.5))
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
