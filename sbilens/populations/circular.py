"""The population of an angle: a Gaussian wrapped round the circle, and uniform for a large σ."""

from typing import Any

import numpy as np

from sbilens.calibration.blocks import blocks
from sbilens.populations import budget, diagnostics
from sbilens.populations.distributions import Distribution, centres
from sbilens.populations.hyperposterior import fit_grid
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.priors import prior_name
from sbilens.populations.results import Objects, Population

_CELLS = 720
_PRIOR_WAVES, _CHANCE = 32, 3.5
_LEAST_PRIOR, _LEAST_MASS = 0.05, 1e-9  # of a uniform density
_POINTS = 256


def circular_population(objects: Objects, hyperprior: Hyperprior, period: float) -> Population:
    """μ is the mean direction. Its interval is about its median, so may pass 0 or the period."""
    if hyperprior.family or hyperprior.limits or hyperprior.sigma_prior:
        raise ValueError("a circular parameter has one family and hyperprior. Leave those out.")
    posteriors, (column,) = objects.posteriors, objects.columns
    turns, name = posteriors.samples[objects.used, :, column] / period, prior_name(posteriors)
    if name.endswith("density"):
        raise ValueError(f"a circular parameter needs draws of its prior. Leave out `{name}`.")
    middle = np.angle(np.exp(2j * np.pi * turns).mean()) / (2 * np.pi) % 1
    edges = period * (middle + np.linspace(-0.5, 0.5, _CELLS + 1))
    prior = _prior(getattr(posteriors, name)[..., column].ravel() / period - middle + 0.5)
    ratios = _smoothed(turns - middle + 0.5) / prior
    frequencies = 2 * np.pi * np.fft.rfftfreq(_CELLS, period / _CELLS)

    def populations(points: np.ndarray) -> np.ndarray:
        mu, sigma = points[:, :1] - centres(edges)[0], np.maximum(points[:, 1:], period / _CELLS)
        waves = np.exp(-1j * frequencies * mu - (frequencies * sigma) ** 2 / 2)
        return np.fft.irfft(waves).clip(_LEAST_MASS / _CELLS)

    def log_density(points: np.ndarray) -> np.ndarray:
        masses = populations(points).T
        parts = [
            np.log(ratios[rows] @ masses).sum(axis=0) for rows in blocks(len(ratios), len(points))
        ]
        return np.sum(parts, axis=0)

    limits = {"mu": (edges[0], edges[-1]), "sigma": (0.0, period / 2)}
    guesses = {"mu": (middle * period, period / 8), "sigma": (period / 8, period / 8)}
    grid, hyperprior = fit_grid(log_density, limits, guesses), Hyperprior(None, None, limits)
    errors = budget.errors_of(objects, "shift") | budget.errors_of(objects, "scale")
    shifts = {error: np.array([own.mean(), 0]) for error, own in errors.items()}
    upper_limit = diagnostics.is_upper_limit(grid, hyperprior)
    whole, summaries = budget.with_shared_errors(grid, shifts, upper_limit=upper_limit)
    metrics: dict[str, Any] = {
        "family": "wrapped gaussian",
        "circular": {
            "period": period,
            "isotropic": "sigma" in diagnostics.cut_off(grid, hyperprior),
        },
        "skew_allowance": None,
        "hyperprior": hyperprior.described() | {"cuts_off": []},
        "method": "samples",
        "divided_by": name,
        "observations": {},
    }
    unshifted, shifted = (
        Distribution.from_cells(edges, populations(own.spread_points(_POINTS)).mean(axis=0))
        for own in (grid, whole)
    )
    on_mu = {error: float(shift[0]) for error, shift in shifts.items()}
    interim = Distribution.from_cells(edges, prior)
    return Population(summaries | metrics, whole, shifted, interim, unshifted, on_mu, objects)


def _waves(turns: np.ndarray) -> np.ndarray:
    """The Fourier coefficients (N, K / 2 + 1) of the histograms of draws (N, S)."""
    cells = np.floor(turns * _CELLS).astype(int) % _CELLS
    return np.fft.rfft([np.bincount(own, minlength=_CELLS) for own in cells]) / turns.shape[1]


def _smoothed(turns: np.ndarray) -> np.ndarray:
    """Masses (N, K), blurred by a small share of each row's own width."""
    waves = _waves(turns)
    kernels = np.abs(waves[:, [1]]).clip(1e-3, 1) ** (
        np.arange(waves.shape[1]) ** 2 / turns.shape[1] ** 0.6
    )
    return np.fft.irfft(waves * kernels).clip(_LEAST_MASS / _CELLS)


def _prior(turns: np.ndarray) -> np.ndarray:
    """Masses (K,): uniform, but for the waves that chance does not explain."""
    (waves,) = _waves(turns[None])
    real = (np.abs(waves) > _CHANCE / len(turns) ** 0.5) & (np.arange(len(waves)) <= _PRIOR_WAVES)
    return np.fft.irfft(waves * real).clip(_LEAST_PRIOR / _CELLS)
