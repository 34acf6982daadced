"""The distances of a lens and its source in flat ΛCDM, with no radiation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

SPEED_OF_LIGHT = 299_792.458  # km/s
ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
DAYS_PER_MPC_ARCSEC2 = 3.085677581e19 / SPEED_OF_LIGHT / 86_400 / ARCSEC_PER_RADIAN**2
"""A delay is this, times the time-delay distance, times a difference of Fermat potentials."""


class Distances(NamedTuple):
    """Angular diameter distances in Mpc, and D_Δt = (1 + z_d) D_d D_s / D_ds."""

    lens: np.ndarray
    source: np.ndarray
    between: np.ndarray
    time_delay: np.ndarray


def lens_distances(
    z_lens: ArrayLike, z_source: ArrayLike, h0: float = 70.0, omega_m: float = 0.3
) -> Distances:
    """For redshifts that broadcast. Those of a source that is not behind its lens are NaN."""
    z_lens, z_source = np.asarray(z_lens, float), np.asarray(z_source, float)
    near = _comoving(z_lens, omega_m) * SPEED_OF_LIGHT / h0
    far = np.where(z_source > z_lens, _comoving(z_source, omega_m), np.nan) * SPEED_OF_LIGHT / h0
    between = far - near
    return Distances(
        near / (1 + z_lens), far / (1 + z_source), between / (1 + z_source), near * far / between
    )


def _comoving(z: np.ndarray, omega_m: float) -> np.ndarray:
    """In Hubble distances, by Gauss–Legendre quadrature in ln(1 + z)."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    half = np.log1p(z) / 2
    stretch = np.exp(half[..., None] * (1 + nodes))
    return half * ((stretch / np.sqrt(omega_m * stretch**3 + 1 - omega_m)) @ weights)
