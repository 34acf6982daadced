"""From a model to a finished calibration report, against sbi's diagnostics on the same model.

Also the peak memory of `calibrate`, in a fresh process, on a file of many observations.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sbi.diagnostics import check_sbc, run_sbc, run_tarp

import sbilens
from sbilens.images.dataset import ImageData

# The process reads its own high-water mark; getrusage would report its parent's, if larger.
MEMORY_PROBE = """
import pathlib, sys, sbilens
sbilens.calibrate(sys.argv[1], sys.argv[2])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def compare_speed(folder: Path, *, count: int, draws: int, training: int) -> None:
    sbilens.simulate("images-des", folder / "train.h5", n=training, seed=1)
    sbilens.simulate("images-des", folder / "test.h5", n=count, seed=2)
    model = sbilens.train(
        "images-des", source=folder / "train.h5", output=folder / "model", overrides=["epochs=2"]
    )

    start = time.perf_counter()
    posteriors = sbilens.infer(model, [folder / "test.h5"], folder / "posteriors.h5", draws=draws)
    drawn = time.perf_counter()
    sbilens.calibrate(posteriors, folder / "report")
    ours = time.perf_counter() - start
    print(f"sbilens: {ours:.1f} s, of which infer took {drawn - start:.1f} s")

    data = ImageData.read(folder / "test.h5")
    theta, images, prior = (
        torch.tensor(array, dtype=torch.float32)
        for array in (data.theta, data.images, posteriors.prior_samples)
    )
    prior = prior[torch.randint(len(prior), (count,))]
    posterior = model.to_sbi()
    start = time.perf_counter()
    ranks, averaged = run_sbc(theta, images, posterior, draws, show_progress_bar=False)
    run_tarp(theta, images, posterior, num_posterior_samples=draws, show_progress_bar=False)
    check_sbc(ranks, prior, averaged, num_posterior_samples=draws)
    theirs = time.perf_counter() - start
    print(f"sbi's run_sbc + run_tarp + check_sbc: {theirs:.1f} s")
    print(f"{count:,} × {draws:,} × {theta.shape[1]}: {theirs / ours:.1f} times faster")


def measure_memory(folder: Path, *, count: int, draws: int) -> None:
    rng = np.random.default_rng(0)
    pool = rng.normal(3 * rng.standard_normal((count, 1, 5)), size=(count, draws + 1, 5))
    np.savez(folder / "many.npz", samples=pool[:, 1:], truth=pool[:, 0])
    start = time.perf_counter()
    kibibytes = subprocess.check_output(
        [sys.executable, "-c", MEMORY_PROBE, folder / "many.npz", folder / "many"]
    )
    print(
        f"calibrate on {count:,} × {draws:,} × 5 doubles: {time.perf_counter() - start:.1f} s, "
        f"peak memory {int(kibibytes) * 1024 / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--observations", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--training", type=int, default=5000, help="lenses to train on")
    parser.add_argument("--memory-observations", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, draws = Path(name), options.draws
        compare_speed(folder, count=options.observations, draws=draws, training=options.training)
        measure_memory(folder, count=options.memory_observations, draws=draws)


if __name__ == "__main__":
    main()
