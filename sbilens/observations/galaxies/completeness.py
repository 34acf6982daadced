"""Whether a catalog is as deep as the model expects, and has its bands.

Missing galaxies read as a low κ, but so does a real void. So these tests look at the shape of the
counts, never at the number of galaxies, which is the signal.
"""

from typing import Any

import numpy as np
from scipy.special import bdtr

# HSC i-band counts, as distributed with LSST DESC's descqa: 18.6 per arcmin² at i < 24.
DENSITY_AT_24 = 18.6 / 3600
COUNT_SLOPE = 0.33
TYPICAL_COLOUR = {"i": 0.0, "r": 0.45}  # less i

# Each row tests the share of the last `width` magnitudes among the last `window`, and tolerates
# losing some of them. A group adds bright galaxies, so a wide window must tolerate much.
WIDTH, WINDOW, TOLERATED_LOSS = np.array(
    [(0.1, 1.0, 0.2), (0.25, 1.0, 0.2), (0.5, 1.5, 0.2), (0.5, np.inf, 0.8), (1.0, np.inf, 0.8)]
).T
_STEP, _STEPS = 0.05, 31  # the last step holds everything brighter


def sky_density(magnitude: float, band: str = "i") -> float:
    """Galaxies per arcsec² brighter than a magnitude, on the average sky."""
    return DENSITY_AT_24 * 10 ** (COUNT_SLOPE * (magnitude - TYPICAL_COLOUR[band] - 24))


def are_too_shallow(magnitudes: np.ndarray, field: Any, fields: int, depth: float) -> np.ndarray:
    """Whether the counts stop or turn over before `depth`, in each of several fields."""
    counts = _cumulative_counts(magnitudes, field, fields, depth)
    stops = (counts[:, -1] >= 10) & (counts[:, round(WIDTH.max() / _STEP) - 1] == 0)
    return stops | (_chance_of_faint_counts(counts, TOLERATED_LOSS) < 1e-5)


def is_too_shallow(magnitudes: np.ndarray, depth: float) -> bool:
    return bool(are_too_shallow(magnitudes, 0, 1, depth)[0])


def complete_depth(magnitudes: np.ndarray, faintest: float = np.inf) -> float:
    """The faintest magnitude, in steps of 0.1, down to which the counts do not turn over."""
    if not len(magnitudes):
        return 0.0
    median, end = np.quantile(magnitudes, [0.5, 0.999]).astype(float)
    depths = np.arange(
        min(np.ceil(10 * end - 1e-3), 10 * faintest), 10 * min(median, faintest - 2), -1
    )
    for depth in depths / 10:
        counts = _cumulative_counts(magnitudes, 0, 1, depth)
        chance = _chance_of_faint_counts(counts, TOLERATED_LOSS - 0.1)[0]
        if depth == depths[0] / 10 and chance > 0.005:
            return float(depth)
        if chance > 0.1:
            return round(float(depth) - 0.1, 1)  # unlike a sharp cut, a turnover starts unseen
    return round(float(min(median, faintest - 2)), 1)


def _cumulative_counts(magnitudes: np.ndarray, field: Any, fields: int, depth: float) -> np.ndarray:
    """(fields, steps): the galaxies within each number of steps of the depth."""
    steps = np.clip((np.float32(depth - 1e-4) - magnitudes) / np.float32(_STEP), 0, _STEPS - 1)
    cells = (field * _STEPS + steps.astype(np.int64))[magnitudes < np.float32(depth)]
    return np.bincount(cells, minlength=fields * _STEPS).reshape(fields, _STEPS).cumsum(axis=1)


def _chance_of_faint_counts(counts: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """The least binomial chance, among the tests, of so few faint galaxies."""
    brighter = 10 ** (-COUNT_SLOPE * WIDTH)
    faint = (1 - loss) * (1 - brighter)
    share = faint / (faint + brighter - 10 ** (-COUNT_SLOPE * WINDOW))
    last, window = (
        np.minimum(np.round(w / _STEP), _STEPS).astype(int) - 1 for w in (WIDTH, WINDOW)
    )
    return bdtr(counts[:, last], counts[:, window], share).min(axis=1)


def is_measured(detected: Any, bright: Any) -> Any:
    """Whether a band `detected` most of the `bright` galaxies; faint ones may drop out."""
    return (bright < 2) | ((detected > 0) & (bdtr(detected, bright, 0.6) > 1e-4))
