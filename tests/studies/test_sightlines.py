from pathlib import Path
from types import SimpleNamespace

import pytest

import sbilens
from sbilens.studies import sightlines

FOLDER = Path(__file__).parents[1] / "format_1"


def recover(path):
    models = {"main": sbilens.load_model(FOLDER / "sightlines_model")}
    return sightlines._recover(models, [path], SimpleNamespace(main="main", seed=0))


def test_a_population_that_cannot_be_fitted_is_reported_as_refused(monkeypatch):
    def refuse(posteriors, **options):
        raise ValueError("too narrow")

    monkeypatch.setattr(sightlines, "infer_population", refuse)
    scores, first_draw = recover(FOLDER / "sightlines.h5")
    assert (scores["methods"], first_draw) == ({"main": {"refused": "too narrow"}}, {})


def test_a_set_that_does_not_fit_the_model_stops_the_study(field_sightlines):
    with pytest.raises(ValueError, match="Simulate both with the same"):
        recover(field_sightlines)
