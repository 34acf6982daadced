"""Whether a catalog is as deep and as wide as the model expects.

Missing galaxies read as a low κ, but so does a real void. So these tests look at the shape of the
counts and at empty regions, never at the number of galaxies, which is the signal.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtr

# HSC i-band counts, as distributed with LSST DESC's descqa: 18.6 per arcmin² at i < 24.
DENSITY_AT_24 = 18.6 / 3600
COUNT_SLOPE = 0.33

MAGNITUDE_WINDOW = 2.0
FAINT_BINS = np.array([0.1, 0.25, 0.5, 1.0])
LEAST_COMPLETENESS = 0.8
SURROUNDINGS = 3.0  # in aperture radii

_DIRECTIONS = np.exp(2j * np.pi * np.arange(72) / 72)
_ORDER = np.arange(1000) + 0.5
_DISC = np.sqrt(_ORDER / len(_ORDER)) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * _ORDER)


def sky_density(magnitude: float) -> float:
    """Galaxies per arcsec² brighter than an i magnitude, on the average sky."""
    return DENSITY_AT_24 * 10 ** (COUNT_SLOPE * (magnitude - 24))


def is_too_shallow(i: np.ndarray, depth: float) -> bool:
    """Whether the counts stop or turn over before `depth`."""
    if len(i) >= 10 and i.max() < depth - FAINT_BINS[-1]:
        return True
    return _chance_of_faint_counts(i, depth, LEAST_COMPLETENESS) < 1e-5


def complete_depth(i: np.ndarray) -> float:
    """The faintest i, in steps of 0.1, down to which the counts show no sign of turning over."""
    depths = np.arange(np.ceil(10 * np.quantile(i, 0.999)), 10 * np.median(i), -1) / 10
    for depth in depths:
        # A large catalog shows even the slightest change of slope, hence the second test.
        if _chance_of_faint_counts(i, depth, 0.95) > 0.1 or (
            _chance_of_faint_counts(i, depth, 0.85) > 0.99
        ):
            return float(depth)
    return round(float(np.median(i)), 1)


def _chance_of_faint_counts(i: np.ndarray, depth: float, completeness: float) -> float:
    """The least binomial chance, over the faint bins, of so small a share of the window."""
    below = depth - i[(i < depth) & (i > depth - MAGNITUDE_WINDOW)]
    brighter = 10 ** (-COUNT_SLOPE * FAINT_BINS)
    faint = completeness * (1 - brighter)
    share = faint / (faint + brighter - 10 ** (-COUNT_SLOPE * MAGNITUDE_WINDOW))
    return float(bdtr((below[:, None] <= FAINT_BINS).sum(axis=0), len(below), share).min())


def is_measured(magnitudes: np.ndarray, i: np.ndarray) -> bool:
    """Whether a band detects most of the brighter half of the galaxies; faint ones may drop out."""
    if not len(i):
        return True
    detected = np.isfinite(magnitudes[i <= np.median(i)])
    return bool(bdtr(detected.sum(), len(detected), 0.6) > 1e-3)


def coverage_gap(
    x: np.ndarray, y: np.ndarray, i: np.ndarray, aperture: float, inner_mask: float
) -> str:
    """Words for a part of the aperture too empty to have been observed, or "".

    `x` and `y` are in arcsec, for all objects within `SURROUNDINGS` radii. A region is too empty
    when -ln of the chance that all objects miss it passes a limit, which is higher for shapes
    that can be placed in more ways.
    """
    if not len(x):
        return "no object lies in or near it"
    points = (x + 1j * y) / aperture
    inside = points[np.abs(points) < 1]
    # The average sky at this catalog's own depth caps the density, or else the members of a
    # cluster would make its outskirts look empty. Per squared aperture radius.
    density = 2 * sky_density(float(np.median(i))) * aperture**2

    def surprise(count: int, occupied: float, whole: float) -> float:
        occupied = max(occupied, 1e-3)
        return min(count, density * max(occupied, whole / 4)) * np.log(whole / occupied)

    reach = max(1.0, float(np.abs(points).max()))
    edge = float((points[:, None] * _DIRECTIONS).real.max(axis=0).min())
    if surprise(len(points), _area_behind(edge, reach), _area_behind(1, reach)) > 15:
        if edge <= 0:
            return "its centre is at or beyond the catalog's edge"
        return f"the catalog ends {edge * aperture:.0f}″ from its centre"
    if not len(inside):
        return "no object lies in it" if density * np.pi > 12 else ""
    for words, share, limit in _empty_regions(inside, aperture, inner_mask):
        if surprise(len(inside), np.pi * (1 - share), np.pi) > limit:
            return words
    return ""


def _area_behind(edge: float, radius: float) -> float:
    """The area of a disc about the origin on the near side of the line x = `edge`."""
    t = np.clip(edge / radius, -1, 1)
    return float(radius**2 * (np.pi / 2 + np.arcsin(t) + t * np.sqrt(1 - t**2)))


def _empty_regions(
    points: np.ndarray, aperture: float, inner_mask: float
) -> list[tuple[str, float, float]]:
    """The largest empty ring, frame, wedge and hole in the unit disc: words, share and limit."""
    reach = np.abs(points).max()
    in_box = np.ones(len(_DISC), dtype=bool)
    for part in (np.real, np.imag):
        in_box &= (part(_DISC) >= part(points).min()) & (part(_DISC) <= part(points).max())
    angles = np.sort(np.angle(points))
    wedge = np.diff(angles, append=angles[0] + 2 * np.pi).max()
    clearance, _ = KDTree(np.c_[points.real, points.imag]).query(np.c_[_DISC.real, _DISC.imag])
    clearance = np.minimum(clearance, 1 - np.abs(_DISC))
    if inner_mask:  # the user may have emptied it already
        clearance = np.minimum(clearance, np.abs(_DISC) - inner_mask / aperture)
    hole = max(0.0, clearance.max())
    width, height = np.ptp(points.real) * aperture, np.ptp(points.imag) * aperture
    return [
        (f"the catalog ends {reach * aperture:.0f}″ from its centre", 1 - reach**2, 11),
        (f"the catalog spans only {width:.0f}″ by {height:.0f}″ of it", 1 - in_box.mean(), 19),
        (f"a wedge of {np.degrees(wedge):.0f}° is empty", wedge / (2 * np.pi), 15),
        (f"it has an empty hole {2 * hole * aperture:.0f}″ across", hole**2, 20),
    ]
