import errno

import h5py
import numpy as np
import pytest

import sbilens
from sbilens.runtime import files, hdf5


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "out", "old")
    with pytest.raises(OSError, match="space"), files.atomic_path(tmp_path / "out") as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_a_killed_write_left_is_cleared(tmp_path):
    (tmp_path / ".out.partial/new").mkdir(parents=True)
    (tmp_path / ".out.partial/new/out").write_text("half")
    files.write_text(tmp_path / "out", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_second_writer_is_refused_and_does_no_harm(tmp_path):
    with files.atomic_path(tmp_path / "out") as draft:
        draft.write_text("first")
        with pytest.raises(ValueError, match="another run"):
            files.write_text(tmp_path / "out", "second")
    assert (tmp_path / "out").read_text() == "first"


def test_truncated_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "p.h5"
    sbilens.Posteriors(np.zeros((3, 4, 1))).write(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = files.FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="Upgrade sbilens"):
        sbilens.Posteriors.read(path)
    with h5py.File(path, "r+") as file:
        del file.attrs["format_version"]
    with pytest.raises(ValueError, match="did not write it"), hdf5.reading(path, "posteriors"):
        pass
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="not a whole HDF5 file"):
        sbilens.Posteriors.read(path)


def test_a_folder_survives_a_stop_between_its_two_renames(tmp_path, monkeypatch):
    def write(text):
        with files.atomic_path(tmp_path / "model") as draft:
            draft.mkdir()
            (draft / "weights").write_text(text)

    def stop(*_):
        raise KeyboardInterrupt

    write("old")
    monkeypatch.setattr(type(tmp_path), "replace", stop)
    with pytest.raises(KeyboardInterrupt):
        write("new")
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["old"]


def test_a_file_that_the_user_saves_meanwhile_is_left_alone(tmp_path):
    with (
        pytest.raises(ValueError, match="left alone"),
        hdf5.create(tmp_path / "out", "posteriors", parameters=[], config={}, seed=0),
    ):
        (tmp_path / "out").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_claimed_output_can_be_written_but_not_claimed_again(tmp_path):
    with files.claimed(tmp_path / "out"):
        with pytest.raises(ValueError, match="another run"), files.claimed(tmp_path / "out"):
            pass
        files.write_text(tmp_path / "out", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_code_digest_follows_the_linked_folders(tmp_path, monkeypatch):
    for name in ("package", "simulators"):
        (tmp_path / name).mkdir()
    (tmp_path / "package/simulators").symlink_to(tmp_path / "simulators")
    monkeypatch.setattr(files, "__file__", str(tmp_path / "package/runtime/files.py"))
    digests = []
    for source in ("g = 1", "g = 2", "g = 1"):
        (tmp_path / "simulators/sky.py").write_text(source)
        digests.append(files.code_digest.__wrapped__())
    assert digests[0] == digests[2] != digests[1]
