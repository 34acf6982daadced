"""Noise and sharpness of (..., y, x) images, measured through their cosine transforms.

The cosine transform mirrors an image at its edges, so filters do not wrap light around it.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

# In radians per pixel. A resolved PSF leaves almost no signal above this.
NOISE_WAVENUMBER = 1.8
MEDIAN_OF_SQUARED_NORMAL = 0.4549
PSF_WAVENUMBERS = np.linspace(0.1, NOISE_WAVENUMBER, 18)
SPECTRUM_EDGES = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.05, 1.2, 1.4, 1.6, 1.9, 2.3, 2.8, 4.5)


@cache
def _basis(side: int, device: torch.device) -> Tensor:
    basis = (wavenumbers(side)[:, None] * (torch.arange(side) + 0.5)).cos()
    return (basis / basis.norm(dim=1, keepdim=True)).to(device)


def wavenumbers(side: int, device: torch.device | None = None) -> Tensor:
    return torch.arange(side, device=device) * (math.pi / side)


@cache
def squared_wavenumbers(side: int, device: torch.device | None = None) -> Tensor:
    along = wavenumbers(side, device).square()
    return along + along[:, None]


def transform(images: Tensor) -> Tensor:
    """The orthonormal transform, so white noise keeps its variance."""
    basis = _basis(images.shape[-1], images.device)
    return basis @ (images @ basis.T)


def invert(modes: Tensor) -> Tensor:
    basis = _basis(modes.shape[-1], modes.device)
    return basis.T @ (modes @ basis)


def smooth(images: Tensor, variance: float = 1.0) -> Tensor:
    """Blur by a Gaussian of this variance in pixels²."""
    return invert(
        transform(images)
        * (squared_wavenumbers(images.shape[-1], images.device) * (-variance / 2)).exp()
    )


@cache
def noise_filter(side: int, device: torch.device | None = None) -> Tensor:
    """A gentle high pass that keeps the variance of white noise."""
    weights = ((squared_wavenumbers(side, device).sqrt() - NOISE_WAVENUMBER) / 0.15).sigmoid()
    return weights / weights.square().mean().sqrt()


def pixel_noise(images: Tensor) -> tuple[Tensor, Tensor]:
    """Per pixel, flattened: an estimate of its noise variance, and of its signal."""
    fine = invert(transform(images) * noise_filter(images.shape[-1], images.device))
    return fine.square().flatten(-2), smooth(images).flatten(-2)


def background_variance(variance: Tensor, signal: Tensor) -> Tensor:
    """The mean of `pixel_noise`'s variance over each image's fainter half."""
    faint = signal <= signal.median(dim=-1, keepdim=True).values
    return (variance * faint).sum(dim=-1) / faint.sum(dim=-1)


def peak_significance(images: Tensor) -> Tensor:
    """The signal-to-noise ratio of each image's brightest patch, a few pixels across."""
    variance = 6.0
    patches = smooth(images, variance).flatten(-2)
    noise = (background_variance(*pixel_noise(images)) / (4 * math.pi * variance)).sqrt()
    return (patches.amax(dim=-1) - patches.median(dim=-1).values) / (noise + 1e-30)


def by_flux(images: Tensor) -> Tensor:
    """(N, y, x) images, from the faintest to the brightest."""
    return images[images.sum(dim=(1, 2)).argsort()]


@cache
def _rings(side: int) -> Tensor:
    """(side², rings): the weights that average over each ring of wavenumber."""
    radius = squared_wavenumbers(side).sqrt().flatten()
    rings = torch.nn.functional.one_hot(torch.bucketize(radius, torch.tensor(SPECTRUM_EDGES)))
    rings = rings[:, rings.any(dim=0)].float()
    return rings / rings.sum(dim=0)


def radial_spectrum(modes: Tensor) -> Tensor:
    """(..., rings): the log of a transform's mean power in rings of wavenumber."""
    return (modes.square().flatten(-2) @ _rings(modes.shape[-1]) + 1e-30).log()


def psf_transfer(kernel: np.ndarray) -> np.ndarray:
    """How much of each of PSF_WAVENUMBERS a (y, x) kernel passes, as a mean over both axes."""
    profiles = (kernel.sum(axis=axis) / kernel.sum() for axis in (0, 1))
    return np.mean(
        [abs(np.exp(1j * np.outer(PSF_WAVENUMBERS, range(len(p)))) @ p) for p in profiles], axis=0
    )


def gaussian_transfer(variances: np.ndarray) -> np.ndarray:
    """`psf_transfer` of Gaussians of these variances in pixels², and of the pixel's own width."""
    return np.exp(-(variances[..., None] + 1 / 12) * PSF_WAVENUMBERS**2 / 2)
