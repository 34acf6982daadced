"""Population families, each given by its own mean μ and standard deviation σ."""

import numpy as np
from scipy.special import gamma, ndtr

from sbilens.populations.distributions import centres
from sbilens.populations.tilting import tilt

_NEGLIGIBLE_MASS = 1e-6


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
    # Tilting by exp(a z + b z²) turns a Gaussian into a truncated Gaussian.
    z = (centres(edges) - mu[cut, None]) / sigma[cut, None]
    square = z**2 - (np.diff(edges) / sigma[cut, None]) ** 2 / 12  # Sheppard's correction
    masses[cut], _ = tilt(
        np.log(np.maximum(masses[cut], 1e-300)),
        np.stack([z, square - 1], axis=1),
        np.zeros((len(z), 2)),
        ridge=np.zeros((len(z), 2)),
        tolerance=1e-10,
    )
    return masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
