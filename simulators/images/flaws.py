"""What real cutouts have, and rendered ones lack. Lengths are in pixels."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

MASKS = ("blobs", "edge", "column", "specks", "circle")


def offsets(side: int) -> np.ndarray:
    """(side, side): each pixel's x + iy from the middle."""
    steps = np.arange(side, dtype=np.float32) - (side - 1) / 2
    return steps + 1j * steps[:, None]


def draw_mask(
    z: np.ndarray,
    theta_e: float,
    shares: Mapping[str, float],
    rng: np.random.Generator,
    neighbours: Sequence[tuple[complex, float]] = (),
) -> np.ndarray:
    """Bad pixels, at offsets z from the lens. `shares` has the chance of each of MASKS."""
    bad, side = np.zeros(z.shape, bool), len(z)
    if rng.random() < shares.get("blobs", 0):
        blobs = [pair for pair in neighbours if rng.random() < 0.75]
        for _ in range(rng.poisson(1.5)):
            place = (theta_e + rng.uniform(0.05, 0.55) * side) * np.exp(1j * rng.uniform(0, 7))
            blobs.append((place, rng.uniform(0.02, 0.25) * side))
        for place, radius in blobs:
            offset = z - np.complex64(place)
            shape = np.complex64(rng.uniform(0, 0.4) * np.exp(1j * rng.uniform(0, 7)))
            # People stop a mask short of the arcs.
            radius = min(radius, max(0.8 * abs(abs(place) - theta_e), 2))
            bad |= np.abs(offset - shape * offset.conj()) < radius
    turned = np.rot90(bad, int(rng.integers(4)))
    if rng.random() < shares.get("edge", 0):
        turned[:, : int(rng.uniform(0.05, 0.36) * side)] = True
    if rng.random() < shares.get("column", 0):
        turned[:, (column := rng.integers(side)) : column + rng.integers(1, 3)] = True
    if rng.random() < shares.get("specks", 0):
        bad |= rng.random(z.shape) < rng.uniform(0, 0.02)
    if rng.random() < shares.get("circle", 0):
        bad |= np.abs(z) > max(rng.uniform(1.5, 3) * theta_e, 0.3 * side)
    return bad


def add_cosmic_rays(image: np.ndarray, rng: np.random.Generator) -> None:
    """Add a few short, sharp tracks to an image in units of its noise."""
    for _ in range(rng.integers(1, 8)):
        steps = np.arange(rng.integers(1, 5))[:, None] * rng.normal(0, 0.7, 2)
        rows, columns = ((rng.uniform(0, len(image), 2) + steps).astype(int) % len(image)).T
        image[rows, columns] += np.exp(rng.uniform(np.log(4), np.log(100)))


def correlated(noise: Tensor, weight: Tensor | float) -> Tensor:
    """(..., y, x) white noise with so much of each neighbour added, at its old variance."""
    for axis in (-2, -1):
        noise = noise + weight * (noise.roll(1, axis) + noise.roll(-1, axis))
    return noise / (1 + 2 * weight**2)
