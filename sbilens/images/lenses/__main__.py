"""Train the built-in `lens` model again, or the same chain on simulations of your own."""

import argparse
import logging
from pathlib import Path

from sbilens.images.lenses.training.building import EPOCHS, FITS, VIEWS, train_lens_model


def main() -> None:
    parser = argparse.ArgumentParser("python -m sbilens.images.lenses", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model's folder")
    parser.add_argument("--source", type=Path, help="images from `sbilens simulate`")
    parser.add_argument("--views", type=int, default=VIEWS, help="lenses for the network")
    parser.add_argument("--fits", type=int, default=FITS, help="lenses to fit")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="processes; by default one per core")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        train_lens_model(**vars(parser.parse_args()))
    except ValueError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
