"""The built-in light cone: as many independent patches of sky as are asked for, from a seed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from .background import ARCSEC, tabulate_background
from .coarse import CoarseModel
from .galaxies import lightest_host, populate
from .lightcone import Halos, Sites, SkyGalaxies, Visit, join_halos, site_redshifts, take_rows
from .photometry import true_depth
from .settings import BANDS, Role, SightlineSettings
from .structure import CELL, GRID, PATCH_SIDE, shell_edges, tabulate_structure

_MATTER, _SITES, _GALAXIES, _LOSSES = range(4)  # random streams of a patch
_BLUEST_R_MINUS_I = -0.4


def _magnitude_offsets(settings: SightlineSettings) -> np.ndarray:
    return np.array([settings.catalog_errors.magnitude_offsets.get(band, 0.0) for band in BANDS])


def _faintest_i(settings: SightlineSettings) -> float:
    """The faintest i magnitude, before offsets and noise, that the survey could see."""
    band = settings.survey.selection_band
    depth = true_depth(settings.survey) - _magnitude_offsets(settings)[BANDS.index(band)]
    return depth - (_BLUEST_R_MINUS_I if band == "r" else 0.0)


@lru_cache(maxsize=16)
def _tabulate(settings_json: str) -> tuple[CoarseModel, np.ndarray]:
    settings = SightlineSettings.model_validate_json(settings_json)
    background = tabulate_background(settings.cosmology)
    near_redshift = background.redshift(shell_edges(background)[:-1])
    lightest = lightest_host(
        near_redshift, _faintest_i(settings), settings.relation, settings.galaxy_halo, background
    )
    structure = tabulate_structure(background, settings.matter, lightest, settings.min_halo_mass)
    return CoarseModel.tabulate(structure, settings.halo_aperture), lightest


class BuiltInSky:
    """A LightCone whose patches differ for every role and seed."""

    def __init__(self, settings: SightlineSettings, *, seed: int, role: Role = "train") -> None:
        self.settings, self.seed, self.role = settings, seed, role
        self.coarse, self.lightest = _tabulate(settings.model_dump_json(exclude={"kappa", "label"}))
        self.structure = self.coarse.structure
        self.background = self.structure.background
        self.lattice_side = int(PATCH_SIDE / (2 * settings.cone_radius))

        near = shell_edges(self.background)[:-1, None]
        near_redshift = self.background.redshift(near)
        heaviest = self.structure.log_masses[..., -1]
        above_cut = np.arange(heaviest.shape[1]) > 0
        # Groups of halos, by shell and mass class: those that lens, and those that only shine.
        self.lensing_groups = (near_redshift < settings.source_redshift) & above_cut
        self.other_groups = ~self.lensing_groups & (heaviest > self.lightest[:, None])
        radius = self.background.halo_radius(10**heaviest, near_redshift) / (near * ARCSEC)
        self.other_reach = settings.relation.satellite_reach * radius[self.other_groups]

    def plan(self, done: Sequence[Visit], *, count: int, per_patch: int) -> list[Visit]:
        if self.role != "train":
            per_patch = min(per_patch, self.lattice_side**2)
        starts = range(0, count, per_patch)
        return [
            Visit(len(done) + k, 0, min(per_patch, count - start)) for k, start in enumerate(starts)
        ]

    def open(self, patch: int) -> "BuiltInPatch":
        return BuiltInPatch(self, patch)


class BuiltInPatch:
    """A periodic square, with positions from 0 to PATCH_SIDE."""

    def __init__(self, sky: BuiltInSky, index: int) -> None:
        self._sky, self._index = sky, index
        rng = self._generator(_MATTER)
        # Shifting the grid keeps a lattice of sites from always meeting its cells in the same way.
        self._shift = rng.uniform(0, CELL, 2)
        self._fields = sky.structure.draw_fields(rng)
        self._hosts = self._shifted(sky.structure.draw_halos(self._fields, sky.lensing_groups, rng))
        in_front = np.searchsorted(self._hosts.redshift, sky.settings.source_redshift)
        self.halos = Halos(*(column[:in_front] for column in self._hosts))

    def sites(self, skip: int, count: int) -> Sites:
        """Random places for training. Other roles get a lattice on which no two cones overlap."""
        rng, side = self._generator(_SITES), self._sky.lattice_side
        if self._sky.role == "train":
            margin = self._sky.settings.cone_radius
            x, y = rng.uniform(margin, PATCH_SIDE - margin, (skip + count, 2))[skip:].T.copy()
        else:
            nodes = rng.permutation(side**2)[skip : skip + count]
            x, y = (np.array(np.divmod(nodes, side)) + 0.5) * PATCH_SIDE / side
        return self.sites_at(x, y)

    def sites_at(
        self,
        x: np.ndarray,
        y: np.ndarray,
        *,
        z_lens: ArrayLike | None = None,
        z_source: ArrayLike | None = None,
    ) -> Sites:
        """Sites at given positions, which must keep the halo aperture from the patch's edges.

        Give both redshifts, one for all sites or one each, to use others than the settings'.
        A `z_lens` of zero means no lens, so that `kappa_ext` is `kappa_s`.
        """
        settings, own = self._sky.settings, None
        if z_lens is not None or z_source is not None:
            own = np.column_stack(np.broadcast_arrays(z_lens, z_source, x)[:2]).astype(float)  # type: ignore[arg-type]
            lens, source = own.T
            if not np.all((lens >= 0) & (lens < source) & (source <= settings.source_redshift)):
                raise ValueError(
                    "z_lens, z_source: give both, with 0 ≤ z_lens < z_source ≤ "
                    f"{settings.source_redshift:g}, the sky's source_redshift."
                )
        distances = self._sky.background.distance(site_redshifts(settings, own))
        places = np.column_stack(np.broadcast_arrays(x, y, *distances.T))
        rng = self._generator(_SITES).spawn(1)[0]
        coarse = self._sky.coarse.lensing(
            self.halos, self._fields, places, cells=self._cells(x, y), rng=rng
        )
        return Sites(x, y, np.zeros(len(x)), coarse, own)

    def galaxies(self, x: np.ndarray, y: np.ndarray) -> SkyGalaxies:
        """Draw galaxies only for the halos that can reach an aperture around these positions."""
        return self._galaxies(self._gap_to_apertures(x, y))

    def _galaxies(self, gap: np.ndarray) -> SkyGalaxies:
        sky, background, rng = self._sky, self._sky.background, self._generator(_GALAXIES)
        radius = background.halo_radius(self._hosts.mass, self._hosts.redshift)
        radius /= background.distance(self._hosts.redshift) * ARCSEC
        reach = sky.settings.relation.satellite_reach * radius
        near = np.flatnonzero(gap[self._cells(self._hosts.x, self._hosts.y)] < reach)
        others = sky.structure.draw_halos(
            self._fields, sky.other_groups, rng, wanted=gap < sky.other_reach[:, None, None]
        )
        hosts = join_halos([take_rows(self._hosts, near), self._shifted(others)])
        shell = np.searchsorted(background.redshift(shell_edges(background)[1:-1]), hosts.redshift)
        galaxies = populate(
            hosts,
            sky.lightest[shell],
            depth=_faintest_i(sky.settings),
            relation=sky.settings.relation,
            connection=sky.settings.galaxy_halo,
            background=background,
            rng=rng,
        )
        return self._as_catalogued(galaxies._replace(x=_wrap(galaxies.x), y=_wrap(galaxies.y)))

    def all_galaxies(self) -> SkyGalaxies:
        """Every galaxy of the patch that the survey could see."""
        return self._galaxies(np.full((GRID, GRID), -1.0))

    def coordinates(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"patch_x": x, "patch_y": y}

    def _as_catalogued(self, galaxies: SkyGalaxies) -> SkyGalaxies:
        settings = self._sky.settings
        magnitudes = galaxies.magnitudes + _magnitude_offsets(settings)
        selected = magnitudes[:, BANDS.index(settings.survey.selection_band)]
        kept = (
            self._generator(_LOSSES).random(len(selected)) >= settings.catalog_errors.lost_fraction
        )
        kept &= selected < true_depth(settings.survey)
        return take_rows(galaxies._replace(magnitudes=magnitudes), np.flatnonzero(kept))

    def _generator(self, stream: int) -> np.random.Generator:
        key = (get_args(Role).index(self._sky.role), self._index, stream)
        return np.random.default_rng(np.random.SeedSequence(self._sky.seed, spawn_key=key))

    def _shifted(self, halos: Halos) -> Halos:
        return halos._replace(x=_wrap(halos.x + self._shift[0]), y=_wrap(halos.y + self._shift[1]))

    def _cells(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = (_wrap(np.array([x, y]) - self._shift[:, None]) / CELL).astype(np.intp)
        return np.minimum(cells[0], GRID - 1), np.minimum(cells[1], GRID - 1)

    def _gap_to_apertures(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The distance in arcsec from each cell to the nearest aperture; negative if they meet."""
        centres = self._shift[:, None, None] + CELL * (np.arange(GRID) + 0.5)
        offset = _wrap(centres - np.array([x, y])[:, :, None] + PATCH_SIDE / 2) - PATCH_SIDE / 2
        dx, dy = np.maximum(np.abs(offset) - CELL / 2, 0) ** 2
        nearest = np.sqrt((dx[:, :, None] + dy[:, None, :]).min(axis=0))
        return nearest - self._sky.settings.survey.aperture


def _wrap(position: np.ndarray) -> np.ndarray:
    return position - PATCH_SIDE * np.floor(position / PATCH_SIDE)
