"""What each correction gains: small models with and without it.

python scripts/corrections.py REFERENCE_DATA -o out/corrections
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from domain_shifts import Config, shifts

import sbilens
from sbilens.calibration.verdict import judge
from sbilens.data.feeds import batches
from sbilens.runtime.files import to_json

SMALL = ["epochs=3", "width=16"]
# Two of the corrections have no setting, so the limit that calls for each is put out of reach.
SWITCHED_OFF: dict[str, tuple[str, dict[str, Any]]] = {
    "foreground matching": (
        "sbilens.images.adaptation.foreground_matching",
        {"LEAST_GAIN": np.inf},
    ),
    "reverse degradation": (
        "sbilens.images.adaptation.condition_matching",
        {"CLEANER_VARIANCE": 1e-9, "CLEANER_SHARE": 2},
    ),
}


def scores(model: Any, test: Path) -> dict[str, Any]:
    (feed,) = model.card.inputs.read([test], sbilens.ReadOptions(), model.parameters)
    with torch.no_grad():
        parts = batches(np.arange(len(feed)), 256)
        summaries = torch.cat([model.network.members(feed.inputs(rows)) for rows in parts])
        log_posterior = model.estimator.log_prob(
            summaries.new_tensor(feed.theta)[:, None], summaries
        )
    samples = model.posteriors([feed], draws=250, seed=0).samples
    low, high = np.quantile(samples, [0.16, 0.84], axis=1)
    return {
        "loss": -float(log_posterior.mean()),
        "chi2": np.mean((samples.mean(axis=1) - feed.theta) ** 2 / samples.var(axis=1)),
        "coverage_68": np.mean((low < feed.theta) & (feed.theta < high)),
        "verdict": judge(samples, feed.theta, rng=np.random.default_rng(0)).verdict,
    }


def trials(
    shift: str, configs: tuple[Config, Config], seed: int, folder: Path
) -> Iterator[tuple[str, dict[str, Any]]]:
    settings = [f"seed={seed}", f"source={configs[0]}", f"target={configs[1]}", "size=20000"]

    def simulated(name: str, **more: Any) -> Path:
        return sbilens.simulate("images-des", folder / name, workers=1, overrides=settings, **more)

    source, test = simulated("source.h5"), simulated("test.h5", n=4000, domain="target", test=True)
    target = simulated("target.h5", n=4000, domain="target")

    def trained(*changes: str) -> Any:
        overrides = [*settings, *SMALL, *changes]
        return sbilens.train(
            "images-des", source=source, target=target, output=folder / "model", overrides=overrides
        )

    if correction := {
        "Real galaxies": "foreground matching",
        "Cleaner survey": "reverse degradation",
    }.get(shift):
        yield "all", scores(trained(), test)
        module, limits = SWITCHED_OFF[correction]
        with mock.patch.multiple(module, **limits):
            yield f"no {correction}", scores(trained(), test)
        return
    yield from densities(trained(), test)


def densities(model: Any, test: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "all", scores(model, test)
    model.estimator.undo_recalibration()
    yield "no recalibration", scores(model, test)
    model.estimator = model.guide
    yield "the mixture alone", scores(model, test)


def sightline_trials(seed: int, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    settings = [f"seed={seed}", "epochs=3", "width=32", "estimator=autoregressive"]
    simulated = partial(sbilens.simulate, "kappa-lsst", workers=1, overrides=settings)
    source = simulated(folder / "sky.h5", n=20_000)
    test = simulated(folder / "new_sky.h5", n=4000, test=True)
    model: Any = sbilens.train("kappa-lsst", source=source, overrides=settings)
    yield "an autoregressive density", scores(model, test)
    model.estimator = model.guide
    yield "the mixture alone", scores(model, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder that holds lenses/des_galaxies")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shifts", nargs="*", help="by default all")
    arguments = parser.parse_args()
    known = shifts(arguments.reference, arguments.output)
    clean, survey = known["DES"]
    pairs = {name: known[name] for name in ("DES", "Real galaxies")}
    pairs |= {"Cleaner survey": (survey, clean)}
    results: dict[str, dict[str, list]] = {}
    for shift in arguments.shifts or [*pairs, "Sightlines"]:
        for seed in range(1, 1 + arguments.seeds):
            runs = (
                trials(shift, pairs[shift], seed, arguments.output)
                if shift in pairs
                else sightline_trials(seed, arguments.output)
            )
            for name, found in runs:
                results.setdefault(shift, {}).setdefault(name, []).append(found)
    print(to_json(results))


if __name__ == "__main__":
    main()
