"""Models that were trained on one simulated sky, when they meet another.

With controls their κ is tied by ranks. Without, the difference between skies is a shared error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import centres, moments, rebin
from sbilens.populations.reweighting import Reweighted, reweight
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.controls import ERRORS, Sampling, control_errors
from sbilens.sightlines.ranks import same_rank
from sbilens.simulators.sightlines.settings import SightlineSettings

_SKY_SETTINGS = {"cosmology", "matter", "relation", "galaxy_halo", "catalog_errors", "light_cone"}


class SkyErrors(NamedTuple):
    """Without controls a posterior mean is off by `zero` times κ's natural scatter, and by
    `free_amplitude` times itself. With controls, `amplitude` times itself is left.
    """

    zero: float
    free_amplitude: float
    amplitude: float


# Root mean squares over the family of skies, from `scripts/kappa/one_sky_errors.py`: the largest
# found for models of the default sky, and for any model, which includes those of release 0.1.
DEFAULT_SKY_ERRORS = SkyErrors(0.79, 0.42, 0.10)
OTHER_SKY_ERRORS = SkyErrors(0.79, 0.56, 0.23)
# Beyond these multiples of the average sky's density, those errors would not cover the bias.
TRUSTED_DENSITY = (0.72, 2.0)


def is_same_sky(first: SightlineSettings, second: SightlineSettings) -> bool:
    return first.model_dump(include=_SKY_SETTINGS) == second.model_dump(include=_SKY_SETTINGS)


def _sky_errors(trained: SightlineSettings) -> SkyErrors:
    return DEFAULT_SKY_ERRORS if is_same_sky(trained, SightlineSettings()) else OTHER_SKY_ERRORS


def with_sky_error(posteriors: Posteriors, trained: SightlineSettings) -> Posteriors:
    """The posteriors as they are, with the errors that they share for want of controls."""
    assert posteriors.natural_samples is not None
    sizes, mean = _sky_errors(trained), posteriors.samples.mean(axis=1)
    errors = {
        "sky": sizes.zero * posteriors.natural_samples.std() + 0 * mean,
        "amplitude": sizes.free_amplitude * mean,
    }
    return replace(
        posteriors, shared_errors=errors, config=posteriors.config.updated(errors=ERRORS)
    )


def tied(
    posteriors: Posteriors, controls: Reweighted, sampling: Sampling, trained: SightlineSettings
) -> Posteriors:
    """Posteriors under the natural prior, moved to their ranks among the reweighted `controls`."""
    lenses = reweight(posteriors)
    edges, natural = lenses.edges, lenses.prior / lenses.prior.sum()
    usable = rebin(controls.edges, controls.masses[np.isfinite(controls.masses[:, 0])], edges)
    densities = (np.interp(edges, centres(edges), own) for own in (usable.mean(axis=0), natural))
    origins = same_rank(edges, *densities)

    def moved(masses: np.ndarray) -> np.ndarray:
        own = np.maximum(rebin(edges, masses, origins), 0) + 1e-12 * natural
        return own / own.sum(axis=1, keepdims=True)

    masses, samples = moved(lenses.masses), posteriors.samples.copy()
    for row in np.flatnonzero(np.isfinite(masses[:, 0])):
        # A field's first draw came from its own galaxies, so it can seed the new ones.
        rng = np.random.default_rng(
            derive_seed(posteriors.seed, samples[row, 0].round(4).tobytes())
        )
        below = np.append(0, np.cumsum(masses[row]))
        samples[row, :, 0] = np.interp(rng.random(samples.shape[1]), below, edges)
    excess = (moments(edges, masses)[0] - moments(edges, natural)[0])[:, None]
    fields = sampling.independent_fields(trained.source_redshift)
    errors = control_errors(fields, moments(edges, moved(usable))[0].std(), excess)
    return replace(
        posteriors,
        samples=samples,
        grid=centres(edges),
        density=(masses / np.diff(edges)).astype(np.float32),
        marginal_density=natural / np.diff(edges),
        marginal_samples=posteriors.natural_samples,
        prior_samples=posteriors.natural_samples,
        shared_errors=errors | {"amplitude": _sky_errors(trained).amplitude * excess},
        config=posteriors.config.updated(errors=ERRORS),
    )
