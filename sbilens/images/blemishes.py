"""What real cutouts have and rendered ones lack, added at random so that a network ignores it."""

import math

import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.masking import fill_masked

MOTTLING = 0.025  # the most that dust and shells change the light, as an rms fraction
MASKED_SHARE = 0.4  # of the images
MASKS = 3
SKY_ERROR = 1.5  # in units of the pixel noise


def blemish(images: Tensor, seed: int) -> Tensor:
    """Give (B, bands, y, x) images uneven light, correlated noise, a sky error and filled masks."""
    generator = torch.Generator().manual_seed(seed)
    count, side = len(images), images.shape[-1]

    def strength() -> Tensor:
        """From 0 to 1 for each image, and usually slight."""
        return torch.rand(count, 1, 1, 1, generator=generator).square()

    def field(variance: Tensor) -> Tensor:
        """Unit noise, smoothed by Gaussians of these variances in pixels²."""
        amplitudes = (spectra.squared_wavenumbers(side) * (-variance / 2)).exp()
        amplitudes /= amplitudes.square().mean(dim=(-2, -1), keepdim=True).sqrt()
        return spectra.invert(amplitudes * torch.randn(images.shape, generator=generator))

    # Steps along the top and bottom rows show the noise, far from the lens.
    noise = images[..., [0, -1], :].diff().abs().flatten(2).median(dim=2).values[..., None, None]
    sky = SKY_ERROR * strength() * torch.randn(*images.shape[:2], 1, 1, generator=generator)
    images = images * (1 + MOTTLING * strength() * field(1 + 15 * strength()))
    images += noise * (sky + strength() * field(0.2 + strength()))
    masked = images[: round(MASKED_SHARE * count)]
    if len(masked):
        masked[:] = fill_masked(
            masked, _masks(len(masked), side, generator).expand_as(masked), generator
        )
    return images


def _masks(count: int, side: int, generator: torch.Generator) -> Tensor:
    """(count, 1, y, x): ellipses, as people draw over neighbours, the larger the further out."""
    distance, direction, size, ratio, tilt = torch.rand(5, count, MASKS, 1, 1, generator=generator)
    distance = side * (0.08 + 0.6 * distance.sqrt())
    radius = 1 + 0.45 * size * distance
    axis = torch.arange(side) - (side - 1) / 2
    x = axis - distance * (2 * math.pi * direction).cos()
    y = axis[:, None] - distance * (2 * math.pi * direction).sin()
    cos, sin = (math.pi * tilt).cos(), (math.pi * tilt).sin()
    along, across = (x * cos + y * sin) / (1 + ratio), (y * cos - x * sin) * (1 + ratio / 2)
    return (along.square() + across.square() < radius.square()).any(dim=1, keepdim=True)
