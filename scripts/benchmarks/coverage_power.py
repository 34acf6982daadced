"""How well gaps are found in simulated fields with no footprint, whole and with parts cut away."""

import argparse
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

import sbilens
from sbilens.observations.fields.coverage import find_gaps
from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies.completeness import sky_density
from sbilens.observations.galaxies.zones import Members
from sbilens.runtime.files import to_json

# Aperture, the radius out to which the catalog is given, and depth.
SETTINGS = [(60, 60, 24.0), (60, 180, 24.0), (60, 60, 25.3), (120, 125, 22.0), (120, 150, 25.3)]
# What is kept, from positions x + iy in aperture radii.
CUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "whole": lambda z: np.ones(z.shape, dtype=bool),
    "an edge half way out": lambda z: (z * np.exp(0.3j)).real < 0.5,
    "an edge two thirds out": lambda z: (z * np.exp(0.3j)).real < 2 / 3,
    "a quadrant missing": lambda z: (z.real < 0) | (z.imag < 0),
    "a chip gap of 1/4 radius": lambda z: abs(z.real - 1 / 6) > 1 / 8,
    "a hole of 1/2 radius": lambda z: abs(z - 0.4) > 0.5,
    "a hole of 1/4 radius": lambda z: abs(z - 0.4) > 0.25,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    n, seed = arguments.n, arguments.seed
    with tempfile.TemporaryDirectory() as scratch:
        path, survey = Path(scratch) / "sky.h5", ["bands=[i]", "aperture=180", "kappa=null"]
        sbilens.simulate("kappa-lsst", path, n=n, seed=seed, workers=1, test=True, overrides=survey)
        fields = sbilens.SightlineData.read(path).observe(range(n), seed=seed)
    everything = Members(slice(n), fields.offsets, np.arange(len(fields.x)), fields.x, fields.y)
    z = fields.x + 1j * fields.y
    shares: dict[str, list[float]] = {name: [] for name in CUTS}
    for (name, cut), (aperture, reach, depth) in product(CUTS.items(), SETTINGS):
        kept = cut(z / aperture) & (abs(z) < reach) & (fields.magnitudes[:, 0] < depth)
        rings = Rings((0, aperture), 0, aperture)
        gaps, _ = find_gaps(everything.where(kept), rings, sky_density(depth))
        shares[name].append(float(np.mean(gaps > 0)))
    print(to_json({"fields": n, "settings": SETTINGS, "found": shares}))


if __name__ == "__main__":
    main()
