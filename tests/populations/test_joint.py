"""Joint populations, against closed forms, the grid and emcee."""

from dataclasses import replace

import emcee
import numpy as np
import pytest
from populations.toys import TOYS, Linear
from scipy import special, stats

from sbilens.commands.population import population
from sbilens.data.description import Response
from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.populations.response import measure_response, pooled_response

ONE = Linear(np.array([[1.5]]), np.array([0.6]), np.array([0.5]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def jointly(posteriors, **options):
    """A stated response, even a perfect one, takes a lone parameter off the grid."""
    perfect = posteriors.config.updated(response={posteriors.parameters[0]: {}})
    metrics = infer_population(replace(posteriors, config=perfect), **options).metrics
    assert metrics["method"] == "joint"
    return metrics


def assert_holds(summary, truth, sigmas=3):
    assert summary["median"] == pytest.approx(truth, abs=sigmas * summary["std"])


def test_a_degenerate_parameter_is_fitted_too_and_matches_the_closed_form(rng):
    toy = TOYS["degenerate"]
    data, posteriors = toy.observe(rng, 500, 500)
    metrics = infer_population(posteriors, parameter="p0").metrics
    peaks = data @ np.linalg.inv(toy.mixing)
    error = peaks[:, 0].std() / 500**0.5
    assert list(metrics["parameters"]) == ["p0", "p1"]
    assert metrics["mu"]["median"] == pytest.approx(peaks[:, 0].mean(), abs=0.8 * error)
    assert metrics["mu"]["std"] == pytest.approx(error, rel=0.15)
    assert_holds(metrics["sigma"], 0.5)
    assert infer_population(posteriors, parameter="p0", alone=True).metrics["mu"]["median"] > 0.3


def test_correlations_match_the_closed_form(rng):
    toy = TOYS["correlated"]
    data, posteriors = toy.observe(rng, 400, 500)
    metrics = infer_population(posteriors, parameter=toy.names).metrics
    covariance = np.cov(data.T / 2.5) - np.eye(3) / 2.5**2
    sigma = np.sqrt(np.diag(covariance))
    for column, name in enumerate(toy.names):
        assert_holds(metrics["parameters"][name]["sigma"], sigma[column], 0.6)
    assert_holds(metrics["correlations"]["p2"]["p0"], covariance[0, 2] / sigma[0] / sigma[2], 0.6)
    assert infer_population(posteriors, parameter="p1").metrics["method"] == "samples"


@pytest.mark.slow
def test_a_trend_matches_least_squares_and_is_drawn(rng, tmp_path):
    toy = TOYS["trending"]
    data, posteriors = toy.observe(rng, 200, 400)
    metrics = population(posteriors, tmp_path, parameter=toy.names, trend="z")
    line = stats.linregress(posteriors.context["z"], (data @ np.linalg.inv(toy.mixing))[:, 0])
    assert_holds(metrics["trend"], line.slope, 0.4)
    assert metrics["trend"]["std"] == pytest.approx(line.stderr, rel=0.12)
    assert_holds(metrics["mu"], line.intercept + line.slope * metrics["trend"]["pivot"], 0.4)
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert drawn == {"population", "objects", "trend", "correlations"}


@pytest.mark.slow
def test_a_selection_matches_emcee_on_the_exact_likelihood(rng, tmp_path):
    toy = replace(ONE, cut=0.0)
    data, posteriors = toy.observe(rng, 400, 500)
    selection = toy.options(rng)["selection"]
    rows = [f"{x:.4f};{found}" for (x,), found in zip(*selection.values(), strict=True)]
    (tmp_path / "found.csv").write_text("\n".join(["P0;Found", *rows]))
    metrics = infer_population(posteriors, selection=tmp_path / "found.csv").metrics

    def log_posterior(points):
        mean, std = 1.5 * points[:, 0], np.hypot(1.5 * points[:, 1], 1)
        prior = -np.sum((points / [2, 1.5]) ** 2, axis=1) / 2
        return prior + (stats.norm.logpdf(data, mean, std) - special.log_ndtr(mean / std)).sum(0)

    sampler = emcee.EnsembleSampler(16, 2, log_posterior, vectorize=True)
    start = rng.normal([0.6, 0.5], 0.05, (16, 2))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 600)
    for name, chain in zip(
        ("mu", "sigma"), sampler.get_chain(discard=100, flat=True).T, strict=True
    ):
        chain = np.abs(chain) if name == "sigma" else chain
        assert_holds(metrics[name], np.median(chain), 0.6)
        assert metrics[name]["statistical_std"] == pytest.approx(chain.std(), rel=0.25)
    assert metrics["shared_errors"]["selection"]["mu"] > 0
    assert infer_population(posteriors).metrics["mu"]["p2_5"] > metrics["mu"]["p84"]


@pytest.mark.slow
def test_a_window_of_selection_in_other_data_is_undone(rng):
    def found(theta):
        return rng.random(len(theta)) < 0.6 * special.expit(3 - 3 * np.abs(theta[:, 0] - 1))

    _, posteriors = ONE.observe(rng, 3000, 300)
    theta = rng.normal(0.5, 1, (20_000, 1))
    selection = {"p0": theta[:, 0], "found": found(theta)}
    kept = posteriors.take(found(posteriors.truth))
    metrics = infer_population(kept, selection=selection, found_elsewhere=True).metrics
    assert_holds(metrics["mu"], 0.6)
    assert_holds(metrics["sigma"], 0.5)
    assert infer_population(kept).metrics["mu"]["p2_5"] > 0.6


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({}, 300),
        ({"sigma": np.zeros(1)}, 300),
        ({"mixing": np.array([[10.0]]), "sigma": np.array([0.15])}, 6),
        ({"box": 1.0, "mixing": np.array([[4.0]])}, 300),
    ],
    ids=["plain", "no scatter", "six objects", "at a hard bound"],
)
def test_one_parameter_matches_the_grid(rng, changes, count):
    _, posteriors = replace(ONE, **changes).observe(rng, count, 600)
    grid, joint = infer_population(posteriors).metrics, jointly(posteriors)
    assert grid["method"] == "samples"
    for name in ("mu", "sigma"):
        width = (grid[name]["p84"] - grid[name]["p16"]) / 2
        for level in ("p16", "median", "p84"):
            assert joint[name][level] == pytest.approx(grid[name][level], abs=0.5 * width)
    assert joint["sigma"]["upper_limit"] == grid["sigma"]["upper_limit"]


def test_the_population_picks_the_mode_of_each_posterior(rng):
    truth = rng.normal(0.3, 0.05, 300)
    ghosts = rng.uniform(-1, 1, (300, 1))
    modes = np.where(rng.random((300, 600)) < 0.3, ghosts, rng.normal(truth, 0.04)[:, None])
    posteriors = Posteriors(rng.normal(modes, 0.04), prior_samples=rng.uniform(-1.2, 1.2, 9000))
    metrics = jointly(posteriors)
    assert_holds(metrics["mu"], 0.3)
    assert metrics["sigma"]["median"] == pytest.approx(0.05, abs=0.012)


@pytest.mark.slow
def test_what_the_data_cannot_tell_apart_stays_uncertain(rng):
    toy = replace(TOYS["degenerate"], mixing=np.array([[3.0], [3.0]]))
    metrics = infer_population(toy.observe(rng, 500, 400)[1], parameter="p0").metrics
    assert metrics["mu"]["std"] > 1
    assert any("cannot tell it from another" in warning for warning in metrics["warnings"])


def test_draws_past_the_tails_of_the_prior_do_not_blow_it_up(rng):
    """The posteriors are those under a Gaussian prior, and the real one has thinner tails."""
    prior = 2 + 0.6 * np.tanh(rng.normal(0, 0.3, 8000))
    means = 2 + 0.55 * (rng.normal(2.3, prior.std() * (0.45 / 0.55) ** 0.5, (60, 1)) - 2)
    spread = prior.std() * 0.45**0.5 * rng.standard_t(8, (60, 1000)) * 0.75**0.5
    metrics = infer_population(Posteriors(means + spread, prior_samples=prior)).metrics
    assert metrics["mu"]["median"] == pytest.approx(2.3, abs=0.07)


def test_shared_errors_move_each_parameter_as_moved_data_do(rng):
    toy = TOYS["degenerate"]
    _, posteriors = toy.observe(rng, 300, 400)
    precision = toy.mixing @ toy.mixing.T
    moves = np.linalg.solve(precision + np.eye(2), precision @ [0.8, 0])
    errors = {"zero": np.tile(moves, (300, 1)), "amplitude": 0.1 * posteriors.samples.mean(axis=1)}
    found = infer_population(replace(posteriors, shared_errors=errors), parameter=toy.names)
    first, second = found.metrics["parameters"].values()
    assert first["shared_errors"]["zero"] == pytest.approx({"mu": 0.8, "sigma": 0}, abs=0.05)
    assert second["shared_errors"]["zero"]["mu"] < 0.05
    assert second["shared_errors"]["amplitude"]["mu"] == pytest.approx(0.1, rel=0.2)
    assert first["mu"]["std"] == pytest.approx(0.8, rel=0.07)


def test_each_rows_own_prior_is_divided_out(rng):
    centre, z = np.split(rng.uniform(-1, 1, (600, 1)), 2)
    data = rng.normal(0.5 + 0.4 * z + 0.5 * centre, 0.9)
    posteriors = Posteriors(
        rng.normal((data / 0.49 + centre) / (1 + 1 / 0.49), (1 + 1 / 0.49) ** -0.5, (300, 500)),
        row_prior_samples=rng.normal(centre, 1, (300, 1000)),
        context={"centre": centre[:, 0]},
    )
    line = stats.linregress(centre[:, 0], data[:, 0])
    assert_holds(infer_population(posteriors, trend="centre").metrics["trend"], line.slope, 0.4)


def test_a_cautious_model_is_measured_and_allowed_for(rng):
    def cautious(theta):
        """It takes its noise of 0.5 for 1, and responds by four fifths."""
        means = rng.normal(0.8 * theta + 0.1, 0.5) / 2
        return rng.normal(means[:, None], 0.5**0.5, (len(theta), 300, 1))

    held_out = rng.standard_normal((2000, 1))
    response = measure_response(cautious(held_out), held_out, ["a"])
    found = response["a"]
    assert (found.gain, found.width, found.offset) == pytest.approx((0.8, 0.5, 0.1), abs=0.04)
    truth = rng.normal(1, 0.6, (500, 1))
    plain = Posteriors(cautious(truth), ("a",), prior_samples=rng.standard_normal(20_000))
    assert infer_population(plain).metrics["sigma"]["p97_5"] < 0.4
    metrics = infer_population(replace(plain, config={"response": response})).metrics
    assert_holds(metrics["mu"], truth.mean())
    assert_holds(metrics["sigma"], truth.std())
    assert metrics["shared_errors"]["gain of the model"]["mu"] == pytest.approx(
        found.gain_error, rel=0.2
    )


def test_a_calibrated_model_has_a_perfect_response_whatever_its_shape(rng):
    truth, noise = rng.uniform(-1, 1, (4000, 1)), rng.uniform(0.1, 1, (4000, 1))
    data = rng.normal(truth, noise)
    levels = rng.uniform(*(special.ndtr((end - data) / noise) for end in (-1, 1)), (4000, 200))
    (found,) = measure_response(
        (data + noise * special.ndtri(levels))[..., None], truth, "a"
    ).values()
    assert found.gain == pytest.approx(1, abs=3 * found.gain_error)
    assert found.width == pytest.approx(1, abs=3 * found.width_error)
    assert max(found.gain_error, found.width_error) < 0.03


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        (25, {}, "cannot carry the reweighting"),
        (100, {"trend": "depth"}, "no context or column `depth`.* one of: z"),
        (100, {"family": "gev"}, "p0, p1 would be fitted"),
        (100, {"found_elsewhere": True}, "belongs to `selection`"),
        (100, {"selection": {"p0": [1, 2], "seen": [0, 1]}}, "needs a column `found`"),
        (100, {"selection": {"p0": np.arange(500), "found": np.ones(500)}}, "not only those"),
        (100, {"mu_range": (5, 6)}, "too little of what the data allow"),
    ],
)
def test_refusals(rng, draws, options, message):
    _, posteriors = TOYS["degenerate"].observe(rng, 40, draws)
    with pytest.raises(ValueError, match=message):
        infer_population(posteriors, parameter="p0", **options)


def test_a_population_where_no_draws_lie_is_refused(rng):
    toy = Linear(np.eye(4), np.full(4, 3.0), np.full(4, 0.2))
    with pytest.raises(ValueError, match="where it has no draws"):
        infer_population(toy.observe(rng, 100, 200)[1], parameter=toy.names)


def test_a_skewed_prior_does_not_pass_for_a_fault(rng):
    truth = rng.lognormal(0, 0.3, (4000, 1))
    centre = rng.normal(np.log(truth), 0.3) / 2
    draws = rng.lognormal(centre, 0.3 / 2**0.5, (4000, 100))[..., None]
    (found,) = measure_response(draws, truth, ["a"], rng.lognormal(0, 0.3, (10**5, 1))).values()
    assert found.gain == pytest.approx(1, abs=3 * found.gain_error)
    assert found.width == pytest.approx(1, abs=3 * found.width_error)


def test_pooling_counts_only_the_spread_that_errors_do_not_explain(rng):
    errors = dict.fromkeys(("gain_error", "width_error", "offset_error"), 0.1)
    offsets, logs = rng.normal(0.3, np.hypot(0.1, 0.2), 500), rng.normal(-0.2, 0.1, 500)
    pairs = zip(offsets, np.exp(logs), strict=True)
    found = pooled_response([Response(offset=a, gain=b, **errors) for a, b in pairs])
    assert (found.offset, found.offset_error) == pytest.approx((0.3, 0.2), rel=0.1)
    assert found.gain == pytest.approx(np.exp(-0.2), rel=0.02)
    assert found.gain_error < 0.04


def test_a_few_posteriors_with_wild_tails_do_no_harm(rng):
    """As for objects in which a model sees no lens: the prior, and a tail far past it."""
    truth = rng.lognormal(0.1, 0.2, (40, 1))
    draws = rng.normal(rng.normal(truth, 0.02), 0.02, (40, 600))
    draws[:8] = np.exp(0.2 + 0.4 * rng.standard_t(4, (8, 600)))
    metrics = jointly(Posteriors(draws, prior_samples=rng.lognormal(0.2, 0.4, 8000).clip(0, 4)))
    assert_holds(metrics["mu"], truth[8:].mean(), 1)
    assert_holds(metrics["sigma"], truth[8:].std(), 1)
    assert metrics["mu"]["std"] < 0.06
