"""How a PSF may be wrong: smooth patterns, which are marginalised over, and also corrected."""

from dataclasses import replace

import numpy as np
from scipy.signal import fftconvolve

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.points import on_own_pixels

from .blur import binned_psf, core_width, smooth
from .solver import BandSolution
from .weights import Picture

# Harmonic → its prior σ, as a share of the PSF. Extended light shows only the even, low ones.
FOR_POINTS = {0: 0.12, 1: 0.04, 2: 0.06, 3: 0.05, 4: 0.05, 6: 0.04}
FOR_EXTENDED = {0: 0.08, 2: 0.03}
UNKNOWN = 3.0  # the factor on them for a PSF that is our estimate
OWN_SHARE = 0.5  # of the round errors, by which each point may differ from the others
PIXEL_ERROR = 0.2  # of the envelope, in rings and spikes that are too fine for the modes
LEAST_WITH_WINGS = 15  # pixels across: a smaller PSF has no part that shows its noise
RADIAL_STEP = 0.5  # in asinh(r / σ), between independent values
EXTENDED_REACH, POINTS_REACH = 6.0, 20.0  # σ
WINGS = 0.05  # of the peak: wings that fall as r⁻³ from this height may have been cut off


def psf_patterns(band: BandSolution) -> np.ndarray:
    """(J, N): what one σ of each error in the PSF does to the model. The `_modes` are first."""
    stamp, scene = band.likelihood.stamp, band.drawing.scene
    _, modes, _ = _modes(band)
    if points := scene.having("point"):
        fluxes = band.amplitudes[scene.selects("point")].astype(np.float32)
        each = np.array(
            [f * stamp.point(p.center, modes) for p, f in zip(points, fluxes, strict=True)]
        )
        own = OWN_SHARE * each[:, :: sum(2 - (order == 0) for order in FOR_POINTS)]
        return np.vstack([each.sum(axis=0), *own])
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
    """The band with the PSF that best explains its residual."""
    picture, (kernel, modes, envelope) = Picture.of(band), _modes(band)
    patterns, weight = psf_patterns(band), picture.weight()
    design = (patterns * weight).astype(float)
    sizes = np.linalg.solve(
        design @ design.T + np.eye(len(design)), design @ (picture.residual * weight)
    )
    change, margin = np.tensordot(sizes[: len(modes)], modes, 1), (len(kernel) - len(envelope)) // 2
    if band.drawing.scene.having("point"):
        detail = _detail(band, picture.residual - sizes @ patterns, np.square(weight), envelope)
        inner = kernel[margin : len(kernel) - margin, margin : len(kernel) - margin]
        change += _with_core_kept(detail[None], inner)[0]
    return _with_psf(picture.stamp.band, kernel + np.pad(change, margin))


def _with_core_kept(changes: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """(J, P, P) changes, less what a point's flux and place stand for: those fit its core."""
    own = np.array([kernel, *np.gradient(kernel)]).reshape(3, -1)
    flat = changes.reshape(len(changes), -1)
    return (flat - np.linalg.solve(own @ own.T, own @ flat.T).T @ own).reshape(changes.shape)


def with_quiet_psf(band: Band) -> Band:
    """The band with its PSF smoothed where that is mostly noise, as a star's wings are."""
    if band.psf is None or min(band.psf.shape) < LEAST_WITH_WINGS or not band.psf.sum() > 0:
        return band
    kernel, sampling = band.finest_psf
    smoothed = smooth(kernel, 1.5 * sampling)
    power = smooth(np.square(kernel - smoothed), 2.0 * sampling)
    kept = np.maximum(1 - 2 * np.percentile(power[power > 0], 30) / (power + 1e-30), 0)
    return _with_psf(band, smoothed + kept * (kernel - smoothed))


def _with_psf(band: Band, kernel: np.ndarray) -> Band:
    psf = on_own_pixels(kernel, band.finest_psf[1])
    return replace(band, psf=psf, fine_psf=None if band.fine_psf is None else kernel)


def _detail(
    band: BandSolution, residual: np.ndarray, weight: np.ndarray, envelope: np.ndarray
) -> np.ndarray:
    """Pixel by pixel, what the points' residuals have in common, by Wiener's filter."""
    stamp, scene, left = band.likelihood.stamp, band.drawing.scene, residual * weight
    found, information = np.zeros((2, *envelope.shape))
    for part, flux in zip(
        scene.having("point"), band.amplitudes[scene.selects("point")], strict=True
    ):
        rows, columns = stamp.point_readings(part.center, envelope.shape)
        found += flux * rows.T @ left.reshape(stamp.shape) @ columns
        information += flux**2 * np.abs(rows.T) @ weight.reshape(stamp.shape) @ np.abs(columns)
    cells = (stamp.factor / stamp.band.finest_psf[1]) ** 2
    information = information * stamp.factor**2
    return found / (information + cells * (PIXEL_ERROR * envelope + 1e-12) ** -2)


def _modes(band: BandSolution) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The finest PSF, made square; its modes, (J, P, P), and their envelope."""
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
    if has_points:
        modes = _with_core_kept(modes, inner)
    else:
        modes -= modes.sum(axis=(1, 2), keepdims=True) / inner.sum() * inner
    return kernel, (modes * (1 if own.psf_known else UNKNOWN)).astype(np.float32), envelope
