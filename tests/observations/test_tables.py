"""Tables as people save them, and tables past the limits, which only declare their size."""

import bz2
import csv
import gzip
from contextlib import suppress

import h5py
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.observations import limits
from sbilens.observations.catalogs import read_fields
from sbilens.observations.fields.pointings import lens_pointings
from sbilens.observations.galaxies.reading import Catalog
from sbilens.observations.options import ReadOptions
from sbilens.observations.sky import parse_center
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES
from sbilens.simulators.sightlines.settings import Survey
from sbilens.simulators.tables import table as tables

quick = settings(derandomize=True, deadline=None, max_examples=40)
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read(path):
    return Catalog([path], ReadOptions()).read()


def assert_same(found, clean):
    np.testing.assert_allclose(np.c_[found.ra, found.dec], np.c_[clean.ra, clean.dec], 0, 1e-9)
    np.testing.assert_array_equal(found.magnitudes, clean.magnitudes)


@pytest.fixture
def table(make_catalog):
    table = make_catalog(half_width=40)["ra", "dec", "g", "r", "i"]
    table.round(7)
    table["g"] = MaskedColumn(table["g"], mask=np.arange(len(table)) == 3)
    return table


def noted(text, note):
    header, *rows = text.splitlines()
    return "\n".join([f"{header},note", *(f"{row},{note}" for row in rows)])


def vizier(text):
    header, rows = text.replace(",", "\t").split("\n", 1)
    above = "#Column\tRAJ2000\t(F10.6)\tRight ascension\t[ucd=pos]\n\n"
    return f"{above}{header}\ndeg\tdeg\tmag\tmag\tmag\n" + "\t".join(["---"] * 5) + f"\n{rows}"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: bz2.compress(text.encode()),
        lambda text: noted(text, "José").encode("latin1"),
        lambda text: noted(text, '"two\nlines, too"').encode(),
        lambda text: noted(text, ' "a, b"').encode(),
        lambda text: vizier(text).encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace(",", " | ").replace("\n", "\n---+---\n", 1).encode(),
        lambda text: text.replace("\n", "\n#150.0,40.0,21,21,21\n", 2).encode(),
        lambda text: text.replace("ra,dec", "RA [deg],Dec (deg)").replace(",,", ",NULL,").encode(),
    ],
)
def test_text_in_any_dress(table, tmp_path, monkeypatch, resave):
    table.write(path := tmp_path / "field.csv")
    clean = read(path)
    path.write_bytes(resave(path.read_text()))
    monkeypatch.setattr(tables.delimited, "BLOCK_BYTES", 500)
    assert_same(read(path), clean)


@pytest.mark.parametrize(
    "form", ["ascii.ipac", "ascii.mrt", "ascii.ecsv", "votable", "fits", "parquet", "hdf5"]
)
def test_formats_keep_their_masks_and_units(table, tmp_path, monkeypatch, form):
    table.write(tmp_path / "field.csv")
    table["i"] = (10 ** (0.4 * (31.4 - table["i"]))).round(5)
    table["i"].unit = "nJy"
    extra = {"path": "objects", "serialize_meta": True} if form == "hdf5" else {}
    table.write(tmp_path / "other", format=form, **extra)
    monkeypatch.setattr(tables, "PART_ROWS", 7)
    found, clean = read(tmp_path / "other"), read(tmp_path / "field.csv")
    np.testing.assert_allclose(found.magnitudes, clean.magnitudes, atol=1e-4)
    np.testing.assert_allclose(found.ra, clean.ra, 0, 1e-9)


def test_text_that_is_not_utf8_is_refused_as_such(tmp_path):
    (path := tmp_path / "field.csv").write_text("ra,dec,i\n150,2,23\n", encoding="utf-16")
    with pytest.raises(ValueError, match="Save it as CSV in UTF-8"):
        read(path)


def test_a_short_header_is_blamed(tmp_path):
    (path := tmp_path / "field.csv").write_text("ra,dec,i\n1,150,2,23\n2,150,2,23\n")
    with pytest.raises(ValueError, match="header names 3 columns, but its rows have 4"):
        read(path)


@pytest.fixture
def pointings(tmp_path):
    def pointings(text, **options):
        (path := tmp_path / "lenses.csv").write_text(text)
        return lens_pointings(ReadOptions(pointings=path, **options), "")

    return pointings


@pytest.mark.parametrize(
    "text",
    [
        "ra,dec\n10ʰ00ᵐ36.0ˢ,−00°30′36″",
        "ra,dec\n10:00:36,–00:30:36",
        "ra,dec\n150.15,–0.51",
        "RAh,RAm,RAs,DE-,DEd,DEm,DEs\n10,00,36.0,-,00,30,36",
        "RAh RAm RAs DEd DEm DEs\n10 00 36.0 -00 30 36",
    ],
)
def test_positions_as_journals_print_them(pointings, tmp_path, text):
    header, row = text.split("\n")
    separator = "," if "," in text else " "
    (path := tmp_path / "field.csv").write_text(f"{header}{separator}i\n{row}{separator}22\n")
    for found in (pointings(text), read(path)):
        assert (found.ra[0], found.dec[0]) == pytest.approx((150.15, -0.51))


def test_a_name_may_begin_with_a_hash(pointings):
    found = pointings("name,ra,dec\n#1,150,2\n007,150,2\n# old,150,2\n#remark\n#C,150,2\n")
    assert found.names == ["#1", "007", "#C"]
    assert pointings("name,ra,dec\n,-,-\nA,150,2\n").names == ["A"]
    assert pointings("ra,dec\n#150,2\n151,2\n").ra.tolist() == [151]
    assert np.isnan(pointings("ra,dec\n#N/A,2\n151,2\n").ra).tolist() == [True, False]


@pytest.mark.parametrize(
    "header", ["z_lens,z_source,gamma_ext,gamma_ext_err", "Zd,Source redshift,Shear,e_shear"]
)
def test_what_is_known_of_a_lens_is_returned(pointings, header):
    found = pointings(f"name,ra,dec,{header}\nA,150,2,0.5,2,0.04,0.01\nB,150,2,0.3,-99,,\n")
    known = np.c_[found.z_lens, found.z_source, found.gamma_ext, found.gamma_ext_err]
    np.testing.assert_array_equal(known, [[0.5, 2, 0.04, 0.01], [0.3, *[np.nan] * 3]])


def test_nothing_known_of_a_lens_is_ignored(pointings):
    assert pointings("ra,dec,zl\n150,2,0.5\n", z_source=2).z_source.tolist() == [2]
    for column, options, message in [
        ("redshift", {}, "`redshift` is not used, .* z_lens or z_source"),
        *((name, {"z_source": 2}, f"`{name}`.* z_lens") for name in ("z_gal", "zmain", "z1")),
        ("z_source", {"z_source": 2}, "other values"),
        ("gamma1", {}, "modulus"),
    ]:
        with pytest.raises(ValueError, match=message):
            pointings(f"ra,dec,{column}\n150,2,0.5\n", **options)
    with pytest.raises(ValueError, match=r"`shear_err_lo`.* gamma_ext_err"):
        pointings("ra,dec,shear,shear_err_lo\n150,2,0.05,0.01\n")


def test_other_columns_of_the_pointings_are_passed_over(pointings):
    found = pointings("ra,dec,zs,zs_err,z_mag,gamma,gamma_err,zoo\n150,2,2,0.1,19.5,2.1,0.1,yes\n")
    assert np.isnan([*found.z_lens, *found.gamma_ext]).all()


@pytest.mark.parametrize("header", ["theta_E,sigma_v", "Einstein radius [arcsec],VELDISP (km s-1)"])
def test_a_lens_may_have_a_radius_and_a_dispersion(pointings, header):
    found = pointings(f"ra,dec,{header}\n150,2,1.2,250\n151,2,-1,9999\n152,2,,0\n")
    np.testing.assert_array_equal(
        [found.theta_E, found.sigma_v], [[1.2, np.nan, np.nan], [250, np.nan, np.nan]]
    )
    with pytest.raises(ValueError, match="must be in arcsec"):
        pointings("ra,dec,R_Ein [kpc]\n150,2,6.5\n")


def test_a_repeated_name_is_refused_with_its_file(pointings):
    with pytest.raises(ValueError, match=r"lenses\.csv: has several rows named A\."):
        pointings("name,ra,dec\nA,150,2\nB,151,2\nA,152,2\n")


@quick
@given(
    seed=seeds,
    order=st.permutations(range(5)),
    delimiter=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    above=st.sampled_from(["", "# ", "\ufeff", "Galaxies by ra and dec, all of them\n"]),
    case=st.sampled_from([str.lower, str.upper]),
)
def test_text_gives_back_its_numbers(folder, seed, order, delimiter, quoting, ending, above, case):
    values = np.random.default_rng(seed).uniform([0, -90, 18], [360, 90, 24], (12, 3))
    rows = [[case(name) for name in ("ra", "dec", "i", "note", "id")]]
    rows += [[*row, "bright; blended, maybe", number] for number, row in enumerate(values.tolist())]
    with open(folder / "field.txt", "w", newline="", encoding="utf-8") as file:
        file.write(above)
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending)
        writer.writerows([row[column] for column in order] for row in rows)
    found = read(folder / "field.txt")
    np.testing.assert_allclose(
        np.c_[found.ra, found.dec, found["i"]][np.argsort(found.ra)],
        values[np.argsort(values[:, 0])],
        rtol=1e-7,
    )


@quick
@given(suffix=st.sampled_from(["csv", "ecsv", "fits", "parquet", "vot"]), kept=st.floats(0, 1))
def test_a_cut_catalog_is_read_or_refused_by_name(make_catalog, folder, suffix, kept):
    path = folder / f"cut.{suffix}"
    formats = {"format": "votable"} if suffix == "vot" else {}
    make_catalog(half_width=40).write(path, overwrite=True, **formats)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    try:
        found = read(path)
    except ValueError as error:
        assert str(error).startswith(str(path))
    else:
        assert np.isfinite(found.magnitudes[:, 1:4]).all()


@quick
@given(ra=st.floats(0, 359.99), dec=st.floats(-89.9, 89.9), sep=st.sampled_from([":", " ", None]))
def test_a_center_is_read_as_astropy_writes_it(ra, dec, sep):
    style = {"sep": sep} if sep else {}
    text = SkyCoord(ra, dec, unit="deg").to_string("hmsdms", precision=5, **style)
    assert parse_center(text) == pytest.approx((ra, dec), abs=1e-6)


@quick
@given(st.text("0123456789+-.:, hmsd°e", max_size=24))
def test_any_center_is_on_the_sky_or_refused(text):
    with suppress(ValueError):
        ra, dec = parse_center(text)
        assert abs(ra) <= 360 and abs(dec) <= 90


def read_catalog(path, **options):
    options = ReadOptions(**options or {"center": "150 40"})
    return read_fields([path], Survey(bands="gri", depth=24), options)


def test_a_table_is_measured_before_it_is_read(make_catalog, tmp_path, monkeypatch):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        for name in ("ra", "dec", "i"):
            file.create_dataset(name, (10**11,), "f8", chunks=True)
    make_catalog().write(tmp_path / "bytes.ecsv")
    monkeypatch.setattr(tables, "MOST_LOADED_BYTES", 1000)
    (tmp_path / "columns.csv").write_text("ra,dec" + ",c" * 10**4 + "\n1,2" + ",3" * 10**4)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=rf"{path.name}: .*\d {path.stem} .*over the limit"):
            read_catalog(path)


@pytest.mark.parametrize(
    ("suffix", "limit"), [("fits", "rows"), ("parquet", "rows"), ("csv", "galaxies")]
)
def test_each_format_has_the_limits(make_catalog, tmp_path, monkeypatch, suffix, limit):
    make_catalog().write(path := tmp_path / f"field.{suffix}")
    monkeypatch.setattr(tables if limit == "rows" else limits, f"MOST_{limit.upper()}", 100)
    with pytest.raises(ValueError, match=f"{limit} are over the limit of 100"):
        read_catalog(path)


def test_too_many_pointings(make_catalog, tmp_path, monkeypatch):
    make_catalog().write(path := tmp_path / "field.fits")
    monkeypatch.setattr(limits, "MOST_OBJECTS", 100)
    with pytest.raises(ValueError, match=r"pointings in .*field\.fits are over the limit"):
        read_catalog(path, pointings=path)


def test_a_field_too_dense(make_catalog, tmp_path):
    make_catalog(half_width=60, density=MAX_GALAXIES / 50).write(tmp_path / "field.fits")
    with pytest.raises(ValueError, match=r"field\.fits: it is denser than the limit"):
        read_catalog(tmp_path / "field.fits")
