"""`sbilens infer kappa` on real fields, with what only this model can say of them."""

import logging
from dataclasses import replace

import numpy as np

from sbilens.data.description import SharedError
from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.observations.fields.pointings import KNOWN
from sbilens.observations.survey import SurveyFields
from sbilens.sightlines.controls import Sampling
from sbilens.sightlines.inference import COMPARED, FieldResults, posteriors_of
from sbilens.sightlines.kappa import geometry, mismatch, surveys
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import field_inputs
from sbilens.sightlines.kappa.lenses import KnownLenses, checked_lenses
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.reading import CountedFields

log = logging.getLogger(__name__)

_COMPARED_REDSHIFTS = 0.5, 2.0
_QUANTILES = {"p16": 0.16, "median": 0.5, "p84": 0.84}
_EVEN_RANKS = tuple((np.arange(16) + 0.5) / 16)


def infer_real_fields(
    model: KappaModel, found: SurveyFields, sampling: Sampling | None, request: Request
) -> FieldResults:
    own, options = found.lenses, request.options
    known = {name: getattr(own, name) for name in KNOWN}
    lenses, problems = checked_lenses(model.prior, len(own), centred_on=options.centred_on, **known)
    flags = tuple(flag or problem for flag, problem in zip(own.flags, problems, strict=True))
    if all(flags):
        reason = next(filter(None, problems))
        raise ValueError(f"{options.pointings or '--z-lens, --z-source'}: {reason}")
    if model.prior.lenses and options.centred_on is None and not lenses.centred:
        log.warning(
            "z_lens: is not given, so the fields are taken to be random directions. If they hold "
            "lenses, whose own groups would raise κ, give z_lens or --centred-on lens."
        )
    fields, usable = model.counter.real(found, lenses, sampling), np.array(flags) == ""
    feed = model.prepare(fields)
    assert feed.context is not None
    feed.context[:, :2] = np.transpose([np.where(own.z_lens > 0, own.z_lens, np.nan), own.z_source])
    feed = replace(feed, names=tuple(own.names), flags=flags, unusable=~usable, observed=True)
    posteriors, remarks, compared = posteriors_of(model, [feed], request), [], {}
    if lenses.z_lens.any():
        posteriors = replace(posteriors, conditions=_kappa_s(model, fields, usable))
    if lenses.centred:
        weighed = np.isfinite(np.fmax(fields.lenses.brightness, lenses.dispersion))[usable]
        remarks.append(
            f"{weighed.sum():,} of {len(weighed):,} lenses have a mass from their own row of the "
            "catalog, `theta_E` or `sigma_v`. The others are taken to be typical."
        )
    if (controls := fields.controls) is not None:
        compared = _compared(model, fields)
        ratio = controls.baseline.galaxies / fields.expected.baseline.galaxies
        remarks.append(f"The controls hold {ratio:.2f} times the simulated sky's galaxies.")
        if controls.around is not None:
            remarks.append(
                f"{len(controls.around):,} massive galaxies in them show a lens's group."
            )
        if usable.sum() >= mismatch.FEWEST_FIELDS:
            posteriors = _with_mismatch(model, posteriors, feed, fields, found)
    return FieldResults(posteriors, posteriors.context["relative_count"], compared, remarks)


def _kappa_s(model: KappaModel, fields: CountedFields, usable: np.ndarray) -> dict[str, np.ndarray]:
    """The convergence to the source, which is what most papers publish."""
    lenses = replace(fields.lenses, z_lens=0 * fields.lenses.z_lens)
    feed = model.prepare(replace(fields, lenses=lenses))
    found = np.where(usable, model.quantiles(feed, list(_QUANTILES.values())).T, np.nan)
    return {f"kappa_s_{name}": own for name, own in zip(_QUANTILES, found, strict=True)}


def _compared(model: KappaModel, fields: CountedFields) -> dict[str, np.ndarray]:
    assert fields.controls is not None
    (z_lens, z_source), centred = _COMPARED_REDSHIFTS, fields.lenses.centred
    tie = model.ties(fields.controls, fields.expected, None if centred else z_source)[0]
    scale = geometry.kappa_scale(np.array([z_lens * centred]), np.array([z_source]))
    label = COMPARED.replace("random fields", "galaxies like lenses") if centred else COMPARED
    return {f"{label}, at z = {z_source:g}": (np.sinh(tie.compared()) - 1) * scale}


def likeliest_mismatch(
    model: KappaModel, fields: CountedFields, found: SurveyFields, rows: np.ndarray
) -> mismatch.FieldMismatch:
    controls, observing = fields.controls, found.observing
    assert controls is not None and found.controls is not None
    redshifts = (np.median(own[rows]) for own in (fields.lenses.z_lens, fields.lenses.z_source))
    lenses = KnownLenses.at(len(controls.rings), *redshifts)
    inputs = field_inputs(controls.rings, lenses, fields.expected, controls.baseline)
    kappa = model.quantiles(RingFeed(names=("",) * len(inputs), x=inputs), [0.5])[:, 0]
    survey = surveys.nearest_survey(observing.bands, observing.limits, observing.depth)
    magnitudes, density = found.controls.catalogs.magnitudes, controls.baseline.galaxies
    faults = mismatch.fault_patterns(magnitudes, density, survey, model.census.classifier)
    return mismatch.find_mismatch(fields.rings.take(rows), controls, kappa, faults)


def _with_mismatch(
    model: KappaModel,
    posteriors: Posteriors,
    feed: RingFeed,
    fields: CountedFields,
    found: SurveyFields,
) -> Posteriors:
    """With a warning and a shared error, if a fault is clear and moves the fields' mean."""
    rows, rings = feed.usable_rows(), fields.rings
    fault = likeliest_mismatch(model, fields, found, rows)
    if fault.sigmas < mismatch.LEAST_SIGMAS:
        return posteriors
    mended = replace(rings, counts=rings.counts - rings.areas[..., None] * fault.density)
    before, after = (
        model.quantiles(own, _EVEN_RANKS).mean(axis=1)
        for own in (feed, model.prepare(replace(fields, rings=mended)))
    )
    shift, shared = (before - after)[rows].mean(), posteriors.shared_errors["controls"][rows].mean()
    if abs(shift) < 0.5 * np.hypot(before[rows].std() / np.sqrt(len(rows)), shared):
        return posteriors
    warning = (
        f"The lens fields differ from the controls in a way that lensing cannot explain "
        f"({fault.sigmas:.0f}σ). It is as if {fault.fault}, which would move each κ by about "
        f"{shift:+.3f}. That is carried as the shared error `mismatch`. Select both alike."
    )
    log.warning("%s", warning)
    config = posteriors.config
    return replace(
        posteriors,
        shared_errors={**posteriors.shared_errors, "mismatch": (before - after)[:, None]},
        config=config.updated(
            errors=config.errors | {"mismatch": SharedError()}, warnings=[warning]
        ),
    )
