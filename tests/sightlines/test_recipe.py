"""`kappa` through the commands that every experiment has."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

import sbilens
from sbilens.experiments.loading import load_experiment
from sbilens.sightlines.kappa import examples
from sbilens.sightlines.kappa.part import KappaPart
from sbilens.sightlines.kappa.surveys import SurveyBands

STORED = Path(__file__).parents[1] / "format_2"
SHALLOW = ["depths=[22,23.5]"]


def test_init_prints_the_prior_that_the_shipped_model_has(kappa_model):
    printed = KappaPart(**yaml.safe_load(sbilens.init("kappa"))["kappa"])
    assert printed.prior == kappa_model.card.inputs.prior
    assert printed.skies == kappa_model.card.provenance["skies"]


def test_a_prior_that_runs_backwards_is_refused():
    with pytest.raises(ValueError, match=r"depths: give the values from the least to the most"):
        load_experiment("kappa", ["depths=[25,23]"])


def test_a_model_of_format_2_gives_its_stored_posterior(tmp_path):
    stored = sbilens.Posteriors.read(STORED / "conditioned_posteriors.h5")
    options = sbilens.ReadOptions(
        center="149.90994 2.089997", z_lens=0.5, z_source=1.3, aperture=60, depth=24
    )
    model, catalog = STORED / "conditioned_model", STORED / "conditioned.csv"
    found = sbilens.infer(model, catalog, tmp_path / "p.h5", options=options, draws=20)
    assert found.samples == pytest.approx(stored.samples, abs=1e-4)
    assert found.row_prior_density == pytest.approx(stored.row_prior_density, abs=1e-3)
    with pytest.raises(ValueError, match="knows only random directions"):
        sbilens.infer(
            model, catalog, tmp_path / "p.h5", options=replace(options, centred_on="lens")
        )


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("kappa") / "set.h5"
    return sbilens.simulate("kappa", path, n=300, workers=1, overrides=SHALLOW)


@pytest.mark.slow
def test_the_shipped_model_is_calibrated_and_sharp_on_its_prior(simulated, tmp_path):
    found = sbilens.infer("kappa", simulated, tmp_path / "p.h5", draws=400, workers=1)
    assert len(found) == 300
    assert sbilens.calibrate(found, tmp_path / "report")["verdict"] == "pass"
    draws, prior = found.samples[..., 0], found.row_prior_samples[..., 0]
    assert np.median(draws.std(axis=1) / prior.std(axis=1)) < 0.8
    misses = (np.abs(np.median(own, axis=1) - found.truth[:, 0]).mean() for own in (draws, prior))
    assert next(misses) < 0.88 * next(misses)


@pytest.mark.slow
@pytest.mark.parametrize("stored", [True, False])
def test_a_small_model_is_trained_and_takes_only_its_own_range(
    simulated, stored, tmp_path, monkeypatch
):
    monkeypatch.setattr(examples, "_SURVEYS_PER_PATCH", 4)
    # Every row then comes again for the prior, and not a random half, so epochs can be compared.
    monkeypatch.setattr(examples, "RingFeed", partial(examples.RingFeed, blind_share=1.0))
    overrides = [*SHALLOW, "skies=4", "patches=1", "width=16", "epochs=9", "batch_size=128"]
    source = simulated if stored else None
    sbilens.train("kappa", source=source, output=tmp_path / "m", overrides=overrides, workers=1)
    model = sbilens.load_model(tmp_path / "m")
    assert model.card.history[-1]["training_loss"] < model.card.history[0]["training_loss"]
    hsc = model.census.expectation(SurveyBands({"i": 27.0}, 23.0)).baseline.galaxies
    assert hsc == pytest.approx(8.7, rel=0.25)  # per arcmin²
    options = sbilens.ReadOptions(center="149.90994 2.089997", z_source=1.3, depth=24)
    with pytest.raises(ValueError, match=r"--depth: must be from 22 to 23\.5"):
        sbilens.infer(model, STORED / "conditioned.csv", tmp_path / "p.h5", options=options)
