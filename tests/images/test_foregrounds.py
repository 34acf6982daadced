from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

import sbilens
from sbilens.data.architecture import Architecture
from sbilens.data.kinds import TrainingRequest
from sbilens.embeddings.alignment import ALIGNMENT_LOSSES
from sbilens.experiments.experiment import Experiment
from sbilens.images.adaptation.foregrounds import BRIGHTEST_LEVEL, FAINTEST, Foregrounds
from sbilens.images.kind import ImageKind
from sbilens.images.part import ImagePart


def matched(source, folder, change):
    """The training set for a DES target whose lens galaxy has been changed."""
    config = yaml.safe_load(sbilens.init("des_target"))
    change(config["SPECIES"]["GALAXY_1"])
    experiment = Experiment.model_validate({"images": {"source": config}})
    target = sbilens.simulate(experiment, folder / "target.h5", n=600, workers=1)
    data = ImageKind.training_set(ImagePart(), source, target, sbilens.ReadOptions(), 0)
    return data.kind.adapted(data, ImagePart().training, TrainingRequest(None, 0, source, target))


@pytest.fixture(scope="module")
def with_bright_lenses(source_images, tmp_path_factory):
    def brighten(galaxy):
        galaxy["LIGHT_PROFILE_1"]["PARAMETERS"].update(magnitude=20.5, e2=0)

    return matched(source_images, tmp_path_factory.mktemp("bright"), brighten)


@pytest.mark.slow
def test_a_brighter_lens_galaxy_is_found_and_added(with_bright_lenses):
    data, rows = with_bright_lenses, np.arange(600)
    central, nearby = data.source.foregrounds.shares[0]
    assert central > 0.95
    assert nearby == 0
    without = replace(data.source, foregrounds=None).examples(rows, 0)[0]
    made, bare, wanted = (
        images[..., 19:21, 19:21].mean(dim=(1, 2, 3)).median().item()
        for images in (data.source.examples(rows, 0)[0], without, data.target.inputs(rows))
    )
    assert made == pytest.approx(wanted, rel=0.3)
    assert bare < wanted / 3


@pytest.mark.slow
def test_small_einstein_radii_are_not_taken_for_galaxies(source_images, tmp_path):
    def confine(galaxy):
        radii = galaxy["MASS_PROFILE_1"]["PARAMETERS"]["theta_E"]["DISTRIBUTION"]
        radii["PARAMETERS"].update(minimum=0.8, maximum=1.3)

    assert matched(source_images, tmp_path, confine).source.foregrounds is None


def test_galaxies_come_as_often_and_as_bright_as_their_weights_say():
    weights = torch.zeros(2, 2, 1 + BRIGHTEST_LEVEL)
    weights[:, 1, 0], weights[:, 0, 0], weights[0, 0, 4], weights[1, 0, 7] = 1, 0.3, 0.7, 0.7
    noise, generator = torch.tensor([1.0, 10.0]), torch.Generator().manual_seed(0)
    light = Foregrounds(noise, weights).add(torch.zeros(2000, 2, 21, 21), generator)
    peaks = light.amax(dim=(2, 3)) / noise / FAINTEST
    assert (peaks > 0).float().mean(dim=0).tolist() == pytest.approx([0.7, 0.7], abs=0.03)
    assert ((peaks[:, 0] > 0) == (peaks[:, 1] > 0)).float().mean() > 0.8
    for own, level in zip(peaks.T, (3.5, 6.5), strict=True):
        assert own[own > 0].log2().median() == pytest.approx(level, abs=0.2)


@pytest.mark.slow
def test_examples_are_made_on_the_training_device(with_bright_lenses, monkeypatch):
    """torch's meta device computes nothing, but refuses tensors from the CPU as a GPU does."""
    generator = torch.Generator()
    monkeypatch.setattr(torch, "Generator", lambda device: generator)
    feed = replace(with_bright_lenses.source, device="meta", blemishes=True)
    images, _ = feed.examples(np.arange(16), 0)
    assert images.is_meta
    network = with_bright_lenses.kind.build_network(Architecture(options={"contrast": True})).to(
        "meta"
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    summaries, _ = network(images)
    for loss in ALIGNMENT_LOSSES.values():
        assert loss(summaries[:8], summaries[8:]).is_meta
