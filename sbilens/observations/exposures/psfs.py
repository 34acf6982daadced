"""A PSF as it was saved, centred and put on a grid, and checked against its image."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sbilens.observations import limits
from sbilens.observations.exposures.band import Band
from sbilens.observations.exposures.resampling import resampler
from sbilens.simulators.images.points import FINE

LEAST_OVERSAMPLING = 1.4
TOO_WIDE = "PSF too wide"
WINGS = 0.05  # of the peak: a blank pixel out there can be taken as zero
LARGEST_RISE = 5.0  # in power; real quasars with imperfect PSFs reach 4
OCTAVE_HALVES = 0.5 * 2 ** (np.arange(-9, 1) / 2)  # cycles a pixel


def kernels_on_grid(saved: np.ndarray, steps: np.ndarray, sampling: float) -> np.ndarray:
    """(N, y, x) PSFs, centred, with an odd side and a sum of 1.

    `steps` maps the grid's axes to the image's, and `sampling` PSF pixels span one of the image's.
    """
    fix = "Crop the PSF, and check its scale."
    limits.check(max(saved.shape[1:]), limits.MOST_PSF_SIDE, "pixels across its PSF", fix)
    is_native = abs(sampling - 1) < 0.01
    kernels = _centred(_without_blanks(saved), to_odd=is_native)
    shape, steps = kernels.shape[1:], steps if is_native else steps * sampling
    size = 2 * int(np.ceil(max(shape) / np.sqrt(abs(np.linalg.det(steps))) / 2 - 0.51)) + 1
    limits.check(size, limits.MOST_PSF_SIDE, "pixels across its PSF", fix)
    to_grid = resampler(shape, (np.array(shape[::-1]) - 1) / 2, steps, size)
    kernels = to_grid.flux(kernels[:, *to_grid.window])
    return (kernels / kernels.sum(axis=(1, 2), keepdims=True)).astype(np.float32)


def fine_kernel(saved: np.ndarray, sampling: float) -> np.ndarray | None:
    """The first of these PSFs as a `Band.fine_psf`, if it is oversampled and not too large."""
    if (
        sampling < LEAST_OVERSAMPLING
        or max(saved.shape) * FINE / sampling > limits.MOST_PSF_SIDE - 2
    ):
        return None
    return ndimage.uniform_filter(
        kernels_on_grid(saved[:1], np.eye(2) / FINE, sampling)[0], FINE, mode="constant"
    )


def _without_blanks(saved: np.ndarray) -> np.ndarray:
    blank = ~np.isfinite(saved)
    kernels = np.where(blank, 0, saved).astype(float)
    bright = kernels > WINGS * kernels.max(axis=(1, 2), keepdims=True)
    in_core = blank.any() and (blank & ndimage.maximum_filter(bright, (1, 3, 3))).any()
    if in_core or (kernels.sum(axis=(1, 2)) <= 0).any():
        raise ValueError("its PSF has NaN in its core, or no positive sum. Mend or remove it.")
    return kernels


def _centred(kernels: np.ndarray, *, to_odd: bool) -> np.ndarray:
    """Each core is moved to the middle by whole pixels, which blurs nothing.

    `to_odd` adds a pixel to an even side. A peak between two pixels is then moved by a spline.
    """
    added = (np.array(kernels.shape[1:]) % 2 == 0) & to_odd
    kernels = np.pad(kernels, [(0, 0), *((0, int(side)) for side in added)])
    sides = np.array(kernels.shape[1:])
    cores = np.maximum(kernels - kernels.max(axis=(1, 2), keepdims=True) / 4, 0)
    centres = (
        np.einsum("nyx,ayx->na", cores, np.indices(cores.shape[1:]))
        / cores.sum(axis=(1, 2))[:, None]
    )
    shifts = np.round(((sides - 1) / 2 - centres) * (1 + added)) / (1 + added)
    at_centre = cores[np.arange(len(cores)), *np.round(centres).astype(int).T]
    if (np.abs(shifts) > np.maximum(sides / 3, 1)).any() or not at_centre.all():
        raise ValueError("its PSF has no single peak near its middle. Centre or remove it.")
    for row in np.flatnonzero(shifts.any(axis=1)):
        kernels[row] = ndimage.shift(kernels[row], shifts[row], order=5, mode="grid-constant")
    return kernels


def psf_flag(bands: Sequence[Band]) -> str:
    """Empty, unless some band's PSF is too wide for its image."""
    if not (wide := [band.name for band in bands if _is_too_wide(band)]):
        return ""
    image = " ".join(filter(None, ["the", ",".join(wide), "image"]))
    return f"{TOO_WIDE}: {image} is sharper than it allows. If it is oversampled, set OVERSAMP"


def _is_too_wide(band: Band) -> bool:
    """Whether the image has detail that its PSF would have blurred away.

    The image's power over the PSF's is the sky's own, which falls with frequency, or stays level
    for points. If it rises, above all that noise could add, the PSF is not this image's.
    """
    if band.psf is None or band.good.mean() < 0.5 or min(band.image.shape) < 16:
        return False
    reach, (x, y) = int(np.clip(3 / band.pixel_scale, 16, 48)), np.round(band.origin).astype(int)
    window = np.s_[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach]
    image, good = band.image[window].astype(float), band.good[window]
    if not good.all():  # the edge of a hole would be sharp detail
        nearest = ndimage.distance_transform_edt(~good, return_distances=False, return_indices=True)
        image = np.where(good, image, ndimage.uniform_filter(image[tuple(nearest)], 3))
    taper = np.outer(*map(np.hanning, image.shape))
    side = max(*image.shape, *band.psf.shape)
    frequencies = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    rings = np.digitize(frequencies, OCTAVE_HALVES).ravel()
    modes = np.bincount(rings)
    used = np.flatnonzero(modes[1:]) + 1
    power, transfer = (
        np.bincount(rings, np.abs(np.fft.rfft2(each, (side, side))).ravel() ** 2)[used]
        / modes[used]
        for each in ((image - np.median(image)) * taper, band.psf)
    )
    corners = image[4:, 4:] - image[:-4, 4:] - image[4:, :-4] + image[:-4, :-4]
    variance = (np.median(np.abs(corners)) * 1.4826 / 2) ** 2 * np.square(taper).sum()
    # Correlated noise could have all its variance within a ring. Cosmic rays fill the last ones.
    noise = np.maximum(variance * modes.sum() / modes.cumsum()[used], power[-2:].max())
    sky, least_sky = np.array([power, power - 2 * noise]) / (transfer + 1e-5)
    return bool((least_sky > LARGEST_RISE * np.minimum.accumulate(sky)).any())
