"""κ from the simulated sightlines of similar galaxy counts (Park et al. 2022, Section 3.3)."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

if TYPE_CHECKING:
    from sbilens.simulators.sightlines.photometry import Catalogs

Statistic = Literal["count", "inverse_distance", "joint"]

MIN_MATCHES = 100
"""A threshold is widened until more than this many sightlines match."""


def number_counts(catalogs: "Catalogs") -> np.ndarray:
    """Each sightline's number of galaxies, and their sum of 1 / r in arcsec⁻¹ (Eq. 20): (N, 2)."""
    counts = np.diff(catalogs.offsets)
    weights = 1 / (np.hypot(catalogs.x, catalogs.y, dtype=float) + 1e-5)
    sightline = np.repeat(np.arange(len(counts)), counts)
    return np.column_stack([counts, np.bincount(sightline, weights, len(counts))]).astype(float)


class CountMatcher:
    """Reference sightlines, sorted once, with (M, 2) `number_counts` and (M,) κ.

    The thresholds are 0, 1, 2, 4, ... on the count and 1, 2, 4, ... arcmin⁻¹ on the inverse
    distance. Joint matching takes the count's thresholds, and a window on the inverse distance that
    is as wide in units of each one's interquartile range.
    """

    def __init__(self, counts: np.ndarray, kappa: np.ndarray, *, statistic: Statistic) -> None:
        counts, kappa = np.asarray(counts, dtype=float), np.ravel(kappa)
        _check(counts, kappa, statistic)
        self._joint, self._axis = statistic == "joint", int(statistic == "inverse_distance")
        order = np.argsort(counts[:, self._axis], kind="stable")
        self._keys, self._inverse_distances = counts[order, self._axis], counts[order, 1]
        self._kappa = kappa[order]
        ranges = np.ptp(np.percentile(counts, [25, 75], axis=0), axis=0)
        self._ratio = (ranges[1] or 1) / (ranges[0] or 1)

    def sample(self, counts: np.ndarray, *, draws: int, seed: int) -> np.ndarray:
        """Draws (N, draws) of κ from the sightlines that match each row of (N, 2) `counts`.

        A draw repeats only once every match has been used. Rows that are not finite give NaN.
        """
        counts = np.asarray(counts, dtype=float)
        if counts.shape[1:] != (2,):
            raise ValueError(f"`counts` has shape {counts.shape}. Give (N, 2).")
        samples = np.full((len(counts), draws), np.nan)
        for row in np.flatnonzero(np.isfinite(counts).all(axis=1)):
            matches = self._matches(counts[row])
            # Single precision, so that the order in which galaxies were summed does not matter.
            rng = np.random.default_rng([seed, *counts[row].astype(np.float32).view(np.uint32)])
            chosen = rng.choice(matches, min(draws, len(matches)), replace=False)
            samples[row] = np.resize(chosen, draws)
        return samples

    def _matches(self, own: np.ndarray) -> np.ndarray:
        for threshold in _thresholds(self._axis):
            near = slice(
                self._keys.searchsorted(own[self._axis] - threshold),
                self._keys.searchsorted(own[self._axis] + threshold, side="right"),
            )
            matches = self._kappa[near]
            if self._joint:
                window = (threshold + 0.5) * self._ratio
                matches = matches[np.abs(self._inverse_distances[near] - own[1]) <= window]
            if len(matches) > MIN_MATCHES:
                break
        return matches


def _thresholds(axis: int) -> Iterator[float]:
    """The paper gives r in arcsec, but needs its wider thresholds, which only arcmin⁻¹ explains."""
    if axis == 0:
        yield 0.0
    yield from (2.0**power / (60 if axis else 1) for power in itertools.count())


def _check(reference: np.ndarray, kappa: np.ndarray, statistic: str) -> None:
    if statistic not in get_args(Statistic):
        raise ValueError(f"`statistic` is {statistic!r}. Choose {', '.join(get_args(Statistic))}.")
    if reference.shape != (len(kappa), 2):
        raise ValueError(
            f"the reference has counts of shape {reference.shape} and κ of shape {kappa.shape}. "
            "Give (M, 2) and (M,)."
        )
    if len(kappa) <= MIN_MATCHES or not (np.isfinite(reference).all() and np.isfinite(kappa).all()):
        raise ValueError(
            f"Count matching needs over {MIN_MATCHES} reference sightlines, all with finite "
            f"values, and was given {len(kappa)}. Simulate more."
        )
