from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import sbilens
from sbilens.arrays.kind import ArrayKind
from sbilens.data.architecture import Architecture
from sbilens.data.training_set import Adaptation
from sbilens.models.card import Card
from sbilens.models.correction import Correction
from sbilens.models.labelled import learn_from_labels, learn_from_set
from sbilens.models.model import Model
from sbilens.models.passes import Rows
from sbilens.models.target import judge_on_target

NOISE = 0.5
SHRINKING = 1 / (1 + NOISE**2)


class Exact(Model):
    """The posterior of a standard normal θ, for x = θ + noise."""

    def __init__(self, **changes):
        card = Card(
            inputs=ArrayKind(x_shape=(1,)),
            parameters=("a",),
            bounds=[(None, None)],
            architecture=Architecture(),
            calibration_verdict="pass",
            **changes,
        )
        quantiles = stats.norm.ppf(np.random.default_rng(0).random((5000, 1)))
        super().__init__(card, {"prior_samples": torch.tensor(quantiles).float()})

    def infer_rows(self, feed, *, draws, seed):
        noise = np.random.default_rng(seed).normal(size=(len(feed), draws, 1))
        samples = SHRINKING * feed.x[:, None] + SHRINKING**0.5 * NOISE * noise
        return Rows([""] * len(feed), {"samples": samples.astype(np.float32)})


def rows(model, count, seed, *, mean=0, spread=1, gain=1, offset=0, noise=NOISE):
    rng = np.random.default_rng(seed)
    theta = rng.normal(mean, spread, (count, 1))
    return replace(model.feed(rng.normal(gain * theta + offset, noise)), theta=theta)


def test_a_right_model_passes_and_is_left_alone():
    learn_from_labels(model := Exact(), rows(model, 300, 1), 0)
    assert model.card.correction is None
    assert model.card.calibration_verdict == model.card.target_verdict == "pass"


def test_a_gain_an_offset_and_more_noise_are_corrected():
    seen = {"gain": 1.5, "offset": 0.7, "noise": 1.0}
    learn_from_labels(model := Exact(), rows(model, 600, 1, **seen), 0)
    assert model.card.target_verdict == "pass"
    found = model.posteriors([test := rows(model, 2000, 2, **seen)], draws=200, seed=0)
    precision = 1 + 1.5**2
    exact = 1.5 * (test.x - 0.7) / precision
    assert (found.samples.mean(axis=1) - exact).std() < 0.1
    assert found.samples.std(axis=1).mean() == pytest.approx(precision**-0.5, rel=0.1)
    assert found.shared_errors["labels"].mean() == pytest.approx((600 * precision) ** -0.5, rel=0.1)


def test_labelled_rows_of_another_population_do_not_become_the_prior():
    learn_from_labels(model := Exact(), rows(model, 400, 1, mean=1.5, spread=0.5), 0)
    assert model.card.correction is None
    assert model.card.target_verdict == "pass"


def test_a_fault_that_no_correction_mends_fails():
    feed = rows(model := Exact(), 600, 1)
    wild = np.where(np.arange(600) % 5, 0, 6)[:, None] * np.random.default_rng(2).normal(
        size=(600, 1)
    )
    learn_from_labels(model, replace(feed, x=feed.x + wild), 0)
    assert model.card.calibration_verdict == "fail"


def test_rows_that_share_a_background_count_as_few():
    feed, groups = rows(model := Exact(), 2000, 1), np.arange(2000) % 10
    shared = np.random.default_rng(3).normal(0, NOISE, 10)[groups, None]
    learn_from_labels(model, replace(feed, x=feed.theta + shared, groups=groups), 0)
    assert model.card.target_verdict == "inconclusive"
    assert model.card.correction is None


@pytest.mark.parametrize(
    ("bounds", "posterior"),
    [
        ((0, 2), stats.beta(3, 5, scale=2)),
        ((1, None), stats.gamma(4, 1, 0.2)),
        ((None, 0), stats.weibull_max(3)),
        ((None, None), stats.norm(1, 0.3)),
    ],
)
def test_a_corrected_density_is_that_of_the_corrected_draws(bounds, posterior):
    correction = Correction(
        bounds=[bounds], centre=[0], spread=[1], shift=[0.5], slope=[-0.3], scale=[1.3]
    )
    draws = posterior.rvs((1, 20_000, 1), random_state=0)
    grid = np.linspace(-6, 6, 4001)
    density = correction.on_grid(grid, posterior.pdf(grid)[None], draws)[0]
    levels = np.interp(
        np.quantile(correction.apply(draws), [0.05, 0.5, 0.95]), grid, density.cumsum() * 0.003
    )
    assert levels == pytest.approx([0.05, 0.5, 0.95], abs=0.015)


@pytest.mark.parametrize(
    ("found", "doubt"),
    [
        ({}, "not matched"),
        ({"aligned": True, "adaptation": Adaptation()}, "aligned with"),
        ({"adaptation": Adaptation(), "shift_p_value": 0.001}, "can tell its target"),
        ({"adaptation": Adaptation(p_value=1e-9)}, "no change of noise"),
        ({"adaptation": Adaptation(p_value=0.5, shared_errors={"gain": [[2], [0]]})}, "of gain"),
        ({"adaptation": Adaptation(p_value=0.5, shared_errors={"gain": [[0.01], [0]]})}, None),
    ],
)
def test_with_a_target_a_pass_needs_more_than_the_source(found, doubt):
    judge_on_target(model := Exact(**found), rows(model, 50, 1).unlabelled(), 0)
    assert model.card.calibration_verdict == ("inconclusive" if doubt else "pass")
    assert doubt in " ".join(model.card.doubts()) if doubt else not list(model.card.doubts())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("kappa", 150), ("lens", 30)])
def test_the_built_in_kinds_are_judged_on_labelled_sets(name, count, tmp_path):
    path = sbilens.simulate(name, tmp_path / "set.h5", n=count, workers=1)
    learn_from_set(model := sbilens.load_model(name), path, 0, 1)
    assert model.card.target_verdict == ("pass" if count > 100 else "inconclusive")
    assert model.card.correction is None
