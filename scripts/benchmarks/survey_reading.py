"""Time and memory to cut lenses and controls from a survey-sized catalog in shuffled tiles."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from sbilens.observations.completeness import COUNT_SLOPE, sky_density
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import read_survey

DEPTH = 25.3
LIMITS = {"u": 25.3, "g": 26.6, "r": 26.7, "i": 26.0, "z": 25.3, "y": 24.1}
COLOURS = {"u": 1.2, "g": 0.9, "r": 0.45, "i": 0.0, "z": -0.25, "y": -0.4}


def write_survey(folder: Path, rows: int, tiles: int, pointings: int) -> None:
    """Unclustered galaxies at the real sky's density, with ugrizy, errors and non-detections."""
    rng, side = np.random.default_rng(0), np.sqrt(rows / sky_density(DEPTH)) / 3600
    (folder / "tiles").mkdir(parents=True)
    for tile in range(tiles):
        count = rows // tiles
        i = np.maximum(DEPTH + np.log10(rng.random(count)) / COUNT_SLOPE, 17).astype(np.float32)
        red = rng.uniform(0, 1.6, count).astype(np.float32)
        columns = {"ra": 150 + side * (tile + rng.random(count)) / tiles}
        columns["dec"] = side * (rng.random(count) - 0.5)
        for band, limit in LIMITS.items():
            magnitude = i + COLOURS[band] * red
            columns[f"mag_{band}"] = np.where(magnitude < limit + 1.2, magnitude, 99)
            columns[f"magerr_{band}"] = 0.2 * 10 ** (0.4 * (magnitude - limit))
        pd.DataFrame(columns).to_parquet(folder / f"tiles/{tile}.parquet")
    ra, dec = side * rng.uniform(0.01, 0.99, (2, pointings))
    lenses = {"ra": 150 + ra, "dec": dec - side / 2, "z_lens": 0.5, "z_source": 2.0}
    pd.DataFrame(lenses).to_csv(folder / "lenses.csv", index_label="name")


def measure(folder: Path) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    found = read_survey([folder / "tiles"], ReadOptions(pointings=folder / "lenses.csv"))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(found.observing)
    for name, fields in (("lenses", found.lenses), ("controls", found.controls)):
        if fields:
            flagged = sum(map(bool, fields.flags))
            print(f"{len(fields):,} {name}: {len(fields.catalogs.x):,} galaxies, {flagged} flagged")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{wall:.1f} s, {cpu:.1f} s of processor time, {peak:.2f} GiB with the imports")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=7_000_000)
    parser.add_argument("--tiles", type=int, default=7)
    parser.add_argument("--pointings", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="a folder for the survey, reused if it exists")
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        return measure(arguments.keep)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        write_survey(folder, arguments.rows, arguments.tiles, arguments.pointings)
        subprocess.run([sys.executable, __file__, "--keep", folder], check=True)


if __name__ == "__main__":
    main()
