import sys
from pathlib import Path

import pytest

from sbilens.simulators.sightlines.background import tabulate_background
from sbilens.simulators.sightlines.settings import Cosmology

# The tests make their measurements as the validation script does.
sys.path.append(str(Path(__file__).parents[3] / "scripts"))


@pytest.fixture(scope="session")
def background():
    return tabulate_background(Cosmology())
