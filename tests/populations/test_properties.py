from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sbilens.populations.inference import infer_population

quick = settings(derandomize=True, deadline=None, max_examples=10, phases=[Phase.generate])
populations = st.builds(
    lambda mu, sigma, count: np.random.default_rng(count).normal(mu, sigma, count),
    st.floats(-0.04, 0.06),
    st.floats(0.005, 0.04),
    st.integers(20, 150),
)


def assert_alike(one, other, *, shift=0.0, factor=1.0, within):
    """`other` is of `shift + factor × κ`; `within` is in standard deviations."""
    one, other = infer_population(one).metrics, infer_population(other).metrics
    moved = {"mu": (shift, factor), "sigma": (0, abs(factor))}
    for name, (offset, scale) in moved.items():
        back = (other[name]["median"] - offset) / scale
        assert back == pytest.approx(one[name]["median"], abs=within * one[name]["std"])
        assert other[name]["std"] / abs(scale) == pytest.approx(one[name]["std"], rel=within)


@quick
@given(populations, st.floats(-1e4, 1e4), st.integers(-20, 20), st.sampled_from([-1, 1]))
def test_a_change_of_units_zero_or_sign_carries_through(observe, kappa, zero, decades, sign):
    _, plain = observe(kappa, draws=200, prior_samples=5000, parameters=("x",))
    factor = sign * 10.0**decades
    arrays = {name: factor * (zero + getattr(plain, name)) for name in ("samples", "prior_samples")}
    assert_alike(plain, replace(plain, **arrays), shift=factor * zero, factor=factor, within=0.05)


@quick
@given(populations, st.integers(0, 2**32))
def test_the_order_of_draws_does_not_matter(observe, kappa, seed):
    _, plain = observe(kappa, draws=200, prior_samples=5000)
    rng = np.random.default_rng(seed)
    for samples in (rng.permuted(plain.samples, axis=1), np.sort(plain.samples, axis=1)):
        assert_alike(plain, replace(plain, samples=samples), within=0.001)


@quick
@given(populations, st.integers(0, 2**32))
def test_densities_need_no_normalisation_and_empty_rows_say_nothing(observe, kappa, seed):
    _, plain = observe(kappa)
    padded = plain.take(np.arange(-3, len(plain)))
    factors = 10 ** np.random.default_rng(seed).uniform(-9, 9, (len(padded), 1))
    factors[:3] = np.nan
    assert_alike(plain, replace(padded, density=padded.density * factors), within=1e-6)
