"""Scale, orientation and zero point, as a FITS header states them."""

import warnings

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io.fits import Header
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from sbilens.observations.sky import tangent_plane

NANOMAGGY_ZERO_POINT = 22.5
SCALE_KEYS = ("PIXSCALE", "PIXSCAL", "PIXSCAL1", "PIXELSCL", "PIXSCL", "PIX_SCAL", "SECPIX")
# Not HST's PHOTZPT or CFHT's PHOT_C: neither is the zero point of the pixels.
ZERO_POINT_KEYS = (
    *("MAGZERO", "MAGZP", "MAGZPT", "MAG_ZP", "PHOTZP", "ABMAGZP", "ZP_AB", "ZPAB"),
    *("ZEROPT", "ZEROPNT", "ZEROPOINT", "ZPT", "ZP"),
)


def _number(header: Header, *keys: str) -> float | None:
    for key in keys:
        value = header.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return float(value)
    return None


def celestial_wcs(header: Header) -> WCS | None:
    if "CTYPE1" not in header:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        wcs = WCS(header, naxis=2)
        # Without CD or CDELT a WCS defaults to degree-wide pixels.
        return wcs if wcs.has_celestial and proj_plane_pixel_scales(wcs).max() < 0.1 else None


def position_at(wcs: WCS, pixel: np.ndarray) -> tuple[float, float]:
    """ICRS degrees of a zero-based (x, y)."""
    position = wcs.pixel_to_world(*pixel).icrs
    return position.ra.deg, position.dec.deg


def pixel_at(wcs: WCS, position: tuple[float, float]) -> np.ndarray:
    return np.array(wcs.world_to_pixel(SkyCoord(*position, unit="deg")), dtype=float)


def pixel_axes(wcs: WCS, pixel: np.ndarray) -> np.ndarray:
    """The 2 × 2 matrix from steps in (x, y) near `pixel` to arcsec west and north."""
    world = wcs.pixel_to_world(pixel[0] + np.array([0, 1, 0]), pixel[1] + np.array([0, 0, 1])).icrs
    ra, dec = world.ra.deg, world.dec.deg
    east, north = tangent_plane(ra[1:], dec[1:], (ra[0], dec[0]))
    return np.array([-east, north])


def stated_scale(header: Header) -> float | None:
    """Arcsec per pixel, from the WCS or a keyword."""
    if wcs := celestial_wcs(header):
        return 3600 * float(np.sqrt(np.prod(proj_plane_pixel_scales(wcs))))
    return _number(header, *SCALE_KEYS)


def stated_zero_point(header: Header, pixel_scale: float) -> float | None:
    """The AB magnitude of a pixel value of 1. A physical unit outranks a keyword left over."""
    unit_name = str(header.get("BUNIT", "")).strip()
    if unit_name.lower().startswith(("nanomagg", "nmgy")):
        return NANOMAGGY_ZERO_POINT
    if "Jy" in unit_name:
        unit = u.Unit(unit_name, parse_strict="silent")
        for pixel in (1, u.pix, (pixel_scale * u.arcsec) ** 2):
            if isinstance(unit, u.UnitBase) and (flux := 1 * unit * pixel).unit.is_equivalent(u.Jy):
                return float(flux.to_value(u.ABmag))
    if zero_point := _number(header, *ZERO_POINT_KEYS):
        return zero_point
    if flux_of_zero := _number(header, "FLUXMAG0"):
        return 2.5 * np.log10(flux_of_zero)
    flam, pivot = _number(header, "PHOTFLAM"), _number(header, "PHOTPLAM")
    # HST's calibration is for a count rate.
    seconds = 1.0 if "/s" in unit_name.lower() else unit_name and _number(header, "EXPTIME")
    if flam and pivot and seconds:
        return -2.5 * np.log10(flam / seconds) - 5 * np.log10(pivot) - 2.408
    return None
