"""Each band of an object, placed on the sky and calibrated. Every reader of images starts here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits

from sbilens.observations import limits, sky
from sbilens.observations.exposures import headers, psfs, quality, zero_points
from sbilens.observations.exposures.layers import Layer, read_layers
from sbilens.observations.exposures.layouts import ObjectFiles, find_files, is_npy
from sbilens.observations.exposures.manifest import BLANK_POSITION, read_manifest
from sbilens.observations.exposures.planes import Window
from sbilens.observations.options import IMAGE_OPTIONS, ReadOptions

Position = tuple[float, float]  # ICRS degrees


@dataclass(frozen=True)
class Exposure:
    """One band of one object, or of a stack of objects, still on disk.

    `center` is the lens's zero-based (x, y) and `position` its place on the sky. `scale` is arcsec
    per pixel. `axes` takes steps in (x, y) to arcsec east and north, and is None if unknown.
    `psf_sampling` is the number of the PSF's pixels across one of the image's.
    """

    layer: Layer
    center: np.ndarray
    position: Position | None
    scale: float
    axes: np.ndarray | None
    psf_sampling: float

    def __len__(self) -> int:
        return len(self.layer.image.data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layer.image.data.shape[1:]

    def zero_point(self) -> float:
        """The AB magnitude of a pixel value of 1. Raises `NoZeroPoint`."""
        image, given = self.layer.image, self.layer.options.zero_point
        try:
            stated = zero_points.stated_zero_point(image.header, image.product, self.scale)
        except zero_points.NoZeroPoint:
            if given is None:
                raise
            return given
        if given is not None and abs(given - stated) > zero_points.AGREEMENT:
            quality.warn_once("--zero-point is used in place of a header's %.2f.", stated)
        return stated if given is None else given

    def cut(self, rows: slice, window: Window) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Pixels in the file's units, their 1σ noise if there is a map, and which are bad."""
        layer = self.layer
        saved = layer.image.cut(rows, window)
        quality.check_linear(saved[0])
        with np.errstate(over="ignore"):
            pixels = saved.astype(np.float32)
        bad = ~np.isfinite(pixels) | quality.filled_pixels(pixels)
        center = self.center - (window[1].start, window[0].start)
        for mask in layer.masks:
            meaning, bad_bits = layer.options.mask, mask.product.bad_bits
            if meaning is None and bad_bits is not None:
                bad |= quality.has_bits(mask.cut(rows, window), bad_bits(mask.header))
            else:
                planes = mask.cut(rows, window)
                bad |= [quality.bad_pixels(each, meaning, center, self.scale) for each in planes]
        if layer.noise is None:
            return pixels, None, bad
        sigma = quality.sigma_from_map(
            layer.noise.role,
            layer.noise.cut(rows, window),
            np.where(bad, np.nan, pixels),
            relative_weights=layer.noise.product.relative_weights,
        )
        return pixels, sigma, bad | np.isnan(sigma)

    def kernels(self, rows: slice, steps: np.ndarray) -> np.ndarray | None:
        """PSFs, one or one per row, on a grid whose axes `steps` maps to the image's."""
        if self.layer.psf is None:
            return None
        kernels = self.layer.psf.psfs_at(rows, self.center, self.layer.image)
        return psfs.kernels_on_grid(kernels, steps, self.psf_sampling)

    def fine_kernel(self, rows: slice) -> np.ndarray | None:
        """One row's `Band.fine_psf`, if its PSF is oversampled."""
        if self.layer.psf is None:
            return None
        saved = self.layer.psf.psfs_at(rows, self.center, self.layer.image)
        return psfs.fine_kernel(saved, self.psf_sampling)


def list_objects(
    paths: Sequence[Path], options: ReadOptions, own_bands: Sequence[str] = ()
) -> list[tuple[ObjectFiles, int]]:
    """Each object's or stack's files, with its number of rows. No pixel is read."""
    options.refuse_others(IMAGE_OPTIONS, "images")
    quality.warned.clear()
    for path in paths:
        if not Path(path).exists():
            raise ValueError(f"{path}: no such file or folder.")
    if options.center is not None:
        sky.parse_center(options.center)
    if options.manifest is not None:
        found = read_manifest(Path(options.manifest), [Path(path) for path in paths], options)
    elif paths:
        found = find_files(paths, options, own_bands)
    else:
        raise ValueError("No images are given. Name files or folders, or a --manifest.")
    counts = [_row_count(files, own_bands) for files in found]
    with naming(found[0].path):
        limits.check(sum(counts), limits.MOST_OBJECTS, "cutouts", "Give them in several parts.")
    return list(zip(found, counts, strict=True))


def row_names(files: ObjectFiles, count: int) -> list[str]:
    return [files.name] if count == 1 else [f"{files.name}[{row}]" for row in range(count)]


def _row_count(files: ObjectFiles, own_bands: Sequence[str]) -> int:
    try:
        return len(read_layers(files, own_bands)[0].image.data) if is_npy(files.path) else 1
    except ValueError:
        return 1  # reported when it is read


def read_exposures(files: ObjectFiles, own_bands: Sequence[str] = ()) -> list[Exposure]:
    """Every band, or a model's, centred on --center or else on the middle of the first."""
    found = read_layers(files, own_bands)
    exposures: list[Exposure] = []
    for layer in found:
        with naming(layer.image.file.path):
            _check_shapes(layer, len(found[0].image.data))
            position = next((each.position for each in exposures if each.position), None)
            exposures.append(_place(layer, found, position))
    return exposures


def assumptions(exposures: Sequence[Exposure]) -> tuple[bool, bool]:
    """Whether north is taken to be up, and whether unnamed bands are taken to be in order."""
    is_unnamed = len(exposures) > 1 and not all(each.layer.band for each in exposures)
    return any(each.axes is None for each in exposures), is_unnamed


def _place(layer: Layer, siblings: list[Layer], position: Position | None) -> Exposure:
    options, shape = layer.options, layer.image.data.shape[1:]
    # Arrays on one grid share whichever of their headers describes it.
    alike = [each.image for each in siblings if each.image.data.shape == layer.image.data.shape]
    grid_headers = [plane.header for plane in (layer.image, *layer.maps, *alike)]
    center = (np.array(shape[::-1]) - 1) / 2
    axes: np.ndarray | None
    stated: float | None
    if wcs := next(filter(None, map(headers.celestial_wcs, grid_headers)), None):
        if options.center:
            position = sky.parse_center(options.center)
        elif options.center == BLANK_POSITION and position is None:
            raise ValueError("its position in the manifest is blank. Fill it in.")
        center = headers.pixel_at(wcs, position) if position else center
        position = position or headers.position_at(wcs, center)
        if not ((center > -1) & (center < shape[::-1])).all():
            raise ValueError("the position is off the image. Check --center and the WCS.")
        axes = headers.pixel_axes(wcs, center)
        stated = float(np.sqrt(abs(np.linalg.det(axes))))
    elif options.center:
        raise ValueError("has no WCS to find --center, or a manifest's ra and dec. Leave it out.")
    else:
        stated = next(filter(None, map(headers.stated_scale, grid_headers)), None)
        axes = next((a for a in map(headers.stated_axes, grid_headers) if a is not None), None)
    scale = options.pixel_scale or stated
    if scale is None:
        raise ValueError("states no pixel scale. Give --pixel-scale in arcsec.")
    if stated and abs(scale / stated - 1) > 0.02:
        quality.warn_once("--pixel-scale is used in place of a header's %.4g″.", stated)
    if options.orientation is not None:  # an angle cannot say that the image is mirrored
        is_mirrored = axes is not None and np.linalg.det(axes) > 0
        axes = headers.turned_axes(options.orientation) * (-1 if is_mirrored else 1, 1)
    if axes is not None:
        axes = axes * scale / np.sqrt(abs(np.linalg.det(axes)))
    sampling = headers.psf_sampling(layer.psf.header, stated or scale) if layer.psf else 1.0
    return Exposure(layer, center, position, scale, axes, sampling)


def _check_shapes(layer: Layer, count: int) -> None:
    shape = (count, *layer.image.data.shape[1:])
    for plane in (layer.image, *layer.maps, *([layer.psf] if layer.psf else [])):
        counts = (count,) if plane is layer.image else (1, count)
        sized = plane is layer.psf or plane.data.shape[1:] == shape[1:]
        if len(plane.data) not in counts or not sized:
            raise ValueError(
                f"its {plane.role} plane in {plane.file.path.name} has shape {plane.data.shape}, "
                f"and the image {shape}. Cut them alike, or remove that file."
            )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file before the message of a ValueError."""
    try:
        yield
    except (ValueError, fits.VerifyError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
