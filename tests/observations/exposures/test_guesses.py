"""What a file does not say is refused, or marked as assumed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import sbilens
from sbilens.images.fitting.bands import wavelength
from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.exposures.repeats import repeat_flags
from sbilens.observations.options import ReadOptions

IMAGES = np.random.default_rng(0).normal(size=(6, 21, 21)).astype(np.float32)


def repeats(lenses):
    return repeat_flags([lens.name for lens in lenses], np.array([lens.place for lens in lenses]))


@pytest.fixture
def mosaic(write_fits, world, tmp_path, read):
    """A reader of manifests, whose {0} and {1} are the positions of stars of 100 and 200."""
    image = np.random.default_rng(0).normal(size=(401, 401))
    image[200, 200], image[60, 90] = 100, 200
    write_fits("mosaic.fits", image, world(401))
    stars = WCS(world(401)).pixel_to_world([200, 90], [200, 60])

    def mosaic(text, style="decimal"):
        places = [place.replace(" ", ",") for place in stars.to_string(style, precision=7)]
        (tmp_path / "lenses.csv").write_text(text.format(*places))
        return read(manifest=tmp_path / "lenses.csv")

    return mosaic


def star(lens):
    return lens.bands[0].image[*lens.bands[0].origin.round().astype(int)[::-1]]


@pytest.mark.parametrize("style", ["decimal", "hmsdms"])
@pytest.mark.parametrize("columns", ["ra,dec", "RAJ2000,DEJ2000"])
def test_a_mosaic_is_cut_at_each_position_even_with_no_names(mosaic, columns, style):
    lenses = mosaic(f"image,{columns}\nmosaic.fits,{{0}}\nmosaic.fits,{{1}}", style)
    assert list(map(star, lenses)) == [100, 200] and repeats(lenses) == ["", ""]
    assert lenses[0].name == "mosaic_33.54670000-4.08410000"


def test_a_missing_position_is_not_the_middle_of_the_mosaic(mosaic):
    placed, blank = mosaic("name,image,ra,dec\na,mosaic.fits,{1}\nb,mosaic.fits,,")
    assert star(placed) == 200 and not blank.bands and "is blank" in blank.flag
    with pytest.raises(ValueError, match="no position, while lon, lat are not used"):
        mosaic("name,image,lon,lat\na,mosaic.fits,{0}\nb,mosaic.fits,{1}")


def test_objects_at_one_position_are_flagged_after_the_first(mosaic, tmp_path):
    rows = [f"{name},mosaic.fits,{{{index}}}" for name, index in zip("abcd", "1011", strict=True)]
    flags = repeats(mosaic("\n".join(["name,image,ra,dec", *rows])))
    assert flags == ["", "", *["repeat: it is at the position of a"] * 2]
    options = ReadOptions(manifest=tmp_path / "lenses.csv", zero_point=22.5)
    assert read_cutouts([], options, bands="g", num_pix=9, pixel_scale=0.1).flags == flags


@pytest.mark.parametrize(("position", "flagged"), [((33.54, -4.08), "bc"), ((150, 2), "c")])
def test_a_placeholder_position_needs_the_same_pixels(
    write_fits, world, read, tmp_path, position, flagged
):
    for name, image in zip("abc", IMAGES[[0, 1, 0]], strict=True):
        write_fits(f"{name}.fits", image, world(21, position))
    assert list(map(bool, repeats(read(tmp_path)))) == [name in flagged for name in "abc"]


def test_planes_are_bands_only_if_something_shows_it(write_fits, world, read, tmp_path):
    cube = write_fits("cube.fits", IMAGES, world(21))
    assert "nothing shows that its 6 planes are bands" in read(cube)[0].flag
    [named] = read(cube, bands="u,g,r,i,z,y")
    assert len(named.bands) == 6 and not named.bands_assumed
    for name, position in {"real": (33.54, -4.08), "made_up": (150, 2)}.items():
        hdus = [fits.ImageHDU(image, fits.Header(world(21, position))) for image in IMAGES]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / f"{name}.fits")
    made_up, real = read(tmp_path / "made_up.fits", tmp_path / "real.fits")
    assert not made_up.bands and len(real.bands) == 6 and real.bands_assumed


def test_roman_numerals_are_not_taken_for_bands(write_fits, read, tmp_path):
    write_fits("group_I.fits", IMAGES[0], PIXSCALE=0.1)
    write_fits("group_V.fits", IMAGES[1], PIXSCALE=0.1)
    assert "may be bands, or may number objects" in read(tmp_path)[0].flag
    assert [band.name for band in read(tmp_path, bands="V,I")[0].bands] == ["v", "i"]
    write_fits("group_II.fits", IMAGES[2], PIXSCALE=0.1)
    assert [(lens.name, len(lens.bands)) for lens in read(tmp_path)] == [
        (f"group_{numeral}", 1) for numeral in ("I", "II", "V")
    ]


@pytest.mark.parametrize("mirrored", [False, True])
def test_every_statement_of_the_orientation_agrees_with_the_wcs(write_fits, world, read, mirrored):
    whole = world(21, angle=40, mirrored=mirrored)
    cases = [
        (whole, {}),
        ({key: value for key, value in whole.items() if key.startswith("CD")}, {}),
        (world(21, mirrored=mirrored), {"orientation": 40}),
        *([] if mirrored else [({"ORIENTAT": 40.0, "PIXSCALE": 0.1}, {})]),
    ]
    wanted = WCS(whole).pixel_scale_matrix * [[-3600], [3600]]
    for index, (cards, options) in enumerate(cases):
        [lens] = read(write_fits(f"{index}.fits", IMAGES[0], cards), **options)
        np.testing.assert_allclose(lens.bands[0].matrix, wanted, atol=1e-6)
        assert not lens.north_assumed
    assert read(write_fits("bare.fits", IMAGES[0], PIXSCALE=0.1, CD1_1=1, CD2_2=1))[0].north_assumed


@pytest.mark.parametrize("saved", [np.uint8, np.float64, lambda levels: np.float32(levels / 255)])
def test_a_stretched_picture_is_refused(write_fits, read, saved):
    stretched = np.arcsinh(IMAGES[0])
    levels = np.round(255 * (stretched - stretched.min()) / np.ptp(stretched))
    assert "8-bit" in read(write_fits("a.fits", saved(levels), PIXSCALE=0.1))[0].flag
    assert not read(write_fits("b.fits", IMAGES[0] / IMAGES[0].max(), PIXSCALE=0.1))[0].flag


def test_filters_run_from_blue_to_red():
    names = "f275w f300x f336w f467m f606w f814w f090w f160w f277w f300m f322w2 f430m f460m f480m"
    waves = [wavelength(name) for name in [*names.split(), "f560w", "f770w", "f1000w"]]
    assert waves == sorted(waves)


def test_an_own_models_table_says_where_north_was_assumed(write_fits, world, tmp_path):
    write_fits("in/psf.fits", np.outer([1, 4, 1], [1, 4, 1]))
    for name, cards in {"bare": {}, "placed": world(21)}.items():
        write_fits(f"in/{name}_rms.fits", np.ones((21, 21)))
        write_fits(f"in/{name}.fits", IMAGES[0], cards)
    model = Path(__file__).parents[2] / "format_2" / "images_model"
    options = ReadOptions(pixel_scale=0.6, zero_point=22.5, fit=False)
    sbilens.infer(model, tmp_path / "in", tmp_path / "out.h5", options=options, draws=100)
    assert pd.read_csv(tmp_path / "out.csv")["north_assumed"].tolist() == [1, 0]
