"""Filling the masked pixels of real images, since a network has only seen whole ones."""

import numpy as np
import torch

from sbilens.images import spectra
from sbilens.seeds import derive_seed

FILL_VARIANCES = (1.0, 4.0, 16.0)  # pixels²


def fill_masked(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A (bands, y, x) image whose masked pixels hold the light around them, plus its noise.

    Each takes the narrowest Gaussian mean that reaches enough good pixels, or else the sky's 0.
    """
    pixels, good = torch.from_numpy(image), torch.from_numpy(~mask)
    light = torch.zeros_like(pixels)
    for variance in reversed(FILL_VARIANCES):
        weight = spectra.smooth(good.float(), variance)
        light = (spectra.smooth(pixels * good, variance) / weight).where(weight > 0.15, light)
    variance, _ = spectra.pixel_noise(pixels.where(good, light))
    typical = variance.where(good.flatten(1), torch.nan).nanmedian(dim=1).values.nan_to_num()
    generator = torch.Generator().manual_seed(derive_seed(image.tobytes()))
    noise = torch.randn(pixels.shape, generator=generator)
    sigma = (typical / spectra.MEDIAN_OF_SQUARED_NORMAL).sqrt()[:, None, None]
    return pixels.where(good, light + sigma * noise).numpy()
