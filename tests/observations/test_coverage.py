import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbilens
from sbilens.observations.fields.coverage import find_gaps
from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies.completeness import sky_density
from sbilens.observations.galaxies.zones import Members


def coverage_gap(x, y, aperture, inner_mask):
    view = Members(slice(1), np.array([0, len(x)]), np.arange(len(x)), x, y)
    return find_gaps(view, Rings((0, aperture), inner_mask, aperture), sky_density(24))[0][0]


@pytest.fixture(scope="module")
def fields(few_sightlines):
    """Positions in clustered fields, cropped to the aperture and to i < 24."""
    data = sbilens.SightlineData.read(few_sightlines)
    seen, band = data.observe(range(len(data)), seed=0), data.settings.survey.bands.index("i")
    rows = np.column_stack([seen.x, seen.y, seen.magnitudes[:, band]])
    return [field[field[:, 2] < 24, :2].T for field in np.split(rows, seen.offsets[1:-1])]


def share_refused(fields, observed, inner_mask=0):
    cut = (field[:, observed(*field[:2])] for field in fields)
    return np.mean([bool(coverage_gap(*field, 60, inner_mask)) for field in cut])


@pytest.mark.slow
@pytest.mark.parametrize("inner_mask", [0, 25])
def test_covered_fields_are_seldom_refused(fields, inner_mask):
    assert share_refused(fields, lambda x, y: np.hypot(x, y) > inner_mask, inner_mask) < 0.04


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observed", "least"),
    [
        (lambda x, y: 0.6 * x + 0.8 * y < 30, 0.85),
        (lambda x, y: (x < 0) | (y < 0), 0.85),
        (lambda x, y: np.hypot(x - 25, y) > 30, 0.7),
        (lambda x, y: np.hypot(x, y + 60) > 45, 0.8),
    ],
)
def test_a_missing_fifth_is_found_with_no_surroundings(fields, observed, least):
    assert share_refused(fields, observed) > least


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), max_size=12))
@pytest.mark.filterwarnings("error")
def test_few_repeated_or_aligned_objects_get_an_answer_whatever_their_order(points):
    x, y = 10.0 * np.reshape(points, (-1, 2)).T
    assert coverage_gap(x, y, 60, 5) == coverage_gap(x[::-1], y[::-1], 60, 5)
