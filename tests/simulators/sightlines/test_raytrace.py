import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sky_checks import tracer

from sbilens.simulators.sightlines.background import colossus_cosmology
from sbilens.simulators.sightlines.lightcone import take_rows
from sbilens.simulators.sightlines.raytrace import (
    mean_profile,
    nfw_lenses,
    profile_table,
    tabulated_profile,
)


def trace_cone(cone, background, z_lens=0.0):
    return tracer.trace_cone(nfw_lenses(*cone, background), background, z_lens)


@pytest.mark.parametrize(("seed", "count"), [(0, 500), (1, 500), (2, 30), (3, 1)])
def test_convergence_and_shear_match_lenstronomy(background, seed, count):
    cone = tracer.random_cone(np.random.default_rng(seed), count)
    expected = tracer.lenstronomy_lensing(*tracer.lenstronomy_model(cone, background.cosmology))
    assert trace_cone(cone, background)[0, [0, 3, 4]] == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore:::lenstronomy")
def test_paths_to_and_from_the_lens_match_lenstronomy(background):
    cone, z_lens = tracer.random_cone(np.random.default_rng(4), 100), 0.7
    rendered, _ = trace_cone(cone, background, z_lens)
    in_front = take_rows(cone, cone.redshift < z_lens)
    model, kwargs = tracer.lenstronomy_model(in_front, background.cosmology, z_lens)
    assert rendered[1] == pytest.approx(tracer.lenstronomy_lensing(model, kwargs)[0], abs=1e-5)

    model, kwargs = tracer.lenstronomy_model(cone, background.cosmology)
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


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_fast_mean_matches_random_placements(background, seed):
    rng = np.random.default_rng(seed)
    cone = tracer.random_cone(rng)
    placed = tracer.random_placements(cone, background, rng, count=16_000, lens_redshift=0.7)
    fast = trace_cone(cone, background, 0.7)[1, :3]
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


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 1000), st.integers(0, 3), st.booleans())
def test_turning_or_mirroring_a_cone_keeps_kappa_and_moves_shear(background, seed, turns, mirror):
    """By quarter turns, which leave the square of rays as it is."""
    cone = tracer.random_cone(np.random.default_rng(seed), 50)
    position = (cone.x + (-1j if mirror else 1j) * cone.y) * 1j**turns
    moved = cone._replace(x=position.real.copy(), y=position.imag.copy())
    before, after = (
        tracer.trace_cone(nfw_lenses(*halos, background), background, lens_redshift=0.6)
        for halos in (cone, moved)
    )
    spin = (-1) ** turns
    signs = [1, 1, 1, *2 * [spin, -spin if mirror else spin]]
    np.testing.assert_allclose(after, before * signs, atol=1e-10)
