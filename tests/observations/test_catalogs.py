import logging

import h5py
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table, vstack

from sbilens.observations.catalogs import read_fields, survey_from_catalog
from sbilens.observations.options import ReadOptions
from sbilens.observations.sky import parse_center
from sbilens.simulators.sightlines.settings import Survey

GRI = Survey(bands="gri", depth=24)


@pytest.fixture
def read(tmp_path):
    def read(table, survey=GRI, name="field.csv", **options):
        path = tmp_path / name
        if isinstance(table, str):
            path.write_text(table)
        elif table is not None:
            table.write(path, overwrite=True)
        if "pointings" not in options:
            options.setdefault("center", "150 40")
        return read_fields([path], survey, ReadOptions(**options))

    return read


def rows(fields):
    return np.column_stack([fields.catalogs.x, fields.catalogs.y, fields.catalogs.magnitudes])


@pytest.mark.parametrize("center", [(150, 40), (0.001, -30), (20, 89.99)])
def test_offsets_and_cuts_match_the_projection(make_catalog, read, center):
    table = make_catalog(center=center, depth=24.5)
    survey = Survey(bands="igr", depth=24, aperture=50, inner_mask=12)
    found = rows(read(table, survey, center=f"{center[0]} {center[1]}"))
    radius = np.hypot(table["east"], table["north"])
    wanted = table[(radius >= 12) & (radius <= 50) & (table["i"] < 24)]
    wanted.sort("east")
    wanted = np.column_stack([wanted[name] for name in ("east", "north", "i", "g", "r")])
    np.testing.assert_allclose(found[np.argsort(found[:, 0])], wanted, atol=1e-4)


@pytest.mark.parametrize("suffix", ["fits", "parquet", "hdf5", "ecsv", "csv", "cat", "h5"])
@pytest.mark.filterwarnings("ignore:table path was not set")
def test_format_and_row_order_change_nothing(make_catalog, read, tmp_path, suffix):
    table = make_catalog()
    shuffled = table[np.random.default_rng(1).permutation(len(table))]
    path = tmp_path / f"other.{suffix}"
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            for name in shuffled.colnames:
                file[f"photometry/{name}"] = shuffled[name]
    else:
        shuffled.write(path, **({"format": "ascii.commented_header"} if suffix == "cat" else {}))
    np.testing.assert_array_equal(rows(read(None, name=path.name)), rows(read(table)))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.upper(),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeffRA and Dec of galaxies\n\n" + text.replace("\n", "\r\n,,,,,,\r\n"),
        lambda text: text.replace("ra,dec,g,r,i", "ALPHA_J2000,DELTA_J2000,gmag,rmag,imag"),
        lambda text: text.replace("ra,dec,g,r,i", "a_X_WORLD,a_Y_WORLD,mag_g,mag_r,mag_i"),
        lambda text: text + text.split("\n", 1)[1],
    ],
)
def test_text_as_people_save_it(make_catalog, read, tmp_path, resave):
    clean = rows(read(make_catalog()))
    np.testing.assert_array_equal(rows(read(resave((tmp_path / "field.csv").read_text()))), clean)


def test_a_truncated_file_is_refused(make_catalog, read, tmp_path):
    read(make_catalog())
    with pytest.raises(ValueError, match="header names 7 columns"):
        read((tmp_path / "field.csv").read_text() + "150.0,40.0,23")


def test_positions_in_radians_or_sexagesimal(make_catalog, read):
    table = make_catalog(half_width=70)
    clean = rows(read(table))
    sky = SkyCoord(table["ra"], table["dec"], unit="deg")
    table["ra"], table["dec"] = sky.ra.to("rad").value, sky.dec.to("rad").value
    table["ra"].unit = table["dec"].unit = "rad"
    np.testing.assert_allclose(rows(read(table, name="a.fits")), clean, atol=1e-4)
    table["ra"] = sky.ra.to_string("hour", sep=":", precision=6)
    table["dec"] = sky.dec.to_string(sep=":", precision=5)
    np.testing.assert_allclose(rows(read(table)), clean, atol=1e-4)


@pytest.mark.parametrize(
    "text",
    ["181.5 -0.5", "181.5,-0.5", "12:06:00 -00:30:00", "12h06m00s-00d30m00s", "12 06 0, −00 30 0"],
)
def test_center(text):
    assert parse_center(text) == pytest.approx((181.5, -0.5))


@pytest.mark.parametrize("text", ["181.5", "43 181", "nan 0", "25:00:00 10:00:00", "north pole"])
def test_bad_center(text):
    with pytest.raises(ValueError, match="--center"):
        parse_center(text)


def test_missing_values_are_non_detections(make_catalog, read):
    table = make_catalog()
    nearest = np.argsort(np.hypot(table["east"], table["north"]))[:5]
    count = len(rows(read(table)))
    table["g"] = MaskedColumn(table["g"])
    table["g"][nearest[:3]] = [99, -99, np.nan]
    table["g"].mask[nearest[3]] = True
    table["i"][nearest[4]] = 99
    found = rows(read(table))
    assert (len(found), np.isposinf(found[:, 2]).sum()) == (count - 1, 4)


def test_mapped_columns_and_dropped_rows(make_catalog, read):
    table = make_catalog()
    table["kind"] = np.where(np.arange(len(table)) % 7, "galaxy", "STAR")
    table["class"] = np.arange(len(table)) % 9 - 1
    wanted = rows(read(table[(table["kind"] == "galaxy") & (table["class"] >= 0)]))
    table.rename_columns(["ra", "g"], ["alpha", "blue"])
    found = read(table, columns={"ra": "ALPHA", "g": "blue"}, drop=["class<0", "kind == star"])
    np.testing.assert_array_equal(rows(found), wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["len(i)"]}, "one comparison"),
        ({"drop": ["i<20 or i>23"]}, "one comparison"),
        ({"drop": ["i<bright"]}, "must be a number"),
        ({"drop": ["flag>0"]}, "not a column"),
        ({"drop": ["i>0"]}, "leaves no row"),
        ({"columns": {"k": "g"}}, "--column k"),
        ({"columns": {"g": "east"}}, "not AB magnitudes"),
        ({"center": None}, "--center"),
    ],
)
def test_bad_options(make_catalog, read, options, message):
    with pytest.raises(ValueError, match=message):
        read(make_catalog(), **options)


def test_a_missing_band_names_the_bands_to_retrain_with(make_catalog, read):
    table = make_catalog()
    table["z"] = np.linspace(0, 2, len(table))  # a redshift
    with pytest.raises(ValueError, match=r"bands=\[g,r,i\]"):
        read(table, Survey(bands="griz", depth=24))
    table["g"] = 99.0
    with pytest.raises(ValueError, match=r"bands=\[r,i\]"):
        read(table)
    table.rename_column("r", "mag_auto_r")  # another kind of magnitude than plain i
    with pytest.raises(ValueError, match="--column"):
        read(table, Survey(bands="ri", depth=24))


def test_a_band_that_covers_half_the_field_is_refused(make_catalog, read):
    table = make_catalog()
    table["g"][table["east"] > 25] = 99
    with pytest.raises(ValueError, match=r"bands=\[r,i\]"):
        read(table)


def test_shallow_catalogs_are_refused(make_catalog, read):
    with pytest.raises(ValueError, match=r"depth=23\.7"):
        read(make_catalog(depth=23.7))
    table = make_catalog(depth=25)
    detected = np.random.default_rng(0).random(len(table)) < 1 / (
        1 + np.exp((table["i"] - 23.5) / 0.2)
    )
    with pytest.raises(ValueError, match=r"depth=2(2\.[7-9]|3\.[0-3])"):
        read(table[detected])


@pytest.mark.parametrize(
    "observed",
    [
        lambda x, y: x + y < 55,
        lambda x, y: x > 70,
        lambda x, y: np.hypot(x, y) < 45,
        lambda x, y: np.maximum(abs(x), abs(y)) < 38,
        lambda x, y: (x < 0) | (y < 0),
        lambda x, y: np.hypot(x - 10, y) > 48,
        lambda x, y: np.hypot(x, y) > 65,
    ],
)
def test_an_uncovered_aperture_is_refused(make_catalog, read, observed):
    table = make_catalog()
    with pytest.raises(ValueError, match="aperture="):
        read(table[observed(table["east"], table["north"])])


def test_voids_groups_and_tight_cutouts_are_accepted(make_catalog, read):
    table = make_catalog()
    inside = np.hypot(table["east"], table["north"]) < 60
    group = make_catalog(half_width=15, density=15, depth=24, seed=1)
    group["i"] = np.linspace(19, 23, len(group))
    thinned = table[~inside | (np.arange(len(table)) % 4 == 0)]
    for field in (
        thinned,
        make_catalog(density=0.2),
        table[inside],
        vstack([table[inside], group]),
    ):
        assert read(field).flags == [""]


def test_pointings_finish_around_bad_ones(make_catalog, read, tmp_path):
    table = make_catalog(half_width=400)
    table = table[(table["north"] > -150) | (table["i"] < 23) | (table["east"] < 200)]
    pointings = tmp_path / "pointings.csv"
    pointings.write_text(
        "Name,RA,Dec\n007,10:00:00,+40:00:00\nedge,150,40.105\nfar,10,10\ntypo,1x0,40\n"
        "shallow,150.11,39.92\n=A1,149.95,40.03\n"
    )
    fields = read(table, pointings=pointings)
    assert fields.names == ["007", "edge", "far", "typo", "shallow", "=A1"]
    assert [bool(flag) for flag in fields.flags] == [False, True, True, True, True, False]
    assert "aperture=" in fields.flags[1] and "depth=" in fields.flags[4]
    np.testing.assert_allclose(fields.catalogs.take([0]).x, read(table).catalogs.x, atol=1e-5)


def test_files_around_one_center_are_not_taken_for_tiles(make_catalog, tmp_path):
    for seed in (0, 1):
        make_catalog(seed=seed).write(tmp_path / f"{seed}.csv")
    with pytest.raises(ValueError, match="one at a time"):
        read_fields([tmp_path], GRI, ReadOptions(center="150 40"))


def test_survey_from_catalog(make_catalog, tmp_path):
    table = make_catalog(depth=24.6)
    for band, limit in {"g": 26.5, "i": 25.5}.items():
        table[f"{band}_err"] = 0.2 * 10 ** (0.4 * (table[band] - limit))
    table["K"], table["u"] = table["i"] - 2, 99.0
    table.write(tmp_path / "field.fits")
    assert Survey(**survey_from_catalog(tmp_path / "field.fits", ReadOptions())) == Survey(
        bands="gri", depth=24.6, limiting_magnitudes={"g": 26.5, "i": 25.5}
    )


def test_j1206_reads_unedited(reference_data, read, caplog):
    path = reference_data / "fields/J1206_i24_bpz_lephare.cat"
    center = "181.62354 +43.53886"
    with caplog.at_level(logging.INFO):
        fields = read_fields([path], GRI, ReadOptions(center=center))
    assert "ra=iunconv_X_WORLD, dec=iunconv_Y_WORLD, g=g, r=r, i=i" in caplog.text
    table = Table.read(path, format="ascii.commented_header")
    sky = SkyCoord(table["iunconv_X_WORLD"], table["iunconv_Y_WORLD"], unit="deg")
    near = sky.separation(SkyCoord(center, unit="deg")).arcsec < 60
    assert len(rows(fields)) == np.sum(near & (table["i"] < 24))
    np.testing.assert_array_equal(rows(read(table[::-1], center=center)), rows(fields))
    survey = survey_from_catalog(path, ReadOptions())
    assert (survey["bands"], survey["depth"]) == (["g", "r", "i"], 24.0)
    with pytest.raises(ValueError, match=r"depth=24\.0"):
        read(table, Survey(bands="gri"), center=center)
