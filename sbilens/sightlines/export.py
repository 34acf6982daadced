"""Write the built-in sky as CosmoDC2 is laid out, for other tools or as a model of that format."""

from collections.abc import Sequence
from pathlib import Path

import healpy
import numpy as np
import pyarrow
from pyarrow import parquet
from scipy.spatial.distance import pdist

from sbilens.runtime import files
from sbilens.simulators.sightlines.lightcone import Sites
from sbilens.simulators.sightlines.settings import BANDS, ExternalCone, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE
from sbilens.simulators.sightlines.tables import COLUMNS, OPTIONAL_COLUMN, Batch, magnitude_column
from sbilens.simulators.sightlines.tangent import TangentPlane

COSMODC2_NSIDE = 32
# Patches are independent, so they must not join into one footprint.
_MIN_SEPARATION = 0.6  # degrees
_NOT_DETECTED = 99.0


def export_sky(
    settings: SightlineSettings,
    folder: Path,
    *,
    centres: Sequence[tuple[float, float]],
    sources: int = 1000,
    seed: int,
) -> Path:
    """Write one training patch at each (RA, Dec) in degrees, with this many sources in it.

    The new folder gets a Parquet file for each patch and nside-32 ring pixel. To read it back,
    give `settings.cosmology` with the light cone, whose default is CosmoDC2's.
    """
    folder = Path(folder)
    if folder.exists():
        raise ValueError(f"{folder}: exists already. Name a new folder.")
    directions = healpy.ang2vec(*np.reshape(centres, (-1, 2)).T, lonlat=True)
    if not len(centres) or np.any(pdist(directions) < np.radians(_MIN_SEPARATION)):
        raise ValueError(f"centres: give one or more, at least {_MIN_SEPARATION}° apart.")
    sky = BuiltInSky(settings, seed=seed)
    with files.atomic_path(folder) as draft:
        draft.mkdir()
        for index, (ra, dec) in enumerate(centres):
            patch = sky.open(index)
            sites, redshift = patch.sites(0, sources), settings.source_redshift
            table = _cosmodc2_table(patch, sites, source_redshift=redshift, ra=ra, dec=dec)
            pixels = healpy.ang2pix(
                COSMODC2_NSIDE, table["ra_true"], table["dec_true"], lonlat=True
            )
            for pixel in np.unique(pixels):
                part = pyarrow.table(table).filter(pixels == pixel)
                parquet.write_table(part, draft / f"healpix_{pixel}_patch_{index}.parquet")
    return folder


def _cosmodc2_table(
    patch: BuiltInPatch, sites: Sites, *, source_redshift: float, ra: float, dec: float
) -> Batch:
    """One patch centred on these degrees: a row for each halo, each galaxy and each site.

    Halos are dark centrals. Sites are dark sources, and the only rows with a convergence.
    """
    halos, galaxies, plane = patch.halos, patch.all_galaxies(), TangentPlane(ra, dec)
    x, y = np.concatenate([table[:2] for table in (halos, galaxies, sites)], axis=1)
    halo = slice(len(halos.x))
    galaxy = slice(halo.stop, halo.stop + len(galaxies.x))
    source = slice(galaxy.stop, None)

    table = {name: np.full(len(x), np.nan) for name in (*COLUMNS, OPTIONAL_COLUMN)}
    table["ra_true"], table["dec_true"] = plane.to_sky(x - PATCH_SIDE / 2, y - PATCH_SIDE / 2)
    table["is_central"] = np.arange(len(x)) < halo.stop
    table["redshift_true"][halo] = halos.redshift
    table["halo_mass"][halo] = halos.mass / ExternalCone.model_fields["mass_factor"].default
    table[OPTIONAL_COLUMN][halo] = halos.concentration

    table["redshift_true"][galaxy] = galaxies.redshift
    table["stellar_mass"][galaxy] = 10**galaxies.log_stellar_mass
    for band, magnitude in zip(BANDS, galaxies.magnitudes.T, strict=True):
        table[magnitude_column(band)] = np.full(len(x), _NOT_DETECTED)
        table[magnitude_column(band)][galaxy] = magnitude

    north = plane.north(table["ra_true"][source], table["dec_true"][source])
    shear = (sites.coarse[:, 3] + 1j * sites.coarse[:, 4]) * np.exp(2j * north)
    table["redshift_true"][source] = source_redshift
    table["convergence"][source] = sites.coarse[:, 0]
    table["shear_1"][source], table["shear_2"][source] = shear.real, -shear.imag
    return table
