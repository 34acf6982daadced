import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.calibration.verdict import judge

quick = settings(derandomize=True, deadline=None, max_examples=15)
cases = st.fixed_dictionaries(
    {"width": st.floats(0.6, 1.6), "bias": st.floats(-0.5, 0.5), "draws": st.integers(10, 60)}
)


def fitted(samples, truth):
    """(2, D) biases and log widths."""
    checks = judge(samples.astype(float), truth, rng=np.random.default_rng(0)).checks
    return np.array([[c.size for c in checks if c.kind == kind] for kind in ("bias", "width")])


def arrays(gaussian, case):
    problem = gaussian(np.random.default_rng(case["draws"]), count=200, dimensions=3, **case)
    return problem["samples"].astype(float), problem["truth"]


@quick
@given(cases, st.sampled_from([np.exp, np.arctan, np.cbrt, lambda x: 1e6 + 1e-3 * x]))
def test_bias_and_width_survive_any_increasing_map(gaussian, case, increasing):
    samples, truth = arrays(gaussian, case)
    np.testing.assert_allclose(
        fitted(increasing(samples), increasing(truth)), fitted(samples, truth), atol=1e-3
    )


@quick
@given(cases, st.integers(0, 2**32))
def test_they_ignore_the_order_of_rows_draws_and_parameters(gaussian, case, seed):
    samples, truth = arrays(gaussian, case)
    rows, draws, columns = map(np.random.default_rng(seed).permutation, samples.shape)
    shuffled = fitted(samples[np.ix_(rows, draws, columns)], truth[np.ix_(rows, columns)])
    np.testing.assert_allclose(shuffled, fitted(samples, truth)[:, columns], atol=1e-3)


@quick
@given(cases)
def test_a_mirror_turns_the_bias_and_keeps_the_width(gaussian, case):
    samples, truth = arrays(gaussian, case)
    mirrored = fitted(-samples, -truth)
    np.testing.assert_allclose(mirrored * [[-1], [1]], fitted(samples, truth), atol=1e-3)


@quick
@given(cases, st.lists(st.integers(0, 200), max_size=8), st.sampled_from([np.nan, np.inf]))
def test_rows_without_a_posterior_change_no_check(gaussian, case, places, marker):
    samples, truth = arrays(gaussian, case)
    padded = np.insert(samples, places, marker, axis=0), np.insert(truth, places, 0, axis=0)
    one, other = (judge(*p, rng=np.random.default_rng(0)) for p in ((samples, truth), padded))
    assert one.checks == other.checks
