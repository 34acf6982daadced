"""Training and inference against an earlier release, in turns, on the same files and one core.

git worktree add ../earlier 88f960c
python scripts/benchmarks/against_release.py ../earlier
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# It runs under either release. The first, tiny round pays for imports and compilation.
WORK = """
import sys, time, sbilens
experiment, *overrides = sys.argv[1:]
for name, rows, changes in [("tiny", 200, ["epochs=1"]), ("usual", 8000, [])]:
    data = f"{experiment}-{name}.h5"
    if not __import__("os").path.exists(data):
        sbilens.simulate(experiment, data, n=rows, workers=1)
    output, start = f"{sbilens.__version__}-{experiment}", time.process_time()
    model = sbilens.train(experiment, source=data, output=output, overrides=overrides + changes)
    middle = time.process_time()
    sbilens.infer(model, data, f"{output}.h5", workers=1)
print(middle - start, time.process_time() - middle)
"""
SETTINGS = {"images-des": ["epochs=3", "width=16"], "kappa-lsst": ["epochs=3"]}


def seconds(tree: Path, experiment: str, folder: str) -> list[float]:
    """Of CPU time, to train and to infer."""
    environment = os.environ | {"PYTHONPATH": str(tree.resolve()), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", WORK, experiment, *SETTINGS[experiment]]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return [float(word) for word in printed.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout of the earlier release")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    trees = arguments.earlier, Path(__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        for experiment in SETTINGS:
            rounds = range(arguments.repeats)
            times = [[seconds(tree, experiment, folder) for tree in trees] for _ in rounds]
            for stage, earlier, now in zip(("train", "infer"), *np.min(times, axis=0), strict=True):
                print(f"{experiment}, {stage}: {now:.2f} s against {earlier:.2f} s", flush=True)


if __name__ == "__main__":
    main()
