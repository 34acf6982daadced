"""From a model to a finished calibration report, against sbi's diagnostics on the same model."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from sbi.diagnostics import check_sbc, run_sbc, run_tarp

import sbilens
from sbilens.images.dataset import ImageData
from sbilens.runtime.files import to_json


def compare_speed(folder: Path, *, count: int, draws: int, training: int) -> dict[str, float]:
    sbilens.simulate("images-des", folder / "train.h5", n=training, seed=1)
    sbilens.simulate("images-des", folder / "test.h5", n=count, seed=2)
    model = sbilens.train(
        "images-des", source=folder / "train.h5", output=folder / "model", overrides=["epochs=2"]
    )

    start = time.perf_counter()
    posteriors = sbilens.infer(model, [folder / "test.h5"], folder / "posteriors.h5", draws=draws)
    sbilens.calibrate(posteriors, folder / "report")
    ours = time.perf_counter() - start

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
    return {"sbilens": ours, "sbi": theirs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--observations", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--training", type=int, default=5000, help="lenses to train on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sizes = {"count": options.observations, "draws": options.draws}
        print(to_json(sizes | compare_speed(Path(name), **sizes, training=options.training)))


if __name__ == "__main__":
    main()
