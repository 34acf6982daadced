"""Blurring by Gaussian, Moffat and pixel PSFs, one PSF per image and band.

Kernels are sampled at pixel centres and sum to one. Light beyond the edge is taken to equal the
nearest pixel's, as lenstronomy does for a Gaussian; zeros there would darken every border.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ..lensing.kernels import repeatable

FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))
PUPIL, ABERRATIONS = 65, 8  # cells across a mirror, and the ways in which it is bent
TRUNCATION = 5  # standard deviations, as in lenstronomy


@repeatable
def blur_gaussian(images: np.ndarray, fwhm: np.ndarray) -> None:
    """Convolve (rows, bands, size, size) in place. `fwhm` is (rows, bands), in pixels."""
    size = images.shape[-1]
    for row in range(len(images)):
        for band in range(images.shape[1]):
            image, weights = images[row, band], _gaussian_weights(fwhm[row, band], size)
            reach = len(weights) - 1
            side = size + 2 * reach
            # Each pass runs along a whole flattened image, which is faster than line by line.
            wide, tall = np.empty((size + 1) * side, np.float32), np.empty(side * size, np.float32)
            wide[size * side :] = 0
            for line in range(size):
                into, values = wide[line * side :], image[line]
                for i in range(reach):
                    into[i], into[side - 1 - i] = values[0], values[size - 1]
                _copy(into[reach:], values, size)
            across = np.empty(size * side, np.float32)
            _convolve(across, wide, weights, 1)
            for line in range(side):
                _copy(
                    tall[line * size :], across[min(max(line - reach, 0), size - 1) * side :], size
                )
            _convolve(image.reshape(-1), tall, weights, size)


@repeatable
def _gaussian_weights(fwhm: float, size: int) -> np.ndarray:
    """From the centre outwards, padded with zeros to a reach that four divides."""
    sigma = fwhm / FWHM_PER_SIGMA
    radius = int(TRUNCATION * sigma + 0.5)
    weights, total = np.zeros((min(radius, size) + 3) // 4 * 4 + 1, np.float32), -1.0
    for offset in range(radius + 1):
        weight = math.exp(-0.5 * (offset / sigma) ** 2)
        weights[min(offset, size)] += weight  # all that lies further falls off the image alike
        total += 2 * weight
    for offset in range(len(weights)):
        weights[offset] /= total
    return weights


@repeatable
def _copy(into: np.ndarray, values: np.ndarray, count: int) -> None:
    for i in range(count):
        into[i] = values[i]


@repeatable
def _convolve(result: np.ndarray, padded: np.ndarray, weights: np.ndarray, step: int) -> None:
    """By a symmetric kernel whose taps lie `step` apart, with four pairs of them to a pass."""
    middle = (len(weights) - 1) * step
    centre, weight = padded[middle:], weights[0]
    for i in range(len(result)):
        result[i] = weight * centre[i]
    for tap in range(1, len(weights), 4):
        low, high = middle - tap * step, middle + tap * step
        a, b, c, d = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
        a0, b0 = padded[low:], padded[low - step :]
        c0, d0 = padded[low - 2 * step :], padded[low - 3 * step :]
        a1, b1 = padded[high:], padded[high + step :]
        c1, d1 = padded[high + 2 * step :], padded[high + 3 * step :]
        for i in range(len(result)):
            near = a * (a0[i] + a1[i]) + b * (b0[i] + b1[i])
            result[i] += near + c * (c0[i] + c1[i]) + d * (d0[i] + d1[i])


def moffat_kernels(fwhm: Tensor, beta: Tensor, radius: int, shape: complex = 0j) -> Tensor:
    """(1 + r²/α²)^−β out to `radius` pixels, for FWHMs in pixels and an ellipticity e1 + i e2."""
    alpha_squared = fwhm**2 / (4 * (2 ** (1 / beta) - 1))
    steps = np.arange(-radius, radius + 1)
    z = steps + 1j * steps[:, None]
    z -= shape * z.conj()
    ratio = torch.from_numpy(z.real**2 + z.imag**2).float() / alpha_squared[..., None, None]
    return _normalised(ratio.log1p_().mul_(-beta[..., None, None]).exp_())


def moffat(fwhm: float, beta: float, radius: int, shape: complex = 0j) -> np.ndarray:
    """One of `moffat_kernels`, as an array."""
    width, power = torch.tensor([fwhm, beta]).float()
    return moffat_kernels(width, power, radius, shape).numpy()


def telescope(fwhm: float, radius: int, aberrations: np.ndarray) -> np.ndarray:
    """A space telescope's rings and spikes, softened to about this FWHM by jitter and pixels.

    `aberrations`, (ABERRATIONS,), are radians of defocus, astigmatism, coma, trefoil and spherical.
    """
    u = (np.arange(PUPIL) - PUPIL // 2) / PUPIL
    z = 2 * (u + 1j * u[:, None])
    r2 = np.abs(z) ** 2
    turning = np.array([2.4 * z**2, 2.8 * (3 * r2 - 2) * z, 2.8 * z**3])
    modes = [1.7 * (2 * r2 - 1), *turning.real, *turning.imag, 2.2 * (6 * r2**2 - 6 * r2 + 1)]
    clear = (r2 < 1) & (r2 > 0.1) & (np.abs(z.real) != np.abs(z.imag))
    waves = np.exp(-2j * np.pi * np.outer(np.arange(-radius, radius + 1) / (0.8 * fwhm), u))
    field = waves @ (clear * np.exp(1j * np.tensordot(aberrations, modes, 1))) @ waves.T
    kernel = gaussian_filter(np.abs(field) ** 2, 0.6 * fwhm / FWHM_PER_SIGMA)
    return (kernel / kernel.sum()).astype(np.float32)


def stretched_kernels(kernels: Tensor, stretch: Tensor) -> Tensor:
    """Square kernels (rows, bands, k, k) widened about their middle by `stretch` (rows, bands)."""
    side = kernels.shape[-1]
    radius = int(np.ceil(stretch.max().item() * (side + 3) / 2))  # the cubic reaches two pixels
    offsets = torch.arange(-radius, radius + 1) / stretch[..., None]
    samples = torch.arange(side) - (side - 1) / 2
    distance = (offsets[..., None] - samples).abs()
    # Keys' cubic, which returns the kernel itself when nothing is stretched.
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    matrix = torch.where(distance <= 1, near, far * (distance < 2))
    return _normalised(matrix @ kernels @ matrix.mT)


def blur(images: np.ndarray, kernels: Tensor) -> None:
    """Convolve (rows, bands, size, size) in place with odd, square kernels, by FFT."""
    size, radius = images.shape[-1], kernels.shape[-1] // 2
    extra = -(size + 2 * radius) % 16  # a length that transforms quickly
    padded = F.pad(torch.from_numpy(images), (radius, radius + extra) * 2, mode="replicate")
    shape = padded.shape[-2:]
    spectrum = torch.fft.rfft2(padded).mul_(torch.fft.rfft2(kernels, s=shape))
    keep = slice(2 * radius, 2 * radius + size)
    images[:] = torch.fft.irfft2(spectrum, s=shape)[..., keep, keep].numpy()


def _normalised(kernels: Tensor) -> Tensor:
    return kernels.div_(kernels.sum((-2, -1), keepdim=True))
