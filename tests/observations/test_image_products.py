"""One sky, written as each archive writes it, must come back the same."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.wcs import WCS, DistortionLookupTable

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::astropy.io.fits.verify.VerifyWarning")

SIDE, SIGMA = 48, 0.01
RADIUS = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
SKY = np.exp(-(RADIUS**2) / 8) + np.random.default_rng(0).normal(0, SIGMA, RADIUS.shape)
ONE, ON_LENS, SPOILT = np.ones_like(SKY), RADIUS < 12, np.indices(SKY.shape)[0] == 5
WORLD = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 2.0}
WORLD |= {"CRPIX1": 24.5, "CRPIX2": 24.5, "CDELT1": -0.2 / 3600, "CDELT2": 0.2 / 3600}
HST = {"PHOTFLAM": 7.03e-20, "PHOTPLAM": 8045.0, "PHOTZPT": -21.1, "EXPTIME": 100.0}
ACS, PER_STERADIAN = 25.947, -6.10 - 2.5 * np.log10((0.2 / 206265) ** 2)


def per_nanomaggy(zero_point):
    return 10 ** (0.4 * (zero_point - 22.5))


def hdu(data, name="", **cards):
    return fits.ImageHDU(data, fits.Header(WORLD | cards), name)


def flags(informative, bad):
    return (informative * ON_LENS | bad * SPOILT).astype("i4")


def write(folder, files):
    for name, hdus in files.items():
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(folder / name)
    return folder


def read(path, bands=("g",), named=None, **options):
    options = ReadOptions(bands=named, **options)
    return read_cutouts([path], options, bands=bands, num_pix=SIDE, pixel_scale=0.2)


def hst_drizzled():
    image = hdu(SKY * per_nanomaggy(ACS), "SCI", BUNIT="ELECTRONS/S", **HST)
    seconds = hdu(10.0 * ~SPOILT, "WHT")  # as an inverse variance, only 1.3 times off in sigma
    return {"j_drc.fits": [image, seconds, hdu(ONE, "CTX")]}


def hst_exposure():
    unit, cards = 100 * per_nanomaggy(ACS), {"TELESCOP": "HST", "BUNIT": "ELECTRONS", **HST}
    arrays = {"SCI": SKY * unit, "ERR": SIGMA * unit * ONE, "DQ": flags(64, 4), "WCSDVARR": ONE[:9]}
    return {"j_flc.fits": [hdu(data, name, **cards) for name, data in arrays.items()]}


def jwst():
    unit = per_nanomaggy(PER_STERADIAN)
    arrays = {"SCI": SKY * unit, "ERR": SIGMA * unit * ONE, "CON": ONE[None], "WHT": ONE}
    arrays |= {"DQ": flags(4, 1), "VAR_POISSON": ONE, "VAR_RNOISE": ONE, "VAR_FLAT": ONE}
    return {"jw_i2d.fits": [hdu(data, name, BUNIT="MJy/sr") for name, data in arrays.items()]}


def euclid_tile():
    unit, tile = per_nanomaggy(30), "_TILE1020-{}_20241018T1644{}.012922Z_00.00.fits".format
    return {
        "EUC_MER_BGSUB-MOSAIC-DES-G" + tile("3EA2F5", 11): [hdu(SKY * unit, MAGZERO=30)],
        "EUC_MER_MOSAIC-DES-G-RMS" + tile("8BF2FC", 12): [hdu(SIGMA * unit * ONE)],
        "EUC_MER_MOSAIC-DES-G-FLAG" + tile("A61C42", 13): [hdu(flags(2**24, 1))],
        "EUC_MER_BGSUB-MOSAIC-VIS" + tile("D0DB63", 14): [hdu(SKY, MAGZERO=24.6)],
        "EUC_MER_BGMOD-VIS" + tile("B71936", 15): [hdu(ONE)],
    }


def rubin():
    unit = per_nanomaggy(31.4)
    arrays = {
        "IMAGE": SKY * unit,
        "MASK": flags(32 | 4, 256),
        "VARIANCE": (SIGMA * unit * ONE) ** 2,
    }
    return {"coadd.fits": [hdu(data, name, BUNIT="nJy") for name, data in arrays.items()]}


def rubin_dp2():
    unit = per_nanomaggy(31.4)
    planes = "NO_DATA INTERPOLATED COSMIC_RAY SATURATED DETECTION_EDGE CLIPPED REJECTED DETECTED"
    cards = {}
    for bit, name in enumerate([*planes.split(), "INEXACT_PSF"]):
        cards |= {f"MSKN{bit:04d}": name, f"MSKM{bit:04d}": 1 << bit}
    arrays = {"IMAGE": SKY * unit, "VARIANCE": (SIGMA * unit * ONE) ** 2}
    arrays |= {"MASK_FRACTIONS/REJECTED": ONE, "NOISE_REALIZATIONS/0": SKY[::-1] - SKY}
    hdus = [hdu(data, name, BUNIT="nJy") for name, data in arrays.items()]
    return {"deep_coadd.fits": [*hdus, hdu(flags(2 | 128 | 256, 4), "MASK", **cards)]}


def hsc():
    unit = per_nanomaggy(27)
    image = hdu(SKY * unit, EXTTYPE="IMAGE", FLUXMAG0=63095734448.0, FILTER="HSC-G")
    mask = hdu(flags(256, 4096), EXTTYPE="MASK", MP_BAD=0, MP_DETECTED=8, MP_NO_DATA=12)
    return {"cutout.fits": [image, mask, hdu((SIGMA * unit * ONE) ** 2, EXTTYPE="VARIANCE")]}


def des():
    unit = per_nanomaggy(30)
    arrays = {"SCI": SKY * unit, "MSK": flags(2048, 2), "WGT": (SIGMA * unit * ONE) ** -2}
    cards = {"MAGZERO": 30, "BUNIT": "electrons", "FILTER": "g DECam SDSS c0001 4720.0 1520.0"}
    return {"DESJ0330_g.fits": [hdu(data, name, **cards) for name, data in arrays.items()]}


def legacy_cube():
    cards, weights = {"BANDS": "rgz", "BAND0": "r", "BAND1": "g", "BAND2": "z"}, ~SPOILT / SIGMA**2
    image = hdu(np.stack([2 * SKY, SKY, 3 * SKY]), IMAGETYP="IMAGE", **cards)
    return {"cutout.fits": [image, hdu(np.stack([ONE, weights, ONE]), IMAGETYP="INVVAR", **cards)]}


def legacy_brick():
    arrays = {"image-g": SKY, "invvar-g": ~SPOILT / SIGMA**2, "model-g": ONE, "maskbits": ONE}
    return {f"legacysurvey-1498p017-{name}.fits": [hdu(data)] for name, data in arrays.items()}


def pan_starrs():
    def squeezed(data, softening, offset):
        data = 1.0857362 * np.arcsinh((data - offset) / (2 * softening))
        return [hdu(data, BSOFTEN=softening, BOFFSET=offset, EXPTIME=900.0)]

    unit, name = 900 * per_nanomaggy(25), "rings.v3.skycell.1784.059.stk.g.unconv"
    bits = flags(16384, 32)
    return {
        f"{name}.fits": squeezed(SKY * unit, 90.0, 2.0),
        f"{name}.wt.fits": squeezed((SIGMA * unit * ONE) ** 2, 500.0, 7000.0),
        f"{name}.mask.fits": [hdu(np.where(bits, bits, np.nan))],
        f"{name}.num.fits": [hdu(ONE)],
    }


def kids():
    unit = per_nanomaggy(0)
    arrays = {"sci": SKY * unit, "wei": (SIGMA * unit * ONE) ** -2, "msk": flags(16, 2)}
    return {f"KiDS_DR4.0_150.0_2.2_g_{name}.fits": [hdu(data)] for name, data in arrays.items()}


def autolens():
    left = np.indices(SKY.shape)[1] < 20
    arrays = {"MASK": 1.0 * (SPOILT & left), "DATA": SKY, "NOISE_MAP": SIGMA * ONE}
    arrays |= {"OVER_SAMPLE_SIZE_LP": 4 * ONE, "OVER_SAMPLE_SIZE_PIXELIZATION": 4 * ONE}
    header = fits.Header({"PIXSCAY": 0.2, "PIXSCAX": 0.2, "MAGZERO": 22.5})
    return {
        "dataset.fits": [fits.ImageHDU(data, header, name) for name, data in arrays.items()],
        "mask_extra_galaxies.fits": [fits.ImageHDU(1.0 * (SPOILT & ~left))],
    }


@pytest.mark.parametrize(
    "product",
    [
        *(hst_drizzled, hst_exposure, jwst, euclid_tile, rubin, rubin_dp2, hsc, des),
        *(legacy_cube, legacy_brick, pan_starrs, kids, autolens),
    ],
)
def test_flux_noise_and_mask(tmp_path, product):
    cutouts = read(write(tmp_path, product()))
    assert cutouts.flags == [""]
    np.testing.assert_array_equal(cutouts.mask[0, 0], SPOILT)
    np.testing.assert_allclose(cutouts.images[0, 0], SKY * ~SPOILT, rtol=3e-3, atol=1e-7)
    scaled = product is hst_drizzled
    np.testing.assert_allclose(cutouts.noise[0, 0][~SPOILT], SIGMA, rtol=0.15 if scaled else 3e-3)


@pytest.mark.parametrize(("start", "cell"), [((3130, 120), (0, 1)), ((3120, 140), (1, 0))])
def test_rubins_psf_is_that_of_the_lenss_cell(tmp_path, start, cell):
    y, x = np.indices((15, 15)) - 7
    widths = np.array([[0.6, 0.8], [1.0, 1.2]])[..., None, None]
    kernels = np.exp(-(x**2 + y**2) / 2 / widths**2)
    kernels[1, 1] = np.nan  # a cell with no data
    (hdus,) = rubin_dp2().values()
    hdus[0].header.update(CRVAL1A=start[0], CRVAL2A=start[1])
    cutouts = read(write(tmp_path, {"a.fits": [*hdus, fits.ImageHDU(kernels, name="PSF")]}))
    np.testing.assert_allclose(cutouts.psfs[0][0], kernels[cell] / kernels[cell].sum(), atol=1e-7)


def test_the_mask_option_outranks_the_bits(tmp_path):
    assert (read(write(tmp_path, rubin()), mask="bad").mask == ON_LENS | SPOILT).all()
    assert not read(tmp_path, mask="ignore").mask.any()


def test_a_users_mask_saved_with_an_archives_header_has_no_bits(tmp_path):
    cards = {"TELESCOP": "JWST", "MAGZERO": 22.5}
    files = {"a.fits": [hdu(SKY, "SCI", **cards)], "mask.fits": [hdu(flags(0, 2), "SCI", **cards)]}
    assert (read(write(tmp_path, files)).mask == SPOILT).all()


@pytest.mark.parametrize("kind", [StdDevUncertainty, VarianceUncertainty, InverseVariance])
def test_astropys_own_files(tmp_path, kind):
    sigma = StdDevUncertainty(SIGMA * ONE, unit="nmgy").represent_as(kind)
    ccd = CCDData(SKY, unit="nmgy", uncertainty=sigma, mask=SPOILT, wcs=WCS(WORLD))
    ccd.write(tmp_path / "a.fits")
    cutouts = read(tmp_path)
    np.testing.assert_allclose(cutouts.noise[0, 0], np.where(SPOILT, np.nan, SIGMA), rtol=1e-5)
    np.testing.assert_allclose(cutouts.images[0, 0], SKY * ~SPOILT, rtol=1e-5)


RATES = ["ELECTRONS/S", "electron / s", "electron s-1", "CPS", "e-/sec", "e-/s", "ct s**-1"]
RATES += ["Counts per Second", "DN/S", "adu.s-1", "electrons/sec/pixel", "e- s^-1"]


@pytest.mark.parametrize(
    ("cards", "zero_point"),
    [
        *(({"BUNIT": unit, **HST}, ACS) for unit in RATES),
        *(({"BUNIT": unit, **HST}, ACS + 5) for unit in ("ELECTRONS", "counts", "e-")),
        *(({"BUNIT": unit, "ZP": 30}, 22.5) for unit in ("nanomaggy", "NanoMaggies/pix", "nMgy")),
        *(({"BUNIT": unit, **HST}, 28.9) for unit in ("10.0*nanoJansky", "10 nJy", "1e-8 Jy")),
        *(({"BUNIT": unit}, 23.9) for unit in ("uJy", "microJy", "MICROJANSKY", "uJy/pixel")),
        *(({"BUNIT": unit}, PER_STERADIAN) for unit in ("MJy/sr", "MJY/SR", "MJy sr-1")),
        ({"BUNIT": "mJy"}, 16.4),
        ({"BUNIT": "nJy / arcsec2"}, 31.4 - 5 * np.log10(0.2)),
        ({"BUNIT": "7.03e-20 erg / (s cm2 Angstrom)", "PHOTPLAM": 8045.0}, ACS),
        ({"BUNIT": "Data Value", "PHOTZP": 30.0}, 30),
        ({"NMGY": 0.005}, 22.5),
        ({"MAGZPT": 24.5}, 24.5),
        ({"MAGZPT": 24.5, "BUNIT": "ADU/s", "EXPTIME": 100}, 24.5),
        ({"MAGZPT": 24.5, "BUNIT": "ADU", "EXPTIME": 100, "AIRMASS": 1.5, "EXTINCT": 0.2}, 29.4),
    ],
)
def test_zero_points(tmp_path, cards, zero_point):
    images = read(write(tmp_path, {"a.fits": [hdu(ONE, **cards)]})).images
    np.testing.assert_allclose(images, 1 / per_nanomaggy(zero_point), rtol=2e-3)


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ({"BUNIT": "flux units", **HST}, "BUNIT = 'flux units'"),
        (HST, "BUNIT = ''"),
        ({"BUNIT": "Jy/beam", "MAGZERO": 30}, "Jy/beam"),
        ({"MAGZERO": 30, "ZP": 27}, "MAGZERO = 30 and ZP = 27"),
        ({"MAGZPT": 24.5, "EXPTIME": 100}, "MAGZPT"),
        ({"MAGZPT": 24.5, "TELESCOP": "ESO-VISTA"}, "Vega"),
        ({"PHOTZP": 24.5, "PHOTSYS": "VEGA"}, "Vega"),
    ],
)
def test_a_doubtful_zero_point_is_named(tmp_path, cards, cause):
    with pytest.raises(ValueError, match=f"{cause}.*--zero-point"):
        read(write(tmp_path, {"a.fits": [hdu(ONE, **cards)]}))
    np.testing.assert_allclose(read(tmp_path, zero_point=25).images, 0.1, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "cards", "band"),
    [
        *(("a", {"FILTER": name}, name.lower()) for name in ("H", "V", "B", "Ks", "NB0921")),
        ("a", {"FILTER": "Cousins R"}, "cousins r"),
        ("a", {"FILTER": "HSC-I2"}, "i"),
        ("a", {"FILTER": "r'"}, "r"),
        ("a", {"FPA.FILTER": "z.00000"}, "z"),
        ("a", {"FILTER1": "CLEAR1L", "FILTER2": "F814W"}, "f814w"),
        ("a", {"FILTER": "F150W2", "PUPIL": "F162M"}, "f162m"),
        ("a_Ks", {}, "ks"),
        ("J1206_g_0.745", {"FILTER": "z"}, "z"),
    ],
)
def test_another_band_is_not_taken_for_the_models(tmp_path, name, cards, band):
    write(tmp_path, {f"{name}.fits": [hdu(SKY, MAGZERO=22.5, **cards)]})
    with pytest.raises(ValueError, match=f"has bands {band}, .*--bands g"):
        read(tmp_path)
    assert read(tmp_path, bands=[band.upper()]).flags == read(tmp_path, named="g").flags == [""]


def test_file_names_settle_a_header_copied_to_every_band(tmp_path):
    cards, files = {"MAGZERO": 22.5, "FILTER": "i"}, {}
    for factor, band in enumerate("gri", 1):
        files[f"a_{band}.fits"] = [hdu(factor * ONE, **cards)]
        files[f"a_{band}_rms.fits"] = [hdu(factor * ONE / 10, **cards)]
    cutouts = read(write(tmp_path, files), bands="ig")
    np.testing.assert_allclose(cutouts.images[0, :, 0, 0], [3, 1])
    np.testing.assert_allclose(cutouts.noise[0, :, 0, 0], [0.3, 0.1])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.fits": [hdu(SKY, "SCI"), hdu(SKY, "QUALITY"), hdu(SKY, "X")]}, "array QUALITY"),
        ({"a.fits": [hdu(SKY, "G_FLUX"), hdu(SKY, "G_LENSLIGHT")]}, "array G_LENSLIGHT"),
        ({"a.fits": [hdu(SKY), hdu(flags(0, 1)), hdu(ONE)]}, "nothing shows"),
        ({"a.fits": [hdu(np.stack([SKY, SKY, SKY**2]))]}, "nothing shows"),
        ({"a.fits": [hdu(SKY, "SCI", CRPIX2=y) for y in (1, 50, 99)]}, "nothing shows"),
        ({"a.fits": [hdu(SKY, FILTER="g")], "psf.fits": [hdu(ONE, FILTER="H")]}, "psf is for h"),
    ],
)
def test_an_ambiguous_array_is_named(tmp_path, files, cause):
    with pytest.raises(ValueError, match=f"{cause}.*--manifest"):
        read(write(tmp_path, files), bands="gri", zero_point=22.5)


@pytest.mark.parametrize("table", ["cpdis", "det2im"])
def test_a_header_that_names_a_lost_distortion_table(tmp_path, table):
    wcs = WCS(WORLD)
    for axis in "12":
        lookup = DistortionLookupTable(np.zeros((8, 8), "f4"), (0, 0), (0, 0), (8, 8))
        setattr(wcs, table + axis, lookup)
    fits.writeto(tmp_path / "a.fits", SKY, wcs.to_fits(relax=True)[0].header)
    np.testing.assert_allclose(read(tmp_path, zero_point=22.5).images[0, 0], SKY, rtol=1e-5)
