"""The paper recipe's χ² as the survey grows more unlike the simulations that it was trained on."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import yaml
from domain_shifts import Config, changed

import sbilens
from sbilens.runtime.files import to_json

SURVEY = "SURVEY.PARAMETERS"


def scores(model: Path, config: Config, folder: Path) -> dict[str, float]:
    test = sbilens.simulate(
        "images-paper", folder / "test.h5", test=True, workers=1, overrides=[f"source={config}"]
    )
    found = sbilens.infer(model, test, folder / "posteriors.h5", draws=500, workers=1)
    truth = np.asarray(found.truth)
    squares = (found.samples.mean(axis=1) - truth) ** 2
    return {
        "chi2": np.mean(squares / found.samples.var(axis=1)),
        "r2": np.mean(1 - squares.mean(axis=0) / truth.var(axis=0)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of `sbilens run images-paper`")
    model = parser.parse_args().run / "baselines/images/paper without MMD"
    source, target = (yaml.safe_load(sbilens.init(name)) for name in ("des_source", "des_target"))
    surveys = {
        "The source's own": source,
        "DES's sky and exposures, at the source's zero point and seeing": changed(
            target, SURVEY, magnitude_zero_point=30, seeing=0.9
        ),
        "DES's seeing too": changed(target, SURVEY, magnitude_zero_point=30),
        "DES's zero point too": target,
    }
    with tempfile.TemporaryDirectory() as scratch:
        print(to_json({name: scores(model, own, Path(scratch)) for name, own in surveys.items()}))
