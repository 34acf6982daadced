from importlib.resources import files

import numpy as np
import pytest
import torch
from astropy.convolution import Gaussian2DKernel, Moffat2DKernel

import sbilens
from sbilens.images import spectra
from sbilens.images.adaptation.condition_matching import BandSample, match_band
from sbilens.images.adaptation.degradation import Degradation, transfer
from sbilens.images.adapted_set import _gaussian_psfs
from sbilens.images.blemishes import blemish
from sbilens.images.masking import fill_masked
from sbilens.images.simulate import simulate_images
from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.config import load_config


@pytest.fixture(scope="module")
def source(source_images):
    return torch.tensor(sbilens.ImageData.read(source_images).images[:, 0])


@pytest.fixture(scope="module")
def target(target_images):
    return sbilens.ImageData.read(target_images)


def mean_blur(degradation):
    return np.dot(degradation.blur_weights, degradation.blurs)[0]


def test_the_true_noise_and_seeing_are_measured_from_pixels(source, target):
    found, backward = match_band(
        BandSample(source), BandSample(torch.tensor(target.images[:, 0])), 0
    )
    truth, levels = target.conditions, [0.16, 0.5, 0.84]
    noise = np.sqrt(np.quantile(found.extra_variances, levels) + found.own_variance)
    assert noise == pytest.approx(np.quantile(truth["background_noise"], levels), rel=0.05)
    assert found.shot_ratio * np.mean(found.extra_variances) == pytest.approx(
        truth["shot_noise"].mean(), rel=0.25
    )
    blur = (truth["seeing"] ** 2 - 0.9**2) / (2.3548 * target.pixel_scale) ** 2
    assert mean_blur(found) == pytest.approx(blur.mean(), rel=0.15)
    assert found.correlations[0] < 0.03
    assert backward is None


def test_the_same_domain_is_left_alone(source):
    found, backward = match_band(BandSample(source[:1500]), BandSample(source[1500:]), 0)
    assert np.mean(found.extra_variances) < 0.02 * found.own_variance
    assert abs(mean_blur(found)) < 0.03
    assert backward is None


def test_correlated_noise_is_measured(source):
    generator = torch.Generator().manual_seed(0)
    white = 0.003 * torch.randn(1500, 41, 41, generator=generator)
    rows = white[:, 1:] + 0.3 * white[:, :-1]
    noise = rows[:, :, 1:] + 0.3 * rows[:, :, :-1]
    found, _ = match_band(BandSample(source[:1500]), BandSample(source[1500:] + noise), 0)
    assert found.correlations[0] == pytest.approx(0.3 / 1.09, abs=0.03)
    assert np.median(found.extra_variances) == pytest.approx(noise.var().item(), rel=0.15)


def test_a_cleaner_target_is_brought_down_to_the_source(source, target):
    noisy = torch.tensor(target.images[:, 0])
    forward, backward = match_band(BandSample(noisy), BandSample(source[:1200]), 0)
    worsened = backward.apply(source[1200:2400], torch.Generator().manual_seed(1))
    made, wanted = (
        spectra.background_variance(*spectra.pixel_noise(x)).median().item()
        for x in (worsened, noisy)
    )
    assert made == pytest.approx(wanted, rel=0.1)
    assert np.median(forward.extra_variances) < 0.1 * wanted


def given_psfs(source, kernel):
    transfers = torch.tensor(spectra.psf_transfer(kernel.array)).float().expand(20, -1)
    known = BandSample(source[:20], variances=torch.full((20,), 1e-5), psf_transfers=transfers)
    own = torch.tensor(spectra.gaussian_transfer(np.full(500, 2.1))).float()
    return (
        match_band(BandSample(source[:500], psf_transfers=own), known, 0)[0],
        own[0],
        transfers[0],
    )


def test_given_noise_maps_and_psfs_are_used(source):
    found, _, _ = given_psfs(source, Gaussian2DKernel(5.1**0.5, mode="oversample"))
    assert found.blurs == ((3.0, 0.0),)
    assert np.median(found.extra_variances) == pytest.approx(1e-5, rel=0.02)


@pytest.mark.parametrize(("core", "beta"), [(3.6, 2.5), (5.0, 2.5), (4.5, 3.5), (6.5, 4.765)])
def test_the_blurs_can_make_a_moffat_psf(source, core, beta):
    kernel = Moffat2DKernel(core, beta, x_size=81, mode="oversample", factor=3)
    found, own, wanted = given_psfs(source, kernel)
    made = own * transfer(found.blurs[0], torch.tensor(spectra.PSF_WAVENUMBERS))
    assert (made - wanted).square().mean().sqrt() < 0.015


@pytest.fixture(scope="module")
def moffat_images(tmp_path_factory):
    """The source's lenses under a Moffat PSF, which the config states in SURVEY."""
    document = read_yaml(files("sbilens.experiments") / "configs" / "des_source.yaml")
    del document["IMAGE"]["PARAMETERS"]["psf_type"]
    document["SURVEY"]["PARAMETERS"] |= {"psf_type": "MOFFAT", "seeing": 1.3, "moffat_beta": 2.5}
    path = tmp_path_factory.mktemp("moffat") / "moffat.h5"
    return sbilens.ImageData.read(simulate_images(load_config(document), path, n=1500))


# In deep images the finest scales decide the fit, at some cost to the others.
@pytest.mark.parametrize(("added_noise", "error"), [(0.003, 0.015), (0, 0.025)])
def test_wings_are_measured_from_the_pixels(source, moffat_images, added_noise, error):
    seen, scale = torch.tensor(moffat_images.images[:, 0]), moffat_images.pixel_scale
    seen += added_noise * torch.randn(seen.shape, generator=torch.Generator().manual_seed(0))
    found, _ = match_band(BandSample(source[:1500]), BandSample(seen), 0)
    blurs = [transfer(blur, torch.tensor(spectra.PSF_WAVENUMBERS)) for blur in found.blurs]
    own = spectra.gaussian_transfer(np.array(0.9 / 2.3548 / scale) ** 2)
    made = own * np.dot(found.blur_weights, torch.stack(blurs).numpy())
    core = 1.3 / scale / 2 / np.sqrt(2 ** (1 / 2.5) - 1)
    wanted = spectra.psf_transfer(Moffat2DKernel(core, 2.5, x_size=41).array)
    gaussians = spectra.gaussian_transfer(np.arange(2, 20, 0.1))
    assert np.mean((made - wanted) ** 2) < error**2 < np.mean((gaussians - wanted) ** 2, 1).min()


def test_a_moffat_psf_is_not_taken_for_a_gaussian_of_its_seeing(moffat_images, target):
    assert _gaussian_psfs(moffat_images) is None
    assert _gaussian_psfs(target) is not None


def test_a_few_images_leave_the_blur_open(source, target):
    found, backward = match_band(
        BandSample(source), BandSample(torch.tensor(target.images[:12, 0])), 0
    )
    assert max(found.blur_weights) < 0.15
    assert backward is None


def test_blurring_keeps_the_flux_and_leaves_the_noise_white():
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(300, 32, 32, generator=generator)
    images[:, 16, 16] += 500
    made = Degradation(own_variance=1, extra_variances=[3], blurs=[(3.0, 0.25)]).apply(
        images, generator
    )
    noise = made - made.mean(dim=0)
    assert made.sum() / 300 == pytest.approx(500, rel=0.03)
    assert made.mean(dim=0).max() < 30
    assert noise.var() == pytest.approx(4, rel=0.02)
    assert abs((noise[..., 1:] * noise[..., :-1]).mean()) < 0.05


def test_masked_pixels_take_the_light_and_noise_around_them():
    generator = torch.Generator().manual_seed(0)
    images = 10 + 0.5 * torch.randn(50, 30, 30, generator=generator)
    mask = torch.zeros(images.shape, dtype=torch.bool)
    mask[:, 5:12, 8:16] = True
    filled = fill_masked(images.masked_fill(mask, 1e6), mask, generator)
    assert torch.equal(filled[~mask], images[~mask])
    assert filled[mask].mean() == pytest.approx(10, abs=0.1)
    assert filled[mask].std() == pytest.approx(0.5, rel=0.2)


def test_blemishes_are_slight_and_seeded(source):
    images = source[:200, None]
    made = blemish(images, torch.Generator().manual_seed(1))
    assert torch.equal(made, blemish(images, torch.Generator().manual_seed(1)))
    assert 0.001 < (made - images).abs().sum() / images.abs().sum() < 0.2


def test_a_target_within_the_sources_range_is_not_degraded(target):
    noise = target.conditions["background_noise"][:, 0]
    images = torch.tensor(target.images[:, 0])
    assert (
        match_band(BandSample(images), BandSample(images[noise < np.median(noise)]), 0)[1] is None
    )
