import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.simulate import simulate_sightlines
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES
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


def rewritten(data, path, counts, **layout):
    """A set with these numbers of galaxies, whose columns are stored in the given layout."""
    shutil.copy(data.path, path)
    rng, total = np.random.default_rng(0), sum(counts)
    with h5py.File(path, "r+") as file:
        for name in ("theta", "patch", "offsets"):
            del file[name]
        file["theta"], file["patch"] = np.zeros((len(counts), 1)), np.arange(len(counts))
        file["offsets"] = np.cumsum([0, *counts])
        for name in list(file["galaxies"]):
            del file["galaxies"][name]
            values = rng.uniform(18, 25, total).astype(np.float32)
            file["galaxies"].create_dataset(name, data=values, **layout)
    return path


LAYOUTS = st.one_of(
    st.sampled_from([{}, {"dtype": ">f8"}]),
    st.fixed_dictionaries(
        {"chunks": st.tuples(st.integers(1, 40)), "maxshape": st.just((None,))},
        optional={"compression": st.just("gzip"), "shuffle": st.booleans()},
    ),
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=8), LAYOUTS, st.lists(st.integers(0, 99)))
def test_any_rows_of_any_layout_are_read_as_h5py_reads_them(data, counts, layout, picks):
    path = rewritten(data, data.path.with_name("layout.h5"), counts, **layout)
    rows, ends = [pick % len(counts) for pick in picks], np.cumsum([0, *counts])
    found = SightlineData.read(path).galaxies.take(rows)
    wanted = [galaxy for row in rows for galaxy in range(ends[row], ends[row + 1])]
    assert np.diff(found.offsets).tolist() == [counts[row] for row in rows]
    columns = {name: getattr(found, name) for name in ("x", "y", "redshift", "log_stellar_mass")}
    columns |= dict(zip(["mag_g", "mag_r", "mag_i"], found.magnitudes.T, strict=True))
    with h5py.File(path) as file:
        for name, values in columns.items():
            np.testing.assert_array_equal(values, file["galaxies"][name][:][wanted])


def test_reading_and_observing_leave_the_galaxies_on_disk(data, tmp_path):
    path = rewritten(data, tmp_path / "large.h5", [1000] * 1000)
    data.observe([0], seed=0)  # imports and compiles
    tracemalloc.start()
    seen = SightlineData.read(path).observe([999, 3], seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(seen.x) > 1000
    assert peak < path.stat().st_size / 20  # less than half of one column


def test_rows_out_of_range_and_overfull_sightlines_are_refused(data, tmp_path):
    for row in (-1, 20):
        with pytest.raises(IndexError, match="between 0 and 19"):
            data.observe([row], seed=0)
    path = rewritten(data, tmp_path / "full.h5", [5, MAX_GALAXIES + 1])
    with pytest.raises(ValueError, match=r"full\.h5: a sightline has 50,001 galaxies"):
        SightlineData.read(path)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("offsets", -1, 10**9, "has .* galaxies, and the limit"),
        ("offsets", 3, 0, "`offsets` does not rise"),
        ("galaxies/x", 7, np.nan, "NaN positions"),
        ("galaxies/mag_i", 7, np.nan, "NaN positions or magnitudes"),
    ],
)
def test_impossible_values_are_refused(data, tmp_path, name, place, value, message):
    path = shutil.copy(data.path, tmp_path)
    with h5py.File(path, "r+") as file:
        file[name][place] = value
    with pytest.raises(ValueError, match=rf"data\.h5: .*{message}"):
        SightlineData.read(path).observe([0], seed=0)
