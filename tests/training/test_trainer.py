import shutil
import subprocess
import sys
from dataclasses import dataclass

import h5py
import numpy as np
import pytest
import torch

import sbilens
from sbilens.data.feeds import Feed, numbered
from sbilens.embeddings.base import Embedding
from sbilens.estimators.estimator import Estimator
from sbilens.sightlines.part import SightlinePart
from sbilens.training.checkpoint import Checkpoint
from sbilens.training.hardware import Hardware
from sbilens.training.optimiser import learning_rate
from sbilens.training.selection import BestOfEach
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer, split_rows

QUICK = ["epochs=2", "width=4"]


def train(source, output, *overrides, experiment="images-des", **options):
    return sbilens.train(
        experiment, source=source, output=output, overrides=[*QUICK, *overrides], **options
    )


def same_weights(first, second):
    return all(
        torch.equal(value, second.net.state_dict()[name])
        for name, value in first.net.state_dict().items()
    )


@dataclass(frozen=True, kw_only=True)
class NoisyLabels(Feed):
    def inputs(self, rows):
        return self.examples(rows, 0)[0]

    def examples(self, rows, seed):
        noise = np.random.default_rng(seed).normal(0, 0.5, (len(rows), 1))
        return torch.tensor(self.theta[rows] + noise).float(), self.theta[rows]


class Line(Embedding):
    def __init__(self, inputs=1):
        super().__init__(features=4)
        self.layer = torch.nn.Linear(inputs, 4)

    def forward(self, inputs):
        return self.layer(inputs.flatten(1)), torch.zeros(())


def gaussian_trainer(name, **settings):
    torch.manual_seed(0)
    theta = np.random.default_rng(0).normal(size=(4000, 1))
    feed, hardware = (
        NoisyLabels(names=numbered(4000), theta=theta),
        Hardware(torch.device("cpu"), torch.float32),
    )
    return Trainer(Line(), Estimator(name, 1, 4), feed, None, Training(**settings), 0, hardware)


@pytest.mark.parametrize("name", ["mixture", "gaussian", "spline", "maf"])
def test_training_finds_the_closed_form_posterior(name):
    trainer = gaussian_trainer(
        name, epochs=8, learning_rate=0.03 if name in ("mixture", "gaussian") else 0.003
    )
    trainer.fit(*split_rows(trainer.source, 0.1, 0))
    with torch.no_grad():
        embeddings = trainer.network.members(torch.tensor([[1.0]]))
        draws = trainer.estimator.from_noise(torch.randn(1, 20_000, 3), embeddings)
    assert draws.mean() == pytest.approx(1 / 1.25, abs=0.06)
    assert draws.std() == pytest.approx(0.2**0.5, rel=0.08)


def test_training_stops_early_and_keeps_the_best_epoch():
    trainer = gaussian_trainer(
        "gaussian", epochs=100, patience=2, learning_rate=0.1, schedule="constant"
    )
    rows, held_out = split_rows(trainer.source, 0.1, 0)
    losses = [epoch["validation_loss"] for epoch in trainer.fit(rows, held_out)]
    assert np.argmin(losses) == len(losses) - 3
    assert trainer.validation_loss(held_out) == min(losses)


@torch.no_grad()
def test_each_perceptron_keeps_its_own_best_average():
    net = torch.nn.ParameterList([torch.zeros(2, 1, 1)])
    kept = BestOfEach(net, 2)
    for value, losses in [(1, [3.0, 3.0]), (2, [2.0, 4.0]), (3, [2.5, 3.5])]:
        net[0].fill_(value)
        for _ in range(300):
            kept.follow()
        kept.consider(torch.tensor(losses))
    assert kept.best["0"].flatten() == pytest.approx([2, 1], abs=1e-3)
    assert kept.least.tolist() == [2, 3]


def test_rows_that_a_model_has_learnt_never_judge_it():
    feed, seen = NoisyLabels(names=numbered(1000)), np.arange(1000) % 20 > 0
    rows, held_out = split_rows(feed, 0.1, 0, seen)
    assert sorted(held_out) == np.flatnonzero(~seen).tolist() and len(rows) == 950
    with pytest.raises(ValueError, match="Add new simulations"):
        split_rows(feed, 0.1, 0, np.ones(1000, bool))


def test_the_papers_schedule_halves_the_rate_after_five_stale_epochs():
    settings = SightlinePart.resolved(Training(recipe="paper"))
    rates = [learning_rate(settings, 0.5, [2, 1] + [1.5] * stale) for stale in (4, 5, 9, 10)]
    assert rates == [1e-3, 5e-4, 5e-4, 2.5e-4]


def test_no_patch_of_sky_is_split():
    groups = np.arange(1000) // 30
    rows, held_out = split_rows(NoisyLabels(names=numbered(1000), groups=groups), 0.1, 0)
    assert sorted([*rows, *held_out]) == list(range(1000))
    assert 100 <= len(held_out) < 130
    assert not set(groups[rows]) & set(groups[held_out])


@pytest.mark.slow
@pytest.mark.parametrize("network", ["default", "paper"])
@pytest.mark.parametrize("estimator", ["autoregressive", "mixture", "spline", "maf", "gaussian"])
@pytest.mark.parametrize("experiment", ["images-des", "kappa-lsst"])
def test_every_pairing_trains_with_mmd_and_is_stored_whole(
    tmp_path, few_images, few_sightlines, experiment, network, estimator
):
    data = few_images if experiment == "images-des" else few_sightlines
    overrides = [f"network={network}", f"estimator={estimator}", "alignment=mmd", "epochs=1"]
    overrides += ["match_conditions=false", "interim_prior=nominal"]
    model = train(data, tmp_path / "model", *overrides, experiment=experiment, target=data)
    first, second = (
        sbilens.infer(own, data, tmp_path / "p.h5", draws=8) for own in (model, tmp_path / "model")
    )
    assert np.isfinite(first.samples).all()
    assert np.array_equal(first.samples, second.samples)
    assert first.config["aligned"]


@pytest.mark.slow
def test_weight_zero_is_plain_npe_and_other_weights_are_not(tmp_path, few_images, target_images):
    plain = train(few_images, tmp_path / "plain")
    for weight in (0, 1):
        overrides = ["match_conditions=false", "alignment=coral", f"alignment_weight={weight}"]
        aligned = train(few_images, tmp_path / "aligned", *overrides, target=target_images)
        assert same_weights(plain, aligned) == (weight == 0)


@pytest.mark.slow
def test_target_labels_and_conditions_never_reach_the_model(tmp_path, few_images, target_images):
    scrambled = shutil.copy(target_images, tmp_path / "scrambled.h5")
    with h5py.File(scrambled, "r+") as file:
        for dataset in (file["theta"], *file["drawn"].values(), *file["conditions"].values()):
            dataset[...] = dataset[()][::-1] * 0.9
    models = [
        train(few_images, tmp_path / "m", "alignment=mmd", target=t)
        for t in (target_images, scrambled)
    ]
    assert same_weights(*models)


@pytest.mark.parametrize(
    ("shape", "changes"),
    [((3, 12, 12), ["dropout=0.1"]), ((3, 12, 12), ["optimiser=adam"]), ((5,), [])],
)
def test_a_killed_training_resumes_to_the_same_weights(tmp_path, monkeypatch, shape, changes):
    """With several bands, a convolution's weights are not contiguous."""
    rng, save, saves = np.random.default_rng(0), Checkpoint.save, []
    x = rng.normal(size=(60, *shape))
    np.savez(tmp_path / "set.npz", x=x, theta=np.abs(x.reshape(60, -1)[:, 0]))

    def trained(name):
        overrides = ["epochs=4", "interim_prior=nominal", *changes]
        return train(tmp_path / "set.npz", tmp_path / name, *overrides, experiment="arrays")

    def save_then_die(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 2:
            raise KeyboardInterrupt

    whole = trained("whole")
    monkeypatch.setattr("sbilens.training.trainer.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Checkpoint, "save", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        trained("broken")
    assert not (tmp_path / "broken").exists()
    assert same_weights(whole, trained("broken"))
    assert len(saves) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "set.npz", "whole"]


def test_bad_training_data_gives_one_message_and_no_model(tmp_path, few_images):
    damaged = shutil.copy(few_images, tmp_path / "damaged.h5")
    with h5py.File(damaged, "r+") as file:
        file["images"][:60, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="no longer finite"):
        train(damaged, tmp_path / "model")
    with h5py.File(damaged, "r+") as file:
        file["drawn/PLANE_1-OBJECT_1-MASS_PROFILE_1-theta_E"][3] = file["theta"][3, 0] = 7.0
    with pytest.raises(ValueError, match="1 labels of theta_E"):
        train(damaged, tmp_path / "model")
    with pytest.raises(ValueError, match="needs a target"):
        train(few_images, tmp_path / "model", "alignment=mmd")
    assert not (tmp_path / "model").exists()


def test_a_network_of_ones_own(tmp_path, few_images):
    model, images = (
        train(few_images, tmp_path, network=Line(1600)),
        sbilens.ImageData.read(few_images).images,
    )
    with pytest.raises(ValueError, match="own network"):
        sbilens.load_model(tmp_path)
    assert np.array_equal(
        sbilens.load_model(tmp_path, network=Line(1600)).sample(images, 5), model.sample(images, 5)
    )


@pytest.mark.slow
def test_two_processes_under_torchrun_learn(tmp_path, source_images):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = [
        "-m",
        "sbilens",
        "train",
        "images-des",
        "--source",
        source_images,
        "-o",
        tmp_path / "model",
    ]
    subprocess.run(
        [*launcher, "--local-addr=127.0.0.1", *command, "epochs=3", "width=8"],
        check=True,
        timeout=200,
    )
    data = sbilens.ImageData.read(source_images)
    estimates = sbilens.load_model(tmp_path / "model").sample(data.images[:200], 50).mean(axis=1)
    assert np.corrcoef(estimates[:, 0], data.theta[:200, 0])[0, 1] > 0.8


def test_a_loss_for_each_row_is_averaged_and_a_label_may_hold_a_slash(tmp_path):
    class Unaveraged(Line):
        def forward(self, inputs):
            summary, _ = super().forward(inputs)
            return summary, summary.square().mean(dim=1)

    rng = np.random.default_rng(0)
    images, labels = rng.normal(size=(100, 1, 12, 12)), {"M/L": rng.random(100)}
    path = sbilens.write_images(tmp_path / "own.h5", images, labels, pixel_scale=0.2, bands=["r"])
    model = train(path, tmp_path / "model", network=Unaveraged(144))
    found = sbilens.infer(model, path, tmp_path / "p.h5", draws=10)
    assert found.parameters == ("M/L",) and np.array_equal(found.truth[:, 0], labels["M/L"])
