"""How often simulated fields are refused as uncovered, whole and with parts cut away."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sbilens
from sbilens.observations.coverage import SURROUNDINGS, coverage_gap
from sbilens.simulators.sightlines.photometry import Catalogs

APERTURE = 60.0
DEPTHS = (24.0, 25.3)

# What is kept, from positions x + iy in arcsec and the same positions turned at random.
Cut = Callable[[np.ndarray, np.ndarray], np.ndarray]
COVERED: dict[str, Cut] = {
    "whole": lambda z, _: np.ones(len(z), dtype=bool),
    "30% of the galaxies": lambda z, _: np.arange(len(z)) % 10 < 3,
    "two edges touching the rim": lambda z, _: (z.real < 60) & (z.imag < 60),
}
UNCOVERED: dict[str, Cut] = {
    "an edge at 30″": lambda _, w: w.real < 30,
    "an edge at 40″": lambda _, w: w.real < 40,
    "an edge at 50″": lambda _, w: w.real < 50,
    "a quadrant missing": lambda _, w: (w.real < 0) | (w.imag < 0),
    "a circle of radius 50″": lambda z, _: abs(z) < 50,
    "a square of side 90″": lambda z, _: np.maximum(abs(z.real), abs(z.imag)) < 45,
    "a hole of radius 30″ inside": lambda _, w: abs(w - 25) > 30,
    "a hole of radius 45″ on the rim": lambda _, w: abs(w - 60) > 45,
}


def refused(fields: Catalogs, count: int, cut: Cut, *, depth: float, reach: float) -> float:
    rng, gaps = np.random.default_rng(0), []
    for row in range(count):
        field = fields.take([row])
        z, i = field.x + 1j * field.y, field.magnitudes[:, 0]
        kept = cut(z, z * np.exp(2j * np.pi * rng.random())) & (i < depth) & (abs(z) < reach)
        gaps.append(coverage_gap(z.real[kept], z.imag[kept], i[kept], APERTURE, 0.0))
    return float(np.mean([bool(gap) for gap in gaps]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=2000, help="covered fields; a quarter are cut")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    n, wide = arguments.n, SURROUNDINGS * APERTURE
    with tempfile.TemporaryDirectory() as scratch:
        path, survey = Path(scratch) / "sky.h5", ["bands=[i]", f"aperture={wide}"]
        sbilens.simulate(
            "kappa-lsst", path, n=n, seed=arguments.seed, workers=1, test=True, overrides=survey
        )
        fields = sbilens.SightlineData.read(path).observe(range(n), seed=arguments.seed)
    print(f"{'':34}cropped to the aperture, then with surroundings; each at i < {DEPTHS}")
    for cuts, count in ((COVERED, n), (UNCOVERED, n // 4)):
        for name, cut in cuts.items():
            shares = [
                refused(fields, count, cut, depth=depth, reach=reach)
                for reach in (APERTURE, wide)
                for depth in DEPTHS
            ]
            print(f"{name:32}", *(f"{share:7.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
