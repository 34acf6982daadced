"""`sbilens infer` with a model that was trained for one sky, survey and pair of redshifts."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sbilens.data.feeds import numbered
from sbilens.data.kinds import Inference, Request
from sbilens.data.posteriors import Posteriors
from sbilens.models.folder import BUILT_IN_FOLDER, load_model
from sbilens.observations.catalogs import read_fields
from sbilens.observations.fields.cutting import Fields, has_central_object
from sbilens.observations.galaxies.observing import Observing
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import Accepted, read_survey
from sbilens.populations.convergence import REDSHIFT_TOLERANCE
from sbilens.populations.distributions import quantile_samples
from sbilens.populations.reweighting import Reweighted, reweight
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines import one_sky
from sbilens.sightlines.controls import (
    LEAST_CONTROLS,
    Sampling,
    check_enough,
    simulated_controls,
    unlike_any_sky,
)
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.feed import SightlineFeed, already_observed
from sbilens.sightlines.kappa.reading import photometry_of
from sbilens.sightlines.results import COMPARED, Review, with_budget
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey

log = logging.getLogger(__name__)

_CONTROL_DRAWS = 200


def infer_on_one_sky(model: Any, request: Request) -> Inference:
    kind = model.card.inputs
    if kind.data_sets(request.paths, request.options):
        return Inference(simulated_posteriors(model, request))
    trained, survey = kind.simulation, kind.survey
    fields, controls = _read(request, trained)
    posteriors = _posteriors(model, [observed_feed(fields, trained)], request)
    counts, sampling, comparisons = np.diff(fields.catalogs.offsets), None, {}
    if controls is None:
        posteriors = one_sky.with_sky_error(posteriors, trained)
        relative = counts / _average_count(survey)
        usable = [not flag for flag in fields.flags]
        if problem := unlike_any_sky(
            relative[usable], counts[usable].sum(), one_sky.TRUSTED_DENSITY
        ):
            raise ValueError(f"{request.paths[0]}: {problem}")
    else:
        sampling = Sampling.on_sky(controls.ra, controls.dec)
        random = _under_natural_prior(model, controls.catalogs, request)
        posteriors = one_sky.tied(posteriors, random, sampling, trained)
        relative = counts / np.diff(controls.catalogs.offsets).mean()
        both = np.array([np.nanmean(random.masses, axis=0), random.prior])
        comparisons = {COMPARED: tuple(quantile_samples(random.edges, both, 2000))}
    observing = Observing.of(survey, survey.limiting_magnitudes or {})
    return Review(posteriors, fields, observing, sampling, relative, comparisons).inference(request)


def simulated_posteriors(model: Any, request: Request) -> Posteriors:
    """Sets from another built-in sky than the model's get controls, drawn from that sky."""
    kind = model.card.inputs
    feeds = kind.read(request.paths, request.options, model.parameters)
    posteriors, trained = _posteriors(model, feeds, request), kind.simulation
    skies = [SightlineData.read(path).settings for path in request.paths]
    if all(one_sky.is_same_sky(sky, trained) for sky in skies):
        return posteriors
    sky = skies[0]
    if sky.light_cone or any(
        other.model_copy(update={"kappa": sky.kappa}) != sky for other in skies
    ):
        return with_budget(one_sky.with_sky_error(posteriors, trained), None)
    log.info("%s: is of another sky than the model's, so controls are drawn.", request.paths[0])
    errors = {"limiting_magnitudes": sky.survey.limiting_magnitudes}
    catalogs, sampling = simulated_controls(
        sky, kind.survey.model_copy(update=errors), request.seed
    )
    random = _under_natural_prior(model, catalogs, request)
    return with_budget(one_sky.tied(posteriors, random, sampling, trained), sampling)


def _average_count(survey: Survey) -> float:
    """The galaxies in a field of the default sky, by the sample that the built-in model holds."""
    built_in: Any = load_model(BUILT_IN_FOLDER / "kappa")
    density = built_in.census.expectation(photometry_of(survey)).baseline.galaxies
    return density * np.pi * (survey.aperture**2 - survey.inner_mask**2) / 3600


def _posteriors(model: Any, feeds: Sequence[Any], request: Request) -> Posteriors:
    return model.posteriors(feeds, draws=request.draws, seed=request.seed, workers=request.workers)


def _under_natural_prior(model: Any, controls: Catalogs, request: Request) -> Reweighted:
    feed = SightlineFeed(names=numbered(len(controls)), observe=already_observed(controls))
    draws = 2 if "grid" in model.arrays else _CONTROL_DRAWS
    seed = derive_seed(request.seed, "controls")
    return reweight(_posteriors(model, [feed], replace(request, draws=draws, seed=seed)))


def _read(request: Request, trained: SightlineSettings) -> tuple[Fields, Fields | None]:
    paths, options = request.paths, request.options
    if options.modelled:
        raise ValueError("--modelled: this model's κ includes every halo. Use the built-in kappa.")
    if options.center and not options.controls and (len(paths) > 1 or paths[0].is_dir()):
        fields, controls = read_fields(paths, trained.survey, options), None
    else:
        accepted = Accepted(least_controls=2 * LEAST_CONTROLS)
        found = read_survey(paths, options, accepted, survey=trained.survey, seed=request.seed)
        fields, controls = found.lenses, found.controls
    if controls is not None:
        check_enough(len(controls), options.controls)
    if np.isfinite(fields.gamma_ext).any():
        log.warning("gamma_ext: is not used by this model. The built-in kappa model takes it.")
    return _at_trained_redshifts(fields, trained, options), controls


def _at_trained_redshifts(
    fields: Fields, trained: SightlineSettings, options: ReadOptions
) -> Fields:
    flags, refusals = list(fields.flags), []
    for name, own in (("z_source", trained.source_redshift), ("z_lens", trained.lens_redshift)):
        given = getattr(fields, name)
        for row in np.flatnonzero(np.abs(given - (own or np.nan)) > REDSHIFT_TOLERANCE):
            refusals.append(
                f"its {name} is {given[row]:g}, and this model was trained for {own:g}. Use the "
                "built-in kappa model, which takes any redshifts."
            )
            flags[row] = flags[row] or refusals[-1]
    if all(flags):
        raise ValueError(f"{options.pointings or fields.names[0]}: {refusals[0]}")
    return replace(fields, flags=flags)


def observed_feed(fields: Fields, trained: SightlineSettings) -> SightlineFeed:
    survey = trained.survey
    central = has_central_object(fields.catalogs, survey.bands.index(survey.selection_band))
    warning = (
        "an object lies at the centre, so κ is too high if it is the lens: "
        "remove it, or retrain with inner_mask=5"
    )
    return SightlineFeed(
        names=tuple(fields.names),
        flags=tuple(
            flag or warning * bool(own) for flag, own in zip(fields.flags, central, strict=True)
        ),
        # An incomplete field would give a falsely low κ, which is worse than none.
        unusable=np.array([bool(flag) for flag in fields.flags]),
        observed=True,
        observe=already_observed(fields.catalogs),
    )
