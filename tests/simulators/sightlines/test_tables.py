import h5py
import healpy
import numpy as np
import pandas as pd
import pytest

from sbilens.simulators.sightlines.index import FOOTPRINT_NSIDE, index_cone
from sbilens.simulators.sightlines.settings import BANDS, ExternalCone, SightlineSettings
from sbilens.simulators.sightlines.tables import COLUMNS, find_files, read_batches

NATIVE_MAGNITUDE = "magnitude:LSST_i:observed:dustAtlas"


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
        ("b.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",")),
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


@pytest.mark.parametrize(
    "columns",
    [{}, {"halo_mass": "hostHaloMass", "mag_i_lsst": f"LSST_filters/{NATIVE_MAGNITUDE}"}],
)
def test_cosmodc2_as_released_gives_the_columns_of_its_own_reader(table, tmp_path, columns):
    magnification = np.array([1.0, 0.0, 2.0, 0.8, 1.1])
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        group = file.create_group("galaxyProperties")
        for name in ("ra_true", "dec_true", "convergence"):
            group[name], group[f"baseDC2/{name}"] = table[name], np.zeros(5)
        group["redshiftHubble"], group["redshift"] = table["redshift_true"], np.zeros(5)
        group["hostHaloMass"], group["isCentral"] = 0.71 * table["halo_mass"], table["is_central"]
        group["shear1"], group["shear2"] = table["shear_1"], -table["shear_2"]
        group["totalMassStellar"], group["magnification"] = table["stellar_mass"], magnification
        group[f"LSST_filters/{NATIVE_MAGNITUDE}"] = table["mag_i_lsst"]
    table["mag_i_lsst"] -= [0, 0, 0.752575, -0.242275, 0.103482]
    pd.testing.assert_frame_equal(read(tmp_path / "a.hdf5", **columns), table.astype(float))


def test_a_forgotten_slice_of_the_released_files_is_named(tmp_path):
    for name in ("z_0_1", "z_1_2"):
        (tmp_path / f"{name}.step_all.healpix_9556.hdf5").touch()
    with pytest.raises(ValueError, match="none of CosmoDC2's z_2_3 files"):
        find_files(ExternalCone(files=tmp_path))


@pytest.mark.parametrize("gap", [(1.006, 1.947), (0.01, 1.006), (1.947, 3), (0.45, 0.9)])
def test_a_missing_slice_is_caught_wherever_it_is_cut(table, tmp_path, gap):
    rng, count = np.random.default_rng(0), 30_000
    cone = table.sample(count, replace=True, random_state=0).assign(
        ra_true=rng.uniform(0, 0.6, count) + 5 * rng.integers(2, size=count),
        dec_true=rng.uniform(0, 0.6, count),
        redshift_true=rng.uniform(0.01, 3, count),
        halo_mass=1e12,
        mag_i_lsst=rng.uniform(22, 26, count),
    )
    lost = cone["redshift_true"].between(*gap)

    def right_ascensions(rows):
        rows.to_parquet(tmp_path / "a.pq")
        settings = SightlineSettings(survey={"bands": "i"}, light_cone={"files": tmp_path / "a.pq"})
        footprint = index_cone(settings, settings.light_cone, tmp_path)
        return healpy.pix2ang(FOOTPRINT_NSIDE, footprint, nest=True, lonlat=True)[0]

    whole = right_ascensions(cone)
    spilt = rng.random(count) < 0.005
    part = right_ascensions(cone[~lost | (cone["ra_true"] < 2) | spilt])
    assert np.sum(part < 2) == np.sum(whole < 2)
    assert np.sum(part > 2) < 0.05 * np.sum(whole > 2)  # slivers of tiles, too small to judge
    if gap[1] < 3:
        with pytest.raises(ValueError, match="no galaxy at"):
            right_ascensions(cone[~lost])
