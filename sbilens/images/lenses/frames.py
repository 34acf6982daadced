"""What is done to a band before the network or the fit sees it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.psf import moffat

FINEST_PIXEL = 0.074  # arcsec: the network sees finer pixels binned
PIXELS_PER_FWHM = 14  # and likewise pixels that sample the PSF more finely than this
ASSUMED_DEPTH = 40.0  # the root of the sky's counts in a binned pixel, where no noise map says
ASSUMED_MOFFAT_BETA = 3.0
MIN_PIXELS = 100
FAINT_SHARE = 50.0  # percent of the pixels, in which the noise is measured
NOISE_FLOOR = 1e-5  # of the brightest pixel, for an image with no noise


def with_psf(frame: Band, fwhm: float) -> Band:
    """The frame, with a Moffat PSF of so many arcseconds if it has none."""
    if frame.psf is not None:
        return frame
    width = max(fwhm / frame.pixel_scale, 1.0)
    return replace(
        frame, psf=moffat(width, ASSUMED_MOFFAT_BETA, int(3 * width + 4)), psf_known=False
    )


def binning(frame: Band) -> int:
    """How many pixels a side the network sees as one."""
    finest = max(FINEST_PIXEL, (frame.fwhm or 0) / PIXELS_PER_FWHM)
    return int(np.ceil(finest / frame.pixel_scale))


def binned(frame: Band) -> Band:
    """The frame on the network's pixels. A bin is bad if any of its pixels is."""
    factor = binning(frame)
    if factor == 1:
        return frame
    rows, columns = (side // factor for side in frame.image.shape)

    def summed(values: np.ndarray) -> np.ndarray:
        blocks = values[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor)
        return blocks.sum(axis=(1, 3))

    psf, left_over = frame.psf, np.array(frame.image.shape[::-1]) % factor
    if psf is not None:
        steps = np.arange(len(psf)) - len(psf) // 2
        centres = factor * np.arange(-(reach := steps[-1] // factor + 1), reach + 1)[:, None]
        overlap = ((factor + 1) / 2 - np.abs(steps - centres)).clip(0, 1)
        psf = overlap @ psf @ overlap.T
    return replace(
        frame,
        image=summed(frame.image),
        mask=summed(~frame.good) > 0,
        noise=None if frame.noise is None else np.sqrt(summed(np.square(frame.noise, dtype=float))),
        psf=psf,
        transform=frame.matrix * factor,
        offset=tuple(frame.offset - frame.matrix @ left_over / 2),
    )


def with_measured_noise(frame: Band, faint_share: float = FAINT_SHARE) -> Band:
    """The frame with a noise map that matches the scatter of its binned pixels.

    A given map keeps its pattern and is rescaled, since maps of resampled images often miss by a
    factor of two. Without one, the noise is the measured scatter plus an assumed shot noise.
    """
    given = np.ones(frame.image.shape) if frame.noise is None else frame.noise
    good = frame.good
    # Double precision, since the squares of fluxes in cgs units are too small for single.
    pixels = np.where(good, frame.image, 0).astype(float)
    frame = replace(frame, image=pixels, mask=~good, noise_known=frame.noise is not None)
    given = np.where(good, given, 0)
    coarse = binned(replace(frame, noise=given))
    assert coarse.noise is not None
    # Corners two pixels apart cancel smooth light, and are too far apart to share much noise.
    image, sigma = np.where(coarse.good, coarse.image, np.nan), coarse.noise[2:, 2:]
    corners = image[2:, 2:] - image[:-2, 2:] - image[2:, :-2] + image[:-2, :-2]
    usable = np.isfinite(corners)
    if usable.sum() < MIN_PIXELS:
        raise ValueError("too few of its pixels are usable")
    # In a tight crop most pixels hold light, whose own detail would pass for noise.
    brightness = ndimage.uniform_filter(coarse.image, 5)[1:-1, 1:-1]
    usable &= brightness <= np.percentile(brightness[usable], faint_share)
    scale = float(np.median(np.abs(corners[usable]) / sigma[usable])) * 1.4826 / 2
    level = float(np.median(given[good][::7]))
    scale = max(scale, NOISE_FLOOR * float(np.abs(frame.image).max()) / level)
    if not np.ptp(frame.image[good]) > 0:
        raise ValueError("its pixels are all alike")
    noise = given * scale
    if not frame.noise_known:
        light = ndimage.uniform_filter(frame.image, 3) - np.percentile(frame.image[good], 30)
        noise = np.sqrt(scale**2 + scale * light.clip(0) * binning(frame) / ASSUMED_DEPTH)
    return replace(frame, noise=np.where(good, noise, scale * level), noise_factor=scale)
