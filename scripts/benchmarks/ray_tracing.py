"""Calibrated sightlines per CPU second on 500-halo cones, against lenstronomy.

Both sides go from masses, redshifts and concentrations to κ, γ and the mean of Eq. 42.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from sbilens.runtime.files import to_json
from sbilens.simulators.sightlines.background import tabulate_background
from sbilens.simulators.sightlines.raytrace import nfw_lenses
from sbilens.simulators.sightlines.settings import SkyCosmology

sys.path.append(str(Path(__file__).parents[1]))
from sky_checks import tracer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cones", type=int, default=20_000)
parser.add_argument("--peer-cones", type=int, default=10)
parser.add_argument("--placements", type=int, default=20, help="lenstronomy's draws for Eq. 42")
args = parser.parse_args()

rng, background = np.random.default_rng(0), tabulate_background(SkyCosmology())
cones = [tracer.random_cone(rng) for _ in range(args.cones)]
# Neither side pays for compilation.
tracer.trace_cone(nfw_lenses(*cones[0], background), background)
tracer.lenstronomy_lensing(*tracer.lenstronomy_model(cones[0], background.cosmology))

start = time.process_time()
traced = [tracer.trace_cone(nfw_lenses(*cone, background), background) for cone in cones]
ours = (time.process_time() - start) / len(cones)

rendering = calibration = miss = 0.0
for cone, (rendered, _) in zip(cones[: args.peer_cones], traced, strict=False):
    start = time.process_time()
    model, kwargs = tracer.lenstronomy_model(cone, background.cosmology)
    miss = max(miss, np.abs(tracer.lenstronomy_lensing(model, kwargs) - rendered[[0, 3, 4]]).max())
    middle = time.process_time()
    for _ in range(args.placements):
        moved = tracer.random_cone(rng)
        for halo, x, y in zip(kwargs, moved.x, moved.y, strict=True):
            halo.update(center_x=x, center_y=y)
        tracer.lenstronomy_lensing(model, kwargs)
    rendering += (middle - start) / args.peer_cones
    calibration += (time.process_time() - middle) / args.peer_cones

rates = {"sbilens": 1 / ours, "uncalibrated": 1 / rendering}
print(to_json(rates | {"calibrated": 1 / (rendering + calibration), "largest_difference": miss}))
