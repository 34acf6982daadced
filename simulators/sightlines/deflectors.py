"""Which galaxies of the built-in sky are strong lenses."""

import numpy as np
from pydantic import Field
from scipy.special import expit

from .lightcone import SkyGalaxies
from .settings import GalaxyHalo, _Settings

_EDGE = 0.025  # dex, over which lenses become large enough to be found


class LensGalaxies(_Settings):
    """A galaxy's velocity dispersion is `dispersion` km/s at 1e11 solar masses of stars.

    It rises as their power `slope`, with a `scatter` in dex. Lenses of under `least_dispersion`
    are seldom found. The whole relation is uncertain by `zero_point_error` dex.
    """

    dispersion: float = Field(default=200.0, ge=100.0, le=400.0)
    slope: float = Field(default=0.29, gt=0.0, le=0.6)
    scatter: float = Field(default=0.04, ge=0.0, le=0.2)
    least_dispersion: float = Field(default=190.0, ge=50.0, le=300.0)
    zero_point_error: float = Field(default=0.04, ge=0.0, le=0.2)

    def draw_dispersions(
        self, galaxies: SkyGalaxies, connection: GalaxyHalo, rng: np.random.Generator
    ) -> np.ndarray:
        """(G,) in km/s. A shift of all stellar masses changes the light, and not the lensing."""
        excess = galaxies.log_stellar_mass - connection.stellar_mass_shift - 11
        return self.dispersion * 10 ** rng.normal(self.slope * excess, self.scatter)

    def cross_sections(self, dispersions: np.ndarray) -> np.ndarray:
        """Relative to others at one redshift: an isothermal sphere's goes as σ⁴."""
        ratio = dispersions / self.least_dispersion
        return ratio**4 * expit(np.log10(ratio) / _EDGE)
