"""The built-in sky as a table in CosmoDC2's format."""

import numpy as np

from .lightcone import Sites
from .settings import BANDS, ExternalCone
from .sky import BuiltInPatch
from .structure import PATCH_SIDE
from .tables import COLUMNS, OPTIONAL_COLUMN, Batch, magnitude_column
from .tangent import TangentPlane

_NOT_DETECTED = 99.0


def cosmodc2_table(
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
