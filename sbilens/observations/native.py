"""Observed objects at their own pixels, listed cheaply and read one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sbilens.observations.exposures import placing, psfs, quality, repeats
from sbilens.observations.exposures.band import Band
from sbilens.observations.exposures.layouts import ObjectFiles
from sbilens.observations.exposures.zero_points import NoZeroPoint
from sbilens.observations.options import ReadOptions


@dataclass(frozen=True)
class Entry:
    """Where one object is: its files, and its row if they are a stack. It can be pickled."""

    name: str
    files: ObjectFiles
    row: int = 0


@dataclass(frozen=True)
class ObservedObject:
    """One object's bands, with +x west and +y north.

    Attributes:
        flag: "", or why it cannot be trusted. With no `bands`, it could not be read.
        position: In ICRS degrees.
        north_assumed: Whether north is taken to be up, since nothing gave the orientation.
        bands_assumed: Whether it has several bands that nothing names, in an unknown order.
        place: For `repeats.repeat_flags`.
    """

    name: str
    bands: tuple[Band, ...] = ()
    flag: str = ""
    position: tuple[float, float] | None = None
    north_assumed: bool = False
    bands_assumed: bool = False
    place: np.ndarray = field(default_factory=repeats.NOWHERE.copy)


def find_objects(paths: Sequence[Path], options: ReadOptions) -> list[Entry]:
    """The objects in FITS files, `.npy` stacks and folders, or in the manifest of `options`."""
    return [
        Entry(name, files, row)
        for files, count in placing.list_objects(paths, options)
        for row, name in enumerate(placing.row_names(files, count))
    ]


def read_object(entry: Entry, *, half_width: float = 12.0) -> ObservedObject:
    """Its bands, out to `half_width` arcsec from the centre, without those that miss the lens.

    Bad input gives a flag, not an error. The entry keeps the options that it was found with.
    """
    try:
        placed = placing.read_exposures(entry.files)
        every = [_band(exposure, entry.row, half_width) for exposure in placed]
    except ValueError as error:
        return ObservedObject(entry.name, flag=f"unreadable: {error}")
    reasons = list(map(_why_unusable, every))
    bands = tuple(band for band, reason in zip(every, reasons, strict=True) if not reason)
    located = next((each for each in placed if each.position), placed[0])
    return ObservedObject(
        entry.name,
        bands,
        psfs.psf_flag(bands) if bands else reasons[0],
        located.position,
        *placing.assumptions(placed),
        repeats.place_of(located),
    )


def _band(exposure: placing.Exposure, row: int, half_width: float) -> Band:
    reach, rows = half_width / exposure.scale, slice(row, row + 1)
    low = np.maximum(np.floor(exposure.center - reach), 0).astype(int)
    high = np.ceil(exposure.center + reach).astype(int) + 1
    with placing.naming(exposure.layer.image.file.path):
        pixels, sigma, bad = exposure.cut(rows, (slice(low[1], high[1]), slice(low[0], high[0])))
        kernels = exposure.kernels(rows, np.eye(2))
        fine = exposure.fine_kernel(rows)
    try:
        zero_point = exposure.zero_point()
    except NoZeroPoint:
        zero_point = None
    matrix = exposure.scale * np.eye(2) if exposure.axes is None else exposure.axes * [[-1], [1]]
    middle = low + (np.array(bad.shape[:0:-1]) - 1) / 2
    return Band(
        image=np.where(bad, 0, pixels)[0],
        noise=None if sigma is None else np.where(bad, np.nan, sigma)[0].astype(np.float32),
        psf=None if kernels is None else kernels[0],
        transform=matrix,
        offset=tuple(matrix @ (middle - exposure.center)),
        name=exposure.layer.band or "",
        mask=bad[0],
        zero_point=zero_point,
        fine_psf=fine,
    )


def _why_unusable(band: Band) -> str:
    offsets = quality.offsets_from(band.origin, band.image.shape, band.pixel_scale)
    hidden = 1 - band.good[np.abs(offsets) < max(quality.LENS_RADIUS, 2 * band.pixel_scale)].mean()
    return f"{hidden:.0%} of the middle of the image is masked or missing." if hidden > 0.5 else ""
