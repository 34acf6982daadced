import numpy as np
import pytest
from astropy import constants
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given, settings
from hypothesis import strategies as st
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.Util import constants as lenstronomy_constants

from sbilens.simulators.sightlines.background import colossus_cosmology
from sbilens.simulators.sightlines.raytrace import (
    Lenses,
    mean_profile,
    nfw_lenses,
    profile_table,
    tabulated_profile,
    trace,
)

pytestmark = pytest.mark.filterwarnings("ignore:::lenstronomy")

APERTURE = 90.0
ORIGIN = np.zeros(1)
WMAP7 = FlatLambdaCDM(H0=71, Om0=0.2648, Ob0=0.0448)
# lenstronomy's G and solar mass are older ones, whose product is 0.03% too large.
GM_CORRECTION = constants.GM_sun.value / (lenstronomy_constants.G * lenstronomy_constants.M_sun)


def scatter_in_aperture(rng, shape):
    position = APERTURE * np.sqrt(rng.random(shape)) * np.exp(2j * np.pi * rng.random(shape))
    return position.real.copy(), position.imag.copy()


def random_cone(seed, count):
    rng = np.random.default_rng(seed)
    mass = np.minimum(1e11 * (500 / count) * (1 + rng.pareto(0.9, count)), 3e14)
    redshift = np.sort(rng.uniform(0.05, 1.95, count))
    return *scatter_in_aperture(rng, count), redshift, mass, rng.uniform(2, 9, count)


def lenstronomy_model(cone, z_source):
    kwargs = []
    for x, y, z, mass, c in zip(*cone, strict=True):
        rs, alpha = LensCosmo(z, z_source, cosmo=WMAP7).nfw_physical2angle(mass, c)
        kwargs.append({"Rs": rs, "alpha_Rs": alpha * GM_CORRECTION, "center_x": x, "center_y": y})
    model = LensModel(
        ["NFW"] * len(kwargs),
        z_source=z_source,
        lens_redshift_list=list(cone[2]),
        cosmo=WMAP7,
        multi_plane=True,
    )
    return model, kwargs


def trace_cone(cone, background, z_lens=0.0):
    rendered, mean = trace(
        nfw_lenses(*cone, background),
        ORIGIN,
        ORIGIN,
        aperture=APERTURE,
        source_distance=background.distance(2.0),
        lens_distance=background.distance(z_lens),
    )
    return rendered[0], mean[0]


@pytest.mark.parametrize(("seed", "count"), [(0, 500), (1, 500), (2, 30), (3, 1)])
def test_convergence_and_shear_match_lenstronomy(background, seed, count):
    cone = random_cone(seed, count)
    model, kwargs = lenstronomy_model(cone, 2.0)
    xx, xy, yx, yy = model.hessian(0.0, 0.0, kwargs, diff=1.0, diff_method="square")
    expected = [(xx + yy) / 2, (xx - yy) / 2, (xy + yx) / 2]
    assert trace_cone(cone, background)[0][[0, 3, 4]] == pytest.approx(expected, abs=1e-5)


def test_paths_to_and_from_the_lens_match_lenstronomy(background):
    cone, z_lens = random_cone(4, 100), 0.7
    rendered, _ = trace_cone(cone, background, z_lens)
    model, kwargs = lenstronomy_model([column[cone[2] < z_lens] for column in cone], z_lens)
    assert rendered[1] == pytest.approx(model.kappa(0.0, 0.0, kwargs, diff=1.0), abs=1e-5)

    model, kwargs = lenstronomy_model(cone, 2.0)
    shoot = model.lens_model.ray_shooting_partial_comoving
    dx, dy = np.array([[-0.5, -0.5, 0.5, 0.5], [-0.5, 0.5, -0.5, 0.5]])
    x, y, ax, ay = np.mean(shoot(0 * dx, 0 * dx, dx, dy, 0, z_lens, kwargs), axis=1)
    lens, source = background.distance([z_lens, 2.0])
    opening = source / (source - lens)
    x, y, _, _ = shoot(
        x + 0 * dx, y + 0 * dx, ax + opening * dx, ay + opening * dy, z_lens, 2, kwargs
    )
    assert rendered[2] == pytest.approx(1 - (x @ dx + y @ dy) / (2 * source), abs=1e-5)
    assert rendered[0] == pytest.approx(trace_cone(cone, background)[0][0], abs=1e-12)


@pytest.mark.parametrize("seed", [0, 1])
def test_fast_mean_matches_random_placements(background, seed):
    lenses, rng = nfw_lenses(*random_cone(seed, 500), background), np.random.default_rng(seed)
    lens, source = background.distance([0.7, 2.0])
    geometry = {"aperture": APERTURE, "source_distance": source, "lens_distance": lens}
    placed = np.array(
        [
            trace(Lenses(x, y, *lenses[2:]), ORIGIN, ORIGIN, **geometry)[0][0, :3]
            for x, y in zip(*scatter_in_aperture(rng, (16_000, 500)), strict=True)
        ]
    )
    fast = trace(lenses, ORIGIN, ORIGIN, **geometry)[1][0, :3]
    error = placed.std(axis=0) / np.sqrt(len(placed))
    assert np.all(error < 0.001)
    assert np.all(np.abs(fast - placed.mean(axis=0)) < 3 * error)


def test_halos_outside_the_aperture_or_behind_the_source_do_nothing(background):
    cone = np.array([[91.0, 5.0], [0.0, 0.0], [0.5, 2.1], [1e14, 1e14], [4.0, 4.0]])
    assert np.abs(trace_cone(cone, background)).max() < 1e-12


@settings(derandomize=True, deadline=None)
@given(st.floats(-8, 8))
def test_table_follows_the_profile(log_u_squared):
    u_squared = 10.0**log_u_squared
    exact = mean_profile(np.array(u_squared))
    assert tabulated_profile(profile_table(), u_squared) == pytest.approx(exact, rel=1e-6)


def test_concentrations_are_child18_with_a_third_of_scatter(background):
    from colossus.halo.concentration import concentration

    normal = np.random.default_rng(0).standard_normal(100_000)
    drawn = background.concentration(np.array(3e13), np.array(0.62), normal)
    with colossus_cosmology(background.cosmology):
        expected = concentration(3e13 * 0.71, "200c", 0.62, model="child18")
    assert drawn.mean() == pytest.approx(expected, rel=0.01)
    assert drawn.std() == pytest.approx(expected / 3, rel=0.02)
