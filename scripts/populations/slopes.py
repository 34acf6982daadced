"""The response of `lens`, and the populations of slopes that it then gives.

PYTHONPATH=scripts python -m populations.slopes CACHE --response   # for a new model's card
PYTHONPATH=scripts python -m populations.slopes CACHE

The posteriors are kept in CACHE. The response is measured on other mocks than the populations.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
from lens_checks.mocks import CASES
from lens_checks.runs import command_line, draws_of, is_flagged, mocks_of

import sbilens
from sbilens.data.description import Response
from sbilens.data.posteriors import Posteriors
from sbilens.images.lenses.quantities import PERIODS, QUANTITIES, with_derived
from sbilens.populations.inference import infer_population
from sbilens.populations.response import measure_response, pooled_response
from sbilens.runtime.files import to_json

SIMULATORS = {"base": 100, "real_sources": 70, "euclid_lumpy": 100, "any_halo": 80}
QUASARS = 100
POPULATIONS = {
    "All 2.30": "steep",
    "All 1.75": "shallow",
    "2.00, scatter 0.145": "scattered",
    "Stars and a halo": "halo",
}
Run = tuple[Posteriors, pandas.DataFrame]


def run(case: str, count: int, arguments: argparse.Namespace) -> Run:
    found = mocks_of(CASES[case], arguments.count or count, arguments)
    assert found is not None
    return found


def own_response(arguments: argparse.Namespace) -> dict[str, Response]:
    """On new lenses from the model's own prior. Non-lenses go with the flagged."""
    if not (path := arguments.cache / "own.h5").exists():
        simulated = sbilens.simulate("lens", path.with_stem("own_set"), n=arguments.own)
        sbilens.infer(arguments.model, simulated, path)
    found = Posteriors.read(path)
    found = found.take(~is_flagged(found))
    draws = np.array([with_derived(own) for own in found.samples])
    truth, prior = (with_derived(np.asarray(own)) for own in (found.truth, found.prior_samples))
    measured = measure_response(draws, truth, QUANTITIES, prior)
    return {name: own for name, own in measured.items() if name not in PERIODS}


def slope_response(found: Posteriors, truths: pandas.DataFrame, truth: str) -> Response:
    prior = np.asarray(found.prior_samples)[:, [found.parameters.index("slope")]]
    kept = ~is_flagged(found)
    draws, true = draws_of(found, "slope")[kept, :, None], truths[[truth]].to_numpy()[kept]
    return measure_response(draws, true, ["slope"], prior)["slope"]


def response(arguments: argparse.Namespace) -> dict[str, Any]:
    """The slope's is pooled over all the simulators, and so is a new card's for quasars.

    Arcs do not show the local slope of a mass that is no power law, so that has no gain to measure.
    Its offset is counted, since that is the slope which a sample is often compared with.
    """
    found, runs = own_response(arguments), [run(*own, arguments) for own in SIMULATORS.items()]
    each = [found["slope"], *(slope_response(*own, "lensing_slope") for own in runs)]
    local = pooled_response([*each, slope_response(*runs[-1], "slope")])
    offsets = {"offset": local.offset, "offset_error": local.offset_error}
    found["slope"] = pooled_response(each).model_copy(update=offsets)
    mocks = slope_response(*run("quasars", QUASARS, arguments), "lensing_slope")
    trained = sbilens.load_model(arguments.model).card.response["quasar_slope"]
    found["quasar_slope"] = pooled_response([trained, mocks])
    return {name: {key: float(f"{x:.3g}") for key, x in own} for name, own in found.items()}


def recovered(
    found: Posteriors, truths: pandas.DataFrame, stated: dict[str, Response]
) -> dict[str, Any]:
    found = replace(found, config=found.config.updated(response=stated))
    metrics, truth = infer_population(found, parameter="slope").metrics, truths["slope"].to_numpy()
    return {
        "count": len(truth),
        "true_mu": truth.mean(),
        "true_sigma": truth.std(),
        "mu": metrics["mu"],
        "sigma": metrics["sigma"],
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--response", action="store_true")
    parser.add_argument("-n", "--count", type=int, help="mocks of each kind; a response needs 50")
    parser.add_argument("--own", type=int, default=1000, help="simulations, for the response")
    arguments = parser.parse_args()
    if arguments.response:
        arguments.seeds = "response"
        print(to_json(response(arguments)))
        return
    stated = sbilens.load_model(arguments.model).card.response
    runs = {name: run(case, 60, arguments) for name, case in POPULATIONS.items()}
    print(to_json({name: recovered(*own, stated) for name, own in runs.items()}))


if __name__ == "__main__":
    main()
