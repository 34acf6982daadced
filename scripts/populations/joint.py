"""How often a joint fit's intervals hold toy populations, and how long 1,000 objects take.

PYTHONPATH=scripts python -m populations.joint
"""

import argparse
import sys
import time
from typing import Any

import numpy as np

from populations.toys import TOYS, Linear
from sbilens.populations.inference import infer_population
from sbilens.runtime.files import to_json

COUNT, DRAWS = 200, 500


def pairs(toy: Linear, metrics: dict[str, Any]) -> list[tuple[str, dict[str, float], float]]:
    """Each quantity's kind, its summary and its truth."""
    truths = {"mu": toy.mu, "sigma": toy.sigma, "trend": toy.trend}
    found = []
    for column, name in enumerate(toy.names):
        own = metrics["parameters"][name]
        if toy.trend is not None:
            truths["mu"] = toy.mu + toy.trend * (own["trend"]["pivot"] - 0.5)
        found += [(key, own[key], true[column]) for key, true in truths.items() if true is not None]
        found += [
            ("correlation", metrics["correlations"][name][other], toy.correlations[column, place])
            for place, other in enumerate(toy.names[:column])
        ]
    return found


def fitted(toy: Linear, rng: np.random.Generator, count: int, draws: int) -> tuple[dict, float]:
    """The metrics, and the seconds of CPU that they took."""
    (_, posteriors), options = toy.observe(rng, count, draws), toy.options(rng)
    start = time.process_time()
    metrics = infer_population(posteriors, parameter=toy.names, **options).metrics
    return metrics, time.process_time() - start


def coverage(toy: Linear, rng: np.random.Generator, repeats: int) -> dict[str, Any]:
    results = [pairs(toy, fitted(toy, rng, COUNT, DRAWS)[0]) for _ in range(repeats)]
    kinds = np.array([kind for kind, _, _ in results[0]])
    held = np.array(
        [[own["p2_5"] < true < own["p97_5"] for _, own, true in row] for row in results]
    )
    inner = np.array([[own["p16"] < true < own["p84"] for _, own, true in row] for row in results])
    pulls = np.array(
        [[(own["median"] - true) / own["std"] for _, own, true in row] for row in results]
    )
    return {
        "dimensions": len(toy.names),
        "held_95": {kind: held[:, kinds == kind].mean() for kind in dict.fromkeys(kinds.tolist())},
        "held_68": inner.mean(),
        "worst_bias": np.abs(pulls.mean(axis=0))[kinds != "correlation"].max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--toy", action="append", choices=TOYS, help="by default all")
    arguments = parser.parse_args()
    found = {}
    for name in arguments.toy or TOYS:
        toy, rng = TOYS[name], np.random.default_rng([arguments.seed, list(TOYS).index(name)])
        found[name] = coverage(toy, rng, arguments.repeats)
        found[name]["seconds"] = fitted(toy, rng, 1000, 1000)[1]
        print(name, to_json(found[name]), file=sys.stderr)
    print(to_json({"repeats": arguments.repeats, "count": COUNT, "draws": DRAWS, "toys": found}))


if __name__ == "__main__":
    main()
