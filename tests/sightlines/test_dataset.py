import shutil

import h5py
import numpy as np
import pytest

from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.simulate import simulate_sightlines
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey

STORED = {"bands": "gri", "depth": 24.5}
SETTINGS = SightlineSettings(kappa=None, survey=STORED)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("sightlines") / "data.h5"
    return SightlineData.read(simulate_sightlines(SETTINGS, path, n=20, seed=4, role="test"))


def test_reading_gives_back_what_was_asked_for(data):
    assert (data.settings, data.seed, data.role, len(data)) == (SETTINGS, 4, "test", 20)
    assert data.patch.shape == (20,)
    np.testing.assert_array_equal(np.sort(data.natural_kappa), np.sort(data.theta[:, 0]))


def test_each_seed_observes_afresh_and_rows_ignore_their_batch(data):
    whole = data.observe(np.arange(20), seed=1)
    assert whole.magnitudes[:, 2].max() < 24.5 < data.truth.magnitudes[:, 2].max()
    pair = data.observe([9, 2], seed=1)
    np.testing.assert_array_equal(pair.magnitudes, whole.take([9, 2]).magnitudes)
    assert not np.array_equal(data.observe([9, 2], seed=2).magnitudes[:5], pair.magnitudes[:5])


def test_a_lesser_survey_sees_a_part_of_the_same_sky(data):
    whole = data.observe(np.arange(20), seed=1)
    survey = Survey(bands="ri", depth=23, aperture=45, inner_mask=5)
    part, radius = data.observe(np.arange(20), seed=1, survey=survey), np.hypot(whole.x, whole.y)
    kept = (whole.magnitudes[:, 2] < 23) & (radius > 5) & (radius < 45)
    np.testing.assert_array_equal(part.magnitudes, whole.magnitudes[kept, 1:])


@pytest.mark.parametrize(
    "change",
    [{"depth": 25}, {"aperture": 61}, {"bands": "griz"}, {"limiting_magnitudes": {"i": 24.5}}],
)
def test_a_survey_that_needs_more_than_is_stored_is_refused(data, change):
    with pytest.raises(ValueError, match=rf"data\.h5.*survey\.{next(iter(change))}"):
        data.observe([0], seed=0, survey=Survey(**STORED | change))


def test_a_damaged_file_is_refused(data, tmp_path):
    path = shutil.copy(data.path, tmp_path)
    with h5py.File(path, "r+") as file:
        file["offsets"][-1] += 10
    with pytest.raises(ValueError, match="offsets does not fit"):
        SightlineData.read(path)
    with h5py.File(path, "r+") as file:
        del file["patch"]
    with pytest.raises(ValueError, match="is damaged"):
        SightlineData.read(path)
