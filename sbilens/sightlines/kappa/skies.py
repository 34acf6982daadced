"""Drawing from the `kappa` model's prior: skies, their surveys, and fields on them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.lenses import LENS, LIKE_A_LENS, RANDOM
from sbilens.sightlines.kappa.part import KappaPrior
from sbilens.sightlines.kappa.patches import ObservedPatch, PatchView, observe_patch
from sbilens.sightlines.kappa.rings import ring_areas
from sbilens.sightlines.kappa.sites import lens_sites, like_sites, random_sites
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.lightcone import SkyGalaxies
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky

FIELDS_PER_PATCH = 96  # without controls
KAPPA_RANGE = (-0.25, 0.75)
MOST_COLOUR_SCATTER = 0.08  # mag, for what real photometry has beyond its errors
SKIES_PER_COSMOLOGY = 4  # since a cosmology's tables take as long as several patches
_CONTROLLED = (128, 56, 32)  # fields on a patch, by their centre
_LENS_SHARE = 0.42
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

    opened = [sky.open(number) for number in range(patches)]
    galaxies = [_scattered(patch.all_galaxies(), scatter, rng) for patch in opened]
    own = [others[number // _PATCHES_PER_SURVEY] for number in range(patches)]
    lenses = round(fields * _LENS_SHARE) if prior.lenses else 0
    observe = partial(_observed, prior, sky, opened, galaxies, rng)
    return SimulatedSky(
        observe([shared] * patches, _CONTROLLED if prior.lenses else (sum(_CONTROLLED), 0, 0)),
        observe(own, (fields - lenses, lenses, 0)),
    )


def _scattered(galaxies: SkyGalaxies, scatter: float, rng: np.random.Generator) -> SkyGalaxies:
    noise = scatter * rng.standard_normal(galaxies.magnitudes.shape, np.float32)
    return galaxies._replace(magnitudes=galaxies.magnitudes.astype("f4") + noise)


def _observed(
    prior: KappaPrior,
    sky: BuiltInSky,
    patches: list[BuiltInPatch],
    galaxies: list[SkyGalaxies],
    rng: np.random.Generator,
    seen_by: list[surveys.SurveyBands],
    counts: tuple[int, ...],
) -> list[ObservedPatch]:
    """With about `counts` fields of each kind of centre on a patch, in random order."""
    views = [
        PatchView.of(
            own, survey, rng, surveys.SurveyMask.draw(rng) if rng.random() < 0.45 else None
        )
        for own, survey in zip(galaxies, seen_by, strict=True)
    ]
    kinds = [[random_sites(prior, counts[RANDOM], rng) for _ in patches]]
    if counts[LENS]:
        kinds.append(lens_sites(prior, sky, patches, galaxies, counts[LENS], rng))
    if counts[LIKE_A_LENS]:
        kinds.append(like_sites(prior, patches, views, counts[LIKE_A_LENS], rng))
    return [
        _usable(observe_patch(sky, patch, view, rng.permutation(np.concatenate(sites)), rng))
        for patch, view, *sites in zip(patches, views, *kinds, strict=True)
    ]


def _usable(patch: ObservedPatch) -> ObservedPatch:
    sites = patch.sites
    whole = ring_areas(sites["inner_mask"], sites["aperture"]).sum(axis=1)
    kept = sites["areas"].sum(axis=1) > 0.9 * surveys.LEAST_COVERED * whole
    kept &= (sites["kappa"] > KAPPA_RANGE[0]) & (sites["kappa"] < KAPPA_RANGE[1])
    # Fields that had no neighbour to model are voids, and would lower the prior of the others.
    kept &= ~sites["models_neighbours"] | (sites["modelled"][:, 0] >= 0)
    return replace(patch, sites=sites[kept])
