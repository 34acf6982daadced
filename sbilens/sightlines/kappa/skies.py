"""Drawing from the `kappa` model's prior: skies, their surveys, and fields on them."""

from dataclasses import dataclass, replace

import numpy as np

from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.part import KappaPrior
from sbilens.sightlines.kappa.patches import SITE, ObservedPatch, observe_patch
from sbilens.sightlines.kappa.rings import RING_EDGES, ring_areas
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

FIELDS_PER_PATCH = 192
KAPPA_RANGE = (-0.25, 0.75)
MOST_COLOUR_SCATTER = 0.08  # mag, for what real photometry has beyond its errors
SKIES_PER_COSMOLOGY = 4  # since a cosmology's tables take as long as several patches
_PATCHES_PER_SURVEY = 4
_DEEPEST = 26.7  # true magnitude


@dataclass(frozen=True)
class SimulatedSky:
    """Patches under one survey, whose fields control one another, and again under others."""

    controlled: list[ObservedPatch]
    uncontrolled: list[ObservedPatch]


def base_settings(depth: float = _DEEPEST) -> SightlineSettings:
    # With deep limits, the sky holds no more galaxies than `depth` asks for.
    survey = {"depth": min(depth, _DEEPEST), "limiting_magnitudes": {"i": 32.0}}
    return SightlineSettings.model_validate({"source_redshift": 4.0, "survey": survey})


def simulate_sky(
    prior: KappaPrior, seed: int, patches: int, fields: int, index: int
) -> SimulatedSky:
    """Each patch gets about so many `fields` without controls."""
    rng, (shallowest, deepest) = np.random.default_rng([seed, 1, index]), prior.depths
    depth = np.clip(rng.uniform(shallowest - 0.1, deepest + 0.2), *prior.depths)
    shared = surveys.draw_survey(depth, rng)
    depths = depth + rng.uniform(-0.3, 0.1, 1 + (patches - 1) // _PATCHES_PER_SURVEY)
    others = [surveys.draw_survey(value, rng) for value in np.clip(depths, *prior.depths)]
    # A galaxy may be a little bluer than zero in r - i, and its band's offset may brighten it.
    base = base_settings(max(s.true_depth + 0.2 * (s.band == "r") for s in [shared, *others]))
    group = np.random.default_rng([seed, 2, index // SKIES_PER_COSMOLOGY])
    cosmology = {"cosmology": draw_sky(base, group, prior.family).cosmology}
    settings = draw_sky(base, rng, prior.family).model_copy(update=cosmology)
    sky = BuiltInSky(settings, seed=int(rng.integers(2**62)))
    scatter = max(rng.uniform(-0.5, 1), 0) * MOST_COLOUR_SCATTER

    found = SimulatedSky([], [])
    for number in range(patches):
        patch = sky.open(number)
        galaxies = patch.all_galaxies()
        noise = scatter * rng.standard_normal(galaxies.magnitudes.shape, np.float32)
        galaxies = galaxies._replace(magnitudes=galaxies.magnitudes.astype("f4") + noise)
        for seen, survey, count in (
            (found.controlled, shared, FIELDS_PER_PATCH),
            (found.uncontrolled, others[number // _PATCHES_PER_SURVEY], fields),
        ):
            mask = surveys.SurveyMask.draw(rng) if rng.random() < 0.45 else None
            sites = draw_sites(prior, count, rng)
            seen.append(_usable(observe_patch(sky, patch, galaxies, survey, sites, rng, mask)))
    return found


def draw_sites(prior: KappaPrior, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random places, lenses and apertures. A quarter have no lens, and most no shear."""
    sites, (low, high) = np.zeros(count, SITE), prior.apertures
    sites["x"], sites["y"] = rng.uniform(RING_EDGES[-1], PATCH_SIDE - RING_EDGES[-1], (2, count))
    aperture = np.where(rng.random(count) < 0.1, 60, rng.uniform(low - 10, high + 20, count))
    sites["aperture"] = np.clip(aperture, low, high)
    inner_mask = np.maximum(surveys.WIDEST_INNER_MASK * rng.uniform(-1, 1, count), 0)
    sites["inner_mask"] = np.where(rng.random(count) < 0.6, surveys.INNER_MASK, inner_mask)
    sites["models_neighbours"] = rng.random(count) < 0.25

    low, high = np.sqrt(prior.source_redshifts)
    z_source = np.clip(rng.uniform(low - 0.02, high + 0.05, count) ** 2, *prior.source_redshifts)
    nearest, farthest = (
        prior.lens_redshifts[0],
        np.minimum(z_source - 0.05, prior.lens_redshifts[1]),
    )
    z_lens = nearest + (farthest - nearest) * rng.beta(1.1, 1.8, count)
    sites["z_source"] = z_source
    sites["z_lens"] = np.where((rng.random(count) < 0.25) | (farthest < nearest), 0.0, z_lens)
    error = np.exp(rng.uniform(*np.log(prior.shear_errors), count))
    sites["shear_error"] = np.where(rng.random(count) < 0.35, error, np.nan)
    return sites


def _usable(patch: ObservedPatch) -> ObservedPatch:
    sites = patch.sites
    whole = ring_areas(sites["inner_mask"], sites["aperture"]).sum(axis=1)
    kept = sites["areas"].sum(axis=1) > 0.9 * surveys.LEAST_COVERED * whole
    kept &= (sites["kappa"] > KAPPA_RANGE[0]) & (sites["kappa"] < KAPPA_RANGE[1])
    # Fields that had no neighbour to model are voids, and would lower the prior of the others.
    kept &= ~sites["models_neighbours"] | (sites["modelled"][:, 0] >= 0)
    return replace(patch, sites=sites[kept])
