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

    arrays: the role of an HDU, by its name up to any slash.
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


def named_bits(header: Header) -> dict[str, int]:
    """The value of each plane of a mask, by Rubin's `MSKN` and `MSKM` cards, or its `MP_`."""
    new = {str(name): header.get(f"MSKM{key[4:]}") for key, name in header["MSKN*"].items()}
    old = {key[3:]: 1 << bit for key, bit in header["MP_*"].items() if isinstance(bit, int)}
    return {name: bit for name, bit in new.items() if isinstance(bit, int)} or old


def _rubin_bad_bits(header: Header) -> int:
    """Not INTRP, which covers much of a deep coadd, nor the planes that only inform: DETECTED."""
    bits = named_bits(header) or {"BAD": 1, "SAT": 2, "CR": 8, "EDGE": 16, "NO_DATA": 256}
    spoilt = "BAD|SAT(URATED)?|CR|COSMIC_RAY|(DETECTION_)?EDGE|NO_DATA|UNMASKED_?NAN"
    return sum({bit for name, bit in bits.items() if re.fullmatch(spoilt, name)})


def _pan_starrs_zero_point(header: Header) -> float | None:
    seconds = positive_number(header, "EXPTIME")
    return seconds and (positive_number(header, "FPA.ZP") or 25.0) + 2.5 * np.log10(seconds)


RUBIN = Product(
    name="Rubin and HSC",
    cards={"MP_BAD": "", "MP_DETECTED": "", "MSKN0001": ""},
    hdus=("image", "mask", "variance"),
    arrays=_unused("noise_realizations mask_fractions backgrounds"),
    bad_bits=_rubin_bad_bits,
)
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
    RUBIN,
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
