import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.native import find_objects, read_object
from sbilens.observations.options import ReadOptions

IMAGE = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)


def read(*paths, **options):
    entries = find_objects(paths, ReadOptions(**options))
    return [read_object(entry) for entry in pickle.loads(pickle.dumps(entries))]


def test_pixels_come_as_they_are_with_no_zero_point_or_band(write_fits):
    sigma = np.where(IMAGE > 2, 1e8, 2.0)
    write_fits("lens/noise_map.fits", sigma, PIXSCALE=0.06)
    [lens] = read(write_fits("lens/data.fits", IMAGE))
    [band] = lens.bands
    assert (lens.name, lens.flag, band.pixel_scale) == ("lens", "", 0.06)
    assert band.zero_point is band.psf is lens.position is None and lens.north_assumed
    np.testing.assert_array_equal(band.image, np.where(IMAGE > 2, 0, IMAGE))
    np.testing.assert_array_equal(band.noise, np.where(IMAGE > 2, np.nan, 2))
    assert (band.good == (IMAGE <= 2)).all() and band.origin.tolist() == [19.5, 14.5]


@pytest.mark.parametrize("parity", [1, -1])
def test_a_mosaic_is_cut_and_its_axes_point_east_and_north(write_fits, parity):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [40, 60], [150, 120]
    wcs.wcs.cd = np.array([[0.08 * parity, 0.06], [-0.06 * parity, 0.08]]) / 3600
    image = np.ones((300, 400))
    image[100, 200] = 9
    ra, dec = wcs.pixel_to_world_values(200, 100)
    center = f"{ra - 1 / 1800} {dec - 0.5 / 3600}"
    path = write_fits("a.fits", image, wcs.to_header())
    [band] = read_object(*find_objects([path], ReadOptions(center=center)), half_width=3).bands
    assert max(band.image.shape) <= 63
    star = np.argwhere(band.image == 9)[0, ::-1]
    np.testing.assert_allclose(band.matrix @ (star - band.origin), [-1, 0.5], atol=1e-3)


@pytest.mark.parametrize(("side", "peak"), [(15, 7), (16, 7), (16, 7.5), (16, 8)])
def test_any_psf_comes_centred_and_no_wider(write_fits, side, peak):
    def gaussian(offsets):
        kernel = np.exp(-(offsets[:, None] ** 2 + offsets**2) / 2 / 1.2**2)
        return kernel / kernel.sum()

    write_fits("psf.fits", 3 * gaussian(np.arange(side) - peak))
    psf = read(write_fits("a.fits", IMAGE, PIXSCALE=0.05))[0].bands[0].psf
    wanted = gaussian(np.arange(len(psf)) - len(psf) // 2)
    np.testing.assert_allclose(psf, wanted, atol=0.005 * wanted.max())


def test_stacks_and_unusable_objects(write_fits, tmp_path):
    np.save(tmp_path / "stack.npy", [IMAGE, np.nan * IMAGE, 2 * IMAGE])
    write_fits("broken.fits", IMAGE).write_text("not FITS")
    broken, first, blank, last = read(tmp_path, pixel_scale=0.1)
    assert not broken.bands and "broken.fits" in broken.flag
    assert not blank.bands and "masked" in blank.flag and last.name == "stack[2]"
    np.testing.assert_array_equal(last.bands[0].image, 2 * first.bands[0].image)
    assert "--pixel-scale" in read(tmp_path / "stack.npy")[0].flag


def test_a_band_that_misses_the_lens_is_left_out(write_fits, tmp_path):
    for band, factor in {"g": 1, "r": 0, "i": 2}.items():
        write_fits(f"a_{band}.fits", factor * IMAGE, PIXSCALE=0.2)
    assert [band.name for band in read(tmp_path)[0].bands] == ["g", "i"]
    assert [band.name for band in read(tmp_path, bands="i")[0].bands] == ["i"]


@pytest.mark.parametrize(
    ("folder", "count", "bands", "scale"),
    [
        *(("cfht", 1, 5, None), ("des_cluster", 1, 4, None), ("des_galaxies", 10, 3, None)),
        *(("dinos", 19, 1, None), ("euclid", 2, 8, None), ("jwst", 1, 1, None)),
        *(("quasars", 2, 1, 0.08), ("slacs", 18, 1, 0.05), ("slacs_hard", 13, 1, 0.05)),
    ],
)
def test_real_lenses_are_read_unedited(reference_data, folder, count, bands, scale):
    lenses = read(reference_data / "lenses" / folder, pixel_scale=scale)
    assert [len(lens.bands) for lens in lenses] == [bands] * count
    for band in (band for lens in lenses for band in lens.bands):
        assert band.psf.sum() == pytest.approx(1, abs=1e-5) and band.good.mean() > 0.75
        assert (band.noise is None) == (folder == "des_galaxies")


def test_euclids_bands_are_found_in_either_order(reference_data):
    folder = reference_data / "lenses/euclid"
    cutouts = read_cutouts(
        [folder], ReadOptions(), bands=["VIS", "H"], num_pix=100, pixel_scale=0.1
    )
    for row, path in enumerate(sorted(folder.glob("*.fits"))):
        with fits.open(path) as hdus:
            first = {hdu.name.rpartition("_")[0]: hdu for hdu in hdus[1::3]}
            for band, name in enumerate(["VIS", "NIR_H"]):
                flux = first[name].data.sum() * 10 ** (9 - 0.4 * first[name].header["MAGZERO"])
                assert cutouts.images[row, band].sum() == pytest.approx(flux, rel=0.02)
