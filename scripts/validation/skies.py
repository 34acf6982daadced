"""The mean κ of populations on skies unlike the simulated one, with and without controls."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from sbilens.sightlines.controls import unlike_any_sky
from sbilens.sightlines.kappa.kind import KappaKind
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.rings import RING_EDGES, RingCounts
from sbilens.simulators.sightlines.settings import (
    TEST_SETS,
    WMAP7,
    KappaDistribution,
    SightlineSettings,
    StoredSettings,
)
from validation.pools import Pool, recover

MEANS, WIDTH = (-0.02, 0.01, 0.04, 0.08), 0.02
MOST_BIAS = {0.08: 0.006}  # by mean; 0.003 for the others
SURVEYS, LENSES_PER_SURVEY = 2, 300  # for coverage


def _sky(galaxies: Mapping[str, float] | None = None, **others: Any) -> SightlineSettings:
    return SightlineSettings.model_validate({"galaxy_halo": galaxies or {}, **others})


def _clustered_sky(galaxies: Mapping[str, float] | None = None, **others: Any) -> SightlineSettings:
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
    "twice the clustering, a sixth less κ": _clustered_sky(),
    "twice the clustering, Planck": _clustered_sky(cosmology={}),
    "twice the clustering, Planck, half the satellites, +0.1 dex, too faint": _clustered_sky(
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
    def _sums(rings: RingCounts) -> np.ndarray:
        radii = (RING_EDGES[1:] + RING_EDGES[:-1]) / 2
        weights = np.column_stack([radii > 0, radii < 45, 1 / np.maximum(radii, 10)])
        return rings.counts.sum(axis=2) @ weights

    def _relative(self, pool: Pool) -> np.ndarray:
        values = self._sums(pool.rings)
        return values / values.mean(axis=0)

    def _blended(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([values, values[:, [0, 2]] @ self._blend])

    def estimates(self, rings: RingCounts, controls: RingCounts) -> dict[str, float]:
        """Of the mean κ of these fields."""
        found = self._blended(self._sums(rings) / self._sums(controls).mean(axis=0)).mean(axis=0)
        return {
            name: float(np.interp(value, curve, self._means))
            for name, value, curve in zip(self.STATISTICS, found, self._curves.T, strict=True)
        }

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


class SkySummary(NamedTuple):
    """Over all skies and means. `statistic` is that of relative counts whose worst bias is least,
    and `tied` and `alone` say which intervals hold μ with controls and without.
    """

    cases: int
    met: int
    worst: float
    statistic: str
    counts_worst: float
    tied: list[bool]
    alone: list[bool]


def summarise_skies(found: Mapping[str, Sequence[Mapping[str, Any]]]) -> SkySummary:
    cases = [case for own in found.values() for case in own]
    biases = [abs(case["controls"]["bias"]) if case["controls"] else np.inf for case in cases]
    met = sum(
        bias <= MOST_BIAS.get(case["mean"], 0.003) for bias, case in zip(biases, cases, strict=True)
    )
    worst = {
        name: max(abs(case["relative_counts"][name]) for case in cases)
        for name in RelativeCounts.STATISTICS
    }
    best = min(worst, key=worst.__getitem__)
    tied = [bool(own and own["covered"]) for case in cases for own in case["surveys"]]
    alone = [case["no_controls"]["covered"] for case in cases if case["no_controls"]]
    return SkySummary(len(cases), met, max(biases), best, worst[best], tied, alone)
