"""The weight of each pixel, given a model so far."""

from dataclasses import dataclass

import numpy as np

from .likelihood import noise_scale
from .solver import BandSolution
from .stamps import Stamp

LIGHT_FLOOR, FINE_LIGHT_FLOOR = (
    0.01,
    0.004,
)  # no pixel of the lens light is modelled better than this
CORE_FLOOR = 0.15  # nor its sharp part, which depends on the PSF's details
ARC_FLOOR, FINE_ARC_FLOOR = 0.04, 0.005
# The residual chooses among these shares of a point's light, and of its light with higher wings.
POINT_FLOORS = np.geomspace(0.012, 0.25, 7, dtype=np.float32)
WING_FLOORS, WING_POWER = np.geomspace(0.002, 0.1, 8, dtype=np.float32), 0.6


@dataclass(frozen=True)
class Picture:
    """One band's model, (N,) each, with its noise as the residual shows it.

    `glare` is the σ that errors in the PSF leave around points, and `point_floor` its share of
    their peaks.
    """

    stamp: Stamp
    light: np.ndarray
    others: np.ndarray
    residual: np.ndarray
    noise_scale: float
    glare: np.ndarray
    point_floor: float

    @classmethod
    def of(cls, band: BandSolution) -> "Picture":
        stamp, weight = band.likelihood.stamp, np.square(band.likelihood.weight)
        light, others = band.image("lens"), band.image("source", "neighbour")
        points = band.image("point")
        residual = stamp.data - light - others - points
        residual = (residual - residual @ weight / weight.sum()) * (stamp.weight > 0)
        glare, point_floor = _glare(band) if points.any() else (points, 0.0)
        floor = np.float32(2 * LIGHT_FLOOR) * (light + others) + glare
        scale = noise_scale(stamp, residual * _floored(stamp, 1.0, floor))
        return cls(stamp, light, others, residual, scale, glare, point_floor)

    def weight(self, residual_floor: float = 0.0) -> np.ndarray:
        """1/σ with the floors. `residual_floor` is the share of a misfit that counts as noise."""
        stamp = self.stamp
        floor = np.square((FINE_LIGHT_FLOOR if stamp.fine else LIGHT_FLOOR) * self.light)
        floor += np.square(self.glare)
        floor += np.square((FINE_ARC_FLOOR if stamp.fine else ARC_FLOOR) * self.others)
        floor += np.square(CORE_FLOOR * (self.light - stamp.smooth(self.light)))
        if residual_floor:
            # A point that is too faint must not excuse itself.
            clear = 1 / (1 + np.square(self.glare * stamp.weight))
            floor += np.square(residual_floor * stamp.smooth(self.residual) * clear)
        return _floored(stamp, self.noise_scale, np.sqrt(floor))

    def weight_without_excess(self) -> np.ndarray:
        """1/σ that all but ignores whatever stands above the model, and discounts dust."""
        weight = self.weight()
        significance = self.stamp.significance(self.residual * weight)
        return weight / np.sqrt(1 + np.square(significance / np.where(significance > 0, 2.5, 8)))


def _glare(band: BandSolution) -> tuple[np.ndarray, float]:
    """The likeliest under a Student's t, for what the likelihood's patterns leave.

    Wings are known far less well than a core, and would otherwise set a point's flux.
    """
    likelihood, stamp = band.likelihood, band.likelihood.stamp
    rows = band.drawing.scene.selects("point")
    spread = stamp.smooth(np.square(band.images[rows]), 0.7)
    peaks = spread.max(axis=1, keepdims=True) + np.float32(1e-12)
    heights = np.square(band.amplitudes[rows], dtype=np.float32) * peaks[:, 0]
    core, wings = heights @ (spread / peaks), heights @ (spread / peaks) ** WING_POWER
    near = (wings * np.square(stamp.weight) > 30**2) & (likelihood.weight > 0)
    left = np.square(likelihood.unexplained(band.residual)[near] / likelihood.weight[near])
    variance = np.square(POINT_FLOORS[:, None, None]) * core[near] + stamp.weight[near] ** -2
    variance = variance + np.square(WING_FLOORS[:, None]) * wings[near]
    cost = (np.log(variance) + 5 * np.log1p(left / variance / 3)).sum(axis=2)
    first, second = np.unravel_index(cost.argmin(), cost.shape)
    own, outer = POINT_FLOORS[first], WING_FLOORS[second]
    return np.sqrt(own**2 * core + outer**2 * wings), float(np.hypot(own, outer))


def first_weight(stamp: Stamp) -> np.ndarray:
    """1/σ before there is any model: no pixel is known to better than a tenth."""
    return _floored(stamp, 1.0, 0.1 * stamp.smooth(stamp.data))


def _floored(stamp: Stamp, scale: float, floor: np.ndarray) -> np.ndarray:
    return stamp.weight / np.sqrt(scale**2 + np.square(floor * stamp.weight))
