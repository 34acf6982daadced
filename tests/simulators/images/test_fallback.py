"""lenstronomy as the engine, for what is not batched."""

import random

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver

POINT = "PLANE_2-OBJECT_2"


@pytest.fixture
def quasar(blocks):
    """A point of one nanomaggy behind the lens, and no other light."""
    blocks.species["POINTSOURCE_1"] = {
        "NAME": "QUASAR",
        "HOST": "SOURCE",
        "PARAMETERS": {"magnitude": 22.5},
    }
    blocks.geometry["PLANE_2"]["OBJECT_2"] = "QUASAR"
    blocks.lens_light["magnitude"] = blocks.source_light["magnitude"] = 99
    blocks.mass |= {"theta_E": 2.0, "center_x": 0, "center_y": 0}
    return blocks.species["POINTSOURCE_1"]["PARAMETERS"]


def true_images(lenses, row):
    model, arguments = LensModel(["SIE", "SHEAR"]), lenses.arguments(lenses.scene.masses, row)
    source = (lenses.values[f"{POINT}-{axis}"][row, 0] for axis in ("ra", "dec"))
    x, y = LensEquationSolver(model).image_position_from_source(
        *source, arguments, solver="analytical"
    )
    return x, y, np.abs(model.magnification(x, y, arguments))


@pytest.mark.slow
def test_every_image_of_a_lensed_point_is_drawn(sample, quasar, uniform):
    quasar |= {"sep": uniform(0.05, 0.8), "sep_unit": "arcsec"}
    lenses = sample(8)
    assert lenses.config.engine == "lenstronomy"
    axis, counts = (np.arange(40) - 19.5) * 0.263, set()
    for row, image in enumerate(lenses.images()[:, 0]):
        x, y, mu = true_images(lenses, row)
        counts.add(len(mu))
        assert image.min() >= 0
        assert image.sum() == pytest.approx(mu.sum(), rel=1e-3)
        centroid = np.array([image.sum(0) @ axis, image.sum(1) @ axis]) / image.sum()
        np.testing.assert_allclose(centroid, [mu @ x / mu.sum(), mu @ y / mu.sum()], atol=0.005)
    assert counts == {2, 4}


def test_a_merging_pair_is_not_taken_for_one_image(sample, blocks, quasar):
    blocks.mass |= {"e1": 0.2, "e2": 0}
    blocks.lens["SHEAR_PROFILE_1"]["PARAMETERS"] = {"gamma1": 0, "gamma2": 0}
    blocks.image["numPix"] = 120
    quasar |= {"sep": 0.1, "sep_unit": "arcsec", "angle": 0.7}
    lenses, inside, outside = sample(1), 0.1, 1.0
    while outside - inside > 1e-4:  # move the source to just inside the fold
        middle = (inside + outside) / 2
        for axis, value in (("ra", np.cos(0.7)), ("dec", np.sin(0.7))):
            lenses.values[f"{POINT}-{axis}"][:] = middle * value
        inside, outside = (
            (middle, outside) if len(true_images(lenses, 0)[2]) == 4 else (inside, middle)
        )
    quasar["sep"] = inside - 1e-4
    lenses = sample(1)
    x, y, mu = true_images(lenses, 0)
    pair = np.argsort(mu)[-2:]
    assert np.hypot(np.ptp(x[pair]), np.ptp(y[pair])) < 0.1
    assert lenses.images().sum() == pytest.approx(mu.sum(), rel=0.01)


def test_a_foreground_star_is_not_lensed(sample, blocks, quasar):
    blocks.species["POINTSOURCE_1"]["HOST"] = "Foreground"
    lenses = sample(6)
    x, y = lenses[f"{POINT}-ra_image"], lenses[f"{POINT}-dec_image"]
    clear = np.maximum(abs(x), abs(y)) < 4
    assert clear.any()
    np.testing.assert_allclose(lenses.images().sum((1, 2, 3))[clear], 1, rtol=0.005)


def test_kiloparsecs_are_proper_lengths(sample, quasar):
    from astropy.cosmology import FlatLambdaCDM

    quasar |= {"sep": 4.0, "sep_unit": "kpc"}
    lenses = sample(3)
    expected = 4 * FlatLambdaCDM(70, 0.3).arcsec_per_kpc_proper(2).value
    np.testing.assert_allclose(
        np.hypot(lenses[f"{POINT}-ra"], lenses[f"{POINT}-dec"]), expected, 1e-5
    )


@pytest.mark.parametrize("factor", [1, None])
def test_other_profiles_match_lenstronomy(sample, blocks, uniform, factor):
    blocks.image |= {"supersampling_factor": factor} if factor else {}
    halo = {"Rs": 5, "alpha_Rs": uniform(0.2, 0.5)}
    blocks.lens["MASS_PROFILE_2"] = {"NAME": "NFW", "PARAMETERS": halo}
    blocks.lens["MASS_PROFILE_1"]["NAME"] = "EPL"
    blocks.mass["gamma"] = 2.1
    bulge = {"magnitude": 21, "sigma": 0.4}
    blocks.lens["LIGHT_PROFILE_2"] = {"NAME": "GAUSSIAN", "PARAMETERS": bulge}
    blocks.image["numPix"] = 30
    lenses = sample(2)
    assert lenses.config.engine == "lenstronomy"
    assert lenses.errors(lenses.lenstronomy(factor or 15)).max() < (1e-4 if factor else 0.01)


def test_no_global_state_or_file_is_touched(sample, quasar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])
    first = sample(2).images()
    assert (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    ) == before
    np.random.seed(5)
    np.testing.assert_array_equal(sample(2).images(), first)
    assert not list(tmp_path.iterdir())


def test_what_it_cannot_draw_is_refused_on_loading(sample, blocks, quasar):
    blocks.image |= {"psf_type": "MOFFAT", "moffat_beta": 3}
    with pytest.raises(ValueError, match=r"CONFIGURATION_1.*POINT.*no MOFFAT PSF"):
        sample(1)
    blocks.image["psf_type"] = "GAUSSIAN"
    blocks.lens["LIGHT_PROFILE_2"] = {"NAME": "UNIFORM", "PARAMETERS": {"magnitude": 20}}
    with pytest.raises(ValueError, match=r"CONFIGURATION_1.*cannot draw.*UNIFORM"):
        sample(1)
    del blocks.lens["LIGHT_PROFILE_2"], blocks.lens["SHEAR_PROFILE_1"]
    blocks.mass |= {"e1": 0, "e2": 0}
    with pytest.raises(ValueError, match="exactly behind a round lens"):
        sample(1)
