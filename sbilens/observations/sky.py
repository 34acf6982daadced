"""Positions on the sky: as users write them, and on the tangent plane."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import Angle
from astropy.table import Column
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations.columns import position_columns
from sbilens.simulators.tables.cells import DASHES, numbers, texts
from sbilens.simulators.tables.table import TableFile

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
MOST_UNPLACED = 0.05
HOURS = ("h", "hr", "hour")
SEXAGESIMAL = re.compile(r"\d\s*[:hʰd°\s]\s*\d")


def parse_center(text: str) -> tuple[float, float]:
    """RA and Dec in degrees from `181.6 +43.5`, `12:06:29.6,+43:32:20` or `12 06 29.6 43 32 20`."""
    words = re.sub(r"(?<=[\dsˢ])(?=[+-])|[,;]", " ", text.translate(DASHES)).split()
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
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        return float(Angle(" ".join(text.split()), unit=u.hourangle if hours else u.deg).deg)


def positions(
    table: TableFile, columns: Mapping[str, Column], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Degrees from the `position_columns`, both NaN where either is missing or is no angle."""
    own, path = [columns[name] for name in names], table.path
    if len(names) == 2:
        ra = _column_degrees(own[0], table.unit(names[0]), path, hours=True)
        dec = _column_degrees(own[1], table.unit(names[1]), path, hours=False)
    else:
        parts = np.reshape([numbers(column, path) for column in own[:6]], (2, 3, -1))
        ra, dec = np.array([1, 1 / 60, 1 / 3600]) @ np.abs(parts) * [[15], [1]]
        south = np.signbit(parts[1]).any(axis=0)
        for sign in own[6:]:
            south |= [text.translate(DASHES).startswith("-") for text in texts(sign)]
        dec = np.where(south, -dec, dec)
    known = (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
    return (ra, dec) if known.all() else (np.where(known, ra, np.nan), np.where(known, dec, np.nan))


def table_positions(table: TableFile) -> tuple[np.ndarray, np.ndarray]:
    """The `positions` of all of a small table."""
    names = position_columns(table, {})
    return positions(table, {name: table.column(name) for name in names}, names)


def placed_parts(table: TableFile, names: Sequence[str]) -> Iterator[tuple]:
    """For each part of a large table: its reader, its `positions`, and the rows that have one."""
    for part in table:
        ra, dec = positions(table, part(names), names)
        rows = np.flatnonzero(~np.isnan(ra))
        if (unplaced := len(ra) - len(rows)) > max(1, MOST_UNPLACED * len(ra)):
            raise ValueError(
                f"{table.path}: {unplaced} of {len(ra)} rows have no position in degrees in "
                f"{', '.join(names)}. Mend them, or in a catalog name others with --column ra=NAME."
            )
        yield part, ra, dec, rows


def _column_degrees(column: Column, unit: str, path: Path, *, hours: bool) -> np.ndarray:
    spelled = unit.strip().lower().removesuffix("s")
    parsed = u.hourangle if spelled in HOURS else u.Unit(spelled, parse_strict="silent")
    scale = parsed.to(u.deg) if parsed.is_equivalent(u.deg) else 1.0
    if column.dtype.kind in "biuf":
        return numbers(column, path) if scale == 1 else numbers(column, path) * scale
    degrees = np.full(len(column), np.nan)
    for row, cell in enumerate(texts(column).tolist()):
        with suppress(ValueError):
            angle = _degrees(cell.translate(DASHES).replace(",", "."), hours=hours)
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
