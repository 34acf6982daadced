import numpy as np
import pytest
from astropy.table import Table

import sbilens
from sbilens.simulators.sightlines.lightcone import lensing
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky


@pytest.fixture(scope="session")
def kappa_model():
    return sbilens.load_model("kappa")


@pytest.fixture(scope="session")
def write_survey(tmp_path_factory):
    """Patches of simulated sky, a degree apart: a catalog, controls, and lenses with their κ."""

    def write(patches=40, z_lens=0.745, z_source=1.789, **sky):
        survey = {"bands": "gri", "depth": 24}
        settings = SightlineSettings(
            source_redshift=z_source, lens_redshift=z_lens, survey=survey, **sky
        )
        cone, rng = BuiltInSky(settings, seed=5, role="test"), np.random.default_rng(5)
        galaxies, lenses, controls = [], [], []
        for index in range(patches):
            patch = cone.open(index)
            own, (x, y) = patch.all_galaxies(), rng.uniform(130, 950, (2, 60))
            galaxies.append([index + own.x / 3600, own.y / 3600, *own.magnitudes[:, 1:4].T])
            kappa = lensing(cone, patch, patch.sites_at(x, y))["kappa_ext"]
            places = np.array([index + x / 3600, y / 3600, kappa])
            lenses.append(places[:, :20])
            controls.append(places[:, 20:])
        folder = tmp_path_factory.mktemp("survey")
        catalog = Table(np.hstack(galaxies).T, names=["ra", "dec", "g", "r", "i"])
        for band in "gri":
            catalog[f"{band}_err"] = 0.2 * 10 ** (0.4 * (catalog[band] - 27))
        catalog[catalog["i"] < 24].write(folder / "catalog.fits")
        Table(np.hstack(controls).T, names=["ra", "dec", "truth"]).write(folder / "controls.csv")
        table = Table(np.hstack(lenses).T, names=["ra", "dec", "truth"])
        table["z_lens"], table["z_source"] = z_lens, z_source
        table.write(folder / "lenses.csv")
        return folder

    return write


@pytest.fixture(scope="session")
def sparse_survey(write_survey):
    """A sky with about two thirds of the default one's galaxies."""
    return write_survey(
        galaxy_halo={"stellar_mass_shift": -0.15}, catalog_errors={"lost_fraction": 0.2}
    )
