"""Noise and sharpness of (..., y, x) images, measured through their cosine transforms.

The cosine transform mirrors an image at its edges, so filters do not wrap light around it.
"""

import math
from functools import cache

import torch
from torch import Tensor

# In radians per pixel. A resolved PSF leaves almost no signal above this.
NOISE_WAVENUMBER = 1.8
MEDIAN_OF_SQUARED_NORMAL = 0.4549
SPECTRUM_EDGES = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.05, 1.2, 1.4, 1.6, 1.9, 2.3, 2.8, 4.5)


@cache
def _basis(side: int) -> Tensor:
    basis = (wavenumbers(side)[:, None] * (torch.arange(side) + 0.5)).cos()
    return basis / basis.norm(dim=1, keepdim=True)


def wavenumbers(side: int) -> Tensor:
    return torch.arange(side) * (math.pi / side)


@cache
def squared_wavenumbers(side: int) -> Tensor:
    return wavenumbers(side).square() + wavenumbers(side).square()[:, None]


def transform(images: Tensor) -> Tensor:
    """The orthonormal transform, so white noise keeps its variance."""
    basis = _basis(images.shape[-1])
    return basis @ (images @ basis.T)


def invert(modes: Tensor) -> Tensor:
    basis = _basis(modes.shape[-1])
    return basis.T @ (modes @ basis)


def smooth(images: Tensor, variance: float = 1.0) -> Tensor:
    """Blur by a Gaussian of this variance in pixels²."""
    return invert(
        transform(images) * (squared_wavenumbers(images.shape[-1]) * (-variance / 2)).exp()
    )


@cache
def noise_filter(side: int) -> Tensor:
    """A gentle high pass that keeps the variance of white noise."""
    weights = ((squared_wavenumbers(side).sqrt() - NOISE_WAVENUMBER) / 0.15).sigmoid()
    return weights / weights.square().mean().sqrt()


def pixel_noise(images: Tensor) -> tuple[Tensor, Tensor]:
    """Per pixel, flattened: an estimate of its noise variance, and of its signal."""
    fine = invert(transform(images) * noise_filter(images.shape[-1]))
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


def radial_spectrum(images: Tensor) -> Tensor:
    """(..., rings): the log of the mean power in rings of wavenumber."""
    radius = squared_wavenumbers(images.shape[-1]).sqrt().flatten()
    rings = torch.nn.functional.one_hot(
        torch.bucketize(radius, torch.tensor(SPECTRUM_EDGES))
    ).float()
    rings = rings[:, rings.any(dim=0)]
    return (transform(images).square().flatten(-2) @ (rings / rings.sum(dim=0)) + 1e-30).log()
