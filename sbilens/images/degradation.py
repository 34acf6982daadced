"""Blur and noise that turn images of one survey into images of a worse one."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from sbilens.experiments.training import Settings
from sbilens.images import spectra

# Each blur is a Gaussian's variance in pixels², and the share of light scattered into broad wings.
# The negative ones sharpen a little, for the part of a survey whose seeing beats the source's.
BLURS = tuple(
    (variance, wings)
    for variance in (-0.6, -0.3, 0.0, 0.25, 0.5, 0.8, 1.2, 1.7, 2.3, 3.0, 3.9, 5.0, 6.5, 8.5, 11.0)
    for wings in (0.0, 0.25)
)
WING_VARIANCE = 9.0


@cache
def _blur_filters(side: int) -> Tensor:
    squared = spectra.squared_wavenumbers(side)
    filters = []
    for variance, wings in BLURS:
        # Sharpening levels off where only noise is left to amplify.
        reach = squared if variance >= 0 else squared.clamp_max(1.5**2)
        scattered = (squared * (-WING_VARIANCE / 2)).exp()
        filters.append((reach * (-variance / 2)).exp() * (1 - wings + wings * scattered))
    return torch.stack(filters)


def noise_spectrum(side: int, correlation: Tensor) -> Tensor:
    """(..., side, side): the power of unit noise with this correlation between adjacent pixels."""
    along = 1 + 2 * correlation[..., None] * spectra.wavenumbers(side).cos()
    return along[..., None] * along[..., None, :]


class Degradation(Settings):
    """What to do to one band. Variances are in nanomaggies².

    Attributes:
        own_variance: The background noise that the images have already.
        extra_variances: Equally likely amounts of background noise to add.
        shot_ratio: The variance added per nanomaggie of signal, over that added to the background.
        correlations: Equally likely correlations of the added noise between adjacent pixels.
        blur_weights: The probability of each of BLURS.
    """

    own_variance: float
    extra_variances: Sequence[float]
    shot_ratio: float = 0.0
    correlations: Sequence[float] = (0.0,)
    blur_weights: Sequence[float] = tuple(float(blur == (0.0, 0.0)) for blur in BLURS)

    def unchanged(self) -> "Degradation":
        return Degradation(own_variance=self.own_variance, extra_variances=[0.0])

    def apply(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Degrade (B, y, x) images, each by its own draw."""
        count, side = len(images), images.shape[-1]

        def pick(values: Sequence[float]) -> Tensor:
            return torch.tensor(values)[torch.randint(len(values), (count,), generator=generator)]

        blur = torch.tensor(self.blur_weights).multinomial(count, True, generator=generator)
        filters = _blur_filters(side)[blur]
        extra = pick(self.extra_variances)[:, None, None]
        # Blurring smooths the noise that was there, so that is put back too.
        power = extra * noise_spectrum(side, pick(self.correlations))
        power = (power + self.own_variance * (1 - filters.square())).clamp_min_(0)
        noise = torch.randn(2, *images.shape, generator=generator)
        blurred = spectra.invert(spectra.transform(images).mul_(filters))
        shot = (blurred.clamp_min(0) * (self.shot_ratio * extra)).sqrt_()
        return blurred.addcmul_(shot, noise[0]).add_(spectra.invert(power.sqrt_().mul_(noise[1])))


def degrade(images: Tensor, bands: Sequence[Degradation], seed: int) -> Tensor:
    """Degrade (B, bands, y, x) images; no bands means no change."""
    if not bands:
        return images
    generator = torch.Generator().manual_seed(seed)
    return torch.stack([band.apply(images[:, b], generator) for b, band in enumerate(bands)], dim=1)
