"""What each archive's images hold. docs/cutouts.md has the same table in words."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from astropy.io.fits import Header

from sbilens.observations.exposures.headers import positive_number

EVERY_BIT = -1


@dataclass(frozen=True, kw_only=True)
class Product:
    """One archive's conventions, where they go beyond the usual words of `roles`.

    A file is this product if it has any of `cards` (keyword: pattern of its value), all the HDUs
    of `hdus`, or a name that starts with the pattern `file_name`.

    arrays: the role of an HDU, by its whole name.
    files: the role of a file, by words in its name.
    unshared: the pattern of the other parts of a name that differ among one object's files.
    bad_bits: the bits that spoil a pixel, given the mask's header.
    zero_point: the AB magnitude of a value of 1, for headers that state none in the usual ways.
    relative_weights: whether weights are only proportional to the inverse variance.
    """

    name: str
    cards: Mapping[str, str] = field(default_factory=dict)
    hdus: Collection[str] = ()
    file_name: str | None = None
    arrays: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    unshared: str | None = None
    bad_bits: Callable[[Header], int] | None = None
    zero_point: Callable[[Header], float | None] = lambda _: None
    relative_weights: bool = False

    def names(self, file_name: str) -> bool:
        return bool(self.file_name and re.match(self.file_name, file_name, re.IGNORECASE))


def _unused(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "other")


def _rubin_bad_bits(header: Header) -> int:
    """Not INTRP, which covers much of a deep coadd, nor the planes that only inform: DETECTED."""
    usual = {"BAD": 0, "SAT": 1, "CR": 3, "EDGE": 4, "NO_DATA": 8, "UNMASKEDNAN": None}
    stated = {key[3:]: value for key, value in header.items() if key.startswith("MP_")}
    bits = {(stated or usual).get(plane) for plane in usual}
    return sum(1 << bit for bit in bits if isinstance(bit, int))


def _pan_starrs_zero_point(header: Header) -> float | None:
    seconds = positive_number(header, "EXPTIME")
    return seconds and (positive_number(header, "FPA.ZP") or 25.0) + 2.5 * np.log10(seconds)


PRODUCTS = (
    Product(
        name="JWST",
        cards={"TELESCOP": "JWST"},
        hdus=("sci", "var_poisson"),
        arrays={"det_dist": "psf", **_unused("con area var_poisson var_rnoise var_flat")},
        bad_bits=lambda _: 1,  # DO_NOT_USE
        relative_weights=True,
    ),
    Product(
        name="HST",
        cards={"TELESCOP": "HST"},
        hdus=("sci", "wht", "ctx"),
        arrays=_unused("ctx samp time d2imarr wcsdvarr"),
        bad_bits=lambda _: EVERY_BIT & ~(16 | 64),  # the darks correct stable hot and warm pixels
        relative_weights=True,
    ),
    Product(
        name="Euclid",
        cards={"SOFTINST": "Euclid", "TELESCOP": "Euclid"},
        file_name="EUC_",
        files={"flag": "mask", "bgmod": "other"},
        unshared=r"BGSUB-|MOSAIC-|(?<=MOSAIC-)[A-Z]+-(?=[A-Z][-_])|-[0-9A-F]+_\d+T[\d.]+Z_[\d.]{5}",
        bad_bits=lambda _: 1,  # INVALID
    ),
    Product(
        name="Rubin and HSC",
        cards={"MP_BAD": "", "MP_DETECTED": ""},
        hdus=("image", "mask", "variance"),
        bad_bits=_rubin_bad_bits,
    ),
    Product(
        name="DES",
        cards={"DES_EXT": ""},
        hdus=("sci", "msk", "wgt"),
        arrays=_unused("wgt_me"),
        # STAR, SUSPECT, FIXED, NEAREDGE and TAPEBUMP only inform.
        bad_bits=lambda _: EVERY_BIT & ~(32 | 2048 | 4096 | 8192 | 16384),
    ),
    Product(
        name="Legacy Survey",
        cards={"SURVEY": "LegacySurvey|DECaLS", "BAND0": ""},
        file_name="legacysurvey-",
        arrays=_unused("maskbits"),  # the inverse variance is already zero on bad pixels
        files=_unused("maskbits model blobmodel chi2 depth galdepth nexp psfsize"),
        zero_point=lambda _: 22.5,
    ),
    Product(
        name="Pan-STARRS",
        cards={"FPA.ZP": "", "BSOFTEN": ""},
        file_name=r".*(\.stk\.[grizy]\.|skycell)",
        files={"wt": "variance", **_unused("exp expwt num")},
        bad_bits=lambda _: 8575,  # its MASK.VALUE, which leaves out the merely suspect
        zero_point=_pan_starrs_zero_point,
    ),
    Product(name="SDSS", cards={"NMGY": ""}, zero_point=lambda _: 22.5),
    Product(
        name="KiDS",
        file_name=r"KiDS_DR\d",
        files={"wei": "weight"},
        bad_bits=lambda _: 1 | 2 | 4 | 64,  # spikes, saturation and bad pixels, but not halos
        zero_point=lambda _: 0.0,
    ),
    Product(
        name="PyAutoLens",
        file_name="mask_extra_galaxies",
        arrays=_unused("over_sample_size_lp over_sample_size_pixelization"),
        files={"extra": "mask", "galaxies": "mask"},
        bad_bits=lambda _: EVERY_BIT,
    ),
)
UNKNOWN = Product(name="")
# HDUs keep their names when a cutout tool drops the cards that tell the archive.
ARRAY_ROLES = {name: role for product in PRODUCTS for name, role in product.arrays.items()}


def named_product(file_name: str) -> Product:
    return next((product for product in PRODUCTS if product.names(file_name)), UNKNOWN)


def recognise(file_name: str, header: Header, hdu_names: Collection[str]) -> Product:
    """The product that an HDU belongs to: by its header, else its file's HDUs, else the name."""
    for product in PRODUCTS:
        for key, pattern in product.cards.items():
            if key in header and re.match(pattern, str(header[key]), re.IGNORECASE):
                return product
    for product in PRODUCTS:
        if product.hdus and set(product.hdus) <= set(hdu_names):
            return product
    return named_product(file_name)
