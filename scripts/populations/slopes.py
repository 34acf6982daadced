"""The response of `lens`, and the populations of slopes that it then gives.

PYTHONPATH=scripts python -m populations.slopes CACHE --response   # for a new model's card
PYTHONPATH=scripts python -m populations.slopes CACHE

The posteriors are kept in CACHE. The response is measured on other mocks than the populations.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import sbilens
from populations.lens_mocks import Mocks, posteriors_of
from sbilens.data.description import Response
from sbilens.data.posteriors import Posteriors
from sbilens.images.lenses.quantities import PERIODS, QUANTITIES, with_derived
from sbilens.populations.inference import infer_population
from sbilens.populations.response import measure_response, pooled_response
from sbilens.runtime.files import to_json

SIMULATORS = (
    Mocks("hst", 1, 100),
    Mocks("hst_narrower", 13, 60, slope=(2.0, 0.145)),
    Mocks("euclid_lumpy", 2, 100, lumpy=True, pixel=0.1, fwhm=0.17, arc_snr=(50, 200)),
    Mocks("stars_and_halo", 3, 80, halo=(0.15, 0.75)),
)
POPULATIONS = {
    "All 2.30": Mocks("steep", 21, 60, slope=(2.3, 0)),
    "All 1.75": Mocks("shallow", 22, 60, slope=(1.75, 0)),
    "2.00, scatter 0.145": Mocks("scattered", 23, 60, slope=(2.0, 0.145)),
    "Stars and a halo": Mocks("composite", 24, 60, halo=(0.3, 0.5)),
}


def own_response(cache: Path) -> dict[str, Response]:
    """On new lenses from the model's own prior. Non-lenses and quasars go with the flagged."""
    if not (path := cache / "own.h5").exists():
        sbilens.simulate("lens", cache / "own_set.h5", n=1000)
        sbilens.infer("lens", cache / "own_set.h5", path)
    found = Posteriors.read(path)
    found = found.take(np.array([not flag for flag in found.flags]))
    draws = np.array([with_derived(own) for own in found.samples])
    truth, prior = (with_derived(np.asarray(own)) for own in (found.truth, found.prior_samples))
    measured = measure_response(draws, truth, QUANTITIES, prior)
    return {name: own for name, own in measured.items() if name not in PERIODS}


def slope_response(mocks: Mocks, truth: str, cache: Path) -> Response:
    found = posteriors_of(mocks, cache)
    column = [found.parameters.index("slope")]
    draws, prior = found.samples[..., column], np.asarray(found.prior_samples)[:, column]
    return measure_response(draws, found.conditions[truth][:, None], ["slope"], prior)["slope"]


def response(cache: Path) -> dict[str, Any]:
    """The slope's is pooled over all the simulators.

    Arcs do not show the local slope of a mass that is no power law, so that has no gain to measure.
    Its offset is counted, since that is the slope which a sample is often compared with.
    """
    found = own_response(cache)
    each = [found["slope"], *(slope_response(own, "lensing_slope", cache) for own in SIMULATORS)]
    local = pooled_response([*each, slope_response(SIMULATORS[-1], "local_slope", cache)])
    offsets = {"offset": local.offset, "offset_error": local.offset_error}
    found["slope"] = pooled_response(each).model_copy(update=offsets)
    return {name: {key: float(f"{x:.3g}") for key, x in own} for name, own in found.items()}


def recovered(mocks: Mocks, cache: Path, stated: dict[str, Response]) -> dict[str, Any]:
    found = posteriors_of(mocks, cache)
    found = replace(found, config=found.config.updated(response=stated))
    metrics, truth = (
        infer_population(found, parameter="slope").metrics,
        found.conditions["local_slope"],
    )
    return {
        "true_mu": truth.mean(),
        "true_sigma": truth.std(),
        "mu": metrics["mu"],
        "sigma": metrics["sigma"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--response", action="store_true")
    arguments = parser.parse_args()
    if arguments.response:
        print(to_json(response(arguments.cache)))
        return
    stated = sbilens.load_model("lens").card.response
    print(
        to_json(
            {name: recovered(own, arguments.cache, stated) for name, own in POPULATIONS.items()}
        )
    )


if __name__ == "__main__":
    main()
