"""Sites with redshifts of their own, modelled neighbours, and the shear of a lens model."""

from types import SimpleNamespace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.LensModel.lens_model import LensModel
from sky_checks import tracer

from sbilens.simulators.sightlines.lightcone import Halos, Sites, central_halos, lensing, take_rows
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


def test_a_modelled_neighbour_takes_its_own_halos_lensing_with_it(sky):
    patch = sky.open(3)
    halos, galaxies = patch.halos, patch.all_galaxies()
    owner = central_halos(halos, galaxies)
    # Nothing much lies behind the halo, nor in front, to couple to it.
    inside = np.abs(np.array(galaxies[:2]) - 540).max(axis=0) < 400
    fit = (owner >= 0) & inside & (galaxies.redshift < 0.3) & (halos.mass[owner] > 1e12)
    galaxy = np.flatnonzero(fit)[0]
    x, y = galaxies.x[[galaxy] * 2] + 5.0, galaxies.y[[galaxy] * 2]
    sites = patch.sites_at(x, y, z_lens=0.0, z_source=0.5)
    labels = lensing(sky, patch, sites, without=np.array([[-1, -1], [-1, owner[galaxy]]]))

    own = take_rows(halos, owner[[galaxy]])
    cosmology = tracer.astropy_cosmology(sky.settings.cosmology)
    kwargs, model = tracer.lenstronomy_halos(own, 0.5, cosmology), LensModel(["NFW"])
    expected = model.kappa(x[0], y[0], kwargs), model.gamma(x[0], y[0], kwargs)[0]
    for name, value in zip(("kappa_ext", "gamma1_ext"), expected, strict=True):
        assert labels[name][0] - labels[name][1] == pytest.approx(value, rel=0.05)


@pytest.mark.filterwarnings("ignore:::lenstronomy")
def test_kappa_ext_is_the_error_in_a_time_delay_distance(sky):
    """lenstronomy's own delays for a lens among sheets, over those of its bare model."""
    z_lens, z_source, names = 0.6, 2.0, ["CONVERGENCE", "SIS", "CONVERGENCE"]
    cosmology = FlatLambdaCDM(70, 0.3)

    planes = [0.3, z_lens, 1.2]
    whole = LensModel(
        names, z_source=z_source, lens_redshift_list=planes, cosmo=cosmology, multi_plane=True
    )
    sheets = [{"kappa": 0.1}, {"theta_E": 0.0}, {"kappa": 0.08}]
    distance = cosmology.angular_diameter_distance_z1z2
    # The same sheets seen from the observer to the lens, and from the lens to the source.
    kappa_d = 0.1 * (distance(0.3, z_lens) / distance(0, z_lens)).value
    kappa_d /= (distance(0.3, z_source) / distance(0, z_source)).value
    kappa_ds = 0.08 * (distance(z_lens, 1.2) * distance(0, z_source)).value
    kappa_ds /= (distance(0, 1.2) * distance(z_lens, z_source)).value
    coarse = np.array([[whole.kappa(1.0, 0.0, sheets), kappa_d, kappa_ds, 0, 0, 0, 0]])
    zero, empty = np.zeros(1), SimpleNamespace(halos=Halos(*np.zeros((5, 0))))
    sites = Sites(zero, zero, zero, coarse, np.array([[z_lens, z_source]]))
    kappa_ext = lensing(sky, empty, sites)["kappa_ext"][0]

    sheets[1] = {"theta_E": 1.0}
    # On each side of the lens the source position is linear in the image's.
    sides = np.array([[1.0, 2.0], [-1.0, -2.0]])
    beta = [np.polyfit(whole.ray_shooting(x, 0 * x, sheets)[0], x, 1) for x in sides]
    images = np.array([np.polyval(line, 0.2) for line in beta])
    delay = np.diff(whole.arrival_time(images, 0 * images, sheets))
    bare = LensModel(["SIS"], z_lens=z_lens, z_source=z_source, cosmo=cosmology)
    fitted = [{"theta_E": np.ptp(images) / 2}]
    assert delay / np.diff(bare.arrival_time(images, 0 * images, fitted)) == pytest.approx(
        1 - kappa_ext, abs=1e-4
    )
