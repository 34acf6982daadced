"""Population families, each given by its own mean μ and standard deviation σ."""

import numpy as np
from scipy.special import gamma, ndtr

from sbilens.populations.distributions import centres

FAMILIES = ("gaussian", "gev")

_NEGLIGIBLE_MASS = 1e-6
_TOLERANCE = 1e-10


def gev_location_and_scale(
    mu: np.ndarray, sigma: np.ndarray, xi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """scipy's `loc` and `scale`. `xi` is hierArc's name for scipy's `c`, and is above -1/2."""
    xi = off_zero(xi)
    scale = sigma * np.abs(xi) / np.sqrt(gamma(1 + 2 * xi) - gamma(1 + xi) ** 2)
    return mu - scale * (1 - gamma(1 + xi)) / xi, scale


def off_zero(xi: np.ndarray) -> np.ndarray:
    """The GEV's formulae are 0 / 0 at the Gumbel limit."""
    return np.where(np.abs(xi) < 1e-4, 1e-4, xi)


def unbounded_masses(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The masses (H, K) in cells of Gaussians (H, 2: μ, σ) or GEVs (H, 3: μ, σ, ξ)."""
    mu, sigma, *shape = points.T[:, :, None]
    upper = edges > mu
    if shape:
        xi = off_zero(shape[0])
        location, scale = gev_location_and_scale(mu, sigma, xi)
        base = np.maximum(1 - xi * (edges - location) / scale, 1e-300)
        exponent = -np.exp(np.clip(np.log(base) / xi, -600, 6))
        signed = np.where(upper, np.expm1(exponent), np.exp(exponent))
    else:
        tail = ndtr(-np.abs(edges - mu) / sigma)
        signed = np.where(upper, -tail, tail)
    # Above μ this holds the CDF minus 1, which keeps its precision far into the tail.
    return np.diff(signed) + np.diff(upper)


def bounded_masses(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The masses (H, K) of populations that lie within the edges and keep their μ and σ.

    Losing the mass beyond an edge would penalise wide populations whatever the data, and
    renormalising alone would change their mean. Where no such population exists the row is 0.
    """
    masses = unbounded_masses(edges, points)
    mu, sigma = points.T[:2]
    # A uniform population has a third of the largest possible variance.
    possible = sigma**2 < (mu - edges[0]) * (edges[-1] - mu) / 2
    masses[~possible] = 0
    cut = possible & (masses.sum(axis=1) < 1 - _NEGLIGIBLE_MASS)
    masses[cut] = _tilted(edges, masses[cut], mu[cut], sigma[cut])
    return masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)


def _tilted(edges: np.ndarray, masses: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Multiply by the exp(a x + b x²) that restores μ and σ, found by Newton's method.

    This is the least change in relative entropy, and turns a Gaussian into a truncated Gaussian.
    """
    middle, span = (edges[0] + edges[-1]) / 2, np.ptp(edges)
    x, mean = (centres(edges) - middle) / span, (mu - middle) / span
    square = x**2 - (np.diff(edges) / span) ** 2 / 12  # Sheppard's correction
    features = np.array([x, square])
    products = np.array([x, square, x**2, x * square, square**2]).T
    target = np.column_stack([mean, mean**2 + (sigma / span) ** 2])
    log_masses = np.log(np.maximum(masses, 1e-300))

    result = np.zeros_like(masses)
    tilt, step = np.zeros((2, len(mu), 2))
    lowest = np.full(len(mu), np.inf)
    active = np.arange(len(mu))
    for _ in range(40):
        trial = tilt[active] + step[active]
        exponent = log_masses[active] + trial @ features
        peak = exponent.max(axis=1, initial=-np.inf)
        tilted = np.exp(np.maximum(exponent - peak[:, None], -300))
        total = tilted.sum(axis=1)
        tilted /= total[:, None]
        objective = np.log(total) + peak - np.sum(trial * target[active], axis=1)

        m1, m2, m11, m12, m22 = (tilted @ products).T
        c11, c12, c22 = m11 - m1**2, m12 - m1 * m2, m22 - m2**2
        gap = target[active] - np.column_stack([m1, m2])
        determinant = c11 * c22 - c12**2
        better = (objective <= lowest[active] + _TOLERANCE) & (determinant > 0)
        newton = np.column_stack(
            [c22 * gap[:, 0] - c12 * gap[:, 1], c11 * gap[:, 1] - c12 * gap[:, 0]]
        )
        newton /= np.where(better, determinant, 1)[:, None]
        tilt[active[better]], lowest[active[better]] = trial[better], objective[better]
        step[active] = np.where(better[:, None], newton, step[active] / 3)

        done = better & (np.abs(np.sum(newton * gap, axis=1)) < _TOLERANCE)
        result[active[done]] = tilted[done]
        active = active[~done]
        if not len(active):
            break
    return result
