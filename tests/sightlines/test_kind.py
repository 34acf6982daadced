"""Catalogs that are given to a model in Python."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbilens
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES, Catalogs

FOLDER = Path(__file__).parents[1] / "format_1"


@pytest.fixture(scope="module")
def model():
    """For g and i, to i = 22 within 40 arcsec."""
    return sbilens.load_model(FOLDER / "sightlines_model")


def catalogs(*sightlines):
    """From lists of (x, y, i)."""
    rows = np.array([galaxy for own in sightlines for galaxy in own], float).reshape(-1, 3)
    offsets = np.cumsum([0, *map(len, sightlines)])
    return Catalogs(offsets, rows[:, 0], rows[:, 1], rows[:, [2, 2]])


GALAXY = st.tuples(st.integers(-45, 45), st.integers(-45, 45), st.integers(18, 24))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(GALAXY, max_size=8), min_size=1, max_size=4))
def test_galaxies_outside_the_models_survey_do_not_count(model, sightlines):
    cut = [[g for g in own if np.hypot(*g[:2]) <= 40 and g[2] <= 22] for own in sightlines]
    found, wanted = (model.sample(catalogs(*given), 5) for given in (sightlines, cut))
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offsets": np.array([0, 10**10])}, "offsets: must be integers that rise from 0 to 2"),
        ({"offsets": np.array([0, 3, 2])}, "offsets: must be integers"),
        ({"offsets": np.array([0.0, 2.0])}, "offsets: must be integers"),
        ({"x": [1.0, 2.0]}, "x: must be a 1-dimensional numpy array"),
        ({"y": np.zeros(3)}, "y: needs 2 rows"),
        ({"magnitudes": np.zeros((2, 3))}, "magnitudes: the model takes one column for each"),
    ],
)
def test_parts_that_do_not_fit_are_refused(model, change, message):
    with pytest.raises(ValueError, match=message):
        model.sample(replace(catalogs([(1, 2, 20), (3, 4, 21)]), **change))


def test_too_many_galaxies_are_refused(model):
    with pytest.raises(ValueError, match="50,001 galaxies, and the limit is 50,000"):
        model.sample(catalogs([(1, 2, 20)] * (MAX_GALAXIES + 1)))
