"""The shipped weights, through the commands, on the population of their own recipe."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import sbilens
from sbilens.experiments.loading import load_experiment
from sbilens.images.lenses.labels import PARAMETERS
from sbilens.images.lenses.simulation.population import draw_population
from sbilens.images.lenses.simulation.sets import open_set

COUNT = 240  # the median error of 80 slopes varies by 15%, which hides their gain on the prior
# The most that the median error, and the median width, may be of what the prior alone gives.
SHARPNESS = {"theta_E": 0.17, "e1": 0.7, "e2": 0.7, "center_x": 0.35, "center_y": 0.35}
SHARPNESS |= {"gamma1": 0.95, "gamma2": 0.95, "slope": 0.9}
SHARPNESS |= {"source_x": 0.3, "source_y": 0.3, "magnification": 0.8}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    lenses = sbilens.simulate("lens", folder / "set.h5", n=COUNT, seed=1, workers=1)
    return sbilens.infer("lens", lenses, folder / "posteriors.h5", workers=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", PARAMETERS)
def test_the_shipped_model_is_sharp_and_covers(found, name):
    column = found.parameters.index(name)
    draws, truth = found.samples[..., column], found.truth[:, column]
    lowest, low, middle, high, highest = np.percentile(draws, [2.5, 16, 50, 84, 97.5], axis=1)
    assert 0.53 <= np.mean((low < truth) & (truth < high)) <= 0.83
    assert np.mean((lowest < truth) & (truth < highest)) >= 0.86
    prior = np.percentile(found.prior_samples[:, column], [16, 50, 84])
    assert np.median(high - low) < SHARPNESS[name] * (prior[2] - prior[0])
    assert np.median(np.abs(middle - truth)) < SHARPNESS[name] * np.median(np.abs(prior[1] - truth))


@pytest.mark.slow
def test_its_posteriors_pass_calibration_and_give_a_population(found, tmp_path):
    assert sbilens.calibrate(found, tmp_path / "calibration")["verdict"] != "fail"
    # A sample with a third of faint lenses, which is over the limit for foreign flags.
    faint = np.array([flag.startswith("no lens") and ";" not in flag for flag in found.flags])
    sound = np.flatnonzero([not flag for flag in found.flags])[: 2 * faint.sum()]
    assert faint.sum() >= 3
    sample = found.take(np.r_[sound, np.flatnonzero(faint)])
    mu = sbilens.population(sample, tmp_path / "population", parameter="theta_E")["mu"]
    assert mu["median"] == pytest.approx(found.truth[sound, 0].mean(), abs=0.1)


def test_the_default_recipe_is_what_the_weights_were_trained_on(tmp_path):
    (tmp_path / "copy.yaml").write_text(sbilens.init("lens"), encoding="utf-8")
    part, model = load_experiment(tmp_path / "copy.yaml").part("lenses"), sbilens.load_model("lens")
    assert part.population == model.card.provenance["population"]
    assert part.training.width == model.card.architecture.width
    mass = draw_population(20_000, np.random.default_rng(0), part.population).mass
    for name, trained in zip(PARAMETERS[:8], model.arrays["prior_samples"].T, strict=False):
        assert ks_2samp(mass["gamma" if name == "slope" else name], trained).pvalue > 1e-3, name


def test_a_set_follows_an_edited_prior_and_its_seed(tmp_path):
    def labels(name, **given):
        overrides = ["population.mass.theta_E={uniform: [1, 1.1]}"]
        path = sbilens.simulate("lens", tmp_path / name, n=8, overrides=overrides, **given)
        return open_set(path).labels["theta_E"]

    first = labels("a.h5")
    assert ((first > 1) & (first < 1.1)).all() and np.array_equal(first, labels("b.h5"))
    assert not {*first} & {*labels("c.h5", test=True), *labels("d.h5", seed=1)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("mass.thetaE=1", "mass.thetaE is not a prior"),
        ("mass.theta_E={uniform: [1]}", "mass.theta_E must be a number, or a distribution"),
        ("mass.theta_E={gauss: [1, 2]}", "mass.theta_E must be a number, or a distribution"),
        ("mass.theta_E={normal: [1, 1]}", "mass.theta_E must stay within"),
        ("disc.share=25", "disc.share must stay within 0 and 1"),
        ("space.pixel=0.001", "space.pixel must stay within"),
    ],
)
def test_a_prior_that_cannot_be_drawn_is_refused_by_name(tmp_path, override, message):
    with pytest.raises(ValueError, match=message):
        sbilens.simulate("lens", tmp_path / "set.h5", overrides=[f"population.{override}"])
