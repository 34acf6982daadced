import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel

from sbilens.images.lenses.simulation.cutouts import draw_layers, simulate_lenses, true_parameters
from sbilens.images.lenses.simulation.deflectors import one_of
from sbilens.images.lenses.simulation.population import draw_population
from sbilens.images.lenses.simulation.priors import completed

SHAPE = ("R_sersic", "n_sersic", "e1", "e2", "center_x", "center_y")


def test_the_labels_redraw_the_arcs_in_lenstronomy():
    population = draw_population(200, np.random.default_rng(0))
    del population.source[1:]
    source, mass = population.source[0], population.mass
    population.survey["pixel"][:] = 0.1
    for column in (
        mass["starry"],
        mass["a_3"],
        mass["a_4"],
        *(n["theta_E"] for n in population.neighbours),
    ):
        column[:] = 0
    row = np.flatnonzero((source["R_sersic"] > 0.2) & (np.abs(mass["center_x"]) > 0.4))[0]
    arcs = draw_layers(population, np.array([row]), 96, 1)[2][0, 0]
    theta = true_parameters(population, row, arcs.sum())

    axis = (np.arange(96 * 4) - 191.5) * 0.025
    names = ("theta_E", "e1", "e2", "center_x", "center_y")
    power_law = dict(zip(names, theta, strict=False), gamma=theta[7])
    shear = {"gamma1": theta[5], "gamma2": theta[6], "ra_0": theta[3], "dec_0": theta[4]}
    x, y = np.reshape(np.meshgrid(axis, axis), (2, -1))
    rays = LensModel(["EPL", "SHEAR"]).ray_shooting(x, y, [power_law, shear])
    light = {key: source[key][row] for key in SHAPE} | {"amp": 1}
    light |= {"center_x": theta[8], "center_y": theta[9]}
    model = LightModel(["SERSIC_ELLIPSE"])
    expected = model.surface_brightness(*rays, [light]).reshape(96, 4, 96, 4).sum(axis=(1, 3))
    expected *= 0.025**2 / model.total_flux([light])[0]
    assert np.abs(arcs - expected).sum() < 0.02 * expected.sum()
    assert theta[10] == pytest.approx(expected.sum(), rel=0.02)


def test_stars_and_a_halo_lens_as_their_labelled_power_law_does():
    """To second order about θ_E, which is all that arcs can show."""
    round_ = {"mass": {"ellipticity": 0, "ellipticity_scatter": 0, "shear_scatter": 0}}
    round_ |= {"multipoles": {"order_3_scatter": 0, "order_4_scatter": 0}}
    round_ |= {"neighbours": {"mass": 0}, "satellite": {"share": 0}, "spiral": {"share": 0}}
    population = draw_population(60, np.random.default_rng(0), completed(round_))
    mass, rows = population.mass, np.flatnonzero(population.mass["starry"])
    assert len(rows) > 5
    for row in rows:
        theta_e, slope, x, y = (
            mass[key][row] for key in ("theta_E", "gamma", "center_x", "center_y")
        )
        parts, radii = one_of(population.deflectors, row).components, theta_e * np.r_[0.9, 1, 1.1]
        ours, _ = LensModel([p.profile for p in parts]).alpha(
            x + radii, y + 0 * radii, list(map(vars, parts))
        )
        assert ours == pytest.approx(theta_e * (radii / theta_e) ** (2 - slope), rel=5e-4)


def test_cutouts_come_in_every_awkward_form():
    lenses = list(simulate_lenses(120, np.random.default_rng(1), native=True))
    frames = [frame for lens in lenses for frame in lens.frames]
    assert all(np.isfinite(frame.image).all() for frame in frames)
    assert {len(lens.frames) for lens in lenses} == {1, 2, 3}
    for varies in (lambda f: f.psf is None, lambda f: f.noise is None, lambda f: f.mask.any()):
        assert set(map(varies, frames)) == {True, False}
    assert all(lens.arcs.any() == lens.is_lens for lens in lenses)
    assert min(f.pixel_scale for f in frames) < 0.06 and max(f.pixel_scale for f in frames) > 0.26
