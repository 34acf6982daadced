import numpy as np
import pytest
import torch

import sbilens
from sbilens.data.kinds import TrainingRequest
from sbilens.images.adaptation.real_galaxies import RealGalaxies
from sbilens.images.kind import ImageKind
from sbilens.images.part import ImagePart
from sbilens.models.reading import read_training_set

NOISE, PEAK = 0.003, 0.1


def galaxies(count, noise=NOISE):
    y, x = np.mgrid[:40, :40] - 19.5
    light = PEAK * np.exp(-(x**2 + y**2) / 18)
    return np.random.default_rng(0).normal(light, noise, (count, 1, 40, 40)).astype(np.float32)


def read(source, folder, cutouts, target=None):
    np.save(folder / "galaxies.npy", cutouts)
    options = sbilens.ReadOptions(pixel_scale=0.263, zero_point=22.5)
    request = TrainingRequest(None, 0, source, target, options, galaxies=[folder / "galaxies.npy"])
    return read_training_set(ImageKind, ImagePart(), request)


def test_backgrounds_have_the_galaxies_light_and_new_noise_at_their_level():
    cutouts = torch.from_numpy(galaxies(3))
    light, noise = RealGalaxies.of(cutouts).draw(400, torch.Generator().manual_seed(0))
    assert light[..., 19:21, 19:21].mean(dim=(1, 2, 3)).median() == pytest.approx(PEAK, rel=0.15)
    assert noise.std() == pytest.approx(NOISE, rel=0.05)
    corners = torch.cat([noise, cutouts])[..., :8, :].flatten(1)
    assert (corners.corrcoef() - torch.eye(403)).abs().max() < 0.35


def test_the_galaxies_and_the_arcs_that_judge_a_model_are_not_trained_on(source_images, tmp_path):
    data = read(source_images, tmp_path, galaxies(16))
    assert len(data.source.backgrounds.light) == 12
    assert len(np.unique(data.labelled.groups)) == 4
    assert not np.isin(data.labelled.theta[:, 0], data.labels[:, 0]).any()
    made, real = data.source.examples(np.arange(300), 0)[0], data.labelled.inputs(np.arange(300))
    steps = [images[..., :4, :].diff().abs().median().item() for images in (made, real)]
    assert steps[0] == pytest.approx(steps[1], rel=0.06)


@pytest.mark.parametrize(
    ("cutouts", "cause"), [(galaxies(5), "12 are needed"), (galaxies(16, 1e-4), "under half of")]
)
def test_too_few_galaxies_or_too_noisy_a_source_is_refused(source_images, tmp_path, cutouts, cause):
    with pytest.raises(ValueError, match=cause):
        read(source_images, tmp_path, cutouts)


@pytest.mark.slow
def test_small_images_that_are_only_noisier_get_their_noise_and_no_blur(tmp_path):
    def written(name, count, noise):
        rng, (y, x) = np.random.default_rng(count), np.mgrid[:16, :16] - 7.5
        peak, size = rng.uniform([1, 1.5], [3, 3], (count, 2)).T[..., None, None, None]
        images = rng.normal(peak * np.exp(-(x**2 + y**2) / 2 / size**2), noise)
        labels = {"peak": peak.ravel(), "size": size.ravel()}
        return sbilens.write_images(tmp_path / name, images, labels, pixel_scale=0.2, bands=["r"])

    request = TrainingRequest(None, 0, written("s.h5", 1500, 0.05), written("t.h5", 500, 0.3))
    data = read_training_set(ImageKind, ImagePart(), request)
    (found,) = data.source.degradation
    assert found.blurs == ((0.0, 0.0),) and not data.kind.preparation
    noise = np.sqrt(np.quantile(found.extra_variances, [0.16, 0.84]) + found.own_variance)
    assert noise == pytest.approx(0.3, rel=0.04)
