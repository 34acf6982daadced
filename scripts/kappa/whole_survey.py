"""`sbilens infer kappa` and `population` on a simulated survey: time, memory and the bias on μ."""

import argparse
import json
import os
import subprocess
import sys
import time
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
SIDE, SITES = 20, 40  # patches along the survey's edge, and places for lenses in each


def write_survey(folder: Path, lenses: int) -> None:
    """A tile for each row of patches, and lenses of mixed redshifts whose mean κ is near 0.04."""
    sky, rng = BuiltInSky(SKY, seed=0, role="test"), np.random.default_rng(0)
    limits, sites, rows = np.array(list(limiting_magnitudes(SKY.survey).values())), [], 0
    (folder / "tiles").mkdir(parents=True)
    for row in range(SIDE):
        tile = []
        for column in range(SIDE):
            patch = sky.open(row * SIDE + column)
            corner = PATCH_SIDE * np.array([[column], [row - SIDE / 2]])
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
    print(f"{rows:,} rows, whose random sightlines have a mean κ of {table['truth'].mean():.4f}")


def run(*arguments: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "sbilens", *map(str, arguments)])
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    print(
        f"{arguments[0]}: {time.perf_counter() - start:.1f} s, {used.ru_utime + used.ru_stime:.1f} "
        f"s of processor time, {used.ru_maxrss / 2**20:.2f} GiB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="reused if it exists")
    parser.add_argument("--lenses", type=int, default=2000)
    arguments = parser.parse_args()
    out = arguments.output
    if not (out / "lenses.csv").exists():
        write_survey(out, arguments.lenses)
    run("infer", "kappa", out / "tiles", "--pointings", out / "lenses.csv", "-o", out / "kappa.h5")
    run("population", out / "kappa.h5", "-o", out / "population")
    mu = json.loads((out / "population/metrics.json").read_text())["mu"]
    truth = pd.read_csv(out / "lenses.csv")["truth"].mean()
    print(f"μ = {mu['median']:.4f} ± {mu['std']:.4f}, and the truth is {truth:.4f}")
