import numpy as np
import pytest

import sbilens
from sbilens.populations.inference import infer_population

pytestmark = pytest.mark.slow


def errors(model, rows):
    draws = sbilens.infer(model, rows["x"], draws=300).samples
    return (draws.mean(axis=1) - rows["theta"]) / draws.std(axis=1)


def test_a_model_is_calibrated_on_a_noisier_target_and_keeps_its_population(lines):
    seen = {"noise": 0.2, "correlated": 0.15, "offset": 0.2}
    model = sbilens.train(source=lines(3000, 0), target=lines(1000, 1, brighter=True, **seen)["x"])
    found = errors(model, lines(2000, 2, **seen))
    assert found.mean(axis=0) == pytest.approx(0, abs=0.12)
    assert found.std(axis=0) == pytest.approx(1, abs=0.1)
    assert "another population of height" in model.card.adaptation.changes


def test_a_gain_is_a_shared_error_until_labels_measure_it(lines):
    source, seen = lines(3000, 0), {"gain": 1.1, "brighter": True}
    target = lines(1000, 1, **seen)["x"]
    blind = sbilens.train(source=source, target=target)
    assert "change of gain" in blind.card.target_doubt
    mu = infer_population(sbilens.infer(blind, target[:300]), parameter="height").metrics["mu"]
    assert 0.1 < mu["std"] < 0.4
    assert abs(mu["median"] - 2.4) < 2 * mu["std"]

    told = sbilens.train(source=source, target=target, labelled=lines(100, 3, **seen))
    assert told.card.target_verdict != "fail"
    mu = infer_population(sbilens.infer(told, target[:300]), parameter="height").metrics["mu"]
    assert mu["std"] < 0.02
    assert mu["median"] == pytest.approx(2.4, abs=0.04)


def test_labels_correct_what_was_not_matched_in_draws_and_densities_alike(lines, tmp_path):
    seen = {"noise": 0.2, "offset": 0.05}
    settings = {"overrides": ["match_conditions=false"], "output": tmp_path / "model"}
    sbilens.train(source=lines(2000, 0), labelled=lines(300, 1, **seen), **settings)
    model, test = sbilens.load_model(tmp_path / "model"), lines(1000, 2, **seen)
    found = errors(model, test)
    assert found.mean(axis=0) == pytest.approx(0, abs=0.2)
    assert found.std(axis=0) == pytest.approx(1, abs=0.2)

    axes = np.linspace(1, 3, 201)[1:-1], np.linspace(2, 5, 301)[1:-1]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    x = test["x"][np.abs(test["theta"] - [2, 3.5]).sum(axis=1).argmin()][None]
    masses, draws = np.exp(model.log_prob(grid, x)) / 100**2, sbilens.infer(model, x, draws=8000)
    assert masses.sum() == pytest.approx(1, abs=0.01)
    assert masses @ grid == pytest.approx(draws.samples[0].mean(axis=0), abs=0.02)


def test_a_model_is_trained_further_from_a_copy(lines):
    first = sbilens.train(source=lines(200, 0))
    test, source = lines(500, 1), lines(3000, 2)
    before = first.log_prob(test["theta"], test["x"]).mean()
    second = sbilens.train(source=source, start=first)
    assert second.log_prob(test["theta"], test["x"]).mean() > before + 0.1
    assert first.log_prob(test["theta"], test["x"]).mean() == before
    with pytest.raises(ValueError, match="start: has the parameters"):
        sbilens.train(source=source | {"parameters": ["a", "b"]}, start=first)


def test_values_in_unlike_units_each_get_their_own_noise():
    def rows(count, noise):
        rng = np.random.default_rng(count)
        theta = rng.uniform(-1, 1, (count, 2))
        x = rng.normal(theta[:, [0, 0, 1, 1]], noise) * [1, 100, 0.01, 5]
        return {"x": x, "theta": theta, "bounds": [[-1, 1]] * 2}

    model = sbilens.train(source=rows(2000, 0.05), target=rows(1000, 0.15)["x"])
    assert errors(model, rows(1500, 0.15)).std(axis=0) == pytest.approx(1, abs=0.1)
