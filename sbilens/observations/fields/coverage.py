"""Which parts of an aperture a catalog misses, judged from its empty regions.

Missing galaxies read as a low κ, but so does a real void. So a region counts as unobserved only if
it is too empty for the rest of the same field. Lengths are in aperture radii.
"""
# mypy: allow-untyped-defs

import math

import numba
import numpy as np

from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies.zones import Members

GAPS = ("", "an edge", "a round edge", "a frame", "an empty wedge", "an empty strip", "a hole")
EDGE, RING, FRAME, WEDGE, STRIP, HOLE = 1.0, 2.0, 3.0, 4.0, 5.0, 6.0

# Limits on -ln of the chance that all objects miss a gap, set on the simulated sky's clustering.
# They are higher for shapes that can be placed in more ways. The second of each pair is for a share
# over `LARGE`: such a gap biases κ most, and only a sparse field has one by chance.
EDGE_LIMITS, RING_LIMITS, FRAME_LIMITS = (13.0, 9.5), (10.0, 9.5), (15.0, 13.0)
WEDGE_LIMITS, LONG_WEDGE_LIMITS, HOLE_LIMITS = (16.0, 10.5), (8.0, 8.0), (20.0, 12.5)
STRIP_LIMIT = 11.5  # plus ln of the number of objects
LARGE = 0.18
LEAST_MISSING = 5.0  # objects that a gap must take from the aperture, beyond those of larger gaps
RIM_OBJECTS = 2.0
LANES, GRID = 256, 40

_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")
_COS, _SIN = (f(np.radians(np.arange(360))).astype(np.float32) for f in (np.cos, np.sin))


def find_gaps(view: Members, rings: Rings, density: float) -> tuple[np.ndarray, np.ndarray]:
    """Each field's largest gap, as an index of GAPS, and (N, R) the observed shares of its rings.

    `view` has the objects in and around the apertures. `density` is the average sky's, per
    arcsec², at the catalog's depth.
    """
    count, aperture = len(view.offsets) - 1, rings.edges[-1]
    x, y = (np.asarray(part / aperture, np.float32) for part in (view.x, view.y))
    px, py = rings.probes / aperture
    probes = np.array([px, py, np.arctan2(py, px), rings.weights], np.float32)
    gaps, seen = np.zeros(count, np.int64), np.ones((count, len(px)), bool)
    # A little over the average sky caps the density, or else the members of a cluster would make
    # its outskirts look empty.
    cap, mask = 1.15 * density * aperture**2, rings.edges[0] / aperture
    inside = np.flatnonzero(x * x + y * y < 1)
    inner = np.searchsorted(inside, view.offsets), x[inside], y[inside]
    lanes = np.empty(len(x), np.int32), np.zeros(LANES + 2, bool)
    work = np.empty((2 * GRID**2, 6)), np.empty(GRID**2, bool), lanes
    _find(view.offsets, x, y, np.arctan2(y, x), inner, cap, mask, probes, work, gaps, seen)
    # A gap is drawn to the nearest objects, which lie a little beyond its true rim. Those
    # around the aperture locate it better.
    hidden = 1 - rings.means(seen)
    share = rings.overall(hidden)
    objects = np.sqrt(np.diff(inner[0]) * np.diff(view.offsets))
    overstated = RIM_OBJECTS * (1 - share) / np.maximum(objects * share, 1e-9)
    return gaps, 1 - hidden * (1 - np.minimum(overstated, 0.5))[:, None]


@_compiled
def _find(offsets, all_x, all_y, angles, inner, cap, mask, probes, work, gaps, seen):
    """`found` lists the regions that are too empty: a size, a shape and four numbers each."""
    found, marks, lanes = work
    for field in range(len(gaps)):
        start, stop = offsets[field], offsets[field + 1]
        first, last = inner[0][field], inner[0][field + 1]
        x, y = all_x[start:stop], all_y[start:stop]
        ax, ay = inner[1][first:last], inner[2][first:last]
        if len(x) == 0 or (len(ax) == 0 and cap * math.pi > 12):
            gaps[field] = EDGE
            for k in range(seen.shape[1]):
                seen[field, k] = False
            continue
        reach = max(1.0, _farthest(x, y))
        # Surroundings lengthen a strip or a wedge, but prove nothing unless they are filled.
        filled = len(x) > 0.75 * len(ax) * reach**2
        surrounded = filled and reach > 1.7
        n = _edges(x, y, reach, cap, found)
        n = _ring_and_frame(ax, ay, surrounded or n > 0, cap, found, n)
        n = _wedge(x, y, angles[start:stop], len(ax), surrounded, cap, marks, found, n)
        n = _holes(x, y, len(ax), reach, cap, mask, marks, found, n)
        if not filled:
            x, y, reach = ax, ay, 1.0
        n = _strips(x, y, reach, cap, lanes, found, n)
        gaps[field] = _hide(found, n, len(ax), probes, seen[field])


@_compiled
def _hide(found, n, objects, probes, seen):
    """Largest first. Most regions are one gap again, and all together would overstate it."""
    largest, left = 0.0, 1.0
    for _ in range(n):
        best = 0
        for row in range(n):
            best = row if found[row, 0] > found[best, 0] else best
        found[best, 0] = -1
        shape, a, b, c, d = found[best, 1:]
        for accepted in (False, True):
            share = 0.0
            for k in range(len(seen)):
                x, y = probes[0, k], probes[1, k]
                if shape in (HOLE, RING):
                    within = ((x - a) ** 2 + (y - b) ** 2 < c * c) == (shape == HOLE)
                elif shape == FRAME:
                    within = x < a or x > b or y < c or y > d
                elif shape == WEDGE:
                    within = (a - probes[2, k]) % (2 * math.pi) < b
                else:
                    within = c < x * a + y * b < d
                share += probes[3, k] * (within and seen[k])
                seen[k] &= not (within and accepted)
            if accepted:
                largest, left = largest or shape, left - share
            elif share * (objects + 1) < LEAST_MISSING * max(left - share, 0.01):
                break
    return largest


@_compiled
def _note(found, n, size, shape, a, b, c, d):
    if n == len(found):
        return n
    for column, value in enumerate((size, shape, a, b, c, d)):
        found[n, column] = value
    return n + 1


@_compiled
def _too_empty(share, objects, area, cap, limits):
    """Whether `objects` spread over an `area` would have missed a `share` of it too seldom."""
    occupied = max(1 - share, 1e-3)
    count = min(objects, cap * area * max(occupied, 0.25))
    return -count * math.log(occupied) > (limits[1] if share > LARGE else limits[0])


@_compiled
def _behind(edge, radius):
    """The area of a disc about the origin on the near side of the line x = `edge`."""
    t = min(max(edge / radius, -1.0), 1.0)
    return radius**2 * (math.pi / 2 + math.asin(t) + t * math.sqrt(1 - t * t))


@_compiled
def _farthest(x, y):
    most = 0.0
    for k in range(len(x)):
        most = max(most, x[k] * x[k] + y[k] * y[k])
    return math.sqrt(most)


@_compiled
def _edges(x, y, reach, cap, found):
    """A straight edge is followed beyond the aperture, where more objects locate it."""
    area, n, outer = _behind(0.98, reach), 0, 0  # a catalog may end right at the rim
    for turn in range(0, 360, 2):
        cos, sin = np.float64(_COS[turn]), np.float64(_SIN[turn])
        edge = x[outer] * cos + y[outer] * sin  # the last direction's outermost often serves
        for k in range(len(x) if edge < 0.98 else 0):
            if x[k] * cos + y[k] * sin > edge:
                edge, outer = x[k] * cos + y[k] * sin, k
        if edge < 0.98 and _too_empty(
            1 - _behind(edge, reach) / area, len(x), area, cap, EDGE_LIMITS
        ):
            n = _note(found, n, math.pi - _behind(edge, 1.0), EDGE, cos, sin, edge, 9.0)
    return n


@_compiled
def _ring_and_frame(x, y, unframed, cap, found, n):
    if len(x) == 0:
        return n
    radius = _farthest(x, y)
    if _too_empty(1 - radius**2, len(x), math.pi, cap, RING_LIMITS):
        n = _note(found, n, math.pi * (1 - radius**2), RING, 0.0, 0.0, radius, 0.0)
    left, right, low, high = 9.0, -9.0, 9.0, -9.0
    for k in range(len(x)):
        left, right, low, high = min(left, x[k]), max(right, x[k]), min(low, y[k]), max(high, y[k])
    area, step = 0.0, (right - left) / 32
    for k in range(32):
        chord = math.sqrt(max(1 - (left + (k + 0.5) * step) ** 2, 0.0))
        area += step * max(min(high, chord) - max(low, -chord), 0.0)
    if unframed or not _too_empty(1 - area / math.pi, len(x), math.pi, cap, FRAME_LIMITS):
        return n
    return _note(found, n, math.pi - area, FRAME, left, right, low, high)


@_compiled
def _wedge(x, y, angles, count, surrounded, cap, taken, found, n):
    step = 2 * math.pi / 720
    for k in range(720):
        taken[k] = False
    for k in range(len(x)):
        taken[int(angles[k] / step + 720) % 720] |= surrounded or x[k] ** 2 + y[k] ** 2 < 1
    run, widest, end = 0, 0, 0
    for k in range(1440):
        run = (run + 1) * (not taken[k % 720])
        if run > widest:
            widest, end = run, k + 1
    limits = LONG_WEDGE_LIMITS if surrounded else WEDGE_LIMITS
    if count == 0 or not _too_empty((widest + 1) / 720, count, math.pi, cap, limits):
        return n
    return _note(found, n, widest * step / 2, WEDGE, end * step, widest * step, 0.0, 0.0)


@_compiled
def _strips(x, y, reach, cap, lanes, found, n):
    """Gaps between chips: runs of empty lanes, in every direction."""
    lane, taken = lanes
    width, area = 2 * reach / LANES, math.pi * reach**2
    limit = STRIP_LIMIT + math.log(len(x) + 1)
    narrowest = 0.5 * limit / (len(x) + 1) * math.pi / 4 * LANES
    for turn in range(0, 180, 1 if len(x) < 600 else 3):
        cos, sin = np.float64(_COS[turn]), np.float64(_SIN[turn])
        a, b = np.float32(cos / width), np.float32(sin / width)
        for k in range(len(x)):
            lane[k] = np.int32(x[k] * a + y[k] * b + np.float32(LANES / 2 + 1))
        for k in range(len(x)):
            taken[np.uint32(lane[k])] = True
        run = -LANES
        for k in range(LANES + 2):
            if run > narrowest and taken[k]:
                high = (k - 0.5 - LANES / 2) * width
                low = high - (run + 1) * width
                share = (_behind(high, reach) - _behind(low, reach)) / area
                if _too_empty(share, len(x), area, cap, (limit, limit)):
                    size = _behind(high, 1.0) - _behind(low, 1.0)
                    n = _note(found, n, size, STRIP, cos, sin, low, high)
            run, taken[k] = (run + 1) * (not taken[k]), False
    return n


@_compiled
def _overlap(distance, radius, own):
    """The area that a disc shares with the disc of radius `own` about the origin."""
    chord = (distance**2 + own**2 - radius**2) / (2 * max(distance, 1e-9))
    return _behind(-chord, max(own, 1e-9)) + _behind(chord - distance, radius)


@_compiled
def _block(u, v, near, blocked):
    for a in range(max(int(u - near), 0), min(int(u + near), GRID)):
        for b in range(max(int(v - near), 0), min(int(v + near), GRID)):
            blocked[np.uint32(a * GRID + b)] = True


@_compiled
def _holes(x, y, count, reach, cap, mask, blocked, found, n):
    """Empty discs, which may reach past the rim. The user may have emptied the inner mask."""
    half = min(reach, 1.2)
    step = 2 * half / GRID
    near = min(math.sqrt(0.3 * HOLE_LIMITS[1] / (count + 1)) / step, 4.0)
    for cell in range(GRID * GRID):
        blocked[cell] = False
    for k in range(len(x)):  # no centre of a large hole is near an object
        _block((x[k] + half) / step + 0.5, (y[k] + half) / step + 0.5, near, blocked)
    for cell in range(GRID * GRID):
        cx, cy = (cell // GRID + 0.5) * step - half, (cell % GRID + 0.5) * step - half
        if blocked[cell] or cx * cx + cy * cy > half**2:
            continue
        squared = 99.0
        for k in range(len(x)):
            squared = min(squared, (x[k] - cx) ** 2 + (y[k] - cy) ** 2)
        distance, radius = math.sqrt(cx * cx + cy * cy), math.sqrt(squared)
        widest = radius + step / 4  # about a centre between those of the grid
        area = _overlap(distance, widest, 1.0) - _overlap(distance, widest, mask)
        if _too_empty(area / (math.pi * (1 - mask**2)), count, math.pi, cap, HOLE_LIMITS):
            n = _note(found, n, _overlap(distance, radius, 1.0), HOLE, cx, cy, radius, 0.0)
            _block(cell // GRID + 1.0, cell % GRID + 1.0, radius / step / 4, blocked)
    return n
