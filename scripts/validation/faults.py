"""Catalogs whose lens fields were selected otherwise than their controls."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
from scipy.spatial import KDTree

import sbilens
from sbilens.sightlines.example import POINTING_COLUMNS
from sbilens.sightlines.kappa.model import KappaModel
from validation.lenses import mock_survey
from validation.pools import recover

LENSES, REACH = 200, 125 / 3600

Change = Callable[[pandas.DataFrame, np.ndarray, np.random.Generator], pandas.DataFrame]
"""From galaxies, and which of them are near a lens. Any stars are marked, and left out."""


def with_stars(galaxies: pandas.DataFrame, rng: np.random.Generator) -> pandas.DataFrame:
    """A tenth more rows, of which most are M dwarfs."""
    count = len(galaxies) // 10
    stars: dict[str, Any] = {
        name: rng.uniform(galaxies[name].min(), galaxies[name].max(), count)
        for name in ("ra", "dec")
    }
    i, cool = 24.3 - rng.exponential(2.5, count) % 7, rng.random(count) < 0.55
    g_r = np.where(cool, rng.normal(1.4, 0.07, count), rng.uniform(0.3, 1.2, count))
    r_i = np.where(cool, rng.uniform(0.6, 1.5, count), rng.normal(0.4 * g_r, 0.03))
    stars |= {"g": i + r_i + g_r, "r": i + r_i, "i": i, "star": True}
    return pandas.concat([galaxies.assign(star=False), pandas.DataFrame(stars)], ignore_index=True)


def are_near(galaxies: pandas.DataFrame, lenses: pandas.DataFrame) -> np.ndarray:
    tree, places = KDTree(lenses[["ra", "dec"]]), galaxies[["ra", "dec"]]
    return tree.query(places, distance_upper_bound=REACH)[0] < REACH


def _brighter(bands: str, by: float) -> Change:
    return lambda own, near, _: own.assign(**{b: own[b] - by * near for b in bands})[~own["star"]]


FAULTS: dict[str, Change] = {
    "none": lambda own, near, rng: own[~own["star"]],
    "stars everywhere": lambda own, near, rng: own,
    "stars in the controls alone": lambda own, near, rng: own[~(own["star"] & near)],
    "stars in the lens fields alone": lambda own, near, rng: own[~own["star"] | near],
    "lens fields 0.1 mag brighter": _brighter("gri", 0.1),
    "lens fields 0.05 mag brighter in r": _brighter("r", 0.05),
    "lens fields lose a sixth of their last half magnitude": lambda own, near, rng: own[
        ~own["star"] & ~(near & (own["i"] > 23.5) & (rng.random(len(own)) < 1 / 6))
    ],
}


def check_faults(model: KappaModel, *, side: int, seed: int) -> dict[str, Any]:
    """For each fault, μ of the same lenses and any warning."""
    (galaxies, lenses), rng = mock_survey("default", side, seed), np.random.default_rng(seed)
    galaxies, lenses = with_stars(galaxies, rng), lenses[lenses["by cross-section"]]
    lenses = lenses.sample(min(LENSES, side**2), random_state=rng)
    near = are_near(galaxies, lenses)
    results = {}
    with TemporaryDirectory() as folder:
        catalog, pointings = Path(folder, "catalog.parquet"), Path(folder, "lenses.csv")
        lenses[POINTING_COLUMNS].to_csv(pointings, index=False)
        options = sbilens.ReadOptions(pointings=pointings, depth=24)
        for name, change in FAULTS.items():
            change(galaxies, near, rng).drop(columns="star").to_parquet(catalog)
            found = sbilens.infer(
                model,
                catalog,
                Path(folder, "kappa.h5"),
                options=options,
                draws=20,
                workers=1,
                pictures=False,
            )
            truth = lenses["true_kappa"][found.estimated].mean()
            results[name] = {"mu": recover(found, truth), "warnings": found.config.warnings}
    return results
