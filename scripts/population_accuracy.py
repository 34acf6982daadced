"""How often `population` recovers known populations of κ from exact posteriors.

python scripts/population_accuracy.py
"""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from populations.toys import lens_fields
from scipy import stats

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.runtime.files import to_json
from sbilens.simulators.sightlines.settings import TEST_SETS

COUNT = 1000
GRID = np.linspace(-0.2, 0.5, 700)
LOG_WIDTH, REDSHIFTS = 0.45, (0.7, 3.0)

Survey = Callable[[np.random.Generator], Posteriors]


def gaussian_sky(rng: np.random.Generator, mu: float, sigma: float, *, draws: bool) -> Posteriors:
    """κ with noise of 0.025, under the paper's prior."""
    prior, noise = stats.norm(0.01, 0.04), 0.025
    kappa = rng.normal(mu, sigma, (COUNT, 1))
    std = (noise**-2 + 1 / prior.var()) ** -0.5
    mean = std**2 * (rng.normal(kappa, noise) / noise**2 + prior.mean() / prior.var())
    found = Posteriors(rng.normal(mean, std, (COUNT, 1000)), ("kappa",))
    if draws:
        return replace(found, prior_samples=prior.rvs(3000, random_state=rng))
    density = stats.norm.pdf(GRID, mean, std)
    return replace(found, grid=GRID, density=density, marginal_density=prior.pdf(GRID))


def skewed_sky(
    rng: np.random.Generator,
    overdensity: float,
    *,
    redshifts: tuple[float, float] = REDSHIFTS,
    count: int = COUNT,
) -> Posteriors:
    """A lognormal κ that grows with z_source, whose normal score is measured to 0.9."""
    z, width = rng.uniform(*redshifts, (count, 1)), LOG_WIDTH
    emptiest, score = emptiest_beam(z), rng.normal(overdensity, 1, (count, 1))
    density = np.maximum(1 + GRID / emptiest, 1e-9)
    scores = np.log(density) / width + width / 2
    natural = np.exp(-(scores**2) / 2) / density
    return Posteriors(
        np.zeros((count, 1)),
        ("kappa",),
        truth=emptiest * np.expm1(width * score - width**2 / 2),
        grid=GRID,
        density=natural * stats.norm.pdf(scores, rng.normal(score, 0.9), 0.9),
        row_prior_density=natural,
        context={"z_source": z[:, 0]},
    )


def emptiest_beam(z: np.ndarray) -> np.ndarray:
    return 0.036 * z**1.1


def skewed_truth(overdensity: float) -> tuple[float, float]:
    """The mean and standard deviation of `skewed_sky`."""
    scale, excess = emptiest_beam(np.linspace(*REDSHIFTS, 10_000)), np.exp(LOG_WIDTH * overdensity)
    mean = scale.mean() * (excess - 1)
    square = np.mean(scale**2) * (excess**2 * np.exp(LOG_WIDTH**2) - 2 * excess + 1)
    return mean, np.sqrt(square - mean**2)


def recovery(
    surveys: Mapping[tuple[float, float], Survey], repeats: int, family: str | None = None
) -> dict[str, float]:
    """Over surveys by their true (μ, σ)."""
    held, biases, errors, rng = np.zeros(2, int), [], [], np.random.default_rng(0)
    for truth, survey in surveys.items():
        results = [infer_population(survey(rng), family=family).metrics for _ in range(repeats)]
        for index, key in enumerate(("mu", "sigma")):
            held[index] += sum(m[key]["p2_5"] < truth[index] < m[key]["p97_5"] for m in results)
        biases.append(np.mean([m["mu"]["median"] for m in results]) - truth[0])
        errors += [m["mu"]["std"] for m in results]
    total = len(surveys) * repeats
    return {
        "total": total,
        "mu_held": held[0],
        "sigma_held": held[1],
        "bias": np.abs(biases).max(),
        "error": np.median(errors),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10, help="of each population")
    repeats, found = parser.parse_args().repeats, {}
    for name, draws in (("Gaussian, densities", False), ("Gaussian, draws", True)):
        surveys = {
            (each.mean, each.std): partial(gaussian_sky, mu=each.mean, sigma=each.std, draws=draws)
            for each in TEST_SETS.values()
        }
        found[name] = recovery(surveys, repeats)
    skewed = {skewed_truth(value): partial(skewed_sky, overdensity=value) for value in (0, 0.7)}
    found["Skewed"] = recovery(skewed, repeats)
    found["Skewed, with `family` gaussian"] = recovery(skewed, repeats, "gaussian")
    sky = np.asarray(lens_fields(np.random.default_rng(1), 20_000).truth)
    for count in (7, 200):
        lenses = {(sky.mean(), sky.std()): partial(lens_fields, count=count)}
        found[f"{count} lenses"] = recovery(lenses, 5 * repeats)
    print(to_json(found))


if __name__ == "__main__":
    main()
