"""Ways of using control fields, compared on equal terms.

Each way trains the same network on as many fields of one survey, for as many steps, and is tested
on the same populations with the same controls. MMD is trained again for every test sky.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import sbilens
from sbilens.embeddings.alignment import multiscale_mmd
from sbilens.runtime.files import to_json
from sbilens.sightlines.kappa.examples import Examples, gather
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import field_inputs
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.part import KappaPart
from sbilens.sightlines.kappa.training import train
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.settings import KappaDistribution
from sbilens.training.settings import Training
from validation.pools import Pool, recover
from validation.skies import MEANS, SKIES, WIDTH

TESTED = (
    "stellar masses −0.25 dex",
    "half the satellites, +0.1 dex",
    "30% of rows lost",
    "twice the clustering, a sixth less κ",
)
PATCHES, FIELDS = 10, 160  # of each training sky
SETTINGS = KappaPart.resolved(Training(width=64, epochs=3, batch_size=512, weight_decay=0.25))


def inputs(pool: Pool, *, controlled: bool) -> np.ndarray:
    baseline = pool.controls(np.arange(len(pool.kappa))).baseline if controlled else None
    return (
        torch.from_numpy(field_inputs(pool.rings, pool.lenses, pool.expected, baseline))
        .half()
        .numpy()
    )


def training_set(model: KappaModel, skies: int, *, family: bool) -> RingFeed:
    def simulated() -> Iterator[Examples]:
        rng = np.random.default_rng(0)
        for seed in range(skies):
            sky = draw_sky(SKIES["default"], rng) if family else SKIES["default"]
            pool = Pool.simulate(model, sky, patches=PATCHES, fields=FIELDS, seed=seed)
            kappa = pool.kappa.clip(-0.25, 0.75)
            labels = kappa - family * kappa.mean()
            yield Examples(inputs(pool, controlled=family), labels.astype("f4"))

    return gather(simulated())


def biases(
    model: KappaModel, pool: Pool, prior: KappaModel, *, statistics: bool, ranks: bool
) -> list[float | None]:
    rows, rng = pool.control_rows(), np.random.default_rng(0)
    controls: Any = pool.controls(rows)
    controls = controls if statistics else replace(controls, baseline=None) if ranks else None
    found = []
    for mean in MEANS:
        lenses = pool.population(KappaDistribution(mean, WIDTH), 1500, rng)
        posteriors = pool.posteriors(model, lenses, controls, ranks=ranks)
        if prior is not model:
            borrowed = pool.posteriors(prior, lenses, None).row_prior_density
            posteriors = replace(posteriors, row_prior_density=borrowed, row_prior_samples=None)
        truth = pool.kappa[lenses].mean() - pool.kappa[rows].mean()
        result = recover(replace(posteriors, flags=(), shared_errors={}), truth)
        found.append(round(float(result["bias"]), 4) if result else None)
    return found


@torch.no_grad()
def gap(model: KappaModel, source: RingFeed, target: np.ndarray) -> float:
    """The MMD² between the two domains' summaries, which shows whether alignment acted."""
    rng = np.random.default_rng(0)
    both = (torch.from_numpy(rng.permutation(x)[:2000]).float() for x in (source.x, target))
    return float(multiscale_mmd(*(model.network(x)[0] for x in both)))


def main(skies: int, weights: list[float]) -> None:
    built_in: Any = sbilens.load_model("kappa")
    parts = built_in.card.inputs, built_in.census
    one_sky = training_set(built_in, skies, family=False)
    plain = train(*parts, one_sky, SETTINGS, seed=0)
    family = train(*parts, training_set(built_in, skies, family=True), SETTINGS, seed=0)
    results, gaps = {}, {}
    for index, name in enumerate(TESTED):
        pool = Pool.simulate(built_in, SKIES[name], patches=222, fields=120, seed=10_000 + index)
        x = inputs(pool, controlled=False)[pool.control_rows()]
        ways = {
            "no controls": (plain, False, False),
            "ranks": (plain, False, True),
            "family and statistics": (family, True, False),
            "family, statistics and ranks": (family, True, True),
        }
        for weight in weights:
            aligned = SETTINGS.model_copy(update={"alignment": "mmd", "alignment_weight": weight})
            target = RingFeed(names=("",) * len(x), x=x)
            # Blind rows would let the network hide a shift from MMD, so the prior is borrowed.
            source = replace(one_sky, blind_share=0.0)
            model = train(*parts, source, aligned, seed=0, target=target)
            ways[f"MMD at weight {weight:g}"] = (model, False, False)
        gaps[name] = {
            way: gap(ways[way][0], one_sky, x)
            for way in ways
            if "ranks" not in way and "family" not in way
        }
        results[name] = {
            way: biases(
                model, pool, plain if "MMD" in way else model, statistics=statistics, ranks=ranks
            )
            for way, (model, statistics, ranks) in ways.items()
        }
    print(to_json({"means": MEANS, "biases": results, "mmd": gaps}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skies", type=int, default=80)
    parser.add_argument(
        "--weights", type=float, nargs="*", default=[100.0, 10_000.0], help="of MMD"
    )
    main(**vars(parser.parse_args()))
