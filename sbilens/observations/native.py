"""Observed objects at their own pixels, listed cheaply and read one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbilens.observations.exposures import placing, quality
from sbilens.observations.exposures.layouts import ObjectFiles
from sbilens.observations.exposures.zero_points import NoZeroPoint
from sbilens.observations.options import ReadOptions

_warned: set[str] = set()


@dataclass(frozen=True)
class Entry:
    """Where one object is: its files, and its row if they are a stack. It can be pickled."""

    name: str
    files: ObjectFiles
    row: int = 0

    @property
    def path(self) -> Path:
        return self.files.path


@dataclass(frozen=True)
class BandImage:
    """One band of an object, in its file's units and on its file's pixels.

    band: in lower case, or None if nothing names it.
    image: (y, x), 0 where `bad`.
    noise: each pixel's 1σ, NaN where `bad`; None without a map.
    psf: on the image's pixels, with an odd side and a sum of 1; or None.
    pixel_scale: arcsec.
    axes: the 2 × 2 matrix from steps in (x, y) to arcsec east and north; None if unknown.
    center: the zero-based (x, y) of --center, or of the middle of the first band.
    zero_point: the AB magnitude of a value of 1; None if unknown.
    """

    band: str | None
    image: np.ndarray
    noise: np.ndarray | None
    bad: np.ndarray
    psf: np.ndarray | None
    pixel_scale: float
    axes: np.ndarray | None
    center: np.ndarray
    zero_point: float | None


@dataclass(frozen=True)
class ObservedObject:
    """`flag` is "" or the reason why it has no `bands`. `position` is in ICRS degrees."""

    name: str
    bands: tuple[BandImage, ...] = ()
    flag: str = ""
    position: tuple[float, float] | None = None


def find_objects(paths: Sequence[Path], options: ReadOptions) -> list[Entry]:
    """The objects in FITS files, `.npy` stacks and folders, or in the manifest of `options`."""
    _warned.clear()
    return [
        Entry(name, files, row)
        for files, count in placing.list_objects(paths, options)
        for row, name in enumerate(placing.row_names(files, count))
    ]


def read_object(entry: Entry, *, half_width: float = 12.0) -> ObservedObject:
    """Its bands, out to `half_width` arcsec from the centre, without those that miss the lens.

    Bad input gives a flag, not an error. The entry keeps the options that it was found with.
    """
    bands, reasons = [], []
    try:
        with placing.each_warning_once(_warned):
            placed = placing.read_exposures(entry.files)
            for exposure in placed:
                with placing.naming(exposure.layer.image.file.path):
                    band = _band_image(exposure, entry.row, half_width)
                reasons.append(_why_unusable(band))
                bands += [] if reasons[-1] else [band]
    except ValueError as error:
        return ObservedObject(entry.name, flag=f"unreadable: {error}")
    position = next((each.position for each in placed if each.position), None)
    return ObservedObject(entry.name, tuple(bands), "" if bands else reasons[0], position)


def _band_image(exposure: placing.Exposure, row: int, half_width: float) -> BandImage:
    reach, rows = half_width / exposure.scale, slice(row, row + 1)
    low = np.maximum(np.floor(exposure.center - reach), 0).astype(int)
    high = np.ceil(exposure.center + reach).astype(int) + 1
    pixels, sigma, bad = exposure.cut(rows, (slice(low[1], high[1]), slice(low[0], high[0])))
    kernels = exposure.kernels(rows, np.eye(2))
    try:
        zero_point = exposure.zero_point()
    except NoZeroPoint:
        zero_point = None
    return BandImage(
        band=exposure.layer.band,
        image=np.where(bad, 0, pixels)[0],
        noise=None if sigma is None else np.where(bad, np.nan, sigma)[0].astype(np.float32),
        bad=bad[0],
        psf=None if kernels is None else kernels[0],
        pixel_scale=exposure.scale,
        axes=exposure.axes,
        center=exposure.center - low,
        zero_point=zero_point,
    )


def _why_unusable(band: BandImage) -> str:
    offsets = quality.offsets_from(band.center, band.bad.shape, band.pixel_scale)
    hidden = band.bad[np.abs(offsets) < max(quality.LENS_RADIUS, 2 * band.pixel_scale)].mean()
    return f"{hidden:.0%} of the middle of the image is masked or missing." if hidden > 0.5 else ""
