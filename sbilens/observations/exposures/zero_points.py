"""The AB magnitude of a pixel value of 1, as a FITS header states it."""

import re
import warnings

import astropy.units as u
import numpy as np
from astropy.io.fits import Header

from sbilens.observations.exposures.headers import positive_number
from sbilens.observations.image_products import Product

NANOMAGGY = 22.5
# Not HST's PHOTZPT or CFHT's PHOT_C: neither is the zero point of the pixels.
ZERO_POINT_KEYS = (
    *("MAGZERO", "MAGZP", "MAG_ZP", "PHOTZP", "ABMAGZP", "ZP_AB", "ZPAB"),
    *("ZEROPT", "ZEROPNT", "ZEROPOINT", "ZPT", "ZP"),
)
AGREEMENT = 0.1  # mag
# Archives' spellings of units that astropy knows by another, as patterns of whole words.
SPELLINGS = {
    r"electrons?|e-|e|counts?|cts|adus?|dns?": "ct",
    r"cps|eps": "ct/s",
    r"s|secs?|seconds?": "s",
    r"per": "/",
    r"pixels?|pix|px": "pix",
    r"nano-?magg(y|ies|ys)|nmgy": "nanomaggy",
    r"magg(y|ies)": "maggy",
    r"nano-?j(y|anskys?)|njy": "nJy",
    r"(micro|mu|u)-?j(y|anskys?)": "uJy",
    r"jy|janskys?": "Jy",
    r"mjy\s*/\s*(sr|steradian)": "MJy/sr",
}


class NoZeroPoint(ValueError):
    """The message completes "The header ..."."""


def pixel_unit(text: str) -> u.UnitBase | None:
    """A BUNIT as a unit, or None if it is not one."""
    for pattern, name in SPELLINGS.items():
        text = re.sub(rf"(?<![a-z\d])({pattern})(?![a-z])", name, text, flags=re.IGNORECASE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", u.UnitsWarning)
        unit = u.Unit(text, parse_strict="silent")
    return unit if isinstance(unit, u.UnitBase) and type(unit) is not u.UnrecognizedUnit else None


def stated_zero_point(header: Header, product: Product, pixel_scale: float) -> float:
    """A physical unit outranks a keyword, which may be left over from before the calibration."""
    text = str(header.get("BUNIT") or "").strip()
    unit = pixel_unit(text)
    if unit is not None and (physical := _of_unit(unit, header, pixel_scale)) is not None:
        return physical
    if re.search("jy|jansky|erg|magg", text, re.IGNORECASE):
        raise NoZeroPoint(f"has BUNIT = {text!r}, which gives no flux per pixel")
    if stated := {key: zp for key in ZERO_POINT_KEYS if (zp := positive_number(header, key))}:
        if np.ptp(list(stated.values())) > AGREEMENT:
            listed = " and ".join(f"{key} = {value:g}" for key, value in stated.items())
            raise NoZeroPoint(f"has {listed}, which disagree")
        return _if_ab(header, next(iter(stated)))
    if flux_of_zero := positive_number(header, "FLUXMAG0"):
        return 2.5 * np.log10(flux_of_zero)
    if positive_number(header, "MAGZPT"):  # CASU's, for a rate at the zenith
        airmass = positive_number(header, "AIRMASS", "AMSTART", "ESO TEL AIRM START") or 1
        dimming = (positive_number(header, "EXTINCT") or 0) * (airmass - 1)
        seconds = _seconds(header, unit, text, "MAGZPT") if "EXPTIME" in header else 1
        return _if_ab(header, "MAGZPT") + 2.5 * np.log10(seconds) - dimming
    flam, pivot = positive_number(header, "PHOTFLAM"), positive_number(header, "PHOTPLAM")
    if flam and pivot:  # HST's, for a rate
        seconds = _seconds(header, unit, text, "PHOTFLAM")
        return -2.5 * np.log10(flam / seconds) - 5 * np.log10(pivot) - 2.408
    if (known := product.zero_point(header)) is not None:
        return known
    raise NoZeroPoint("states no zero point")


def _of_unit(unit: u.UnitBase, header: Header, pixel_scale: float) -> float | None:
    equivalencies = u.zero_point_flux((0 * u.ABmag).to(u.Jy))
    if pivot := positive_number(header, "PHOTPLAM"):
        equivalencies += u.spectral_density(pivot * u.AA)
    for pixel in (1, u.pix, (pixel_scale * u.arcsec) ** 2):
        flux = 1 * unit * pixel
        if flux.unit.is_equivalent(u.Jy, equivalencies):
            return round(float(flux.to(u.Jy, equivalencies).to_value(u.ABmag)), 9)
    return None


def _seconds(header: Header, unit: u.UnitBase | None, text: str, key: str) -> float:
    """What divides the pixels into the count rate that `key` calibrates."""
    if unit in (u.ct / u.s, u.ct / u.s / u.pix):
        return 1.0
    seconds = positive_number(header, "EXPTIME")
    if seconds and (unit in (u.ct, u.ct / u.pix) or seconds == 1):
        return seconds
    raise NoZeroPoint(
        f"has {key}, which is for counts per second, and BUNIT = {text!r} with EXPTIME = "
        f"{seconds} does not say how its pixels relate to those"
    )


def _if_ab(header: Header, key: str) -> float:
    system = " ".join([header.comments[key], str(header.get("PHOTSYS")), str(header.get("MAGSYS"))])
    infrared_casu = key == "MAGZPT" and re.search("VISTA|UKIRT", str(header.get("TELESCOP")))
    if "vega" in system.lower() or infrared_casu:
        raise NoZeroPoint(f"has {key} in Vega magnitudes")
    return float(header[key])
