"""Samples of lenses in simulated surveys, from the catalog to μ, as a user would take them."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
from scipy.spatial import KDTree

from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import SurveyFields
from sbilens.populations.convergence import out_of_range
from sbilens.sightlines.controls import Sampling
from sbilens.sightlines.example import POINTING_COLUMNS, by_cross_section, survey_patches
from sbilens.sightlines.kappa.inference import likeliest_mismatch
from sbilens.sightlines.kappa.lenses import checked_lenses
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from validation.h0 import through_hierarc
from validation.pools import Pool, recover
from validation.settings import verdict_of
from validation.skies import SKIES, RelativeCounts

SURVEY: dict[str, Any] = {"bands": "gri", "depth": 24, "aperture": 120, "inner_mask": 1.5}
_RICH_AND_LOOSE = {"subhalo_slope": 0.8, "subhalo_amplitude": 0.14, "satellite_reach": 1.2}
_OTHER_CENTRALS = {"pivot_offset": -0.05, "massive_slope_offset": 0.05, "central_quenching": 0.1}
LENS_SKIES: dict[str, dict[str, Any]] = {
    "default": {},
    "half the satellites": {"galaxy_halo": {"satellite_abundance": 0.5}},
    "twice the satellites": {"galaxy_halo": {"satellite_abundance": 2.0}},
    "twice the clustering, Planck": SKIES["twice the clustering, Planck"].model_dump(),
    "other subhalos and centrals": {"relation": _RICH_AND_LOOSE | _OTHER_CENTRALS},
}
"""The last two are outside the family that the model was trained on."""
LENSES, FEW, FOR_H0, REPEATS = 1000, 7, 200, 5
MAGNITUDE_EDGES = (14, 18.5, 19.5, 20.5, 24)


def lens_sky(name: str) -> SightlineSettings:
    own = {"source_redshift": 2.5, "survey": SURVEY | {"depth": 24.3}}
    return SightlineSettings.model_validate(LENS_SKIES[name] | own)


def relative_counts(model: KappaModel, patches: int, seed: int) -> RelativeCounts:
    """Read off random directions of the default sky, at the lenses' typical redshifts."""
    sky = SightlineSettings.model_validate(
        {"lens_redshift": 0.55, "source_redshift": 1.85, "survey": SURVEY}
    )
    return RelativeCounts(Pool.simulate(model, sky, patches=patches, fields=150, seed=seed))


def mock_survey(name: str, side: int, seed: int) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """The galaxies of side² patches, and lenses with a column for each sample that holds them."""
    sky, rng = BuiltInSky(lens_sky(name), seed=seed, role="test"), np.random.default_rng(seed)
    galaxies, pool = (
        pandas.concat(own, ignore_index=True)
        for own in zip(*survey_patches(sky, side, rng), strict=True)
    )
    mass, count = pool["log_stellar_mass"], min(LENSES, 4 * side**2)
    # Not the training population: a sharp floor, and a plain power of the stellar mass.
    others = pool.assign(cross_section=10 ** (1.2 * (mass - 11)))[mass > 10.9]
    satellites = pool[pool["satellite"] & (mass > 10.9)]
    samples = {
        "by cross-section": by_cross_section(pool, count, rng).index,
        "by stellar mass": by_cross_section(others, min(count, len(others) // 2), rng).index,
        "log M★ > 11.2": pool.index[mass > 11.2][:: 1 + (mass > 11.2).sum() // LENSES],
        "satellites": satellites.index[:: 1 + len(satellites) // LENSES],
    }
    marks = pandas.DataFrame({key: pool.index.isin(rows) for key, rows in samples.items()})
    lenses = pool.join(marks)[marks.any(axis=1)].reset_index(drop=True)
    return galaxies, lenses.assign(name=[f"lens{row}" for row in lenses.index])


SAMPLES = ("by cross-section", "by stellar mass", "log M★ > 11.2", "satellites")


def read(
    model: KappaModel, galaxies: pandas.DataFrame, lenses: pandas.DataFrame
) -> tuple[SurveyFields, Any]:
    """The fields as `infer` reads them from files, and as the model counts them."""
    with TemporaryDirectory() as folder:
        catalog, pointings = Path(folder, "catalog.parquet"), Path(folder, "lenses.csv")
        galaxies.to_parquet(catalog)
        lenses[POINTING_COLUMNS].to_csv(pointings, index=False)
        options = ReadOptions(pointings=pointings, depth=SURVEY["depth"])
        kind: Any = model.card.inputs
        found = kind.read_survey(Request([catalog], Path(folder, "out.h5"), options, 2, 0, 1))
    own, controls = found.lenses, found.controls
    known = checked_lenses(model.prior, len(own), z_lens=own.z_lens, z_source=own.z_source)[0]
    return found, model.counter.real(found, known, Sampling.on_sky(controls.ra, controls.dec))


def check_survey(
    model: KappaModel, counts: RelativeCounts, name: str, *, side: int, seed: int
) -> dict[str, Any]:
    """Each sample's μ in each way, and more checks of the default way."""
    galaxies, lenses = mock_survey(name, side, seed)
    found, fields = read(model, galaxies, lenses)
    lenses = lenses[np.array(found.lenses.flags) == ""]
    fields = replace(
        fields,
        rings=fields.rings.take(lenses.index),
        lenses=fields.lenses.take(lenses.index),
        covered=1.0,
    )
    truth, rng = lenses["true_kappa"].to_numpy(), np.random.default_rng(seed)
    unknown = replace(fields.lenses, brightness=np.nan * truth)
    measured = lenses["dispersion"].to_numpy() * 10 ** rng.normal(0, 0.04, len(truth))
    random = checked_lenses(
        model.prior,
        len(truth),
        centred_on="random",
        z_lens=unknown.z_lens,
        z_source=unknown.z_source,
    )[0]
    feeds = {
        "default": (feed := model.prepare(fields)),
        "no lens row": (blind := model.prepare(replace(fields, lenses=unknown))),
        "dispersion alone": model.prepare(
            replace(fields, lenses=replace(unknown, dispersion=measured))
        ),
        "no controls": model.prepare(replace(fields, controls=None)),
        "no ranks": replace(feed, origins=None),
        "the same ranks for any brightness": replace(feed, origins=blind.origins),
        "ranks of random controls": model.prepare(
            replace(fields, controls=replace(fields.controls, like=None))
        ),
        "as random directions": model.prepare(
            replace(
                fields, lenses=random, controls=replace(fields.controls, around=None, like=None)
            )
        ),
    }
    rows = {sample: np.flatnonzero(lenses[sample]) for sample in SAMPLES}
    results: dict[str, Any] = {"ways": {}}
    for way, feed in feeds.items():
        posteriors = model.posteriors([feed], draws=200 if way == "default" else 2, seed=0)
        results["ways"][way] = {
            s: recover(posteriors.take(r), truth[r].mean()) for s, r in rows.items()
        }
        if way == "default":
            results |= _of_typical_lenses(posteriors, lenses, galaxies, rows[SAMPLES[0]], rng)
    for sample, own in rows.items():
        estimates = counts.estimates(fields.rings.take(own), fields.controls.rings)
        results[sample] = {
            "lenses": len(own),
            "truth": truth[own].mean(),
            "relative_counts": {key: mu - truth[own].mean() for key, mu in estimates.items()},
            "mismatch_sigmas": likeliest_mismatch(model, fields, found, own).sigmas,
        }
    return results


def _of_typical_lenses(
    posteriors: Posteriors,
    lenses: pandas.DataFrame,
    galaxies: pandas.DataFrame,
    rows: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Small samples of those drawn by cross-section, and each one's draws for `calibration`."""
    truth = lenses["true_kappa"].to_numpy()
    few = [rng.choice(rows, FEW, replace=False) for _ in range(REPEATS)]
    bright = galaxies[galaxies["i"] < 24]
    tree = KDTree(bright[["ra", "dec"]])
    nearest = tree.query(lenses[["ra", "dec"]].iloc[rows])[1]
    return {
        "few": [recover(posteriors.take(own), truth[rows].mean()) for own in few],
        "h0": through_hierarc(posteriors, lenses, rng.permutation(rows)[:FOR_H0]),
        "out_of_range": out_of_range(posteriors)[rows].mean(),
        "draws": {
            "samples": posteriors.samples[rows],
            "truth": truth[rows, None],
            "magnitude": bright["i"].to_numpy()[nearest],
        },
    }


def calibration(surveys: list[dict[str, np.ndarray]], seed: int) -> list[dict[str, Any]]:
    """Verdicts in bins of the lens's i magnitude, on up to 1,000 lenses of these surveys each."""
    found = {name: np.concatenate([own[name] for own in surveys]) for name in surveys[0]}
    rng, results = np.random.default_rng(seed), []
    for low, high in pairwise(MAGNITUDE_EDGES):
        inside = (found["magnitude"] >= low) & (found["magnitude"] < high)
        rows = rng.permutation(np.flatnonzero(inside))[:LENSES]
        results.append(
            verdict_of(
                f"i from {low:g} to {high:g}",
                found["samples"][rows],
                found["truth"][rows],
                None,
                rng,
            )
        )
    return results


def summarise(surveys: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over the surveys of one sky, and how many of their 95% intervals hold μ."""

    def over(results: list[dict[str, float] | None]) -> dict[str, float]:
        table = pandas.DataFrame(filter(None, results))
        means = table.drop(columns="covered").mean().to_dict()
        return means | {"covered": int(table["covered"].sum()), "of": len(results)}

    def sample(name: str) -> dict[str, Any]:
        table = pandas.DataFrame([own[name] for own in surveys])
        return {
            "lenses": table["lenses"].mean(),
            "truth": table["truth"].mean(),
            "mismatch_sigmas": table["mismatch_sigmas"].max(),
            "relative_counts": pandas.DataFrame(list(table["relative_counts"])).mean().to_dict(),
            "ways": {
                way: over([own["ways"][way][name] for own in surveys]) for way in surveys[0]["ways"]
            },
        }

    return {
        "samples": {name: sample(name) for name in SAMPLES},
        "few": over([result for own in surveys for result in own["few"]]),
        "h0": [own["h0"] for own in surveys],
        "out_of_range": np.mean([own["out_of_range"] for own in surveys]),
        "calibration": calibration([own["draws"] for own in surveys], 0),
    }
