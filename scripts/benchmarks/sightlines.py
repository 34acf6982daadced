"""Wall time and memory of the paper's training set, its test sets, and observing them.

Park et al. took 85 hours on 18 cores to trace 850,000 sightlines, and 102 hours to cut catalogs.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from loky import get_reusable_executor

from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.simulate import simulate_sightlines, simulate_test_sets
from sbilens.simulators.sightlines.settings import TEST_SETS, SightlineSettings


def report(name: str, path: Path, start: float) -> None:
    seconds = time.perf_counter() - start
    with h5py.File(path) as file:
        traced, mean, std = (file.attrs[key] for key in ("traced", "kappa_mean", "kappa_std"))
    print(
        f"{name}: {traced:,} traced in {seconds:.1f} s ({1e6 * seconds / traced:.0f} µs each); "
        f"κ = {mean:.4f} ± {std:.4f}"
    )


def run(folder: Path, n: int, draws: int, workers: int) -> None:
    settings, path = SightlineSettings(), folder / "train.h5"
    # The first size includes start-up; the other two show that time is linear in N.
    for size in (n // 20, n // 4, n):
        start = time.perf_counter()
        simulate_sightlines(settings, path, n=size, seed=0, workers=workers)
        report(f"{size:,} for training", path, start)
    if draws:
        outputs = {
            folder / f"{name}_{k}.h5": goal
            for name, goal in TEST_SETS.items()
            for k in range(draws)
        }
        start = time.perf_counter()
        paths = simulate_test_sets(settings, outputs, n=1000, seed=0, workers=workers)
        report(f"{len(paths)} test sets, ending with C4", paths[-1], start)

    # A worker's memory is counted once it has exited.
    get_reusable_executor().shutdown()
    own, worker = (
        resource.getrusage(who).ru_maxrss / 1e6
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(f"Peak memory: {own:.2f} GB, and {worker:.2f} GB in the largest worker")

    data = SightlineData.read(path)
    data.observe([0], seed=0)
    start = time.process_time()
    for batch in np.array_split(np.random.default_rng(0).permutation(n), max(n // 256, 1)):
        data.observe(batch, seed=1)
    rate = n / (time.process_time() - start)
    print(
        f"Observing: {rate:,.0f} sightlines/s per core; file of {path.stat().st_size / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=200_000)
    parser.add_argument("--draws", type=int, default=10, help="of each of the eight test sets")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), args.n, args.draws, args.workers)
