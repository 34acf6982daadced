"""What every light cone supplies, and the one pipeline that turns it into sightlines.

A light cone is read a patch at a time. A patch is flat, with positions in arcsec, and holds three
tables: halos, galaxies and the coarse lensing of the places where a sightline may be put.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.spatial import KDTree

from .background import Background
from .photometry import Catalogs, offsets_from_counts
from .raytrace import LENSING_COLUMNS, nfw_lenses, trace
from .settings import BANDS, SightlineSettings


class Halos(NamedTuple):
    """Halos in order of redshift, with M200c in solar masses."""

    x: np.ndarray
    y: np.ndarray
    redshift: np.ndarray
    mass: np.ndarray
    concentration: np.ndarray


class Galaxies(NamedTuple):
    """Galaxies with their true magnitudes, (G, 6) in ugrizy."""

    x: np.ndarray
    y: np.ndarray
    redshift: np.ndarray
    log_stellar_mass: np.ndarray
    magnitudes: np.ndarray


class Sites(NamedTuple):
    """Places for sightlines. `coarse` is (N, 5) in LENSING_COLUMNS.

    `north` is the angle in radians from the patch's y axis to north, towards its x axis.
    """

    x: np.ndarray
    y: np.ndarray
    north: np.ndarray
    coarse: np.ndarray


Table = TypeVar("Table", Halos, Galaxies, Sites)


def take_rows(table: Table, rows: np.ndarray) -> Table:
    return type(table)(*(column[rows] for column in table))


def join_rows(tables: Sequence[Table]) -> Table:
    return type(tables[0])(*(np.concatenate(columns) for columns in zip(*tables, strict=True)))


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

    def galaxies(self, x: np.ndarray, y: np.ndarray) -> Galaxies:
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


def lensing(cone: LightCone, patch: Patch, sites: Sites) -> dict[str, np.ndarray]:
    """The calibrated convergence (Eq. 43) and the shear of each site, by name.

    With a lens redshift there are also `kappa_d`, `kappa_ds` and `kappa_ext` (Eq. 8).
    """
    settings, background = cone.settings, cone.background
    rendered, mean = trace(
        nfw_lenses(*patch.halos, background),
        sites.x,
        sites.y,
        aperture=settings.halo_aperture,
        source_distance=float(background.distance(settings.source_redshift)),
        lens_distance=float(background.distance(settings.lens_redshift or 0.0)),
    )
    total = dict(zip(LENSING_COLUMNS, (sites.coarse + rendered - mean).T, strict=True))
    shear = (total["gamma1"] + 1j * total["gamma2"]) * np.exp(2j * sites.north)
    total["gamma1"], total["gamma2"] = shear.real, shear.imag
    if settings.lens_redshift is None:
        del total["kappa_d"], total["kappa_ds"]
    else:
        kept = (1 - total["kappa_d"]) * (1 - total["kappa_s"]) / (1 - total["kappa_ds"])
        total["kappa_ext"] = 1 - kept
    return total


def cut_catalogs(
    galaxies: Galaxies, x: np.ndarray, y: np.ndarray, north: np.ndarray, settings: SightlineSettings
) -> Catalogs:
    """The galaxies in the survey's aperture around each position, brightest first."""
    tree = KDTree(np.column_stack([galaxies.x, galaxies.y]), leafsize=64, balanced_tree=False)
    pairs = KDTree(np.column_stack([x, y])).sparse_distance_matrix(
        tree, settings.survey.aperture, output_type="ndarray"
    )
    pairs = pairs[pairs["v"] > 0]  # leave out the source on which a sightline ends
    # The order must not tell redshifts or halos apart, since an observer's would not.
    order = np.argsort(1000.0 * pairs["i"] + galaxies.magnitudes[pairs["j"], BANDS.index("i")])
    sightline, members = pairs["i"][order], pairs["j"][order]
    offsets = offsets_from_counts(np.bincount(sightline, minlength=len(x)))
    offset = galaxies.x[members] - x[sightline] + 1j * (galaxies.y[members] - y[sightline])
    offset *= np.exp(1j * north)[sightline]
    bands = [BANDS.index(band) for band in settings.survey.bands]
    columns = (
        offset.real,
        offset.imag,
        galaxies.magnitudes[members][:, bands],
        galaxies.redshift[members],
        galaxies.log_stellar_mass[members],
    )
    return Catalogs(offsets, *(np.ascontiguousarray(column, np.float32) for column in columns))
