"""Whether the lensed images are points, as a quasar's are."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from sbilens.observations.exposures.band import Band

from ..likelihood import FitLikelihood
from ..priors import clump
from ..scene import FitScene
from ..solver import Solution
from ..stamps import Stamp, cut_stamp, inverse
from ..weights import Picture

UNRESOLVED = 0.85  # major-axis σ, in resolutions
LARGEST_POINT = 0.15  # arcsec: in poor seeing, most compact galaxies are unresolved too
WINDOW = 4.5  # radius in resolutions


def image_sizes(picture: Picture, arcs: np.ndarray, residual: np.ndarray) -> tuple[float, float]:
    """Measure the two brightest peaks of the lensed light, from the `arcs` and `residual`, (N,).

    Returns the fainter one's signal-to-noise if both are unresolved, else zero, and the larger
    one's major-axis σ in resolutions.
    """
    stamp = picture.stamp
    lensed = (arcs + residual) * (stamp.weight > 0)
    weight = replace(picture, others=stamp.smooth(lensed)).weight()
    band = Band(
        lensed.reshape(stamp.shape),
        inverse(weight).reshape(stamp.shape),
        stamp.blur.psf,
        stamp.matrix,
        tuple(stamp.middle),
    )
    # Sharp, and on the model's arcs: neither a neighbour nor the middle of a long arc.
    sharp = stamp.significance((lensed - stamp.smooth(lensed, 2.0)) * picture.weight())
    sharp = np.where(stamp.smooth(arcs) > 0.3 * stamp.smooth(lensed), sharp, 0)
    side = 2 * int(2 * stamp.resolution / stamp.pixel + 1) + 1
    peaks = sharp * (sharp == maximum_filter(sharp.reshape(stamp.shape), side).ravel())
    places = [np.array([stamp.x[i], stamp.y[i]], float) for i in np.argsort(-peaks)[:2]]
    signals, sizes = zip(*(_measure(band, place, stamp) for place in places), strict=True)
    unresolved = max(sizes) < min(UNRESOLVED, LARGEST_POINT / stamp.resolution)
    return min(signals) * unresolved, max(sizes)


def _measure(band: Band, place: np.ndarray, whole: Stamp) -> tuple[float, float]:
    """A peak's signal-to-noise and size, from a core and a host on a sloping background."""
    resolution, pixel = whole.resolution, whole.pixel
    radius = max(WINDOW * resolution, 5 * pixel)
    stamp = cut_stamp(band, place, radius, max_side=64)
    if stamp is None:
        return 0.0, WINDOW
    core, host = (
        replace(clump("neighbour", place, size, resolution, pixel / 2), ladder=np.ones(1))
        for size in (0.5 * resolution, 2.5 * resolution)
    )
    slopes = np.array([stamp.x - place[0], stamp.y - place[1]], np.float32) / np.float32(radius)
    likelihood = FitLikelihood(stamp, stamp.data, stamp.weight, slopes * np.abs(stamp.data).mean())
    solution = Solution(FitScene((core, host)), [likelihood]).refined(8, 0.3)
    fitted = solution.bands[0]
    heights = (fitted.amplitudes + 1e-12) * (fitted.images.max(axis=1) + 1e-12)
    brighter = heights.argmax()
    light = solution.scene.lights[brighter]
    e = np.hypot(*light.ellipse.ellipticity)
    major = light.size * np.sqrt((1 + e) / (1 - e))
    signal = fitted.amplitudes[brighter] * np.linalg.norm(fitted.columns[brighter])
    return float(signal), float(major / resolution)
