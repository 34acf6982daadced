"""Observing a patch of simulated sky: each galaxy is classified once, for many fields."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.classes import CLASSES, GalaxyClassifier, Photometry
from sbilens.sightlines.kappa.rings import MODELLED_EDGES, Rings, count_in_rings, ring_areas
from sbilens.simulators.sightlines.lightcone import Galaxies, central_halos, lensing, take_rows
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE


@dataclass(frozen=True)
class Plan:
    """How a patch is observed. Each array has a value for each field.

    `modelled` marks those whose lens model may include neighbours.
    `colour_scatter` (mag) is added to each band, for what real photometry has beyond its errors.
    """

    z_lens: np.ndarray
    z_source: np.ndarray
    photometries: Sequence[Photometry]
    aperture: np.ndarray
    inner_mask: np.ndarray
    modelled: np.ndarray
    mask: surveys.Mask | None = None
    colour_scatter: float = 0.0


@dataclass(frozen=True)
class Observed:
    """The fields as each photometry sees them, their κ, and the complex shear of a lens model."""

    rings: list[Rings]
    kappa: np.ndarray
    shear: np.ndarray


def observe_patch(
    sky: BuiltInSky, index: int, plan: Plan, classifier: GalaxyClassifier, rng: np.random.Generator
) -> Observed:
    patch, count = sky.open(index), len(plan.z_source)
    margin = max(sky.settings.halo_aperture, plan.aperture.max())
    x, y = rng.uniform(margin, PATCH_SIDE - margin, (2, count))
    galaxies = patch.all_galaxies()
    areas = ring_areas(plan.inner_mask, plan.aperture)
    if plan.mask is not None:
        galaxies = take_rows(galaxies, np.flatnonzero(plan.mask.holds(galaxies.x, galaxies.y)))
        areas = plan.mask.areas(x, y, plan.inner_mask, plan.aperture)
    galaxies, shares, seen_by_all = _classified(galaxies, plan, classifier, rng)

    tree = KDTree(np.column_stack([galaxies.x, galaxies.y]), leafsize=64, balanced_tree=False)
    pairs = KDTree(np.column_stack([x, y]), leafsize=1).sparse_distance_matrix(
        tree, plan.aperture.max(), output_type="ndarray"
    )
    field, galaxy, radius = (
        pairs["i"].astype("i4"),
        pairs["j"].astype("i4"),
        pairs["v"].astype("f4"),
    )
    inside = radius <= plan.aperture[field]
    field, galaxy, radius = field[inside], galaxy[inside], radius[inside]
    chosen = np.arange(0)
    if plan.modelled.any():
        magnitude = np.where(seen_by_all, galaxies.magnitudes[:, BANDS.index("i")], np.inf)
        chosen = surveys.choose_modelled(plan.modelled, field, radius, magnitude[galaxy], rng)
    own = field[chosen], radius[chosen], galaxy[chosen]
    modelled = count_in_rings(count, *own, shares, MODELLED_EDGES)
    radius[chosen] = -1
    radius[radius < plan.inner_mask[field]] = -1
    counts = count_in_rings(count, field, radius, galaxy, shares)

    without = np.full((count, surveys.MOST_MODELLED), -1)
    place = np.arange(len(chosen)) - np.searchsorted(own[0], own[0])
    without[own[0], place] = central_halos(patch.halos, take_rows(galaxies, own[2]))
    sites = patch.sites_at(x, y, z_lens=plan.z_lens, z_source=plan.z_source)
    traced = lensing(sky, patch, sites, without=without)
    views = [slice(start, start + CLASSES) for start in range(0, shares.shape[1], CLASSES)]
    return Observed(
        [Rings(counts[..., view], areas, modelled[..., view]) for view in views],
        traced["kappa_ext"],
        traced["gamma1_ext"] + 1j * traced["gamma2_ext"],
    )


def _classified(
    galaxies: Galaxies, plan: Plan, classifier: GalaxyClassifier, rng: np.random.Generator
) -> tuple[Galaxies, np.ndarray, np.ndarray]:
    """The galaxies that any photometry sees, each one's classes side by side, and if all see it."""
    true = galaxies.magnitudes.astype(np.float32)
    true += plan.colour_scatter * rng.standard_normal(true.shape, np.float32)
    views = [photometry.observe(true, rng) for photometry in plan.photometries]
    times_seen = np.bincount(np.concatenate([rows for rows, _ in views]), minlength=len(true))
    kept, place = np.flatnonzero(times_seen), np.cumsum(times_seen > 0) - 1
    shares = np.zeros((len(kept), len(views), CLASSES), np.float32)
    for view, (photometry, (rows, seen)) in enumerate(zip(plan.photometries, views, strict=True)):
        shares[place[rows], view] = classifier(seen, photometry)
    return take_rows(galaxies, kept), shares.reshape(len(kept), -1), times_seen[kept] == len(views)
