"""Where the simulated fields lie, and what is known of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sbilens.sightlines.kappa.centres import like_lenses
from sbilens.sightlines.kappa.lenses import LENS, LIKE_A_LENS
from sbilens.sightlines.kappa.part import LENS_RADIUS, KappaPrior
from sbilens.sightlines.kappa.patches import PatchView, blank_sites
from sbilens.sightlines.kappa.rings import RING_EDGES
from sbilens.sightlines.kappa.surveys import WIDEST_INNER_MASK
from sbilens.simulators.sightlines.lightcone import SkyGalaxies, central_halos, take_rows
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

_MARGIN = RING_EDGES[-1]
_LEAST_GAP = 0.05  # between the redshifts of a lens and its source
_BRIGHTNESS_ERROR = 0.15  # mag, since a catalog's lens is blended with its arcs
_DISPERSION_ERROR = 0.04  # dex, whether it is measured or follows from θ_E


def random_sites(prior: KappaPrior, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random directions. A quarter ask for kappa_s, and most have no shear."""
    sites, (low, high) = blank_sites(count), prior.apertures
    sites["x"], sites["y"] = rng.uniform(_MARGIN, PATCH_SIDE - _MARGIN, (2, count))
    aperture = np.where(rng.random(count) < 0.1, 60, rng.uniform(low - 10, high + 20, count))
    sites["aperture"] = np.clip(aperture, low, high)
    masks: list[Any] = [0.0, prior.inner_mask, 5.0, rng.uniform(0, WIDEST_INNER_MASK, count)]
    sites["inner_mask"] = np.choose(rng.choice(4, count, p=[0.3, 0.45, 0.15, 0.1]), masks)
    sites["models_neighbours"] = rng.random(count) < 0.25
    least, most = np.log(prior.shear_errors)
    error = np.exp(rng.uniform(least, most, count))
    sites["shear_error"] = np.where(rng.random(count) < 0.35, error, np.nan)

    sites["z_source"], (nearest, most) = _sources(prior, np.zeros(count), rng), prior.lens_redshifts
    farthest = np.minimum(sites["z_source"] - _LEAST_GAP, most)
    z_lens = nearest + (farthest - nearest) * rng.beta(1.1, 1.8, count)
    sites["z_lens"] = np.where((rng.random(count) < 0.25) | (farthest < nearest), 0.0, z_lens)
    return sites


def _sources(prior: KappaPrior, z_lens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    nearest, farthest = (
        np.maximum(prior.source_redshifts[0], z_lens + _LEAST_GAP),
        prior.source_redshifts[1],
    )
    drawn = rng.uniform(np.sqrt(nearest) - 0.02, np.sqrt(farthest) + 0.05) ** 2
    return np.clip(drawn, nearest, farthest)


def _have_room(prior: KappaPrior, galaxies: SkyGalaxies, redshift: np.ndarray) -> np.ndarray:
    inside = np.maximum(*np.abs(np.array(galaxies[:2]) - PATCH_SIDE / 2)) < PATCH_SIDE / 2 - _MARGIN
    return inside & (redshift < prior.source_redshifts[1] - _LEAST_GAP)


def _on_galaxies(
    prior: KappaPrior,
    patch: BuiltInPatch,
    galaxies: SkyGalaxies,
    redshift: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    sites = random_sites(prior, len(redshift), rng)
    sites["x"], sites["y"] = galaxies.x, galaxies.y
    sites["own_halo"] = central_halos(patch.halos, galaxies)
    sites["inner_mask"] = np.maximum(sites["inner_mask"], LENS_RADIUS)
    sites["z_centre"] = sites["z_lens"] = redshift
    sites["z_source"] = _sources(prior, redshift, rng)
    return sites


def lens_sites(
    prior: KappaPrior,
    sky: BuiltInSky,
    patches: Sequence[BuiltInPatch],
    galaxies: Sequence[SkyGalaxies],
    count: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """On galaxies drawn by cross-section: `count` to a patch, but more where there are more."""
    population, (nearest, farthest) = prior.lenses, prior.lens_redshifts
    assert population is not None
    dispersions, weights = [], []
    for own in galaxies:
        z = own.redshift
        dispersions.append(population.draw_dispersions(own, sky.settings.galaxy_halo, rng))
        # The network is told the redshift, so any weight on it will do. This one peaks near 0.4.
        weight = _have_room(prior, own, z) * (z >= nearest) * (z <= farthest) / (0.15 + z) ** 2
        weights.append(weight * population.cross_sections(dispersions[-1]))
    rate, found = count * len(patches) / sum(own.sum() for own in weights), []
    zero_point = rng.normal(0, population.zero_point_error)
    for patch, own, dispersion, weight in zip(patches, galaxies, dispersions, weights, strict=True):
        rows = np.repeat(
            np.arange(len(weight)), (rate * weight + rng.random(len(weight))).astype(int)
        )
        sites = _on_galaxies(prior, patch, take_rows(own, rows), own.redshift[rows], rng)
        which_kappa, has_row, has_dispersion = rng.random((3, len(rows)))
        sites["centre"] = LENS
        sites["z_lens"][which_kappa < 0.2] = 0
        sites["z_centre"][which_kappa < 0.07] = np.nan
        error = rng.normal(0, _BRIGHTNESS_ERROR, len(rows))
        sites["brightness"] = np.where(has_row < 0.7, error, np.nan)
        measured = dispersion[rows] * 10 ** rng.normal(zero_point, _DISPERSION_ERROR, len(rows))
        sites["dispersion"] = np.where(has_dispersion < 0.3, measured, np.nan)
        found.append(sites)
    return found


def like_sites(
    prior: KappaPrior,
    patches: Sequence[BuiltInPatch],
    views: Sequence[PatchView],
    count: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """On galaxies that look like lenses, at their photometric redshifts: up to `count` each."""
    chosen = []
    for view in views:
        rows, redshift, brightness = like_lenses(view.magnitudes, view.survey)
        room = _have_room(prior, take_rows(view.galaxies, rows), redshift)
        chosen.append((rows[room], redshift[room], brightness[room]))
    share, found = count * len(views) / max(sum(len(own[0]) for own in chosen), 1), []
    for patch, view, own in zip(patches, views, chosen, strict=True):
        kept = rng.random(len(own[0])) < share
        rows, redshift, brightness = (values[kept] for values in own)
        sites = _on_galaxies(prior, patch, take_rows(view.galaxies, rows), redshift, rng)
        sites["brightness"] = brightness
        plain = ["centre", "inner_mask", "models_neighbours", "shear_error"]
        sites[plain] = LIKE_A_LENS, LENS_RADIUS, False, np.nan
        found.append(sites)
    return found
