"""Whether a catalog covers an aperture, judged from its empty regions.

Missing galaxies read as a low κ, but so does a real void. So a region counts as unobserved only if
it is too empty for the rest of the same field. Lengths are in aperture radii, as complex x + iy.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import Delaunay, QhullError

from sbilens.observations.completeness import sky_density

SURROUNDINGS = 3.0

# Limits on -ln of the chance that all objects miss a gap, set on the simulated sky's clustering.
# They are higher for shapes that can be placed in more ways. The second of each pair is for a share
# over `LARGE`: such a gap biases κ most, and only a sparse field has one by chance.
LIMITS = {
    "segment": (13, 8),
    "ring": (10, 8),
    "frame": (15, 13),
    "wedge": (16, 10.5),
    "long wedge": (8, 8),
    "disc": (20, 12.5),
}
LARGE = 0.18

_ANGLES = np.radians(np.arange(0, 360, 2))
_DIRECTIONS = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
_ORDER = np.arange(1000) + 0.5
_DISC = np.sqrt(_ORDER / len(_ORDER)) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * _ORDER)


class _Gap(NamedTuple):
    """An empty `share` of an `area` that holds some `objects`."""

    shape: str
    words: str
    share: float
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
    points = (x.astype(float) + 1j * y) / aperture
    # A little over the average sky at this catalog's own depth caps the density, or else the
    # members of a cluster would make its outskirts look empty.
    density = 1.15 * sky_density(float(np.quantile(i, 0.8))) / 0.8 * aperture**2
    for gap in _gaps(points, aperture, inner_mask):
        occupied = max(1 - gap.share, 1e-3)
        count = min(gap.objects, density * gap.area * max(occupied, 0.25))
        if -count * np.log(occupied) > LIMITS[gap.shape][int(gap.share > LARGE)]:
            return gap.words
    if np.abs(points).min() > 1 and density * np.pi > 12:
        return "no object lies in it"
    return ""


def _gaps(points: np.ndarray, aperture: float, inner_mask: float) -> Iterator[_Gap]:
    """The largest empty region of each shape."""
    # An edge is followed beyond the aperture, where more objects locate it.
    reach = max(1.0, float(np.abs(points).max()))
    edge = float((_DIRECTIONS @ [points.real, points.imag]).max(axis=1).min())
    words = f"the catalog ends {edge * aperture:.0f}″ from its centre"
    area = _area_behind(0.98, reach)  # a catalog may end right at the rim
    share = 1 - _area_behind(edge, reach) / area
    words = words if edge > 0 else "its centre is off the catalog"
    yield _Gap("segment", words, share, len(points), area)

    inside = points[np.abs(points) < 1]
    count = len(inside)
    if not count:
        return
    radius = np.abs(inside).max()
    words = f"the catalog ends {radius * aperture:.0f}″ from its centre"
    yield _Gap("ring", words, 1 - radius**2, count)

    # Filled surroundings show that no frame was cut, and an unobserved wedge runs through them.
    surrounded = len(points) > 3 * count
    angles = np.sort(np.angle(points if surrounded else inside, deg=True))
    wedge = np.diff(angles, append=angles[0] + 360).max()
    words = f"a wedge of {wedge:.0f}° is empty"
    yield _Gap("long wedge" if surrounded else "wedge", words, wedge / 360, count)
    if not surrounded:
        in_box = np.ones(len(_DISC), dtype=bool)
        for part in (np.real, np.imag):
            in_box &= (part(_DISC) >= part(inside).min()) & (part(_DISC) <= part(inside).max())
        size = f"{np.ptp(inside.real) * aperture:.0f}″ by {np.ptp(inside.imag) * aperture:.0f}″"
        yield _Gap("frame", f"the catalog spans only {size} of it", 1 - in_box.mean(), count)

    share = _emptiest_disc(points[np.abs(points) < 1.5], inner_mask / aperture)
    yield _Gap("disc", f"a hole over {share:.0%} of it is empty", share, count)


def _emptiest_disc(points: np.ndarray, inner_mask: float) -> float:
    """The largest share of the aperture in one empty disc, which may reach past the rim.

    The empty discs are the circumcircles of the Delaunay triangles. The inner mask does not count,
    since the user may have emptied it already.
    """
    try:
        a, b, c = points[Delaunay(np.c_[points.real, points.imag]).simplices].T
    except (QhullError, ValueError):  # too few points, or all on a line
        return 0.0
    b, c = b - a, c - a
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = (abs(b) ** 2 * c - abs(c) ** 2 * b) / (2j * (b.conj() * c).imag)
        distance, radius = np.abs(a + offset), np.abs(offset)
        areas = _overlap(distance, radius, 1.0) - _overlap(distance, radius, inner_mask)
    return float(areas[radius < 100].max(initial=0) / (np.pi * (1 - inner_mask**2)))


def _overlap(distance: np.ndarray, radius: np.ndarray, own: float) -> np.ndarray:
    """The areas that discs share with the disc of radius `own` about the origin."""
    if not own:
        return np.zeros_like(distance)
    chord = (distance**2 + own**2 - radius**2) / (2 * np.maximum(distance, 1e-9))
    return _area_behind(-chord, own) + _area_behind(chord - distance, radius)


def _area_behind(edge: Any, radius: Any) -> Any:
    """The area of a disc about the origin on the near side of the line x = `edge`."""
    t = np.clip(edge / radius, -1, 1)
    return radius**2 * (np.pi / 2 + np.arcsin(t) + t * np.sqrt(1 - t**2))
