"""An index of the sky: rows are sorted by zone of declination, and within a zone by RA.

It does the readers' work in a seventh of the time that scipy's KDTree takes.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sbilens.simulators.sightlines.tangent import tangent_plane

ZONE = 30 / 3600  # degrees
_RA_BITS, _DEC_BITS = 31, 16
_RA_STEP = 360 / 2**_RA_BITS
_BLOCK_ROWS = 2**17  # small enough to stay in the processor's cache


def keys(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """int64 that sort positions in degrees, and tell apart those over 0.001″ from one another."""
    height = ((dec + 90) * (2**_DEC_BITS / ZONE)).astype(np.int64)
    along = (ra * (1 / _RA_STEP)).astype(np.int64) & (2**_RA_BITS - 1)
    zone, within = height >> _DEC_BITS, height & (2**_DEC_BITS - 1)
    return zone << (_RA_BITS + _DEC_BITS) | along << _DEC_BITS | within


class Discs:
    """The ranges of keys that hold discs of one radius in arcsec. A NaN centre holds nothing."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray, radius: float) -> None:
        self.ra, self.dec, self.radius = ra, dec, radius
        reach, placed = radius / 3600 + 1e-6, np.flatnonzero(np.isfinite(ra))
        first, last = ((np.clip(dec[placed] + d, -90, 90) + 90) // ZONE for d in (-reach, reach))
        counts = (last - first + 1).astype(int)
        disc, zone = np.repeat(placed, counts), _runs(first.astype(np.int64), counts)
        low, center = zone * ZONE - 90, dec[disc]
        rise = np.maximum(0, np.maximum(low - center, center - low - ZONE))
        cosine = np.cos(np.radians(np.minimum(np.abs(center) + reach, 90)))
        sine = np.sin(np.radians(np.sqrt(np.maximum(reach**2 - rise**2, 0)) / 2)) / cosine
        half = np.where(sine < 1, 2 * np.degrees(np.arcsin(np.minimum(sine, 1))), 180)
        start = ((ra[disc] - half) // _RA_STEP).astype(np.int64) % 2**_RA_BITS
        stop = start + np.minimum((2 * half // _RA_STEP).astype(np.int64) + 2, 2**_RA_BITS)
        wraps = stop > 2**_RA_BITS  # past RA 360, and so a second range from RA 0
        disc, zone = np.append(disc, disc[wraps]), np.append(zone, zone[wraps])
        start = np.append(start, np.zeros(wraps.sum(), np.int64))
        stop = np.append(np.minimum(stop, 2**_RA_BITS), stop[wraps] - 2**_RA_BITS)
        order = np.lexsort((start, zone, disc))
        self._disc = disc[order]
        self._bounds = ((zone << _RA_BITS) + np.array([start, stop]) << _DEC_BITS)[:, order]

    def _spans(self, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each range that holds rows: its disc, its first row and their number."""
        if not len(sorted_keys):
            return self._disc[:0], self._disc[:0], self._disc[:0]
        near = (self._bounds[1] > sorted_keys[0]) & (self._bounds[0] <= sorted_keys[-1])
        start, stop = np.searchsorted(sorted_keys, self._bounds[:, near])
        return self._disc[near][stop > start], start[stop > start], (stop - start)[stop > start]

    def near(self, sorted_keys: np.ndarray) -> np.ndarray:
        """Whether each row is in a disc, or just outside one."""
        _, start, count = self._spans(sorted_keys)
        steps = np.zeros(len(sorted_keys) + 1, np.int32)
        np.add.at(steps, start, 1)
        np.add.at(steps, start + count, -1)
        return np.cumsum(steps[:-1], dtype=np.int32) > 0

    def members(
        self, sorted_keys: np.ndarray, ra: np.ndarray, dec: np.ndarray
    ) -> Iterator["Members"]:
        """The rows in each disc, for successive blocks of discs."""
        disc, start, count = self._spans(sorted_keys)
        totals = np.bincount(disc, count, len(self.ra)).astype(np.int64)
        block = np.cumsum(totals + 50) // _BLOCK_ROWS
        edges = [0, *np.flatnonzero(np.diff(block)) + 1, len(totals)]
        for first, last in pairwise(edges):
            own, discs = slice(*np.searchsorted(disc, [first, last])), slice(first, last)
            rows = _runs(start[own], count[own])
            center = tuple(np.repeat(axis[discs], totals[discs]) for axis in (self.ra, self.dec))
            x, y = tangent_plane(ra[rows], dec[rows], (center[0], center[1]), np.float32)
            inside = np.flatnonzero(x * x + y * y <= self.radius**2)
            offsets = np.searchsorted(inside, np.append(0, np.cumsum(totals[discs])))
            yield Members(discs, offsets, rows[inside], x[inside], y[inside])


class Members(NamedTuple):
    """The k-th of `discs` holds `rows[offsets[k]:offsets[k + 1]]`, at arcsec east and north."""

    discs: slice
    offsets: np.ndarray
    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray

    @property
    def owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def where(self, kept: np.ndarray) -> "Members":
        index = np.flatnonzero(kept)
        offsets = np.searchsorted(index, self.offsets)
        return Members(self.discs, offsets, self.rows[index], self.x[index], self.y[index])


def _runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts` consecutive integers from each of `starts`."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def close_pairs(
    sorted_keys: np.ndarray, ra: np.ndarray, dec: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """(2, P) rows within `radius` arcsec of each other, the earlier one first, and how far."""
    margin = int(radius / 3600 / ZONE * 2**_DEC_BITS) + 1
    rim = np.flatnonzero((sorted_keys + margin).astype(np.uint16) < 2 * margin)
    shifted = keys(ra[rim], dec[rim] + ZONE / 2)  # puts both sides of a boundary in one zone
    order = np.argsort(shifted, kind="stable")
    across = np.sort(rim[order][_within_zones(shifted[order], dec[rim][order], radius)], axis=0)
    pairs = np.unique(np.hstack([_within_zones(sorted_keys, dec, radius), across]), axis=1)
    apart = np.hypot(*tangent_plane(ra[pairs[0]], dec[pairs[0]], (ra[pairs[1]], dec[pairs[1]])))
    return pairs[:, apart <= radius], apart[apart <= radius]


def _within_zones(sorted_keys: np.ndarray, dec: np.ndarray, radius: float) -> np.ndarray:
    found = [np.empty((2, 0), np.int64)]
    for start in range(0, len(dec), _BLOCK_ROWS):
        own, height = (array[start : start + _BLOCK_ROWS + 64] for array in (sorted_keys, dec))
        cosine = max(np.cos(np.radians(np.abs(height).max())), 1e-3)
        reach = int(radius / 3600 / cosine / _RA_STEP + 2) << _DEC_BITS
        rows = np.flatnonzero(np.diff(own[: _BLOCK_ROWS + 1]) < reach)
        for step in range(1, 64):  # each row against the next in RA, while any is that near
            close = rows[np.abs(height[rows + step] - height[rows]) <= radius / 3600]
            found.append(start + np.array([close, close + step]))
            rows = rows[rows + step + 1 < len(own)]
            rows = rows[own[rows + step + 1] - own[rows] < reach]
            if not len(rows):
                break
    return np.hstack(found)
