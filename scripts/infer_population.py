"""Infer the population of κ behind a file of posteriors, and export each lens under it.

python scripts/infer_population.py posteriors.h5 population/
"""

import argparse
from pathlib import Path

import sbilens
from sbilens.data.posteriors import Posteriors
from sbilens.populations.export import write_hierarc
from sbilens.populations.inference import infer_population


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posteriors", type=Path, help="from `sbilens infer`, or any tool's .npz")
    parser.add_argument("output", type=Path, help="folder for the report and the exports")
    parser.add_argument("--parameter", help="needed where the file holds several")
    parser.add_argument("--family", choices=["gaussian", "gev"], default="gaussian")
    arguments = parser.parse_args()
    options = {"parameter": arguments.parameter, "family": arguments.family}

    try:
        metrics = sbilens.population(arguments.posteriors, arguments.output, **options)
        if "h0" in metrics:
            posteriors = Posteriors.read(arguments.posteriors)
            population = infer_population(posteriors, **options)
            write_hierarc(arguments.output / "hierarc_lenses.json", posteriors, population)
    except ValueError as error:
        parser.error(str(error))

    for name in ("mu", "sigma"):
        print(f"{name} = {metrics[name]['median']:.4f} ± {metrics[name]['std']:.4f}")
    if "h0" in metrics:
        print(f"error on H0 from the mean κ: {metrics['h0']['error_from_mean']:.2%}")
    print(f"report: {arguments.output / 'report.html'}")


if __name__ == "__main__":
    main()
