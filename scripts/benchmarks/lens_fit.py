"""Time `infer lens` against lenstronomy's particle swarm, on a bright galaxy and on a quasar.

PYTHONPATH=scripts python scripts/benchmarks/lens_fit.py

Both have one core, and the same image, noise and PSF. Each is the first of its mocks whose mass
is just what lenstronomy fits. Each χ² is the mean over a circle that holds the arcs.
"""

import argparse
import logging
import time
import warnings
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lens_checks.mocks import CASES, Mock, make
from lens_checks.peer import swarm
from threadpoolctl import threadpool_limits

import sbilens
from sbilens.runtime.files import to_json


def plain_mock(name: str) -> Mock:
    mocks = (make(CASES[name], "report", row) for row in count())
    return next(own for own in mocks if len(own.mass.profiles) == 2 and len(own.delays) != 2)


def ours(model: str, mock: Mock) -> dict[str, Any]:
    """CPU seconds for all of `infer` once it is warm, without and with its figures."""
    loaded, seconds = sbilens.load_model(model), []
    with TemporaryDirectory() as scratch:
        folder = mock.write(Path(scratch))
        for run, pictures in enumerate((True, True, False)):
            start, output = time.process_time(), Path(scratch, f"{run}.h5")
            found = sbilens.infer(loaded, folder, output, workers=1, pictures=pictures)
            seconds.append(time.process_time() - start)
    row = found.to_dataframe().iloc[0]
    return {
        "seconds": seconds[2],
        "seconds_with_figures": seconds[1],
        "chi2": row["chi2"],
        "slope_miss": row["slope_median"] - mock.truth["slope"],
        "flag": found.flags[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lens")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["base", "quasars"])
    parser.add_argument("--most-seconds", type=float, default=180, help="for lenstronomy")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    found = {
        name: {
            "lenstronomy": swarm(mock := plain_mock(name), arguments.most_seconds),
            "sbilens": ours(arguments.model, mock),
        }
        for name in arguments.cases
    }
    print(to_json(found))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
