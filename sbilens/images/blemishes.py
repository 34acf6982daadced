"""What real cutouts have and rendered ones lack, added at random so that a network ignores it."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.masking import fill_masked
from sbilens.simulators.images import flaws

MOTTLING = 0.025  # the most that dust and shells change the light, as an rms fraction
MASKED_SHARE = 0.5  # of the images, though a fifth of the masks are empty
MASKS = 2000
SKY_ERROR = 1.5  # in units of the pixel noise


def blemish(images: Tensor, generator: torch.Generator) -> Tensor:
    """Give (B, bands, y, x) images uneven light, correlated noise, a sky error and filled masks."""
    side, device = images.shape[-1], images.device
    # From 0 to 1 for each image, and usually slight.
    mottling, grain, extra, weight, sky = torch.rand(
        5, len(images), 1, 1, 1, generator=generator, device=device
    ).square()
    field, white = torch.randn(2, *images.shape, generator=generator, device=device)
    amplitudes = (spectra.squared_wavenumbers(side, device) * (-(1 + 15 * grain) / 2)).exp()
    amplitudes /= amplitudes.square().mean(dim=(-2, -1), keepdim=True).sqrt()
    # Steps along the top and bottom rows show the noise, far from the lens.
    noise = images[..., [0, -1], :].diff().abs().flatten(2).median(dim=2).values[..., None, None]
    sky = SKY_ERROR * sky * torch.randn_like(noise, generator=generator)
    images = images * (1 + MOTTLING * mottling * spectra.invert(amplitudes * field))
    images += noise * (sky + extra * flaws.correlated(white, 0.1 + 0.55 * weight))
    if len(masked := images[: round(MASKED_SHARE * len(images))]):
        picks = torch.randint(MASKS, (len(masked), 1), generator=generator, device=device)
        masked[:] = fill_masked(masked, _masks(side, device)[picks].expand_as(masked), generator)
    return images


@cache
def _masks(side: int, device: torch.device) -> Tensor:
    """(MASKS, y, x), as people draw them over neighbours."""
    rng, z = np.random.default_rng(side), flaws.offsets(side)
    radii = side * rng.uniform(0.03, 0.2, MASKS)
    masks = [flaws.draw_mask(z, radius, {"blobs": 1}, rng) for radius in radii]
    return torch.from_numpy(np.stack(masks)).to(device)
