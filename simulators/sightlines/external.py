"""Sightlines from CosmoDC2, or any light cone with its columns.

As in Park et al. (Section 7.2), a sightline ends on a galaxy near the source redshift, takes its
coarse convergence and shear from that galaxy, and leaves it out of the catalog.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import healpy
import numpy as np
from scipy.special import ndtri

from .background import Background, tabulate_background
from .index import (
    FOOTPRINT_NSIDE,
    PIXELS_PER_TILE,
    TILE_NSIDE,
    index_cone,
    interior,
    pixel_of,
    read_tile,
    visible,
)
from .lightcone import Halos, Sites, SkyGalaxies, Visit
from .photometry import scramble
from .settings import ExternalCone, Role, SightlineSettings
from .tangent import TangentPlane

_INTERIOR_FILE = "interior.npy"


@contextmanager
def open_external_cone(
    settings: SightlineSettings, cone: ExternalCone, *, seed: int, role: Role
) -> Iterator["IndexedCone"]:
    """Read the files once, into a temporary index that lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="sbilens-cone-") as name:
        folder = Path(name)
        footprint = index_cone(settings, cone, folder)
        pixels = interior(footprint, role, settings.cone_radius)
        if not len(pixels):
            area = len(footprint) * healpy.nside2pixarea(FOOTPRINT_NSIDE, degrees=True)
            raise ValueError(
                f"light_cone: no whole cone fits in the {role} part of its {area:.2g} deg². Give a "
                "larger unbroken area, with at least 10 rows per arcmin²."
            )
        np.save(folder / _INTERIOR_FILE, pixels)
        tiles = np.unique(pixels // PIXELS_PER_TILE)
        yield IndexedCone(
            settings, tabulate_background(settings.cosmology), folder, tiles, seed, role
        )


@dataclass
class IndexedCone:
    """A LightCone whose patches are HEALPix tiles."""

    settings: SightlineSettings
    background: Background
    folder: Path
    tiles: np.ndarray
    seed: int
    role: Role

    def plan(self, done: Sequence[Visit], *, count: int, per_patch: int) -> list[Visit]:
        """Every tile gives its next sites, which spreads them as widely as the footprint allows."""
        skip = done[-1].skip + done[-1].size if done else 0
        size = max(-(-count // len(self.tiles)), skip // 4)
        return [Visit(int(tile), skip, size) for tile in self.tiles]

    def open(self, patch: int) -> "Tile":
        if not (self.folder / _INTERIOR_FILE).exists():
            raise ValueError(f"workers: one cannot see {self.folder}. Set TMPDIR to a shared disk.")
        return Tile(self, patch)


class Tile:
    """One tile on its tangent plane, with as much of its neighbours as its cones can reach."""

    def __init__(self, cone: IndexedCone, tile: int) -> None:
        self._cone, self._tile = cone, tile
        self._plane = TangentPlane(*healpy.pix2ang(TILE_NSIDE, tile, nest=True, lonlat=True))
        neighbours = healpy.get_all_neighbours(TILE_NSIDE, tile, nest=True)
        rows = np.concatenate([read_tile(cone.folder, name) for name in (tile, *neighbours)])
        x, y = self._plane.project(rows["ra"], rows["dec"])
        reach = 3600 * healpy.max_pixrad(TILE_NSIDE, degrees=True) + cone.settings.cone_radius + 1
        near = np.hypot(x, y) < reach
        self._rows, self._x, self._y = rows[near], x[near], y[near]
        self.halos = self._find_halos()

    def sites(self, skip: int, count: int) -> Sites:
        rows = self._rows
        sources = np.flatnonzero(np.isfinite(rows["coarse"][:, 0]))
        pixel = pixel_of(FOOTPRINT_NSIDE, rows["ra"][sources], rows["dec"][sources])
        allowed = np.load(self._cone.folder / _INTERIOR_FILE, mmap_mode="r")
        own = np.searchsorted(allowed, PIXELS_PER_TILE * (self._tile + np.arange(2)))
        sources = sources[np.isin(pixel, allowed[own[0] : own[1]])]
        sources = sources[np.argsort(self._uniform(sources, stream=0))]
        if self._cone.role != "train":
            sources = self._separated(sources)
        sources = sources[skip : skip + count]

        north = self._plane.north(rows["ra"][sources], rows["dec"][sources])
        kappa, gamma1, gamma2 = rows["coarse"][sources].astype(float).T
        shear = (gamma1 + 1j * gamma2) * np.exp(-2j * north)
        coarse = np.column_stack([kappa, 0 * kappa, 0 * kappa, shear.real, shear.imag])
        return Sites(self._x[sources], self._y[sources], north, coarse)

    def galaxies(self, x: np.ndarray, y: np.ndarray) -> SkyGalaxies:
        seen = visible(self._rows, self._cone.settings.survey)
        columns = (self._rows[name][seen] for name in SkyGalaxies._fields[2:5])
        return SkyGalaxies(self._x[seen], self._y[seen], *columns)

    def coordinates(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(("ra", "dec"), self._plane.to_sky(x, y), strict=True))

    def _find_halos(self) -> Halos:
        halos = np.flatnonzero(self._rows["mass"])
        halos = halos[np.argsort(self._rows["redshift"][halos])]
        redshift, mass, given = (
            self._rows[name][halos].astype(float) for name in Halos._fields[2:]
        )
        normal = ndtri(self._uniform(halos, stream=1))
        drawn = self._cone.background.concentration(mass, redshift, normal)
        return Halos(
            self._x[halos], self._y[halos], redshift, mass, np.where(given > 0, given, drawn)
        )

    def _uniform(self, rows: np.ndarray, *, stream: int) -> np.ndarray:
        """A random number for each row that is the same in any tile and in any order of rows."""
        key = np.random.SeedSequence([self._cone.seed, stream]).generate_state(1, np.uint64)
        ra, dec = (self._rows[name][rows].view(np.uint64) for name in ("ra", "dec"))
        bits = np.asarray(scramble(ra ^ scramble(dec ^ key)))
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52

    def _separated(self, sources: np.ndarray) -> np.ndarray:
        """Sources whose cones overlap neither one another nor the next tile, chosen untraced."""
        radius = self._cone.settings.cone_radius
        position = self._x[sources] + 1j * self._y[sources]
        rim = (position[:, None] + 1.02 * radius * np.exp(2j * np.pi * np.arange(16) / 16)).ravel()
        tile = pixel_of(TILE_NSIDE, *self._plane.to_sky(rim.real, rim.imag))
        free = (tile == self._tile).reshape(-1, 16).all(axis=1)
        taken = []
        while free.any():
            taken.append(np.argmax(free))
            free &= np.abs(position - position[taken[-1]]) > 2 * radius
        return sources[taken]
