"""Galaxies that a survey's images have and a simulation's lack: at the centre, and nearby."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# A galaxy of level L peaks at FAINTEST × 2ᴸ times the pixel noise. A negative level is no galaxy.
FAINTEST = 0.5
BRIGHTEST_LEVEL = 11
PLACES = ("central", "nearby")
NEIGHBOURS = 2
CENTRING_ERROR = 0.5  # pixels
NEAREST_NEIGHBOUR = 0.15  # of the image's side
BAND_CORRELATION = 0.9


@dataclass(frozen=True)
class Foregrounds:
    """How often each level occurs.

    Attributes:
        noise: (bands,) the unit of brightness, in nanomaggies.
        weights: (bands, PLACES, levels) the probability of no galaxy, of a level from 0 to 1,
            and so on up to BRIGHTEST_LEVEL.
    """

    noise: Tensor
    weights: Tensor

    @property
    def shares(self) -> Tensor:
        """(bands, PLACES): how many of the images get a galaxy."""
        return self.weights[..., 1:].sum(dim=-1)

    def add(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """(B, bands, y, x) images with galaxies. One that is bright in one band is in all."""
        count, bands, device = len(images), images.shape[1], images.device
        shared, own = (
            torch.randn(count, columns, len(PLACES), generator=generator, device=device)
            for columns in (1, bands)
        )
        ranks = torch.special.ndtr(
            BAND_CORRELATION * shared + math.sqrt(1 - BAND_CORRELATION**2) * own
        )
        edges = self.weights.to(device).cumsum(dim=-1)[..., :-1]
        within = torch.rand(shared.shape, generator=generator, device=device)
        light = draw_galaxies(
            (ranks[..., None] > edges).sum(dim=-1) - within, images.shape[-1], generator
        )
        return images.addcmul(light, self.noise.to(device)[:, None, None])


def draw_galaxies(levels: Tensor, side: int, generator: torch.Generator) -> Tensor:
    """(B, bands, y, x) light in units of the noise, for (B, bands, PLACES) levels."""
    count, device = len(levels), levels.device

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, generator=generator, device=device)

    # The brightest neighbour has the level, and the others are fainter by any amount.
    peaks = (levels > 0) * FAINTEST * levels.exp2()
    peaks = torch.cat([peaks, peaks[..., 1:] * uniform(count, 1, NEIGHBOURS - 1).square()], dim=-1)
    distance, size, slope, ratio = uniform(4, count, 1 + NEIGHBOURS, 1, 1)
    distance[:, 0] *= 2 * CENTRING_ERROR
    distance[:, 1:] = side * (
        NEAREST_NEIGHBOUR + (0.65 - NEAREST_NEIGHBOUR) * distance[:, 1:].sqrt()
    )
    along, across = tilted_offsets(distance, side, generator)
    squared = along.square_() / (1 + ratio.square()) + across.square_() * (1 + ratio.square())
    # Under seeing, a Moffat profile passes for anything from an elliptical galaxy to a star.
    half_width, beta = 1.5 * (side / 12) ** size, 0.9 * 6**slope
    profiles = (squared.mul_((2 ** (1 / beta) - 1) / half_width**2).add_(1).log_() * -beta).exp_()
    return (peaks @ profiles.flatten(2)).unflatten(-1, (side, side))


def tilted_offsets(
    distance: Tensor, side: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Each pixel's offsets on randomly tilted axes, from points (..., 1, 1) this far off centre."""
    direction, tilt = (
        2 * math.pi * torch.rand_like(distance, generator=generator) for _ in range(2)
    )
    axis = torch.arange(side, device=distance.device) - (side - 1) / 2
    x, y = axis - distance * direction.cos(), axis[:, None] - distance * direction.sin()
    return x * tilt.cos() + y * tilt.sin(), y * tilt.cos() - x * tilt.sin()
