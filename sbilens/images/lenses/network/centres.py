"""Where in a cutout the lens galaxy may be."""

import numpy as np
from scipy import ndimage

from sbilens.observations.exposures.band import Band

SEARCH_RADIUS = 1.35  # arcsec
MAX_PEAKS = 4
MIN_SEPARATION = 0.25  # arcsec


def candidate_centres(frame: Band) -> np.ndarray:
    """(K, 2) arcsec: the brightest peaks near the object's position, and that position itself.

    An arc can outshine its lens, so the network chooses among them. `frame` is binned.
    """
    reach = int(SEARCH_RADIUS / frame.pixel_scale) + 4
    low = np.maximum(np.round(frame.origin).astype(int) - reach, 0)
    window = np.s_[low[1] : low[1] + 2 * reach + 1, low[0] : low[0] + 2 * reach + 1]
    good = frame.good[window]
    width = max(0.09 / frame.pixel_scale, 0.7)
    weight = ndimage.gaussian_filter(good.astype(np.float32), width)
    smooth = ndimage.gaussian_filter(frame.image[window] * good, width) / np.maximum(weight, 1e-3)
    peaks = (smooth == ndimage.maximum_filter(smooth, 3)) & (weight > 1e-3)
    rows, columns = np.nonzero(peaks[1:-1, 1:-1])
    rows, columns = rows + 1, columns + 1
    heights = smooth[rows, columns]
    places = np.stack(
        [
            columns + _vertex(smooth[rows, columns - 1], heights, smooth[rows, columns + 1]),
            rows + _vertex(smooth[rows - 1, columns], heights, smooth[rows + 1, columns]),
        ],
        axis=1,
    )
    places = (places + low - frame.origin)[np.argsort(-heights)] @ frame.matrix.T
    places = places[np.hypot(*places.T) < SEARCH_RADIUS][:MAX_PEAKS]
    if not (np.hypot(*places.T) < MIN_SEPARATION).any():
        places = np.vstack([places, np.zeros(2)])
    return places


def _vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The top of a parabola through three samples, in steps from the middle one."""
    curvature = 2 * peak - before - after
    return (after - before) / (2 * np.where(curvature > 0, curvature, np.inf))
