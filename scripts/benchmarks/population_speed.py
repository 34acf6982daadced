"""Time population inference against one direct evaluation of Eq. 23, as in an MCMC step."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.runtime.files import to_json

PRIOR = stats.norm(0.01, 0.04)
NOISE = 0.025
WIDTH = (NOISE**-2 + 1 / PRIOR.var()) ** -0.5


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def posterior_means(count: int, rng: np.random.Generator) -> np.ndarray:
    """Of test set B3, measured with Gaussian noise: (count, 1)."""
    data = rng.normal(rng.normal(0.04, 0.02, (count, 1)), NOISE)
    return WIDTH**2 * (data / NOISE**2 + PRIOR.mean() / PRIOR.var())


def from_densities(count: int, rng: np.random.Generator) -> Posteriors:
    grid, means = np.linspace(-0.15, 0.35, 512), posterior_means(count, rng)
    density = np.exp(-(((grid - means) / WIDTH) ** 2) / 2).astype(np.float32)
    return Posteriors(means, grid=grid, density=density, marginal_density=PRIOR.pdf(grid))


def from_draws(count: int, draws: int, rng: np.random.Generator) -> Posteriors:
    samples = rng.normal(posterior_means(count, rng), WIDTH, (count, draws))
    return Posteriors(samples, prior_samples=PRIOR.rvs(200_000, random_state=rng))


def equation_23(kappa: np.ndarray, inverse_prior: np.ndarray, mu: float, sigma: float) -> float:
    """Row by row, with the prior computed beforehand: the fastest plain numpy form found."""
    return sum(
        np.log(np.exp((row - mu) ** 2 * (-0.5 / sigma**2)) @ weights / sigma)
        for row, weights in zip(kappa, inverse_prior, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="sightlines in a test set")
    size = parser.parse_args().size
    rng = np.random.default_rng(0)

    posteriors = from_draws(size, 20_000, rng)
    kappa = posteriors.samples[:, :, 0]
    work: dict[str, Callable[[], object]] = {
        "densities": partial(infer_population, from_densities(size, rng)),
        "draws": partial(infer_population, posteriors),
        "one_evaluation": partial(equation_23, kappa, 1 / PRIOR.pdf(kappa), 0.04, 0.02),
    }
    print(to_json({"size": size} | {name: seconds(own) for name, own in work.items()}))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
