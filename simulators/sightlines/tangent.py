"""The flat map of a small piece of sky."""

from typing import Any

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


def tangent_plane(
    ra: np.ndarray, dec: np.ndarray, center: tuple[Any, Any], dtype: type = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    """Gnomonic offsets from `center` in arcsec, east and north; all inputs in degrees.

    It is written in differences of angles, so single precision is enough for `dtype`.
    """
    turn = np.asarray(ra - center[0])
    if np.any(np.abs(turn) > 180):
        turn = turn - 360 * np.round(turn / 360)
    radian = dtype(np.pi / 180)
    alpha, rise = turn.astype(dtype) * radian, np.asarray(dec - center[1], dtype) * radian
    polar = np.asarray(90 - np.abs(center[1]), dtype) * radian
    cos0, sin0 = np.sin(polar), np.copysign(np.cos(polar), center[1], dtype=dtype)
    sin_rise, cos_rise = np.sin(rise), np.cos(rise)
    cos_dec = cos0 * cos_rise - sin0 * sin_rise
    sag = 2 * cos_dec * np.sin(alpha / 2) ** 2
    scale = dtype(1 / ARCSEC) / (cos_rise - cos0 * sag)
    return scale * cos_dec * np.sin(alpha), scale * (sin_rise + sin0 * sag)


class TangentPlane:
    """`tangent_plane` about one point, with its inverse and the direction of north."""

    def __init__(self, ra: float, dec: float) -> None:
        self._center, self._axes = (ra, dec), _axes(ra, dec)

    def project(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tangent_plane(ra, dec, self._center)

    def to_sky(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u, v, w = self._axes.T @ np.array([x * ARCSEC, y * ARCSEC, np.ones_like(x)])
        return np.degrees(np.arctan2(v, u)) % 360, np.degrees(np.arctan2(w, np.hypot(u, v)))

    def north(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The angle in radians from the y axis to north at these points, towards the x axis."""
        east, north, _ = self._axes @ _axes(ra, dec)[1]
        return np.arctan2(east, north)
