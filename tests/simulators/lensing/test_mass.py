"""The mass components against lenstronomy."""

from dataclasses import MISSING, fields

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel

from sbilens.simulators.images.scene import BATCHED_MASSES
from sbilens.simulators.lensing.mass import PROFILES, Isothermal, Mass, Multipole, PowerLaw, Shear
from sbilens.simulators.lensing.rays import trace

CENTRE = {"center_x": 0.3, "center_y": -0.2}
SHAPES = [(0.0, 0.0), (1e-6, 0.0), (1e-3, -1e-3), (0.2, -0.1), (-0.5, 0.55)]
DEFLECTORS = [
    ("SIS", {"theta_E": 1.3, **CENTRE}),
    ("SHEAR", {"gamma1": 0.05, "gamma2": -0.1, "ra_0": 0.4, "dec_0": 0.7}),
    ("CONVERGENCE", {"kappa": 0.15, "ra_0": 0.4, "dec_0": 0.7}),
    *(("MULTIPOLE", {"m": m, "a_m": 0.05, "phi_m": 0.4, "r_E": 1.4, **CENTRE}) for m in (1, 3, 4)),
    *(("CSE", {"a": 1.3, "s": 0.4, "e1": e1, "e2": e2, **CENTRE}) for e1, e2 in SHAPES[::3]),
    *(("SIE", {"theta_E": 1.3, "e1": e1, "e2": e2, **CENTRE}) for e1, e2 in SHAPES),
    *(
        ("EPL", {"theta_E": 1.3, "gamma": gamma, "e1": e1, "e2": e2, **CENTRE})
        for e1, e2 in SHAPES
        for gamma in (1.5, 2.0, 2.6)
    ),
]
X, Y = np.random.default_rng(0).uniform(-4, 4, (2, 2500))


def traced(mass, x, y):
    return trace(mass.table(), np.float32(x), np.float32(y))


@pytest.mark.parametrize(("name", "arguments"), DEFLECTORS)
def test_a_component_matches_lenstronomy(name, arguments):
    ours, theirs = PROFILES[name](**arguments), LensModel([name])
    given = X, Y, [arguments]
    close = {"atol": 1e-6, "rtol": 1e-6}
    np.testing.assert_allclose(traced(Mass((ours,)), X, Y), theirs.ray_shooting(*given), atol=2e-5)
    if name == "SIE":  # lenstronomy's has a small core, and takes its Hessian by differences
        close = {"atol": 1e-4, "rtol": 1e-3}
    np.testing.assert_allclose(ours.potential(X, Y), theirs.potential(*given), **close)
    np.testing.assert_allclose(ours.deflection(X, Y), theirs.alpha(*given), **close)
    np.testing.assert_allclose(ours.hessian(X, Y).reshape(4, -1), theirs.hessian(*given), **close)


def test_a_mass_is_the_sum_of_its_components():
    parts = PowerLaw(1.2, 2.1, 0.1), Shear(0.03, 0), Isothermal(0.2, 1, 1), Multipole(4, 0.01)
    mass, theirs = Mass(parts), LensModel([part.profile for part in parts])
    arguments = list(map(vars, parts))
    np.testing.assert_allclose(traced(mass, X, Y), theirs.ray_shooting(X, Y, arguments), atol=2e-5)
    expected = theirs.fermat_potential(X, Y, arguments, 0.1, 0.2)
    np.testing.assert_allclose(mass.fermat_potential(X, Y, 0.1, 0.2), expected, atol=1e-8)


def test_the_einstein_radius_is_a_power_laws_own_and_grows_with_other_mass():
    alone = PowerLaw(1.3, 2.2, 0.2, -0.3, 0.1), Shear(0.1, 0.05)
    assert Mass(alone).einstein_radius() == pytest.approx(1.3, rel=1e-4)
    assert Mass((PowerLaw(1.0), Isothermal(0.2))).einstein_radius() == pytest.approx(1.2, rel=1e-4)


def test_draws_of_a_mass_are_evaluated_together():
    slopes, x = np.array([1.8, 2.0, 2.3]), np.array([[1.0], [-0.7]])
    together = Mass((PowerLaw(1.2, slopes, 0.1), Shear(0.03, 0))).hessian(x, 0.4)
    for column, slope in enumerate(slopes):
        alone = Mass((PowerLaw(1.2, slope, 0.1), Shear(0.03, 0))).hessian(x[:, 0], 0.4)
        np.testing.assert_allclose(together[..., column], alone)


@pytest.mark.parametrize(("name", "arguments"), [DEFLECTORS[index] for index in (0, 4, 9, -1)])
def test_a_ray_through_the_centre_is_finite(name, arguments):
    mass = Mass((PROFILES[name](**arguments),))
    np.testing.assert_allclose(traced(mass, [0.3], [-0.2]), [[0.3], [-0.2]], atol=1e-6)
    assert mass.potential(0.3, -0.2) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("order", [0, 2.5, np.array([3, 3.5])])
def test_a_multipole_needs_a_whole_order(order):
    with pytest.raises(ValueError, match="whole number"):
        Multipole(order, 0.01)


def test_configs_take_every_component_with_its_own_defaults():
    assert BATCHED_MASSES.keys() == PROFILES.keys()
    for name, parameters in BATCHED_MASSES.items():
        own = {each.name: each.default for each in fields(PROFILES[name])}
        assert {key for key, default in own.items() if default is MISSING} <= parameters.keys()
        assert all(default in (None, own[key]) for key, default in parameters.items())
