"""A toy whose prior depends on the context: κ's width grows with the source's redshift."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.populations.reweighting import reweighted_summary
from sbilens.reports.assessment import assess

GRID = np.linspace(-0.4, 0.4, 640)
NOISE = 0.025


def prior_of(z):
    return 0.03 * (z - 2), 0.02 + 0.01 * z


def observe(kappa, z, form, rng, noise=NOISE):
    """The data, and their exact posteriors under each row's prior."""
    data = rng.normal(kappa, noise)
    centre, width = (each[:, None] for each in prior_of(z))
    std = (noise**-2 + width**-2) ** -0.5
    mean = std**2 * (data[:, None] / noise**2 + centre / width**2)
    priors = rng.normal(centre, width, (len(z), 1000))
    fields = {"prior_samples": priors[..., None]}
    if form == "densities":
        fields = {
            "grid": GRID,
            "density": stats.norm.pdf(GRID, mean, std),
            "row_prior_density": stats.norm.pdf(GRID, centre, width),
            "prior_samples": priors[:, :100].ravel(),
        }
    samples = rng.normal(mean, std, (len(z), 1000))
    return data, Posteriors(samples, ("kappa",), truth=kappa, context={"depth": z}, **fields)


def pooled(posteriors):
    samples = posteriors.prior_samples
    if samples is None:
        samples = posteriors.row_prior_samples[:, :100].ravel()
    return replace(
        posteriors, prior_samples=samples, row_prior_samples=None, row_prior_density=None
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("form", "within"), [("densities", 0.1), ("draws", 0.4)])
def test_the_population_is_recovered_only_with_each_rows_prior(rng, form, within):
    data, posteriors = observe(rng.normal(0.04, 0.02, 600), rng.uniform(1, 3, 600), form, rng)
    error = data.std() / len(data) ** 0.5
    metrics = infer_population(posteriors).metrics
    assert metrics["divided_by"].startswith("row_prior")
    assert metrics["mu"]["median"] == pytest.approx(data.mean(), abs=within * error)
    assert metrics["mu"]["std"] == pytest.approx(error, rel=0.06)
    assert metrics["sigma"]["median"] == pytest.approx((data.var() - NOISE**2) ** 0.5, abs=0.001)
    wrong = infer_population(pooled(posteriors)).metrics
    assert abs(wrong["mu"]["median"] - data.mean()) > 3 * error


def test_uniform_priors_whose_edges_differ_by_row(rng):
    low = rng.uniform(0.6, 1.2, (400, 1))
    high = low + rng.uniform(1, 2, (400, 1))
    data = rng.normal(rng.normal(1.4, 0.06, (400, 1)), 0.08)
    levels = rng.uniform(*special.ndtr(([low, high] - data) / 0.08), (400, 1000))
    posteriors = Posteriors(
        data + 0.08 * special.ndtri(levels), row_prior_samples=rng.uniform(low, high, (400, 1000))
    )
    metrics = infer_population(posteriors).metrics
    assert metrics["mu"]["median"] == pytest.approx(data.mean(), abs=0.002)
    assert metrics["sigma"]["median"] == pytest.approx((data.var() - 0.08**2) ** 0.5, abs=0.005)


def test_prior_samples_that_rows_share_err_together(rng):
    z = np.repeat([1.5, 2.5], 300)
    _, posteriors = observe(rng.normal(0.04, 0.02, 600), z, "draws", rng)
    shared = replace(
        posteriors, row_prior_samples=posteriors.row_prior_samples[[0, -1]].repeat(300, 0)
    )
    own, together = (infer_population(p).metrics["errors"] for p in (posteriors, shared))
    assert together["from_prior_samples"] > 4 * own["from_prior_samples"] > 0


@pytest.mark.parametrize("form", ["densities", "draws"])
def test_each_field_is_reweighted_to_its_own_natural_distribution(rng, form):
    z = np.array([1.0, 2.0, 3.0])
    data, posteriors = observe(np.array([-0.01, 0.0, 0.05]), z, form, rng)
    natural = stats.norm.pdf(GRID, 0, 0.012 * z[:, None])
    found = reweighted_summary(replace(posteriors, grid=GRID, row_natural_density=natural))
    std = (NOISE**-2 + (0.012 * z) ** -2) ** -0.5
    within = 1e-4 if form == "densities" else 2.5e-3
    assert found["median"] == pytest.approx(data * (std / NOISE) ** 2, abs=within)
    assert found["std"] == pytest.approx(std, abs=within)


@pytest.mark.parametrize("form", ["densities", "draws"])
def test_calibration_judges_each_row_by_its_own_prior(rng, form):
    z = rng.uniform(1, 3, 600)
    _, posteriors = observe(rng.normal(*prior_of(z)), z, form, rng)
    scores = assess(posteriors).metrics["parameters"]["kappa"]
    assert "depth" in {part["of"] for part in scores["bins"]}
    assert scores["mad"] == pytest.approx(NOISE, rel=0.06)  # the likelihood's own width

    _, blind = observe(posteriors.truth[:, 0], z, form, rng, noise=10)
    assert assess(blind).verdict == "uninformative"
    assert assess(pooled(blind)).verdict == "pass"

    _, shuffled = observe(rng.permutation(posteriors.truth[:, 0]), z, form, rng)
    assert "do not follow the prior" in assess(shuffled).metrics["notes"][0]
