import json
import shutil

import numpy as np
import pytest
import torch

import sbilens
from sbilens.models.outliers import flag_missing_arcs


@pytest.fixture(scope="module")
def model(image_model):
    return sbilens.load_model(image_model)


@pytest.fixture(scope="module")
def target(target_images):
    return sbilens.ImageData.read(target_images)


def test_the_model_has_learnt_the_target_without_its_labels(model, target):
    errors = model.sample(target.images, 50).mean(axis=1) - target.theta
    assert 1 - errors[:, 0].var() / target.theta[:, 0].var() > 0.85
    assert model.card.shift_p_value > 0.001


def test_draws_depend_on_the_observation_and_seed_alone(
    model, target, field_model, field_sightlines
):
    catalogs = sbilens.SightlineData.read(field_sightlines).observe(np.arange(300), seed=0)
    rows = np.array([290, 3, 17])
    for own, many, few in [
        (model, target.images[:300], target.images[rows]),
        (sbilens.load_model(field_model), catalogs, catalogs.take(rows)),
    ]:
        draws = own.sample(many, 20)
        assert own.sample(few, 20) == pytest.approx(draws[rows], abs=1e-4)
        assert not np.allclose(own.sample(few, 20, seed=1), draws[rows], atol=1e-3)
        assert (
            abs(
                np.corrcoef(
                    draws[:, 0, 0] - draws[:, 1, 0], np.roll(draws[:, 0, 0] - draws[:, 1, 0], 1)
                )[0, 1]
            )
            < 0.25
        )


def test_outliers_are_flagged_at_the_stated_rate(model, target):
    def flags(images):
        return model.posteriors([model.card.instrument.feed(images)], draws=2, seed=0).flags

    assert np.mean([bool(flag) for flag in flags(target.images)]) < 0.04
    blank = np.random.default_rng(0).normal(0, 0.003, (5, 1, 40, 40))
    assert all("noise in g is above" in flag for flag in flags(target.images[:5] + 30 * blank))
    broken = np.array(target.images[:2])
    broken[0, 0, 0, 0] = np.nan
    assert "not finite" in flags(broken)[0]
    assert np.isnan(model.sample(broken, 2)).all(axis=(1, 2)).tolist() == [True, False]


def test_sbi_gets_the_same_posterior(model, target):
    from sbi.diagnostics import run_sbc

    posterior, images = model.to_sbi(), torch.tensor(target.images[:100])
    theta = torch.tensor(target.theta[:100]).float()
    theirs = posterior.log_prob(theta[:1], x=images[:1], norm_posterior=False)
    assert theirs.numpy() == pytest.approx(model.log_prob(theta[:1], images[:1]), abs=1e-4)
    torch.manual_seed(0)
    ranks, _ = run_sbc(theta, images, posterior, num_posterior_samples=200, show_progress_bar=False)
    ours = (model.sample(images, 200) < theta.numpy()[:, None]).sum(axis=1)
    assert np.abs(ranks.numpy() - ours).mean() < 10


def test_sbi_takes_catalogs_as_embeddings(field_model, field_sightlines):
    model = sbilens.load_model(field_model)
    catalogs = sbilens.SightlineData.read(field_sightlines).observe([0], seed=0)
    torch.manual_seed(0)
    theirs = model.to_sbi().sample((5000,), x=model.embed(catalogs), show_progress_bars=False)
    assert theirs.mean() == pytest.approx(model.sample(catalogs, 5000).mean(), abs=0.003)


def test_damaged_and_newer_models_are_refused(tmp_path, image_model):
    folder = shutil.copytree(image_model, tmp_path / "model")
    weights, card = folder / "weights.safetensors", folder / "model.json"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        sbilens.load_model(folder)
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade sbilens"):
        sbilens.load_model(folder)
    with pytest.raises(ValueError, match=r"Choose .*model"):
        sbilens.load_model(tmp_path)


def test_an_unconstrained_einstein_radius_is_flagged():
    prior = torch.linspace(0.5, 3, 1000)
    flags = flag_missing_arcs(
        ["", "", "earlier"], torch.stack([1 + prior / 10, prior, prior]), prior
    )
    assert [flag[:7] for flag in flags] == ["", "no arcs", "earlier"]
