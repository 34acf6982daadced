"""Inference problems for `densities.py`. The first five follow Lueckmann et al. (2021)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import linalg, special


@dataclass(frozen=True)
class Task:
    """The prior is uniform within (D, 2) `bounds`, or else Gaussian about 0 with `covariance`."""

    observe: Callable[[np.ndarray, Generator], np.ndarray]
    bounds: np.ndarray | None = None
    covariance: np.ndarray | None = None

    def simulate(self, count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        if self.bounds is not None:
            theta = rng.uniform(self.bounds[:, 0], self.bounds[:, 1], (count, len(self.bounds)))
        else:
            assert self.covariance is not None
            theta = rng.multivariate_normal(np.zeros(len(self.covariance)), self.covariance, count)
        return theta, self.observe(theta, rng)


def cube(half_side: float, dimensions: int) -> np.ndarray:
    return np.tile([-half_side, half_side], (dimensions, 1)).astype(float)


def two_moons(theta: np.ndarray, rng: Generator) -> np.ndarray:
    angle = np.pi * (rng.random(len(theta)) - 0.5)
    point = 0.25 + rng.normal(0.1, 0.01, len(theta)) * np.exp(1j * angle)
    turned = (theta[:, 0] + 1j * theta[:, 1]) * np.exp(-1j * np.pi / 4)
    return np.column_stack([point.real - np.abs(turned.real), point.imag + turned.imag])


def gaussian_mixture(theta: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.normal(theta, np.where(rng.random((len(theta), 1)) < 0.5, 1.0, 0.1))


def slcp(theta: np.ndarray, rng: Generator) -> np.ndarray:
    """Four points from a Gaussian in the plane, whose widths hide their parameters' signs."""
    mean, width, correlation = theta[:, None, :2], theta[:, None, 2:4] ** 2, np.tanh(theta[:, 4:])
    first, other = rng.standard_normal((2, len(theta), 4))
    second = correlation * first + np.sqrt(1 - correlation**2) * other
    return (mean + width * np.stack([first, second], axis=2)).reshape(len(theta), 8)


STIMULUS = np.random.default_rng(42).standard_normal(100)
DESIGN = np.column_stack([np.ones(100), linalg.toeplitz(STIMULUS, np.zeros(9))])
SMOOTHING = linalg.toeplitz([1, -2, 1, *[0] * 6], np.zeros(9)) + np.diag(np.arange(9) / 9) ** 0.5


def bernoulli_glm(theta: np.ndarray, rng: Generator) -> np.ndarray:
    """The sufficient statistics of a neuron's spikes, given its bias and its filter."""
    return rng.binomial(1, special.expit(theta @ DESIGN.T)) @ DESIGN


def bounded_linear(theta: np.ndarray, rng: Generator) -> np.ndarray:
    return theta + np.sqrt(0.1) * rng.standard_normal(theta.shape)


RINGS = np.arange(20)


def shear_profile(theta: np.ndarray, rng: Generator) -> np.ndarray:
    """A cluster's reduced shear and galaxy counts, given the log of its κ in each of 20 rings."""
    kappa, areas = 0.2 / np.sqrt(1 + RINGS) * np.exp(theta), 2 * RINGS + 1
    inside = (np.cumsum(kappa * areas, axis=1) - kappa * areas / 2) / (areas.cumsum() - areas / 2)
    shear = rng.normal((inside - kappa) / np.maximum(1 - kappa, 0.1), 0.02 / np.sqrt(areas))
    return np.column_stack([shear, rng.poisson(400 * areas * (1 + 2 * kappa))])


DAYS = np.arange(100.0)


def supernova(theta: np.ndarray, rng: Generator) -> np.ndarray:
    """100 nightly fluxes of a curve with a logistic rise and an exponential fall, over its host."""
    peak, start, rise, fall, host = theta.T[:, :, None]
    flux = peak * special.expit((DAYS - start) / rise) * np.exp(-(DAYS - start) / fall)
    return rng.normal(flux + host, 0.1)


def quasar(theta: np.ndarray, rng: Generator) -> np.ndarray:
    """100 magnitudes of a damped random walk, given its mean, log amplitude and log time scale."""
    mean, amplitude, memory = theta[:, 0], 10 ** theta[:, 1], np.exp(-(10 ** -theta[:, 2]))
    walk = rng.standard_normal((len(DAYS), len(theta)))
    for day in range(1, len(DAYS)):
        walk[day] = memory * walk[day - 1] + np.sqrt(1 - memory**2) * walk[day]
    return rng.normal(mean + amplitude * walk, 0.02).T


TASKS = {
    "Two moons": Task(two_moons, cube(1, 2)),
    "Gaussian mixture": Task(gaussian_mixture, cube(10, 2)),
    "SLCP": Task(slcp, cube(3, 5)),
    "Bernoulli GLM": Task(
        bernoulli_glm, covariance=linalg.block_diag(2, np.linalg.inv(SMOOTHING.T @ SMOOTHING))
    ),
    "Bounded linear": Task(bounded_linear, cube(1, 10)),
    "Shear profile": Task(shear_profile, covariance=0.4**2 * linalg.toeplitz(np.exp(-RINGS / 4))),
    "Supernova": Task(supernova, np.array([[0.5, 3], [15, 50], [1, 6], [10, 50], [0, 0.5]])),
    "Quasar": Task(quasar, np.array([[-1, 1], [-1.3, -0.3], [0, 1.5]])),
}
