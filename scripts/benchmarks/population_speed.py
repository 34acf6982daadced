"""Time population inference against direct evaluations of Eq. 23, and count matching."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import get_args

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.sightlines.matching import CountMatcher, Statistic

PRIOR = stats.norm(0.01, 0.04)
NOISE = 0.025
WIDTH = (NOISE**-2 + 1 / PRIOR.var()) ** -0.5
MCMC_EVALUATIONS = 8400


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

    for count, repeats in ((size, 3), (100 * size, 1)):
        taken = seconds(partial(infer_population, from_densities(count, rng)), repeats)
        print(f"{count:,} densities: {taken:.3f} s")
    taken = seconds(partial(infer_population, from_draws(100 * size, 500, rng)), 1)
    print(f"{100 * size:,} × 500 draws: {taken:.2f} s")

    posteriors = from_draws(size, 20_000, rng)
    kappa = posteriors.samples[:, :, 0]
    ours = seconds(partial(infer_population, posteriors))
    direct = seconds(partial(equation_23, kappa, 1 / PRIOR.pdf(kappa), 0.04, 0.02))
    print(
        f"{size:,} × 20,000 draws: {ours:.2f} s; one direct evaluation {direct:.3f} s; "
        f"{MCMC_EVALUATIONS * direct / ours:,.0f} times faster than {MCMC_EVALUATIONS:,} of them"
    )

    number = rng.poisson(rng.lognormal(np.log(170), 0.2, 201 * size))
    counts = np.column_stack([number, number / 30 * rng.lognormal(0, 0.1, len(number))])
    reference = counts[size:], PRIOR.rvs(200 * size, random_state=rng)

    def match(statistic: Statistic) -> np.ndarray:
        matcher = CountMatcher(*reference, statistic=statistic)
        return matcher.sample(counts[:size], draws=1000, seed=0)

    for statistic in get_args(Statistic):
        taken = seconds(partial(match, statistic))
        print(f"matching {size:,} against {200 * size:,} by {statistic}: {taken:.3f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
