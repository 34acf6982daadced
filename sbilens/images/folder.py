"""Reading a folder that deeplenstronomy wrote: CONFIGURATION_k_images.npy and _metadata.csv.

Its pickled `_sim_dicts.npy` files are never opened.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from sbilens.runtime import large, stored
from sbilens.simulators.images.conditions import RECORDED, count_rate
from sbilens.simulators.images.scene import check_shape

logger = logging.getLogger(__name__)

SENTINEL_REDSHIFT = 10  # what deeplenstronomy gives a plane that it could not place
_LABEL = "CONFIGURATION_LABEL-"
_PARAMETER = re.compile(r"(PLANE_\d+-OBJECT_\d+-(\w+_PROFILE_\d+-)?|NOISE_SOURCE_\d+-)\w+")
_REDSHIFT = re.compile(r"PLANE_(\d+)-OBJECT_1-REDSHIFT")
_BOOKKEEPING = re.compile(r".*-(NAME|HOST|sep_unit|NUMBER_OF_\w+)")


@dataclass(frozen=True)
class _Part:
    """One configuration. `values` are (rows, bands), for every row of `images`."""

    images: np.ndarray
    bands: tuple[str, ...]
    values: dict[str, np.ndarray]
    in_adu: bool
    valid: np.ndarray  # the rows to keep


def read_folder(folder: Path) -> dict[str, Any]:
    """The fields of `ImageData` that a folder holds, with its configurations end to end."""
    tables = sorted(folder.glob("CONFIGURATION_*_metadata.csv"), key=lambda p: (len(p.name), p))
    if not tables:
        raise ValueError(
            f"{folder}: has no CONFIGURATION_1_metadata.csv; give a folder that deeplenstronomy "
            "saved, or a file from sbilens simulate"
        )
    parts = [_read_part(table) for table in tables]
    scales = np.concatenate([part.values["pixel_scale"].ravel() for part in parts])
    if len({(part.bands, part.images.shape[1:]) for part in parts}) > 1 or np.ptp(scales):
        raise ValueError(f"{folder}: mixes bands, sizes or pixel scales; keep one kind in a folder")
    if not any(part.valid.any() for part in parts):
        raise ValueError(
            f"{folder}: every row has a NaN image or impossible redshifts; simulate it"
        )
    logger.warning(
        "%s: deeplenstronomy does not supersample, draws one image of a lensed point, and makes "
        "its sky noise several times too low. `sbilens simulate` on the same config mends these.",
        folder,
    )
    values = _stacked(parts, [part.values for part in parts])
    values.pop("pixel_scale")
    drawn, fixed = {}, {}
    for name, value in values.items():
        value = value[:, :1] if np.array_equal(value, value[:, :1] + 0 * value, True) else value
        known = value[~np.isnan(value).any(axis=1)]
        if len(known) and np.ptp(known, axis=0).any():
            drawn[name] = value
        elif len(known):
            fixed[name] = known[0].squeeze().tolist()
    counts = [int(part.valid.sum()) for part in parts]
    shape = (sum(counts), *parts[0].images.shape[1:])
    return {
        "images": stored.unpacked(_in_nanomaggies(parts), shape, np.float32, origin=folder),
        "bands": parts[0].bands,
        "pixel_scale": float(scales[0]),
        "configuration": np.repeat(np.arange(len(parts)), counts),
        "conditions": _stacked(parts, [_conditions(part) for part in parts]),
        "drawn": drawn,
        "fixed": fixed,
    }


def _read_metadata(path: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table, in the order of the images, and the bands."""
    try:
        with path.open(encoding="utf-8") as file:
            separator = max(",;\t", key=file.readline().count)
        table = pd.read_csv(path, sep=separator, skipinitialspace=True, low_memory=False)
    except ValueError as error:
        problem = f"is not a table with its header on the first line ({str(error).strip()})"
        raise ValueError(f"{path}: {problem}; restore the original") from None
    table = table.dropna(how="all")
    bands = tuple(name.removeprefix(_LABEL) for name in table if name.startswith(_LABEL))
    if not bands or table.empty:
        raise ValueError(
            f"{path}: has no rows under a {_LABEL}<band> column; keep the header on the first "
            "line, with the names that deeplenstronomy wrote"
        )
    if any("-nite-" in name for name in table):
        raise ValueError(f"{path}: is a time series, which is not supported; use single images")
    # The images are in the order of their IDs, even if the table has been sorted since.
    order = np.argsort(_column(path, table, "OBJID", bands)[:, 0], kind="stable")
    # Only the order of the columns says which plane of an image is which band.
    places = [table.columns.get_loc(key + band) for band in bands for key in ("OBJID-", _LABEL)]
    if len(bands) > 1 and places != sorted(places):
        raise ValueError(f"{path}: its columns, and so the bands, were reordered; restore them")
    return table.iloc[order], bands


def _read_part(path: Path) -> _Part:
    table, bands = _read_metadata(path)
    images = _read_images(path.with_name(path.name.replace("metadata.csv", "images.npy")))
    if images.shape[:2] != (len(table), len(bands)):
        raise ValueError(
            f"{path}: describes {len(table)} images in {len(bands)} band(s), but the images' "
            f"shape is {images.shape}; restore both files from one run"
        )
    planes = int(_column(path, table, "NUMBER_OF_PLANES", bands)[0, 0])
    names = [name for name in RECORDED if name not in ("moffat_beta", "psf_stretch")]
    for name in (column.removesuffix(f"-{bands[0]}") for column in table):
        is_idle = re.match(rf"PLANE_{planes}-OBJECT_\d+-(MASS|SHEAR)", name)
        if _PARAMETER.fullmatch(name) and not (is_idle or _BOOKKEEPING.fullmatch(name)):
            is_list = str(table[f"{name}-{bands[0]}"].iloc[0]).startswith("[")
            names += [] if is_list else [name]
    values = {name: _column(path, table, name, bands) for name in ["pixel_scale", *names]}
    in_adu = bool((table.filter(like="data_count_unit") == "ADU").any(axis=None))
    return _Part(images, bands, values, in_adu, _valid_rows(path, images, values))


def _column(path: Path, table: pd.DataFrame, name: str, bands: tuple[str, ...]) -> np.ndarray:
    columns = []
    for key in (f"{name}-{band}" for band in bands):
        if key not in table:
            raise ValueError(f"{path}: has no column {key}; restore the original")
        columns.append(pd.to_numeric(table[key], errors="coerce").to_numpy(float))
        for row in table.index[~np.isfinite(columns[-1])][:1]:
            cell = table[key].loc[row]
            raise ValueError(f"{path}: {key} is '{cell}' in row {row + 1}; it must be a number")
    return np.column_stack(columns)


def _read_images(path: Path) -> np.ndarray:
    packed = path.with_suffix(".h5")
    if packed.exists() and not path.exists():
        return _read_packed(packed)
    try:
        images = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: cannot be read ({error}); save the images again") from None
    if images.dtype.kind not in "iuf":
        raise stored.damaged(path, "it does not hold numbers")
    check_shape(images.shape, origin=path)
    return images


def _read_packed(path: Path) -> np.ndarray:
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise ValueError(f"{path}: cannot be read ({error}); save the images again") from None
    with file:
        if len(file) != 1:
            raise stored.damaged(path, "it does not hold just one array")
        images = stored.dataset(file, next(iter(file)), None, None, None, None)
        check_shape(images.shape, origin=path)
        return stored.mapped(images, images.dtype)


def _valid_rows(path: Path, images: np.ndarray, values: dict[str, np.ndarray]) -> np.ndarray:
    """Rows with finite pixels and planes in order: deeplenstronomy's filter lets others through."""
    planes = {int(match[1]): match[0] for match in map(_REDSHIFT.fullmatch, values) if match}
    redshifts = np.array([values[planes[plane]][:, 0] for plane in sorted(planes)])
    valid = (np.diff(redshifts, axis=0) > 0).all(axis=0) & (redshifts < SENTINEL_REDSHIFT).all(0)
    valid &= np.isfinite(images.sum(axis=(1, 2, 3)))
    if not valid.all():
        message = "%s: left out %d rows with impossible redshifts or NaN pixels"
        logger.warning(message, path, (~valid).sum())
    return valid


def _conditions(part: _Part) -> dict[str, np.ndarray]:
    """With the noise that the images really hold, by deeplenstronomy's own formula."""
    values = part.values
    time, count = values["exposure_time"], values["num_exposures"]
    sky = time * values["sky_brightness"] * values["pixel_scale"] ** 2  # a magnitude, as a rate
    background = np.sqrt(count * (values["read_noise"] ** 2 + sky)) / (time * count)
    unit = count_rate(values, in_adu=part.in_adu)
    recorded = {name: values[name] for name in RECORDED if name in values}
    return recorded | {"background_noise": background * unit, "shot_noise": unit / time}


def _stacked(parts: list[_Part], tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The parts' valid rows end to end, with NaN where a configuration lacks a name."""
    blanks = [np.full(part.images.shape[:2], np.nan) for part in parts]
    return {
        name: np.concatenate(
            [t.get(name, b)[p.valid] for p, t, b in zip(parts, tables, blanks, strict=True)]
        )
        for name in dict.fromkeys(name for table in tables for name in table)
    }


def _in_nanomaggies(parts: list[_Part]) -> Iterator[np.ndarray]:
    for part in parts:
        unit = count_rate(part.values, in_adu=part.in_adu)[..., None, None]
        for rows in large.row_blocks(part.images.shape):
            yield (part.images[rows] * unit[rows])[part.valid[rows]]
