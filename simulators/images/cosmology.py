"""Flat ΛCDM distances, for velocity dispersions and separations in kiloparsecs."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..lensing.distances import ARCSEC_PER_RADIAN, SPEED_OF_LIGHT

MAX_REDSHIFT = 30.0


@dataclass(frozen=True)
class FlatCosmology:
    """The arguments of astropy's FlatLambdaCDM, which is imported only if distances are needed."""

    arguments: tuple[tuple[str, Any], ...]

    def comoving_distance(self, z: np.ndarray) -> np.ndarray:
        """In Mpc."""
        return np.interp(z, *_distance_table(self))

    def einstein_radius(
        self, sigma_v: np.ndarray, z_lens: np.ndarray, z_source: np.ndarray
    ) -> np.ndarray:
        """θ_E = 4π (σ/c)² D_ls / D_s of an isothermal sphere in arcsec, for σ in km/s."""
        ratio = self.comoving_distance(z_lens) / self.comoving_distance(z_source).clip(min=1e-9)
        angle = 4 * np.pi * (sigma_v.clip(min=0) / SPEED_OF_LIGHT) ** 2 * (1 - ratio).clip(min=0)
        return angle * ARCSEC_PER_RADIAN

    def angle(self, kiloparsecs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The arcseconds that a proper length subtends."""
        distance = self.comoving_distance(z).clip(min=1e-9) / (1 + z)
        return kiloparsecs / (1000 * distance) * ARCSEC_PER_RADIAN


@cache
def _distance_table(cosmology: FlatCosmology) -> tuple[np.ndarray, np.ndarray]:
    from astropy.cosmology import FlatLambdaCDM

    model = FlatLambdaCDM(**dict(cosmology.arguments))
    z = np.expm1(np.linspace(0, np.log1p(MAX_REDSHIFT), 20_000))
    steps = np.diff(z) * model.inv_efunc((z[1:] + z[:-1]) / 2)
    return z, np.append(0.0, np.cumsum(steps)) * model.hubble_distance.value
