"""How a PSF may be wrong: smooth patterns, which are marginalised over, and also corrected."""

from dataclasses import replace

import numpy as np
from scipy.signal import fftconvolve

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.points import on_own_pixels

from .blur import binned_psf, core_width, smooth
from .solver import BandSolution

# Harmonic → its prior σ, as a share of the PSF. Extended light shows only the even, low ones.
FOR_POINTS = {0: 0.12, 1: 0.04, 2: 0.06, 3: 0.05, 4: 0.05, 6: 0.04}
FOR_EXTENDED = {0: 0.08, 2: 0.03}
UNKNOWN = 3.0  # the factor on them for a PSF that is our estimate
RADIAL_STEP = 0.5  # in asinh(r / σ), between independent values
EXTENDED_REACH, POINTS_REACH = 6.0, 20.0  # σ
WINGS = 0.05  # of the peak: wings that fall as r⁻³ from this height may have been cut off


def psf_patterns(band: BandSolution) -> np.ndarray:
    """(J, N): what one σ of each error in the PSF does to the model."""
    stamp, scene = band.likelihood.stamp, band.drawing.scene
    _, modes = _modes(band)
    if points := scene.having("point"):
        fluxes = band.amplitudes[scene.selects("point")].astype(np.float32)
        return np.sum(
            [f * stamp.point(p.center, modes) for p, f in zip(points, fluxes, strict=True)], 0
        )
    sharp = band.drawing.image(band.amplitudes).reshape(stamp.blur.padded)
    kernels = binned_psf(on_own_pixels(modes, stamp.band.finest_psf[1]), stamp.factor)
    margin = (len(sharp) - stamp.shape[0]) // 2
    reach = max(kernels.shape[-1] // 2 - margin, 0)
    sharp = np.pad(sharp, reach, "edge")
    blurred = fftconvolve(sharp[None], kernels.astype(np.float32), "full", axes=(1, 2))
    top, left = (np.array(blurred.shape[1:]) - stamp.shape) // 2
    return blurred[:, top : top + stamp.shape[0], left : left + stamp.shape[1]].reshape(
        len(modes), -1
    )


def with_corrected_psf(band: BandSolution) -> Band:
    """The band with the likeliest PSF. Its likelihood must hold the `psf_patterns`."""
    own, (kernel, modes) = band.likelihood.stamp.band, _modes(band)
    sizes = band.likelihood.whiten(psf_patterns(band)) @ band.residual
    grow = (len(kernel) - modes.shape[-1]) // 2
    kernel = kernel + np.pad(np.tensordot(sizes.clip(-4, 4), modes, 1), grow)
    psf = on_own_pixels(kernel, own.finest_psf[1])
    return replace(own, psf=psf, fine_psf=None if own.fine_psf is None else kernel)


def _modes(band: BandSolution) -> tuple[np.ndarray, np.ndarray]:
    """The finest PSF, square and as wide as its modes, and those, (J, P, P), which sum to zero."""
    own, has_points = band.likelihood.stamp.band, bool(band.drawing.scene.having("point"))
    (kernel, sampling), harmonics = own.finest_psf, FOR_POINTS if has_points else FOR_EXTENDED
    sigma = max(core_width(kernel), 0.7 * sampling)
    reach = int(sigma * (POINTS_REACH if has_points else EXTENDED_REACH))
    half = max(reach, max(kernel.shape) // 2)
    kernel = np.pad(kernel, [(half - side // 2,) * 2 for side in kernel.shape])
    inner = kernel[half - reach : half + reach + 1, half - reach : half + reach + 1]
    steps = np.arange(-reach, reach + 1, dtype=np.float32) / np.float32(sigma)
    z = steps + 1j * steps[:, None]
    radius, turn = np.abs(z), z / np.hypot(np.abs(z), 0.7)
    wings = WINGS * inner.max() * (1 + (radius / 2.5) ** 2) ** -1.5
    envelope = np.maximum(smooth(np.abs(inner), 0.4 * sigma), wings) * (radius <= reach / sigma)
    places = np.arcsinh(radius) / RADIAL_STEP
    knots = np.arange(int(np.arcsinh(reach / sigma) / RADIAL_STEP) + 1, dtype=np.float32)
    rings = np.exp(-np.minimum((places - knots[:, None, None]) ** 2, 20)) * envelope
    waves = [
        size * part(turn**order)
        for order, size in harmonics.items()
        for part in (np.real, np.imag)[: 1 + (order > 0)]
    ]
    modes = (rings[:, None] * np.array(waves)).reshape(-1, *inner.shape)
    modes -= modes.sum(axis=(1, 2), keepdims=True) / inner.sum() * inner
    return kernel, (modes * (1 if own.psf_known else UNKNOWN)).astype(np.float32)
