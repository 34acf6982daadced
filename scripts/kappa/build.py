"""Rebuild the built-in `kappa` model, whose folder is sbilens/models/builtin/kappa."""

import argparse
import logging
from pathlib import Path

from sbilens.sightlines.kappa.build import SKIES, build

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--skies", type=int, default=SKIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    build(**vars(parser.parse_args()))
