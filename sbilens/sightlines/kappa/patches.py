"""A patch of simulated sky as one survey sees it, with the fields that lie on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.centres import lens_brightness
from sbilens.sightlines.kappa.lenses import LENS, KnownLenses
from sbilens.sightlines.kappa.part import LENS_RADIUS
from sbilens.sightlines.kappa.rings import RINGS, ring_areas
from sbilens.sightlines.kappa.surveys import SurveyBands, SurveyMask
from sbilens.simulators.sightlines.lightcone import SkyGalaxies, central_halos, lensing, take_rows
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky

SITE = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "z_lens", "z_source", "shear_error")),
        *((name, "f8") for name in ("z_centre", "brightness", "dispersion")),
        ("centre", "i1"),
        ("own_halo", "i4"),  # the row of the halo whose central galaxy it is on, or -1
        *((name, "f4") for name in ("aperture", "inner_mask")),
        ("models_neighbours", "?"),
        # `observe_patch` fills in the rest.
        ("modelled", "i4", surveys.MOST_MODELLED),  # rows of the galaxies, padded with -1
        ("areas", "f4", RINGS),
        ("shear", "f8"),
        ("kappa", "f8"),
    ]
)
"""A field: where it lies, how it is observed, and its truth. Angles are in arcsec.

A lens's `brightness` starts as its error, or NaN if the catalog lacks the lens.
"""

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Each pair's field, radius and galaxy."""


@dataclass(frozen=True)
class ObservedPatch:
    """Galaxies at `places` (G, 2) with noisy `magnitudes` (G, bands), and `sites` of type SITE."""

    survey: SurveyBands
    places: np.ndarray
    magnitudes: np.ndarray
    sites: np.ndarray

    @property
    def lenses(self) -> KnownLenses:
        return KnownLenses(*(self.sites[name] for name in KnownLenses.__dataclass_fields__))

    def pairs(self) -> tuple[Pairs, Pairs]:
        """Of the galaxies that each field counts, and of those in its lens model."""
        sites = self.sites
        tree = KDTree(self.places, leafsize=64, balanced_tree=False)
        field, radius, galaxy = _within(sites, tree, sites["aperture"])
        modelled = np.flatnonzero(sites["models_neighbours"][field])
        modelled = modelled[(sites["modelled"][field[modelled]] == galaxy[modelled, None]).any(1)]
        neighbours = field[modelled], radius[modelled], galaxy[modelled]
        radius[modelled] = -1
        return (field, radius, galaxy), neighbours


def blank_sites(count: int) -> np.ndarray:
    """Random directions, of which nothing is known."""
    sites = np.zeros(count, SITE)
    sites[["shear_error", "z_centre", "brightness", "dispersion"]] = np.nan
    sites["own_halo"] = -1
    return sites


def _within(sites: np.ndarray, galaxies: KDTree, reach: np.ndarray) -> Pairs:
    pairs = KDTree(np.column_stack([sites["x"], sites["y"]]), leafsize=1).sparse_distance_matrix(
        galaxies,
        reach.max(initial=0),
        output_type="ndarray",
    )
    inside = pairs["v"] <= reach[pairs["i"]]
    field, galaxy = (pairs[name].astype("i4")[inside] for name in "ij")
    return field, pairs["v"].astype("f4")[inside], galaxy


class PatchView(NamedTuple):
    """The `galaxies` of a patch that a survey sees outside its `mask`, with their `magnitudes`."""

    survey: SurveyBands
    galaxies: SkyGalaxies
    magnitudes: np.ndarray
    mask: SurveyMask | None

    @classmethod
    def of(
        cls,
        galaxies: SkyGalaxies,
        survey: SurveyBands,
        rng: np.random.Generator,
        mask: SurveyMask | None = None,
    ) -> "PatchView":
        rows, magnitudes = survey.observe(galaxies.magnitudes, rng)
        if mask:
            held = mask.holds(galaxies.x[rows], galaxies.y[rows])
            rows, magnitudes = rows[held], magnitudes[held]
        return cls(survey, take_rows(galaxies, rows), magnitudes, mask)


def observe_patch(
    sky: BuiltInSky,
    patch: BuiltInPatch,
    view: PatchView,
    sites: np.ndarray,
    rng: np.random.Generator,
) -> ObservedPatch:
    """These sites with their truths, which leave out their own and their modelled halos."""
    survey, galaxies, magnitudes, mask = view
    sites, cuts = sites.copy(), (sites["inner_mask"], sites["aperture"])
    sites["areas"] = mask.areas(sites["x"], sites["y"], *cuts) if mask else ring_areas(*cuts)
    places = np.column_stack([galaxies.x, galaxies.y]).astype("f4")
    tree = KDTree(places, leafsize=64, balanced_tree=False)

    lenses = np.flatnonzero(sites["centre"] == LENS)
    field, radius, galaxy = _within(sites[lenses], tree, np.full(len(lenses), LENS_RADIUS))
    z_centre = sites["z_centre"][lenses]
    sites["brightness"][lenses] += lens_brightness(
        z_centre, field, radius, magnitudes[galaxy], survey
    )

    offered = np.flatnonzero(sites["models_neighbours"])
    field, radius, galaxy = _within(sites[offered], tree, sites["aperture"][offered])
    brightness = magnitudes[galaxy, survey.bands.index(survey.band)]
    chosen = surveys.choose_modelled(len(offered), field, radius, brightness, rng)
    field, galaxy = offered[field[chosen]], galaxy[chosen]
    slot = np.arange(len(field)) - np.searchsorted(field, field)
    sites["modelled"], without = -1, np.full(sites["modelled"].shape, -1)
    sites["modelled"][field, slot] = galaxy
    without[field, slot] = central_halos(patch.halos, take_rows(galaxies, galaxy))

    at = patch.sites_at(sites["x"], sites["y"], z_lens=sites["z_lens"], z_source=sites["z_source"])
    traced = lensing(sky, patch, at, without=np.column_stack([without, sites["own_halo"]]))
    noise = sites["shear_error"] * rng.standard_normal((2, len(sites)))
    sites["shear"] = np.hypot(traced["gamma1_ext"] + noise[0], traced["gamma2_ext"] + noise[1])
    sites["kappa"] = traced["kappa_ext"]
    return ObservedPatch(survey, places, magnitudes, sites)
