"""A simulated survey as tiles of Parquet, with a table of lenses in it."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from sbilens.sightlines.example import chosen_lenses, survey_patches
from sbilens.simulators.sightlines.photometry import limiting_magnitudes
from sbilens.simulators.sightlines.settings import KappaDistribution, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky

SKY = SightlineSettings.model_validate(
    {"source_redshift": 3.0, "galaxy_halo": {"stellar_mass_shift": 0.1, "satellite_abundance": 0.7}}
)


def write_survey(folder: Path, side: int, lenses: int) -> int:
    """`side` tiles of as many patches, and lenses of mixed redshifts whose mean κ is near 0.04.

    Returns the number of galaxies.
    """
    rng, rows = np.random.default_rng(0), 0
    pool: list[pd.DataFrame] = []
    patches = survey_patches(BuiltInSky(SKY, seed=0, role="test"), side, rng)
    (folder / "tiles").mkdir(parents=True)
    for number in range(side):
        galaxies, places = zip(*islice(patches, side), strict=True)
        tile = pd.concat(galaxies)
        for band, limit in limiting_magnitudes(SKY.survey).items():
            tile[band] = tile[band].astype("f4")
            tile[f"{band}_err"] = 0.2 * 10 ** (0.4 * np.minimum(tile[band] - limit, 3))
        tile.to_parquet(folder / f"tiles/{number}.parquet", index=False)
        pool += places
        rows += len(tile)
    chosen = chosen_lenses(pd.concat(pool), KappaDistribution(0.04, 0.02), lenses, rng)
    chosen.to_csv(folder / "lenses.csv", index=False)
    return rows
