import numpy as np
import pytest
from astropy.io import fits

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.native import find_objects, read_object
from sbilens.observations.options import ReadOptions

IMAGE = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
ONE = np.ones_like(IMAGE)


@pytest.fixture
def read(write_fits, tmp_path):
    """Files whose names and headers would mislead, and a reader of a manifest's text."""
    write_fits("data/first_psf.fits", IMAGE, FILTER="H", PIXSCALE=0.2, MAGZERO=22.5)
    write_fits("data/second.fits", 2 * IMAGE, PIXSCALE=0.2, MAGZERO=22.5)
    write_fits("data/second_mask.fits", ONE)
    write_fits("data/spread.fits", 3 * ONE)
    write_fits("data/second_wht.fits", ONE / 4)
    write_fits("data/star.fits", np.ones((3, 3)), FILTER="V")
    write_fits("data/holes.fits", np.eye(16))
    arrays = {"SCI": IMAGE, "QUALITY": 5 * ONE, "ERR": 7 * ONE}
    hdus = [fits.ImageHDU(data, name=name) for name, data in arrays.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "data/all.fits")

    def read(text, *paths, **options):
        (tmp_path / "lenses.csv").write_text(text)
        options = ReadOptions(manifest=tmp_path / "lenses.csv", **options)
        return [read_object(entry) for entry in find_objects(paths, options)]

    return read


@pytest.mark.parametrize(
    "header",
    [
        "name,image,noise,psf,mask,band",
        "My lenses\n\nName;Image file;Noise map;PSF;Mask;Filter",
        "ID\tSCI\tRMS\tpsf_path\tDQ\tBAND",
    ],
)
def test_a_manifest_outranks_names_and_headers(read, tmp_path, header):
    rows = """
        007,first_psf.fits,spread.fits,star.fits,holes.fits,g
        #2,second.fits,,,,r
        007,second.fits,,,,r
    """.replace(" ", "")
    separator = next(mark for mark in ",;\t" if mark in header)
    first, second = read(header + rows.replace(",", separator), tmp_path / "data")
    assert (first.name, second.name) == ("007", "#2")
    g, r = first.bands
    assert (g.name, r.name, g.psf.shape, np.nanmax(g.noise)) == ("g", "r", (3, 3), 3)
    assert (g.mask == np.eye(16)).all() and r.noise is None and r.good.all()
    options = ReadOptions(manifest=tmp_path / "lenses.csv")
    cutouts = read_cutouts([tmp_path / "data"], options, bands="r", num_pix=16, pixel_scale=0.2)
    np.testing.assert_allclose(cutouts.images[:, 0], [2 * IMAGE] * 2)


@pytest.mark.parametrize(
    ("image", "noise", "sigma"),
    [
        ("all.fits[SCI]", "data/all.fits[quality]", 5),
        ("all.fits[1]", "data/all.fits", 7),
        ("all.fits[1]", "data\\spread.fits", 3),
        ("second.fits", "data/second_wht.fits", 2),
    ],
)
def test_hdus_and_kinds_of_noise(read, image, noise, sigma):
    [lens] = read(f"image,noise\ndata/{image},{noise}", pixel_scale=0.2)
    np.testing.assert_allclose(lens.bands[0].noise, sigma)


def test_a_cell_outranks_an_option(read):
    text = "name,image,pixel_scale,zero point\na,data/second.fits,0.1,30\nb,data/second.fits,,"
    a, b = (lens.bands[0] for lens in read(text, pixel_scale=0.3))
    assert (a.pixel_scale, a.zero_point, b.pixel_scale, b.zero_point) == (0.1, 30, 0.3, 22.5)


def test_one_bad_object_does_not_stop_the_rest(read):
    rows = ["a,lost.fits", "b,data/all.fits[X]", *["c,data/second.fits"] * 2, "d,data/second.fits"]
    flags = [lens.flag for lens in read("\n".join(["name,image", *rows]))]
    assert "lost.fits: no such file" in flags[0] and "1 SCI, 2 QUALITY" in flags[1]
    assert "one for each band" in flags[2] and not flags[3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,image,badpix\na,a.fits,b.fits", "`badpix` holds files of an unknown kind"),
        ("name,image,sci\na,a.fits,b.fits", "`image` and `sci` are alike"),
        ("name,image,psf\na,,b.fits", "row 1: `image` is empty"),
        ("name,image,zp\na,a.fits,high", "row 1: `zero_point` holds 'high'"),
        ("name,image,ra\na,a.fits,150", "no column is named dec"),
        ("name,image,ra,dec\na,a.fits,150,(4.1)", r"'150 \(4.1\)' is not an RA and Dec"),
        ("image,band\nx/a.fits,g\ny/a.fits,r", "two images are called a"),
        ("name,theta_E\na,1.2", "image"),
    ],
)
def test_an_unclear_manifest_is_refused(read, text, cause):
    with pytest.raises(ValueError, match=rf"lenses\.csv.*{cause}"):
        read(text)


def test_names_that_are_not_in_utf8_are_not_taken_for_one(read, tmp_path):
    table = tmp_path / "latin.csv"
    rows = "name,image,band,note\n{},data/second.fits,g,é\n{},data/spread.fits,r,é"
    table.write_text(rows.format("Ré", "Rè"), "latin-1")
    with pytest.raises(ValueError, match=r"latin\.csv.*Save the file as UTF-8"):
        find_objects([], ReadOptions(manifest=table))
    table.write_text(rows.format("a", "b"), "latin-1")
    assert [entry.name for entry in find_objects([], ReadOptions(manifest=table))] == ["a", "b"]


def test_a_file_outside_the_manifest_is_not_dropped_in_silence(read, tmp_path):
    with pytest.raises(ValueError, match=r"star\.fits: is not in"):
        read("name,image\na,data/second.fits", tmp_path / "data/star.fits")
