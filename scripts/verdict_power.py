"""How often the verdict fails Gaussian posteriors with known faults."""

import argparse
import runpy
from pathlib import Path

import numpy as np

from sbilens.calibration.verdict import judge
from sbilens.runtime.files import to_json

PROBLEMS = Path(__file__).parents[1] / "tests/calibration/conftest.py"
FIRST = np.eye(5)[0]
FAULTS = {
    "Exact": {},
    "One parameter 3% too narrow": {"width": 0.97**FIRST},
    "One parameter 1.1 times too narrow": {"width": 1.1**-FIRST},
    "One parameter 1.1 times too wide": {"width": 1.1**FIRST},
    "One parameter biased by 0.15σ": {"bias": 0.15 * FIRST},
    "A correlation of 0.8 left out": {"correlation": 0.8, "claimed": 0},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    problem = runpy.run_path(str(PROBLEMS))["gaussian_problem"]
    failed = {
        name: sum(judge(**problem(rng, **own), rng=rng).verdict == "fail" for _ in range(trials))
        for name, own in FAULTS.items()
    }
    print(to_json({"trials": trials, "failed": failed}))
