"""The simulated sky, as the catalog and pointings that an observer would have."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas

from sbilens.runtime.seeds import derive_seed
from sbilens.simulators.sightlines.lightcone import cut_members, lensing
from sbilens.simulators.sightlines.photometry import observe
from sbilens.simulators.sightlines.selection import choose
from sbilens.simulators.sightlines.settings import KappaDistribution, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE
from sbilens.simulators.sightlines.tangent import TangentPlane

SKY = SightlineSettings.model_validate({"survey": {"bands": "gri", "depth": 24, "aperture": 120}})
CENTRE = (150.0, 2.0)  # degrees
# Where each lens lies, as a share of the patch's side, and its two redshifts.
LENSES = np.array(
    [[0.2, 0.2, 0.3, 0.9], [0.2, 0.8, 0.5, 1.3], [0.8, 0.2, 0.6, 1.7], [0.8, 0.8, 0.7, 2.0]]
)
# The survey: patches along its side, places on each to choose lenses from, and those chosen.
SURVEY_SIDE, CANDIDATES, SURVEY_LENSES = 10, 20, 100
OVERDENSE = KappaDistribution(0.03, 0.02)


def write_example_fields(catalog: Path, pointings: Path, seed: int) -> dict[str, float]:
    """Write one patch and four lenses as CSV, and return each lens's true κ_ext by name."""
    sky = BuiltInSky(SKY, seed=seed)
    patch = sky.open(0)
    _galaxies(sky, patch, np.zeros(2), seed).to_csv(catalog, index=False)
    lenses = _lenses(sky, patch, np.zeros(2), LENSES)
    lenses.insert(0, "name", [f"field{number + 1}" for number in range(len(lenses))])
    lenses.drop(columns="true_kappa").to_csv(pointings, index=False)
    return dict(zip(lenses["name"], lenses["true_kappa"], strict=True))


def example_survey(seed: int = 0) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """A simulated catalog of 9 deg², in gri to i = 24, and 100 lenses on overdense sightlines.

    Returns:
        The galaxies, with `ra`, `dec`, `g`, `r` and `i`; and the lenses, with `name`, `ra`, `dec`,
        `z_lens`, `z_source` and their κ_ext as `true_kappa`.
    """
    sky, rng = BuiltInSky(SKY, seed=seed, role="test"), np.random.default_rng(seed)
    galaxies, candidates = zip(*survey_patches(sky, SURVEY_SIDE, CANDIDATES, rng), strict=True)
    lenses = chosen_lenses(pandas.concat(candidates), OVERDENSE, SURVEY_LENSES, rng)
    return pandas.concat(galaxies, ignore_index=True), lenses


def survey_patches(
    sky: BuiltInSky, side: int, candidates: int, rng: np.random.Generator
) -> Iterator[tuple[pandas.DataFrame, pandas.DataFrame]]:
    """A square of patches, column by column: each one's galaxies, and places for lenses on it."""
    lowest, highest = [0.12, 0.12, 0.3, 1.5], [0.88, 0.88, 0.8, sky.settings.source_redshift]
    for index, place in enumerate(np.ndindex(side, side)):
        patch, offset = sky.open(index), PATCH_SIDE * (np.array(place) - (side - 1) / 2)
        galaxies = _galaxies(sky, patch, offset, derive_seed(sky.seed, f"patch {index}"))
        sites = rng.uniform(lowest, highest, (candidates, 4)).round(3)
        yield galaxies, _lenses(sky, patch, offset, sites)


def chosen_lenses(
    pool: pandas.DataFrame, wanted: KappaDistribution, count: int, rng: np.random.Generator
) -> pandas.DataFrame:
    lenses = pool.iloc[choose(pool["true_kappa"].to_numpy(), wanted, count, rng)]
    lenses.insert(0, "name", [f"lens{number + 1}" for number in range(len(lenses))])
    return lenses.reset_index(drop=True)


def _galaxies(
    sky: BuiltInSky, patch: BuiltInPatch, offset: np.ndarray, seed: int
) -> pandas.DataFrame:
    """A patch as it is observed. Its middle lies `offset` arcsec east and north of CENTRE."""
    whole = sky.settings.survey.model_copy(update={"aperture": PATCH_SIDE})
    middle = np.array([PATCH_SIDE / 2])
    truth, _ = cut_members(patch.all_galaxies(), middle, middle, np.zeros(1), whole)
    seen = observe(truth, [0], stored_bands=whole.bands, survey=whole, seed=seed)
    magnitudes = np.where(np.isfinite(seen.magnitudes), seen.magnitudes, 99).astype(float).round(3)
    columns = _on_sky(seen.x + offset[0], seen.y + offset[1])
    return pandas.DataFrame(columns | dict(zip(whole.bands, magnitudes.T, strict=True)))


def _lenses(
    sky: BuiltInSky, patch: BuiltInPatch, offset: np.ndarray, sites: np.ndarray
) -> pandas.DataFrame:
    """Pointings with their true κ_ext, for `sites` laid out as LENSES is."""
    (x, y), (z_lens, z_source) = PATCH_SIDE * sites.T[:2], sites.T[2:]
    traced = lensing(sky, patch, patch.sites_at(x, y, z_lens=z_lens, z_source=z_source))
    east, north = offset - PATCH_SIDE / 2
    known = {"z_lens": z_lens, "z_source": z_source, "true_kappa": traced["kappa_ext"]}
    return pandas.DataFrame(_on_sky(x + east, y + north) | known)


def _on_sky(east: np.ndarray, north: np.ndarray) -> dict[str, np.ndarray]:
    ra, dec = TangentPlane(*CENTRE).to_sky(east, north)
    return {"ra": ra.round(7), "dec": dec.round(7)}
