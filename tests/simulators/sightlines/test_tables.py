import h5py
import numpy as np
import pandas as pd
import pytest

from sbilens.simulators.sightlines.index import index_cone
from sbilens.simulators.sightlines.settings import BANDS, ExternalCone, SightlineSettings
from sbilens.simulators.sightlines.tables import COLUMNS, find_files, read_batches


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.random(5) for name in (*COLUMNS, "mag_i_lsst")})
    return table.assign(is_central=rng.random(5) < 0.5)


def read(path, bands="i", **columns):
    (batch,) = read_batches(path, ExternalCone(files=path, columns=columns), bands)
    return pd.DataFrame(batch)


def write_hdf5_columns(table, path):
    with h5py.File(path, "w") as file:
        for name, column in table.items():
            file[f"galaxies/{name}"] = column


def write_hdf5_records(table, path):
    with h5py.File(path, "w") as file:
        file["table"] = table.to_records(index=False)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", pd.DataFrame.to_parquet),
        ("a.csv", pd.DataFrame.to_csv),
        ("a.csv.gz", pd.DataFrame.to_csv),
        ("a.CSV", lambda table, path: table.rename(columns=str.upper).to_csv(path)),
        ("a.hdf5", write_hdf5_columns),
        ("a.h5", write_hdf5_records),
    ],
)
def test_every_format_gives_the_same_columns(table, tmp_path, name, write):
    write(table, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), table.astype(float))


def test_other_names_are_mapped_and_the_native_shear_is_flipped(table, tmp_path):
    other = table.assign(shear_2=-table["shear_2"])
    other.rename(columns={"shear_2": "shear2", "halo_mass": "M200"}).to_csv(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(read(tmp_path / "a.csv", halo_mass="m200"), table.astype(float))
    with pytest.raises(ValueError, match=r"a\.csv: has no column halo_mass.*columns\.halo_mass"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.parquet", "a.h5", "a.csv"])
def test_an_empty_file_is_named(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=name):
        read(tmp_path / name)


def test_files_are_found_once_and_in_one_format(tmp_path):
    for name in ("a.csv", "notes.txt"):
        (tmp_path / name).touch()
    assert find_files(ExternalCone(files=[tmp_path, tmp_path / "*.csv"])) == [tmp_path / "a.csv"]
    with pytest.raises(ValueError, match="names no Parquet"):
        find_files(ExternalCone(files=tmp_path / "*.h5"))
    (tmp_path / "a.parquet").touch()
    with pytest.raises(ValueError, match="mixes"):
        find_files(ExternalCone(files=tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dec_true": 91.0}, "dec_true holds 91"),
        ({"redshift_true": np.nan}, "redshift_true holds nan"),
        ({"halo_mass": np.nan}, "no halo_mass"),
        ({"halo_mass": 13.0}, "not their logarithm"),
        ({"halo_mass": 1e13}, "no galaxy with a convergence"),
        ({"halo_mass": 1e13, "redshift_true": 1.99}, "no galaxy at 0 < z < 1"),
    ],
)
def test_a_cone_that_would_mislead_is_refused(table, tmp_path, change, message):
    table.assign(**change).to_csv(tmp_path / "a.csv")
    settings = SightlineSettings(survey={"bands": "i"}, light_cone={"files": tmp_path / "a.csv"})
    with pytest.raises(ValueError, match=message):
        index_cone(settings, settings.light_cone, tmp_path)


def test_real_cosmodc2_rows_are_read_by_their_own_names(reference_data):
    path = reference_data / "dc2/cosmodc2_small.csv"
    ours, theirs = read(path, BANDS), pd.read_csv(path)
    for name, own in (("mag_y_lsst", "mag_Y_lsst"), ("shear_2", "shear_2_treecorr")):
        np.testing.assert_allclose(ours[name], theirs[own])
    assert ours["is_central"].sum() == theirs["is_central"].sum()
