"""Angles as masses, lengths and delays, and as places on the sky."""

from collections.abc import Mapping

import numpy as np

from sbilens.images.lenses.measured import MOST_IMAGES
from sbilens.images.lenses.quantities import PERIODS
from sbilens.observations import sky
from sbilens.simulators.lensing.distances import (
    ARCSEC_PER_RADIAN,
    DAYS_PER_MPC_ARCSEC2,
    SPEED_OF_LIGHT,
    lens_distances,
)

COSMOLOGY = {"H0": 70.0, "OMEGA_M": 0.3}  # flat
GRAVITY = 4.300917e-9  # G, in Mpc km² s⁻² per solar mass
KPC_PER_MPC_ARCSEC = 1000 / ARCSEC_PER_RADIAN
POSITIONS = ("ra", "dec", "lens_ra", "lens_dec")

_IMAGE_UNITS = {
    **dict.fromkeys(("x", "y", "place_error"), "arcsec"),
    **{"magnitude": "mag", "fermat": "arcsec2", "delay": "d"},
}
UNITS = {
    **dict.fromkeys(("theta_E", "theta_E_effective", "theta_E_network", "theta_E_fit"), "arcsec"),
    **dict.fromkeys(("center_x", "center_y", "source_x", "source_y"), "arcsec"),
    **dict.fromkeys(("lens_radius", "source_radius"), "arcsec"),
    **dict.fromkeys(("theta_E_kpc", "lens_radius_kpc", "source_radius_kpc"), "kpc"),
    **dict.fromkeys(("lens_magnitude", "source_magnitude"), "mag"),
    **dict.fromkeys((*PERIODS, "lens_angle", *POSITIONS), "deg"),
    **{"einstein_mass": "solMass", "sigma_sis": "km / s"},
    **{f"image{k + 1}_{n}": unit for k in range(MOST_IMAGES) for n, unit in _IMAGE_UNITS.items()},
}
"""Of whatever in the table has one, as astropy writes them."""


def physical_quantities(
    theta_e: np.ndarray, angular: Mapping[str, np.ndarray], z_lens: float, z_source: float
) -> dict[str, np.ndarray]:
    """(S,) draws of all that these redshifts give, of which either may be NaN."""
    lens, source, between, time_delay = lens_distances(z_lens, z_source, *COSMOLOGY.values())
    radius = angular.get("theta_E_effective", theta_e).astype(float) / ARCSEC_PER_RADIAN
    found = {
        "einstein_mass": (SPEED_OF_LIGHT * radius) ** 2 / (4 * GRAVITY) * lens * source / between,
        "theta_E_kpc": 1000 * radius * lens,
        "sigma_sis": SPEED_OF_LIGHT * np.sqrt(radius / (4 * np.pi) * source / between),
    }
    for name, distance in (("lens_radius", lens), ("source_radius", source)):
        if name in angular:
            found[f"{name}_kpc"] = angular[name] * distance * KPC_PER_MPC_ARCSEC
    for name, draws in angular.items():
        if name.endswith("_fermat"):
            found[name.replace("fermat", "delay")] = draws * time_delay * DAYS_PER_MPC_ARCSEC2
    return {name: own.astype(np.float32) for name, own in found.items() if np.isfinite(own).all()}


def sky_places(origin: tuple[float, float], x: float, y: float) -> dict[str, float]:
    """POSITIONS, in degrees: of the frame's origin, and of a lens x west and y north of it."""
    a, b, c = sky.unit_vectors(np.array(origin[0]), np.array(origin[1]), -x, y)
    ra, dec = np.degrees([np.arctan2(b, a), np.arctan2(c, np.hypot(a, b))])
    return dict(zip(POSITIONS, (*origin, ra % 360, dec), strict=True))
