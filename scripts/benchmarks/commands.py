"""Time and memory of the commands, at a small size, the usual size and ten times that.

Each runs once, in a new process. The command's time includes the imports, and the function's does
not. Memory is the peak over all its processes, without files that are mapped from the disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import psutil
from survey import write_survey

from sbilens.images.example import write_example_quasars, write_lens
from sbilens.images.lenses.simulation.cutouts import simulate_lenses
from sbilens.runtime.files import to_json

TIMED_CLI = """
import sys, time, sbilens, sbilens.cli
function = getattr(sbilens, sys.argv[1])
def timed(*args, **options):
    start = time.perf_counter()
    function(*args, **options)
    print(time.perf_counter() - start)
setattr(sbilens, sys.argv[1], timed)
sbilens.cli.main()
"""
Timing = dict[str, Any]


def private_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        family = [own.memory_info() for own in (process, *process.children(recursive=True))]
        return sum(memory.rss - memory.shared for memory in family)
    return 0


def measure(command: str, folder: Path, **variables: str) -> Timing:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as messages:
        words = [sys.executable, "-c", TIMED_CLI, *command.split()]
        process = psutil.Popen(
            words, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, stderr=messages
        )
        while process.poll() is None:
            peak = max(peak, private_bytes(process))
            time.sleep(0.05)
        if process.returncode:
            messages.seek(0)
            sys.exit(f"{command}\n{messages.read()}")
    whole, function = time.perf_counter() - start, float(process.stdout.read().split()[-1])
    return {"command": whole, "function": function, "gigabytes": peak / 1e9}


def example(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    """It has a new cache, so that the first run compiles as after installing."""
    cache = {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    for name in ("first run", "second run"):
        yield "example", name, measure(f"example -o {name.split()[0]}", folder, **cache)


def lens(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    for count in (1, 30, 300):
        for row, own in enumerate(simulate_lenses(count, np.random.default_rng(1), native=True)):
            write_lens(folder / f"cutouts{count}/lens{row}", own.frames[0])
        yield (
            "infer lens",
            f"{count} cutout{'s' * (count > 1)}",
            measure(f"infer lens cutouts{count} -o l.h5", folder),
        )


def kappa(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    for side, count in ((2, 10), (6, 200), (20, 2000)):
        place = folder / f"survey{side}"
        size = f"{count:,} lenses in {write_survey(place, side, count):,} rows"
        yield (
            "infer kappa",
            size,
            measure("infer kappa tiles --pointings lenses.csv -o k.h5", place),
        )
        timing = measure("population k.h5 -o population", place)
        mu = json.loads((place / "population/metrics.json").read_text())["mu"]
        truth = pd.read_csv(place / "lenses.csv")["true_kappa"].mean()
        yield "population", f"{count:,} lenses", timing | {"mu": mu, "truth": truth}


def quasars(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    """From the files of seven quads to H0."""
    place = folder / "time_delays"
    rows = write_survey(place, 3, 7)
    lenses = pd.read_csv(place / "lenses.csv").rename(columns={"true_kappa": "kappa"})
    count = len(write_example_quasars(place / "quads", lenses, place / "delays.csv", seed=1))
    steps = [
        measure(command, place)
        for command in (
            "infer lens quads --lenses lenses.csv -o m.h5",
            "infer kappa tiles --pointings lenses.csv -o k.h5",
            "h0 m.h5 --delays delays.csv --kappa k.h5 -o h0",
        )
    ]
    whole = pd.DataFrame(steps).agg({"command": "sum", "function": "sum", "gigabytes": "max"})
    yield "infer lens, infer kappa and h0", f"{count} quads in {rows:,} rows", whole.to_dict()


def arrays(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    rng = np.random.default_rng(0)
    for rows in (2000, 20_000, 200_000):
        for name, count in (("train", rows), ("test", rows // 10)):
            theta = rng.normal(size=(count, 3))
            np.savez(folder / f"{name}.npz", theta=theta, x=rng.normal(np.repeat(theta, 8, axis=1)))
        size = f"{rows // 10:,} rows"
        yield (
            "train arrays",
            f"{rows:,} rows",
            measure("train arrays --source train.npz -o m", folder),
        )
        yield "infer, arrays", size, measure("infer m test.npz -o a.h5", folder)
        yield "calibrate", size, measure("calibrate a.h5 -o calibration", folder)


def sightlines(folder: Path) -> Iterator[tuple[str, str, Timing]]:
    for rows in (1000, 10_000, 100_000):
        timing = measure(f"simulate kappa-lsst -n {rows} -o s.h5", folder)
        with h5py.File(folder / "s.h5") as file:
            size = f"{rows:,} written, of {file.attrs['traced']:,} traced"
        yield "simulate kappa-lsst", size, timing


def main() -> None:
    parts = {part.__name__: part for part in (example, lens, kappa, quasars, arrays, sightlines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().parts
    found: dict[str, list[Timing]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for part in chosen:
            for name, size, timing in parts[part](Path(scratch)):
                found.setdefault(name, []).append({"size": size} | timing)
    print(to_json(found))


if __name__ == "__main__":
    main()
