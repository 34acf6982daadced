"""The batched renderer against lenstronomy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from lenstronomy.Util.kernel_util import kernel_moffat

from sbilens.simulators.images.render import render

CENTRE = {"center_x": 0.3, "center_y": -0.2}


@pytest.mark.slow
def test_default_accuracy_on_the_seed_prior(sample):
    lenses = sample(200)
    errors = lenses.errors(lenses.lenstronomy(15))
    print(f"median {np.median(errors):.3%}, worst {errors.max():.3%}")
    assert np.median(errors) <= 0.005
    assert errors.max() <= 0.03


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("size", [21, 100])
def test_every_profile_together_matches_lenstronomy(sample, blocks, uniform, drawn, factor, size):
    blocks.image |= {"supersampling_factor": factor, "numPix": size}
    blocks.survey |= {"BANDS": "g,r", "seeing": drawn("des_seeing")}
    blocks.lens["MASS_PROFILE_1"]["NAME"] = "EPL"
    blocks.mass["gamma"] = uniform(1.6, 2.4)
    satellite = {"theta_E": 0.2, "center_x": 1.5, "center_y": uniform(-1, 1)}
    blocks.lens["MASS_PROFILE_2"] = {"NAME": "SIS", "PARAMETERS": satellite}
    blocks.lens["MASS_PROFILE_3"] = {"NAME": "CONVERGENCE", "PARAMETERS": {"kappa": 0.1}}
    for number, order in ((4, 1), (5, 4)):
        multipole = {"m": order, "a_m": uniform(-0.03, 0.03), "phi_m": uniform(0, 3), **CENTRE}
        blocks.lens[f"MASS_PROFILE_{number}"] = {"NAME": "MULTIPOLE", "PARAMETERS": multipole}
    disc = {"magnitude": 21, "R_sersic": uniform(0.3, 2), "n_sersic": uniform(0.4, 6)}
    for galaxy in (blocks.lens, blocks.source):
        galaxy["LIGHT_PROFILE_2"] = {"NAME": "SERSIC", "PARAMETERS": disc | CENTRE}
    blocks.source_light |= {"e1": 0, "e2": 0}
    lenses = sample(3)
    assert lenses.config.engine == "batched"
    for band in range(2):
        assert lenses.errors(lenses.lenstronomy(factor, band=band), band).max() < 1e-4


def test_thin_arcs_are_accurate_at_hst_resolution(sample, blocks, uniform):
    blocks.image |= {"numPix": 64, "pixel_scale": 0.08}
    blocks.survey["seeing"] = 0.13
    blocks.mass |= {"theta_E": uniform(0.8, 1.6), "center_x": uniform(-0.2, 0.2), "center_y": 0}
    blocks.source_light |= {"R_sersic": uniform(0.03, 0.2), "n_sersic": uniform(0.5, 3)}
    del blocks.lens["LIGHT_PROFILE_1"]
    lenses = sample(8)
    # Arcs this thin need more than lenstronomy's 15 samples a side, which is slow there.
    truth = render(lenses.scene, replace(lenses.config.camera, supersampling=45), lenses.values)
    assert lenses.errors(truth.numpy()[:, 0]).max() < 0.01


@pytest.mark.parametrize("radius", [0.002, 0.02, 0.15])
@pytest.mark.parametrize("index", [0.5, 1, 4])
def test_compact_sources_have_the_flux_that_theory_gives(sample, blocks, uniform, radius, index):
    """An isothermal sphere magnifies light at radius β by 2 θ_E / β, over its two images."""
    from scipy.integrate import quad
    from scipy.special import ellipk, gamma

    theta_e, offset, b = 2.5, 1.0, 1.9992 * index - 0.3271
    place = {"center_x": uniform(-0.3, 0.3), "center_y": uniform(-0.3, 0.3)}
    blocks.image["numPix"] = 48
    blocks.lens["MASS_PROFILE_1"] = {"NAME": "SIS", "PARAMETERS": {"theta_E": theta_e, **place}}
    del blocks.lens["LIGHT_PROFILE_1"], blocks.lens["SHEAR_PROFILE_1"]
    blocks.source_light |= {"magnitude": 22.5, "R_sersic": radius, "n_sersic": index}
    blocks.source_light |= {"e1": 0, "e2": 0}
    for axis, shift in (("center_x", 0.6 * offset), ("center_y", 0.8 * offset)):
        blocks.source_light[axis] = {"TIE": f"LENS.MASS_PROFILE_1.{axis}", "OFFSET": shift}

    def ring(t):  # the flux at t = b (r/R)^(1/n), times the magnification averaged around it
        r = radius * (t / b) ** index
        mean_inverse = 2 / np.pi * ellipk(4 * r * offset / (r + offset) ** 2) / (r + offset)
        return t ** (2 * index - 1) * np.exp(-t) / gamma(2 * index) * 2 * theta_e * mean_inverse

    expected = quad(ring, 0, min(60, b * (theta_e / radius) ** (1 / index)), limit=200)[0]
    np.testing.assert_allclose(sample(20).images().sum((1, 2, 3)), expected, rtol=0.02)


def test_a_cusp_on_a_pixel_centre_keeps_its_flux(sample, blocks):
    blocks.image["numPix"] = 101
    blocks.lens_light |= {"magnitude": 20, "R_sersic": 0.2, "e2": 0.1}
    del blocks.geometry["PLANE_2"]
    assert sample(1).images().sum() == pytest.approx(10, rel=0.01)


def test_fine_convolution_matches_lenstronomy(sample, blocks):
    blocks.image |= {"supersampling_convolution": True, "numPix": 32}
    lenses = sample(6)
    truth = lenses.lenstronomy(15, supersampling_convolution=True)
    assert np.median(lenses.errors(truth)) < 0.003


@pytest.fixture
def compact(blocks, uniform):
    """Light that stays clear of the edges, where lenstronomy's pixel PSFs assume darkness."""
    blocks.image["supersampling_factor"] = 1
    blocks.mass["theta_E"] = uniform(0.5, 1.0)
    blocks.source_light |= {"R_sersic": 0.3, "n_sersic": 1}
    del blocks.lens["LIGHT_PROFILE_1"]


def test_moffat_matches_lenstronomy(sample, blocks, uniform, compact):
    blocks.image["psf_type"] = "MOFFAT"
    blocks.survey |= {"seeing": uniform(0.7, 1.4), "moffat_beta": uniform(2, 5)}
    lenses = sample(4)

    def kernel(row):
        return kernel_moffat(41, 0.263, lenses["seeing"][row], lenses["moffat_beta"][row])

    assert lenses.errors(lenses.lenstronomy(1, psf=kernel)).max() < 1e-4


def test_pixel_psfs_match_lenstronomy(sample, blocks, compact, tmp_path):
    from astropy.io import fits

    stacks = np.random.default_rng(0).uniform(0, 1, (2, 3, 7, 7))  # lopsided, to catch a flip
    for band, stack in zip("gr", stacks, strict=True):
        fits.writeto(tmp_path / f"psf_{band}.fits", stack)
    blocks.image |= {"psf_type": "PIXEL", "psf_file": "psf_{band}.fits"}
    blocks.survey["BANDS"] = "g,r"
    lenses = sample(6)
    index = lenses["psf_index"].astype(int)
    assert len(set(index)) > 1
    truth = lenses.lenstronomy(1, band=1, psf=lambda row: stacks[1, index[row]])
    assert lenses.errors(truth, band=1).max() < 1e-4


@pytest.mark.parametrize("side", [21, 22])
def test_a_stretched_gaussian_is_a_wider_gaussian(sample, blocks, uniform, tmp_path, side):
    profile = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / 2.0) ** 2)
    np.save(tmp_path / "psf.npy", np.outer(profile, profile))
    blocks.image |= {"psf_type": "PIXEL", "psf_file": "psf.npy", "psf_stretch": uniform(0.8, 1.5)}
    lenses = sample(5)
    np.testing.assert_allclose(lenses["seeing"], 2.3548 * 2 * 0.263 * lenses["psf_stretch"], 1e-3)
    gaussian = render(
        lenses.scene, replace(lenses.config.camera, psf_type="GAUSSIAN"), lenses.values
    )
    assert lenses.errors(gaussian.numpy()[:, 0]).max() < 0.005


def test_seeing_wider_than_the_image_matches_lenstronomy(sample, blocks):
    blocks.image |= {"numPix": 8, "supersampling_factor": 1}
    blocks.survey["seeing"] = 4.0
    lenses = sample(2)
    assert lenses.errors(lenses.lenstronomy(1)).max() < 1e-4


def test_shapes_may_differ_by_band(sample, document, blocks, tmp_path):
    column = "PLANE_2-OBJECT_1-LIGHT_PROFILE_1-R_sersic"
    (tmp_path / "sizes.txt").write_text(f"{column}-g {column}-r WEIGHT\n0.3 0.9 1\n")
    document["DISTRIBUTIONS"] = {"USERDIST_1": {"FILENAME": "sizes.txt", "MODE": "sample"}}
    blocks.survey |= {"BANDS": "g,r", "supersampling_factor": 1}
    lenses = sample(2)
    for band in range(2):
        assert lenses.errors(lenses.lenstronomy(1, band=band), band).max() < 1e-4


def test_an_image_does_not_depend_on_its_batch_mates(sample, blocks, uniform):
    blocks.lens["MASS_PROFILE_1"]["NAME"] = "EPL"
    blocks.mass["gamma"] = uniform(1.8, 2.2)
    blocks.source_light["R_sersic"] = uniform(0.05, 1)
    blocks.survey["seeing"] = uniform(0.5, 2)
    lenses = sample(300)
    together = lenses.images()
    for row in (0, 150, 299):
        values = {name: value[row : row + 1] for name, value in lenses.values.items()}
        alone = render(lenses.scene, lenses.config.camera, values).numpy()[0]
        np.testing.assert_allclose(alone, together[row], atol=1e-5 * alone.max())
