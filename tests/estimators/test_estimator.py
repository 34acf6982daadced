import gc
import math

import numpy as np
import pytest
import torch
from sbi.neural_nets.estimators import ConditionalDensityEstimator
from scipy import stats

from sbilens.calibration.recalibration import Recalibration
from sbilens.estimators.densities import draw
from sbilens.estimators.estimator import Estimator

NAMES = ["mixture", "gaussian", "maf", "spline"]


def estimator_on(name, *bounds):
    torch.manual_seed(0)
    estimator = Estimator(name, len(bounds), 4)
    estimator.support.fit(1 + torch.rand(500, len(bounds)), torch.tensor(bounds))
    estimator.support.std /= 4  # an untrained flow is wide enough to pile up on a bound
    for weight in estimator.requires_grad_(False).parameters():
        weight += 0.05 * torch.randn_like(weight)
    return estimator


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("bounds", [(1, 2), (0, math.inf), (-math.inf, 3), (-math.inf, math.inf)])
@pytest.mark.parametrize("members", [1, 3])
def test_draws_follow_the_density_with_any_bounds_and_recalibration(name, bounds, members):
    estimator, embeddings = estimator_on(name, bounds), torch.randn(2, members, 4)
    estimator.recalibration = Recalibration(shift=(0.3,), scale=(0.7,))
    draws = estimator.from_noise(torch.randn(2, 4000, 3), embeddings)[1, :, 0]
    assert bounds[0] <= draws.min() and draws.max() <= bounds[1]
    grid = torch.linspace(draws.min() - 0.5, draws.max() + 0.5, 20_000)
    density = estimator.log_prob(grid.expand(2, -1)[..., None], embeddings)[1].exp()
    cdf = density.cumsum(dim=0) * (grid[1] - grid[0])
    assert cdf[-1] == pytest.approx(1, abs=0.01)
    assert stats.kstest(draws, lambda values: np.interp(values, grid, cdf)).statistic < 0.035


@pytest.mark.parametrize("name", NAMES)
def test_draws_follow_the_density_in_two_dimensions(name):
    estimator, embeddings = estimator_on(name, (1, 2), (0.5, 2.5)), 2 * torch.randn(1, 1, 4)
    steps = (torch.arange(150) + 0.5) / 150
    grid = torch.cartesian_prod(1 + steps, 0.5 + 2 * steps)
    weights = estimator.log_prob(grid[None], embeddings)[0].softmax(dim=0)
    draws = estimator.from_noise(torch.randn(1, 20_000, 4), embeddings)[0]
    torch.testing.assert_close(draws.mean(dim=0), weights @ grid, atol=0.01, rtol=0)
    torch.testing.assert_close(draws.T.cov(), grid.T.cov(aweights=weights), atol=0.004, rtol=0)


def test_aleatoric_and_epistemic_parts_make_up_the_variance():
    estimator, embeddings = (
        estimator_on("gaussian", (-math.inf, math.inf)),
        5 * torch.randn(3, 20, 4),
    )
    aleatoric, epistemic = estimator.uncertainties(embeddings)
    total = estimator.from_noise(torch.randn(3, 100_000, 3), embeddings).std(dim=1)
    assert (epistemic > 0.1 * aleatoric).all()
    torch.testing.assert_close(torch.hypot(aleatoric, epistemic), total, rtol=0.02, atol=0)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_a_spline_draws_as_zuko_does(dimensions):
    density = estimator_on("spline", *[(1, 2)] * dimensions).density
    noise, summaries = torch.randn(3, 50, dimensions + 1), torch.randn(3, 4)
    expected = density.net(summaries[:, None]).transform.inv(noise[..., :-1].contiguous())
    torch.testing.assert_close(draw(density, noise, summaries), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [*NAMES, "autoregressive"])
def test_every_density_keeps_sbis_contract(name):
    estimator, summaries = estimator_on(name, (1, 2), (0, 3)), torch.randn(3, 4)
    density = estimator.density
    assert isinstance(density, ConditionalDensityEstimator)
    theirs = density.sample((4000,), summaries)
    ours = draw(density, torch.randn(3, 4000, estimator.noise_columns - 1), summaries)
    assert theirs.shape == (4000, 3, 2)
    assert stats.ks_2samp(theirs[:, 2, 1], ours[2, :, 1]).statistic < 0.045
    log_density = density.log_prob(theirs[:5], summaries)
    torch.testing.assert_close(density.loss(theirs[4], summaries), -log_density[4])
    each = torch.stack([summaries.roll(step, dims=0) for step in range(5)])
    expected = [density.log_prob(theirs[step, None], each[step]) for step in range(5)]
    torch.testing.assert_close(density.log_prob(theirs[:5], each), torch.cat(expected))
    assert density.log_prob(theirs[:5], summaries[:1]).shape == (5, 3)


def test_a_recalibrated_density_has_the_gradient_of_its_values():
    estimator = estimator_on("gaussian", (-math.inf, math.inf)).double()
    estimator.recalibration = Recalibration(shift=(0.3,), scale=(0.7,))
    summaries = torch.randn(2, 1, 4, dtype=torch.double, requires_grad=True)
    theta = torch.full((2, 1, 1), 1.5, dtype=torch.double)
    assert torch.autograd.gradcheck(lambda own: estimator.log_prob(theta, own), summaries)


@pytest.mark.parametrize("name", NAMES)
def test_drawing_leaves_no_tensors_for_the_garbage_collector(name):
    estimator = estimator_on(name, (1, 2), (0, math.inf))
    noise, embeddings = torch.randn(3, 3000, 4), torch.randn(3, 1, 4)

    def tensors_after_drawing():
        estimator.from_noise(noise, embeddings)
        return sum(type(held) is torch.Tensor for held in gc.get_objects())

    gc.disable()
    try:
        assert tensors_after_drawing() >= tensors_after_drawing()
    finally:
        gc.enable()
