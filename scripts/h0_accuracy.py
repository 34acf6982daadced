"""Whether `h0` covers the true H0, over repeated samples of lenses with exact posteriors."""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas
from validation.time_delays import Mocks, repeated

import sbilens
from sbilens.data.description import Response
from sbilens.runtime.files import to_json
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines import example
from sbilens.simulators.sightlines.sky import BuiltInSky

REPEATS = {7: 60, 40: 20, 200: 8}
STEEP, SHALLOW = Mocks(mean_slope=2.18), Mocks(mean_slope=1.88)
FAULTS = Response(
    gain=0.85, width=0.75, offset=0.02, gain_error=0.1, width_error=0.15, offset_error=0.04
)
CASES = {
    "Mean slope 2.18": (STEEP, (7, 40, 200)),
    "Mean slope 1.88": (SHALLOW, (7, 40, 200)),
    "2.18, each good to 0.08 to 0.25": (replace(STEEP, slope_errors=(0.08, 0.25)), (200,)),
    "2.18, with a faulty response": (replace(STEEP, response=FAULTS), (200,)),
    "2.18, not measured": (replace(STEEP, slope_errors=None), (7, 200)),
    "2.18, with λ = 1.09": (replace(STEEP, sheet=1.09), (40,)),
}


def inferred_fields(seed: int, count: int = 400) -> sbilens.Posteriors:
    """`infer kappa` on lenses drawn by cross-section from 9 deg² of the default sky."""
    sky, rng = BuiltInSky(example.SKY, seed=seed, role="test"), np.random.default_rng(seed)
    galaxies, candidates = zip(*example.survey_patches(sky, example.SURVEY_SIDE, rng), strict=True)
    lenses = example.by_cross_section(pandas.concat(candidates), count, rng)
    lenses["name"] = [f"field{row}" for row in range(count)]
    with TemporaryDirectory() as folder:
        catalog, pointings = Path(folder, "survey.parquet"), Path(folder, "lenses.csv")
        pandas.concat(galaxies, ignore_index=True).to_parquet(catalog)
        lenses[example.POINTING_COLUMNS].to_csv(pointings, index=False)
        options = sbilens.ReadOptions(pointings=pointings)
        found = sbilens.infer("kappa", [catalog], options=options, workers=1, draws=100)
    return replace(found, truth=lenses["true_kappa"].to_numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    cases = [(name, mocks, counts, None) for name, (mocks, counts) in CASES.items()]
    rows = [
        {"case": name} | repeated(mocks, n, REPEATS[n], derive_seed(seed, name, n), fields)
        for name, mocks, counts, fields in (
            *cases,
            ("2.18, with `infer kappa`", STEEP, (7, 40, 200), inferred_fields(seed)),
        )
        for n in counts
    ]
    print(to_json(rows))


if __name__ == "__main__":
    main()
