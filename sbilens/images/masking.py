"""Filling masked pixels, in real images and in the training images that imitate them."""

import torch
from torch import Tensor

from sbilens.images import spectra

FILL_VARIANCES = (1.0, 6.0, 36.0)  # pixels²
BLEND = 0.02


def fill_masked(images: Tensor, mask: Tensor, generator: torch.Generator) -> Tensor:
    """(..., y, x) images whose masked pixels hold the light around them, plus their noise.

    A Gaussian mean of the good pixels fades, where it reaches few, into a wider one, and
    lastly into the sky's 0.
    """
    good = ~mask
    light = torch.zeros_like(images)
    for variance in reversed(FILL_VARIANCES):
        weight = spectra.smooth(good.float(), variance).clamp_min(0)
        light = (spectra.smooth(images * good, variance) + BLEND * light) / (weight + BLEND)
    scatter, _ = spectra.pixel_noise(images.where(good, light))
    typical = scatter.where(good.flatten(-2), torch.nan).nanmedian(dim=-1).values.nan_to_num()
    sigma = (typical / spectra.MEDIAN_OF_SQUARED_NORMAL).sqrt()[..., None, None]
    return images.where(good, light + sigma * torch.randn_like(images, generator=generator))
