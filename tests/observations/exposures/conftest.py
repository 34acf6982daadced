import numpy as np
import pytest

from sbilens.observations.native import find_objects, read_object
from sbilens.observations.options import ReadOptions


@pytest.fixture
def read():
    def read(*paths, **options):
        return [read_object(entry) for entry in find_objects(paths, ReadOptions(**options))]

    return read


@pytest.fixture
def world():
    """The cards of a WCS with pixels of 0.1″, whose +y is `angle` degrees east of north."""

    def world(side, position=(33.5467, -4.0841), angle=0, mirrored=False):
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        matrix = np.array([[-cos, sin], [sin, cos]]) * (-1 if mirrored else 1, 1) / 36000
        cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}
        for axis in (1, 2):
            cards |= {f"CRVAL{axis}": position[axis - 1], f"CRPIX{axis}": (side + 1) / 2}
        return cards | {f"CD{i + 1}_{j + 1}": value for (i, j), value in np.ndenumerate(matrix)}

    return world
