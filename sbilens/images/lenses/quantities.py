"""The quantities that papers quote, from a lens's parameters."""

import numpy as np

from sbilens.images.fitting.masses import ELLIPTICITY, SHEAR
from sbilens.images.lenses.labels import PARAMETERS

QUANTITIES = (*PARAMETERS, "axis_ratio", "position_angle", "shear", "shear_angle")
DERIVED = QUANTITIES[QUANTITIES.index("magnification") :]  # follow from the mass and the source
PERIODS = {"position_angle": 180, "shear_angle": 180}
PRIOR_ONLY_WIDTH = 0.75  # of the prior's standard deviation


def with_derived(theta: np.ndarray) -> np.ndarray:
    """(S, 15) QUANTITIES, from the (S, 11) draws of one lens."""
    shear = theta[:, SHEAR] @ [1, 1j]
    return np.column_stack(
        [theta, *axis_ratio_and_angle(theta[:, ELLIPTICITY]), np.abs(shear), _angles(shear)]
    )


def axis_ratio_and_angle(ellipticity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (S, 2) draws of e1 and e2."""
    modulus = np.hypot(*ellipticity.T).clip(0, 0.99)
    return (1 - modulus) / (1 + modulus), _angles(ellipticity @ [1, 1j])


def _angles(vectors: np.ndarray) -> np.ndarray:
    """Degrees east of north, for spin-2 vectors in axes with +x west and +y north.

    They lie within 90° of their circular mean, itself from 0° to 180°, so that percentiles hold.
    """
    doubled = -vectors / (np.abs(vectors) + 1e-12)
    mean = doubled.mean()
    return np.degrees(np.angle(mean) % (2 * np.pi) + np.angle(doubled * mean.conj())) / 2


def is_prior_only(draws: np.ndarray, prior_draws: np.ndarray) -> np.ndarray:
    """(D,) True where the image has barely narrowed the prior."""
    return draws.std(axis=0) > PRIOR_ONLY_WIDTH * prior_draws.std(axis=0)
