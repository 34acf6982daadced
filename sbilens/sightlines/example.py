"""The simulated sky, as the catalog and pointings that an observer would have."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas

from sbilens.runtime.seeds import derive_seed
from sbilens.simulators.sightlines.deflectors import LensGalaxies
from sbilens.simulators.sightlines.lightcone import (
    SkyGalaxies,
    central_halos,
    cut_members,
    lensing,
    take_rows,
)
from sbilens.simulators.sightlines.photometry import observe
from sbilens.simulators.sightlines.selection import choose, draw_distinct
from sbilens.simulators.sightlines.settings import KappaDistribution, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInPatch, BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE
from sbilens.simulators.sightlines.tangent import TangentPlane

SKY = SightlineSettings.model_validate({"survey": {"bands": "gri", "depth": 24, "aperture": 120}})
CENTRE = (150.0, 2.0)  # degrees
LENS_REDSHIFTS, NEAREST_SOURCE = (0.2, 0.8), 1.2
LIGHTEST_LENS = 10.6  # log10 stellar mass
SURVEY_SIDE, SURVEY_LENSES = 10, 100  # patches along its side, and lenses
OVERDENSE = KappaDistribution(0.03, 0.02)
POINTING_COLUMNS = ["name", "ra", "dec", "z_lens", "z_source"]
_MARGIN = 125.0  # arcsec, from a patch's edges


def write_example_fields(catalog: Path, pointings: Path, seed: int) -> dict[str, float]:
    """Write one patch and four lenses as CSV, and return each lens's true κ_ext by name."""
    rng = np.random.default_rng(seed)
    galaxies, candidates = next(survey_patches(BuiltInSky(SKY, seed=seed), 1, rng))
    galaxies.to_csv(catalog, index=False)
    lenses = by_cross_section(candidates, 4, rng)
    lenses["name"] = [f"field{number + 1}" for number in range(len(lenses))]
    lenses[POINTING_COLUMNS].to_csv(pointings, index=False)
    return dict(zip(lenses["name"], lenses["true_kappa"], strict=True))


def example_survey(seed: int = 0) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """A simulated catalog of 9 deg², in gri to i = 24, and 100 lenses on overdense sightlines.

    Returns:
        The galaxies, with `ra`, `dec`, `g`, `r` and `i`; and the lenses, with `name`, `ra`, `dec`,
        `z_lens`, `z_source` and their κ_ext as `true_kappa`. Each lens is one of the galaxies.
    """
    sky, rng = BuiltInSky(SKY, seed=seed, role="test"), np.random.default_rng(seed)
    galaxies, candidates = zip(*survey_patches(sky, SURVEY_SIDE, rng), strict=True)
    pool = by_cross_section(pandas.concat(candidates), 5 * SURVEY_LENSES, rng)
    lenses = chosen_lenses(pool, OVERDENSE, SURVEY_LENSES, rng)
    return pandas.concat(galaxies, ignore_index=True), lenses


def survey_patches(
    sky: BuiltInSky, side: int, rng: np.random.Generator
) -> Iterator[tuple[pandas.DataFrame, pandas.DataFrame]]:
    """A square of patches, column by column: each one's galaxies, and those that could lens."""
    for index, place in enumerate(np.ndindex(side, side)):
        patch, offset = sky.open(index), PATCH_SIDE * (np.array(place) - (side - 1) / 2)
        galaxies, seed = patch.all_galaxies(), derive_seed(sky.seed, f"patch {index}")
        yield _galaxies(sky, galaxies, offset, seed), _lenses(sky, patch, galaxies, offset, rng)


def by_cross_section(
    pool: pandas.DataFrame, count: int, rng: np.random.Generator
) -> pandas.DataFrame:
    return pool.iloc[draw_distinct(pool["cross_section"].to_numpy(), count, rng)].copy()


def chosen_lenses(
    pool: pandas.DataFrame, wanted: KappaDistribution, count: int, rng: np.random.Generator
) -> pandas.DataFrame:
    lenses = pool.iloc[choose(pool["true_kappa"].to_numpy(), wanted, count, rng)]
    lenses = lenses.assign(name=[f"lens{number + 1}" for number in range(len(lenses))])
    return lenses[[*POINTING_COLUMNS, "true_kappa"]].reset_index(drop=True)


def _galaxies(
    sky: BuiltInSky, galaxies: SkyGalaxies, offset: np.ndarray, seed: int
) -> pandas.DataFrame:
    """A patch as it is observed. Its middle lies `offset` arcsec east and north of CENTRE."""
    whole = sky.settings.survey.model_copy(update={"aperture": PATCH_SIDE})
    middle = np.array([PATCH_SIDE / 2])
    truth, _ = cut_members(galaxies, middle, middle, np.zeros(1), whole)
    seen = observe(truth, [0], stored_bands=whole.bands, survey=whole, seed=seed)
    magnitudes = np.where(np.isfinite(seen.magnitudes), seen.magnitudes, 99).astype(float).round(3)
    columns = _on_sky(seen.x + offset[0], seen.y + offset[1])
    return pandas.DataFrame(columns | dict(zip(whole.bands, magnitudes.T, strict=True)))


def _lenses(
    sky: BuiltInSky,
    patch: BuiltInPatch,
    galaxies: SkyGalaxies,
    offset: np.ndarray,
    rng: np.random.Generator,
) -> pandas.DataFrame:
    """Pointings on the massive galaxies. Their true κ_ext leaves out a central's own halo."""
    connection, z = sky.settings.galaxy_halo, galaxies.redshift
    inside = np.maximum(*np.abs(np.array(galaxies[:2]) - PATCH_SIDE / 2)) < PATCH_SIDE / 2 - _MARGIN
    inside &= galaxies.log_stellar_mass > LIGHTEST_LENS + connection.stellar_mass_shift
    own = take_rows(
        galaxies, np.flatnonzero(inside & (z > LENS_REDSHIFTS[0]) & (z < LENS_REDSHIFTS[1]))
    )
    z_source = rng.uniform(NEAREST_SOURCE, sky.settings.source_redshift, len(own.x)).round(3)
    sites = patch.sites_at(own.x, own.y, z_lens=own.redshift, z_source=z_source)
    halos, population = central_halos(patch.halos, own), LensGalaxies()
    dispersion = population.draw_dispersions(own, connection, rng)
    behind = 1 - sky.background.distance(own.redshift) / sky.background.distance(z_source)
    known = {
        "z_lens": own.redshift.round(3),
        "z_source": z_source,
        "true_kappa": lensing(sky, patch, sites, without=halos[:, None])["kappa_ext"],
        "log_stellar_mass": own.log_stellar_mass,
        "satellite": halos < 0,
        "dispersion": dispersion,
        "cross_section": population.cross_sections(dispersion) * behind**2,
    }
    east, north = offset - PATCH_SIDE / 2
    return pandas.DataFrame(_on_sky(own.x + east, own.y + north) | known)


def _on_sky(east: np.ndarray, north: np.ndarray) -> dict[str, np.ndarray]:
    ra, dec = TangentPlane(*CENTRE).to_sky(east, north)
    return {"ra": ra.round(7), "dec": dec.round(7)}
