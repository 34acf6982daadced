"""Test image models on arcs that lie on real DES galaxies which they never saw.

    python scripts/adaptation/galaxies.py REFERENCE_DATA -o adapted_galaxies.json

The method was designed on the first 20 of the 56 galaxies. Each seed is tested on another third of
the other 36, and is given the remaining 44.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from astropy.io import fits
from scoring import Score, run_jobs, score

import sbilens
from sbilens.experiments.experiment import Experiment

SIDE, PIXEL_SCALE, ZERO_POINT, SIMULATED_ZERO_POINT = 40, 0.263, 30.0, 26.58
DESIGN_GALAXIES, FOLDS = 20, 3
TARGET_ROWS, TEST_ROWS = 1000, 3000
METHODS = ("galaxies", "target", "MMD", "target's labels")


def read_galaxies(reference: Path) -> np.ndarray:
    """(56, y, x) in the g band."""
    single = sorted((reference / "lenses/des_galaxies").glob("DES_[0-9]*.fits"))
    images = [
        *map(fits.getdata, single),
        *fits.getdata(reference / "lenses/des_backgrounds/g.fits"),
    ]
    starts = [(len(image) - SIDE) // 2 for image in images]
    return np.array(
        [own[n : n + SIDE, n : n + SIDE] for own, n in zip(images, starts, strict=True)]
    )


def arcs_on(galaxies: np.ndarray, count: int, seed: int, folder: Path) -> Path:
    """Arcs under DES's seeing and shot noise, on galaxies that are in eight orientations each."""
    folder.mkdir()
    turned = [np.rot90(side, n, (1, 2)) for side in (galaxies, galaxies.mT) for n in range(4)]
    rates = np.concatenate(turned) * 10 ** (0.4 * (SIMULATED_ZERO_POINT - ZERO_POINT))
    fits.writeto(folder / "g.fits", rates)
    config = yaml.safe_load(sbilens.init("des_target"))
    config["BACKGROUNDS"] = {"PATH": str(folder), "CONFIGURATIONS": ["CONFIGURATION_1"]}
    config["IMAGE"]["PARAMETERS"]["background_noise"] = 0
    config["SURVEY"]["PARAMETERS"]["magnitude_zero_point"] = SIMULATED_ZERO_POINT
    config["SPECIES"]["GALAXY_1"]["LIGHT_PROFILE_1"]["PARAMETERS"]["magnitude"] = 100
    experiment = Experiment.model_validate({"seed": seed, "images": {"source": config}})
    return sbilens.simulate(experiment, folder / "set.h5", n=count, workers=1)


def job(reference: str, design: bool, rows: int, epochs: int, seed: int, method: str) -> Score:
    galaxies = read_galaxies(Path(reference))
    if design:
        galaxies, tested = galaxies[:DESIGN_GALAXIES], np.arange(seed % 4, DESIGN_GALAXIES, 4)
    else:
        tested = np.arange(DESIGN_GALAXIES + seed % FOLDS, len(galaxies), FOLDS)
    given = np.delete(galaxies, tested, axis=0)
    overrides = [f"seed={seed}", f"epochs={epochs}", "width=16"]
    with tempfile.TemporaryDirectory() as name:
        folder, inputs = Path(name), dict[str, Any]()
        if method == "target's labels":
            inputs["source"] = arcs_on(given, rows, 3 * seed, folder / "source")
        else:
            inputs["target"] = arcs_on(given, TARGET_ROWS, 3 * seed + 1, folder / "target")
            inputs["source"] = sbilens.simulate(
                "images-des", folder / "source.h5", n=rows, workers=1, overrides=overrides
            )
        if method == "galaxies":
            np.save(folder / "galaxies.npy", given[:, None].astype(np.float32))
            inputs["galaxies"] = folder / "galaxies.npy"
            inputs["options"] = sbilens.ReadOptions(pixel_scale=PIXEL_SCALE, zero_point=ZERO_POINT)
        if method == "MMD":
            overrides += ["alignment=mmd", "match_conditions=false"]
        start = time.process_time()
        model = sbilens.train("images-des", overrides=overrides, workers=1, **inputs)
        seconds = time.process_time() - start
        test = sbilens.ImageData.read(
            arcs_on(galaxies[tested], TEST_ROWS, 3 * seed + 2, folder / "test")
        )
        found = score(model, np.array(test.images), np.array(test.theta))
    return found | {"seconds": seconds, "summary": model.card.calibration_summary}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="the folder that holds lenses/des_backgrounds")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-n", type=int, default=20_000, help="images to train on")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--methods", choices=METHODS, nargs="+", default=METHODS)
    parser.add_argument("--design", action="store_true", help="use the first 20 galaxies alone")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    common = {"design": given.design, "rows": given.n, "epochs": given.epochs}
    jobs = [common | {"seed": s, "method": m} for m in given.methods for s in given.seeds]
    run_jobs(partial(job, given.reference), jobs, given.output, given.workers)


if __name__ == "__main__":
    main()
