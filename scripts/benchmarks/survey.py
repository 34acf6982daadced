"""A simulated survey as tiles of Parquet, with a table of lenses in it."""

from pathlib import Path

import numpy as np
import pandas as pd

from sbilens.simulators.sightlines.lightcone import lensing
from sbilens.simulators.sightlines.photometry import limiting_magnitudes
from sbilens.simulators.sightlines.selection import choose
from sbilens.simulators.sightlines.settings import BANDS, KappaDistribution, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

SKY = SightlineSettings.model_validate(
    {"source_redshift": 3.0, "galaxy_halo": {"stellar_mass_shift": 0.1, "satellite_abundance": 0.7}}
)
SITES = 40  # places for lenses in each patch


def write_survey(folder: Path, side: int, lenses: int) -> int:
    """`side` tiles of as many patches, and lenses of mixed redshifts whose mean κ is near 0.04.

    Returns the number of galaxies.
    """
    sky, rng = BuiltInSky(SKY, seed=0, role="test"), np.random.default_rng(0)
    limits, sites, rows = np.array(list(limiting_magnitudes(SKY.survey).values())), [], 0
    (folder / "tiles").mkdir(parents=True)
    for row in range(side):
        tile = []
        for column in range(side):
            patch = sky.open(row * side + column)
            corner = PATCH_SIDE * np.array([[column], [row - side / 2]])
            galaxies = patch.all_galaxies()
            noise = 0.184 * 10 ** (-0.4 * limits)
            flux = 10 ** (-0.4 * galaxies.magnitudes) + noise * rng.normal(
                size=(len(galaxies.x), 6)
            )
            seen = np.where(flux > noise, -2.5 * np.log10(np.maximum(flux, noise)), 99)
            own = pd.DataFrame(seen, columns=list(BANDS), dtype="f4")
            own[[f"{band}_err" for band in BANDS]] = (
                0.2 * 10 ** (0.4 * np.minimum(seen - limits, 3))
            ).astype("f4")
            own["ra"], own["dec"] = (corner + np.array([galaxies.x, galaxies.y])) / 3600
            tile.append(own[own["i"] < SKY.survey.depth])
            place = rng.uniform(130, PATCH_SIDE - 130, (2, SITES))
            z_lens, z_source = rng.uniform(0.3, 0.9, SITES), rng.uniform(1.5, 3.0, SITES)
            traced = lensing(sky, patch, patch.sites_at(*place, z_lens=z_lens, z_source=z_source))
            sites.append([*(corner + place) / 3600, z_lens, z_source, traced["kappa_ext"]])
        pd.concat(tile).to_parquet(folder / f"tiles/{row}.parquet", index=False)
        rows += sum(map(len, tile))
    table = pd.DataFrame(np.hstack(sites).T, columns=["ra", "dec", "z_lens", "z_source", "truth"])
    chosen = choose(table["truth"].to_numpy(), KappaDistribution(0.04, 0.02), lenses, rng)
    table.iloc[chosen].to_csv(folder / "lenses.csv", index_label="name")
    return rows
