"""Tying a model's κ to control fields, by ranks.

Random fields have the natural distribution of κ, so their posteriors, stacked, must add up to it.
On a sky unlike the simulated one they do not. Each κ is then moved to the value that has the same
rank in the natural distribution as it has in the stack.
"""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

# The ranks that are matched, as normal scores. Beyond them, κ is shifted and not stretched.
_RANKS = ndtr(np.array([-2.4, -1.6, -0.8, 0.0, 0.8, 1.5, 2.1, 2.6]))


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


def _quantiles(points: np.ndarray, density: np.ndarray) -> np.ndarray:
    mass = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(points)))
    return np.interp(_RANKS * mass[-1], mass, points)
