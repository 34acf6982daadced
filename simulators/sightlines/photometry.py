"""Galaxy catalogs around sightlines, and their observation by a survey.

Errors are those of Ivezić et al. (2019, Eq. 4 and 5) after five years of LSST, as photerr gives
them. The noise is added to the flux: that is the paper's Gaussian in magnitude for a well-measured
galaxy, and unlike it stays physical for a faint one. A flux below 1 sigma is a non-detection.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from .settings import BANDS, Survey

MAX_GALAXIES = 50_000  # in one sightline; the deepest and widest survey has about 12,000

_LN_FLUX_PER_MAG = np.float32(0.4 * np.log(10))
_NORMAL_BITS = 16
# Galaxies are stored until they would need this many sigma of noise to pass the depth cut.
_UPSCATTER_SIGMA = 3.5
_MAX_UPSCATTER_MAG = 1.0


@dataclass(frozen=True)
class Catalogs:
    """The galaxies of N sightlines; sightline k holds galaxies `offsets[k]:offsets[k + 1]`.

    `x` and `y` (G,) are arcsec east and north of the sightline. `magnitudes` is (G, bands), with
    +inf for a non-detection. `redshift` and `log_stellar_mass` are labels, absent for real data.
    """

    offsets: np.ndarray
    x: np.ndarray
    y: np.ndarray
    magnitudes: np.ndarray
    redshift: np.ndarray | None = None
    log_stellar_mass: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def check(self, bands: Sequence[str]) -> None:
        """Refuse catalogs built by hand whose parts do not fit together, or these bands."""
        given = {name: column for name, column in vars(self).items() if column is not None}
        for name, column in given.items():
            dimensions = 2 if name == "magnitudes" else 1
            if not isinstance(column, np.ndarray) or column.ndim != dimensions:
                raise ValueError(f"{name}: must be a {dimensions}-dimensional numpy array.")
            if name != "offsets" and len(column) != len(self.x):
                raise ValueError(f"{name}: needs {len(self.x)} rows, one for each of x.")
        if self.magnitudes.shape[1] != len(bands):
            raise ValueError(f"magnitudes: the model takes one column for each of {bands}.")
        ends = self.offsets
        fits = ends.dtype.kind == "i" and [*ends[:1], *ends[-1:]] == [0, len(self.x)]
        if not fits or np.any(ends[1:] < ends[:-1]):
            raise ValueError(f"offsets: must be integers that rise from 0 to {len(self.x)}.")
        check_galaxy_counts(ends, origin="catalogs")

    def take(self, rows: ArrayLike | slice) -> "Catalogs":
        """The catalogs of these sightlines, in the order given."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else slice(0)
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        offsets = offsets_from_counts(counts)
        galaxies = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        return self._gather(offsets, galaxies)

    def within(self, survey: Survey) -> "Catalogs":
        """Without the galaxies that are, by more than rounding, outside the survey's cuts."""
        radius = np.hypot(self.x, self.y)
        too_faint = self.magnitudes[:, survey.bands.index(survey.selection_band)] - survey.depth
        excess = np.max([radius - survey.aperture, survey.inner_mask - radius, too_faint], 0)
        kept = ~(excess > 1e-3)  # NaN stays, so that its sightline is flagged
        return self._gather(offsets_from_counts(kept)[self.offsets], np.flatnonzero(kept))

    @staticmethod
    def concatenate(parts: Sequence["Catalogs"]) -> "Catalogs":
        """The sightlines of all parts, in order. A label survives only if every part has it."""

        def join(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        labels = [
            join(name) if all(getattr(part, name) is not None for part in parts) else None
            for name in ("redshift", "log_stellar_mass")
        ]
        offsets = offsets_from_counts(np.concatenate([np.diff(part.offsets) for part in parts]))
        return Catalogs(offsets, join("x"), join("y"), join("magnitudes"), *labels)

    def _gather(self, offsets: np.ndarray, galaxies: np.ndarray) -> "Catalogs":
        magnitudes, labels = self.magnitudes.take(galaxies, axis=0), self._labels(galaxies)
        return Catalogs(offsets, self.x[galaxies], self.y[galaxies], magnitudes, *labels)

    def _labels(self, galaxies: np.ndarray) -> list[np.ndarray | None]:
        labels = (self.redshift, self.log_stellar_mass)
        return [None if label is None else label[galaxies] for label in labels]


def offsets_from_counts(counts: np.ndarray) -> np.ndarray:
    """The (N + 1,) boundaries of consecutive groups of these sizes."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def as_rows(rows: ArrayLike) -> np.ndarray:
    rows = np.atleast_1d(rows)
    return rows.astype(np.int64, casting="same_kind" if rows.size else "unsafe")


def check_galaxy_counts(offsets: np.ndarray, *, origin: str) -> None:
    if (most := np.diff(offsets).max(initial=0)) > MAX_GALAXIES:
        raise ValueError(
            f"{origin}: a sightline has {most:,} galaxies, and the limit is {MAX_GALAXIES:,}. "
            "Use a smaller aperture or a brighter depth."
        )


@cache
def _lsst_noise() -> dict[str, tuple[float, ...]]:
    """Per band: the coadded 5- and 1-sigma depths, then the terms of `_noise_terms`."""
    from photerr import LsstErrorModelV1

    model = LsstErrorModelV1(nYrObs=5, highSNR=True, decorrelate=False)
    five_sigma, one_sigma = model.getLimitingMags(5), model.getLimitingMags(1)
    single_visit = model.getLimitingMags(5, coadded=False)
    terms: dict[str, tuple[float, ...]] = {}
    for band in BANDS:
        gamma, visits = model.params.gamma[band], model.params.nVisYr[band] * model.params.nYrObs
        variances = (model.params.sigmaSys**2, (0.04 - gamma) / visits, gamma / visits)
        terms[band] = (five_sigma[band], one_sigma[band], single_visit[band], *variances)
    return terms


def limiting_magnitudes(survey: Survey) -> dict[str, float]:
    """The 5-sigma depth of each of the survey's bands: where the error reaches 0.2 mag."""
    given = survey.limiting_magnitudes or {}
    return {band: float(given.get(band, _lsst_noise()[band][0])) for band in survey.bands}


def _noise_terms(survey: Survey) -> np.ndarray:
    """(bands, 5): detection limit, m5, a, b, c; σ² = a + b x + c x² with x = 10^(0.4 (m - m5))."""
    terms = np.array([_lsst_noise()[band] for band in survey.bands])
    terms[:, 1:3] += (list(limiting_magnitudes(survey).values()) - terms[:, 0])[:, None]
    return terms[:, 1:].astype(np.float32)


def true_depth(survey: Survey) -> float:
    """The faintest true magnitude that noise can carry through the survey's depth cut."""
    sigma = 0.2 * 10 ** (0.4 * (survey.depth - limiting_magnitudes(survey)[survey.selection_band]))
    flux = 1 - _UPSCATTER_SIGMA * sigma * _LN_FLUX_PER_MAG
    flux = np.maximum(flux, np.float32(10 ** (-0.4 * _MAX_UPSCATTER_MAG)))
    return survey.depth - 2.5 * float(np.log10(flux))


@cache
def _normal_quantiles() -> np.ndarray:
    from scipy.special import ndtri

    return ndtri((np.arange(2**_NORMAL_BITS) + 0.5) / 2**_NORMAL_BITS).astype(np.float32)


@register_jitable(inline="always")
def noisy(true: Any, normal: Any, m5: Any, a: Any, b: Any, c: Any) -> Any:
    """Magnitudes under standard `normal` noise in their fluxes, with terms as in `_noise_terms`."""
    faint = np.exp(_LN_FLUX_PER_MAG * (true - m5))
    flux = np.float32(1) + _LN_FLUX_PER_MAG * np.sqrt(a + faint * (b + faint * c)) * normal
    return true - np.log(np.maximum(flux, np.float32(1e-20))) / _LN_FLUX_PER_MAG


def observe(
    truth: Catalogs, rows: ArrayLike, *, stored_bands: Sequence[str], survey: Survey, seed: int
) -> Catalogs:
    """Noise, depth cut, aperture and inner mask on noise-free sightlines, these rows of their set.

    The noise of one magnitude depends only on the seed, its row, its galaxy and its band.
    """
    rows, most = as_rows(rows), len(truth.x)
    if rows.shape != (len(truth),):
        raise ValueError(f"rows: give one for each of the {len(truth)} sightlines.")
    offsets = np.zeros(len(rows) + 1, np.int64)
    kept = np.empty(most, np.int64)
    magnitudes = np.empty((most, len(survey.bands)), np.float32)
    _observe(
        (truth.offsets, truth.x, truth.y, truth.magnitudes),
        rows,
        np.random.SeedSequence(seed).generate_state(1, np.uint64)[0],
        np.array([(stored_bands.index(band), BANDS.index(band)) for band in survey.bands]),
        survey.bands.index(survey.selection_band),
        (_noise_terms(survey), _normal_quantiles()),
        (survey.depth, survey.inner_mask**2, survey.aperture**2),
        (offsets, kept, magnitudes),
    )
    kept = kept[: offsets[-1]]
    return Catalogs(
        offsets, truth.x[kept], truth.y[kept], magnitudes[: len(kept)], *truth._labels(kept)
    )


@numba.njit(cache=True, inline="always")
def scramble(counter: np.uint64) -> np.uint64:
    """The SplitMix64 output for this counter: random bits without a generator's state."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _observe(
    truth: tuple,
    rows: np.ndarray,
    seed: np.uint64,
    bands: np.ndarray,
    selection_band: int,
    noise: tuple,
    cuts: tuple,
    out: tuple,
) -> None:
    offsets, x, y, true_magnitudes = truth
    terms, normals = noise
    depth, inner_squared, outer_squared = cuts
    out_offsets, kept, magnitudes = out
    count = 0
    for k, row in enumerate(rows):
        stream = scramble(seed + np.uint64(row))
        for galaxy in range(offsets[k], offsets[k + 1]):
            if not inner_squared <= x[galaxy] ** 2 + y[galaxy] ** 2 <= outer_squared:
                continue
            counter = stream + np.uint64(len(BANDS) * (galaxy - offsets[k]))
            for band in range(len(bands)):
                true = true_magnitudes[galaxy, bands[band, 0]]
                bits = scramble(counter + np.uint64(bands[band, 1]))
                normal = normals[bits >> np.uint64(64 - _NORMAL_BITS)]
                observed = noisy(
                    true, normal, terms[band, 1], terms[band, 2], terms[band, 3], terms[band, 4]
                )
                magnitudes[count, band] = observed if observed < terms[band, 0] else np.inf
            kept[count] = galaxy
            count += magnitudes[count, selection_band] < depth
        out_offsets[k + 1] = count
