"""What every light cone supplies, and the one pipeline that turns it into sightlines.

A light cone is read a patch at a time. A patch is flat, with positions in arcsec, and holds three
tables: halos, galaxies and the coarse lensing of the places where a sightline may be put.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .background import Background
from .photometry import Catalogs, offsets_from_counts
from .raytrace import LENSING_COLUMNS, nfw_lenses, trace
from .settings import BANDS, SightlineSettings, Survey


class Halos(NamedTuple):
    """Halos in order of redshift, with M200c in solar masses."""

    x: np.ndarray
    y: np.ndarray
    redshift: np.ndarray
    mass: np.ndarray
    concentration: np.ndarray


class SkyGalaxies(NamedTuple):
    """Galaxies with their true magnitudes, (G, 6) in ugrizy. Only the built-in sky knows `red`."""

    x: np.ndarray
    y: np.ndarray
    redshift: np.ndarray
    log_stellar_mass: np.ndarray
    magnitudes: np.ndarray
    red: np.ndarray | None = None


class Sites(NamedTuple):
    """Places for sightlines. `coarse` is (N, 7) in LENSING_COLUMNS, or their first five.

    `north` is the angle in radians from the patch's y axis to north, towards its x axis.
    `redshifts` (N, 2) gives each site a lens and a source of its own, in place of the settings'.
    """

    x: np.ndarray
    y: np.ndarray
    north: np.ndarray
    coarse: np.ndarray
    redshifts: np.ndarray | None = None


Table = TypeVar("Table", Halos, SkyGalaxies)


def take_rows(table: Table, rows: np.ndarray) -> Table:
    return type(table)(*(column[rows] for column in table if column is not None))


def join_halos(tables: Sequence[Halos]) -> Halos:
    return Halos(*(np.concatenate(columns) for columns in zip(*tables, strict=True)))


class Visit(NamedTuple):
    """A request for `size` sites of a patch, after its first `skip`."""

    patch: int
    skip: int
    size: int


class Patch(Protocol):
    halos: Halos
    """Those to trace: above the mass cut, and in front of the source."""

    def sites(self, skip: int, count: int) -> Sites:
        """Up to `count` sites, placed without regard to their convergence."""

    def galaxies(self, x: np.ndarray, y: np.ndarray) -> SkyGalaxies:
        """At least every galaxy that the survey could see around these positions."""

    def coordinates(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that tell a user where these positions are."""


class LightCone(Protocol):
    """The part of a sky that belongs to one role and seed. It is sent to workers."""

    settings: SightlineSettings
    background: Background

    def plan(self, done: Sequence[Visit], *, count: int, per_patch: int) -> list[Visit]:
        """Visits that add about `count` new sites, at `per_patch` each if there is sky enough."""

    def open(self, patch: int) -> Patch: ...


def lensing(
    cone: LightCone, patch: Patch, sites: Sites, *, without: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The calibrated convergence (Eq. 43) and the shear of each site, by name.

    With a lens redshift there are also `kappa_d`, `kappa_ds`, `kappa_ext` (Eq. 8) and the shear
    that a lens model measures. `without` (N, M) lists the rows of `patch.halos`, padded with -1,
    that each site's lens model includes. Those within the halo aperture are taken out.
    """
    settings, background = cone.settings, cone.background
    lens, source = background.distance(site_redshifts(settings, sites.redshifts)).T
    rendered, mean = trace(
        nfw_lenses(*patch.halos, background),
        sites.x,
        sites.y,
        aperture=settings.halo_aperture,
        source_distance=source,
        lens_distance=lens,
        without=without,
    )
    columns = sites.coarse + (rendered - mean)[:, : sites.coarse.shape[1]]
    columns[:, 3:] = (
        np.ascontiguousarray(columns[:, 3:]).view(complex) * np.exp(2j * sites.north)[:, None]
    ).view(float)
    total = dict(zip(LENSING_COLUMNS, columns.T, strict=False))
    if settings.lens_redshift is None and sites.redshifts is None:
        return {name: total[name] for name in ("kappa_s", "gamma1", "gamma2")}
    kept = (1 - total["kappa_d"]) * (1 - total["kappa_s"]) / (1 - total["kappa_ds"])
    return total | {"kappa_ext": 1 - kept}


def site_redshifts(settings: SightlineSettings, own: np.ndarray | None) -> np.ndarray:
    """The sites' own lens and source redshifts (N, 2), or else the settings' (1, 2)."""
    shared = [[settings.lens_redshift or 0.0, settings.source_redshift]]
    return np.array(shared) if own is None else own


def central_halos(halos: Halos, galaxies: SkyGalaxies) -> np.ndarray:
    """The row of the halo at whose centre each galaxy sits: -1 for a satellite, or if untraced."""
    if not len(halos.x):
        return np.full(len(galaxies.x), -1)
    row = np.minimum(np.searchsorted(halos.redshift, galaxies.redshift), len(halos.x) - 1)
    return np.where((halos.x[row] == galaxies.x) & (halos.y[row] == galaxies.y), row, -1)


def cut_members(
    galaxies: SkyGalaxies, x: np.ndarray, y: np.ndarray, north: np.ndarray, survey: Survey
) -> tuple[Catalogs, np.ndarray]:
    """The galaxies in the aperture around each position, brightest first, and their rows."""
    # The order must not tell redshifts or halos apart, since an observer's would not.
    order = np.argsort(galaxies.magnitudes[:, BANDS.index(survey.selection_band)], kind="stable")
    sorted_x, sorted_y, groups = galaxies.x[order], galaxies.y[order], [order[:0]]
    for site_x, site_y in zip(x, y, strict=True):
        squared = (sorted_x - site_x) ** 2 + (sorted_y - site_y) ** 2
        inside = np.flatnonzero(squared <= survey.aperture**2)
        groups.append(order[inside[squared[inside] > 0]])  # not the source on which it ends
    members, counts = np.concatenate(groups), np.array([len(group) for group in groups[1:]], int)
    offset = (galaxies.x + 1j * galaxies.y)[members] - np.repeat(x + 1j * y, counts)
    offset *= np.repeat(np.exp(1j * north), counts)
    bands = [BANDS.index(band) for band in survey.bands]
    columns = (
        offset.real,
        offset.imag,
        np.ascontiguousarray(galaxies.magnitudes[:, bands], np.float32).take(members, axis=0),
        galaxies.redshift[members],
        galaxies.log_stellar_mass[members],
    )
    singles = (np.ascontiguousarray(column, np.float32) for column in columns)
    return Catalogs(offsets_from_counts(counts), *singles), members


def cut_catalogs(
    galaxies: SkyGalaxies,
    x: np.ndarray,
    y: np.ndarray,
    north: np.ndarray,
    settings: SightlineSettings,
) -> Catalogs:
    """The noise-free catalog around each position."""
    return cut_members(galaxies, x, y, north, settings.survey)[0]
