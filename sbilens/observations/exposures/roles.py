"""What a file or an HDU holds, by the words in its name."""

from collections.abc import Mapping, Sequence

from astropy.io.fits import Header

from sbilens.observations.filters import band_among, words_of
from sbilens.observations.image_products import ARRAY_ROLES

NOISE_ROLES = ("sigma", "variance", "weight")  # in order of preference


def _by_word(**words: str) -> dict[str, str]:
    return {word: role for role, listed in words.items() for word in listed.split()}


FILE_WORDS = _by_word(
    image="sci science image images img data drz drc map maps",
    sigma="noise noisemap rms sigma sig err error",
    variance="var variance",
    weight="wht wgt weight weights ivar invvar ivm",
    mask="mask masks msk dq",
    psf="psf psfs kernel",
    other="ctx con seg segm segmap segmentation",
)
# These may be part of an object's name, so they tell nothing about a file.
HDU_WORDS = FILE_WORDS | _by_word(
    image="flux bgsub primary compressed cutout coadd",
    sigma="errors std stddev stddevuncertainty",
    variance="varianceuncertainty",
    weight="inversevariance",
    mask="flag flags flg bpm",
    other="bkg background sky model residual exp exptime nexp",
)
CAMERA_WORDS = set(
    "band des decam hsc megacam cfis panstarrs ps1 sdss lsst nir nisp acs wfc3 nircam".split()  # noqa: SIM905
)
TYPE_KEYS = ("EXTTYPE", "IMAGETYP", "UTYPE", "DES_EXT")


def role_of(words: Sequence[str], roles: Mapping[str, str]) -> str:
    """The role of the first word that has one other than "image", as in `noise_map`."""
    return next((roles[word] for word in words if roles.get(word, "image") != "image"), "image")


def hdu_name(header: Header) -> str:
    """In lower case: its EXTNAME, unless only another card says what it holds."""
    name = str(header.get("EXTNAME", "")).strip().lower()
    name = name.partition("/")[0] if name.partition("/")[0] in (*ARRAY_ROLES, "psf") else name
    types = [str(header.get(key, "")).strip().lower() for key in TYPE_KEYS]
    if name in ARRAY_ROLES or role_of(words_of(name), HDU_WORDS) != "image":
        return name
    stated = next((each for each in types if each in HDU_WORDS or each in ARRAY_ROLES), None)
    return name if stated is None or (name and HDU_WORDS.get(stated) == "image") else stated


def hdu_role(name: str, own_bands: Sequence[str]) -> str:
    """As `role_of`, or "unknown" where some word of an image's name is not understood."""
    words = words_of(name)
    role = ARRAY_ROLES.get(name) or role_of(words, HDU_WORDS)
    understood = {*HDU_WORDS, *CAMERA_WORDS, band_among(words, own_bands)}
    if role == "image" and not all(word in understood or word.isdigit() for word in words):
        return "unknown"
    return role
