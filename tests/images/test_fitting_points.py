"""The fit of lensed points, on images and Fermat potentials from lenstronomy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from lenstronomy.LightModel.light_model import LightModel
from scipy.signal import fftconvolve

from sbilens.images.fitting.fit import fit_lens
from sbilens.images.fitting.measures import restored
from sbilens.images.fitting.stamps import cut_stamp
from sbilens.images.lenses.flags import MISSING_IMAGE, TWO_STARS, fit_flags
from sbilens.observations.exposures.band import Band
from sbilens.observations.exposures.psfs import fine_kernel

LENS = LensModel(["EPL", "SHEAR"])
SHAPE = {"e1": 0.12, "e2": -0.06, "center_x": 0.05, "center_y": -0.03}
MASS = [{"theta_E": 1.2, "gamma": 2.2, **SHAPE}, {"gamma1": -0.04, "gamma2": 0.02}]
QUAD, DOUBLE = (0.12, 0.03), (0.45, 0.15)
PIXEL, SIDE, FINE = 0.08, 64, 5
MICROLENSING = np.array([1.3, 0.8, 0.6, 1.1])


def moffat(x, y, fwhm):
    return (1 + 1.04 * (x**2 + y**2) / fwhm**2) ** -3


def grid(side, step):
    return np.meshgrid(*[(np.arange(side) - (side - 1) / 2) * step] * 2)


def binned(image):
    return image.reshape(len(image) // FINE, FINE, -1, FINE).mean(axis=(1, 3))


def star(fwhm):
    image = binned(moffat(*grid(31 * FINE, PIXEL / FINE), fwhm))
    return image / image.sum()


@cache
def truth(source):
    """Places, magnifications and Fermat potentials, in order of arrival."""
    x, y = LensEquationSolver(LENS).image_position_from_source(*source, MASS)
    return x, y, LENS.magnification(x, y, MASS), LENS.fermat_potential(x, y, MASS, *source)


def observe(source, *, host=100, galaxy=10, dark=None):
    """Its PSF is given 8% too wide."""
    x, y = grid(SIDE * FINE, PIXEL / FINE)
    sersic = LightModel(["SERSIC_ELLIPSE"]).surface_brightness
    behind = {"amp": host, "R_sersic": 0.25, "n_sersic": 1.5, "e1": 0.1, "e2": 0.1}
    behind |= {"center_x": source[0], "center_y": source[1]}
    light = sersic(*LENS.ray_shooting(x.ravel(), y.ravel(), MASS), [behind])
    light += sersic(x.ravel(), y.ravel(), [{"amp": galaxy, "R_sersic": 1, "n_sersic": 4, **SHAPE}])
    kernel = moffat(*grid(31 * FINE, PIXEL / FINE), 0.17)
    light = fftconvolve(light.reshape(x.shape), kernel / kernel.sum(), "same")
    *places, magnification, _ = truth(source)
    fluxes = 1e4 * np.abs(magnification) * MICROLENSING[: len(magnification)]
    for number, (x0, y0, flux) in enumerate(zip(*places, fluxes, strict=True)):
        light += (number != dark) * flux * FINE**2 / kernel.sum() * moffat(x - x0, y - y0, 0.17)
    noise = np.sqrt(1 + binned(light) / 30)
    image = np.random.default_rng(0).normal(binned(light), noise)
    return Band(image, noise, star(0.184), PIXEL), fluxes


@cache
def fitted(source, **given):
    return fit_lens([observe(source, **given)[0]], points=True)


@pytest.mark.parametrize("source", [QUAD, DOUBLE])
def test_images_and_their_potentials_are_recovered_under_a_wrong_psf(source):
    fit, (x, y, magnification, fermat) = fitted(source), truth(source)
    images = fit.images
    assert np.hypot(images.x - x, images.y - y).max() < 0.004
    gains = images.fluxes[0] / observe(source)[1]  # their level goes with the PSF's faint wings
    assert np.ptp(gains) < 0.06 and gains.mean() == pytest.approx(1, abs=0.12)
    assert images.magnification == pytest.approx(magnification, rel=0.25)
    assert fit.named["gamma"] == pytest.approx(2.2, abs=0.07)
    assert images.fermat == pytest.approx(fermat - fermat[0], rel=0.08)
    assert fit_flags(fit) == []
    psf = fit.bands[0].point_psf
    assert psf.max() == pytest.approx(star(0.17).max(), rel=0.05) != star(0.184).max()


def test_with_no_host_the_slope_is_the_priors_and_the_potentials_follow_it():
    fit, (*_, fermat) = fitted(QUAD, host=0), truth(QUAD)
    assert fit.mass_error[7] > 0.13 and "source_flux" not in fit.measures
    at_true_slope = restored("fermat", fit.measures["fermat"].values, np.array(2.2))
    assert at_true_slope == pytest.approx(fermat[1:] - fermat[0], rel=0.1)


def test_a_quad_needs_neither_galaxy_nor_host_but_a_pair_may_be_stars():
    quad, pair = (fitted(source, host=0, galaxy=0) for source in (QUAD, DOUBLE))
    assert quad.named["theta_E"] == pytest.approx(1.2, rel=0.03) and fit_flags(quad) == []
    assert TWO_STARS in fit_flags(pair)


def test_an_image_that_is_not_there_is_flagged():
    assert MISSING_IMAGE in fit_flags(fitted(QUAD, dark=2))


def test_an_oversampled_psf_draws_points_between_pixels_exactly():
    """The PSF is narrower than a pixel, so its own pixels cannot be interpolated."""
    fwhm, place = 0.07, np.array([0.013, -0.009])
    x, y = grid(SIDE * FINE, PIXEL / FINE)
    exact = binned(moffat(x - place[0], y - place[1], fwhm))
    coarse = Band(np.ones((SIDE, SIDE)), np.ones((SIDE, SIDE)), star(fwhm), PIXEL)
    saved = moffat(*grid(61, PIXEL / 4), fwhm)[None]
    errors = []
    for band in (coarse, replace(coarse, fine_psf=fine_kernel(saved, 4))):
        drawn = cut_stamp(band, np.zeros(2), 4, SIDE).point(place).reshape(SIDE, SIDE)
        errors.append(
            np.abs(drawn / drawn.sum() - exact / exact.sum()).max() * exact.sum() / exact.max()
        )
    assert errors[1] < 0.03 < 0.1 < errors[0]
