"""What a pair of redshifts implies for κ: its scale, and which slices of galaxies matter.

These only put the network's inputs and label in convenient units, so rough formulae will do.
"""

import numpy as np

from sbilens.sightlines.kappa.classes import REDSHIFT_KNOTS, SLICES

_LIGHT_SPEED = 299_792.458  # km/s
_STEPS = 32
_WIDTH_AT_2 = 0.04  # of kappa_s


def distance_to(redshift: np.ndarray) -> np.ndarray:
    """Comoving, in Hubble lengths; within 4% for a flat universe with Ω_m = 0.3."""
    return redshift / (1 + 0.29 * redshift) / (1 + 0.017 * redshift)


def _weight(z_lens: np.ndarray, z_source: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """(N, K) lensing efficiency: of κ_d + κ_s − κ_ds, or of κ_s where `z_lens` is 0."""
    lens, source = distance_to(z_lens)[:, None], distance_to(z_source)[:, None]

    def path(near: np.ndarray | float, far: np.ndarray) -> np.ndarray:
        return np.maximum(distance - near, 0) * np.maximum(far - distance, 0) / (far - near + 1e-9)

    return path(0.0, source) + (lens > 0) * (path(0.0, lens) - path(lens, source))


def kappa_scale(z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
    """(N,) about the standard deviation of κ over random sightlines."""
    z_lens, z_source = np.append(z_lens, 0.0), np.append(z_source, 2.0)
    depth = distance_to(z_source)
    distance = depth[:, None] * (np.arange(_STEPS) + 0.5) / _STEPS
    width = np.sqrt(depth * np.mean(_weight(z_lens, z_source, distance) ** 2, axis=1))
    return _WIDTH_AT_2 * width[:-1] / width[-1]


def slice_shares(redshift: np.ndarray) -> np.ndarray:
    """(N, SLICES) how a galaxy at each redshift is shared between the slices."""
    return np.column_stack([np.interp(redshift, REDSHIFT_KNOTS, unit) for unit in np.eye(SLICES)])


def isothermal_dispersion(
    theta_e: np.ndarray, z_lens: np.ndarray, z_source: np.ndarray
) -> np.ndarray:
    """In km/s, of the sphere that has this Einstein radius in arcsec: θ_E = 4π σ²/c² D_ds/D_s."""
    behind = 1 - distance_to(z_lens) / distance_to(z_source)
    return _LIGHT_SPEED * np.sqrt(np.radians(theta_e / 3600) / (4 * np.pi * behind))


def slice_weights(z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
    """(N, SLICES) the efficiency in each slice of redshift, with the largest set to 1."""
    redshift = np.linspace(0.02, 2.6, 2 * _STEPS)
    shares = slice_shares(redshift)
    weights = _weight(z_lens, z_source, distance_to(redshift)) @ (shares / shares.sum(axis=0))
    return weights / weights.max(axis=1, keepdims=True)
