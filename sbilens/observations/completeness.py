"""Whether a catalog is as deep and as wide as the model expects.

Missing galaxies read as a low κ, but so does a real void. So these tests look at the shape of the
counts and at empty regions, never at the number of galaxies, which is the signal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtr

# HSC i-band counts, as distributed with LSST DESC's descqa: 18.6 per arcmin² at i < 24.
DENSITY_AT_24 = 18.6 / 3600
COUNT_SLOPE = 0.33

# Each row tests the share of the last `width` magnitudes among the last `window`, and tolerates
# losing some of them. A group adds bright galaxies, so a wide window must tolerate much.
WIDTH, WINDOW, TOLERATED_LOSS = np.array(
    [(0.1, 1.0, 0.2), (0.25, 1.0, 0.2), (0.5, 1.5, 0.2), (0.5, np.inf, 0.8), (1.0, np.inf, 0.8)]
).T
SURROUNDINGS = 3.0  # in aperture radii

_DIRECTIONS = np.exp(2j * np.pi * np.arange(72) / 72)
_ORDER = np.arange(1000) + 0.5
_DISC = np.sqrt(_ORDER / len(_ORDER)) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * _ORDER)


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


class _Gap(NamedTuple):
    """An empty `share` of an `area` (in squared aperture radii) that holds some `objects`.

    It is too empty when -ln of the chance that all of them miss it passes `limit`, which is higher
    for shapes that can be placed in more ways.
    """

    words: str
    share: float
    limit: float
    objects: int
    area: float = np.pi


def coverage_gap(
    x: np.ndarray, y: np.ndarray, i: np.ndarray, aperture: float, inner_mask: float
) -> str:
    """Words for a part of the aperture too empty to have been observed, or "".

    `x` and `y` are in arcsec, for all objects within `SURROUNDINGS` radii.
    """
    if not len(x):
        return "no object lies in or near it"
    points = (x + 1j * y) / aperture
    # The average sky at this catalog's own depth caps the density, or else the members of a
    # cluster would make its outskirts look empty.
    density = 2.4 * sky_density(float(np.median(i))) * aperture**2
    for gap in _gaps(points, aperture, inner_mask):
        occupied = max(1 - gap.share, 1e-3)
        count = min(gap.objects, density * gap.area * max(occupied, 0.25))
        if -count * np.log(occupied) > gap.limit:
            return gap.words
    if np.abs(points).min() > 1 and density * np.pi > 12:
        return "no object lies in it"
    return ""


def _gaps(points: np.ndarray, aperture: float, inner_mask: float) -> Iterator[_Gap]:
    """The largest empty segment, ring, frame, wedge and hole of the unit disc."""
    # An edge is followed beyond the aperture, where more objects locate it.
    reach = max(1.0, float(np.abs(points).max()))
    edge = float((points[:, None] * _DIRECTIONS).real.max(axis=0).min())
    words = f"the catalog ends {edge * aperture:.0f}″ from its centre"
    area = _area_behind(1, reach)
    share = 1 - _area_behind(edge, reach) / area
    yield _Gap(words if edge > 0 else "its centre is off the catalog", share, 13, len(points), area)

    inside = points[np.abs(points) < 1]
    count = len(inside)
    if not count:
        return
    radius = np.abs(inside).max()
    yield _Gap(
        f"the catalog ends {radius * aperture:.0f}″ from its centre", 1 - radius**2, 10, count
    )

    in_box = np.ones(len(_DISC), dtype=bool)
    for part in (np.real, np.imag):
        in_box &= (part(_DISC) >= part(inside).min()) & (part(_DISC) <= part(inside).max())
    size = f"{np.ptp(inside.real) * aperture:.0f}″ by {np.ptp(inside.imag) * aperture:.0f}″"
    yield _Gap(f"the catalog spans only {size} of it", 1 - in_box.mean(), 15, count)

    # A wedge that stays empty through well-filled surroundings needs less evidence from within.
    wedges = [(inside, 16), (points, 8)] if len(points) > 3 * count else [(inside, 16)]
    for chosen, limit in wedges:
        angles = np.sort(np.angle(chosen, deg=True))
        wedge = np.diff(angles, append=angles[0] + 360).max()
        yield _Gap(f"a wedge of {wedge:.0f}° is empty", wedge / 360, limit, count)

    clearance, _ = KDTree(np.c_[inside.real, inside.imag]).query(np.c_[_DISC.real, _DISC.imag])
    clearance = np.minimum(clearance, 1 - np.abs(_DISC))
    if inner_mask:  # the user may have emptied it already
        clearance = np.minimum(clearance, np.abs(_DISC) - inner_mask / aperture)
    hole = max(0.0, clearance.max())
    yield _Gap(f"it has an empty hole {2 * hole * aperture:.0f}″ across", hole**2, 20, count)


def _area_behind(edge: float, radius: float) -> float:
    """The area of a disc about the origin on the near side of the line x = `edge`."""
    t = np.clip(edge / radius, -1, 1)
    return float(radius**2 * (np.pi / 2 + np.arcsin(t) + t * np.sqrt(1 - t**2)))
