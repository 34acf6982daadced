"""Which of a catalog's columns hold positions, magnitudes and errors, and which rows to drop."""

import operator
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table

from sbilens.observations.tables import numbers, texts
from sbilens.simulators.sightlines.settings import BANDS

MISSING_BEYOND = 90  # 99 and -99 mark non-detections
PLAUSIBLE_MAGNITUDES = (5, 40)

# Names are compared in lower case, without punctuation, and earlier ones are preferred.
POSITION_NAMES = {
    "ra": "ra radeg raj2000 raicrs alphaj2000 alphawinj2000 rightascension coordra xworld ratrue",
    "dec": "dec decdeg decj2000 dej2000 deicrs decicrs dedeg de decl deltaj2000 deltawinj2000 "
    "declination coorddec yworld dectrue",
}
# Total magnitudes only: isophotal, aperture and PSF magnitudes miss part of a galaxy's light.
MAGNITUDE_SCHEMES = (
    *("{}", "mag{}", "{}mag", "mag{}lsst", "mag{}cmodel", "{}cmodelmag", "cmodelmag{}"),
    *("magauto{}", "{}magauto", "mag{}auto", "modelmag{}", "petromag{}", "{}kronmag"),
    *("lsst{}", "{}band", "{}magnitude", "magnitude{}"),
)
COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


def bare(name: str) -> str:
    """A name without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower())


def check_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    """The user's column mapping, with its keys in lower case."""
    known = ["ra", "dec", *BANDS, *(f"{band}_err" for band in BANDS)]
    for key in mapping:
        if key.lower() not in known:
            raise ValueError(f"--column {key}=...: the name must be one of {', '.join(known)}.")
    return {key.lower(): column for key, column in mapping.items()}


def position_candidates(names: Sequence[str], axis: str) -> list[str]:
    """The best usual name for `ra` or `dec`, or failing that all that end in one."""
    usual = POSITION_NAMES[axis].split()
    for wanted in usual:
        if exact := [name for name in names if bare(name) == wanted]:
            return exact
    return [
        name
        for name in names
        if any(bare(name[cut.end() :]) in usual for cut in re.finditer(r"[_.]", name))
    ]


def names_positions(names: Sequence[str], mapping: Mapping[str, str]) -> bool:
    """Whether `names` could be a catalog's header. One position is enough to say so."""
    mapped = {mapping[axis].lower() for axis in POSITION_NAMES if axis in mapping}
    return len(names) > 1 and (
        any(name.lower() in mapped for name in names)
        or any(position_candidates(names, axis) for axis in POSITION_NAMES)
    )


def position_column(table: Table, axis: str, mapping: Mapping[str, str], path: Path) -> str:
    if axis in mapping:
        return named_column(table, mapping[axis], f"--column {axis}", path)
    found = position_candidates(table.colnames, axis)
    if len(found) != 1:
        problem = f"several columns could be {axis}" if found else f"no column is named {axis}"
        raise ValueError(
            f"{path}: {problem} ({_listed(found or table.colnames)}). "
            f"Rename the right one to {axis}, or for a catalog give --column {axis}=NAME."
        )
    return found[0]


def named_column(table: Table, name: str, option: str, path: Path) -> str:
    found = [column for column in table.colnames if column.lower() == name.lower()]
    if name in found:
        return name
    if len(found) != 1:
        raise ValueError(
            f"{path}: {option} names `{name}`, which is not a column. "
            f"Choose from {_listed(table.colnames)}."
        )
    return found[0]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:60]) + (", ..." if len(names) > 60 else "")


def magnitudes(table: Table, column: str, path: Path) -> np.ndarray:
    """A column as float32, +inf where missing."""
    values = numbers(table[column], path)
    return np.where(np.abs(values) < MISSING_BEYOND, values, np.inf).astype(np.float32)


def band_columns(
    table: Table, bands: Sequence[str], mapping: Mapping[str, str], path: Path
) -> dict[str, str]:
    """The magnitude column of each of `bands` that the table has.

    Unmapped bands all follow one naming scheme, since colours from two kinds of magnitude are
    wrong. Values are checked too, since `z` is often a redshift and `y` a position.
    """
    mapped = {
        band: named_column(table, mapping[band.lower()], f"--column {band}", path)
        for band in bands
        if band.lower() in mapping
    }
    for band, column in mapped.items():
        if not _holds_magnitudes(table, column, path):
            raise ValueError(
                f"{path}: --column {band}={column} holds values that are not AB magnitudes. "
                "Name a column of magnitudes."
            )
    schemes = []
    for scheme in MAGNITUDE_SCHEMES:
        found: dict[str, str] = {}
        for band in set(bands) - set(mapped):
            named = [name for name in table.colnames if bare(name) == scheme.format(band.lower())]
            for name in sorted(named, key=lambda name: name != name.lower()):
                if _holds_magnitudes(table, name, path):
                    found.setdefault(band, name)
        schemes.append(found)
    chosen = max(schemes, key=len) | mapped
    return {band: chosen[band] for band in bands if band in chosen}


def _holds_magnitudes(table: Table, column: str, path: Path) -> bool:
    values = numbers(table[column], path)
    markers = np.isin(np.floor(np.abs(values)), (99, 100, 999, 9999))
    values = values[np.isfinite(values) & ~markers]
    low, high = PLAUSIBLE_MAGNITUDES
    return bool(np.sum((values < low) | (values > high)) <= 0.1 * len(values))


def error_column(
    table: Table, band: str, column: str, mapping: Mapping[str, str], path: Path
) -> str | None:
    """The column named like `column` but for the word "error", as `g_err` or `MAGERR_AUTO_G`."""
    if key := mapping.get(f"{band}_err"):
        return named_column(table, key, f"--column {band}_err", path)
    for name in table.colnames:
        plain, marked = re.subn(r"error|err|sigma|^e", "", bare(name), count=1)
        if marked and plain == bare(column):
            return name
    return None


def dropped_rows(table: Table, rules: Sequence[str], path: Path) -> np.ndarray:
    """Rows that meet any rule, such as `class<0` or `type==STAR`. A blank number meets none."""
    dropped = np.zeros(len(table), dtype=bool)
    for rule in rules:
        match = re.fullmatch(rf"([^<>=!]+)({'|'.join(COMPARISONS)})([^<>=!]+)", rule)
        if not match:
            raise ValueError(
                f"--drop {rule!r}: give one comparison of a column with a value, as in 'class<0'."
            )
        name, sign, value = (part.strip(" '\"") for part in match.groups())
        column = table[named_column(table, name, "--drop", path)]
        compare = COMPARISONS[sign]
        try:
            threshold = float(value)
        except ValueError:
            if column.dtype.kind in "iuf" or compare not in (operator.eq, operator.ne):
                raise ValueError(f"--drop {rule!r}: {value!r} must be a number.") from None
            dropped |= compare(np.char.lower(texts(column)), value.lower())
        else:
            # In single precision, so that every file format falls on the same side.
            values = numbers(column, path)
            if column.dtype.kind == "f":
                values, threshold = values.astype(np.float32), float(np.float32(threshold))
            dropped |= compare(values, threshold) & ~np.isnan(values)
    return dropped
