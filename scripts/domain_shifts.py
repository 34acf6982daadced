"""Compare ways of adapting, under the DES shift over three seeds and under harder ones.

python scripts/domain_shifts.py REFERENCE_DATA -o out/shifts
"""

import argparse
import copy
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from astropy.io import fits

import sbilens
from sbilens.experiments.experiment import Experiment
from sbilens.images.part import UNMATCHED
from sbilens.observations.cutouts import read_cutouts
from sbilens.reports.assessment import assess
from sbilens.reports.page import Section, write_report
from sbilens.reports.study import score_table
from sbilens.studies.images import image_scores

Config = dict[str, Any]

ALIGNMENTS = {
    name: [f"alignment={name.lower()}", "match_conditions=false"] for name in ("MMD", "CORAL", "KL")
}
DES_ZERO_POINT = 26.58


def changed(config: Config, path: str, **values: Any) -> Config:
    """A copy with new values in the block at a dotted path."""
    config = block = copy.deepcopy(config)
    for key in path.split("."):
        block = block.setdefault(key, {})
    block.update(values)
    return config


def real_galaxies(target: Config, reference: Path, folder: Path) -> Config:
    """Arcs on ten DES galaxies, each in eight orientations, which bring their own noise."""
    paths = sorted((reference / "lenses/des_galaxies").glob("DES_[0-9]*.fits"))
    options = sbilens.ReadOptions(bands="g,r,i", zero_point=30)
    images = read_cutouts(paths, options, bands=["g"], num_pix=40, pixel_scale=0.263).images[:, 0]
    turned = [np.rot90(side, turns, (1, 2)) for side in (images, images.mT) for turns in range(4)]
    folder.mkdir(parents=True, exist_ok=True)
    fits.writeto(
        folder / "g.fits",
        np.concatenate(turned) * 10 ** (0.4 * (DES_ZERO_POINT - 22.5)),
        overwrite=True,
    )
    config = changed(
        target, "BACKGROUNDS", PATH=str(folder.resolve()), CONFIGURATIONS=["CONFIGURATION_1"]
    )
    config = changed(config, "IMAGE.PARAMETERS", background_noise=0)
    return changed(config, "SPECIES.GALAXY_1.LIGHT_PROFILE_1.PARAMETERS", magnitude=100)


def shifts(reference: Path, folder: Path) -> dict[str, tuple[Config, Config]]:
    source, target = (yaml.safe_load(sbilens.init(name)) for name in ("des_source", "des_target"))
    radii = "SPECIES.GALAXY_1.MASS_PROFILE_1.PARAMETERS.theta_E.DISTRIBUTION.PARAMETERS"
    return {
        "DES": (source, target),
        "Noiseless source": (changed(source, "IMAGE.PARAMETERS", noise=False), target),
        "Moffat PSF": (
            source,
            changed(target, "IMAGE.PARAMETERS", psf_type="MOFFAT", moffat_beta=2.5),
        ),
        "Real galaxies": (source, real_galaxies(target, reference, folder / "galaxies")),
        "θ_E from 1″ to 1.5″": (source, changed(target, radii, minimum=1.0, maximum=1.5)),
    }


def compare(
    name: str,
    configs: tuple[Config, Config],
    seed: int,
    size: int,
    overrides: list[str],
    folder: Path,
) -> Config:
    experiment = Experiment.model_validate(
        {"seed": seed, "images": {"source": configs[0], "target": configs[1], "size": size}}
    )
    source = sbilens.simulate(experiment, folder / "source.h5", workers=1)
    target = sbilens.simulate(
        experiment, folder / "target.h5", n=size // 2, workers=1, domain="target"
    )
    test = sbilens.simulate(
        experiment, folder / "test.h5", n=2000, workers=1, domain="target", test=True
    )
    methods: dict[str, tuple[Path, Path | None, list[str]]] = {
        "no adaptation": (source, None, []),
        "unrefined": (source, None, ["estimator=mixture"]),
        "with dropout": (source, None, [f"{key}={value}" for key, value in UNMATCHED.items()]),
        **{method: (source, target, own) for method, own in ALIGNMENTS.items()},
        "default": (source, target, []),
    }
    if seed > 1:
        del methods["CORAL"], methods["KL"]
    scores = {}
    for method, (labelled, unlabelled, own) in methods.items():
        model = sbilens.train(
            experiment,
            source=labelled,
            target=unlabelled,
            output=folder / "model",
            overrides=overrides + own,
        )
        run = assess(sbilens.infer(model, test, folder / "posteriors.h5", draws=200, workers=1))
        scores[method] = found = image_scores(run, model, sbilens.ImageData.read(test))
        shown = {key: round(float(found[key]), 4) for key in ("loss", "mse", "chi2", "coverage_68")}
        print(f"{name}, seed {seed}, {method}: {shown}, {found['verdict']}", flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder that holds lenses/des_galaxies")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-n", type=int, default=20_000, help="source images; the target has half")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    folder, overrides = arguments.output, [f"epochs={arguments.epochs}", "width=16"]
    results = {
        f"{name}, seed {seed}": compare(name, configs, seed, arguments.n, overrides, folder)
        for name, configs in shifts(arguments.reference, folder).items()
        for seed in ((1, 2, 3) if name == "DES" else (1,))
    }
    rows = {
        f"{shift}: {method}": own
        for shift, scores in results.items()
        for method, own in scores.items()
    }
    table = score_table(rows, "On 2,000 target lenses")
    print(write_report(folder, "Domain shifts", [Section("Scores", [table])], results))


if __name__ == "__main__":
    main()
