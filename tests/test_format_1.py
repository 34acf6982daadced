"""Files written by version 0.1.0. They are never written again: later versions must open them."""

import json
from pathlib import Path

import numpy as np
import pytest

import sbilens
from sbilens.models.folder import save_model

FOLDER = Path(__file__).parent / "format_1"
LOG_DENSITIES = "log_densities.npz"  # by version 0.1.0, at each row's first eight stored draws


# The `degrading` model is a MAF that blurs and adds noise to the images that it is given.
@pytest.mark.parametrize(
    ("name", "kind"), [("images", "images"), ("degrading", "images"), ("sightlines", "sightlines")]
)
def test_a_stored_model_gives_its_stored_posteriors(tmp_path, name, kind):
    stored = sbilens.Posteriors.read(FOLDER / f"{name}_posteriors.h5")
    found = sbilens.infer(
        FOLDER / f"{name}_model",
        FOLDER / f"{kind}.h5",
        tmp_path / "p.h5",
        draws=stored.samples.shape[1],
        seed=stored.seed,
    )
    assert (found.parameters, found.names, found.flags) == (
        stored.parameters,
        stored.names,
        stored.flags,
    )
    for array in ("truth", "prior_samples", "marginal_samples", "natural_samples", "grid"):
        assert np.array_equal(getattr(found, array), getattr(stored, array))
    assert found.samples == pytest.approx(stored.samples, abs=1e-4)
    if kind == "sightlines":
        assert found.density == pytest.approx(stored.density, rel=1e-3, abs=1e-4)


# `recalibrated` also has dropout and a refined density, and `paper` is the Bayesian graph network.
@pytest.mark.parametrize(
    ("name", "kind", "points"),
    [
        ("images", "images", "images"),
        ("degrading", "images", "degrading"),
        ("recalibrated", "images", "images"),
        ("sightlines", "sightlines", "sightlines"),
        ("paper", "sightlines", "sightlines"),
    ],
)
def test_a_stored_model_has_the_log_density_that_it_had(tmp_path, name, kind, points):
    theta = sbilens.Posteriors.read(FOLDER / f"{points}_posteriors.h5").samples[:, :8]
    if kind == "images":
        observations = sbilens.ImageData.read(FOLDER / "images.h5").images
    else:
        data = sbilens.SightlineData.read(FOLDER / "sightlines.h5")
        observations = data.observe(np.arange(len(data)), seed=data.seed)
    model, expected = sbilens.load_model(FOLDER / f"{name}_model"), np.load(FOLDER / LOG_DENSITIES)
    save_model(model, tmp_path / "again")
    for own in (model, sbilens.load_model(tmp_path / "again")):
        assert own.log_prob(theta, observations) == pytest.approx(expected[name], abs=1e-4)
    old = json.loads((FOLDER / f"{name}_model/model.json").read_text())
    assert all(own.card.provenance[key] == old[key] for key in ("seed", "training", "history"))
