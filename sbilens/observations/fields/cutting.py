"""Fields cut from a catalog, each with the share of it that was observed, or why it is unfit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbilens.observations import sky
from sbilens.observations.fields import coverage
from sbilens.observations.fields.footprints import Footprint
from sbilens.observations.fields.pointings import SAME_PLACE, Pointings
from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies import completeness, zones
from sbilens.observations.galaxies.observing import Observing
from sbilens.observations.galaxies.reading import Galaxies
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES, Catalogs
from sbilens.simulators.sightlines.settings import BANDS

UNSTATED_GAP = 0.05  # of an aperture; a smaller one is taken for the blurred rim of a stated one
MANY_FIELDS = 20  # enough to tell how many galaxies a shallow band misses everywhere
LENS_RADIUS, BRIGHT_LENS_RADIUS, BRIGHT_LENS = 1.0, 3.0, 21.5  # arcsec, arcsec, magnitude


@dataclass(frozen=True, kw_only=True)
class Fields(Pointings):
    """Observed fields. A flag is "" or the reason why that field's κ cannot be trusted.

    `catalogs` is cut to the depth, the inner mask and the aperture. The galaxies of the lens model
    are in `modelled` instead, whatever their magnitude, and inside the inner mask too.
    `open_fraction` (N, R) is the share of each whole ring that is observed and between the inner
    mask and the aperture, and `covered` (N,) the observed share of all the sky between those.
    """

    flags: list[str]
    catalogs: Catalogs
    modelled: Catalogs
    open_fraction: np.ndarray
    covered: np.ndarray


@dataclass(frozen=True)
class Cuts:
    """All that the whole catalog has a say in. Given these, a field depends on its own sky alone.

    Gaps are sought out to `view` arcsec, against the average sky's `density` per arcsec². `bright`
    bounds the brighter half of the galaxies, and `randoms` is a footprint's `level`.
    """

    observing: Observing
    view: float
    density: float
    bright: float
    randoms: float | None


class Cutter:
    """Cuts fields from galaxies. A `least_covered` of 1 is for a model that knows no masks."""

    def __init__(
        self,
        galaxies: Galaxies,
        footprint: Footprint | None,
        cuts: Cuts,
        ring_edges: Sequence[float],
        least_covered: float,
    ) -> None:
        self.galaxies, self.footprint, self.cuts = galaxies, footprint, cuts
        self.observing, self.least_covered = cuts.observing, least_covered
        self.rings = Rings(ring_edges, cuts.observing.inner_mask, cuts.observing.aperture)
        self.held = footprint.holds(galaxies) if footprint else np.ones(len(galaxies.ra), bool)

    def cut(self, pointings: Pointings, *, lenses: bool) -> Fields:
        galaxies, observing, rings = self.galaxies, self.observing, self.rings
        selection = np.ascontiguousarray(galaxies[observing.band])
        stated = self.footprint.shares(pointings, rings, galaxies) if self.footprint else None
        inner, outer = observing.inner_mask**2, observing.aperture**2
        flags, shares, counted, modelled = [], [], [], []
        tree, repeats = pointings.tree(), pointings.repeats()
        discs = zones.Discs(pointings.ra, pointings.dec, self.cuts.view)
        for view in discs.members(galaxies.keys, galaxies.ra, galaxies.dec):
            magnitude, squared = selection[view.rows], view.x**2 + view.y**2
            inside = (squared <= outer) & (magnitude < np.float32(observing.depth))
            inside &= (squared >= inner) & self.held[view.rows]
            in_model = galaxies.modelled[view.rows] & (squared <= outer) & lenses
            if in_model.any():  # a galaxy is in the model of the lens that is nearest to it
                rows = view.rows[in_model]
                nearest, _ = tree.query(sky.unit_vectors(galaxies.ra[rows], galaxies.dec[rows]))
                reach = nearest * sky.ARCSEC_PER_RADIAN + SAME_PLACE
                in_model[in_model] = squared[in_model] < reach**2
            field = view.where(inside & ~in_model)
            crowded = np.diff(field.offsets) > MAX_GALAXIES
            field = field.where(~crowded[field.owner]) if crowded.any() else field
            counted.append(self._catalogs(field))
            modelled.append(self._catalogs(view.where(in_model)))
            if np.isinf(magnitude).any():
                view, magnitude = view.where(np.isfinite(magnitude)), magnitude[magnitude < np.inf]
            gaps, share = coverage.find_gaps(view, rings, self.cuts.density)
            if stated is not None:
                given = stated[view.discs]
                more = rings.overall(given) - rings.overall(share) > UNSTATED_GAP
                share, gaps = np.where(more[:, None], np.minimum(given, share), given), gaps * more
            shares.append(share)
            problems = [
                np.where(np.isnan(pointings.ra[view.discs]), "it has no readable position.", ""),
                np.where(lenses, repeats[view.discs], ""),
                np.where(crowded, _CROWDED, ""),
                self._uncovered(gaps, rings.overall(share)),
                self._shallow(view, magnitude),
                self._shallow(field, selection[field.rows]),
                self._without_band(field, counted[-1].magnitudes),
            ]
            flags += [str(next(filter(None, own), "")) for own in zip(*problems, strict=True)]
        share = np.vstack(shares)
        return Fields(
            **vars(pointings),
            flags=flags,
            catalogs=Catalogs.concatenate(counted),
            modelled=Catalogs.concatenate(modelled),
            open_fraction=(share * rings.shares).astype(np.float32),
            covered=rings.overall(share),
        )

    def _catalogs(self, field: zones.Members) -> Catalogs:
        magnitudes = self.galaxies.magnitudes.take(field.rows, axis=0)
        if self.observing.bands != BANDS:
            magnitudes = magnitudes.take([BANDS.index(b) for b in self.observing.bands], axis=1)
        return Catalogs(field.offsets, field.x, field.y, magnitudes)

    def _uncovered(self, gaps: np.ndarray, covered: np.ndarray) -> list[str]:
        fix = "Check the position, give a wider catalog, or " + (
            "use the built-in kappa model, or retrain with a smaller aperture=..."
            if self.least_covered == 1
            else "a smaller --aperture."
        )
        return [
            f"the catalog does not cover the {self.observing.aperture:g}″ aperture: "
            f"{coverage.GAPS[gap] or 'the footprint'} takes {1 - share:.0%} of it, so κ would come "
            f"out too low. {fix}"
            if share < self.least_covered - 0.01
            else ""
            for gap, share in zip(gaps, covered, strict=True)
        ]

    def _shallow(self, members: zones.Members, magnitude: np.ndarray) -> list[str]:
        ends, observing = members.offsets, self.observing
        found = completeness.are_too_shallow(
            magnitude, members.owner, len(ends) - 1, observing.depth
        )
        return [
            too_shallow(magnitude[start:stop], observing, retrain=self.least_covered == 1)
            if shallow
            else ""
            for shallow, start, stop in zip(found, ends[:-1], ends[1:], strict=True)
        ]

    def _without_band(self, field: zones.Members, magnitudes: np.ndarray) -> list[str]:
        """A band that is missing from all of a field, or from a part of it."""
        bands, count = self.observing.bands, len(field.offsets) - 1
        problems, missing = [""] * count, np.isinf(magnitudes)
        bright, density = self.cuts.bright, self.cuts.density
        if not missing.any():
            return problems
        owner, is_bright = field.owner, magnitudes[:, bands.index(self.observing.band)] <= bright
        total = np.bincount(owner[is_bright], minlength=count)
        for index, band in enumerate(bands):
            lost = np.bincount(owner[missing[:, index] & is_bright], minlength=count)
            unfit = ~completeness.is_measured(total - lost, total)
            # Faint galaxies drop out everywhere. An edge takes the bright ones too.
            usual = np.median(lost / np.maximum(total, 1)) if count >= MANY_FIELDS else 0.0
            suspect = ~unfit & (lost - usual * total > np.maximum(2, UNSTATED_GAP * total))
            if suspect.any():
                whole, seen = (
                    self.rings.overall(
                        coverage.find_gaps(field.where(kept), self.rings, density)[1]
                    )
                    for kept in (suspect[owner], suspect[owner] & ~missing[:, index])
                )
                unfit |= suspect & (whole - seen > UNSTATED_GAP)
            others = [other for other in bands if other != band]
            for row in np.flatnonzero(unfit):
                problems[row] = f"band {band} is missing from all or part of the field. " + (
                    f"Retrain with bands=[{','.join(others)}]."
                    if self.least_covered == 1
                    else f"Leave it out with --bands {','.join(others)}."
                )
        return problems


_CROWDED = (
    f"it is denser than the limit of {MAX_GALAXIES:,} objects to an aperture. Check the units of "
    "the positions, and that each object has one row."
)


def too_shallow(magnitudes: np.ndarray, observing: Observing, *, retrain: bool) -> str:
    depth = min(completeness.complete_depth(magnitudes), observing.depth - 0.1)
    return (
        f"the catalog is too shallow: it is complete to {observing.band} = {depth:.1f}, and "
        f"galaxies are counted to {observing.depth:g}, so κ would come out too low. "
        + (f"Retrain with depth={depth:.1f}." if retrain else f"Give --depth {depth:.1f}.")
    )


def has_central_object(catalogs: Catalogs, band: int) -> np.ndarray:
    """Whether each field may hold its lens: any object at the centre, or a bright one near it."""
    reach = np.where(catalogs.magnitudes[:, band] < BRIGHT_LENS, BRIGHT_LENS_RADIUS, LENS_RADIUS)
    central = np.flatnonzero(np.hypot(catalogs.x, catalogs.y) < reach)
    return np.diff(np.searchsorted(central, catalogs.offsets)) > 0
