"""`infer lens` on a local Dask cluster: the command's memory by size, and its speed by workers.

python scripts/benchmarks/cluster.py --workers 12 > cluster.json

Memory is the peak resident size of the command's own process. Times are of the whole command, on
workers that have already run it once. The machine needs a core for each worker and one more.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from distributed import LocalCluster

from sbilens.images.example import write_lens
from sbilens.images.lenses.simulation.cutouts import simulate_lenses
from sbilens.runtime.files import to_json

DISTINCT = 200  # lenses, which larger samples repeat


def write_samples(folder: Path, counts: set[int]) -> None:
    rng = np.random.default_rng(0)
    bands = [lens.frames[0] for lens in simulate_lenses(min(DISTINCT, max(counts)), rng)]
    order = rng.permutation(len(bands))
    for count in counts:
        for row in range(count):
            write_lens(folder / str(count) / f"lens{row:06d}", bands[order[row % len(order)]])


def measure(folder: Path, count: int, address: str, *options: str) -> dict[str, float]:
    words = ["infer", "lens", str(count), "-o", f"out/{count}.h5", "--workers", address]
    start = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, "-m", "sbilens", *words, *options], cwd=folder, stdout=2
    )
    # It is sampled, since the kernel's own peak for a child starts at that of its parent.
    peak, busy = 0, 0.0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak, busy = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"sbilens {' '.join(words)} failed")
    return {
        "cutouts": count,
        "seconds": time.perf_counter() - start,
        "command_cpu_seconds": busy,
        "gigabytes": peak / 1e9,
        "files_in_folders": len(list(folder.glob(f"out/{count}_*/*"))),
    }


@contextmanager
def warm_cluster(folder: Path, workers: int) -> Iterator[str]:
    with LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        measure(folder, 8 * workers, cluster.scheduler_address)
        yield cluster.scheduler_address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[1000, 10_000], help="for memory")
    parser.add_argument("--workers", type=int, default=2, help="for memory")
    parser.add_argument("--timed", type=int, default=1000, help="cutouts for one and two workers")
    parser.add_argument("--no-fit", action="store_true", help="for memory, on a small machine")
    given = parser.parse_args()
    options = ["--no-fit"] * given.no_fit
    with tempfile.TemporaryDirectory() as name:
        folder, timed = Path(name), []
        write_samples(folder, {*given.sizes, given.timed, 8, 16, 8 * given.workers})
        for workers in (1, 2):
            with warm_cluster(folder, workers) as address:
                timed.append(measure(folder, given.timed, address))
        with warm_cluster(folder, given.workers) as address:
            sized = [measure(folder, count, address, *options) for count in given.sizes]
    ratios = {
        "speed_up": timed[0]["seconds"] / timed[1]["seconds"],
        "memory_ratio": sized[1]["gigabytes"] / sized[0]["gigabytes"],
    }
    print(
        to_json(
            ratios
            | {"by_workers": timed, "by_size": sized, "workers": given.workers, "options": options}
        )
    )


if __name__ == "__main__":
    main()
