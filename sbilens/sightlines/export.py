"""Write the built-in sky as CosmoDC2 is laid out, for other tools or as a model of that format."""

from collections.abc import Sequence
from pathlib import Path

import healpy
import numpy as np
import pyarrow
from pyarrow import parquet
from scipy.spatial.distance import pdist

from sbilens.runtime import files
from sbilens.simulators.sightlines.export import cosmodc2_table
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky

COSMODC2_NSIDE = 32
# Patches are independent, so they must not join into one footprint.
_MIN_SEPARATION = 0.6  # degrees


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
            table = cosmodc2_table(patch, sites, source_redshift=redshift, ra=ra, dec=dec)
            pixels = healpy.ang2pix(
                COSMODC2_NSIDE, table["ra_true"], table["dec_true"], lonlat=True
            )
            for pixel in np.unique(pixels):
                part = pyarrow.table(table).filter(pixels == pixel)
                parquet.write_table(part, draft / f"healpix_{pixel}_patch_{index}.parquet")
    return folder
