import numpy as np
import pytest

from sbilens.adaptation.instrument import EFFECTS, KNOTS, Grid, Instrument
from sbilens.adaptation.matching import DomainRows, match_instrument
from sbilens.data.training_set import POOR_FIT

pytestmark = pytest.mark.slow


def matched(source, target, **settings):
    def sampled(x, theta=None):
        return DomainRows(x.astype(np.float32), x[:, :0], theta)

    return match_instrument(
        sampled(source["x"], source["theta"]), sampled(target), seed=0, **settings
    )


def test_four_effects_are_measured_together_beside_another_population(lines):
    seen = {"noise": 0.15, "correlated": 0.15, "blur": 1.5, "offset": 0.2, "brighter": True}
    match = matched(lines(4000, 0), lines(2000, 1, **seen)["x"])
    found = match.found
    assert found.effects == {"noise", "correlation", "blur", "offset"}
    assert found.free.tolist() == [True, False]
    assert found.change[EFFECTS["blur"]] == pytest.approx(1.5**2, abs=0.4)
    assert found.change[EFFECTS["offset"]] == pytest.approx(0.2, abs=0.01)
    power = Instrument(found.change, Grid((30,)), match.scatter).noise_power(KNOTS[2:])
    wanted = 0.15**2 * (1 + 0.51 / (1.49 - 1.4 * np.cos(KNOTS[2:])))
    assert power == pytest.approx(wanted, rel=0.2)
    # A gain of 10% moves a height by a tenth of itself, and no width.
    assert np.abs([1, 2.4, 3.5] @ match.errors["gain"]) == pytest.approx([0.24, 0], abs=0.05)


def test_a_large_offset_and_a_narrow_population_are_not_taken_for_a_blur():
    def pulses(count, seed, offset=0.0):
        rng = np.random.default_rng(seed)
        theta = rng.uniform([1, 12, 1, 5], [3, 28, 3, 15], (count, 4))
        if offset:
            theta[:, 0] = rng.normal(2.4, 0.15, count).clip(1, 3)
        height, start, rise, fall = theta.T[..., None]
        days = np.arange(64) - start
        x = offset + height * np.exp(-days / fall) / (1 + np.exp(-days / rise))
        return {"theta": theta, "x": rng.normal(x, 0.1)}

    found = matched(pulses(5000, 0), pulses(2000, 1, offset=0.3)["x"], unseen=0).found
    assert found.effects == {"offset"} and found.p_value > 0.01
    assert found.change[EFFECTS["offset"]] == pytest.approx(0.3, abs=0.01)


def test_a_moved_gaussian_population_is_not_taken_for_an_offset():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=(2000, 3))
    source = {"theta": theta, "x": rng.normal(theta, 0.1)}
    match = matched(source, rng.normal(0.5, 1.005, (1000, 3)))
    assert "offset" not in match.found.effects
    assert match.deviations["offset"] > 0.08


def test_a_change_of_another_kind_is_a_poor_fit(lines):
    sloping = lines(1000, 1)["x"] + np.linspace(-0.1, 0.1, 30)
    assert matched(lines(1000, 0), sloping, effects=["noise", "offset"]).found.p_value < POOR_FIT
