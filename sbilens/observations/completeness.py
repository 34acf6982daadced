"""Whether a catalog is as deep as the model expects, and has its bands.

Missing galaxies read as a low κ, but so does a real void. So these tests look at the shape of the
counts, never at the number of galaxies, which is the signal.
"""

import numpy as np
from scipy.special import bdtr

# HSC i-band counts, as distributed with LSST DESC's descqa: 18.6 per arcmin² at i < 24.
DENSITY_AT_24 = 18.6 / 3600
COUNT_SLOPE = 0.33

# Each row tests the share of the last `width` magnitudes among the last `window`, and tolerates
# losing some of them. A group adds bright galaxies, so a wide window must tolerate much.
WIDTH, WINDOW, TOLERATED_LOSS = np.array(
    [(0.1, 1.0, 0.2), (0.25, 1.0, 0.2), (0.5, 1.5, 0.2), (0.5, np.inf, 0.8), (1.0, np.inf, 0.8)]
).T


def sky_density(magnitude: float) -> float:
    """Galaxies per arcsec² brighter than an i magnitude, on the average sky."""
    return DENSITY_AT_24 * 10 ** (COUNT_SLOPE * (magnitude - 24))


def is_too_shallow(i: np.ndarray, depth: float) -> bool:
    """Whether the counts stop or turn over before `depth`."""
    if len(i) >= 10 and i.max() < depth - WIDTH.max():
        return True
    return _chance_of_faint_counts(i, depth, TOLERATED_LOSS) < 1e-5


def complete_depth(i: np.ndarray) -> float:
    """The faintest i, in steps of 0.1, down to which the counts show no sign of turning over."""
    depths = np.arange(np.ceil(10 * np.quantile(i, 0.999)), 10 * np.median(i), -1) / 10
    for depth in depths:
        chance = _chance_of_faint_counts(i, depth, TOLERATED_LOSS - 0.1)
        if depth == depths[0] and chance > 0.005:
            return float(depth)
        if chance > 0.1:
            return round(float(depth) - 0.1, 1)  # unlike a sharp cut, a turnover starts unseen
    return round(float(np.median(i)), 1)


def _chance_of_faint_counts(i: np.ndarray, depth: float, loss: np.ndarray) -> float:
    """The least binomial chance, among the tests, of so few faint galaxies."""
    margins = np.sort(depth - i[i < depth].astype(float))
    brighter = 10 ** (-COUNT_SLOPE * WIDTH)
    faint = (1 - loss) * (1 - brighter)
    share = faint / (faint + brighter - 10 ** (-COUNT_SLOPE * WINDOW))
    return float(bdtr(*np.searchsorted(margins, [WIDTH + 1e-4, WINDOW + 1e-4]), share).min())


def is_measured(magnitudes: np.ndarray, i: np.ndarray) -> bool:
    """Whether a band detects most of the brighter half of the galaxies; faint ones may drop out."""
    if len(i) < 3:
        return True
    detected = np.isfinite(magnitudes[i <= np.median(i)])
    return bool(np.isfinite(magnitudes).any() and bdtr(detected.sum(), len(detected), 0.6) > 1e-4)
