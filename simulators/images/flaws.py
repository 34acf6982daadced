"""What real galaxies and real cutouts have, and smooth profiles lack. Lengths are in pixels."""

import numpy as np


def galaxy_texture(
    z: np.ndarray, shape: complex, radius: float, rng: np.random.Generator, *, disc: bool
) -> tuple[np.ndarray, np.ndarray | float]:
    """A factor on a galaxy's light, and its dust's optical depth, at offsets z = x + iy.

    The factor has boxy or lopsided isophotes, and at times spiral arms, a bar or a ring.
    """
    z = z * np.complex64(np.exp(-0.5j * np.angle(shape)))
    q = (1 - abs(shape)) / (1 + abs(shape))
    x, y = z.real * q**0.5, z.imag / q**0.5
    r, angle = np.sqrt(x * x + y * y) / radius + 1e-3, np.arctan2(y, x)
    log_r, rising = np.log(r), r / (r + 0.3)
    boxy, lopsided = (float(v) for v in rng.normal(0, [0.025, 0.015]))
    wound = angle * int(rng.choice([1, 2, 3])) + rng.normal(0, 1.5) * log_r + rng.uniform(0, 7)
    factor = 1 + rising * (boxy * np.cos(4 * angle) + lopsided * np.cos(wound))
    if rng.random() < (0.4 if disc else 0.03):
        arms = np.cos(2 * angle + rng.normal(0, 4) * log_r + rng.uniform(0, 7))
        factor *= 1 + rng.uniform(0.05, 0.5) * rising**2 * arms
    if rng.random() < (0.3 if disc else 0.06):
        ring = (log_r - rng.normal(-0.2, 0.5)) / rng.uniform(0.15, 0.4)
        factor *= 1 + rng.uniform(0.03, 0.4 if disc else 0.12) * np.exp(
            -0.5 * (ring**2).clip(0, 60)
        )
    if rng.random() > (0.35 if disc else 0.06):
        return factor, 0.0
    across = z.imag / radius - rng.normal(0, 0.15) - rng.normal(0, 0.15) * (x / radius) ** 2
    along = (x / radius - rng.normal(0, 0.3)) / rng.uniform(0.2, 1.2)
    lane = ((across / rng.uniform(0.04, 0.18)) ** 2 + along**2).clip(0, 60)
    return factor, rng.uniform(0.05, 0.7) * np.exp(-0.5 * lane)


def draw_mask(
    z: np.ndarray, theta_e: float, neighbours: list[tuple[complex, float]], rng: np.random.Generator
) -> np.ndarray:
    """Bad pixels, at offsets z from the lens: masked neighbours, edges, columns and specks."""
    bad = np.zeros(z.shape, bool)
    side = len(z)
    if rng.random() < 0.4:
        blobs = [pair for pair in neighbours if rng.random() < 0.75]
        for _ in range(rng.poisson(1.5)):
            place = (theta_e + rng.uniform(0.05, 0.55) * side) * np.exp(1j * rng.uniform(0, 7))
            blobs.append((place, rng.uniform(0.02, 0.25) * side))
        for place, radius in blobs:
            offset = z - np.complex64(place)
            offset -= (
                np.complex64(rng.uniform(0, 0.4) * np.exp(1j * rng.uniform(0, 7))) * offset.conj()
            )
            # People stop a mask short of the arcs.
            bad |= np.abs(offset) < min(radius, max(0.8 * abs(abs(place) - theta_e), 2))
    turned = np.rot90(bad, int(rng.integers(4)))
    if rng.random() < 0.08:
        turned[:, : int(rng.uniform(0.05, 0.36) * side)] = True
    if rng.random() < 0.04:
        turned[:, (column := rng.integers(side)) : column + rng.integers(1, 3)] = True
    if rng.random() < 0.08:
        bad |= rng.random(z.shape) < rng.uniform(0, 0.02)
    if rng.random() < 0.05:
        bad |= np.abs(z) > max(rng.uniform(1.5, 3) * theta_e, 0.3 * side)
    return bad


def add_cosmic_rays(image: np.ndarray, rng: np.random.Generator) -> None:
    """Add a few short, sharp tracks to an image in units of its noise."""
    for _ in range(rng.integers(1, 8)):
        steps = np.arange(rng.integers(1, 5))[:, None] * rng.normal(0, 0.7, 2)
        rows, columns = ((rng.uniform(0, len(image), 2) + steps).astype(int) % len(image)).T
        image[rows, columns] += np.exp(rng.uniform(np.log(4), np.log(100)))


def pixel_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise of unit variance, correlated between neighbours in half of all images."""
    noise = rng.standard_normal(shape, np.float32)
    if rng.random() < 0.5:
        share = rng.uniform(0, 0.25)
        for axis in (0, 1):
            noise += share * (np.roll(noise, 1, axis) + np.roll(noise, -1, axis))
        noise /= 1 + 2 * share**2
    return noise
