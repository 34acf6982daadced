"""Observed images on a model's grid, in nanomaggies."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from astropy.io import fits

from sbilens.observations import exposures, layouts, limits, planes, quality, sky
from sbilens.observations.options import ReadOptions

logger = logging.getLogger(__name__)

CHUNK_PIXELS = 2**19
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npz")


@dataclass
class Cutouts:
    """Observed objects. A flag is "" or the reason why that object's result cannot be trusted.

    `images` is (N, bands, y, x) in nanomaggies per pixel, with 0 wherever `mask` is True: on bad
    pixels and off the cutout. `noise` is the 1-sigma noise of each pixel, NaN where it is masked
    or has no map, or None if no object has one. `psfs[row][band]` is a kernel on the same grid
    with a sum of 1, or None.
    """

    names: list[str]
    flags: list[str]
    images: np.ndarray
    mask: np.ndarray
    noise: np.ndarray | None
    psfs: list[tuple[np.ndarray | None, ...]]

    def __len__(self) -> int:
        return len(self.names)


def observation_kind(path: Path) -> Literal["images", "catalog"]:
    """Whether a user's file or folder holds images or tables."""
    path = Path(path)
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder.")
    if path.is_dir():
        found = layouts.files_below(path)
        return "images" if any(observation_kind(file) == "images" for file in found) else "catalog"
    if path.suffix.lower() in PICTURE_SUFFIXES:
        raise ValueError(f"{path}: this format is not read. Give images as FITS or .npy.")
    if not layouts.IMAGE_SUFFIX.search(path.name):
        return "catalog"
    if layouts.is_npy(path):
        return "images"
    try:
        with fits.open(path) as hdus:
            is_table = len(hdus) > 1 and not any(map(planes.holds_image, hdus))
    except OSError:
        return "images"  # whose reader says what is wrong
    return "catalog" if is_table else "images"


def read_cutouts(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    bands: Sequence[str],
    num_pix: int,
    pixel_scale: float,
) -> Cutouts:
    """Read FITS files, `.npy` stacks and folders of them, for a model with this grid.

    The grid's centre is at (n - 1) / 2 and +x runs along columns. North is up and east left where
    the orientation is known; otherwise the array keeps its own axes. An unreadable object is a
    flagged, fully masked row. If no object can be read, the first reason is raised.
    """
    if options.pointings is not None:
        raise ValueError("--pointings: applies to catalogs. Give images as one cutout per lens.")
    position = None if options.center is None else sky.parse_center(options.center)
    sources = layouts.find_sources(paths, bands)
    with _each_warning_once():
        counts = [_row_count(source, bands, options) for source in sources]
        with _naming(Path(paths[0])):
            pixels, fix = sum(counts) * len(bands) * num_pix**2, "Give them in several parts."
            limits.check(sum(counts), limits.MOST_OBJECTS, "cutouts", fix)
            limits.check(pixels, limits.MOST_GRID_PIXELS, "pixels on the model's grid", fix)
        names = [
            source.name if count == 1 else f"{source.name}[{row}]"
            for source, count in zip(sources, counts, strict=True)
            for row in range(count)
        ]
        # Pages of zeros take no memory until they are written, so an unused mask is free.
        shape = (len(names), len(bands), num_pix, num_pix)
        cutouts = Cutouts(
            names=names,
            flags=[""] * len(names),
            images=np.zeros(shape, np.float32),
            mask=np.zeros(shape, bool),
            noise=None,
            psfs=[(None,) * len(bands)] * len(names),
        )
        failures = []
        for source, count, end in zip(sources, counts, np.cumsum(counts), strict=True):
            try:
                layers = planes.read_planes(source, bands, options.band_names)
                with _naming(source.path):
                    placed = exposures.place(
                        layers, position, options, num_pix=num_pix, pixel_scale=pixel_scale
                    )
                    _fill(cutouts, end - count, placed)
            except ValueError as error:
                failures.append(str(error))
                _blank(cutouts, slice(end - count, end), f"unreadable: {error}")
    if len(failures) == len(sources):
        others = f" The other {len(failures) - 1} objects fail too." if len(failures) > 1 else ""
        raise ValueError(failures[0] + others)
    if failures:
        logger.warning(
            "%d of %d objects are unreadable. %s", len(failures), len(sources), failures[0]
        )
    return cutouts


def _row_count(source: layouts.Source, bands: Sequence[str], options: ReadOptions) -> int:
    if not layouts.is_npy(source.path):
        return 1
    try:
        return len(planes.read_planes(source, bands, options.band_names)[0]["image"].data)
    except ValueError:
        return 1  # reported when it is read


def _fill(cutouts: Cutouts, start: int, placed: list[exposures.Exposure]) -> None:
    count = len(placed[0])
    kernels = [exposure.kernels() for exposure in placed]
    if any(stack is not None for stack in kernels):
        cutouts.psfs[start : start + count] = [
            tuple(None if stack is None else stack[row % len(stack)] for stack in kernels)
            for row in range(count)
        ]
    size = cutouts.images.shape[-1]
    middle = slice(size // 3, size - size // 3)
    for band, exposure in enumerate(placed):
        if exposure.doubt:
            cutouts.flags[start : start + count] = [exposure.doubt] * count
        step = max(1, int(CHUNK_PIXELS / size**2 / max(1, exposure.to_grid.area)))
        for first in range(0, count, step):
            pixels, sigma, masked = exposure.on_grid(slice(first, first + step))
            rows = slice(start + first, start + first + len(pixels))
            cutouts.images[rows, band] = pixels
            if sigma is not None:
                if cutouts.noise is None:
                    cutouts.noise = np.full_like(cutouts.images, np.nan)
                cutouts.noise[rows, band] = sigma
            for row in np.flatnonzero(~pixels[:, middle, middle].any(axis=(1, 2))):
                cutouts.flags[rows.start + row] = "the middle of the image is all zeros."
            if masked.any():
                cutouts.mask[rows, band] = masked
                hidden = masked[:, middle, middle].mean(axis=(1, 2))
                for row in np.flatnonzero(hidden > 0.5):
                    reason = f"{hidden[row]:.0%} of the middle of the image is masked or missing."
                    cutouts.flags[rows.start + row] = reason


def _blank(cutouts: Cutouts, rows: slice, flag: str) -> None:
    count = rows.stop - rows.start
    cutouts.flags[rows] = [flag] * count
    cutouts.psfs[rows] = [(None,) * cutouts.images.shape[1]] * count
    cutouts.images[rows], cutouts.mask[rows] = 0, True
    if cutouts.noise is not None:
        cutouts.noise[rows] = np.nan


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, fits.VerifyError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A thousand files that follow one convention deserve one line."""
    seen = set()

    def is_new(record: logging.LogRecord) -> bool:
        repeated = record.msg in seen
        seen.add(record.msg)
        return not repeated

    loggers = (planes.logger, quality.logger)
    for each in loggers:
        each.addFilter(is_new)
    try:
        yield
    finally:
        for each in loggers:
            each.removeFilter(is_new)
