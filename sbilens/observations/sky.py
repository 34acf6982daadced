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

from sbilens.observations.tables.cells import numbers, texts
from sbilens.observations.tables.table import TableFile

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
