import json
import logging

import numpy as np
import pytest
from scipy import stats

import sbilens
from sbilens.images.lenses.known import steering_of
from sbilens.images.lenses.labels import PARAMETERS
from sbilens.images.lenses.quantities import QUANTITIES
from sbilens.images.lenses.simulation.sets import open_set
from sbilens.images.lenses.steering import LabelMixture, Steering

SLOPE, CENTRE = PARAMETERS.index("slope"), np.array([0.3, -0.1])


@pytest.fixture(scope="module")
def model():
    return sbilens.load_model("lens")


@pytest.fixture(scope="module")
def mixture():
    """Two modes, whose labels are all correlated."""
    rng = np.random.default_rng(0)
    roots = 0.012 * rng.normal(size=(2, 11, 11)) + 0.03 * rng.normal(size=(2, 11, 1))
    means = np.zeros((2, 11))
    means[:, :2], means[:, SLOPE] = [[0.1, 0.15], [0.2, 0.1]], [2.0, 2.1]
    return LabelMixture(np.log([0.7, 0.3]), means, roots @ roots.mT)


def steered(mixture, count=20_000, **known):
    draws, flags = Steering(**known).draws(mixture, CENTRE, count, np.random.default_rng(1))
    return dict(zip(QUANTITIES, draws.T, strict=True)), flags


@pytest.mark.parametrize("error", [0, 0.03])
def test_conditioning_gives_the_joint_density_on_its_slice(mixture, error):
    pair, radii, slopes = [0, SLOPE], np.linspace(-0.5, 0.8, 600), np.linspace(1.9, 2.22, 161)
    grid = np.stack(np.meshgrid(radii, slopes), axis=-1)
    joint = sum(
        np.exp(weight) * stats.multivariate_normal(mean[pair], cov[pair][:, pair]).pdf(grid)
        for weight, mean, cov in zip(*mixture, strict=True)
    )
    density = stats.norm(2.06, error).pdf(slopes) @ joint if error else joint[80]
    below = (density.cumsum() - density / 2) / density.sum()
    known = {"measured": {"slope": (2.06, error)}} if error else {"fix": {"slope": 2.06}}
    found, flags = steered(mixture, **known)
    assert stats.kstest(np.log(found["theta_E"]), lambda x: np.interp(x, radii, below))[1] > 0.01
    assert not flags and (error or set(found["slope"]) == {2.06})


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("theta_E", 1.15, 0.02),
        ("center_x", 0.33, 0.02),
        ("axis_ratio", 0.7, 0.03),
        ("position_angle", -80, 5),
    ],
)
def test_a_measurement_multiplies_the_posterior(mixture, name, value, error):
    free, _ = steered(mixture, 100_000)
    weights = stats.norm(0, error).pdf((free[name] - value + 90) % 180 - 90)
    found, flags = steered(mixture, 3000, measured={name: (value, error)})
    for other in (name, "slope", "e1"):
        mean = np.average(free[other], weights=weights)
        std = np.average((free[other] - mean) ** 2, weights=weights) ** 0.5
        assert found[other].mean() == pytest.approx(mean, abs=0.08 * std)
        assert found[other].std() == pytest.approx(std, rel=0.06)
    assert not flags


def test_true_values_are_seldom_contradicted_and_false_ones_are(mixture):
    truths = mixture.draws(3000, np.random.default_rng(2))[:, [5, 6, SLOPE]]
    chances = [mixture.given([5, 6, SLOPE], own)[1] for own in truths]
    assert np.mean(np.array(chances) < 0.0027) < 0.005
    assert steered(mixture, 10, fix={"slope": 2.7})[1] == [
        "contradicted: the image rules out the fixed slope"
    ]
    assert "given theta_E" in steered(mixture, 10, theta_e=2.5)[1][0]
    assert "given shear" in steered(mixture, 100, measured={"shear": (0.39, 0.001)})[1][0]


def test_shapes_are_fixed_as_papers_quote_them(mixture):
    found, _ = steered(mixture, 10, fix={"axis_ratio": 0.7, "position_angle": 30, "shear": 0})
    np.testing.assert_allclose([found["axis_ratio"], found["position_angle"] / 30 * 0.7], 0.7)
    assert not found["shear"].any() and np.isnan(found["shear_angle"]).all()
    for fix, cause in (
        ({"shear": 0.05}, "fixed together"),
        ({"shear": 0, "gamma1": 0}, "not both"),
        ({"slope": 3}, "must be from"),
        ({"slope": np.nan}, "must be from"),
        ({"magnification": 3}, "not one of"),
    ):
        with pytest.raises(ValueError, match=cause):
            Steering(fix=fix)


def read(tmp_path, text, names=("A 1", "b-2"), **options):
    (path := tmp_path / "known.csv").write_text(text, encoding="utf-8")
    return steering_of(names, sbilens.ReadOptions(lenses=path, **options))


def test_a_table_as_people_save_it(tmp_path, caplog):
    text = (
        "Our sample\n\nLens;zl;Z_S;Einstein radius (arcsec);gamma;e_gamma;sat_x;sat_y;axis_ratio\n"
        "B−2;0,3;;1,2;-99;-99;1,5;−0,5;0,8\n;;;;;;;;\na_1;0,5;2,0;;2,1;0,05;;;0,7\nc;1;2;;;;;;\n"
    )
    with caplog.at_level(logging.WARNING, "sbilens"):
        a, b, d = read(tmp_path, text, ("A 1", "b-2", "d"), fix={"Shear": 0})
    assert (a.z_lens, a.z_source, a.measured, a.start) == (0.5, 2, {"slope": (2.1, 0.05)}, None)
    assert (b.z_lens, b.start, b.satellites) == (0.3, 1.2, [(1.5, -0.5)]) and np.isnan(b.z_source)
    assert str(b) == "shear=0 theta_E=1.2+-0.18 satellite(1.5,-0.5)" and str(d) == "shear=0"
    for words in ("no row for d,", "no object is named c,", "axis_ratio is not used"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,z_lens,z_source\nx,0.5,2", "names none of the objects. It has x, and they are A 1"),
        ("name,z_lens,z_source\nA 1,0.5,2\nA 1,0.6,2", "several rows named A 1"),
        ("name,z_lens,z_source\nA 1,2,0.5", "A 1: z_lens must be positive, and z_source greater"),
        ("name,z,z_source\nA 1,0.5,2", "looks like the missing z_lens"),
        ("name,slope,slope_err\nA 1,2,\nb-2,2,0.1", "A 1: has a slope and no slope_err"),
        ("name,slope,slope_err\nA 1,2,0", "positive error"),
        ("name,z_lens,slope_err\nA 1,0.5,0.1", "but no slope"),
        ("name,satellite_x\nA 1,1", "needs an x and a y"),
        ("name,theta_E (kpc)\nA 1,5", "must be in arcsec"),
        ("name,notes\nA 1,nice", "has no z_lens"),
        ("galaxy,z_lens\nA 1,0.5", "name"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


def test_a_weak_measurement_leaves_the_models_own_posterior(model, draw_lens):
    free, weak = (
        model.model_lens([draw_lens()], draws=4000, fit=False, steering=own).samples
        for own in (Steering(), Steering(measured={"slope": (2, 100)}))
    )
    assert stats.ks_2samp(free, weak).pvalue.min() > 1e-3


def test_a_fixed_value_reaches_the_draws_and_the_fit(model, draw_lens):
    frames = [draw_lens(arcs=2)]
    free = model.model_lens(frames)
    held = model.model_lens(frames, steering=Steering(fix={"slope": 2, "shear": 0}))
    found = dict(zip(model.parameters, held.samples.T, strict=True))
    assert set(found["slope"]) == {2} and not found["gamma1"].any() and not held.flag
    assert [held.fit.named[name] for name in ("gamma", "gamma2")] == pytest.approx([2, 0], abs=1e-3)
    assert found["e1"].std() < 0.8 * free.samples[:, 1].std()
    assert abs(found["axis_ratio"].mean() - 0.7) < 3 * found["axis_ratio"].std()
    wrong = model.model_lens(frames, steering=Steering(fix={"axis_ratio": 1, "shear": 0}))
    assert "contradicted" in wrong.flag
    assert wrong.conditions["chi2"] > free.conditions["chi2"] + 0.1


def test_a_start_and_a_satellite_reach_the_fit(model, draw_lens):
    found = model.model_lens([draw_lens()], steering=Steering(theta_e=1.3, satellites=[(1.9, 0)]))
    assert found.conditions["satellites"] == 1 and not found.flag
    assert np.median(found.samples[:, 0]) == pytest.approx(1.2, abs=0.04)


@pytest.mark.slow
def test_isothermal_lenses_go_through_calibrate_and_population_under_fix(tmp_path):
    recipe = ["lenses.population.mass.slope=2", "lenses.population.halo.slope_gap=0"]
    sbilens.simulate("lens", tmp_path / "set.h5", n=120, seed=5, workers=1, overrides=recipe)
    e1 = open_set(tmp_path / "set.h5").labels["e1"]
    redshifts = 0.8 + e1 + np.random.default_rng(0).uniform(-0.2, 0.2, 120)
    rows = "".join(f"{row},{z},2\n" for row, z in enumerate(redshifts))
    (tmp_path / "known.csv").write_text("name,z_lens,z_source\n" + rows)
    options = sbilens.ReadOptions(fit=False, fix={"slope": 2}, lenses=tmp_path / "known.csv")
    found = sbilens.infer(
        "lens", tmp_path / "set.h5", tmp_path / "p.h5", options=options, workers=1
    )
    assert found.config.fixed == ("slope",) and found.row_prior_samples is None
    assert "slope" not in " ".join(found.to_dataframe()["prior_only"])
    assert len(found.corner(int(found.estimated.argmax())).axes) == 10**2

    sbilens.calibrate([tmp_path / "p.h5"], tmp_path / "calibration")
    metrics = json.loads((tmp_path / "calibration/metrics.json").read_text())
    assert "slope was fixed, and is not tested" in metrics["notes"]
    assert len(metrics["parameters"]) == 10
    for name in ("theta_E", "e1", "magnification"):  # each limit is about 4σ
        assert abs(metrics["parameters"][name]["bias"]) < 0.37, name
        assert 0.75 < metrics["parameters"][name]["width"] < 1.33, name

    with pytest.raises(ValueError, match="held by --fix"):
        sbilens.population(tmp_path / "p.h5", tmp_path / "slopes", parameter="slope")
    sbilens.population(tmp_path / "p.h5", tmp_path / "trend", parameter="e1", trend="z_lens")
    metrics = json.loads((tmp_path / "trend/metrics.json").read_text())
    trend = metrics["trend"]
    assert abs(trend["median"] - np.polyfit(redshifts, e1, 1)[0]) < 3 * trend["std"] < 0.4
    assert "prior_samples" in metrics["divided_by"] and "row" not in metrics["divided_by"]
