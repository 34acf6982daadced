"""Observed images on a model's grid, in nanomaggies."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbilens.observations import limits
from sbilens.observations.exposures import placing, psfs, repeats
from sbilens.observations.exposures.band import Band
from sbilens.observations.exposures.resampling import resample, resampler
from sbilens.observations.exposures.zero_points import NANOMAGGY, NoZeroPoint
from sbilens.observations.options import ReadOptions

logger = logging.getLogger(__name__)

CHUNK_PIXELS = 2**19
PSF_SAMPLE = 32


@dataclass
class Cutouts:
    """Observed objects. A flag is "" or the reason why that object's result cannot be trusted.

    `images` is (N, bands, y, x) in nanomaggies per pixel, with 0 wherever `mask` is True: on bad
    pixels and off the cutout. `noise` is the 1-sigma noise of each pixel, NaN where it is masked
    or has no map, or None if no object has one. `psfs[row][band]` is a kernel on the same grid
    with a sum of 1, or None. `assumed` is (N, 2), each row's `north_assumed` and `bands_assumed`.
    """

    names: list[str]
    flags: list[str]
    images: np.ndarray
    mask: np.ndarray
    noise: np.ndarray | None
    psfs: np.ndarray
    assumed: np.ndarray
    band_names: Sequence[str]
    pixel_scale: float

    def __len__(self) -> int:
        return len(self.names)

    def bands(self, row: int) -> list[Band]:
        """One object, as views of these arrays."""
        maps = [None] * len(self.band_names) if self.noise is None else self.noise[row]
        parts = (self.images[row], maps, self.psfs[row], self.band_names, self.mask[row])
        return [
            Band(
                image,
                None if noise is None or np.isnan(noise).all() else noise,
                psf,
                self.pixel_scale,
                name=name,
                mask=mask,
                zero_point=NANOMAGGY,
            )
            for image, noise, psf, name, mask in zip(*parts, strict=True)
        ]


def read_cutouts(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    bands: Sequence[str],
    num_pix: int,
    pixel_scale: float,
) -> Cutouts:
    """Read FITS files, `.npy` stacks and folders of them, or a manifest's, onto a model's grid.

    The grid's centre is at (n - 1) / 2 and +x runs along columns. North is up and east left where
    the orientation is known; otherwise the array keeps its own axes. An unreadable object is a
    flagged, fully masked row. If no object can be read, the first reason is raised.
    """
    found = placing.list_objects(paths, options, bands)
    names = [name for files, count in found for name in placing.row_names(files, count)]
    shape = (len(names), len(bands), num_pix, num_pix)
    with placing.naming(found[0][0].path):
        fix = "Give them in several parts."
        limits.check(math.prod(shape), limits.MOST_GRID_PIXELS, "pixels on the model's grid", fix)
    # Pages of zeros take no memory until they are written, so an unused mask is free.
    cutouts = Cutouts(
        names=names,
        flags=[""] * len(names),
        images=np.zeros(shape, np.float32),
        mask=np.zeros(shape, bool),
        noise=None,
        psfs=np.full(shape[:2], None),
        assumed=np.zeros((len(names), 2), bool),
        band_names=bands,
        pixel_scale=pixel_scale,
    )
    failures, start, places = [], 0, np.full((len(names), 4), np.nan)
    for files, count in found:
        rows = slice(start, start + count)
        try:
            exposures = placing.read_exposures(files, bands)
            for band, exposure in enumerate(exposures):
                with placing.naming(exposure.layer.image.file.path):
                    _fill(cutouts, start, band, exposure)
            cutouts.assumed[rows] = placing.assumptions(exposures)
            places[rows] = repeats.place_of(exposures[0])
            _check_psfs(cutouts, range(start, start + count))
        except ValueError as error:
            failures.append(str(error))
            _blank(cutouts, rows, f"unreadable: {error}")
        start += count
    for row, repeat in enumerate(repeats.repeat_flags(names, places)):
        cutouts.flags[row] = cutouts.flags[row] or repeat
    if len(failures) == len(found):
        others = f" The other {len(failures) - 1} objects fail too." if len(failures) > 1 else ""
        raise ValueError(failures[0] + others)
    if failures:
        logger.warning(
            "%d of %d objects are unreadable. %s", len(failures), len(found), failures[0]
        )
    return cutouts


def _fill(cutouts: Cutouts, start: int, band: int, exposure: placing.Exposure) -> None:
    size = cutouts.images.shape[-1]
    to_nanomaggies, steps = _to_nanomaggies(exposure), _steps(exposure, cutouts.pixel_scale)
    to_grid = resampler(exposure.shape, exposure.center, steps, size)
    if (kernels := exposure.kernels(slice(None), steps)) is not None:
        for index in range(len(exposure)):
            cutouts.psfs[start + index, band] = kernels[index % len(kernels)]
    middle = slice(size // 3, size - size // 3)
    step = max(1, int(CHUNK_PIXELS / size**2 / max(1, to_grid.area)))
    for first in range(0, len(exposure), step):
        pixels, sigma, bad = exposure.cut(slice(first, first + step), to_grid.window)
        with np.errstate(over="ignore"):
            pixels *= to_nanomaggies
        pixels, sigma, masked = resample(to_grid, pixels, sigma, bad | np.isinf(pixels))
        rows = slice(start + first, start + first + len(pixels))
        cutouts.images[rows, band] = pixels
        if sigma is not None:
            if cutouts.noise is None:
                cutouts.noise = np.full_like(cutouts.images, np.nan)
            cutouts.noise[rows, band] = sigma * to_nanomaggies
        if masked.any():
            cutouts.mask[rows, band] = masked
            hidden = masked[:, middle, middle].mean(axis=(1, 2))
            for row in np.flatnonzero(hidden > 0.5):
                reason = f"{hidden[row]:.0%} of the middle of the image is masked or missing."
                cutouts.flags[rows.start + row] = reason


def _check_psfs(cutouts: Cutouts, rows: range) -> None:
    """A stack's PSFs were all saved alike, so a sample of its rows speaks for all."""
    found = [psfs.psf_flag(cutouts.bands(row)) for row in rows[:: 1 + len(rows) // PSF_SAMPLE]]
    if sum(map(bool, found)) > len(found) / 4:
        for row in rows:
            cutouts.flags[row] = cutouts.flags[row] or max(found)


def _to_nanomaggies(exposure: placing.Exposure) -> float:
    try:
        return float(10 ** (0.4 * (NANOMAGGY - exposure.zero_point())))
    except NoZeroPoint as error:
        raise ValueError(
            f"{error}. Give --zero-point as an AB magnitude (22.5 for nanomaggies)."
        ) from None


def _steps(exposure: placing.Exposure, pixel_scale: float) -> np.ndarray:
    """From the grid's axes, west and north, to the file's."""
    if not 1 / 30 < exposure.scale / pixel_scale < 30:
        raise ValueError(
            f"its pixels are {exposure.scale:.3g}″ and the model's {pixel_scale:g}″. Check that "
            "the scale is in arcsec, or retrain for this one."
        )
    if exposure.axes is None:
        return np.eye(2) * pixel_scale / exposure.scale
    return np.linalg.inv(exposure.axes) * (-pixel_scale, pixel_scale)


def _blank(cutouts: Cutouts, rows: slice, flag: str) -> None:
    cutouts.flags[rows] = [flag] * (rows.stop - rows.start)
    cutouts.images[rows], cutouts.mask[rows], cutouts.psfs[rows] = 0, True, None
    if cutouts.noise is not None:
        cutouts.noise[rows] = np.nan
