import pytest
import torch

from sbilens.embeddings.arrays import PlainValues
from sbilens.embeddings.base import Warp


@pytest.mark.parametrize("unit", [1e-25, 1.0, 1e25])
def test_a_warp_bends_only_the_columns_that_need_it(unit):
    torch.manual_seed(0)
    normal = torch.randn(2000)
    columns = [normal, torch.rand(2000), (3 * normal).exp(), -(3 * normal).exp(), normal * 0 + 2]
    values, warp = unit * torch.stack(columns, dim=1), Warp(5)
    warp.fit(values)
    warped = warp(values)
    straight = (values[:, :2].double() - values[:, :2].double().mean(dim=0)) / unit
    torch.testing.assert_close(
        warped[:, :2], (straight / straight.std(dim=0, correction=0)).float(), atol=1e-3, rtol=0
    )
    assert (torch.corrcoef(torch.stack([normal, *warped.T[2:4]]))[0].abs() > 0.97).all()
    torch.testing.assert_close(warp.inverse(warped) / unit, values / unit, atol=1e-3, rtol=1e-3)


def test_a_warps_slope_is_its_derivative():
    torch.manual_seed(0)
    values, warp = torch.randn(500, 2) ** torch.tensor([1, 5]), Warp(2)
    warp.fit(values)
    (slope,) = torch.autograd.grad(warp(values.requires_grad_()).sum(), values)
    torch.testing.assert_close(warp.log_slope(values), slope.log(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(32,), (2, 64), (64, 2)])
def test_a_series_amplitude_can_be_read_off_linearly(shape):
    torch.manual_seed(0)
    log_amplitude = torch.rand(600, *[1] * len(shape))
    series, network = log_amplitude.exp() * torch.randn(600, *shape), PlainValues(shape)
    network.fit_scales(series)
    features, wanted = network(series)[0].double(), log_amplitude.view(-1, 1).double() - 0.5
    assert features.shape == (600, network.features)
    slopes = torch.linalg.pinv(features[:400], rtol=1e-4) @ wanted[:400]
    assert (features[400:] @ slopes - wanted[400:]).std() < 0.6 * wanted.std()


def test_a_series_keeps_its_signal_and_a_fifth_of_its_noise():
    torch.manual_seed(0)
    signal, noise = torch.randn(2000, 1).expand(-1, 64), torch.randn(2000, 64)
    network = PlainValues((64,))
    network.fit_scales(signal + noise)
    given = 2**0.5 * network(signal + noise)[0][:, :64]
    assert (given.mean(dim=1) - signal[:, 0]).std() == pytest.approx(1 / 8, rel=0.1)
    assert given.std(dim=1).mean() == pytest.approx(0.2, rel=0.1)
