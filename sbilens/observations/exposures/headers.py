"""Scale and orientation, as a FITS header states them."""

import re
import warnings

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io.fits import Header
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from sbilens.simulators.sightlines.tangent import tangent_plane

SCALE_KEYS = (
    *("PIXSCALE", "PIXSCAL", "PIXSCAL1", "PIXSCAX"),
    *("PIXELSCL", "PIXSCL", "PIX_SCAL", "SECPIX"),
)
# These name tables in other HDUs, which cutouts lose. They move a pixel by a small part of itself.
LOOKUP_TABLE_CARD = re.compile(r"(CPDIS|CPERR|DP\d|D2IM|DET2IM|AXISCORR)")


def positive_number(header: Header, *keys: str) -> float | None:
    """The first of these cards that holds one."""
    for key in keys:
        value = header.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return float(value)
    return None


def celestial_wcs(header: Header) -> WCS | None:
    if "CTYPE1" not in header:
        return None
    if "TPD" not in (header.get("CPDIS1"), header.get("CPDIS2")):  # a polynomial, not a table
        header = Header([card for card in header.cards if not LOOKUP_TABLE_CARD.match(card[0])])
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
    """The 2 × 2 matrix from steps in (x, y) near `pixel` to arcsec east and north."""
    world = wcs.pixel_to_world(pixel[0] + np.array([0, 1, 0]), pixel[1] + np.array([0, 0, 1])).icrs
    ra, dec = world.ra.deg, world.dec.deg
    return np.array(tangent_plane(ra[1:], dec[1:], (ra[0], dec[0])))


def is_placeholder(position: tuple[float, float]) -> bool:
    """Whether it is too round to be real, as 150, 2 is in a WCS that only gives the rotation."""
    return bool(np.abs(np.round(position, 1) - position).max() < 5 / 3600)


def turned_axes(angle: float) -> np.ndarray:
    """For pixels of 1″ whose +y is `angle` degrees east of north, with east to the left."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return np.array([[-cos, sin], [sin, cos]])


def bare_matrix(header: Header) -> np.ndarray | None:
    """As `pixel_axes`, from a CD matrix that has lost the rest of its WCS."""
    cards = [[header.get(f"CD{i}_{j}", 0) for j in (1, 2)] for i in (1, 2)]
    axes = 3600 * np.array(cards, float)
    return axes if 0 < abs(np.linalg.det(axes)) < 100 else None


def stated_scale(header: Header) -> float | None:
    """Arcsec per pixel, from the WCS or a keyword."""
    if wcs := celestial_wcs(header):
        return 3600 * float(np.sqrt(np.prod(proj_plane_pixel_scales(wcs))))
    axes = bare_matrix(header)
    of_matrix = None if axes is None else float(np.sqrt(abs(np.linalg.det(axes))))
    return positive_number(header, *SCALE_KEYS) or of_matrix


def stated_axes(header: Header) -> np.ndarray | None:
    """As `pixel_axes` but to any scale, for a header with no whole WCS."""
    axes, angle = bare_matrix(header), header.get("ORIENTAT")
    return turned_axes(angle) if axes is None and isinstance(angle, int | float) else axes


def psf_sampling(header: Header, image_scale: float) -> float:
    """The number of a PSF's pixels across one of its image's.

    A scale equal to the image's may have come with a copy of its header, so a factor outranks it.
    """
    own_scale, step = stated_scale(header), positive_number(header, "PSF_SAMP")
    if own_scale and ("PIXELSCL" in header or abs(own_scale / image_scale - 1) > 0.01):
        return image_scale / own_scale
    return 1 / step if step else positive_number(header, "OVERSAMP") or 1.0
