import numpy as np
import pytest
from scipy import ndimage

from sbilens.adaptation.instrument import EFFECTS, KNOTS, NO_CHANGE, Grid, Instrument


def instrument(shape, own_noise, least_kept=0.0, **effects):
    change = NO_CHANGE.copy()
    for name, value in effects.items():
        change[EFFECTS[name]] = value
    return Instrument(change, Grid(shape), np.full(shape, own_noise), least_kept)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("shape", "sigmas"), [((30,), [2]), ((12, 16, 3), [2, 2, 0]), ((5,), [0])])
def test_the_signal_is_blurred_as_scipy_blurs_it_but_not_across_channels(shape, sigmas):
    rows = normal(4, *shape)
    made = instrument(shape, 1.0, gain=np.log(1.5), blur=4.0, offset=-2).signal(rows)
    assert made == pytest.approx(1.5 * ndimage.gaussian_filter(rows, [0, *sigmas]) - 2, abs=1e-3)


@pytest.mark.parametrize("effects", [{"blur": 2.0}, {"gain": 0.3}, {"gain": -0.3, "blur": 1.0}])
@pytest.mark.parametrize("variance", [0.6, 1.0, 4.0])
def test_white_noise_ends_at_the_targets_level_whatever_is_done_to_the_signal(effects, variance):
    rows, own = normal(20_000, 12), instrument((12,), 1.0, noise=np.log(variance), **effects)
    made = own.degraded(rows, np.zeros_like(rows)) + own.noise(len(rows), np.random.default_rng(1))
    assert np.cov(made.T) == pytest.approx(variance * np.eye(12), abs=0.05 * variance)


def test_correlated_noise_has_an_autoregressions_covariance_up_to_the_edges():
    power = 0.75 / (1.25 - np.cos(KNOTS))  # for ρ = 0.5
    own = instrument((20,), 1e-6, noise=np.log(1e6), correlation=np.log(power))
    made = own.noise(20_000, np.random.default_rng(0))
    lags = abs(np.subtract.outer(*[np.arange(20)] * 2))
    assert np.cov(made.T) == pytest.approx(0.5**lags, abs=0.06)


def test_noise_that_varies_between_rows_keeps_its_mean():
    made = instrument((400,), 1.0, noise=np.log(2), spread=0.5).noise(
        4000, np.random.default_rng(0)
    )
    assert made.var() == pytest.approx(1, rel=0.05)
    assert np.log(made.var(axis=1)).var() == pytest.approx(0.5, rel=0.1)


def test_no_more_of_the_sources_noise_is_removed_than_is_allowed():
    rows = normal(2000, 10)
    made = instrument((10,), 1.0, 0.5, noise=-8).degraded(rows, np.zeros_like(rows))
    assert made.std() == pytest.approx(0.5, rel=0.03)
