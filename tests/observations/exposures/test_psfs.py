import numpy as np
import pytest
from scipy.signal import fftconvolve

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.options import ReadOptions

SIDE = 61


def moffat(fwhm, side=25, x=0, y=0):
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    kernel = (1 + ((columns - x) ** 2 + (rows - y) ** 2) * 1.04 / fwhm**2) ** -3
    return kernel / kernel.sum()


@pytest.fixture
def lens(write_fits, world, read):
    """A galaxy and a ring seen through a FWHM of 3.5 pixels, and read with the given PSF."""
    radius = np.hypot(*(np.indices((SIDE, SIDE)) - SIDE // 2))
    sky = 3000 * np.exp(-radius / 1.5) + 300 * np.exp(-((radius - 12) ** 2))
    image = fftconvolve(sky, moffat(3.5), "same") + np.random.default_rng(0).normal(size=sky.shape)

    def lens(psf, **cards):
        write_fits("a_psf.fits", psf, cards)
        return read(write_fits("a.fits", image, world(SIDE)))[0]

    return lens


@pytest.mark.parametrize("cards", [{"OVERSAMP": 2}, {"PSF_SAMP": 0.5}])
@pytest.mark.parametrize("copied_wcs", [False, True])
def test_an_oversampled_psf_is_binned_as_its_header_says(lens, world, cards, copied_wcs):
    found = lens(moffat(7, 51), **cards, **(world(SIDE) if copied_wcs else {}))
    assert not found.flag and found.bands[0].fwhm == pytest.approx(0.1 * 3.5 * 1.36, rel=0.08)


def test_an_oversampled_psf_with_no_keyword_is_flagged(lens, tmp_path):
    found = lens(moffat(7, 51))
    assert found.bands and "OVERSAMP" in found.flag
    options = ReadOptions(zero_point=22.5)
    cutouts = read_cutouts([tmp_path], options, bands="g", num_pix=SIDE, pixel_scale=0.1)
    assert "OVERSAMP" in cutouts.flags[0]


def test_a_stacks_psf_is_judged_for_all_its_rows(lens, tmp_path):
    stack = tmp_path / "stack" / "a.npy"
    stack.parent.mkdir()
    np.save(stack, [lens(moffat(3.5)).bands[0].image] * 70)
    options = ReadOptions(zero_point=22.5, pixel_scale=0.1)
    for fwhm, flagged in ((3.5, 0), (7, 70)):
        np.save(stack.with_name("psf.npy"), moffat(fwhm, 51))
        cutouts = read_cutouts([stack], options, bands="g", num_pix=SIDE, pixel_scale=0.1)
        assert sum(map(bool, cutouts.flags)) == flagged


def test_a_peak_off_centre_is_moved_to_the_middle(lens):
    found = lens(moffat(3.5, x=5, y=-4))
    assert not found.flag
    psf, wanted = found.bands[0].psf, moffat(3.5)
    np.testing.assert_allclose(psf / psf.max(), wanted / wanted.max(), atol=0.005)


def test_a_blank_in_the_wings_is_zero(lens):
    psf = moffat(3.5)
    psf[0, 0] = np.nan
    np.testing.assert_allclose(lens(psf).bands[0].psf, np.nan_to_num(psf), atol=1e-6)


@pytest.mark.parametrize(
    ("psf", "cause"),
    [
        (np.where(moffat(3.5) == moffat(3.5).max(), np.nan, moffat(3.5)), "NaN in its core"),
        (np.fft.ifftshift(moffat(3.5)), "no single peak"),
        (moffat(3.5, x=11), "no single peak"),
    ],
)
def test_a_psf_that_cannot_be_mended_is_refused(lens, psf, cause):
    found = lens(psf)
    assert not found.bands and cause in found.flag
