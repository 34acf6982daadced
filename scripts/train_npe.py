"""Simulate lenses from deeplenstronomy configs, train a posterior on them, and test it.

python scripts/train_npe.py source.yaml --target target.yaml -o out -n 20000 epochs=5
"""

import argparse
from pathlib import Path

import sbilens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the config of the labelled training set")
    parser.add_argument("overrides", nargs="*", help="training settings, as key=value")
    parser.add_argument("--target", type=Path, help="the config of the survey to adapt to")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to write")
    parser.add_argument("-n", type=int, default=20_000, help="the number of training images")
    arguments = parser.parse_intermixed_args()
    folder, target, n = arguments.output, arguments.target, arguments.n

    try:
        model = sbilens.train(
            "images-des",
            source=sbilens.simulate(arguments.source, folder / "source.h5", n=n),
            target=target and sbilens.simulate(target, folder / "target.h5", n=n, domain="target"),
            output=folder / "model",
            overrides=arguments.overrides,
        )
        test = sbilens.simulate(target or arguments.source, folder / "test.h5", n=1000, test=True)
        sbilens.infer(model, test, folder / "posteriors.h5")
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    print(f"Model: {folder / 'model'}\nPosteriors of 1,000 new lenses: {folder / 'posteriors.h5'}")


if __name__ == "__main__":
    main()
