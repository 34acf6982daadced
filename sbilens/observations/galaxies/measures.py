"""Magnitudes from a catalog's columns: a magnitude or a flux, plus corrections."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import astropy.units as u
import numpy as np
from astropy.table import Column

from sbilens.observations.columns import bare
from sbilens.observations.exposures.zero_points import pixel_unit
from sbilens.simulators.tables.cells import numbers

PLAUSIBLE = (5, 35)  # outside it lie the marks of non-detections: 99, −99, 0, 37.5
_MARKS = (0, 1, 37, 99, 100, 999, 9999, 99999)


class Term(NamedTuple):
    """`weight` times a column, after turning it into a magnitude if it has a `zero_point`."""

    column: str
    zero_point: float | None = None
    weight: float = 1.0

    def values(self, columns: Mapping[str, Column], path: Path) -> np.ndarray:
        values = numbers(columns[self.column], path, np.float32)
        if self.zero_point is not None:
            values = np.float32(self.zero_point) - 2.5 * np.log10(values)
        return values if self.weight == 1 else np.float32(self.weight) * values


@dataclass(frozen=True)
class Measure:
    """A magnitude plus corrections. Each is a sum of terms, and is skipped where it is missing."""

    main: Term
    corrections: tuple[tuple[Term, ...], ...] = ()
    error: str = ""

    @property
    def columns(self) -> list[str]:
        return [self.main.column, *(term.column for terms in self.corrections for term in terms)]

    def __str__(self) -> str:
        terms = [term for terms in self.corrections for term in terms]
        return self.main.column + (f" (with {', '.join(t.column for t in terms)})" if terms else "")

    @np.errstate(all="ignore")
    def magnitudes(self, columns: Mapping[str, Column], path: Path) -> np.ndarray:
        """float32, +inf where undetected."""
        values = self.main.values(columns, path)
        values = np.where((values > PLAUSIBLE[0]) & (values < PLAUSIBLE[1]), values, np.inf)
        for terms in self.corrections:
            parts = [term.values(columns, path) for term in terms]
            shift = np.sum(parts, axis=0)
            values += np.where((np.abs(shift) < 10) & (np.abs(parts[0]) < PLAUSIBLE[1]), shift, 0)
        return values

    @np.errstate(all="ignore")
    def errors(self, columns: Mapping[str, Column], path: Path) -> np.ndarray:
        """In magnitudes."""
        errors = numbers(columns[self.error], path, np.float32)
        errors = errors**-0.5 if "ivar" in bare(self.error) else errors
        if self.main.zero_point is None:
            return errors
        return 2.5 / np.log(10) * errors / numbers(columns[self.main.column], path)


def holds_magnitudes(column: Column, path: Path) -> bool:
    values = numbers(column[:: 1 + len(column) // 20_000], path)
    size = np.abs(values)
    marks = np.isin(np.where(size > 30, np.floor(size), size), _MARKS) | (size > 1e9)
    values = values[np.isfinite(values) & ~marks]
    return bool(np.sum((values < PLAUSIBLE[0]) | (values > 40)) <= 0.1 * len(values))


def unit_zero_point(text: str) -> float | None:
    """The AB magnitude of 1 in a unit of flux density, or None for any other unit."""
    if (unit := pixel_unit(text)) is None:
        return None
    if unit.is_equivalent(u.mgy):
        return float(-2.5 * np.log10(unit.to(u.mgy)))
    return float((1 * unit).to_value(u.ABmag)) if unit.is_equivalent(u.Jy) else None
