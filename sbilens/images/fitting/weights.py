"""The weight of each pixel, given a model so far."""

from dataclasses import dataclass

import numpy as np

from .likelihood import noise_scale
from .solver import BandSolution
from .stamps import Stamp

LIGHT_FLOOR = 0.01  # no pixel of the lens light is modelled better than this
CORE_FLOOR = 0.15  # nor its sharp part, which depends on the PSF's details
ARC_FLOOR, FINE_ARC_FLOOR = 0.04, 0.005
POINT_FLOORS = np.geomspace(0.015, 0.4, 12, dtype=np.float32)  # the residual chooses among them


@dataclass(frozen=True)
class Picture:
    """One band's model, (N,) each, with its noise as the residual shows it.

    `glare` is the points' light, spread over the PSF's rings, and `point_floor` its share that the
    PSF's errors leave in the residual.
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
        glare, point_floor = points, 0.0
        if points.any():
            glare = np.sqrt(stamp.smooth(np.square(points), 0.7))
            point_floor = _point_floor(residual * stamp.weight, glare * stamp.weight)
        floor = np.float32(2 * LIGHT_FLOOR) * (light + others) + point_floor * glare
        scale = noise_scale(stamp, residual * _floored(stamp, 1.0, floor))
        return cls(stamp, light, others, residual, scale, glare, point_floor)

    def weight(self, residual_floor: float = 0.0) -> np.ndarray:
        """1/σ with the floors. `residual_floor` is the share of a misfit that counts as noise."""
        stamp = self.stamp
        floor = np.square(LIGHT_FLOOR * self.light) + np.square(self.point_floor * self.glare)
        floor += np.square((FINE_ARC_FLOOR if stamp.fine else ARC_FLOOR) * self.others)
        floor += np.square(CORE_FLOOR * (self.light - stamp.smooth(self.light)))
        if residual_floor:
            floor += np.square(residual_floor * stamp.smooth(self.residual))
        return _floored(stamp, self.noise_scale, np.sqrt(floor))

    def weight_without_excess(self) -> np.ndarray:
        """1/σ that all but ignores whatever stands above the model, and discounts dust."""
        weight = self.weight()
        significance = self.stamp.significance(self.residual * weight)
        return weight / np.sqrt(1 + np.square(significance / np.where(significance > 0, 2.5, 8)))


def _point_floor(residual: np.ndarray, glare: np.ndarray) -> float:
    """The likeliest under a Student's t of four degrees, from (N,) values in σ."""
    bright = glare > 10
    variance = 1 + np.square(POINT_FLOORS[:, None] * glare[bright])
    cost = np.log(variance) + 5 * np.log1p(np.square(residual[bright]) / variance / 3)
    return float(POINT_FLOORS[cost.sum(axis=1).argmin()])


def first_weight(stamp: Stamp) -> np.ndarray:
    """1/σ before there is any model: no pixel is known to better than a tenth."""
    return _floored(stamp, 1.0, 0.1 * stamp.smooth(stamp.data))


def _floored(stamp: Stamp, scale: float, floor: np.ndarray) -> np.ndarray:
    return stamp.weight / np.sqrt(scale**2 + np.square(floor * stamp.weight))
