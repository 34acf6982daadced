"""Inference problems whose exact posteriors are known, with faults to order."""

import numpy as np
import pytest
from scipy import special


def gaussian_problem(
    rng, *, count=1000, draws=100, dimensions=5, width=1.0, bias=0.0, correlation=0.0, claimed=None
):
    """A unit normal prior, and data whose noise differs from row to row.

    `width` scales the error bars and `bias` moves them, in σ. The errors of the first two
    parameters have `correlation`, and the draws have `claimed` (by default the same).
    """

    def correlated(shape, rho):
        noise = rng.standard_normal((*shape, dimensions), dtype=np.float32)
        if np.any(rho):
            noise[..., 1] = rho * noise[..., 0] + np.sqrt(1 - rho**2) * noise[..., 1]
        return noise

    sigma = rng.uniform(0.2, 0.6, (count, 1))
    mean = np.sqrt(1 - sigma**2) * rng.standard_normal((count, dimensions))
    truth = mean + sigma * correlated((count,), correlation)
    samples = correlated((count, draws), correlation if claimed is None else claimed)
    samples *= (sigma * width)[:, None].astype(np.float32)
    samples += (mean + sigma * bias)[:, None].astype(np.float32)
    return {
        "samples": samples,
        "truth": truth,
        "prior_samples": rng.standard_normal((2000, dimensions)),
        "conditions": {"noise": sigma[:, 0]},
        "names": tuple("abcde"[:dimensions]),
    }


def binomial_problem(rng, *, count=1000, draws=100, dimensions=1):
    """A few coin tosses under a skewed Beta prior: bounded, lopsided and often at the edge."""
    truth = rng.beta(0.7, 2, (count, dimensions))
    heads = rng.binomial(6, truth)[:, None]
    return {
        "samples": rng.beta(0.7 + heads, 8 - heads, (count, draws, dimensions)),
        "truth": truth,
        "prior_samples": rng.beta(0.7, 2, (2000, dimensions)),
    }


def mirror_problem(rng, *, count=1000, draws=100):
    """The data give the size of two parameters but not their common sign: two modes."""
    size = special.ndtri(rng.uniform(0.5, 1, (count, 1, 2)))
    sign = rng.choice([-1, 1], (count, draws + 1, 1))
    pool = sign * (size + 0.05 * rng.standard_normal((count, draws + 1, 2)))
    return {"samples": pool[:, 1:], "truth": pool[:, 0]}


@pytest.fixture(scope="session")
def gaussian():
    return gaussian_problem


@pytest.fixture(scope="session")
def binomial():
    return binomial_problem


@pytest.fixture(scope="session")
def mirror():
    return mirror_problem


@pytest.fixture
def rng():
    return np.random.default_rng(0)
