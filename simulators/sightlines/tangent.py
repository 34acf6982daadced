"""The flat map of a small piece of sky."""

import numpy as np
from numpy.typing import ArrayLike

from .background import ARCSEC


def _axes(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """The unit vectors east, north and outwards at these degrees: (3, 3, ...)."""
    ra, dec = np.radians(ra), np.radians(dec)
    cos_ra, sin_ra, cos_dec, sin_dec = np.cos(ra), np.sin(ra), np.cos(dec), np.sin(dec)
    return np.array(
        [
            [-sin_ra, cos_ra, np.zeros_like(ra)],
            [-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec],
            [cos_dec * cos_ra, cos_dec * sin_ra, sin_dec],
        ]
    )


class TangentPlane:
    """The gnomonic projection about a point, in arcsec east (x) and north (y) of it.

    It works on unit vectors, so RA = 0 and the poles are nothing special.
    """

    def __init__(self, ra: float, dec: float) -> None:
        self._axes = _axes(ra, dec)

    def project(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        east, north, out = self._axes @ _axes(ra, dec)[2]
        return east / (out * ARCSEC), north / (out * ARCSEC)

    def to_sky(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u, v, w = self._axes.T @ np.array([x * ARCSEC, y * ARCSEC, np.ones_like(x)])
        return np.degrees(np.arctan2(v, u)) % 360, np.degrees(np.arctan2(w, np.hypot(u, v)))

    def north(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The angle in radians from the y axis to north at these points, towards the x axis."""
        east, north, _ = self._axes @ _axes(ra, dec)[1]
        return np.arctan2(east, north)
