"""Real catalogs, simulated sets and arrays in Python, as counts in rings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sbilens.data.feeds import batches
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.survey import SurveyFields
from sbilens.sightlines.controls import Sampling, check_enough, simulated_controls
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.census import Census, pairs_of
from sbilens.sightlines.kappa.centres import lens_brightness
from sbilens.sightlines.kappa.dataset import KappaData
from sbilens.sightlines.kappa.lenses import KnownLenses, checked_lenses
from sbilens.sightlines.kappa.part import LENS_RADIUS, KappaPrior
from sbilens.sightlines.kappa.rings import (
    RING_AREAS,
    ExpectedCounts,
    RingBaseline,
    RingCounts,
    ring_areas,
)
from sbilens.sightlines.kappa.surroundings import around_like_lenses
from sbilens.sightlines.ranks import Tie
from sbilens.simulators.sightlines.photometry import Catalogs, limiting_magnitudes
from sbilens.simulators.sightlines.settings import Survey

FEWEST_LIKE_LENSES = 10
_ROWS_PER_READ = 2048


@dataclass(frozen=True)
class Controls:
    """Random fields of the lenses' survey, where they lie, and what they hold on average.

    Fields that are centred on lenses also get some `around` galaxies that are `like` them.
    """

    rings: RingCounts
    sampling: Sampling
    baseline: RingBaseline
    around: RingCounts | None = None
    like: KnownLenses | None = None
    ties: dict[float | None, list[Tie]] = field(default_factory=dict, init=False)  # found so far

    @classmethod
    def of(cls, rings: RingCounts, sampling: Sampling, expected: ExpectedCounts) -> "Controls":
        return cls(rings, sampling, RingBaseline.of_controls(rings, expected.baseline))

    @cached_property
    def against(self) -> tuple[RingBaseline, np.ndarray | float]:
        """What `field_inputs` takes of them."""
        around = self.around
        return self.baseline, 0.0 if around is None else self.baseline.surroundings(around)


class FieldCatalogs(NamedTuple):
    """Fields to their survey's depth, with the observed `areas` (N, RINGS) of their rings."""

    catalogs: Catalogs
    areas: np.ndarray
    modelled: Catalogs | None = None


@dataclass(frozen=True)
class CountedFields:
    """Fields of one survey, with what they are measured against, and their `truth` if known."""

    rings: RingCounts
    lenses: KnownLenses
    expected: ExpectedCounts
    controls: Controls | None = None
    covered: np.ndarray | float = 1.0
    truth: np.ndarray | None = None


@dataclass(frozen=True)
class FieldCounter:
    """Counts fields with a model's census, and refuses what its prior does not hold."""

    census: Census
    prior: KappaPrior

    def real(
        self, found: SurveyFields, lenses: KnownLenses, sampling: Sampling | None
    ) -> CountedFields:
        observing = found.observing
        survey = surveys.nearest_survey(observing.bands, observing.limits, observing.depth)

        def catalogs(own: Fields) -> FieldCatalogs:
            return FieldCatalogs(own.catalogs, own.open_fraction * RING_AREAS, own.modelled)

        controls = None
        if found.controls is not None and sampling is not None:
            controls = catalogs(found.controls), sampling
        cuts = observing.inner_mask, observing.aperture
        counted = self._counted(
            catalogs(found.lenses), lenses, controls, survey, cuts, self.prior.inner_mask
        )
        return replace(counted, covered=found.lenses.covered)

    def skies(self, path: Path) -> Iterator[CountedFields]:
        """The rows of a set from `simulate kappa`, a patch at a time."""
        data = KappaData.read(path)
        for name, ours in self.prior:
            theirs = getattr(data.prior, name)
            if isinstance(ours, tuple) and not ours[0] <= theirs[0] <= theirs[1] <= ours[1]:
                raise ValueError(f"{path}: has {name} of {theirs}, and the model takes {ours}.")
        if data.prior.lenses and not self.prior.lenses:
            raise ValueError(f"{path}: has fields on lenses. For this model, give lenses=null.")
        left = data.size
        for patch in (own for index in range(data.skies) for own in data.sky(index).uncontrolled):
            if len(sites := patch.sites[:left]):
                patch, left = replace(patch, sites=sites), left - len(sites)
                rings, whole = (
                    self.census.rings_of_patch(patch),
                    ring_areas(sites["inner_mask"], sites["aperture"]),
                )
                covered = sites["areas"].sum(axis=1) / whole.sum(axis=1)
                expected = self.census.expectation(patch.survey)
                yield CountedFields(rings, patch.lenses, expected, None, covered, sites["kappa"])

    def sightlines(self, path: Path, seed: int) -> CountedFields:
        """A set of one sky. The built-in one is as wide as need be, so it gives controls too."""
        data = SightlineData.read(path)
        sky, label = data.settings, data.settings.label_name
        if label not in ("kappa_s", "kappa_ext"):
            raise ValueError(
                f"{path}: is labelled with {label}, and the model gives kappa_ext or kappa_s."
            )
        survey = self._accepted(sky.survey, path)
        z_lens = sky.lens_redshift if label == "kappa_ext" else None
        lenses = self._lenses(
            len(data), centred_on="random", z_source=sky.source_redshift, z_lens=z_lens
        )
        expected, controls = self.census.expectation(bands_of(survey)), None
        if sky.light_cone is None:
            catalogs, sampling = simulated_controls(sky, survey, seed)
            controls = Controls.of(self.whole(catalogs, survey), sampling, expected)
        parts = [
            self.whole(data.observe(rows, seed=data.seed, survey=survey), survey)
            for rows in batches(np.arange(len(data)), _ROWS_PER_READ)
        ]
        rings = RingCounts.concatenate(parts)
        return CountedFields(rings, lenses, expected, controls, truth=data.theta[:, 0])

    def given(
        self,
        catalogs: Catalogs,
        *,
        survey: Survey | Mapping[str, Any],
        controls: Catalogs | None = None,
        **known: Any,
    ) -> CountedFields:
        """Whole fields in Python. Controls are taken to be independent of one another."""
        survey = self._accepted(Survey.model_validate(survey), "survey")
        for name, given in (("observations", catalogs), ("controls", controls or catalogs)):
            if not isinstance(given, Catalogs):
                raise ValueError(f"{name}: this model takes sightlines. Give them as Catalogs.")
            given.check(survey.bands)
            if np.isnan(given.magnitudes).any() or not np.isfinite(given.x + given.y).all():
                raise ValueError(f"{name}: hold NaN. A non-detection's magnitude is +inf.")
        lenses, tied = self._lenses(len(catalogs), **known), None
        if controls is not None:
            check_enough(len(controls), "controls")
            sampling = Sampling.in_patches(len(controls), len(controls))
            tied = _whole(controls.within(survey), survey), sampling
        fields = _whole(catalogs.within(survey.model_copy(update={"inner_mask": 0.0})), survey)
        cuts, least = (survey.inner_mask, survey.aperture), LENS_RADIUS * lenses.centred
        return self._counted(fields, lenses, tied, bands_of(survey), cuts, least)

    def whole(self, catalogs: Catalogs, survey: Survey) -> RingCounts:
        """Fields with no holes, already cut to the survey."""
        catalogs, areas, _ = _whole(catalogs, survey)
        return self.census.rings(
            catalogs, bands_of(survey), areas, (survey.inner_mask, survey.aperture)
        )

    def _counted(
        self,
        fields: FieldCatalogs,
        lenses: KnownLenses,
        controls: tuple[FieldCatalogs, Sampling] | None,
        survey: surveys.SurveyBands,
        cuts: tuple[float, float],
        least_mask: float,
    ) -> CountedFields:
        """`cuts` are the inner mask and aperture of the areas. The mask grows to `least_mask`."""
        used = max(cuts[0], least_mask), cuts[1]
        kept, expected = (
            ring_areas(*used) / (ring_areas(*cuts) + 1e-12),
            self.census.expectation(survey),
        )

        def rings(own: FieldCatalogs) -> RingCounts:
            return self.census.rings(own.catalogs, survey, kept * own.areas, used, own.modelled)

        for own in filter(None, (fields.catalogs, fields.modelled)):
            seen = lens_brightness(lenses.z_centre, *pairs_of(own)[:2], own.magnitudes, survey)
            lenses = replace(lenses, brightness=np.fmax(lenses.brightness, seen))
        if controls is None:
            return CountedFields(rings(fields), lenses, expected)
        tied = Controls.of(rings(controls[0]), controls[1], expected)
        if lenses.centred:
            catalogs, areas, like = around_like_lenses(*controls[0][:2], survey, cuts, self.prior)
            around = self.census.rings(catalogs, survey, areas, (LENS_RADIUS, cuts[1]))
            if len(around) < FEWEST_LIKE_LENSES:
                raise ValueError(
                    f"controls: hold {len(around)} massive red galaxies, too few to show a lens's "
                    "surroundings. Check the bands and zero points, or give more controls."
                )
            tied = replace(tied, around=around, like=like)
        return CountedFields(rings(fields), lenses, expected, tied)

    def _accepted(self, survey: Survey, origin: object) -> Survey:
        """The survey, cut down to the model's depth and aperture."""
        cuts = {}
        for name, (low, high) in (("depth", self.prior.depths), ("aperture", self.prior.apertures)):
            if getattr(survey, name) < low:
                raise ValueError(f"{origin}: its {name} must be {low:g} or more for this model.")
            cuts[name] = min(getattr(survey, name), high)
        if survey.inner_mask > (widest := surveys.WIDEST_INNER_MASK):
            raise ValueError(f"{origin}: its inner_mask must be {widest:g} or less.")
        return survey.model_copy(update=cuts)

    def _lenses(self, count: int, **known: Any) -> KnownLenses:
        lenses, problems = checked_lenses(self.prior, count, **known)
        if any(problems):
            raise ValueError(next(filter(None, problems)))
        return lenses


def bands_of(survey: Survey) -> surveys.SurveyBands:
    return surveys.nearest_survey(survey.bands, limiting_magnitudes(survey), survey.depth)


def _whole(catalogs: Catalogs, survey: Survey) -> FieldCatalogs:
    """With no holes, and with the bands in the usual order."""
    order = [survey.bands.index(band) for band in bands_of(survey).bands]
    if order != sorted(order):
        catalogs = replace(catalogs, magnitudes=catalogs.magnitudes[:, order])
    areas = ring_areas(survey.inner_mask, survey.aperture)
    return FieldCatalogs(catalogs, np.tile(areas, (len(catalogs), 1)))
