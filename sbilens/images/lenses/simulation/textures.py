"""How simulated galaxies depart from smooth ellipses."""

from typing import Any

import numpy as np

from sbilens.images.lenses.simulation.priors import Dice

KNOTS = 12  # at most


def texture(z: np.ndarray, shape: complex, part: str, dice: Dice) -> tuple[np.ndarray, Any]:
    """A factor on a galaxy's light, and its dust's optical depth, at offsets z in its radii.

    The factor has boxy or lopsided isophotes, and at times spiral arms, a bar, knots or a ring.
    """
    rng, q = dice.rng, (1 - abs(shape)) / (1 + abs(shape))
    z = z * np.complex64(np.exp(-0.5j * np.angle(shape)))
    x, y = z.real * q**0.5, z.imag / q**0.5
    r, angle = np.sqrt(x * x + y * y) + 1e-3, np.arctan2(y, x)
    log_r, rising = np.log(r), r / (r + 0.3)
    boxy, lopsided = dice("galaxy.boxiness"), dice("galaxy.lopsidedness")
    wound = angle * int(rng.choice([1, 2, 3])) + rng.normal(0, 1.5) * log_r + rng.uniform(0, 7)
    factor = 1 + rising * (boxy * np.cos(4 * angle) + lopsided * np.cos(wound))
    if dice.chance(dice(f"{part}.arms_share")):
        count = int(rng.choice([1, 2, 2, 2, 3])) if part == "spiral" else 2
        arms = np.cos(count * angle + rng.normal(0, 2 * count) * log_r + rng.uniform(0, 7))
        contrast = dice("spiral.arm_contrast" if part == "spiral" else "galaxy.arm_contrast")
        factor *= np.exp(contrast * rising**2 * arms)
    if dice.chance(dice(f"{part}.ring_share")):
        ring = (log_r - rng.normal(-0.2, 0.5)) / rng.uniform(0.15, 0.4)
        factor *= 1 + dice(f"{part}.ring_contrast") * _bump(ring**2)
    if part == "spiral":
        factor *= _bar_and_knots(x + 1j * y, dice)
    if not dice.chance(dice(f"{part}.dust_share")):
        return factor, 0.0
    across = z.imag - rng.normal(0, 0.15) - rng.normal(0, 0.15) * x**2
    along = (x - rng.normal(0, 0.3)) / rng.uniform(0.2, 1.2)
    return factor, dice("galaxy.dust_depth") * _bump(
        (across / rng.uniform(0.04, 0.18)) ** 2 + along**2
    )


def _bar_and_knots(z: np.ndarray, dice: Dice) -> np.ndarray:
    rng, factor = dice.rng, np.ones(z.shape, np.float32)
    if dice.chance(dice("spiral.bar_share")):
        along = z / np.complex64(dice.turned(rng.uniform(0.25, 0.8)))
        squared = along.real**4 + (along.imag * rng.uniform(2.5, 6)) ** 2
        factor += dice("spiral.bar_contrast") * _bump(squared)
    for _ in range(rng.integers(KNOTS + 1)):
        offset = z - np.complex64(dice.turned(rng.uniform(0.3, 1.8)))
        squared = (offset.real**2 + offset.imag**2) / rng.uniform(0.04, 0.15) ** 2
        factor += dice("spiral.knot_contrast") * _bump(squared)
    return factor


def _bump(squared: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * squared.clip(0, 60))
