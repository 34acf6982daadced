import pytest

from sbilens.simulators.sightlines.background import tabulate_background
from sbilens.simulators.sightlines.settings import SkyCosmology


@pytest.fixture(scope="session")
def background():
    return tabulate_background(SkyCosmology())
