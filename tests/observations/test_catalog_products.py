"""Imitations of each archive's table, and real ones, give total, dereddened AB magnitudes."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from sbilens.observations.galaxies.observing import Sample
from sbilens.observations.galaxies.reading import Catalog
from sbilens.observations.options import ReadOptions

COUNT = 40
TRUE = {band: np.linspace(18, 20.5, COUNT) + 0.3 * k for k, band in enumerate("irg")}
EBV = np.linspace(0.02, 0.1, COUNT)
DUST = {"g": 3.186 * EBV, "r": 2.140 * EBV, "i": 1.569 * EBV}
STAR = np.arange(COUNT) % 5 == 0
LOST = np.linspace(0.1, 0.6, COUNT)  # by a PSF or an aperture


def flux(magnitude, zero_point):
    return 10 ** (0.4 * (zero_point - magnitude))


def red(band):
    return TRUE[band] + DUST[band]


def psf(band):
    return red(band) + np.where(STAR, 0, LOST)


def error(band):
    return 0.2 * 10 ** (0.4 * (red(band) - 25))


def euclid(band):
    return flux(red(band) + LOST, 23.9)


NORTH = np.arange(COUNT) < 10
OFFSET = {"g": 0.05, "r": -0.08, "i": 0.11}
PRODUCTS = {
    "DC2": {
        "mag_{b}": psf,
        "mag_{b}_cModel": TRUE.get,
        "magerr_{b}_cModel": error,
        "extendedness": 1.0 * ~STAR,
    },
    "Rubin": {
        "{b}_psfFlux": lambda b: flux(psf(b), 31.4),
        "{b}_gaap1p0Flux": lambda b: flux(psf(b), 31.4),
        "{b}_cModelFlux": lambda b: flux(red(b), 31.4),
        "{b}_cModelFluxErr": lambda b: flux(25, 31.4) / 5.43 + 0 * EBV,
        "ebv": EBV,
        "refExtendedness": np.where(STAR, 0, np.where(NORTH, np.nan, 1)),
    },
    "HSC": {
        "{b}_cmodel_mag": red,
        "{b}_cmodel_magsigma": error,
        "a_{b}": DUST.get,
        "i_extendedness_value": 1.0 * ~(STAR & NORTH),
        "isprimary": ~STAR | NORTH,
    },
    "DES DR2": {
        "MAG_AUTO_{B}": red,
        "MAG_AUTO_{B}_DERED": TRUE.get,
        "MAGERR_AUTO_{B}": error,
        "EBV_SFD98": EBV,
        "EXTENDED_CLASS_COADD": np.where(STAR, 1, 3),
    },
    "DES Y6": {
        "BDF_MAG_{B}": red,
        "BDF_MAG_{B}_CORRECTED": TRUE.get,
        "BDF_MAG_ERR_{B}": error,
        "PSF_MAG_APER_8_{B}": psf,
        "EXT_MASH": np.where(STAR, 0, 4),
    },
    "Tractor": {
        "flux_{b}": lambda b: flux(red(b), 22.5),
        "flux_ivar_{b}": lambda b: (flux(25, 22.5) / 5.43) ** -2 + 0 * EBV,
        "mw_transmission_{b}": lambda b: flux(DUST[b], 0),
        "ebv": EBV,
        "type": np.where(STAR, "PSF ", "REX"),
    },
    "Data Lab": {"mag_{b}": red, "dered_mag_{b}": TRUE.get, "type": np.where(STAR, "DUP", "SER")},
    "VizieR PS1": {
        "{b}mag": lambda b: psf(b) - DUST[b],
        "{b}Kmag": TRUE.get,
        "e_{b}Kmag": error,
    },
    "MAST PS1": {"{b}PSFMag": psf, "{b}KronMag": red, "{b}KronMagErr": error, "E(B-V)": EBV},
    "SDSS": {
        "{b}": psf,
        "dered_{b}": lambda b: psf(b) - DUST[b],
        "cModelMag_{b}": red,
        "cModelMagErr_{b}": error,
        "type": np.where(STAR, 6, np.where(NORTH, np.nan, 3)),
    },
    "KiDS": {
        "MAG_GAAP_{b}": lambda b: TRUE[b] + LOST,
        "EXTINCTION_{b}": DUST.get,
        "MAG_AUTO": red("r"),
        "SG2DPHOT": np.where(STAR, 1, 0),
    },
    "KiDS DR3": {
        "MAG_GAAP_{B}": lambda b: red(b) + LOST - OFFSET[b],
        "MAG_AUTO_R": red("r") - OFFSET["r"],
        "ZPT_OFFSET_{B}": lambda b: OFFSET[b] + 0 * EBV,
        "EXT_SFD_{B}": DUST.get,
        "SG2DPHOT": np.where(STAR & NORTH, 2, 0),
        "IMAFLAGS_ISO_R": np.where(STAR & ~NORTH, 128 + 4, 4),
    },
    "KiDS DR5": {
        "MAG_GAAP_i2": TRUE["i"] + LOST + 0.1 * ~NORTH,
        "MAG_GAAP_i1": np.where(NORTH, 99, TRUE["i"] + LOST),
        **{f"MAG_GAAP_{band}": TRUE[band] + LOST for band in "gr"},
        "EXTINCTION_r": DUST["r"],
        "MAG_AUTO": red("r"),
        "SG2DPHOT": np.where(STAR, 4, 0),
    },
    "Euclid's stars": {
        "flux_{b}_ext_hsc_sersic": lambda b: flux(TRUE[b], 23.9),
        "flux_vis_psf": flux(np.where(STAR & NORTH, 16.5, 21), 23.9),
        "point_like_flag": np.where(np.arange(COUNT) == 10, 1, np.nan),
        "point_like_prob": np.where(STAR & ~NORTH, 0.99, 0.1),
    },
    "Euclid": {
        "flux_{b}_ext_decam_templfit": lambda b: np.where(NORTH, np.nan, euclid(b)),
        "flux_{b}_ext_hsc_templfit": lambda b: np.where(NORTH, euclid(b), np.nan),
        "flux_vis_to_{b}_ext_decam_templfit": lambda b: flux(LOST, 0),
        "flux_vis_to_{b}_ext_hsc_templfit": lambda b: flux(LOST, 0),
        "flux_detection_total": np.ones(COUNT),
        "gal_ebv": 0.86 * EBV,
        "point_like_prob": np.where(STAR, 0.99, 0.1),
    },
    "one total": {"{b}": lambda b: TRUE[b] + LOST, "MAG_AUTO_I": TRUE["i"], "is_star": STAR},
    "one extinction": {"{b}": red, "A_r": DUST["r"], "star": 1 * STAR},
    "an axis ratio": {"{b}": TRUE.get, "ar": LOST, "is_galaxy": ~STAR},
    "a join": {"obj.{b}_cModelMag": TRUE.get, "obj.refExtendedness": 1 * ~STAR, "ts_{b}": psf},
    "units": {"flux_{b} [microJy]": lambda b: flux(TRUE[b], 23.9), "CLASS_STAR": 0.99 * STAR},
    "both systems": {"{b}_vega": psf, "{b}_AB": TRUE.get, "class": np.where(STAR, "Star", "Gal")},
}


@pytest.fixture
def read(tmp_path):
    def read(contents, suffix="csv", title="", **options):
        table = Table({"ra": 150 + np.arange(COUNT) / 1000, "dec": np.full(COUNT, 2.001)})
        for name, values in contents.items():
            for band in "gri":
                table[name.format(b=band, B=band.upper())] = (
                    values(band) if callable(values) else values
                )
        table.write(path := tmp_path / f"catalog.{suffix}", overwrite=True)
        if title:
            path.write_text(title + path.read_text())
        return Catalog([path], ReadOptions(**options)).read()

    return read


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_each_product_gives_the_true_galaxies(read, product, suffix):
    galaxies = read(PRODUCTS[product], suffix)
    for band, true in TRUE.items():
        np.testing.assert_allclose(galaxies[band], true[~STAR], atol=1e-4)
    if any("err" in name.lower() or "ivar" in name or "e_{" in name for name in PRODUCTS[product]):
        assert Sample(galaxies, ReadOptions()).limits("i")["i"] == pytest.approx(
            25 - 0.13, abs=0.02
        )


def test_the_user_outranks_the_table_of_products(read):
    columns = {band: f"mag_{band}" for band in "gri"} | {"star": "none", "extinction": "none"}
    galaxies = read(PRODUCTS["DC2"] | {"ebv": EBV}, columns=columns)
    np.testing.assert_allclose(galaxies["g"], psf("g"), atol=1e-4)
    galaxies = read({"flux_{b}": lambda b: flux(TRUE[b], 27)}, zero_point=27)
    np.testing.assert_allclose(galaxies["g"], TRUE["g"], atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"{b} (Vega)": red}, {}, "Vega"),
        ({"{b}mag_vega": red}, {}, "Vega"),
        ({"{b}": red}, {"title": "# Magnitudes are on the Vega system\n"}, "Vega"),
        ({"flux_{b}": red}, {}, "--zero-point"),
        ({"{b}": red}, {"zero_point": 25}, "no effect"),
        ({"{b}_psfMag": psf}, {}, "no column holds total"),
        ({"F814W": TRUE["i"]}, {}, "--column i=NAME"),
    ],
)
def test_what_is_ambiguous_is_refused(read, columns, options, message):
    with pytest.raises(ValueError, match=message):
        read(columns, **options)


def test_real_tables_are_read_unedited(reference_data, caplog):
    def assert_read(name, band, wanted):
        galaxies = Catalog([folder / name], ReadOptions()).read()
        np.testing.assert_allclose(np.sort(galaxies[band]), np.sort(wanted), atol=1e-4)

    folder = reference_data / "catalogs"
    rows = Table.read(folder / (name := "tractor-3303p000.fits"))
    rows = rows[np.char.strip(rows["TYPE"].astype(str)) != "PSF"]
    assert_read(name, "r", 22.5 - 2.5 * np.log10(rows["FLUX_R"] / rows["MW_TRANSMISSION_R"]))
    rows = pd.read_csv(folder / (name := "test_DP0_catalog.csv")).query("obj_refExtendedness != 0")
    assert_read(name, "i", 31.4 - 2.5 * np.log10(rows["obj_i_cModelFlux"]))
    rows = pd.read_parquet(folder / (name := "rubin_dm_dc2_example.parquet"))
    assert_read(name, "i", 31.4 - 2.5 * np.log10(rows["i_gaap1p0Flux"]))
    assert "only aperture magnitudes" in caplog.text
