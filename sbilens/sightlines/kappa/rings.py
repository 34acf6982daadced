"""Fields as counts of galaxy classes in rings, and the baseline that they are measured against."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from sbilens.sightlines.kappa.classes import CLASSES, FIRST_MASSIVE, LIGHT_RED, SLICES, TYPES

RING_EDGES = np.array([0, 1.2, 2.7, 5, 8, 12.5, 20, 30, 45, 60, 85, 120])  # arcsec
# A modelled galaxy inside the first edge is the lens itself.
MODELLED_EDGES = np.array([1.5, 5, 12.5, 30, 120])
RINGS, MODELLED_RINGS = len(RING_EDGES) - 1, len(MODELLED_EDGES) - 1
RING_AREAS = np.pi * np.diff(RING_EDGES**2) / 3600  # arcmin²

_BLURRED, _BLUR = RING_EDGES[2:5], 0.35  # edges, and the share of their areas on each side
BLUR_REACH = _BLURRED[-1] * np.sqrt(1 + _BLUR)

# The spread of counts is measured from 5″ to 45″, which every aperture holds.
_CELL = slice(3, 8)
CELL_AREA = RING_AREAS[_CELL].sum()
_NEAR_AND_FAR = slice(3, 6), slice(6, 8)  # to 20″, and to 45″
AREA_EXPONENT = 0.6  # the spread of clustered counts grows a little faster than Poisson's
_LEAST_SPREAD = 0.1  # galaxies, so that a class which a survey cannot see stays quiet
_CLIP = 4.0  # spreads; a few clusters would otherwise decide the variance
_TYPICAL_CONTRAST = 0.25

_TYPE = np.tile(np.arange(TYPES), SLICES)
# Columns that sum the classes: each alone, then all, the light red, and the massive galaxies.
_SUMS = np.column_stack(
    [np.eye(CLASSES), _TYPE >= 0, _TYPE == LIGHT_RED, _TYPE >= FIRST_MASSIVE]
).astype(np.float32)
GROUPS = _SUMS.shape[1] - CLASSES


def count_in_rings(
    fields: int,
    field: np.ndarray,
    radius: np.ndarray,
    galaxy: np.ndarray,
    shares: np.ndarray,
    edges: np.ndarray = RING_EDGES,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """(fields, rings, K) sums of `shares` (G, K), over pairs of field and galaxy."""
    rings = len(edges) - 1
    ring = np.zeros(len(radius), np.int8)
    for edge in edges[1:-1].astype(radius.dtype):
        ring += radius >= edge
    inside = (((radius >= edges[0]) & (radius <= edges[-1])) * weights).astype(np.float32)
    pairs = coo_array((inside, (field * rings + ring, galaxy)), (fields * rings, len(shares)))
    return (pairs @ shares).reshape(fields, rings, shares.shape[1])


def blurred(radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, G) radii and shares, which part a galaxy near an inner edge between its two rings.

    So κ changes smoothly with a bright neighbour's distance. Each ring keeps its area.
    """
    edge = _BLURRED[np.searchsorted(np.sqrt(_BLURRED[1:] * _BLURRED[:-1]), radius)]
    outer = np.clip(0.5 + ((radius / edge) ** 2 - 1) / (2 * _BLUR), 0, 1)
    radii = np.minimum(radius, 0.99 * edge), np.maximum(radius, 1.01 * edge)
    return np.array(radii), np.array([1 - outer, outer])


def shared_areas(distance: np.ndarray, radii: np.ndarray, other: float) -> np.ndarray:
    """(N, R) arcmin² that circles of (R,) `radii` share with one that is (N,) arcsec away."""
    d, area = np.maximum(distance, 1e-6)[:, None], np.zeros((len(distance), len(radii)))
    for own, far in ((radii, other), (other, radii)):
        angle = np.arccos(np.clip((d**2 + own**2 - far**2) / (2 * d * own + 1e-12), -1, 1))
        area += own**2 * (angle - np.sin(2 * angle) / 2)
    return area / 3600


def ring_areas(inner_mask: np.ndarray | float, aperture: np.ndarray | float) -> np.ndarray:
    """(..., RINGS) arcmin² of each ring that lies between these radii in arcsec."""
    edges = np.clip(RING_EDGES, np.expand_dims(inner_mask, -1), np.expand_dims(aperture, -1))
    return np.pi * np.diff(edges**2) / 3600


@dataclass(frozen=True)
class RingCounts:
    """`counts` (N, RINGS, CLASSES) in the observed `areas` (N, RINGS), in arcmin².

    `modelled` (N, MODELLED_RINGS, CLASSES) holds the neighbours that are in the lens model, and
    which `counts` leaves out.
    """

    counts: np.ndarray
    areas: np.ndarray
    modelled: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray | slice) -> "RingCounts":
        return RingCounts(self.counts[rows], self.areas[rows], self.modelled[rows])

    @staticmethod
    def concatenate(parts: "list[RingCounts]") -> "RingCounts":
        return RingCounts(
            *map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True))
        )

    def density(self) -> np.ndarray:
        """(N,) galaxies per arcmin²."""
        return self.counts.sum(axis=(1, 2)) / np.maximum(self.areas.sum(axis=1), 1e-9)


@dataclass(frozen=True)
class RingBaseline:
    """What a random field holds, for each class and then for three groups of classes.

    `density` is per arcmin², and `spread` is the scatter of the count between 5″ and 45″.
    """

    density: np.ndarray
    spread: np.ndarray

    @property
    def galaxies(self) -> float:
        """All galaxies, per arcmin²."""
        return float(self.density[CLASSES])

    @classmethod
    def typical(cls, shares: np.ndarray, weights: np.ndarray) -> "RingBaseline":
        """From a sample of simulated galaxies, each of which stands for `weights` per arcmin²."""
        sums = shares @ _SUMS
        density = weights @ sums
        variance = CELL_AREA * weights @ sums**2 + (_TYPICAL_CONTRAST * CELL_AREA * density) ** 2
        return cls(density, np.sqrt(variance + _LEAST_SPREAD**2))

    @classmethod
    def of_controls(cls, controls: RingCounts, typical: "RingBaseline") -> "RingBaseline":
        density = controls.counts.sum(axis=0, dtype=float).sum(axis=0) @ _SUMS
        density /= controls.areas.sum(dtype=float)
        area = controls.areas[:, _CELL].sum(axis=1, keepdims=True)
        usable = area[:, 0] > CELL_AREA / 2
        excess = (controls.counts[:, _CELL].sum(axis=1) @ _SUMS - area * density)[usable]
        excess *= (CELL_AREA / area[usable]) ** AREA_EXPONENT
        spread = typical.spread
        for _ in range(3):
            variance = np.mean(np.minimum(excess**2, (_CLIP * spread) ** 2), axis=0)
            spread = np.sqrt(variance + _LEAST_SPREAD**2)
        return cls(density, spread)

    def contrasts(self, rings: RingCounts) -> np.ndarray:
        """(N, RINGS, CLASSES) excess counts, in units of about their spread in a whole ring."""
        density = self.density[:CLASSES].astype(np.float32)
        unit = (RING_AREAS[:, None] / CELL_AREA) ** AREA_EXPONENT * self.spread[:CLASSES]
        excess = rings.counts - rings.areas[..., None].astype(np.float32) * density
        return excess / unit.astype(np.float32)

    def surroundings(self, around: RingCounts) -> np.ndarray:
        """(2 GROUPS,) how much denser it is `around` some galaxies, near and far: logarithms."""
        counts, areas = around.counts.sum(axis=0) @ _SUMS[:, CLASSES:], around.areas.sum(axis=0)
        expected = areas[:, None] * self.density[CLASSES:]
        ratios = [(counts[own].sum(0) + 1) / (expected[own].sum(0) + 1) for own in _NEAR_AND_FAR]
        return np.log(np.concatenate(ratios))

    def departures(self, typical: "RingBaseline") -> np.ndarray:
        """(2 GROUPS,) how much denser, and how much more clustered, this sky is: logarithms."""
        ratios = [
            (self.density[CLASSES:] + 0.01) / (typical.density[CLASSES:] + 0.01),
            self.spread[CLASSES:] / typical.spread[CLASSES:],
        ]
        return np.log(np.concatenate(ratios))


@dataclass(frozen=True)
class ExpectedCounts:
    """What a survey would see of the simulated sky; `quality` (3,) describes the survey."""

    baseline: RingBaseline
    quality: np.ndarray
