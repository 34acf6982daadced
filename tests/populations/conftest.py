import numpy as np
import pytest
from scipy import stats

from sbilens.data.posteriors import Posteriors

GRID = np.linspace(-0.2, 0.3, 512)
PRIOR = stats.norm(0.01, 0.04)


@pytest.fixture(scope="session")
def observe():
    """Measure κ with Gaussian noise; return the data and their exact posteriors."""

    def observe(kappa, *, noise=0.025, draws=None, prior_samples=100_000, seed=0, **fields):
        rng = np.random.default_rng([seed, 1])
        data = kappa + noise * rng.standard_normal(len(kappa))
        variance = 1 / (noise**-2 + 1 / PRIOR.var())
        mean = variance * (data / noise**2 + PRIOR.mean() / PRIOR.var())
        samples = mean[:, None] + variance**0.5 * rng.standard_normal((len(kappa), draws or 1))
        if draws:
            fields["prior_samples"] = PRIOR.rvs(prior_samples, random_state=rng)
        else:
            fields["grid"], fields["marginal_density"] = GRID, PRIOR.pdf(GRID)
            fields["density"] = np.exp(-((GRID - mean[:, None]) ** 2) / (2 * variance))
        return data, Posteriors(samples, **{"parameters": ("kappa",), **fields})

    return observe
