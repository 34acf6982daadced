"""The mean κ of populations on skies unlike the simulated one, with and without controls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from sbilens.sightlines.controls import unlike_any_sky
from sbilens.sightlines.kappa.kind import KappaKind
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.rings import RING_EDGES
from sbilens.simulators.sightlines.settings import (
    TEST_SETS,
    WMAP7,
    KappaDistribution,
    SightlineSettings,
    StoredSettings,
)
from validation.pools import Pool, recover

MEANS, WIDTH = (-0.02, 0.01, 0.04, 0.08), 0.02
SURVEYS, LENSES_PER_SURVEY = 2, 300  # for coverage


def _sky(galaxies: Mapping[str, float] | None = None, **others: Any) -> SightlineSettings:
    return SightlineSettings.model_validate({"galaxy_halo": galaxies or {}, **others})


def _release_1_sky(galaxies: Mapping[str, float] | None = None, **others: Any) -> SightlineSettings:
    given = {"cosmology": WMAP7, "galaxy_halo": {"stellar_mass_scatter": 0.25, **(galaxies or {})}}
    return TypeAdapter(StoredSettings).validate_python(given | others)


_FEWER = {"satellite_abundance": 0.5, "stellar_mass_shift": 0.1}
SKIES = {
    "default": _sky(),
    "stellar masses +0.1 dex": _sky({"stellar_mass_shift": 0.1}),
    "stellar masses −0.25 dex": _sky({"stellar_mass_shift": -0.25}),
    "scatter 0.35 dex": _sky({"stellar_mass_scatter": 0.35}),
    "30% fewer satellites": _sky({"satellite_abundance": 0.7}),
    "half the satellites, +0.1 dex": _sky(_FEWER),
    "0.2 mag too faint": _sky(catalog_errors={"magnitude_offsets": 0.2}),
    "30% of rows lost": _sky(catalog_errors={"lost_fraction": 0.3}),
    "WMAP7": _sky(cosmology=WMAP7),
    "WMAP7, half the satellites, +0.1 dex, scatter 0.35": _sky(
        _FEWER | {"stellar_mass_scatter": 0.35}, cosmology=WMAP7
    ),
    "−0.25 dex, 30% fewer satellites, too faint, 30% lost": _sky(
        {"stellar_mass_shift": -0.25, "satellite_abundance": 0.7},
        catalog_errors={"magnitude_offsets": 0.2, "lost_fraction": 0.3},
    ),
    "release 0.1": _release_1_sky(),
    "release 0.1, Planck": _release_1_sky(cosmology={}),
    "release 0.1, Planck, half the satellites, +0.1 dex, too faint": _release_1_sky(
        _FEWER, cosmology={}, catalog_errors={"magnitude_offsets": 0.2}
    ),
}
"""The last three are outside the family that the model was trained on."""


class RelativeCounts:
    """Counts over the controls' mean, as TDCOSMO uses them, read off the default sky.

    The method is at its best: it is told the population's width, has no sampling noise, and may
    afterwards take whichever of its statistics did best.
    """

    STATISTICS = ("count", "count within 45″", "1/r", "count and 1/r")

    def __init__(self, default: Pool) -> None:
        values = self._relative(default)
        self._blend = np.linalg.lstsq(values[:, [0, 2]] - 1, default.kappa, rcond=None)[0]
        weights = [_weights(default.kappa, mean) for mean in np.linspace(-0.08, 0.2, 57)]
        self._means = np.array([own @ default.kappa for own in weights]) - default.kappa.mean()
        self._curves = np.array(weights) @ self._blended(values)

    @staticmethod
    def _relative(pool: Pool) -> np.ndarray:
        counts = pool.rings.counts.sum(axis=2)
        radii = (RING_EDGES[1:] + RING_EDGES[:-1]) / 2
        values = counts @ np.column_stack([radii > 0, radii < 45, 1 / np.maximum(radii, 10)])
        return values / values.mean(axis=0)

    def _blended(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([values, values[:, [0, 2]] @ self._blend])

    def biases(self, pool: Pool, mean: float) -> dict[str, float]:
        weights = _weights(pool.kappa, mean)
        found = weights @ self._blended(self._relative(pool))
        truth = weights @ pool.kappa - pool.kappa.mean()
        return {
            name: float(np.interp(value, curve, self._means) - truth)
            for name, value, curve in zip(self.STATISTICS, found, self._curves.T, strict=True)
        }


def _weights(kappa: np.ndarray, mean: float) -> np.ndarray:
    """Weights that turn random fields into a Gaussian population, as far as their κ reaches."""
    cell = np.digitize(kappa, np.arange(-0.1, 0.3, 0.005))
    weights = np.exp(-(((kappa - mean) / WIDTH) ** 2) / 2) / np.maximum(np.bincount(cell), 50)[cell]
    return weights / weights.sum()


def check_sky(
    model: KappaModel, pool: Pool, counts: RelativeCounts, *, lenses: int, seed: int
) -> list[dict[str, Any]]:
    """For each of MEANS: the bias and coverage with controls, relative counts, and no controls.

    The bias is against κ less the controls' true mean, which takes out their sample variance. The
    coverage leaves it in, by drawing the controls' patches again.
    """
    rng = np.random.default_rng(seed)
    aims = [KappaDistribution(mean, WIDTH) for mean in MEANS]
    biases = _recover_all(model, pool, aims, lenses, rng)
    small = min(LENSES_PER_SURVEY, lenses)
    surveys = [_recover_all(model, pool, aims, small, rng, anew=True) for _ in range(SURVEYS)]
    results = []
    for index, aim in enumerate(aims):
        rows = pool.population(aim, small, rng)
        alone = pool.posteriors(model, rows, None)
        galaxies = int(pool.rings.counts[rows].sum())
        refused = unlike_any_sky(
            alone.context["relative_count"], galaxies, KappaKind.trusted_density
        )
        results.append(
            {
                "mean": aim.mean,
                "controls": biases[index],
                "surveys": [survey[index] for survey in surveys],
                "relative_counts": counts.biases(pool, aim.mean),
                "no_controls": None if refused else recover(alone, pool.kappa[rows].mean()),
            }
        )
    return results


def check_paper_sets(model: KappaModel, pool: Pool, *, lenses: int, seed: int) -> dict[str, Any]:
    found = _recover_all(model, pool, list(TEST_SETS.values()), lenses, np.random.default_rng(seed))
    return dict(zip(TEST_SETS, found, strict=True))


def _recover_all(
    model: KappaModel,
    pool: Pool,
    aims: list[KappaDistribution],
    lenses: int,
    rng: np.random.Generator,
    *,
    anew: bool = False,
) -> list[dict[str, float] | None]:
    controls = pool.control_rows(rng if anew else None)
    zero = pool.kappa[pool.control_rows()].mean()
    drawn = [pool.population(aim, lenses, rng) for aim in aims]
    union = np.unique(np.concatenate(drawn))
    posteriors = pool.posteriors(model, union, pool.controls(controls))
    return [
        recover(posteriors.take(np.searchsorted(union, rows)), pool.kappa[rows].mean() - zero)
        for rows in drawn
    ]
