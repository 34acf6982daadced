"""`sbilens train arrays` on a linear Gaussian problem, against its exact posterior."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import sbilens
from sbilens.runtime.files import to_json

PARAMETERS, OUTPUTS, NOISE, TESTED = 3, 6, 0.5, 200


def errors(rows: int, folder: Path) -> dict[str, object]:
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(OUTPUTS, PARAMETERS))
    theta = rng.normal(size=(TESTED + rows, PARAMETERS))
    x = rng.normal(theta @ matrix.T, NOISE)
    np.savez(folder / "train.npz", theta=theta[TESTED:], x=x[TESTED:])
    model = sbilens.train("arrays", source=folder / "train.npz", output=folder / "model")
    draws = np.asarray(model.sample(x[:TESTED], 10_000))
    covariance = np.linalg.inv(np.eye(PARAMETERS) + matrix.T @ matrix / NOISE**2)
    mean, std = x[:TESTED] @ matrix @ covariance / NOISE**2, np.sqrt(np.diag(covariance))
    found = {"mean": (draws.mean(axis=1) - mean) / std, "width": draws.std(axis=1) / std - 1}
    return {"rows": rows} | {
        name: {"rms": np.sqrt(np.mean(own**2)), "worst": np.abs(own).max()}
        for name, own in found.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[3000, 20_000])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        print(to_json([errors(rows, Path(scratch)) for rows in sizes]))
