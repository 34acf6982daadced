"""The smooth universe behind a light cone: distances, and colossus's halo statistics."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .settings import MAX_REDSHIFT, SkyCosmology

ARCSEC = np.pi / (180 * 3600)
HUBBLE_DISTANCE = 2997.92458  # c / H0 in Mpc / h
CRITICAL_DENSITY = 2.77536627e11  # today, in h² solar masses / Mpc³

_REDSHIFTS = np.linspace(0.0, MAX_REDSHIFT, 16001)
_TABLE_REDSHIFTS = np.linspace(0.0, MAX_REDSHIFT, 81)
_TABLE_LOG_MASSES = np.linspace(9.0, 16.0, 141)


@contextmanager
def colossus_cosmology(cosmology: SkyCosmology) -> Iterator[Any]:
    """Make this colossus's cosmology, which is global to the process, and put the old one back."""
    from colossus.cosmology import cosmology as colossus

    previous = colossus.current_cosmo
    colossus.setCurrent(_colossus_tables(cosmology))
    try:
        yield colossus.getCurrent()
    finally:
        colossus.setCurrent(previous)


@lru_cache(maxsize=16)
def _colossus_tables(cosmology: SkyCosmology) -> Any:
    from colossus.cosmology.cosmology import Cosmology as ColossusCosmology

    return ColossusCosmology(
        name="sbilens",
        flat=True,
        H0=100 * cosmology.h,
        Om0=cosmology.omega_m,
        Ob0=cosmology.omega_b,
        sigma8=cosmology.sigma_8,
        ns=cosmology.n_s,
        relspecies=False,
        persistence="",
    )


def expansion_rate_squared(cosmology: SkyCosmology, redshift: np.ndarray) -> np.ndarray:
    """(H / H0)²."""
    return cosmology.omega_m * (1 + redshift) * (1 + redshift) ** 2 + 1 - cosmology.omega_m


@dataclass(frozen=True)
class Background:
    """Tables of one cosmology, small enough to send to workers. Distances are comoving Mpc."""

    cosmology: SkyCosmology
    distances: np.ndarray
    concentrations: np.ndarray

    def distance(self, redshift: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(redshift), _REDSHIFTS, self.distances)

    def redshift(self, distance: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(distance), self.distances, _REDSHIFTS)

    def halo_radius(self, mass: np.ndarray, redshift: np.ndarray) -> np.ndarray:
        """The comoving r200c in Mpc of halos of this M200c (Eq. 48)."""
        density = CRITICAL_DENSITY * self.cosmology.h**2
        density = density * expansion_rate_squared(self.cosmology, redshift)
        return np.cbrt(3 * mass / (800 * np.pi * density)) * (1 + redshift)

    def concentration(
        self, mass: np.ndarray, redshift: np.ndarray, normal: ArrayLike
    ) -> np.ndarray:
        """Child et al. (2018) c200c, scattered by a third of itself with these standard normals.

        The scatter is lognormal, so that no concentration is negative.
        """
        row = _nearest(_TABLE_REDSHIFTS, redshift)
        column = _nearest(_TABLE_LOG_MASSES, np.log10(mass))
        sigma = np.sqrt(np.log1p(1 / 9))
        return self.concentrations[row, column] * np.exp(sigma * np.asarray(normal) - sigma**2 / 2)


def _nearest(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    steps = (values - grid[0]) / (grid[1] - grid[0]) + 0.5
    return np.clip(steps, 0, len(grid) - 1).astype(np.intp)


@lru_cache(maxsize=16)
def tabulate_background(cosmology: SkyCosmology) -> Background:
    from colossus.halo.concentration import modelChild18
    from scipy.integrate import cumulative_trapezoid

    inverse_rate = expansion_rate_squared(cosmology, _REDSHIFTS) ** -0.5
    distances = cumulative_trapezoid(inverse_rate, _REDSHIFTS, initial=0.0)
    masses = 10**_TABLE_LOG_MASSES * cosmology.h
    with colossus_cosmology(cosmology):
        concentrations = np.array([modelChild18(masses, z)[0] for z in _TABLE_REDSHIFTS])
    return Background(cosmology, distances * HUBBLE_DISTANCE / cosmology.h, concentrations)
