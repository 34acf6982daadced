"""Damage of any kind to a data set of either kind gives one message that names the file."""

import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbilens
from sbilens.runtime.files import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "format_1"
READERS = {"images": sbilens.ImageData.read, "sightlines": sbilens.SightlineData.read}
LENS = "drawn/PLANE_1-OBJECT_1-MASS_PROFILE_1-e1"
ARRAYS = {
    "images": ["images", "theta", "configuration", "conditions/seeing", LENS],
    "sightlines": ["theta", "patch", "offsets", "galaxies/x", "galaxies/mag_i"],
}
ATTRIBUTES = {
    "images": ["bands", "pixel_scale", "fixed", "config", "seed"],
    "sightlines": ["config", "seed", "role"],
}
DAMAGE = {
    "shorter": lambda file, name, old: file.create_dataset(name, data=old[1:]),
    "deeper": lambda file, name, old: file.create_dataset(name, data=old[..., None]),
    "one number": lambda file, name, old: file.create_dataset(name, data=1),
    "text": lambda file, name, old: file.create_dataset(name, data=old.astype("S4")),
    "a group": lambda file, name, old: file.create_group(name),
    "unwritten": lambda file, name, old: file.create_dataset(name, old.shape, old.dtype),
    "vast": lambda file, name, old: file.create_dataset(
        name, (10**12, *old.shape[1:]), old.dtype, chunks=True
    ),
}
both_kinds = pytest.mark.parametrize("kind", READERS)


def copy(kind, folder):
    return Path(shutil.copy(FOLDER / f"{kind}.h5", folder / "mine.h5"))


def refusal(kind, path):
    with pytest.raises(ValueError, match=r"mine\.h5: [^\n]*\.$") as caught:
        READERS[kind](path)
    return str(caught.value)


@both_kinds
@pytest.mark.parametrize("damage", DAMAGE)
def test_an_array_that_does_not_fit_is_refused(tmp_path, kind, damage):
    for name in ARRAYS[kind]:
        with h5py.File(path := copy(kind, tmp_path), "r+") as file:
            DAMAGE[damage](file, name, file.pop(name)[:])
        assert "is damaged" in refusal(kind, path)


@both_kinds
@pytest.mark.parametrize("value", [None, "[1", -1.5, np.zeros((2, 2))], ids=str)
def test_a_bad_attribute_is_named(tmp_path, kind, value):
    for name in ATTRIBUTES[kind]:
        with h5py.File(path := copy(kind, tmp_path), "r+") as file:
            del file.attrs[name]
            file.attrs.update({} if value is None else {name: value})
        assert f"attribute `{name}" in refusal(kind, path)


@both_kinds
def test_foreign_and_newer_files_are_refused(tmp_path, kind):
    [other] = READERS.keys() - {kind}
    path = copy(other, tmp_path)
    assert f"Give a file of {kind}" in refusal(kind, path)
    with h5py.File(copy(kind, tmp_path), "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    assert "Upgrade sbilens" in refusal(kind, path)
    h5py.File(path, "w").close()
    assert "did not write it" in refusal(kind, path)


@both_kinds
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(share=st.floats(0, 1))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, kind, share):
    path = copy(kind, tmp_path_factory.mktemp("cut"))
    path.write_bytes(path.read_bytes()[: int(share * (path.stat().st_size - 1))])
    assert "not a whole HDF5 file" in refusal(kind, path)


@pytest.mark.parametrize("layout", [{}, {"compression": "lzf"}, {"dtype": "f8"}], ids=str)
def test_images_stay_on_disk_however_they_are_stored(tmp_path, layout):
    images = np.broadcast_to(np.arange(50.0)[:, None, None, None], (50, 1, 600, 600))
    with h5py.File(path := copy("images", tmp_path), "r+") as file:
        del file["images"]
        file.create_dataset("images", data=images, **{"dtype": "f4"} | layout)
    tracemalloc.start()
    data = sbilens.ImageData.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.images.nbytes / 2
    assert np.array_equal(data.images, images)


@pytest.mark.parametrize("shape", [(1, 1, 1025, 1025), (1, 33, 4, 4), (1, 1, 4, 5), (0, 1, 4, 4)])
def test_images_past_the_limits_are_not_written(tmp_path, shape):
    theta, bands = {"a": np.zeros(shape[0])}, list(map(str, range(shape[1])))
    with pytest.raises(ValueError, match=r"limits are 32 and 1,024|side, side"):
        sbilens.write_images(tmp_path / "a.h5", np.zeros(shape), theta, pixel_scale=1, bands=bands)
    assert not any(tmp_path.iterdir())


def test_mended_labels_are_the_ones_used(tmp_path):
    with h5py.File(path := copy("images", tmp_path), "r+") as file:
        file["theta"][3, 1] = 0.125
    assert sbilens.ImageData.read(path).theta[3, 1] == 0.125
    assert sbilens.ImageData.read(path, parameters=["gamma1", "e1"]).theta[3, 1] == 0.125
