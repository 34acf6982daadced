"""Distances and H0 from lensed quasars that lenstronomy made.

PYTHONPATH=scripts python -m lens_checks.quasars CACHE

It models only the mocks that CACHE lacks, and prints the figures of all that it then holds.
Distances can be calibrated only where slopes follow the prior. H0 is tested where they are steeper.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri
from validation.lenses import SURVEY, mock_survey

import sbilens
from lens_checks.mocks import H0, QUASARS, measured_delays
from lens_checks.runs import command_line, draws_of, is_flagged, mocks_of, overview, score, table_of
from sbilens.data.posteriors import Posteriors
from sbilens.runtime.files import to_json
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.example import POINTING_COLUMNS

SAMPLE_SIZES, MOST_SAMPLES = (7, 40, 200), 15
SLOPE_OFFSET, SURVEY_SIDE = 0.15, 8
REDSHIFTS = ["z_lens", "z_source"]


def through_h0(
    found: Posteriors, delays: pandas.DataFrame, **settings: Any
) -> tuple[dict[str, Any], pandas.DataFrame]:
    """The metrics and the table of `sbilens h0`."""
    with TemporaryDirectory() as scratch:
        delays.to_csv(path := Path(scratch, "delays.csv"), index=False)
        metrics = sbilens.h0(found, output=Path(scratch, "h0"), delays=path, **settings)
        return metrics, pandas.read_csv(Path(scratch, "h0/lenses.csv"), index_col="name")


def matched_images(row: pandas.Series, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `places`, the model's image from 0 and its offset. Both have as many images."""
    own = image_places(row)
    order = linear_sum_assignment(np.abs(places[:, None] - own))[1]
    return order, own[order] - places


def image_places(row: pandas.Series) -> np.ndarray:
    count = int(np.nan_to_num(row["images"]))
    return np.array([complex(row[f"image{k + 1}_x"], row[f"image{k + 1}_y"]) for k in range(count)])


def delays_of(truths: pandas.DataFrame, seeds: str) -> pandas.DataFrame:
    return pandas.DataFrame(
        {"name": name, **truth[REDSHIFTS], **own}
        for name, truth in truths.iterrows()
        for own in measured_delays(
            dict(truth), np.random.default_rng(derive_seed(seeds, name)), truth.get("true_kappa", 0)
        )
    )


def distances(found: Posteriors, truths: pandas.DataFrame, seeds: str) -> dict[str, Any]:
    """Scores of ln D_Δt, as the two half Gaussians that its three percentiles give."""
    table = through_h0(found, delays_of(truths, seeds), keep_flagged=True)[1].loc[truths.index]
    low, median, high = (np.log(table[[f"ddt_{k}"]].to_numpy()) for k in ("p16", "median", "p84"))
    normal = ndtri(np.random.default_rng(0).random((len(table), 1000)))
    draws = median + normal * np.where(normal < 0, median - low, high - median)
    unusable = is_flagged(found) | np.isnan(median[:, 0])
    subsets = {"ddt": truths.images > 0, "quads": truths.images == 4, "doubles": truths.images == 2}
    return {"usable": np.mean(~unusable)} | {
        key: score(draws[rows], np.log(truths.ddt[rows]), unusable[rows])
        for key, rows in subsets.items()
    }


def images(found: Posteriors, truths: pandas.DataFrame) -> dict[str, Any]:
    table, flagged = table_of(found), is_flagged(found)
    counted = table["images"] == truths["images"]
    offsets = [
        matched_images(table.loc[name], image_places(truths.loc[name]))[1]
        for name in table.index[counted]
    ]
    return {
        "images_right": counted.mean(),
        "position_error": np.median(np.abs(np.concatenate(offsets or [np.array([np.nan])]))),
        "theta_E": score(np.log(draws_of(found, "theta_E")), np.log(truths.theta_E), flagged),
        "slope": score(draws_of(found, "slope"), truths.lensing_slope, flagged),
    }


def on_sightlines(truths: pandas.DataFrame, folder: Path) -> tuple[pandas.DataFrame, Posteriors]:
    """Each lens takes the redshifts and κ of a galaxy in a survey, whose field `kappa` reads."""
    output, pointings = folder / f"kappa{len(truths)}.h5", folder / f"fields{len(truths)}.csv"
    if not output.exists():
        side = max(SURVEY_SIDE, int(np.ceil(len(truths) ** 0.5 / 2)))  # four lenses a patch
        galaxies, lenses = mock_survey("default", side, derive_seed(folder.name) % 2**31)
        lenses = lenses[lenses["by cross-section"]].sample(len(truths), random_state=0)
        lenses = lenses.assign(name=truths.index)
        lenses[POINTING_COLUMNS].to_csv(pointings, index=False)
        lenses.to_csv(output.with_suffix(".truths.csv"), index=False)
        galaxies.to_parquet(catalog := folder / "catalog.parquet")
        options = sbilens.ReadOptions(pointings=pointings, depth=SURVEY["depth"])
        sbilens.infer("kappa", catalog, output, workers=1, options=options, pictures=False)
    known = pandas.read_csv(output.with_suffix(".truths.csv"), index_col="name")
    return truths.assign(**known[[*REDSHIFTS, "true_kappa"]]), Posteriors.read(output)


def samples(
    found: Posteriors, truths: pandas.DataFrame, seeds: str, kappa: Posteriors
) -> dict[str, Any]:
    """H0 from samples that share no lens. Flagged lenses count to a size, and `h0` drops them."""
    figures = {}
    for size in {min(own, len(found)) for own in SAMPLE_SIZES}:
        runs = []
        for rows in np.arange(len(found) // size * size).reshape(-1, size)[:MOST_SAMPLES]:
            delays = delays_of(truths.iloc[rows], seeds)
            try:
                runs.append(through_h0(found.take(rows), delays, kappa=kappa)[0])
            except ValueError as refusal:
                logging.error(refusal)
        figures[size] = {
            "size": size,
            "samples": len(runs),
            "used": np.mean([own["lenses"]["used"] for own in runs]),
            **{key: _covered([own[key] for own in runs]) for key in ("h0", "h0_power_law")},
        }
    return {"samples": [figures[size] for size in sorted(figures)]}


def _covered(estimates: list[dict[str, float]]) -> dict[str, float]:
    table = pandas.DataFrame(estimates, columns=["p2_5", "p16", "median", "p84", "p97_5"]) / H0
    return {
        "bias": table["median"].mean() - 1,
        "sigma": (table.p84 - table.p16).mean() / 2,
        "held_68": ((table.p16 <= 1) & (table.p84 >= 1)).sum(),
        "held_95": ((table.p2_5 <= 1) & (table.p97_5 >= 1)).sum(),
    }


def main() -> None:
    parser = command_line(__doc__)
    for name, count in {"quasars": 200, "steep": 200, "ground": 40, "halo": 40}.items():
        parser.add_argument(f"--{name}", type=int, default=count, help="the number of mocks")
    parser.add_argument("--no-h0", action="store_true", help="stop at each lens's distance")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    model, (hubble, ground, halo) = sbilens.load_model(arguments.model), QUASARS
    prior = model.arrays["prior_samples"][:, model.card.parameters.index("slope")]
    steep = hubble.with_mean_slope(round(float(prior.mean()) + SLOPE_OFFSET, 2))
    figures = {}
    for key, case in {"quasars": hubble, "steep": steep, "ground": ground, "halo": halo}.items():
        if not (run := mocks_of(case, getattr(arguments, key), arguments)):
            continue
        (found, truths), seeds = run, arguments.seeds
        figures[key] = overview(*run) | images(*run) | distances(*run, seeds)
        figures[key] |= {"mean_slope": truths.slope.mean(), "prior_slope": float(prior.mean())}
        if case.halo:
            figures[key]["mass_sheet"] = truths.mass_sheet.agg(["mean", "std"]).to_dict()
        if key in ("steep", "halo") and not arguments.no_h0:
            truths, kappa = on_sightlines(truths, arguments.cache / seeds / case.name)
            figures[key] |= samples(found, truths, seeds, kappa)
    print(to_json(figures))


if __name__ == "__main__":
    main()
