from pathlib import Path

import numpy as np
import pytest

import sbilens
from sbilens.images.fitting import FIT_VERSION
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses import model as chain
from sbilens.images.lenses.simulation.priors import Dice
from sbilens.images.lenses.simulation.sets import open_set
from sbilens.images.lenses.training import stages

STORED = Path(__file__).parents[2] / "format_2"
SMALL = ["fits=40", "width=16", "batch_size=32"]


@pytest.fixture(scope="module")
def own_set(tmp_path_factory):
    return sbilens.simulate("images-hst", tmp_path_factory.mktemp("own") / "s.h5", n=200, workers=1)


def test_a_data_sets_rows_keep_their_labels(own_set):
    theta = np.stack([lens.theta for lens in open_set(own_set).lenses(np.arange(20))])
    assert theta[:, :5] == pytest.approx(sbilens.ImageData.read(own_set).theta[:20], abs=1e-6)
    assert (theta[:, 7] == 2).all() and np.median(theta[:, 10]) > 3


def test_a_users_set_also_teaches_what_is_no_lens(own_set):
    rows, dice = np.arange(60), Dice(stages.BUILT_IN["population"], None, np.random.default_rng(0))
    pairs = zip(*(open_set(own_set).lenses(rows, own) for own in (None, dice)), strict=True)
    changed = [(lens, other) for lens, other in pairs if not other.is_lens]
    assert 3 < len(changed) < 20
    left = [
        np.abs(a.frames[0].image - a.arcs - b.frames[0].image).sum() / a.arcs.sum()
        for a, b in changed
    ]
    assert min(left) < 0.01 and max(left) > 1  # bare galaxies, and spirals


@pytest.mark.slow
def test_the_chain_trains_on_a_users_set_and_infers_one(own_set, tmp_path):
    overrides, folder = [*SMALL, "epochs=1"], tmp_path / "model"
    sbilens.train("lens", source=own_set, output=folder, overrides=overrides, workers=1)
    few = sbilens.simulate("images-hst", tmp_path / "few.h5", n=3, seed=5, workers=1)
    found = sbilens.infer(folder, few, tmp_path / "p.h5", workers=1)
    assert found.parameters == ("theta_E", "e1", "e2", "center_x", "center_y")
    assert np.array_equal(found.truth, sbilens.ImageData.read(few).theta)
    assert np.median(np.abs(found.conditions["theta_E_fit"] / found.truth[:, 0] - 1)) < 0.1
    assert found.config["inputs"]["einstein_radii"] == pytest.approx([0.5, 2.2], abs=0.2)


@pytest.mark.slow
def test_an_edited_recipe_trains_a_network_that_learns_its_lenses(tmp_path, draw_lens):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text(
        """lenses:
  population:
    mass: {theta_E: {uniform: [0.8, 2.2]}, slope: 2.2}
    source: {absent_share: 0, least_snr: 200}
    galaxy: {off_centre_share: 0}
    space: {share: 1, pixel: 0.15, galaxy_snr: 50, half_pixel_share: 0}
    ground: {share: 0}
"""
    )
    overrides, folder = [*SMALL, "views=1000", "epochs=4"], tmp_path / "model"
    card = sbilens.train(recipe, output=folder, overrides=overrides, workers=1).card
    assert (card.architecture.width, card.architecture.components) == (16, 4)
    assert card.inputs.fit_version == FIT_VERSION and not card.inputs.any_survey
    assert card.provenance["population"]["mass"]["slope"] == 2.2
    fresh = sbilens.simulate(recipe, tmp_path / "fresh.h5", n=40, workers=1)
    options = sbilens.ReadOptions(fit=False)
    found = sbilens.infer(folder, fresh, tmp_path / "p.h5", options=options, workers=1)
    radii, medians = found.truth[:, 0], np.median(found.samples, axis=1)
    assert np.median(np.abs(medians[:, 0] - radii)) < 0.12  # the prior's median misses by 0.35
    assert medians[:, 7] == pytest.approx(2.2, abs=0.01)
    assert not any("training had" in flag for flag in found.flags)
    assert "its pixel is 0.10″" in sbilens.load_model(folder).model_lens([draw_lens()]).flag


def test_validation_rows_are_from_the_whole_set(monkeypatch):
    seen = []
    monkeypatch.setattr(stages.Trainer, "fit", lambda _, *given: seen.extend(given))
    views = stages.Supply(stages.BUILT_IN["population"], None, 0).views(np.arange(100))
    stages.train_reader(views, stages.Training(), 0, None, "cpu")
    assert sorted([*seen[0], *seen[1]]) == list(range(len(views["labels"])))
    assert np.ptp(seen[1]) > 50


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"overrides": ["views=5"]}, "views"),
        ({"overrides": ["estimator=maf"]}, "estimator has no effect"),
        ({"start": "lens", "overrides": ["width=16"]}, "not a lens chain of width 16"),
        ({"target": STORED / "images.h5"}, "--target"),
        ({"labelled": STORED / "arrays.npz"}, "--labelled"),
        ({"source": STORED / "images.h5"}, "too few"),
    ],
)
def test_what_a_chain_cannot_use_is_refused(tmp_path, given, message):
    with pytest.raises(ValueError, match=message):
        sbilens.train("lens", output=tmp_path / "model", **given)
    assert not list(tmp_path.iterdir())


def test_a_chain_of_format_2_gives_its_stored_posteriors(tmp_path):
    """It was stored with a width of 8, to be small, though its card says 24 as all did."""
    stored = sbilens.Posteriors.read(STORED / "chain_posteriors.h5")
    model, options = sbilens.load_model(STORED / "chain_model"), sbilens.ReadOptions(fit=False)
    assert (model.card.architecture.width, model.card.inputs.fit_version) == (8, 1)
    found = sbilens.infer(
        model, STORED / "images.h5", tmp_path / "p.h5", draws=20, options=options, workers=1
    )
    assert (found.parameters, found.flags) == (stored.parameters, stored.flags)
    assert np.array_equal(found.truth, stored.truth)
    assert found.samples == pytest.approx(stored.samples, abs=1e-3)


def test_a_chain_of_an_older_fit_gives_its_networks_posterior_checked(
    monkeypatch, caplog, draw_lens
):
    lens, current = [draw_lens()], sbilens.load_model("lens")
    alone, both = (current.model_lens(lens, fit=fit) for fit in (False, True))
    assert "train it again" not in caplog.text
    monkeypatch.setattr(chain, "FIT_VERSION", FIT_VERSION + 1)
    found = (older := sbilens.load_model("lens")).model_lens(lens)
    assert "sbilens train lens" in caplog.text
    assert found.samples == pytest.approx(alone.samples, abs=1e-3)
    assert both.samples[:, 0].std() < 0.8 * found.samples[:, 0].std()
    assert found.conditions["chi2"] == both.conditions["chi2"] and not found.flag
    monkeypatch.setattr(chain, "fit_reading", lambda *_, **known: LensFit(failure="it diverged"))
    assert "poor fit" in older.model_lens(lens).flag
