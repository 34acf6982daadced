"""The PSFs of simulated cutouts: the true one, and the slightly wrong one that a user has."""

from dataclasses import dataclass

import numpy as np

from sbilens.images.lenses.simulation.priors import Dice
from sbilens.simulators.images.points import FINE, on_own_pixels, point_image
from sbilens.simulators.images.psf import ABERRATIONS, moffat, telescope

LARGEST_RADIUS, POINTS_RADIUS = 16, 24  # pixels: the wings of bright points show further out


@dataclass(frozen=True)
class Optics:
    """`fine` is the true PSF, with `sampling` values to a pixel."""

    fine: np.ndarray
    sampling: int
    given: np.ndarray

    @property
    def true(self) -> np.ndarray:
        kernel = on_own_pixels(self.fine, self.sampling)
        return kernel / kernel.sum()

    def points(self, places: np.ndarray, fluxes: np.ndarray, side: int) -> np.ndarray:
        """(side, side), of points at (K, 2) pixels from the middle."""
        steps = (np.arange(side) - (side - 1) / 2)[:, None]
        images = [point_image(self.fine, self.sampling, steps - y, steps - x) for x, y in places]
        return np.tensordot(fluxes * self.sampling**2, images, 1).astype(np.float32)


def draw_optics(fwhm: float, beta: float, dice: Dice, *, sharp: bool, points: bool) -> Optics:
    """For a FWHM in pixels. It is `sharp` in space, and is oversampled if there are `points`."""
    radius = int(min(8 * fwhm + 6, POINTS_RADIUS) if points else min(3 * fwhm + 4, LARGEST_RADIUS))
    given_fwhm = fwhm * dice("psf.sharp_fwhm_error" if sharp else "psf.fwhm_error")
    given_radius = int(radius * dice("psf.kept_radius"))
    if sharp and dice.chance(dice("psf.diffracted_share")):
        bends = dice.rng.normal(0, dice("psf.aberration"), ABERRATIONS)
        wrong = dice.rng.normal(bends, dice("psf.aberration_error"))
        given = on_own_pixels(telescope(FINE * given_fwhm, FINE * given_radius, wrong), FINE)
        return Optics(telescope(FINE * fwhm, FINE * radius, bends), FINE, given / given.sum())
    shape = dice.scatter(dice("psf.ellipticity_scatter"))
    given_shape = shape + dice.scatter(dice("psf.ellipticity_error_scatter"))
    given = moffat(given_fwhm, beta * dice("psf.beta_error"), given_radius, given_shape)
    sampling = FINE if points else 1
    return Optics(moffat(sampling * fwhm, beta, sampling * radius, shape), sampling, given)
