"""Positions on the sky: as users write them, and on the tangent plane."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.coordinates import Angle
from astropy.table import Column
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations.tables import numbers, texts

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
SEXAGESIMAL = re.compile(r"\d\s*[:hd°\s]\s*\d")


def parse_center(text: str) -> tuple[float, float]:
    """RA and Dec in degrees from `181.6 +43.5`, `12:06:29.6,+43:32:20` or `12 06 29.6 43 32 20`."""
    words = re.sub(r"(?<=[\ds])(?=[+-])|[,;]", " ", text.replace("−", "-")).split()
    half = len(words) // 2
    try:
        if len(words) in (2, 6):
            ra = _degrees(" ".join(words[:half]), hours=True)
            dec = _degrees(" ".join(words[half:]), hours=False)
            if -180 <= ra <= 360 and abs(dec) <= 90:
                return ra, dec
    except ValueError:
        pass
    raise ValueError(
        f"--center: {text!r} is not a position. Give RA and Dec in degrees, as in "
        '"181.62354 +43.53886", or as in "12:06:29.65 +43:32:19.9".'
    )


def _degrees(text: str, *, hours: bool) -> float:
    """Sexagesimal RA is in hours unless it names its unit; a plain number is in degrees."""
    if not SEXAGESIMAL.search(text):
        return float(text.removesuffix("deg").rstrip("d° "))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        return float(Angle(text, unit=u.hourangle if hours else u.deg).deg)


def positions(ra: Column, dec: Column, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Two columns in degrees, both NaN where either is missing or is no angle."""
    alpha, delta = _column_degrees(ra, path, hours=True), _column_degrees(dec, path, hours=False)
    known = (np.abs(alpha) <= 360) & (np.abs(delta) <= 90)
    return np.where(known, alpha, np.nan), np.where(known, delta, np.nan)


def _column_degrees(column: Column, path: Path, *, hours: bool) -> np.ndarray:
    if column.dtype.kind in "biuf":
        is_angle = column.unit is not None and column.unit.is_equivalent(u.deg)
        return numbers(column, path) * (column.unit.to(u.deg) if is_angle else 1)
    degrees = np.full(len(column), np.nan)
    for row, cell in enumerate(texts(column).tolist()):
        with suppress(ValueError):
            degrees[row] = _degrees(cell.replace("−", "-"), hours=hours)
    return degrees


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    alpha, delta = np.radians(ra), np.radians(dec)
    return np.stack(
        [np.cos(delta) * np.cos(alpha), np.cos(delta) * np.sin(alpha), np.sin(delta)], axis=-1
    )


def tangent_plane(
    ra: np.ndarray, dec: np.ndarray, center: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Gnomonic offsets from `center` in arcsec, east and north; all inputs in degrees."""
    alpha, delta, delta0 = np.radians(ra - center[0]), np.radians(dec), np.radians(center[1])
    along = np.cos(delta) * np.cos(alpha)
    scale = ARCSEC_PER_RADIAN / (np.sin(delta0) * np.sin(delta) + np.cos(delta0) * along)
    north = np.cos(delta0) * np.sin(delta) - np.sin(delta0) * along
    return scale * np.cos(delta) * np.sin(alpha), scale * north
