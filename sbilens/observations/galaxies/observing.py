"""The bands, depth and aperture with which a catalog is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import xlogy

from sbilens.observations.fields.pointings import Pointings
from sbilens.observations.galaxies import completeness, zones
from sbilens.observations.galaxies.reading import Galaxies
from sbilens.observations.options import ReadOptions
from sbilens.simulators.sightlines.settings import BANDS, Survey

_SAMPLE = 300_000  # galaxies
# The median colour of galaxies between neighbouring bands is within these, at any depth.
_COLOURS = (-0.1, 4.0)


@dataclass(frozen=True)
class Observing:
    """`depth` is the cut on `band`, radii are in arcsec, and `limits` are 5σ depths by band."""

    bands: tuple[str, ...]
    band: str
    depth: float
    aperture: float
    inner_mask: float
    limits: dict[str, float]

    @classmethod
    def of(cls, survey: Survey, limits: Mapping[str, float]) -> "Observing":
        """A trained model's cuts, with the depths of its bands."""
        own = {band: limit for band, limit in limits.items() if band in survey.bands}
        cuts = survey.depth, survey.aperture, survey.inner_mask
        return cls(survey.bands, survey.selection_band, *cuts, own)

    def __str__(self) -> str:
        limits = ", ".join(f"{band} {limit:.1f}" for band, limit in self.limits.items())
        errors = f"The errors give 5σ depths of {limits}."
        return (
            f"Bands {''.join(self.bands)}, to {self.band} < {self.depth:g}, from "
            f"{self.inner_mask:g}″ to {self.aperture:g}″ of each position. "
            + (errors if limits else "The catalog gives no magnitude errors.")
        )


class Sample:
    """Enough of a catalog's magnitudes to tell its bands and depth."""

    def __init__(
        self,
        galaxies: Galaxies,
        options: ReadOptions,
        wanted: Sequence[str] = (),
        within: zones.Discs | None = None,
    ) -> None:
        rows = np.flatnonzero(within.near(galaxies.keys)) if within else np.empty(0, int)
        rows = rows if len(rows) else np.arange(len(galaxies.ra))
        rows = rows[:: 1 + len(rows) // _SAMPLE]
        self._bands, self._errors = (
            dict(zip(BANDS, values.take(rows, axis=0).T, strict=True))
            for values in (galaxies.magnitudes, galaxies.errors)
        )
        self._named, wanted = options.mapping, wanted or options.catalog_bands
        r, i = self._bands["r"], self._bands["i"]
        bright = r <= (np.median(r[np.isfinite(r)]) if np.isfinite(r).any() else -np.inf)
        has_i = "i" in wanted if wanted else np.isinf(i[bright]).sum() <= 0.2 * bright.sum()
        self.band = "i" if has_i else "r"
        self.magnitudes = self._bands[self.band][np.isfinite(self._bands[self.band])]

    def bright(self, depth: float) -> float:
        """The magnitude that bounds the brighter half."""
        counted = self.magnitudes[self.magnitudes < depth]
        return float(np.median(counted)) if len(counted) else depth

    def measured_bands(self, depth: float, wanted: Sequence[str] = ()) -> tuple[str, ...]:
        """Those that the catalog has, or the `wanted` ones, which it must have."""
        bright = self._bands[self.band] <= self.bright(depth)
        bands = tuple(
            band
            for band, own in self._bands.items()
            if np.isfinite(own).any()
            and (band, self.band) != ("i", "r")  # the depth is cut on i wherever it is a band
            and completeness.is_measured(np.isfinite(own[bright]).sum(), bright.sum())
        )
        if wanted and not {self.band} <= set(wanted) <= set(bands):
            raise ValueError(f"--bands must hold r or i, and be among {','.join(bands)}.")
        bands = tuple(band for band in bands if band in (wanted or bands))
        if unused := [band for band in BANDS if band in self._named and band not in bands]:
            raise ValueError(
                f"--column {unused[0]}={self._named[unused[0]]}: names magnitudes in band "
                f"{unused[0]}, which most galaxies lack or --bands leaves out. Leave it out. "
                "Redshifts go in the pointings, or in --z-lens and --z-source."
            )
        self._check_colours(bands, bright)
        return bands

    def _check_colours(self, bands: Sequence[str], bright: np.ndarray) -> None:
        for blue, red in pairwise(bands):
            both = bright & np.isfinite(self._bands[blue] + self._bands[red])
            colours = self._bands[blue][both] - self._bands[red][both]
            if len(colours) >= 10 and not _COLOURS[0] < np.median(colours) < _COLOURS[1]:
                raise ValueError(
                    f"its galaxies have a median {blue} − {red} of {np.median(colours):.2f}, as no "
                    "real ones do. Two bands' columns may be swapped, or in other units. Name each "
                    f"with --column {blue}=NAME, or leave one out with --bands."
                )

    def limits(self, bands: Sequence[str]) -> dict[str, float]:
        """The 5σ depth of each of these bands whose errors are given."""
        found = {}
        for band in bands:
            magnitude, error = self._bands[band], self._errors[band].astype(np.float32)
            usable = np.isfinite(magnitude) & (error > 0) & (error < 0.5)
            if usable.any():
                # Faint errors are set by the sky: they grow as 1 / flux, and are 0.2 at the limit.
                faint = usable & (magnitude >= np.quantile(magnitude[usable], 2 / 3))
                limit = np.median(magnitude[faint] - 2.5 * np.log10(error[faint] / 0.2))
                found[band] = round(float(limit), 2)
        return found

    @property
    def sky_density(self) -> float:
        """Objects per arcsec² on the average sky, at this catalog's own depth."""
        return completeness.sky_density(float(np.quantile(self.magnitudes, 0.8)), self.band) / 0.8


def cut_radius(galaxies: Galaxies, fields: Pointings, view: float) -> tuple[float, float]:
    """How far a catalog that was cut around each position reaches: at most, and all around.

    Both are in arcsec, and infinite if it runs on to `view`. The cut shows as a step in the
    density of the fields' stack, which the discs of neighbours only partly fill.
    """
    some = np.lexsort((fields.ra, fields.dec))[:: 1 + len(fields) // 300]
    discs = zones.Discs(fields.ra[some], fields.dec[some], view)
    blocks = list(discs.members(galaxies.keys, galaxies.ra, galaxies.dec))
    x, y = (np.concatenate([getattr(block, axis) for block in blocks]) for axis in "xy")
    radius = np.sort(np.hypot(x, y).astype(float))
    if len(radius) < 5:
        return np.inf, np.inf
    within = np.arange(1, len(radius) + 1)
    beyond, area = len(radius) - within, np.pi * np.maximum(radius, 1) ** 2
    rest = np.maximum(np.pi * view**2 - area, 1.0)
    fit = xlogy(within, within / area) + xlogy(beyond, beyond / rest)
    best = int(np.argmax(np.where((within / area > beyond / rest) & (radius > 20), fit, -np.inf)))
    step, density = radius[best], within[best] / area[best]
    gain = fit[best] - xlogy(len(radius), len(radius) / (np.pi * view**2))
    inner, outer = np.diff(np.searchsorted(radius**2, step**2 * np.array([0.92, 1, 1.08]), "right"))
    sharp = outer < 0.85 * inner and inner - outer > 5 * np.sqrt(inner + outer)
    if not (gain > 8 and beyond[best] < 0.1 * density * rest[best]) and not (
        sharp and 1.04 * step < view
    ):
        return np.inf, np.inf
    # The outermost objects fall a little short of the cut.
    half_side = min(np.abs(axis).max() for axis in (x, y))
    half_side += 2.5 / (density * half_side + 1e-9)
    reach = step + 3 / (2 * np.pi * step * density)
    return reach, half_side if half_side < reach / 1.08 else reach
