import json
import shutil

import numpy as np
import psutil
import pytest
import torch

import sbilens
from sbilens.calibration.verdict import judge
from sbilens.images.prior_flags import flag_missing_arcs


@pytest.fixture(scope="module")
def model(image_model):
    return sbilens.load_model(image_model)


@pytest.fixture(scope="module")
def target(target_images):
    return sbilens.ImageData.read(target_images)


def test_the_model_has_learnt_the_target_without_its_labels(model, target):
    errors = model.sample(target.images, 50).mean(axis=1) - target.theta
    assert 1 - errors[:, 0].var() / target.theta[:, 0].var() > 0.85


@pytest.mark.slow
def test_matching_closes_the_gap_that_a_model_without_it_sees(
    tmp_path, model, source_images, target_images
):
    unmatched = sbilens.train(
        "images-des",
        source=source_images,
        target=target_images,
        output=tmp_path / "model",
        overrides=["epochs=2", "width=8", "match_conditions=false"],
    )
    assert unmatched.card.shift_p_value < 0.01 < model.card.shift_p_value


@pytest.mark.slow
def test_trained_models_are_calibrated_on_new_simulations(
    tmp_path, model, target, field_model, field_survey
):
    fields = sbilens.simulate(
        "kappa-lsst", tmp_path / "test.h5", n=300, workers=1, test=True, overrides=field_survey
    )
    found = sbilens.infer(field_model, fields, tmp_path / "kappa.h5", draws=100, workers=1)
    lenses = model.posteriors([model.feed(target.images[:500])], draws=100, seed=0).samples
    for samples, truth in [(found.samples, found.truth), (lenses, target.theta[:500])]:
        middle = samples.mean(axis=1, keepdims=True)
        verdicts = [
            judge(middle + factor * (samples - middle), truth, rng=np.random.default_rng(0)).verdict
            for factor in (1, 0.7)
        ]
        assert verdicts == ["pass", "fail"]


@pytest.mark.slow
def test_the_default_density_fits_images_better_than_a_mixture(tmp_path, source_images, few_images):
    test, losses = sbilens.ImageData.read(few_images), []
    for estimator in ("autoregressive", "mixture"):
        overrides = ["epochs=3", "width=8", f"estimator={estimator}"]
        own = sbilens.train(
            "images-des", source=source_images, output=tmp_path, overrides=overrides
        )
        losses.append(-own.log_prob(test.theta, test.images).mean())
    assert losses[0] < losses[1] - 0.05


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
        return model.posteriors([model.feed(images)], draws=2, seed=0).flags

    # 300 held-out rows fix the limit, so the rate is 1% only to within a factor of about three.
    assert 0.002 < np.mean([bool(flag) for flag in flags(target.images)]) < 0.035
    blank = np.random.default_rng(0).normal(0, 0.003, (5, 1, 40, 40))
    assert all("noise in g is above" in flag for flag in flags(target.images[:5] + 30 * blank))
    broken = np.array(target.images[:2])
    broken[0, 0, 0, 0] = np.nan
    assert "not finite" in flags(broken)[0]
    with pytest.warns(UserWarning, match="1 of 2 observations are flagged"):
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
    prior = np.linspace(0.5, 3, 1000)
    posteriors = sbilens.Posteriors(
        np.stack([1 + prior / 10, prior, prior]),
        parameters=("theta_E",),
        flags=("", "", "earlier"),
        prior_samples=prior,
    )
    assert [flag[:7] for flag in flag_missing_arcs(posteriors).flags] == ["", "no arcs", "earlier"]


def test_a_card_outlives_the_training_settings_that_it_records(tmp_path, image_model, target):
    folder = shutil.copytree(image_model, tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    card["provenance"] = {"training": {"an_option_since_dropped": True}}
    (folder / "model.json").write_text(json.dumps(card))
    edited, original = (
        sbilens.load_model(own).log_prob(target.theta[:5], target.images[:5])
        for own in (folder, image_model)
    )
    assert np.array_equal(edited, original)


def test_draws_that_would_not_fit_in_memory_are_refused(model, monkeypatch):
    free = psutil.virtual_memory()._replace(available=3 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: free)
    model.check_draws(2000, 10_000)
    with pytest.raises(ValueError, match=r"4.0 GB of memory.*Lower --draws"):
        model.check_draws(2000, 100_000)
