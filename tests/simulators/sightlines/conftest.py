import numpy as np
import pytest

from sbilens.simulators.sightlines.background import tabulate_background
from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import Cosmology
from sbilens.simulators.sightlines.sky import BuiltInSky


@pytest.fixture(scope="session")
def background():
    return tabulate_background(Cosmology())


@pytest.fixture(scope="session")
def trace_sky():
    """The lensing of the built-in sky, by name, as (patches, sites)."""

    def trace(settings, *, patches, sites=36, role="test"):
        sky = BuiltInSky(settings, seed=0, role=role)
        parts = []
        for index in range(patches):
            patch = sky.open(index)
            parts.append(lensing(sky, patch, patch.sites(0, sites)))
        return {name: np.array([part[name] for part in parts]) for name in parts[0]}

    return trace


@pytest.fixture(scope="session")
def cut_sky():
    """The true catalogs and the κ of the built-in sky's sightlines."""

    def cut(settings, *, patches, sites=8, role="test"):
        sky = BuiltInSky(settings, seed=0, role=role)
        catalogs, kappa = [], []
        for index in range(patches):
            patch = sky.open(index)
            x, y, north, _ = places = patch.sites(0, sites)
            catalogs.append(cut_catalogs(patch.galaxies(x, y), x, y, north, settings))
            kappa.append(lensing(sky, patch, places)["kappa_s"])
        return Catalogs.concatenate(catalogs), np.concatenate(kappa)

    return cut
