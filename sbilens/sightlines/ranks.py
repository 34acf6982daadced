"""Tying a model's κ to control fields, by ranks.

Random fields have the natural distribution of κ, so their posteriors, stacked, must add up to it.
On a sky unlike the simulated one they do not. Each κ is then moved to the value that has the same
rank in the natural distribution as it has in the stack.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from sbilens.data.description import SharedError

# The ranks that are matched, as normal scores. Beyond them, κ is shifted and not stretched.
_RANKS = ndtr(np.array([-2.4, -1.6, -0.8, 0.0, 0.8, 1.5, 2.1, 2.6]))
_COMPARED = (np.arange(2000) + 0.5) / 2000

ERRORS = {
    "controls": SharedError(from_controls=True),
    "amplitude of controls": SharedError(kind="scale", from_controls=True),
    "amplitude": SharedError(kind="scale"),
    "sky": SharedError(),
    "surroundings": SharedError(kind="scale"),
    "satellites": SharedError(kind="scale"),
    "lens masses": SharedError(),
}


class SkyErrors(NamedTuple):
    """How far a posterior mean is off, from one sky to another.

    Without controls that is `sky` times κ's scale, and `free_amplitude` times the mean's excess
    over the prior's. With controls, `amplitude` times that excess is left.
    """

    sky: float
    free_amplitude: float
    amplitude: float

    def untied(self, excess: np.ndarray, scale: np.ndarray | float) -> dict[str, np.ndarray]:
        return {"sky": self.sky * scale + 0 * excess, "amplitude": self.free_amplitude * excess}

    def tied(
        self, excess: np.ndarray, spread: np.ndarray | float, fields: np.ndarray
    ) -> dict[str, np.ndarray]:
        """With the errors on the mean and the `spread` of so many independent control `fields`."""
        return {
            "controls": spread / np.sqrt(fields) + 0 * excess,
            "amplitude of controls": excess / np.sqrt(2 * fields),
            "amplitude": self.amplitude * excess,
        }


@dataclass(frozen=True)
class Tie:
    """The controls' `stacked` posteriors and their `natural` prior, as densities at `points`.

    `origins` are the points' `same_rank`, and `spread` is the scatter of the tied controls' means.
    """

    points: np.ndarray
    stacked: np.ndarray
    natural: np.ndarray
    origins: np.ndarray
    spread: float

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        kappa: np.ndarray,
        densities: np.ndarray,
        natural: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> "Tie":
        """From the controls' (N, G) densities at even (G,) points, at which κ is `kappa`."""
        stacked = np.average(densities.astype(float), axis=0, weights=weights)
        origins = same_rank(points, stacked, natural)
        means = densities @ np.interp(points, origins, kappa) / (densities.sum(axis=1) + 1e-30)
        return cls(points, stacked, natural, origins, float(means.std()))

    def compared(self) -> np.ndarray:
        """Evenly ranked points of the stack, and of the prior."""
        return np.array(
            [_quantiles(self.points, p, _COMPARED) for p in (self.stacked, self.natural)]
        )


def same_rank(points: np.ndarray, stacked: np.ndarray, natural: np.ndarray) -> np.ndarray:
    """For each of the rising `points`, the value whose rank in the stack is its natural rank.

    `stacked` and `natural` are densities at those points. The result is smooth, and rises.
    """
    origins, targets = _quantiles(points, stacked), _quantiles(points, natural)
    steps = np.array(
        [0.25 * np.ptp(targets), 0.5 * np.ptp(targets), np.ptp(points) + np.ptp(targets)]
    )
    origins, targets = (
        np.concatenate([knots[0] - steps[::-1], knots, knots[-1] + steps])
        for knots in (origins, targets)
    )
    return PchipInterpolator(targets, origins)(points)


def _quantiles(points: np.ndarray, density: np.ndarray, ranks: np.ndarray = _RANKS) -> np.ndarray:
    mass = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(points)))
    return np.interp(ranks * mass[-1], mass, points)
