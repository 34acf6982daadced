"""How residuals are weighed: noise, a floor under it, and what the lens light may get wrong.

No smooth model matches a real galaxy to the noise, and a lensed source will gladly take up the
difference. So the difference is treated as correlated noise: patterns of a few percent of the lens
light, such as boxiness, twists and lopsidedness, are marginalised over.
"""

from copy import copy

import numpy as np

from .scene import Ellipse
from .stamps import Stamp

# Harmonic of the isophotes → its prior σ, as a share of the lens light.
HARMONICS = {1: 0.015, 2: 0.04, 3: 0.007, 4: 0.025, 6: 0.01}
ROUGHNESSES = np.geomspace(0.125, 8, 25)  # from a smooth elliptical to a spiral
HIGH_PASS_LEAVES = np.array([0.92, 0.98])  # of white noise's σ, smoothed and by pixel
RADIAL_STEP = 0.55  # in ln r, between independent values of a harmonic
WEAKEST_PATTERN = 0.5  # signal-to-noise squared under which a pattern is not worth its time


class FitLikelihood:
    """A Gaussian likelihood for `target`, (N,), with covariance diag(weight⁻²) + Σ pattern².

    Given a model's `residual`, the patterns are scaled to the galaxy's own roughness. Those that
    are `unscaled` are not.
    """

    def __init__(
        self,
        stamp: Stamp,
        target: np.ndarray,
        weight: np.ndarray,
        patterns: np.ndarray | None = None,
        residual: np.ndarray | None = None,
        unscaled: np.ndarray | None = None,
    ) -> None:
        self.stamp, self.weight, self.roughness = stamp, weight.astype(np.float32), 1.0
        sky = self.weight / np.linalg.norm(self.weight)
        power, modes = np.empty(0), np.empty((0, len(sky)), np.float32)
        if patterns is not None:
            power, modes = _modes(patterns * self.weight, sky)
            if residual is not None:
                found = modes @ (residual * self.weight)
                self.roughness = likeliest_scale(power, found, ROUGHNESSES, 1.0, 0.5)
                power *= self.roughness**2
        if unscaled is not None:
            scaled = modes * np.sqrt(power, dtype=np.float32)[:, None]
            power, modes = _modes(np.vstack([scaled, unscaled * self.weight]), sky)
        self._modes = np.vstack([sky, modes])
        self._shrinking = np.append(1, 1 - (1 + power) ** -0.5).astype(np.float32)
        self.target = self.whiten(target[None].astype(np.float32))[0]

    def whiten(self, images: np.ndarray) -> np.ndarray:
        """(K, N) images in units where the noise is white. The sky level drops out."""
        images = images * self.weight
        images -= (images @ self._modes.T * self._shrinking) @ self._modes
        return images

    def of_residual(self, residual: np.ndarray) -> "FitLikelihood":
        """The same likelihood, for what a model has left: a whitened residual, (N,)."""
        other = copy(self)
        other.target = residual
        return other

    def through(self, stamp: Stamp) -> "FitLikelihood":
        """The same likelihood, for the same pixels under another PSF."""
        other = copy(self)
        other.stamp = stamp
        return other

    def unexplained(self, residual: np.ndarray) -> np.ndarray:
        """From a whitened residual, (N,): what the patterns leave of it, in each pixel's σ."""
        return residual - (self._modes @ residual * self._shrinking) @ self._modes


def _modes(patterns: np.ndarray, sky: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The powers and unit vectors of the principal components of weighted patterns."""
    patterns = patterns - np.outer(patterns @ sky, sky)
    power, mixing = np.linalg.eigh((patterns @ patterns.T).astype(float))
    kept = power > max(WEAKEST_PATTERN, 1e-6 * power[-1])
    return power[kept], (mixing[:, kept] / np.sqrt(power[kept])).T.astype(np.float32) @ patterns


def likeliest_scale(
    power: np.ndarray, found: np.ndarray, scales: np.ndarray, usual: float, log_width: float
) -> float:
    """Of these factors on patterns of this `power`, given how much of each was `found`."""
    variance = 1 + scales[:, None] ** 2 * power
    cost = np.sum(found**2 / variance + np.log(variance), axis=1)
    return float(scales[np.argmin(cost + (np.log(scales / usual) / log_width) ** 2)])


def light_patterns(stamp: Stamp, light: np.ndarray, shape: Ellipse) -> np.ndarray:
    """(K, N): one σ of each way in which a galaxy departs from `light`, (N,), of that `shape`."""
    (center_x, center_y), (e1, e2) = np.array(shape, np.float32)
    dx, dy = stamp.x - center_x, stamp.y - center_y
    z = ((1 - e1) * dx - e2 * dy) + 1j * ((1 + e1) * dy - e2 * dx)
    radius = np.abs(z) + np.float32(1e-6)
    turn = z / radius
    waves = np.empty((len(HARMONICS), 2, len(z)), np.float32)
    phase = np.ones_like(turn)
    for order in range(1, max(HARMONICS) + 1):
        phase = phase * turn
        if order in HARMONICS:
            waves[list(HARMONICS).index(order)] = phase.real, phase.imag
    waves *= np.array(list(HARMONICS.values()), np.float32)[:, None, None]
    steps = np.log(radius / np.float32(1.5 * stamp.resolution)) / np.float32(RADIAL_STEP)
    knots = np.arange(int(steps[stamp.weight > 0].max()) + 2, dtype=np.float32)
    rings = np.exp(-np.minimum((steps - knots[:, None]) ** 2, 20)) * light
    return (rings[:, None] * waves.reshape(-1, len(z))).reshape(-1, len(z))


def noise_scale(stamp: Stamp, normalised: np.ndarray) -> float:
    """How much larger the noise is than stated, on the scale of the PSF, from a residual in σ.

    Correlated and mis-scaled noise both show in it. Arcs and neighbours lift the upper quantiles
    only, so the lower ones are used. A small stamp holds few PSFs, so the pixels' own scatter is
    taken where that is larger.
    """
    used = stamp.weight > 0
    detail = (normalised - stamp.smooth(normalised, 4.0)) * used
    low, middle = np.percentile([stamp.significance(detail)[used], detail[used]], [15.87, 50], 1)
    return max(float(np.max((middle - low) / HIGH_PASS_LEAVES)), 1e-3)
