"""Real catalogs, simulated sets and arrays in Python, as counts in rings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sbilens.data.feeds import batches
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.survey import SurveyFields
from sbilens.sightlines.controls import Sampling, check_enough, simulated_controls
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.dataset import KappaData
from sbilens.sightlines.kappa.lenses import KnownLenses, checked_lenses
from sbilens.sightlines.kappa.part import KappaPrior
from sbilens.sightlines.kappa.rings import (
    RING_AREAS,
    ExpectedCounts,
    RingBaseline,
    RingCounts,
    ring_areas,
)
from sbilens.simulators.sightlines.photometry import Catalogs, limiting_magnitudes
from sbilens.simulators.sightlines.settings import Survey

_ROWS_PER_READ = 2048


@dataclass(frozen=True)
class Controls:
    """Random fields of the lenses' survey, where they lie, and what they hold on average."""

    rings: RingCounts
    sampling: Sampling
    baseline: RingBaseline

    @classmethod
    def of(cls, rings: RingCounts, sampling: Sampling, expected: ExpectedCounts) -> "Controls":
        return cls(rings, sampling, RingBaseline.of_controls(rings, expected.baseline))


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
        expected, controls = self.census.expectation(survey), None

        def rings(own: Fields) -> RingCounts:
            areas = own.open_fraction * RING_AREAS
            return self.census.rings(own.catalogs, survey, areas, own.modelled)

        if found.controls is not None and sampling is not None:
            controls = Controls.of(rings(found.controls), sampling, expected)
        return CountedFields(rings(found.lenses), lenses, expected, controls, found.lenses.covered)

    def skies(self, path: Path) -> Iterator[CountedFields]:
        """The rows of a set from `simulate kappa`, a patch at a time."""
        data = KappaData.read(path)
        for name, ours in self.prior:
            theirs = getattr(data.prior, name)
            if isinstance(ours, tuple) and not ours[0] <= theirs[0] <= theirs[1] <= ours[1]:
                raise ValueError(f"{path}: has {name} of {theirs}, and the model takes {ours}.")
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
        lenses = self._lenses(len(data), sky.source_redshift, z_lens)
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
        **known: ArrayLike,
    ) -> CountedFields:
        """Whole fields in Python. Controls are taken to be independent of one another."""
        survey = self._accepted(Survey.model_validate(survey), "survey")
        for name, given in (("observations", catalogs), ("controls", controls or catalogs)):
            if not isinstance(given, Catalogs):
                raise ValueError(f"{name}: this model takes sightlines. Give them as Catalogs.")
            given.check(survey.bands)
            if np.isnan(given.magnitudes).any() or not np.isfinite(given.x + given.y).all():
                raise ValueError(f"{name}: hold NaN. A non-detection's magnitude is +inf.")
        expected, tied = self.census.expectation(bands_of(survey)), None
        if controls is not None:
            check_enough(len(controls), "controls")
            sampling = Sampling.in_patches(len(controls), len(controls))
            tied = Controls.of(self.whole(controls.within(survey), survey), sampling, expected)
        rings = self.whole(catalogs.within(survey), survey)
        return CountedFields(rings, self._lenses(len(catalogs), **known), expected, tied)

    def whole(self, catalogs: Catalogs, survey: Survey) -> RingCounts:
        """Fields with no holes, already cut to the survey, whose bands may be in any order."""
        seen = bands_of(survey)
        order = [survey.bands.index(band) for band in seen.bands]
        if order != sorted(order):
            catalogs = replace(catalogs, magnitudes=catalogs.magnitudes[:, order])
        return self.census.rings(catalogs, seen, ring_areas(survey.inner_mask, survey.aperture))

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

    def _lenses(
        self,
        count: int,
        z_source: ArrayLike | None = None,
        z_lens: ArrayLike | None = None,
        gamma_ext: ArrayLike | None = None,
        gamma_ext_err: ArrayLike | None = None,
    ) -> KnownLenses:
        given = (z_lens, z_source, gamma_ext, gamma_ext_err)
        columns = (np.broadcast_to(np.asarray(x, float), count) for x in given)
        lenses, problems = checked_lenses(self.prior, *columns)
        if any(problems):
            raise ValueError(next(filter(None, problems)))
        return lenses


def bands_of(survey: Survey) -> surveys.SurveyBands:
    return surveys.nearest_survey(survey.bands, limiting_magnitudes(survey), survey.depth)
