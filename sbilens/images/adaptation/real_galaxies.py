"""Endless backgrounds for simulated arcs, from a few cutouts of a survey's ordinary galaxies.

A network would learn a few dozen cutouts by heart, noise and all. So each is parted into light and
noise. The light is warped and rescaled, and the noise is drawn anew with the spectrum that it had.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from sbilens.images import spectra

SCALES = (0.0, 1.0, 4.0, 16.0)  # pixels²: what is smoother than the last is all light
DETECTION_SIGMA = 3.0
# Deviations of logarithms. They reach past the given galaxies, as those still unseen will.
FLUX_SCATTER, SIZE_SCATTER, STRETCH_SCATTER, NOISE_SCATTER = 0.5, 0.15, 0.1, 0.08
CENTRING_ERROR = 0.4  # pixels
NEIGHBOUR_SHARE = 0.25  # of the backgrounds, which get another of the galaxies beside their own
NEIGHBOUR_DISTANCES = (0.15, 0.65)  # of the image's side


@dataclass(frozen=True)
class RealGalaxies:
    """(G, bands, y, x) light, and the cosine transform of the noise, in nanomaggies."""

    light: Tensor
    noise: Tensor

    @classmethod
    def of(cls, cutouts: Tensor) -> Self:
        """Light is what stands above the noise on any scale (Starck & Murtagh 1994)."""
        modes, squared = spectra.transform(cutouts), spectra.squared_wavenumbers(cutouts.shape[-1])
        variance = spectra.background_variance(*spectra.pixel_noise(cutouts))[..., None, None]
        filters = [(squared * (-scale / 2)).exp() for scale in SCALES]
        light = spectra.invert(modes * filters[-1])
        for finer, coarser in pairwise(filters):
            detail = spectra.invert(modes * (finer - coarser))
            threshold = DETECTION_SIGMA**2 * variance * (finer - coarser).square().mean()
            light += detail * (1 - (threshold / (detail.square() + 1e-30)).square()).clamp_min(0)
        return cls(light, spectra.transform(cutouts - light))

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The light and the noise of `count` backgrounds, on the generator's device."""
        device, side = generator.device, self.light.shape[-1]

        def uniform(*shape: int) -> Tensor:
            return torch.rand(*shape, generator=generator, device=device)

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, device=device)

        def galaxies(rows: Tensor, places: Tensor) -> Tensor:
            """Turned, mirrored, stretched and rescaled, at (n, 2) offsets in pixels."""
            size, stretch, flux = normal(3, len(rows))
            axes = (SIZE_SCATTER * size + STRETCH_SCATTER * torch.stack([stretch, -stretch])).exp()
            axes[0] *= normal(len(rows)).sign()
            angle = 2 * math.pi * uniform(len(rows))
            turns = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1)
            linear = axes.T[..., None] * turns.view(-1, 2, 2)
            light = self.light[rows.cpu()].to(device)
            affine = torch.cat([linear, linear @ places[..., None] * (-2 / side)], dim=2)
            grid = functional.affine_grid(affine, list(light.shape), align_corners=False)
            warped = functional.grid_sample(light, grid, "bilinear", "reflection", False)
            return warped * (FLUX_SCATTER * flux).exp()[:, None, None, None]

        own, others = torch.randint(len(self.light), (2, count), generator=generator, device=device)
        light = galaxies(own, CENTRING_ERROR * normal(count, 2))
        if crowded := round(NEIGHBOUR_SHARE * count):
            near, far = NEIGHBOUR_DISTANCES
            distances = side * (near + (far - near) * uniform(crowded, 1).sqrt())
            places = distances * functional.normalize(normal(crowded, 2))
            faintness = uniform(crowded, 1, 1, 1)
            chosen = uniform(count).argsort()[:crowded]
            light[chosen] += faintness * galaxies(others[:crowded], places)
        modes = self.noise[own.cpu()].to(device) * (uniform(*light.shape) - 0.5).sign()
        return light, spectra.invert(modes) * (NOISE_SCATTER * normal(count, 1, 1, 1)).exp()
