"""Where controls go in surveys, and in catalogs of cutouts."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from sbilens.observations.fields.controls import Lattice


def drawn(rows):
    lattice = Lattice(120, 0)
    lattice.fill([lattice.count(*rows.T)])
    return lattice.draw(8000)


def test_a_survey_is_sampled_whole():
    rows = np.random.default_rng(0).uniform(0, 3, (100_000, 2))
    assert len(drawn(rows)) >= 45**2
    assert len(drawn(rows[(rows % 1 < 0.3).all(axis=1)])) >= 9 * 4.5**2


@pytest.mark.parametrize("cut_at", [125, 200, 400])
def test_cutouts_around_objects_hold_no_controls(cut_at):
    rows = np.random.default_rng(0).uniform(0, 3, (100_000, 2))
    centres = np.indices((5, 5)).reshape(2, -1).T * 0.6 + 0.3
    assert not len(drawn(rows[3600 * KDTree(centres).query(rows)[0] < cut_at]))
