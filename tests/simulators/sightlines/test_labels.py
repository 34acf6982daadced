"""Sites with redshifts of their own, modelled neighbours, and the shear of a lens model."""

import numpy as np
import pytest

from sbilens.simulators.sightlines.lightcone import central_halos, lensing
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky


@pytest.fixture(scope="module")
def sky():
    return BuiltInSky(SightlineSettings(source_redshift=4.0, survey={"depth": 23}), seed=0)


def test_a_sites_own_redshifts_give_what_the_settings_would(sky):
    shared = BuiltInSky(sky.settings.model_copy(update={"lens_redshift": 0.7}), seed=0)
    patch, x = sky.open(0), np.array([300.0, 500.0, 700.0])
    expected = lensing(shared, shared.open(0), shared.open(0).sites_at(x, x))
    own = lensing(sky, patch, patch.sites_at(x, x, z_lens=[0.3, 0.7, 0.7], z_source=[1, 4, 2]))
    assert own.keys() == expected.keys()
    for name in own:
        assert own[name][1] == pytest.approx(expected[name][1], abs=1e-9)
    assert np.all(own["kappa_s"][::2] != expected["kappa_s"][::2])


def test_the_path_to_a_lens_is_that_to_a_source_in_its_place(sky):
    patch, x = sky.open(1), np.linspace(100, 900, 9)
    far, near = (
        lensing(sky, patch, patch.sites_at(x, x, z_lens=lens, z_source=source))
        for lens, source in ((1.0, 3.0), (0.5, 1.0))
    )
    np.testing.assert_allclose(far["kappa_d"], near["kappa_s"], atol=1e-6)


@pytest.mark.parametrize(("z_lens", "factor"), [(0, 1), (1e-4, 0), (1.9999, 2)])
def test_a_lens_models_shear_has_the_limits_of_its_three_paths(sky, z_lens, factor):
    patch, x = sky.open(2), np.linspace(100, 900, 9)
    labels = lensing(sky, patch, patch.sites_at(x, x, z_lens=z_lens, z_source=2.0))
    for name in ("gamma1", "gamma2"):
        np.testing.assert_allclose(labels[f"{name}_ext"], factor * labels[name], atol=1e-4)


@pytest.mark.parametrize("given", [{"z_lens": 0.5}, {"z_lens": 2, "z_source": 1}])
def test_impossible_redshifts_are_refused(sky, given):
    with pytest.raises(ValueError, match="z_lens < z_source"):
        sky.open(0).sites_at(np.array([500.0]), np.array([500.0]), **given)


def test_only_centrals_own_a_halo(sky):
    patch = sky.open(0)
    owner = central_halos(patch.halos, patch.all_galaxies())
    assert 0.4 < np.mean(owner >= 0) < 0.9
    assert np.bincount(owner[owner >= 0]).max() == 1
