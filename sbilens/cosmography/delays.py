"""The table of measured time delays."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbilens.data.posterior_fields import REDSHIFTS
from sbilens.observations import sky
from sbilens.observations.columns import bare, listed, names_positions
from sbilens.observations.fields.pointings import KNOWN, NAME_COLUMNS
from sbilens.simulators.tables.cells import numbers, strict_texts
from sbilens.simulators.tables.table import TableFile, open_table

_DELAY, _ERROR = "((time)?delay|dt)(days?)?", "(e|err|error|std|sigma|unc|uncertainty)"
_SPELLINGS = {
    "name": "|".join(NAME_COLUMNS),
    "image": "image(name|id)?|component",
    "x": "x(arcsec)?",
    "y": "y(arcsec)?",
    "delay": _DELAY,
    "delay_err": f"{_DELAY}{_ERROR}(days?)?|{_ERROR}{_DELAY}",
    **{key: KNOWN[key].names for key in REDSHIFTS},
}
_UNITS = {"x": "arcsec", "y": "arcsec", "delay": "days", "delay_err": "days"}
_ABBREVIATIONS = {"arcsec": r'arcsec(onds?)?|"|″', "days": "d|days?"}
_WANTED = "name, image, x and y or ra and dec, delay and delay_err"
_ROUNDING = 0.1  # by which a covariance may differ from its other entry, as a correlation


@dataclass(frozen=True)
class Delays:
    """The K images of one lens that have a delay.

    Attributes:
        images: Their labels in the table.
        offsets: (K, 2) arcsec west and north in the model's frame, or NaN.
        places: (K, 2) RA and Dec in degrees, or NaN.
        days: (K,) when each arrives, from any origin.
        covariance: (K, K) of `days`. The reference image has none.
        redshifts: Those of `z_lens` and `z_source` that the table gives.
    """

    images: list[str]
    offsets: np.ndarray
    places: np.ndarray
    days: np.ndarray
    covariance: np.ndarray
    redshifts: dict[str, float]


def read_delays(path: Path) -> dict[str, Delays]:
    """By the lens's name, in the table's order. A row with a blank delay is skipped."""
    table = open_table(path, _is_header, as_text=True, wanted=_WANTED)
    found = _named_columns(table)
    names, images = (strict_texts(table.column(found.pop(key)), path) for key in ("name", "image"))
    values = {key: numbers(table.column(column), path) for key, column in found.items()}
    if names_positions(table.names, {}):
        values["ra"], values["dec"] = sky.table_positions(table)
    elif not values.keys() >= {"x", "y"}:
        raise ValueError(f"{path}: has no positions. Give each image's x and y, or ra and dec.")
    for column in table.names:
        if match := re.fullmatch(r"cov(?:ariance)?[\W_]+(.+)", column.strip(), re.IGNORECASE):
            values[f"cov_{bare(match[1])}"] = numbers(table.column(column), path)

    rows = defaultdict(list)
    for row, name in enumerate(names):
        if not name and np.isfinite(values["delay"][row]):
            raise ValueError(f"{path}: image {images[row]} has no `name`. Name it in every row.")
        if name:
            rows[name].append(row)
    lenses = {}
    for name, own in rows.items():
        try:
            lenses[name] = _lens([images[k] for k in own], {k: v[own] for k, v in values.items()})
        except ValueError as error:
            raise ValueError(f"{path}: {name}: {error}") from None
    return lenses


def _is_header(names: Sequence[str]) -> bool:
    return len(names) > 2 and any(re.fullmatch(_DELAY, bare(name)) for name in names)


def _named_columns(table: TableFile) -> dict[str, str]:
    found = {}
    for key, spelling in _SPELLINGS.items():
        names = [name for name in table.names if re.fullmatch(spelling, bare(name))]
        names = [name for name in names if bare(name) == bare(key)] or names
        if len(names) > 1:
            raise ValueError(f"{table.path}: {' and '.join(names)} could both be {key}. Keep one.")
        if not names and key in ("name", "image", "delay", "delay_err"):
            raise ValueError(
                f"{table.path}: has no column `{key}`, only {listed(table.names)}. Give {_WANTED}."
            )
        for name in names:
            found[key], unit = name, table.unit(name).strip().lower()
            if unit and key in _UNITS and not re.fullmatch(_ABBREVIATIONS[_UNITS[key]], unit):
                raise ValueError(f"{table.path}: `{name}` must be in {_UNITS[key]}. Convert it.")
    return found


def _lens(images: list[str], values: dict[str, np.ndarray]) -> Delays:
    redshifts = {}
    for key in sorted(values.keys() & REDSHIFTS):
        given = values[key][(values[key] > 0) & (values[key] < KNOWN[key].blank)]
        if len(set(given)) > 1:
            raise ValueError(f"its rows differ in `{key}`. Give one value.")
        if len(given):
            redshifts[key] = float(given[0])

    measured = ~np.isnan(values["delay"])
    images = [image for image, kept in zip(images, measured, strict=True) if kept]
    values = {key: own[measured] for key, own in values.items()}
    days, errors = values["delay"], values["delay_err"]
    errors = np.where((days == 0) & np.isnan(errors), 0, errors)
    blank = np.full(len(days), np.nan)
    offsets, places = (
        np.column_stack([values.get(key, blank) for key in pair])
        for pair in (("x", "y"), ("ra", "dec"))
    )
    labels = np.array([image.lower() for image in images])
    faults = {
        "is in two rows. Keep one": (labels == labels[:, None]).sum(axis=1) > 1,
        "has no position. Give x and y, or ra and dec": ~(
            np.isfinite(offsets).all(axis=1) | np.isfinite(places).all(axis=1)
        ),
        "needs a finite `delay` and a positive `delay_err`": ~np.isfinite(days + errors)
        | (errors < 0)
        | ((errors == 0) & (days != 0)),
        "is a second reference. Only one image may have 0 ± 0": np.cumsum(errors == 0) > 1,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(f"image {images[rows.argmax()]} {fault}.")
    return Delays(images, offsets, places, days, _covariance(images, errors, values), redshifts)


def _covariance(images: list[str], errors: np.ndarray, values: dict[str, np.ndarray]) -> np.ndarray:
    """From the columns `cov_IMAGE`, of which one triangle will do."""
    columns, blank = [f"cov_{bare(image)}" for image in images], np.full(len(images), np.nan)
    for key, own in values.items():
        if key.startswith("cov_") and columns.count(key) != 1 and np.nan_to_num(own).any():
            raise ValueError(f"column `{key}` names none of its images, {', '.join(images)}.")
    given = np.reshape([values.get(key, blank) for key in columns], (len(images),) * 2)
    plain, scale = np.diag(errors**2), np.outer(errors, errors)
    if (np.abs(np.diag(given) - errors**2) > 2 * _ROUNDING * errors**2).any():
        raise ValueError("its covariance's diagonal is not `delay_err` squared. Give it in days².")
    if (np.abs(given - given.T) > _ROUNDING * scale).any():
        raise ValueError("its covariance is not symmetric. Give one triangle, or both alike.")
    given = np.fmax(given, given.T)
    found, free = np.where(np.isnan(given), plain, given), errors > 0
    if found[~free].any() or (np.linalg.eigvalsh(found[np.ix_(free, free)]) <= 0).any():
        raise ValueError(
            "its covariance is not positive definite, or gives the reference image an error."
        )
    return found
