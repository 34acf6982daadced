import numpy as np
import pytest
from scipy import stats

from sbilens.calibration.verdict import held_out_verdict, judge, worst


def trials(problem, number, rng, **settings):
    return [judge(**problem(rng, **settings), rng=rng) for _ in range(number)]


def in_first(value, others):
    return np.array([value, others, others, others, others])


def assert_rarely_refused(judgements):
    """At most 5% do not pass, within trial error."""
    refused = sum(judgement.verdict != "pass" for judgement in judgements)
    assert refused <= stats.binom.ppf(0.95, len(judgements), 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("draws", "number"), [(20, 200), (100, 120), (1000, 30)])
def test_an_exact_posterior_passes(gaussian, rng, draws, number):
    assert_rarely_refused(trials(gaussian, number, rng, draws=draws, correlation=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(("dimensions", "draws"), [(1, 20), (1, 100), (3, 20)])
def test_an_exact_bounded_and_skewed_posterior_passes(binomial, rng, dimensions, draws):
    assert_rarely_refused(trials(binomial, 80, rng, dimensions=dimensions, draws=draws))


@pytest.mark.slow
def test_two_modes_are_informative_though_their_variance_is_the_priors(mirror, rng):
    assert_rarely_refused(trials(mirror, 30, rng))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "start", "end"),
    [
        ({"width": in_first(1 / 1.1, 1)}, "a: error bars are", "times too narrow"),
        ({"width": in_first(1.1, 1)}, "a: error bars are", "times too wide"),
        ({"bias": in_first(0.15, 0)}, "a: estimates are biased high", "σ"),
    ],
)
def test_small_faults_are_caught_and_named(gaussian, rng, fault, start, end):
    named = [
        any(sentence.startswith(start) and sentence.endswith(end) for sentence in judgement.faults)
        for judgement in trials(gaussian, 100, rng, draws=200, **fault)
    ]
    assert sum(named) >= stats.binom.ppf(0.001, 100, 0.88)  # the documented power


@pytest.mark.parametrize(
    ("width", "bias", "draws"), [(1 / 1.3, 0, 20), (2, -0.5, 100), (0.01, 0, 100), (1, 6, 1000)]
)
def test_the_size_of_a_fault_is_right_within_its_error(gaussian, rng, width, bias, draws):
    problem = gaussian(rng, dimensions=1, width=width, bias=bias, draws=draws)
    found = {check.kind: check for check in judge(**problem, rng=rng).checks}
    assert found["width"].size == pytest.approx(-np.log(width), abs=3 * found["width"].error)
    assert found["bias"].size == pytest.approx(bias / width, abs=3 * found["bias"].error)


def test_a_correlation_left_out_fails_and_is_named(gaussian, rng):
    for judgement in trials(gaussian, 5, rng, correlation=0.8, claimed=0):
        fault = next(sentence for sentence in judgement.faults if sentence.startswith("a and b"))
        assert float(fault.split("correlation of ")[1].split()[0]) == pytest.approx(0.8, abs=0.05)


def test_a_correlation_of_changing_sign_left_out_fails(gaussian, rng):
    signed = rng.choice([-0.8, 0.8], 1000)
    for judgement in trials(gaussian, 5, rng, correlation=signed, claimed=0):
        assert judgement.verdict == "fail"
        assert any(check.failed for check in judgement.checks if check.kind == "alignment")


def test_a_gaussian_in_place_of_a_skewed_posterior_fails(rng):
    centre = 5 * rng.standard_normal((2000, 1))
    samples = centre[:, None] + rng.standard_normal((2000, 100, 1))
    truth = centre + (rng.gamma(1, size=(2000, 1)) - 1)
    judgement = judge(samples, truth, rng=rng)
    assert judgement.verdict == "fail"
    assert any(check.failed for check in judgement.checks if check.kind == "shape")


def test_faults_that_cancel_on_average_show_in_bins_of_a_condition(gaussian, rng):
    seeing = rng.uniform(0.7, 1.3, 1000)
    problem = gaussian(rng, bias=(2 * (seeing - 1))[:, None] * in_first(1, 0))
    problem["conditions"] = {"seeing": seeing}
    faults = judge(**problem, rng=rng).faults
    assert any(fault.startswith("a: estimates") and "where seeing is" in fault for fault in faults)


def test_predictions_shrunk_too_far_show_in_bins_of_the_prediction(gaussian, rng):
    problem = gaussian(rng, dimensions=1)
    problem["samples"] -= 0.15 * problem["samples"].mean(axis=1, keepdims=True)
    assert any("where the prediction is" in fault for fault in judge(**problem, rng=rng).faults)


@pytest.mark.parametrize("count", [5000, 50_000])
def test_faults_too_small_to_matter_pass_however_many_observations(gaussian, rng, count):
    width = np.array([0.97, 1.03, 0.97, 1.03, 0.97])
    problem = gaussian(rng, count=count, draws=30, width=width, bias=0.05)
    assert judge(**problem, rng=rng).verdict == "pass"


def test_a_fault_just_past_the_tolerance_fails_given_enough_observations(gaussian, rng):
    problem = gaussian(rng, count=50_000, draws=30, dimensions=1, width=0.945)
    assert "too narrow" in judge(**problem, rng=rng).faults[0]


@pytest.mark.parametrize("reuse_draws", [False, True])
def test_returning_the_prior_is_uninformative(rng, reuse_draws):
    verdicts = []
    for _ in range(20):
        samples = rng.random((1 if reuse_draws else 1000, 100, 5))
        samples = np.broadcast_to(samples, (1000, 100, 5))
        verdicts.append(judge(samples, rng.random((1000, 5)), rng=rng).verdict)
    assert "pass" not in verdicts
    assert verdicts.count("uninformative") >= 17


def test_a_weakly_informative_posterior_passes(rng):
    centre = np.sqrt(1 - 0.9**2) * rng.standard_normal((1000, 1, 1))
    pool = centre + 0.9 * rng.standard_normal((1000, 101, 1))
    judgement = judge(pool[:, 1:], pool[:, 0], rng=rng)
    assert judgement.verdict == "pass"
    assert judgement.narrowing[0] == pytest.approx(0.1, abs=0.02)


def test_random_numbers_shared_by_all_rows_are_not_taken_for_a_fault(rng):
    judgements = []
    for _ in range(40):
        centre = 3 * rng.standard_normal((1000, 2))
        samples = centre[:, None] + rng.standard_normal((100, 2))
        judgements.append(judge(samples, centre + rng.standard_normal((1000, 2)), rng=rng))
    assert_rarely_refused(judgements)
    assert "same random numbers" in judgements[0].notes[0]


def test_sorted_draws_give_the_same_tests(gaussian, rng):
    problem = gaussian(rng, dimensions=1, width=0.8)
    plain = judge(**problem, rng=rng)
    problem["samples"].sort(axis=1)
    assert judge(**problem, rng=rng).faults == plain.faults


def selected(problem, rows):
    return {
        **problem,
        "samples": problem["samples"][rows],
        "truth": problem["truth"][rows],
        "conditions": {},
    }


@pytest.mark.parametrize(("low", "high"), [(-0.5, 9), (-1, 1), (1, 1.5)])
def test_truths_off_the_prior_withhold_the_verdict(gaussian, rng, low, high):
    problem = gaussian(rng, count=4000, dimensions=2)
    rows = (low < problem["truth"][:, 0]) & (problem["truth"][:, 0] < high)
    judgement = judge(**selected(problem, rows), rng=rng)
    assert (judgement.verdict, judgement.faults) == ("inconclusive", ())
    assert judgement.notes[0].startswith("a: the truths do not follow the prior")


def test_a_badly_biased_model_is_not_excused(gaussian, rng):
    problem = gaussian(rng, dimensions=2, bias=3)
    judgement = judge(**problem, rng=rng)
    assert (judgement.verdict, judgement.notes) == ("fail", ())
    shifted = judge(**selected(problem, problem["truth"][:, 0] > -0.7), rng=rng)
    assert shifted.verdict == "fail"
    assert "do not follow the prior" in shifted.notes[0]


@pytest.mark.parametrize("size", [{"count": 1}, {"count": 30}, {"draws": 1}, {"draws": 5}])
def test_too_little_data_is_inconclusive(gaussian, rng, size):
    judgement = judge(**gaussian(rng, **size), rng=rng)
    assert judgement.verdict == "inconclusive"
    assert "too few" in judgement.summary


@pytest.mark.parametrize("count", [5, 20])
@pytest.mark.parametrize(("fault", "words"), [({"width": 0.1}, "narrow"), ({"bias": -8}, "low")])
def test_a_plainly_wrong_model_fails_on_few_observations(gaussian, rng, count, fault, words):
    judgement = judge(**gaussian(rng, count=count, dimensions=1, **fault), rng=rng)
    assert judgement.verdict == "fail"
    assert words in " ".join(judgement.faults)


@pytest.mark.parametrize(("missing", "verdict"), [(10, "pass"), (200, "inconclusive")])
def test_rows_with_nan_are_counted(gaussian, rng, missing, verdict):
    problem = gaussian(rng)
    problem["samples"][1:missing] = np.nan
    problem["samples"][0, 3, 2] = np.inf
    judgement = judge(**problem, rng=rng)
    assert judgement.verdict == verdict
    assert judgement.notes[0].startswith(f"{missing} of 1,000 observations are left out")


def test_the_verdict_does_not_depend_on_units(gaussian, rng):
    problem = gaussian(rng, width=in_first(0.7, 1))
    units = np.array([1e-20, 1, 1e20, 1e3, 1e-3])
    scaled = {key: problem[key] * units for key in ("samples", "truth", "prior_samples")}
    plain, converted = (
        judge(**p, rng=np.random.default_rng(1)) for p in (problem, problem | scaled)
    )
    assert plain.faults == converted.faults != ()


def test_a_large_offset_does_not_merge_distinct_draws(gaussian, rng):
    problem = gaussian(rng, dimensions=1, width=0.5)
    days = {key: problem[key].astype(float) / 100 + 2.46e6 for key in ("samples", "truth")}
    assert "too narrow" in judge(**days, rng=rng).faults[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth": np.zeros((40, 4))}, "`samples` has shape"),
        ({"samples": np.zeros((20, 40, 5))}, "`samples` has shape"),
        ({"samples": np.full((40, 20, 5), np.nan)}, "every observation has NaN"),
        ({"prior_samples": np.full((50, 5), np.nan)}, "`prior_samples`"),
        ({"conditions": {"seeing": np.zeros(3)}}, "`conditions/seeing` must be 40 numbers"),
        ({"samples": np.zeros((2, 2, 99)), "truth": np.zeros((2, 99))}, "the limit is 64"),
        ({"samples": np.zeros((2**20, 1, 1)), "truth": np.zeros((2**20, 1))}, "fewer observations"),
        ({"samples": np.zeros((1, 2**20, 1)), "truth": np.zeros((1, 1))}, "fewer draws"),
        ({"conditions": dict.fromkeys(map(str, range(65)), np.zeros(40))}, "65 `conditions`"),
    ],
)
def test_bad_input_is_refused(gaussian, rng, change, message):
    with pytest.raises(ValueError, match=message):
        judge(**gaussian(rng, count=40, draws=20) | change, rng=rng)


def test_the_worst_verdict():
    assert worst(["pass", "uninformative"]) == "uninformative"
    assert worst(["inconclusive", "fail", "pass"]) == "fail"


@pytest.mark.parametrize(
    ("settings", "fitted", "verdict", "words"),
    [
        ({"count": 1000}, False, "pass", "No fault was found in 1,000"),
        ({"count": 999}, False, "inconclusive", "Train on 12,000 simulations"),
        ({"count": 1000}, True, "inconclusive", "that no correction was fitted to"),
        ({"count": 60, "width": 0.3}, True, "fail", "too narrow; and 1 more"),
    ],
)
def test_few_held_out_rows_can_fail_a_model_but_not_pass_it(
    gaussian, rng, settings, fitted, verdict, words
):
    found = held_out_verdict(judge(**gaussian(rng, **settings), rng=rng), 12_000, fitted=fitted)
    assert found[0] == verdict and words in found[1]
