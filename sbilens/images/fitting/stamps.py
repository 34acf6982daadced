"""The part of a band that is fitted: cropped about the lens, binned, and in units of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.points import readings

from .blur import Blur, binned_psf, core_width, smooth

SAMPLES = 2  # rays along each side of a pixel
FINE_TOLERANCE, PSF_TOLERANCE, ROUGH_TOLERANCE = 0.01, 0.015, 0.12
POINT_STEP = 0.02  # pixels, over which a point's derivatives are taken
MAX_PIXELS_PER_PSF_WIDTH = 2.2  # finer pixels add time and no information


@dataclass(frozen=True)
class Stamp:
    """Pixels to fit, flattened to (N,). Each holds `data` × `unit` + `level` of the band's flux.

    Attributes:
        weight: 1/σ, and 0 in bad pixels and beyond `radius` arcsec from `center`.
        x, y: Pixel centres, arcsec.
        rays: (2, S, M): x and y of S samples in each of the M pixels of the stamp and its margin.
        matrix, middle: Arcsec for a step in column and row, and the place of the stamp's middle.
        psf_width: σ of the PSF's core, arcsec.
        blur, rough_blur: The PSF, and a quicker likeness of it that will do for derivatives.
        factor: The band's pixels along each side of one of these.
        fine: Whether it is for the last step, which trusts the model further.
    """

    band: Band
    center: np.ndarray
    radius: float
    shape: tuple[int, int]
    data: np.ndarray
    weight: np.ndarray
    unit: float
    level: float
    x: np.ndarray
    y: np.ndarray
    rays: np.ndarray
    matrix: np.ndarray
    middle: np.ndarray
    pixel: float
    psf_width: float
    blur: Blur
    rough_blur: Blur
    factor: int
    fine: bool

    @property
    def resolution(self) -> float:
        """σ of the smallest feature that the stamp can show, arcsec."""
        return float(np.hypot(self.psf_width, 0.5 * self.pixel))

    def distance(self, place: np.ndarray) -> np.ndarray:
        """(N,): of each pixel from a place, arcsec."""
        return np.hypot(self.x - place[0], self.y - place[1])

    def smooth(self, values: np.ndarray, widths: float = 1.0) -> np.ndarray:
        """(..., N) values averaged over so many times the resolution."""
        images = values.reshape(*values.shape[:-1], *self.shape)
        return smooth(images, widths * self.resolution / self.pixel).reshape(values.shape)

    def point(self, place: np.ndarray, kernels: np.ndarray | None = None) -> np.ndarray:
        """(..., N): a point of unit flux, through the band's finest PSF or other such kernels."""
        kernels = self.band.finest_psf[0] if kernels is None else kernels
        rows, columns = self.point_readings(place, kernels.shape[-2:])
        return (rows @ kernels @ columns.T).reshape(*kernels.shape[:-2], -1)

    def point_readings(self, place: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
        """The matrices that take the rows and the columns of a kernel to the stamp's."""
        within, sampling = np.arange(self.factor) - (self.factor - 1) / 2, self.band.finest_psf[1]
        steps = np.linalg.solve(self.matrix, place - self.middle)[::-1]
        bins = (np.arange(side)[:, None] - (side - 1) / 2 for side in self.shape)
        return [
            readings(((own - step) * self.factor + within) * sampling, side)
            for own, step, side in zip(bins, steps, shape, strict=True)
        ]

    def with_psf_of(self, band: Band) -> "Stamp":
        """The same pixels of a fine stamp, with another PSF."""
        assert band.psf is not None
        margin = (self.blur.padded[0] - self.shape[0]) // 2
        blur = Blur(
            binned_psf(band.psf / band.psf.sum(), self.factor), self.shape, margin, FINE_TOLERANCE
        )
        return replace(self, band=band, blur=blur, rough_blur=blur)

    def point_changes(self, place: np.ndarray) -> np.ndarray:
        """(2, N): the derivatives of `point` by x and y."""
        step, here = POINT_STEP * self.band.pixel_scale, self.point(place)
        return np.array(
            [self.point(place + move) - here for move in step * np.eye(2)]
        ) / np.float32(step)

    def significance(self, normalised: np.ndarray, widths: float = 1.0) -> np.ndarray:
        """A matched filter of (N,) values in units of σ, which keeps white noise at one."""
        area = 4 * np.pi * (widths * self.resolution / self.pixel) ** 2
        return self.smooth(normalised, widths) * np.float32(np.sqrt(area))


class TooFewPixels(Exception):
    pass


def cut_stamps(
    bands: Sequence[Band],
    center: np.ndarray,
    radius: float,
    max_side: int,
    tolerance: float = PSF_TOLERANCE,
    *,
    fine: bool = False,
) -> list[Stamp]:
    """`cut_stamp` for each band that can give one."""
    cuts = (cut_stamp(band, center, radius, max_side, tolerance, fine=fine) for band in bands)
    if not (stamps := [stamp for stamp in cuts if stamp is not None]):
        raise TooFewPixels("no band has a usable PSF and enough good pixels around the lens")
    return stamps


def cut_stamp(
    band: Band,
    center: np.ndarray,
    radius: float,
    max_side: int,
    tolerance: float = PSF_TOLERANCE,
    *,
    fine: bool = False,
) -> Stamp | None:
    """The pixels within `radius` arcsec of `center`, or None if too few of them are good.

    They are binned until at most `max_side` span the stamp. `tolerance` is that of `Blur`.
    """
    if band.noise is None or band.psf is None:
        raise ValueError("the fit needs the noise and the PSF of each band")
    middle = (np.array(band.image.shape[::-1]) - 1) / 2
    place = np.linalg.solve(band.matrix, center - np.asarray(band.offset)) + middle
    reach = radius / band.pixel_scale
    low = np.clip(np.ceil(place - reach), 0, None).astype(int)
    sides = np.minimum(np.floor(place + reach).astype(int) + 1, band.image.shape[::-1]) - low
    psf = np.asarray(band.psf, float)
    if sides.min() < 8 or not (np.isfinite(psf).all() and psf.sum() > 0):
        return None
    factor = max(-(-sides.max() // max_side), int(core_width(psf) / MAX_PIXELS_PER_PSF_WIDTH + 1))
    low, (width, height) = low + sides % factor // 2, sides // factor
    if min(width, height) < 4:
        return None
    window = np.s_[low[1] : low[1] + height * factor, low[0] : low[0] + width * factor]
    good = band.good[window]
    if not good.any():
        return None
    good = good & ~_spikes(band.image[window], band.noise[window], good, psf)

    def block_mean(values: np.ndarray) -> np.ndarray:
        blocks = np.where(good, values, 0).reshape(height, factor, width, factor)
        return blocks.sum(axis=1, dtype=float).sum(axis=2).ravel() / factor**2

    filled = block_mean(np.ones(1))
    matrix = band.matrix * factor
    origin = band.matrix @ (low + (np.array([width, height]) * factor - 1) / 2 - middle)
    origin = origin + band.offset
    x, y = _positions(matrix, origin, (height, width), 1)[:, 0]
    # One bad pixel need not cost a whole bin, but a bin that is half empty is off centre.
    used = (filled > 0.7) & (np.hypot(x - center[0], y - center[1]) <= radius)
    if used.sum() < 50:
        return None
    filled = np.maximum(filled, 1e-3)
    data = block_mean(band.image[window]) / filled
    noise = np.sqrt(block_mean(np.square(band.noise[window], dtype=float))) / filled / factor
    unit, level = float(np.median(noise[used])), float(np.percentile(data[used], 10))
    psf_width = core_width(psf) * band.pixel_scale
    pixel = band.pixel_scale * factor
    margin = int(np.ceil(1.5 * psf_width / pixel))
    kernel = binned_psf(psf / psf.sum(), factor)
    blur = Blur(kernel, (height, width), margin, FINE_TOLERANCE if fine else tolerance)
    return Stamp(
        band=band,
        center=center,
        radius=radius,
        shape=(int(height), int(width)),
        data=np.where(filled > 0.7, (data - level) / unit, 0).astype(np.float32),
        weight=np.divide(unit, noise, out=np.zeros(len(x)), where=used).astype(np.float32),
        unit=unit * factor**2,
        level=level * factor**2,
        x=x,
        y=y,
        rays=_positions(matrix, origin, blur.padded, SAMPLES),
        matrix=matrix,
        middle=origin,
        pixel=pixel,
        psf_width=psf_width,
        blur=blur,
        rough_blur=blur if fine else Blur(kernel, (height, width), margin, ROUGH_TOLERANCE),
        factor=factor,
        fine=fine,
    )


def inverse(weight: np.ndarray) -> np.ndarray:
    """σ from 1/σ, and infinite where that is 0."""
    return np.divide(1, weight, out=np.full(weight.shape, np.inf), where=weight > 0)


def _spikes(image: np.ndarray, noise: np.ndarray, good: np.ndarray, psf: np.ndarray) -> np.ndarray:
    """Hot pixels and cosmic rays: those that stand twice as sharply as the PSF allows."""

    def sides(values: np.ndarray) -> np.ndarray:
        """The mean of two opposite neighbours, along the axis where it is lower."""
        padded = np.pad(values, 1, "reflect")
        return (
            np.fmin(padded[2:, 1:-1] + padded[:-2, 1:-1], padded[1:-1, 2:] + padded[1:-1, :-2]) / 2
        )

    light = np.where(good, image, np.nan) - np.percentile(image[good][::5], 20)
    sharpest = sides(np.pad(psf, 1)).flat[np.pad(psf, 1).argmax()] / psf.max()
    return np.maximum(sides(light), 0) + 4 * noise < 0.5 * sharpest * light


def _positions(
    matrix: np.ndarray, middle: np.ndarray, shape: tuple[int, int], samples: int
) -> np.ndarray:
    """(2, samples², pixels), arcsec."""
    steps = (np.arange(samples) + 0.5) / samples - 0.5
    rows = (np.arange(shape[0]) - (shape[0] - 1) / 2)[:, None] + steps[:, None, None, None]
    columns = np.arange(shape[1]) - (shape[1] - 1) / 2 + steps[:, None, None]
    both = [m[0] * columns + m[1] * rows + shift for m, shift in zip(matrix, middle, strict=True)]
    return np.array(both, np.float32).reshape(2, samples**2, -1)
