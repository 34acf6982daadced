"""What real cutouts have and rendered ones lack, added at random so that a network ignores it."""

import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.adaptation.foregrounds import tilted_offsets
from sbilens.images.masking import fill_masked

MOTTLING = 0.025  # the most that dust and shells change the light, as an rms fraction
MASKED_SHARE = 0.4  # of the images
MASKS = 3
SKY_ERROR = 1.5  # in units of the pixel noise


def blemish(images: Tensor, generator: torch.Generator) -> Tensor:
    """Give (B, bands, y, x) images uneven light, correlated noise, a sky error and filled masks."""
    count, side, device = len(images), images.shape[-1], images.device

    def strength() -> Tensor:
        """From 0 to 1 for each image, and usually slight."""
        return torch.rand(count, 1, 1, 1, generator=generator, device=device).square()

    def field(variance: Tensor) -> Tensor:
        """Unit noise, smoothed by Gaussians of these variances in pixels²."""
        amplitudes = (spectra.squared_wavenumbers(side, device) * (-variance / 2)).exp()
        amplitudes /= amplitudes.square().mean(dim=(-2, -1), keepdim=True).sqrt()
        return spectra.invert(amplitudes * torch.randn_like(images, generator=generator))

    # Steps along the top and bottom rows show the noise, far from the lens.
    noise = images[..., [0, -1], :].diff().abs().flatten(2).median(dim=2).values[..., None, None]
    sky = (
        SKY_ERROR
        * strength()
        * torch.randn(*images.shape[:2], 1, 1, generator=generator, device=device)
    )
    images = images * (1 + MOTTLING * strength() * field(1 + 15 * strength()))
    images += noise * (sky + strength() * field(0.2 + strength()))
    masked = images[: round(MASKED_SHARE * count)]
    if len(masked):
        masked[:] = fill_masked(masked, _masks(masked, generator).expand_as(masked), generator)
    return images


def _masks(images: Tensor, generator: torch.Generator) -> Tensor:
    """(B, 1, y, x): ellipses, as people draw over neighbours, the larger the further out."""
    side = images.shape[-1]
    distance, size, ratio = torch.rand(
        3, len(images), MASKS, 1, 1, generator=generator, device=images.device
    )
    distance = side * (0.08 + 0.6 * distance.sqrt())
    along, across = tilted_offsets(distance, side, generator)
    squared = (along / (1 + ratio)).square() + (across * (1 + ratio / 2)).square()
    return (squared < (1 + 0.45 * size * distance).square()).any(dim=1, keepdim=True)
