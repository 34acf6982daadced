"""Blur and noise that turn images of one survey into images of a worse one."""

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.runtime.settings import Settings

Blur = tuple[float, float]
"""A Gaussian's variance in pixels², and the share of light scattered into power-law wings.

A negative variance sharpens a little, for the part of a survey whose seeing beats the source's.
"""

NO_BLUR = (0.0, 0.0)
# Wings fall as r⁻⁵ and grow with the core. At this size, in units of the core, some share of them
# turns a Gaussian into any Moffat or Kolmogorov PSF to about 1% of its transfer function.
WING_SIZE = 2.5
QUIET = 1e-6
SOURCE_VARIANCE = 2.0  # pixels²: that of a well-sampled PSF


def transfer(blur: Blur, wavenumbers: Tensor) -> Tensor:
    """The factor by which a blur multiplies each wave."""
    variance, wings = blur
    # Sharpening levels off where only noise is left to amplify.
    reach = wavenumbers if variance >= 0 else wavenumbers.clamp_max(1.5)
    x = wavenumbers * WING_SIZE * math.sqrt(SOURCE_VARIANCE + variance)
    return (reach.square() * (-variance / 2)).exp() * (1 - wings + wings * (1 + x) * (-x).exp())


@lru_cache(maxsize=16)
def blur_filters(blurs: tuple[Blur, ...], side: int, device: torch.device) -> Tensor:
    """(blurs, side, side) factors on the cosine transform."""
    wavenumbers = spectra.squared_wavenumbers(side).sqrt()
    return torch.stack([transfer(blur, wavenumbers) for blur in blurs]).to(device)


def noise_spectrum(side: int, correlation: Tensor) -> Tensor:
    """(..., side, side): the power of unit noise with this correlation between adjacent pixels."""
    along = 1 + 2 * correlation[..., None] * spectra.wavenumbers(side, correlation.device).cos()
    return along[..., None] * along[..., None, :]


class Degradation(Settings):
    """What to do to one band. Variances are in nanomaggies².

    Attributes:
        own_variance: The background noise that the images have already.
        own_shot: Their variance per nanomaggie of signal, or 0 where the added noise swamps it.
        extra_variances: Equally likely amounts of background noise to add.
        shot_ratio: The variance added per nanomaggie of signal, over that added to the background.
        correlations: Equally likely correlations of the added noise between adjacent pixels.
        blurs: The blurs to choose from.
        blur_weights: The probability of each.
    """

    own_variance: float
    own_shot: float = 0.0
    extra_variances: Sequence[float]
    shot_ratio: float = 0.0
    correlations: Sequence[float] = (0.0,)
    blurs: tuple[Blur, ...] = (NO_BLUR,)
    blur_weights: Sequence[float] = (1.0,)

    @property
    def noise(self) -> float:
        """The typical background noise of a degraded image."""
        return math.sqrt(self.own_variance + statistics.median(self.extra_variances))

    def unchanged(self) -> "Degradation":
        return Degradation(own_variance=self.own_variance, extra_variances=[0.0])

    def shot_only(self) -> "Degradation":
        """With its blur and shot noise, and next to no background noise."""
        quiet = [variance * QUIET for variance in self.extra_variances]
        changes = {"extra_variances": quiet, "shot_ratio": self.shot_ratio / QUIET}
        return self.model_copy(update=changes)

    def apply(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Degrade (B, y, x) images, each by its own draw."""
        count, side, device = len(images), images.shape[-1], images.device

        def pick(values: Sequence[float]) -> Tensor:
            chosen = torch.randint(len(values), (count,), generator=generator, device=device)
            return images.new_tensor(values)[chosen]

        blur = images.new_tensor(self.blur_weights).multinomial(count, True, generator=generator)
        filters = blur_filters(self.blurs, side, device)[blur]
        extra = pick(self.extra_variances)[:, None, None]
        # Blurring smooths the noise that was there, so that is put back too.
        power = extra * noise_spectrum(side, pick(self.correlations))
        power = (power + self.own_variance * (1 - filters.square())).clamp_min_(0)
        noise = torch.randn(2, *images.shape, generator=generator, device=device)
        blurred = spectra.invert(spectra.transform(images).mul_(filters))
        shot = (blurred.clamp_min(0) * (self.shot_ratio * extra)).sqrt_()
        modes = power.sqrt_().mul_(noise[1])
        if self.own_shot:
            modes += self.shot_modes(blurred, generator) * smoothed_away(filters)
        return blurred.addcmul_(shot, noise[0]).add_(spectra.invert(modes))

    def shot_modes(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """The transform of a new draw of the images' own shot noise."""
        normal = torch.randn(images.shape, generator=generator, device=images.device)
        return spectra.transform((self.own_shot * images.clamp_min(0)).sqrt() * normal)


def smoothed_away(filters: Tensor) -> Tensor:
    """The amplitude of white noise that makes up for what these filters take from it."""
    return (1 - filters.square()).clamp_min(0).sqrt()


def degrade(images: Tensor, bands: Sequence[Degradation], generator: torch.Generator) -> Tensor:
    """Degrade (B, bands, y, x) images; no bands means no change."""
    if not bands:
        return images
    return torch.stack([band.apply(images[:, b], generator) for b, band in enumerate(bands)], dim=1)
