"""The image finder against lenstronomy, closed forms and the theorems that count images."""

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy.optimize import brentq, minimize_scalar

from sbilens.simulators.lensing.images import find_images
from sbilens.simulators.lensing.mass import (
    Convergence,
    Isothermal,
    Mass,
    Multipole,
    PowerLaw,
    Shear,
)


def random_mass(rng, slope, *extras):
    e, center, shear = rng.normal(0, [[0.1], [0.3], [0.04]], (3, 2))
    return Mass((PowerLaw(rng.uniform(0.6, 2), slope, *e, *center), Shear(*shear), *extras))


def critical_point(mass, angle, stretch=1.0):
    """On the tangential critical curve at this angle about the lens, then moved outwards."""
    main = mass.components[0]

    def place(r):
        return np.array([main.center_x + r * np.cos(angle), main.center_y + r * np.sin(angle)])

    def tangential(r):
        return np.linalg.eigvalsh(np.eye(2) - mass.hessian(*place(r)))[0]

    return place(stretch * brentq(tangential, 0.3 * main.theta_E, 3 * main.theta_E, xtol=1e-13))


def cusp_angle(mass):
    """Where the caustic reaches furthest along x, which can only be at a cusp."""

    def source_x(angle):
        point = critical_point(mass, angle)
        return (point - mass.deflection(*point))[0]

    start = min(np.arange(0, 6.3, 0.4), key=source_x)
    return minimize_scalar(source_x, bounds=(start - 0.4, start + 0.4)).x


@pytest.mark.parametrize("seed", range(4))
def test_images_match_lenstronomy_in_order_of_arrival(seed):
    rng = np.random.default_rng(seed)
    satellite = Isothermal(0.15, *rng.normal(0, 1.2, 2))
    mass = random_mass(rng, 1.85 + seed / 10, satellite, Multipole(4, 0.01, 0.3))
    main = mass.components[0]
    source = rng.normal([main.center_x, main.center_y], 0.1)
    model = LensModel([each.profile for each in mass.components])
    arguments = list(map(vars, mass.components))
    x, y = LensEquationSolver(model).image_position_from_source(
        *source, arguments, min_distance=0.04, search_window=8, magnification_limit=0.05
    )
    found = find_images(mass, *source)
    seen = np.abs(found.magnification) > 0.05
    np.testing.assert_allclose([found.x[seen], found.y[seen]], [x, y], atol=1e-6)
    np.testing.assert_allclose(
        found.magnification[seen], model.magnification(x, y, arguments), 1e-5
    )
    fermat = model.fermat_potential(x, y, arguments, *source)
    np.testing.assert_allclose(found.fermat[seen], fermat, atol=1e-8)


@pytest.mark.parametrize("theta_e", [0.05, 1.0, 30.0])
@pytest.mark.parametrize("offset", [0.001, 0.4, 0.995])
def test_an_isothermal_sphere_has_its_closed_form(theta_e, offset):
    found = find_images(Mass((Isothermal(theta_e, 0.5, 0.2),)), 0.5 + offset * theta_e, 0.2)
    np.testing.assert_allclose(found.x - 0.5, theta_e * (offset + np.array([1, -1])))
    np.testing.assert_allclose(found.magnification, 1 + np.array([1, -1]) / offset, 1e-6)
    assert np.diff(found.fermat) == pytest.approx(2 * offset * theta_e**2)
    assert found.parity.tolist() == [1, -1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slope", [1.6, 2.4])
def test_no_image_is_missed_beside_a_fold_or_a_cusp(seed, slope):
    """Sources are placed by an image near the critical curve, so one answer is known."""
    rng = np.random.default_rng(seed)
    mass = random_mass(rng, slope)
    cusp = cusp_angle(mass)
    for angle in (rng.uniform(0, 7), cusp + 0.1, cusp - 0.02):
        for distance in (1e-2, -1e-3, 1e-4):
            image = critical_point(mass, angle, 1 + distance)
            found = find_images(mass, *image - mass.deflection(*image))
            assert np.hypot(found.x - image[0], found.y - image[1]).min() < 1e-7
            # The odd-number theorem. A steep centre swallows the maximum.
            assert found.parity.sum() == (slope < 2)
            assert found.parity[0] == 1 and np.all(np.diff(found.fermat) >= 0)


def test_a_far_source_and_an_empty_lens_have_one_image():
    assert len(find_images(Mass((PowerLaw(1.0, e1=0.1),)), 40.0, 3.0).x) == 1
    found = find_images(Mass(()), 0.3, 0.1)
    np.testing.assert_allclose([found.x, found.y, found.magnification], [[0.3], [0.1], [1]])


def test_a_ring_and_a_critical_sheet_are_refused():
    with pytest.raises(ValueError, match="on a caustic"):
        find_images(Mass((Isothermal(1.0),)), 0.0, 0.0)
    with pytest.raises(ValueError, match="one or more"):
        find_images(Mass((Isothermal(1.0), Convergence(1.1))), 0.1, 0.0)
