"""Blurring by Gaussian, Moffat and pixel PSFs, one PSF per image and band.

Kernels are sampled at pixel centres and sum to one. Light beyond the edge is taken to equal the
nearest pixel's, as lenstronomy does for a Gaussian; zeros there would darken every border.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))
TRUNCATION = 5  # standard deviations, as in lenstronomy
TILE = 24  # pixels


def gaussian_weights(fwhm: np.ndarray, size: int) -> np.ndarray:
    """One-dimensional kernels, (..., 2 size − 1), for FWHMs in pixels.

    The end weights also hold whatever lies beyond them, which falls off the image in any case.
    """
    sigma = fwhm[..., None] / FWHM_PER_SIGMA
    radius = np.floor(TRUNCATION * sigma + 0.5)
    offsets = np.arange(max(int(radius.max()) + 1, size))
    half = np.exp(-0.5 * (offsets / sigma) ** 2) * (offsets <= radius)
    half[..., size - 1] = half[..., size - 1 :].sum(-1)
    weights = np.concatenate([half[..., size - 1 : 0 : -1], half[..., :size]], axis=-1)
    return weights / weights.sum(-1, keepdims=True)


def blur_separable(images: Tensor, weights: Tensor) -> Tensor:
    """Convolve (rows, bands, size, size) with `gaussian_weights`, as two matrix products."""
    size = images.shape[-1]
    matrix = weights.unfold(-1, size, 1).flip(-2).contiguous()
    beyond = weights[..., :size].cumsum(-1)
    matrix[..., 0], matrix[..., -1] = beyond.flip(-1), beyond
    reach = int(weights.flatten(0, -2).amax(0).count_nonzero()) // 2
    if size < 2 * (TILE + reach):
        return matrix @ images @ matrix.mT
    # In a large image most of the matrix is zero, so only its diagonal band is multiplied.
    for _ in range(2):
        tiles = []
        for start in range(0, size, TILE):
            near = slice(max(start - reach, 0), start + TILE + reach)
            tiles.append(matrix[..., start : start + TILE, near] @ images[..., near, :])
        images = torch.cat(tiles, dim=-2).mT
    return images


def moffat_kernels(fwhm: Tensor, beta: Tensor, radius: int) -> Tensor:
    """(1 + r²/α²)^−β out to `radius` pixels, for FWHMs in pixels."""
    alpha_squared = fwhm**2 / (4 * (2 ** (1 / beta) - 1))
    offsets = torch.arange(-radius, radius + 1, device=fwhm.device) ** 2
    ratio = (offsets[:, None] + offsets) / alpha_squared[..., None, None]
    return _normalised(ratio.log1p_().mul_(-beta[..., None, None]).exp_())


def stretched_kernels(kernels: Tensor, stretch: Tensor) -> Tensor:
    """Square kernels (rows, bands, k, k) widened about their middle by `stretch` (rows, bands)."""
    side = kernels.shape[-1]
    radius = int(np.ceil(stretch.max().item() * (side + 3) / 2))  # the cubic reaches two pixels
    offsets = torch.arange(-radius, radius + 1, device=kernels.device) / stretch[..., None]
    samples = torch.arange(side, device=kernels.device) - (side - 1) / 2
    distance = (offsets[..., None] - samples).abs()
    # Keys' cubic, which returns the kernel itself when nothing is stretched.
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    matrix = torch.where(distance <= 1, near, far * (distance < 2))
    return _normalised(matrix @ kernels @ matrix.mT)


def blur(images: Tensor, kernels: Tensor) -> Tensor:
    """Convolve (rows, bands, size, size) with odd, square kernels, by FFT."""
    size, radius = images.shape[-1], kernels.shape[-1] // 2
    extra = -(size + 2 * radius) % 16  # a length that transforms quickly
    padded = F.pad(images, (radius, radius + extra) * 2, mode="replicate")
    shape = padded.shape[-2:]
    spectrum = torch.fft.rfft2(padded).mul_(torch.fft.rfft2(kernels, s=shape))
    keep = slice(2 * radius, 2 * radius + size)
    return torch.fft.irfft2(spectrum, s=shape)[..., keep, keep]


def _normalised(kernels: Tensor) -> Tensor:
    return kernels.div_(kernels.sum((-2, -1), keepdim=True))
