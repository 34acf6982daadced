"""Galaxies and sources of lenstronomy's profiles."""

from functools import cache

import numpy as np
from astropy.io import fits
from lenstronomy.LightModel.Profiles.interpolation import Interpol
from lenstronomy.LightModel.Profiles.sersic import SersicElliptic
from scipy import ndimage

from lens_checks.masses import CIRCLE, Profiles, at, shaped
from lens_checks.telescopes import ZERO_POINT, reference, scattered

CORE = 0.005  # arcsec, so that a ray through a cusp stands for its cell
_SERSIC = SersicElliptic(smoothing=CORE)


def flux_of(magnitude: float) -> float:
    return 10 ** (0.4 * (ZERO_POINT - magnitude))


def brightness(lights: Profiles, z: np.ndarray) -> np.ndarray:
    return np.sum(
        [
            (Interpol() if name == "INTERPOL" else _SERSIC).function(z.real, z.imag, **own)
            for name, own in lights
        ],
        axis=0,
    )


def scaled(lights: Profiles, factor: float) -> Profiles:
    return [(name, own | {"amp": own["amp"] * factor}) for name, own in lights]


def flux_and_radius(lights: Profiles, centre: complex) -> tuple[float, float]:
    """The whole flux, and the radius of the circle that holds half of it."""
    r = np.geomspace(1e-3, 20, 300)
    mean = brightness(lights, centre + r[:, None] * CIRCLE[::4]).mean(axis=1)
    rings = 2 * np.pi * mean * r * np.gradient(r)
    return rings.sum(), np.interp(0.5, (rings.cumsum() - rings / 2) / rings.sum(), r)


def sersic(
    flux: float, place: complex, radius: float, index: float, angle: float = 0, ratio: float = 1
) -> Profiles:
    form = at(place) | shaped(angle, ratio) | {"R_sersic": radius, "n_sersic": index}
    return [("SERSIC_ELLIPSE", form | {"amp": flux / _SERSIC.total_flux(1.0, **form)})]


def source(
    kind: str, place: complex, radius: float, index: float, rng: np.random.Generator
) -> Profiles:
    """A `smooth`, `clumpy` or `real` galaxy, of about unit flux."""
    angle = rng.uniform(0, 2 * np.pi)
    if kind == "real":
        stamp, half_light = _stamps()[rng.integers(len(_stamps()))]
        scale = radius / half_light
        smooth = ndimage.gaussian_filter(stamp, CORE / scale)  # or rays would miss its knots
        form = {"image": smooth, "scale": scale, "phi_G": angle, "amp": scale**-2}
        return [("INTERPOL", at(place) | form)]
    lights = sersic(1, place, radius, index, angle, rng.uniform(0.5, 0.9))
    for _ in range(rng.integers(3, 7) if kind == "clumpy" else 0):
        knot = place + scattered(0.9 * radius, rng)
        lights += sersic(rng.uniform(0.02, 0.12), knot, radius * rng.uniform(0.12, 0.33), 1)
    return lights


@cache
def _stamps() -> list[tuple[np.ndarray, float]]:
    """COSMOS galaxies of unit flux, centred and without their sky, and their half-light radii."""
    stamps = []
    with fits.open(reference("real_galaxies/real_galaxy_images_23.5_n1.fits")) as hdus:
        images = [hdu.data.astype(float) for hdu in hdus]
    for image in images:
        smooth = ndimage.gaussian_filter(image, 2)
        rim = np.r_[smooth[[0, -1]].ravel(), smooth[:, [0, -1]].ravel()]
        blobs, _ = ndimage.label(smooth > 2.5 * rim.std())
        galaxy = image.clip(0) * (blobs == blobs[len(blobs) // 2, blobs.shape[1] // 2])
        middle = (np.array(image.shape) - 1) / 2
        galaxy = ndimage.shift(galaxy, np.round(middle - ndimage.center_of_mass(galaxy)), order=0)
        distance = np.hypot(*(np.indices(image.shape) - middle[:, None, None])).ravel()
        order = distance.argsort()
        half = np.searchsorted(galaxy.ravel()[order].cumsum(), galaxy.sum() / 2)
        stamps.append((galaxy / galaxy.sum(), distance[order][half]))
    return stamps
