"""Positions on the sky: as users write them, and on the tangent plane."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import Angle
from astropy.table import Column
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations.tables import TableFile, numbers, texts

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
HOURS = ("h", "hr", "hour")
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


def positions(
    table: TableFile, columns: Mapping[str, Column], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The two named columns in degrees, both NaN where either is missing or is no angle."""
    ra, dec = (
        _column_degrees(columns[name], table.unit(name), table.path, hours=hours)
        for name, hours in zip(names, (True, False), strict=True)
    )
    known = (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
    return (ra, dec) if known.all() else (np.where(known, ra, np.nan), np.where(known, dec, np.nan))


def _column_degrees(column: Column, unit: str, path: Path, *, hours: bool) -> np.ndarray:
    spelled = unit.strip().lower().removesuffix("s")
    parsed = u.hourangle if spelled in HOURS else u.Unit(spelled, parse_strict="silent")
    scale = parsed.to(u.deg) if parsed.is_equivalent(u.deg) else 1.0
    if column.dtype.kind in "biuf":
        return numbers(column, path) if scale == 1 else numbers(column, path) * scale
    degrees = np.full(len(column), np.nan)
    for row, cell in enumerate(texts(column).tolist()):
        with suppress(ValueError):
            angle = _degrees(cell.replace("−", "-").replace(",", "."), hours=hours)
            degrees[row] = angle if SEXAGESIMAL.search(cell) else angle * scale
    return degrees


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
    scale = dtype(ARCSEC_PER_RADIAN) / (cos_rise - cos0 * sag)
    return scale * cos_dec * np.sin(alpha), scale * (sin_rise + sin0 * sag)


def unit_vectors(ra: np.ndarray, dec: np.ndarray, x: Any = 0.0, y: Any = 0.0) -> np.ndarray:
    """(..., 3) directions of positions in degrees, moved by arcsec `x` east and `y` north."""
    alpha, delta = np.radians(ra), np.radians(dec)
    east, north = x / ARCSEC_PER_RADIAN, y / ARCSEC_PER_RADIAN
    level = np.cos(delta) - north * np.sin(delta)
    cos, sin = np.cos(alpha), np.sin(alpha)
    parts = (
        level * cos - east * sin,
        level * sin + east * cos,
        np.sin(delta) + north * np.cos(delta),
    )
    return np.stack(parts, axis=-1)
