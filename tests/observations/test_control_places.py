"""Where controls go when the lenses are many."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from sbilens.observations.fields.controls import Lattice
from sbilens.observations.fields.pointings import places


def share_near_lenses(lenses, cut_at=None):
    """Of the controls and of the catalog, within two apertures of a lens, on 9 deg²."""
    rng = np.random.default_rng(0)
    centres, rows = rng.uniform(0, 3, (lenses, 2)), rng.uniform(0, 3, (100_000, 2))
    distance = 3600 * KDTree(centres).query(rows)[0]
    kept = distance < (cut_at or np.inf)
    drawn = Lattice([tuple(rows[kept].T)], 120, 0).draw(places(*centres.T), 8000)
    near = 3600 * KDTree(centres).query(np.c_[drawn.ra, drawn.dec])[0] < 239
    return near.sum() / max(len(near), 1), np.mean(distance[kept] < 239)


def test_a_survey_full_of_lenses_is_sampled_evenly():
    controls, catalog = share_near_lenses(400)
    assert controls == pytest.approx(catalog, abs=0.05)


@pytest.mark.parametrize(
    ("lenses", "cut_at"),
    [(5, None), (400, 125), (1500, 125), (400, 200), (30, 200), (30, 400), (12, 700)],
)
def test_controls_avoid_a_few_lenses_and_those_that_a_catalog_is_cut_around(lenses, cut_at):
    assert share_near_lenses(lenses, cut_at)[0] == 0
