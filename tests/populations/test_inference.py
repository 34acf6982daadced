from dataclasses import replace

import emcee
import numpy as np
import pytest
from scipy import special, stats

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import h0_bias, infer_population


def draw(mu, sigma, count=1000, seed=0):
    return np.random.default_rng(seed).normal(mu, sigma, count)


def closed_form(data, noise=0.025):
    """Medians and deviations of μ and σ for data ~ N(μ, σ² + noise²), under flat hyperpriors."""
    count = len(data)
    sigma = np.linspace(0, data.std() * (1 + 30 / count**0.5), 20_001)
    variance = sigma**2 + noise**2
    weights = special.softmax(
        -(count - 1) * np.log(variance) / 2 - count * data.var() / variance / 2
    )
    return {
        "mu": (data.mean(), np.sqrt(weights @ variance / count)),
        "sigma": (
            np.interp(0.5, np.cumsum(weights), sigma),
            np.sqrt(np.cov(sigma, aweights=weights, bias=True)),
        ),
    }


def assert_agrees(metrics, expected, *, shift, width):
    for name, (median, std) in expected.items():
        assert metrics[name]["median"] == pytest.approx(median, abs=shift * std)
        assert metrics[name]["std"] == pytest.approx(std, rel=width)


def einstein_radii(radii, noise, seed=0):
    """Exact draws for Gaussian noise, under a prior that is uniform from 1 to 3."""
    rng = np.random.default_rng([seed, 2])
    data = rng.normal(radii, noise)[:, None]
    low, high = special.ndtr((1 - data) / noise), special.ndtr((3 - data) / noise)
    samples = data + noise * special.ndtri(rng.uniform(low, high, (len(radii), 500)))
    return Posteriors(samples, ("theta_E",), prior_samples=rng.uniform(1, 3, 5000))


@pytest.mark.parametrize(
    ("mu", "sigma", "count", "noise"),
    [
        (0.01, 0.04, 1000, 0.025),
        (0.04, 0.02, 1000, 0.025),
        (-0.04, 0.005, 1000, 0.025),
        (0.08, 0.005, 1000, 0.025),
        (0.0303, 0.001, 1000, 0.025),
        (0.0, 0.002, 8, 0.003),
        pytest.param(0.04, 0.005, 100_000, 0.025, marks=pytest.mark.slow),
    ],
)
def test_densities_match_the_closed_form(observe, mu, sigma, count, noise):
    data, posteriors = observe(draw(mu, sigma, count), noise=noise)
    metrics = infer_population(posteriors, mu_range=(-1, 1), sigma_prior="uniform").metrics
    assert metrics["method"] == "quadrature"
    assert_agrees(metrics, closed_form(data, noise), shift=0.1, width=0.03)


@pytest.mark.parametrize(("mu", "sigma"), [(0.01, 0.04), (0.04, 0.02), (0.04, 0.005)])
def test_draws_match_the_closed_form(observe, mu, sigma):
    data, posteriors = observe(draw(mu, sigma), draws=2000)
    assert_agrees(infer_population(posteriors).metrics, closed_form(data), shift=0.5, width=0.15)


@pytest.mark.slow
def test_matches_emcee_on_equation_23(observe):
    _, posteriors = observe(draw(0.03, 0.025, 60), noise=0.015, draws=400)
    kappa = posteriors.samples[:, :, 0]
    inverse_prior = 1 / stats.norm.pdf(kappa, 0.01, 0.04)

    def log_posterior(point):
        mu, sigma = point[0], np.exp(point[1])
        if not 0.005 < sigma < 0.1:
            return -np.inf
        ratios = np.exp(-(((kappa - mu) / sigma) ** 2) / 2) / sigma * inverse_prior
        return np.log(ratios.mean(axis=1)).sum()

    sampler = emcee.EnsembleSampler(12, 2, log_posterior)
    start = np.random.default_rng(0).normal([0.03, np.log(0.025)], [0.002, 0.1], (12, 2))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 1000)
    mu, log_sigma = sampler.get_chain(discard=100, flat=True).T
    chains = {"mu": mu, "sigma": np.exp(log_sigma)}
    result = infer_population(posteriors, sigma_range=(0.005, 0.1), sigma_prior="log_uniform")
    expected = {name: (np.median(chain), chain.std()) for name, chain in chains.items()}
    assert_agrees(result.metrics, expected, shift=0.2, width=0.1)


@pytest.mark.slow
def test_intervals_cover_a_population_narrower_than_the_measurements(observe):
    covered = {"mu": 0, "sigma": 0}
    for seed in range(20):
        metrics = infer_population(observe(draw(0.04, 0.005, seed=seed), seed=seed)[1]).metrics
        for name, truth in (("mu", 0.04), ("sigma", 0.005)):
            covered[name] += metrics[name]["p2_5"] < truth < metrics[name]["p97_5"]
    assert min(covered.values()) >= 17


@pytest.mark.slow
def test_the_error_of_few_prior_samples_is_counted(observe):
    data, exact = observe(draw(0.05, 0.01))
    exact = replace(exact, marginal_density=None)
    expected, statistical = closed_form(data)["mu"]
    shifts, stated = [], []
    for seed in range(15):
        prior = draw(0.01, 0.04, 1000, seed=100 + seed)
        metrics = infer_population(replace(exact, prior_samples=prior)).metrics
        shifts.append((metrics["mu"]["median"] - expected) / statistical)
        stated.append(metrics["errors"]["from_prior_samples"])
        assert metrics["mu"]["std"] > 1.1 * statistical
    assert abs(np.mean(shifts)) < 3 * np.std(shifts) / 15**0.5
    assert 0.5 < np.std(shifts) / np.mean(stated) < 1.5


def test_repeating_draws_does_not_shrink_the_monte_carlo_error(observe):
    _, few = observe(draw(0.04, 0.005), draws=120)
    _, many = observe(draw(0.04, 0.005), draws=1200)
    repeated = replace(few, samples=np.tile(few.samples, (1, 10, 1)))
    few, many, repeated = (infer_population(each).metrics for each in (few, many, repeated))
    assert repeated["errors"]["distinct_draws"] == 120
    assert repeated["errors"] == pytest.approx(few["errors"], rel=0.05)
    assert few["errors"]["from_draws"] > 2 * many["errors"]["from_draws"]
    assert few["sigma"]["p2_5"] < 0.005 < few["sigma"]["p97_5"]


def test_a_skewed_prior_with_a_sharp_edge_leaves_no_bias():
    rng = np.random.default_rng(0)
    grid = np.linspace(-0.15, 0.35, 512)
    prior = stats.norm.pdf(grid, 0.01, 0.04) * stats.norm.cdf(grid, -0.052, 0.008)
    kappa = draw(-0.03, 0.008)
    data = np.log(kappa + 0.16) + 0.15 * rng.standard_t(8, len(kappa))
    density = prior * stats.t.pdf(data[:, None] - np.log(grid + 0.16), 8, scale=0.15)

    def sample(values, count):
        below = np.cumsum(values) - values / 2
        return np.interp(rng.random(count), below / values.sum(), grid)

    draws = np.array([sample(row, 2000) for row in density])
    exact = infer_population(Posteriors(draws, grid=grid, density=density, marginal_density=prior))
    sampled = infer_population(Posteriors(draws, prior_samples=sample(prior, 50_000)))
    assert_agrees(exact.metrics, {"mu": (kappa.mean(), 0.0008)}, shift=3, width=0.2)
    for name in ("mu", "sigma"):
        best, found = exact.metrics[name], sampled.metrics[name]
        assert found["p16"] < best["median"] < found["p84"]
        assert best["std"] < found["std"] < 2 * best["std"]


def test_posteriors_with_two_modes_keep_them():
    rng = np.random.default_rng(0)
    data = rng.normal(draw(0.5, 0.05, 300, seed=1), 0.05)
    samples = rng.normal(data[:, None], 0.05, (300, 1000)) * rng.choice([-1, 1], (300, 1000))
    posteriors = Posteriors(samples, ("e1",), prior_samples=rng.uniform(-1, 1, 5000))
    metrics = infer_population(posteriors, mu_range=(0, 1)).metrics
    assert_agrees(metrics, closed_form(data, 0.05), shift=0.5, width=0.15)


@pytest.mark.parametrize("noise", [0.002, 0.1])
@pytest.mark.parametrize("limits", [(1, 3), (1, 1.5)])
def test_a_population_that_touches_hard_bounds_keeps_its_moments(limits, noise):
    radii = np.random.default_rng(0).uniform(*limits, 500)
    metrics = infer_population(einstein_radii(radii, noise)).metrics
    assert metrics["mu"]["median"] == pytest.approx(radii.mean(), abs=0.012)
    assert metrics["sigma"]["median"] == pytest.approx(radii.std(), abs=0.012)
    assert "h0" not in metrics


def test_uninformative_posteriors_constrain_nothing():
    grid = np.linspace(1, 3, 128)
    flat = Posteriors(
        np.full((1000, 1), 2.0), grid=grid, density=np.ones((1000, 128)), marginal_density=grid**0
    )
    metrics = infer_population(flat).metrics
    assert metrics["mu"]["std"] > 0.35
    assert metrics["sigma"]["p97_5"] > 0.6
    assert "h0" not in metrics


def test_one_parameter_of_several_scales_with_its_units():
    one = einstein_radii(draw(1.6, 0.12, 200), 0.05)
    both = Posteriors(
        one.samples * [1, 1000], ("arcsec", "mas"), prior_samples=one.prior_samples * [1, 1000]
    )
    arcsec, mas = (infer_population(both, parameter=name).metrics for name in both.parameters)
    for name in ("mu", "sigma"):
        assert mas[name]["median"] == pytest.approx(1000 * arcsec[name]["median"], rel=1e-4)
    with pytest.raises(ValueError, match="one of: arcsec, mas"):
        infer_population(both)


def test_the_gev_recovers_a_skewed_population(observe):
    true = stats.genextreme(-0.12, -0.01, 0.015)
    _, posteriors = observe(true.rvs(1000, random_state=0), noise=0.008)
    metrics = infer_population(posteriors, family="gev").metrics
    for name, value in (("mu", true.mean()), ("sigma", true.std()), ("xi", -0.12)):
        assert metrics[name]["median"] == pytest.approx(value, abs=3 * metrics[name]["std"])
    assert metrics["xi"]["std"] < 0.05


@pytest.mark.parametrize("draws", [None, 300])
def test_row_order_does_not_matter(observe, draws):
    _, posteriors = observe(draw(0.02, 0.02, 200), draws=draws)
    shuffled = posteriors.take(np.random.default_rng(0).permutation(200))
    one, other = infer_population(posteriors).metrics, infer_population(shuffled).metrics
    for name in ("mu", "sigma"):
        assert one[name] == pytest.approx(other[name], rel=1e-6)


def test_the_marginal_is_divided_out_in_preference_to_the_prior(observe):
    data, posteriors = observe(draw(0.04, 0.02, 300), draws=500)
    wrong = replace(posteriors, prior_samples=draw(-0.02, 0.04, 20_000))
    mended = replace(wrong, marginal_samples=posteriors.prior_samples)
    assert infer_population(wrong).metrics["mu"]["median"] > data.mean() + 0.008
    assert infer_population(mended).metrics["mu"]["median"] == pytest.approx(data.mean(), abs=5e-4)


def test_h0_terms_follow_the_paper(observe):
    metrics = infer_population(observe(draw(0.08, 0.02, 400))[1]).metrics
    assert metrics["h0"]["error_from_mean"] == pytest.approx(0.032 / 20 / 0.92, rel=0.06)
    assert metrics["h0"]["error_from_scatter"] == pytest.approx(0.02 / 20 / 0.92, rel=0.15)
    assert h0_bias(0.029, 0.08) == pytest.approx(0.05579, abs=5e-4)  # Table 4, C4


@pytest.mark.parametrize(
    ("mu", "sigma", "config", "options", "expected"),
    [
        (0.02, 0.02, {"calibration_verdict": "pass"}, {}, None),
        (0.02, 0.0, {}, {}, "upper limit"),
        (0.02, 0.0, {}, {"sigma_prior": "log_uniform"}, "upper limit"),
        (0.12, 0.02, {}, {}, "past the training support"),
        (0.02, 0.02, {"calibration_verdict": "fail"}, {}, "failed calibration"),
        (0.02, 0.02, {"observed": True, "centred_on": "random", "z_lens": 0.5}, {}, "own group"),
        (0.02, 0.02, {"derived": ["shear"]}, {}, "response was not measured"),
        (0.02, 0.02, {}, {"mu_range": (0.03, 0.1)}, "`mu_range`"),
    ],
)
def test_warnings(observe, mu, sigma, config, options, expected):
    _, posteriors = observe(draw(mu, sigma, 300), config=config)
    warnings = infer_population(posteriors, **options).metrics["warnings"]
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


def test_flagged_rows_are_kept_and_rows_without_an_estimate_are_counted(observe):
    data, posteriors = observe(draw(0.02, 0.02, 400))
    posteriors.density[:5] = np.nan
    extreme = data > np.quantile(data, 0.95)
    posteriors = replace(posteriors, flags=tuple("outlier" * int(flag) for flag in extreme))
    kept, dropped = (infer_population(posteriors, drop_flagged=b).metrics for b in (False, True))
    assert_agrees(kept, closed_form(data[5:]), shift=0.1, width=0.03)
    assert kept["observations"]["without_estimate"] == 5
    assert kept["observations"]["flagged_kept"] == extreme[5:].sum()
    assert any("drop_flagged" in warning for warning in kept["warnings"])
    assert dropped["mu"]["median"] < kept["mu"]["median"] - 1.5 * kept["mu"]["std"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"config": {"aligned": True}}, {}, "`alignment=none`"),
        ({"flags": ("outlier", "") * 10}, {}, "10 of 20 .* not from the model's domain"),
        ({"prior_samples": None}, {}, "Add `prior_samples`"),
        ({"prior_samples": np.zeros(5000)}, {}, "too few"),
        ({"prior_samples": np.full(5000, np.nan)}, {}, "NaN"),
        ({"prior_samples": draw(5, 0.1)}, {}, "the prior they were made with"),
        ({"samples": np.full((20, 50), np.nan)}, {}, "0 usable rows"),
        ({"samples": np.repeat(draw(0, 0.02, (20, 3)), 100, axis=1)}, {}, "distinct draws"),
        ({"grid": np.geomspace(1, 9, 20), "density": np.ones((20, 20))}, {}, "evenly spaced"),
        ({"grid": np.linspace(-1, 1, 10**5), "density": np.ones((20, 10**5))}, {}, "to 10,000"),
        ({"grid": np.linspace(5, 6, 20), "density": np.ones((20, 20))}, {}, "same units"),
        ({"samples": np.zeros((2**20, 1)), "names": (), "flags": ()}, {}, "limit is 1,000,000"),
        ({}, {"parameter": "gamma"}, "one of: kappa"),
        ({}, {"family": "cauchy"}, "gaussian or gev"),
        ({}, {"mu_range": (1, 2)}, "overlaps"),
        ({}, {"sigma_range": (0.1, 0.01)}, "lower and then a higher"),
        ({}, {"xi_range": (-0.1, 0.1)}, "belongs to the GEV"),
    ],
)
def test_refusals(observe, changes, options, message):
    _, posteriors = observe(draw(0, 0.02, 20), draws=50, prior_samples=2000)
    with pytest.raises(ValueError, match=message):
        infer_population(replace(posteriors, **changes), **options)


def test_a_far_outlier_neither_coarsens_the_cells_nor_goes_unreported():
    radii = draw(1.5, 0.002, 300)
    metrics = infer_population(einstein_radii(np.append(radii, 2.9), 0.001)).metrics
    assert metrics["sigma"]["median"] == pytest.approx(radii.std(), rel=0.1)
    assert metrics["observations"]["beyond_reach"] == 1
    assert "ignores them: 1" in metrics["warnings"][0]


def test_a_grid_too_coarse_for_the_population_is_refused(observe):
    with pytest.raises(ValueError, match="cannot resolve"):
        infer_population(observe(draw(0.02, 0.0002, 50), noise=0.0003)[1])


def test_two_precise_observations_leave_a_sharp_peak_with_long_tails():
    metrics = infer_population(einstein_radii(np.array([1.5, 1.503]), 0.002)).metrics
    assert metrics["mu"]["median"] == pytest.approx(1.5015, abs=0.005)
    assert metrics["sigma"]["p97_5"] > 0.1
