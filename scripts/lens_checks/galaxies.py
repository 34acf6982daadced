"""Masses, slopes and photometry of bright lensed galaxies that lenstronomy made.

PYTHONPATH=scripts python -m lens_checks.galaxies CACHE -n 110 [--cases base satellite]
PYTHONPATH=scripts python -m lens_checks.galaxies CACHE -n 50 --peer

It models only the mocks that CACHE lacks, and prints the figures of all that it then holds.
A verdict of `pass` takes 100 unflagged lenses.
"""

from typing import Any

import numpy as np
import pandas

from lens_checks.mocks import CASES, GALAXIES, make
from lens_checks.peer import with_true_profiles
from lens_checks.runs import command_line, draws_of, is_flagged, mocks_of, overview, score
from sbilens.data.posteriors import Posteriors
from sbilens.runtime.files import to_json

IN_PROPORTION = ("theta_E", "theta_E_effective", "lens_radius", "source_radius")
SCORED = (
    *(*IN_PROPORTION, "slope", "axis_ratio", "e1", "e2", "shear", "gamma1", "gamma2"),
    *("lens_magnitude", "lens_axis_ratio", "lens_angle", "source_magnitude"),
)


def scores(found: Posteriors, truths: pandas.DataFrame) -> dict[str, Any]:
    """Radii are scored in their logarithm. `lensing_slope` is the slope, against what arcs show."""
    flagged, figures = is_flagged(found), overview(found, truths)
    for name in SCORED:
        draws, truth = draws_of(found, name), truths[name].to_numpy()
        if name in IN_PROPORTION:
            draws, truth = np.log(draws.clip(1e-6)), np.log(truth)
        if name == "lens_angle":
            truth = truth + 180 * np.round((np.median(draws, axis=1) - truth) / 180)
        figures[name] = score(draws, truth, flagged)
    return figures | {
        "lensing_slope": score(draws_of(found, "slope"), truths.lensing_slope, flagged)
    }


def peer(count: int, seeds: str) -> dict[str, Any]:
    fits = [with_true_profiles(make(CASES["base"], seeds, row)) for row in range(count)]
    figures: dict[str, Any] = {"count": count}
    for way in fits[0]:
        misses, sigmas = np.abs([own[way] for own in fits]).T
        figures[way] = {"error": np.median(misses), "sigma": np.median(sigmas)}
        figures[way]["cover_68"] = np.mean(misses < sigmas)
    return figures


def main() -> None:
    parser, names = command_line(__doc__), [case.name for case in GALAXIES]
    parser.add_argument("-n", "--count", type=int, default=110)
    parser.add_argument("--cases", nargs="*", choices=names, default=names, help="those to add to")
    parser.add_argument("--peer", action="store_true", help="lenstronomy's slopes, on `base`")
    arguments = parser.parse_args()
    if arguments.peer:
        print(to_json(peer(arguments.count, arguments.seeds)))
        return
    runs = {
        case.name: mocks_of(case, arguments.count * (case.name in arguments.cases), arguments)
        for case in GALAXIES
    }
    print(to_json({name: scores(*run) for name, run in runs.items() if run}))


if __name__ == "__main__":
    main()
