import pytest
import torch
from sbi.utils.metrics import biased_mmd

from sbilens.embeddings.alignment import ALIGNMENT_LOSSES, gaussian_mmd, shift_p_value


def normal(seed, rows=200):
    return torch.randn(rows, 6, generator=torch.Generator().manual_seed(seed))


def test_mmd_is_sbis():
    source, target = normal(0), normal(1) + 0.5
    points = torch.cat([source, target])
    expected = biased_mmd(source, target, scale=torch.cdist(points, points).median()) ** 2
    assert gaussian_mmd(source, target) == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("loss", ALIGNMENT_LOSSES.values())
def test_losses_see_a_shift_and_a_change_of_width(loss):
    alike = loss(normal(0), normal(1))
    assert loss(normal(0), normal(1) + 1) > 5 * alike
    assert loss(normal(0), normal(1) * 3) > 5 * alike


@pytest.mark.parametrize("loss", ALIGNMENT_LOSSES.values())
def test_identical_sets_give_zero_and_finite_gradients(loss):
    source = normal(0).requires_grad_()
    value = loss(source, normal(0))
    value.backward()
    assert value.item() == pytest.approx(0, abs=1e-5)
    assert source.grad.isfinite().all()


@pytest.mark.parametrize("name", ["mmd", "coral", "kl"])
def test_shrinking_the_summaries_gains_nothing(name):
    loss, source, target = ALIGNMENT_LOSSES[name], normal(0), normal(1) + torch.eye(6)[0]
    scales = torch.tensor([1e-3, 1, 1, 0.1, 1, 1])
    assert loss(source * scales, target * scales) == pytest.approx(
        loss(source, target).item(), rel=1e-2
    )


def test_the_shift_check_has_its_false_alarm_rate_and_power():
    def p_value(seed, shift):
        generator = torch.Generator().manual_seed(seed)
        return shift_p_value(
            normal(2 * seed, 60), normal(2 * seed + 1, 60) + shift, generator=generator
        )

    assert 2 <= sum(p_value(seed, 0) < 0.1 for seed in range(100)) <= 18
    assert p_value(0, 0.6) < 0.01
