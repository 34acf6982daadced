import numpy as np
import pytest
import torch
from sbi.diagnostics import sbc, tarp
from sbi.utils.metrics import c2st as sbi_c2st

from sbilens.calibration.c2st import c2st
from sbilens.calibration.joint import tarp_ranks
from sbilens.calibration.ranks import ecdf, ks_test, sbc_ranks, to_quantiles


@pytest.fixture
def problem(gaussian, rng):
    made = gaussian(rng, count=200, draws=1000, dimensions=3, width=np.array([1, 0.8, 1.3]))
    return made["samples"], made["truth"].astype(np.float32)


def test_ranks_equal_sbis(problem, rng):
    samples, truth = problem
    thetas, draws = torch.from_numpy(truth), torch.from_numpy(samples).transpose(0, 1)
    expected = sbc._run_sbc(thetas, thetas, draws, show_progress_bar=False)
    np.testing.assert_array_equal(sbc_ranks(samples, truth, rng=rng), expected)


def test_ks_p_values_agree_with_sbis(problem, rng):
    torch.manual_seed(0)
    ranks = sbc_ranks(*problem, rng=rng)
    expected = sbc.check_uniformity_frequentist(torch.tensor(ranks, dtype=torch.float32), 1000)
    found = [ks_test(column)[1] for column in to_quantiles(ranks, 1000, rng=rng).T]
    # Each spreads the ranks with its own noise, which moves the distance by under 0.001.
    np.testing.assert_allclose(found, expected, rtol=0.1)


def test_tarp_agrees_with_sbis(problem, rng):
    torch.manual_seed(0)
    samples, truth = problem
    references = rng.standard_normal(truth.shape)
    references /= references.std(axis=0)
    expected, levels = tarp._run_tarp(
        torch.from_numpy(samples).transpose(0, 1),
        torch.from_numpy(truth),
        torch.from_numpy(references).float(),
        num_bins=10,
    )
    quantiles = to_quantiles(tarp_ranks(samples, truth, references, rng=rng), 1000, rng=rng)
    np.testing.assert_allclose(ecdf(quantiles, levels.numpy()), expected, atol=0.011)


@pytest.mark.parametrize("case", ["same", "shifted", "ranks"])
def test_c2st_agrees_with_sbis(rng, case):
    first, second = rng.standard_normal((2, 400))
    if case == "shifted":
        second += 1.5
    if case == "ranks":
        first, second = rng.binomial(20, rng.beta(0.3, 0.3, 400)), rng.integers(21, size=400)
    expected = sbi_c2st(torch.tensor(first), torch.tensor(second)).item()
    assert c2st(first, second, rng=rng).accuracy == pytest.approx(expected, abs=0.01)
