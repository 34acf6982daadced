"""Real catalogs, simulated sets and arrays in Python, as feeds of the `kappa` model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sbilens.data.feeds import batches
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import Accepted, SurveyFields, read_survey
from sbilens.sightlines.controls import LEAST_CONTROLS, Sampling, check_enough, simulated_controls
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.classes import Photometry
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import Expectation, Lenses
from sbilens.sightlines.kappa.model import Controls
from sbilens.sightlines.kappa.rings import RING_AREAS, RING_EDGES, Rings, ring_areas
from sbilens.simulators.sightlines.photometry import Catalogs, limiting_magnitudes
from sbilens.simulators.sightlines.settings import Survey

if TYPE_CHECKING:
    from sbilens.sightlines.kappa.model import KappaModel

log = logging.getLogger(__name__)

ACCEPTED = Accepted(
    ring_edges=tuple(RING_EDGES.tolist()),
    inner_mask=surveys.INNER_MASK,
    depths=surveys.DEPTHS,
    apertures=surveys.APERTURES,
    least_covered=surveys.LEAST_COVERED,
    least_controls=2 * LEAST_CONTROLS,
    most_control_galaxies=2_000_000,  # more would take longer, and sample the same structures
)
ASSUMED_SHEAR_ERROR = 0.03  # lens models' shears hold about this much that is not external
_ROWS_PER_READ = 2048


@dataclass(frozen=True)
class Reading:
    """A feed, with what its fields were measured against."""

    feed: RingFeed
    expected: Expectation
    controls: Controls | None


def read_catalogs(
    model: "KappaModel", paths: Sequence[Path], options: ReadOptions, seed: int
) -> tuple[Reading, SurveyFields]:
    if options.center is not None and options.z_source is None:
        raise ValueError("--z-source: is needed, with --z-lens for the external convergence.")
    found = read_survey(paths, options, ACCEPTED, seed=seed)
    fields, observing = found.lenses, found.observing
    lenses, problems = checked_lenses(
        fields.z_lens, fields.z_source, fields.gamma_ext, fields.gamma_ext_err
    )
    flags = [flag or problem for flag, problem in zip(fields.flags, problems, strict=True)]
    if all(flags):
        reason = next(problem for problem in problems if problem)
        raise ValueError(f"{options.pointings or '--z-lens, --z-source'}: {reason}")
    photometry = surveys.nearest_photometry(observing.bands, observing.limits, observing.depth)
    expected = model.census.expectation(photometry)

    def rings(own: Fields) -> Rings:
        areas = own.open_fraction * RING_AREAS
        return model.census.rings(own.catalogs, photometry, areas, own.modelled)

    controls = None
    if found.controls is not None:
        check_enough(len(found.controls), options.controls)
        sampling = Sampling.on_sky(found.controls.ra, found.controls.dec)
        controls = Controls.of(rings(found.controls), sampling, expected)
    feed = model.prepare(rings(fields), lenses, expected, controls, fields.covered)
    assert feed.context is not None
    feed.context[:, :2] = np.column_stack(
        [np.where(fields.z_lens > 0, fields.z_lens, np.nan), fields.z_source]
    )
    unusable = np.array([bool(flag) for flag in flags])
    feed = replace(
        feed, names=tuple(fields.names), flags=tuple(flags), unusable=unusable, observed=True
    )
    return Reading(feed, expected, controls), found


def checked_lenses(
    z_lens: np.ndarray, z_source: np.ndarray, shear: np.ndarray, shear_error: np.ndarray
) -> tuple[Lenses, list[str]]:
    """Lenses that the network can take, and for each "" or why it had to be replaced."""
    (nearest, farthest), (least, most) = surveys.SOURCE_REDSHIFTS, surveys.LENS_REDSHIFTS
    has_lens = ~np.isnan(z_lens) & (z_lens != 0)
    faults = {
        "z_source is missing. Give it as a column of the pointings, or as --z-source.": np.isnan(
            z_source
        ),
        f"z_source must be from {nearest:g} to {farthest:g}.": (z_source < nearest)
        | (z_source > farthest),
        "z_lens is missing, and the other lenses have one.": ~has_lens & has_lens.any(),
        f"z_lens must be from {least:g} to {most:g}, and 0.05 or more below z_source.": has_lens
        & ((z_lens < least) | (z_lens > np.minimum(most, z_source - 0.05 + 1e-9))),
        "gamma_ext must be a modulus from 0 to 1, and its error not negative.": (shear < 0)
        | (shear > 1)
        | (shear_error < 0),
    }
    problems = np.select(list(faults.values()), list(faults), "")
    fit = problems == ""
    if assumed := int(np.sum(fit & ~np.isnan(shear) & np.isnan(shear_error))):
        log.warning(
            "%d shears have no gamma_ext_err, so %g is assumed.", assumed, ASSUMED_SHEAR_ERROR
        )
    error = np.maximum(np.nan_to_num(shear_error, nan=ASSUMED_SHEAR_ERROR), surveys.SHEAR_ERRORS[0])
    used = fit & ~np.isnan(shear) & (error <= surveys.SHEAR_ERRORS[1])
    lenses = Lenses(
        np.where(fit & has_lens, z_lens, 0.0),
        np.where(fit, z_source, 2.0),
        np.where(used, shear, np.nan),
        np.where(used, error, np.nan),
    )
    return lenses, problems.tolist()


def read_simulated(model: "KappaModel", path: Path, seed: int) -> Reading:
    """A simulated set. The built-in sky is as wide as need be, so controls are drawn from it."""
    data = SightlineData.read(path)
    sky, label = data.settings, data.settings.label_name
    if label not in ("kappa_s", "kappa_ext"):
        raise ValueError(
            f"{path}: is labelled with {label}, and the model gives kappa_ext or kappa_s."
        )
    survey = _accepted(sky.survey, path)
    lenses = _given_lenses(
        len(data), sky.source_redshift, sky.lens_redshift if label == "kappa_ext" else None
    )
    expected, controls = model.census.expectation(photometry_of(survey)), None
    if sky.light_cone is None:
        catalogs, sampling = simulated_controls(sky, survey, seed)
        controls = Controls.of(whole_rings(model, catalogs, survey), sampling, expected)
    parts = [
        whole_rings(model, data.observe(rows, seed=data.seed, survey=survey), survey)
        for rows in batches(np.arange(len(data)), _ROWS_PER_READ)
    ]
    feed = model.prepare(Rings.concatenate(parts), lenses, expected, controls)
    feed = replace(feed, theta=data.theta, parameters=("kappa",))
    return Reading(feed, expected, controls)


def given_in_python(
    model: "KappaModel",
    catalogs: Catalogs,
    *,
    survey: Survey | Mapping[str, Any],
    controls: Catalogs | None = None,
    **known: ArrayLike,
) -> RingFeed:
    """Whole fields. Controls are taken to be independent of one another."""
    survey = _accepted(Survey.model_validate(survey), "survey")
    for name, given in (("observations", catalogs), ("controls", controls or catalogs)):
        if not isinstance(given, Catalogs):
            raise ValueError(f"{name}: this model takes sightlines. Give them as Catalogs.")
        given.check(survey.bands)
        if np.isnan(given.magnitudes).any() or not np.isfinite(given.x + given.y).all():
            raise ValueError(f"{name}: hold NaN. A non-detection's magnitude is +inf.")
    expected, tied = model.census.expectation(photometry_of(survey)), None
    if controls is not None:
        check_enough(len(controls), "controls")
        sampling = Sampling.in_patches(len(controls), len(controls))
        tied = Controls.of(whole_rings(model, controls.within(survey), survey), sampling, expected)
    rings = whole_rings(model, catalogs.within(survey), survey)
    return model.prepare(rings, _given_lenses(len(catalogs), **known), expected, tied)


def photometry_of(survey: Survey) -> Photometry:
    return surveys.nearest_photometry(survey.bands, limiting_magnitudes(survey), survey.depth)


def whole_rings(model: "KappaModel", catalogs: Catalogs, survey: Survey) -> Rings:
    """Fields with no holes, already cut to the survey, whose bands may be in any order."""
    photometry = photometry_of(survey)
    order = [survey.bands.index(band) for band in photometry.bands]
    if order != sorted(order):
        catalogs = replace(catalogs, magnitudes=catalogs.magnitudes[:, order])
    return model.census.rings(catalogs, photometry, ring_areas(survey.inner_mask, survey.aperture))


def _accepted(survey: Survey, origin: object) -> Survey:
    """The survey, cut down to the model's depth and aperture."""
    for name, least in (("depth", surveys.DEPTHS[0]), ("aperture", surveys.APERTURES[0])):
        if getattr(survey, name) < least:
            raise ValueError(f"{origin}: its {name} must be {least:g} or more for this model.")
    if survey.inner_mask > surveys.WIDEST_INNER_MASK:
        raise ValueError(f"{origin}: its inner_mask must be {surveys.WIDEST_INNER_MASK:g} or less.")
    depth, aperture = (
        min(survey.depth, surveys.DEPTHS[1]),
        min(survey.aperture, surveys.APERTURES[1]),
    )
    return survey.model_copy(update={"depth": depth, "aperture": aperture})


def _given_lenses(
    count: int,
    z_source: ArrayLike | None = None,
    z_lens: ArrayLike | None = None,
    gamma_ext: ArrayLike | None = None,
    gamma_ext_err: ArrayLike | None = None,
) -> Lenses:
    given = (z_lens, z_source, gamma_ext, gamma_ext_err)
    lenses, problems = checked_lenses(
        *(np.broadcast_to(np.asarray(x, float), count) for x in given)
    )
    if any(problems):
        raise ValueError(next(filter(None, problems)))
    return lenses
