"""Time and memory of every command, at a small size, the usual size and ten times that.

Each runs once, in a new process. The command's time includes the imports, and the function's does
not. Memory is the peak over all its processes, without files that are mapped from the disk.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

import sbilens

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
TRAINING_ROWS = (2000, 200_000, 2_000_000)
OBSERVATIONS = (1, 2000, 20_000)
STUDY_ROWS = (2000, 20_000, 200_000)


def write_experiments(folder: Path) -> None:
    """Another grid, survey and redshift than those of any built-in experiment."""
    config = yaml.safe_load(sbilens.init("des_target"))
    config["IMAGE"]["PARAMETERS"].update(numPix=36, pixel_scale=0.3)
    sky = {"source_redshift": 1.6, "survey": {"bands": ["g", "r", "i", "z"], "depth": 24.5}}
    for kind, part in {"images": {"source": config}, "sightlines": {"simulation": sky}}.items():
        text = yaml.safe_dump({kind: part | {"training": {"epochs": 1}}})
        (folder / f"{kind}.yaml").write_text(text)


def private_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        family = [own.memory_info() for own in (process, *process.children(recursive=True))]
        return sum(memory.rss - memory.shared for memory in family)
    return 0


def measure(command: str, folder: Path) -> None:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as messages:
        words = [sys.executable, "-c", TIMED_CLI, *command.split()]
        process = psutil.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=messages)
        while process.poll() is None:
            peak = max(peak, private_bytes(process))
            time.sleep(0.05)
        if process.returncode:
            messages.seek(0)
            sys.exit(f"{command}\n{messages.read()}")
    whole, function = time.perf_counter() - start, float(process.stdout.read().split()[-1])
    print(f"{whole:7.1f} s {function:7.1f} s {peak / 1e9:6.2f} GB  {command}", flush=True)


def measure_kind(kind: str, sizes: int, folder: Path) -> None:
    for rows in TRAINING_ROWS[:sizes]:
        measure(f"simulate {kind}.yaml -n {rows} -o {kind}.h5", folder)
        measure(f"train {kind}.yaml --source {kind}.h5 -o {kind}-model", folder)
        (folder / f"{kind}.h5").unlink()
    parameter = "theta_E" if kind == "images" else "kappa"
    for rows in OBSERVATIONS[:sizes]:
        measure(f"simulate {kind}.yaml -n {rows} --test -o {kind}.h5", folder)
        measure(f"infer {kind}-model {kind}.h5 -o posteriors.h5", folder)
        if rows > 1:
            measure("calibrate posteriors.h5 -o calibration", folder)
            measure(f"population posteriors.h5 --parameter {parameter} -o population", folder)
    for rows in STUDY_ROWS[:sizes]:
        measure(f"run {kind}.yaml size={rows} -o {kind}-run", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=["images", "sightlines"])
    parser.add_argument("--sizes", type=int, choices=[1, 2, 3], default=3, help="from the smallest")
    arguments = parser.parse_args()
    print("  command  function    memory")
    with tempfile.TemporaryDirectory() as scratch:
        write_experiments(Path(scratch))
        for kind in arguments.kinds:
            measure_kind(kind, arguments.sizes, Path(scratch))


if __name__ == "__main__":
    main()
