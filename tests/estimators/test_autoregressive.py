import math

import numpy as np
import pytest
import torch
from scipy import stats

from sbilens.estimators.autoregressive import Autoregressive
from sbilens.estimators.sketch import Sketch

OPEN = (-math.inf, math.inf)


def started(theta, bounds, condition, jitter=0.0, sketched=False):
    torch.manual_seed(0)
    density = Autoregressive(theta.shape[1], condition.shape[1], width=8, sketched=sketched)
    rows = np.arange(len(theta))
    if density.requires_grad_(False).sketch:
        density.sketch.start(theta, condition, rows)
    density.start(theta, torch.tensor(bounds), condition, rows)
    for weight in density.parameters():
        weight += jitter * torch.randn_like(weight)
    return density


def uneven(*bounds, sketched=False):
    """A density whose members differ, and whose Gaussians reach past the bounds."""
    torch.manual_seed(1)
    theta = 1 + torch.rand(300, len(bounds))
    condition = theta[:, :1] + 0.5 * torch.randn(300, 3)
    return started(theta, bounds, condition, jitter=0.15, sketched=sketched)


@pytest.mark.parametrize("bounds", [(1, 2), (1, math.inf), (-math.inf, 2), OPEN])
def test_draws_follow_a_density_that_is_whole_within_its_bounds(bounds):
    density, condition = uneven(bounds), 1.5 + torch.randn(2, 3)
    draws = density.from_noise(torch.randn(2, 8000, 2), condition)[1, :, 0]
    assert bounds[0] < draws.min() and draws.max() < bounds[1]
    grid = torch.linspace(-8, 11, 60_000)
    heights = density.log_density(grid.expand(2, -1)[..., None], condition)[1].exp()
    cdf = heights.cumsum(dim=0) * 19 / len(grid)
    assert cdf[-1] == pytest.approx(1, abs=0.002)
    assert stats.kstest(draws, lambda values: np.interp(values, grid, cdf)).pvalue > 0.001


@pytest.mark.parametrize("sketched", [False, True])
def test_draws_follow_the_density_in_three_dimensions(sketched):
    density, condition = uneven(*[(1, 2)] * 3, sketched=sketched), 1.5 + torch.randn(1, 3)
    steps = 1 + (torch.arange(50) + 0.5) / 50
    grid = torch.cartesian_prod(steps, steps, steps)
    masses = density.log_density(grid[None], condition)[0].exp() / len(grid)
    draws = density.from_noise(torch.randn(1, 40_000, 6), condition)[0]
    assert masses.sum() == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(draws.mean(dim=0), masses @ grid / masses.sum(), atol=0.005, rtol=0)
    torch.testing.assert_close(draws.T.cov(), grid.T.cov(aweights=masses), atol=0.002, rtol=0)


def test_a_prior_over_six_decades_is_resolved_in_each():
    torch.manual_seed(0)
    exponent = 6 * torch.rand(2000, 1) - 3
    density = started(10**exponent, [(1e-3, 1e3)], exponent + 0.2 * torch.randn(2000, 1))
    draws = density.from_noise(torch.randn(2, 4000, 2), torch.tensor([[-2.0], [2.0]])).log10()
    assert draws.median(dim=1).values[:, 0] == pytest.approx([-2, 2], abs=0.15)
    assert draws.quantile(0.84, dim=1)[:, 0] == pytest.approx([-1.8, 2.2], abs=0.2)


def test_a_rows_draws_ignore_its_batch_mates():
    density = uneven((1, 2), OPEN, sketched=True)
    noise, condition = torch.randn(5, 50, 4), torch.randn(5, 3)
    alone = density.from_noise(noise[3:4], condition[3:4])
    torch.testing.assert_close(density.from_noise(noise, condition)[3:4], alone)


@pytest.mark.parametrize("sketched", [False, True])
def test_a_wild_observation_still_gives_draws_within_the_bounds(sketched):
    density = uneven((1, 2), (1, 2), sketched=sketched)
    draws = density.from_noise(torch.randn(1, 500, 4), torch.full((1, 3), 1e4))
    assert ((draws > 1) & (draws < 2)).all()


def test_a_linear_problem_starts_near_its_answer():
    torch.manual_seed(0)
    theta, matrix = torch.randn(5000, 2), torch.tensor([[1.0, 0.9], [0.0, 0.3], [1.0, 1.0]])
    x = theta @ matrix.T + 0.1 * torch.randn(5000, 3)
    covariance = (torch.eye(2) + matrix.T @ matrix / 0.01).inverse()
    exact = torch.distributions.MultivariateNormal(x @ matrix @ covariance / 0.01, covariance)
    found = -started(theta, [OPEN, OPEN], x).loss(theta, x).mean()
    assert abs(found - exact.log_prob(theta).mean()) < 0.03


@pytest.mark.parametrize("sketched", [False, True])
def test_more_values_than_rows_do_not_make_it_sure(sketched):
    torch.manual_seed(0)
    theta = torch.randn(50, 1)
    density = started(theta, [OPEN], torch.randn(50, 100), sketched=sketched)
    assert density.from_noise(torch.randn(1, 1000, 2), torch.randn(1, 100)).std() > 0.7


def test_recalibration_gives_each_parameter_its_own_width():
    torch.manual_seed(0)
    x = torch.randn(3000, 2)
    density = started(x + 0.1 * torch.randn(3000, 2), [OPEN, OPEN], x)
    density.recalibrate(x + torch.tensor([0.15, 0.093]) * torch.randn(3000, 2), x[:, None])
    draws = density.from_noise(torch.randn(1, 20_000, 4), x[:1])[0]
    assert draws.std(dim=0) == pytest.approx([0.15, 0.093], rel=0.06)


@pytest.mark.parametrize("factor", [0.97, 1.15])
def test_recalibration_pools_parameters_whose_rows_are_too_few(factor):
    """From 100 rows, each one's own width would scatter by 7%."""
    rng = np.random.default_rng(0)
    x, noise = torch.from_numpy(rng.normal(size=(2, 5000, 12))).float()
    density = started(x + 0.1 * noise, [OPEN] * 12, x)
    density.recalibrate(x[:100] + 0.1 * factor * noise[-100:], x[:100, None])
    widths = density.from_noise(torch.randn(1, 20_000, 24), x[:1])[0].std(dim=0).numpy()
    assert widths.mean() == pytest.approx(0.1 * factor, rel=0.05)
    assert widths.std() < 0.03 * widths.mean()


def test_a_sketch_is_as_wrong_about_its_training_rows_as_about_new_ones():
    """With nearly as many values as rows, a regression is twice as good on those that it saw."""
    torch.manual_seed(0)
    x = torch.randn(3300, 150)
    theta = x.mean(dim=1, keepdim=True) + 0.03 * torch.randn(3300, 1)
    sketch, rows = Sketch(1, 150), np.arange(300)
    sketch.start(theta[:300], x[:300], rows)
    misses = sketch.warp(theta)[:, 0] - sketch(x)[:, 0]
    crossed = sketch.warp(theta[:300])[:, 0] - sketch(x[:300], rows)[:, 0]
    assert misses[:300].std() < 0.6 * misses[300:].std()
    assert float(crossed.std() / misses[300:].std()) == pytest.approx(1, abs=0.15)


def test_its_loss_keeps_to_one_device():
    density = Autoregressive(3, 4, width=8, sketched=True).to("meta")
    theta, condition = torch.empty(5, 1, 3, device="meta"), torch.empty(5, 4, device="meta")
    terms = density.log_terms(theta, condition, np.arange(5))
    assert terms.is_meta and terms.shape == (3, 3, 5, 1)
    assert density.sketch.losses(theta[:, 0], condition, np.arange(5)).is_meta
