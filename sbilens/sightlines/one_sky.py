"""Models that were trained on one simulated sky, when they meet another.

With controls their κ is tied by ranks. Without, the difference between skies is a shared error.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sbilens.data.feeds import numbered
from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.observations.fields.cutting import Fields, has_central_object
from sbilens.observations.options import ReadOptions
from sbilens.populations.convergence import REDSHIFT_TOLERANCE
from sbilens.populations.distributions import centres, moments, rebin
from sbilens.populations.reweighting import reweight
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.controls import Sampling
from sbilens.sightlines.feed import SightlineFeed, already_observed
from sbilens.sightlines.ranks import ERRORS, SkyErrors, Tie
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import SightlineSettings

_CONTROL_DRAWS = 200
_SKY_SETTINGS = {"cosmology", "matter", "relation", "galaxy_halo", "catalog_errors", "light_cone"}


# Root mean squares over the family of skies, from `scripts/validation/one_sky_errors.py`: the
# largest found for models of the default sky, and for any model.
DEFAULT_SKY_ERRORS = SkyErrors(0.79, 0.42, 0.10)
OTHER_SKY_ERRORS = SkyErrors(0.79, 0.56, 0.23)


def is_same_sky(first: SightlineSettings, second: SightlineSettings) -> bool:
    return first.model_dump(include=_SKY_SETTINGS) == second.model_dump(include=_SKY_SETTINGS)


def _sky_errors(trained: SightlineSettings) -> SkyErrors:
    return DEFAULT_SKY_ERRORS if is_same_sky(trained, SightlineSettings()) else OTHER_SKY_ERRORS


def with_sky_error(posteriors: Posteriors, trained: SightlineSettings) -> Posteriors:
    """The posteriors as they are, with the errors that they share for want of controls."""
    assert posteriors.natural_samples is not None
    mean, scale = posteriors.samples.mean(axis=1), posteriors.natural_samples.std()
    config = posteriors.config.updated(errors=ERRORS)
    return replace(
        posteriors, shared_errors=_sky_errors(trained).untied(mean, scale), config=config
    )


def tied(
    model: Any, posteriors: Posteriors, controls: Catalogs, sampling: Sampling, request: Request
) -> tuple[Posteriors, Tie]:
    """Posteriors under the natural prior, moved to their ranks among the controls."""
    feed = SightlineFeed(names=numbered(len(controls)), observe=already_observed(controls))
    draws, seed = (
        2 if "grid" in model.arrays else _CONTROL_DRAWS,
        derive_seed(request.seed, "controls"),
    )
    random = reweight(model.posteriors([feed], draws=draws, seed=seed, workers=request.workers))
    lenses, trained = reweight(posteriors), model.card.inputs.simulation
    edges, natural = lenses.edges, lenses.prior / lenses.prior.sum()
    usable = rebin(random.edges, random.masses[np.isfinite(random.masses[:, 0])], edges)
    tie = Tie.of(centres(edges), centres(edges), usable, natural)
    origins = edges + np.interp(edges, tie.points, tie.origins - tie.points)
    masses = np.maximum(rebin(edges, lenses.masses, origins), 0) + 1e-12 * natural
    masses, samples = masses / masses.sum(axis=1, keepdims=True), np.array(posteriors.samples)
    for row in np.flatnonzero(np.isfinite(masses[:, 0])):
        # A field's first draw came from its own galaxies, so it can seed the new ones.
        key = samples[row, 0].round(4).tobytes()
        ranks = np.random.default_rng(derive_seed(posteriors.seed, key)).random(samples.shape[1])
        samples[row, :, 0] = np.interp(ranks, np.append(0, np.cumsum(masses[row])), edges)
    excess = (moments(edges, masses)[0] - moments(edges, natural)[0])[:, None]
    fields = sampling.independent_fields(trained.source_redshift)
    moved = replace(
        posteriors,
        samples=samples,
        grid=centres(edges),
        density=(masses / np.diff(edges)).astype(np.float32),
        marginal_density=natural / np.diff(edges),
        marginal_samples=posteriors.natural_samples,
        prior_samples=posteriors.natural_samples,
        shared_errors=_sky_errors(trained).tied(excess, tie.spread, fields),
        config=posteriors.config.updated(errors=ERRORS),
    )
    return moved, tie


def at_trained_redshifts(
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
