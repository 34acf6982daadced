from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import sbilens
from sbilens.calibration.verdict import judge
from sbilens.populations.inference import infer_population

QUICK = ["epochs=2", "width=4"]
MATRIX, NOISE = np.random.default_rng(0).normal(size=(4, 2)), 0.5

pytestmark = pytest.mark.filterwarnings("ignore:.*observations are flagged")


def linear(count, seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(count, 2))
    return {"theta": theta, "x": theta @ MATRIX.T + rng.normal(0, NOISE, (count, 4))}


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path


def train(folder, arrays, *overrides, **options):
    source = saved(folder / "source.npz", **arrays)
    return sbilens.train(
        "arrays", source=source, output=folder / "model", overrides=overrides, **options
    )


@pytest.fixture(scope="module")
def linear_model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("linear"), linear(20_000, 1))


@pytest.mark.slow
def test_a_linear_gaussian_problem_gets_its_exact_posterior(tmp_path, linear_model):
    test = linear(300, 2)
    found = sbilens.infer(
        linear_model, saved(tmp_path / "test.npz", **test), tmp_path / "p.h5", draws=10_000
    )
    covariance = np.linalg.inv(np.eye(2) + MATRIX.T @ MATRIX / NOISE**2)
    mean, std = test["x"] @ MATRIX @ covariance / NOISE**2, np.sqrt(np.diag(covariance))
    offsets = np.abs(found.samples.mean(axis=1) - mean) / std
    widths = np.abs(found.samples.std(axis=1) / std - 1)
    assert np.quantile(offsets, 0.99) < 0.15
    assert np.quantile(widths, 0.95) < 0.05
    assert linear_model.card.calibration_verdict == "pass"


def test_one_percent_of_good_rows_are_flagged_and_wild_ones_always(linear_model):
    x = linear(10_000, 3)["x"]
    # Three standard errors of a limit from 2,000 rows and a count among 10,000.
    flags = linear_model.posteriors([linear_model.feed(x)], draws=2, seed=0).flags
    assert np.mean([bool(flag) for flag in flags]) == pytest.approx(0.01, abs=0.0075)
    with pytest.warns(UserWarning, match="5 of 5 observations are flagged"):
        linear_model.sample(x[:5] + 30, 2)


def test_log_prob_takes_many_points_for_one_observation(linear_model):
    test = linear(6, 5)
    theta, x = test["theta"], test["x"][:1]
    expected = linear_model.log_prob(theta, x.repeat(6, axis=0))
    assert linear_model.log_prob(theta, x) == pytest.approx(expected, abs=1e-3)
    assert linear_model.log_prob(theta.reshape(2, 3, 2), x).shape == (2, 3)
    with pytest.raises(ValueError, match=r"theta: has shape \(6, 2\)"):
        linear_model.log_prob(theta, test["x"][:2])


def test_two_modes_and_a_sharp_edge_are_learnt_from_few_rows(tmp_path):
    """Only the size of θ is seen. The exact mean log posterior is ln(1 / (2 √(2πe) σ)), or more."""
    rng = np.random.default_rng(0)
    theta = rng.uniform(-1, 1, (3000, 1))
    x = rng.normal(np.abs(theta), 0.02)
    model = train(tmp_path, {"theta": theta[:1000], "x": x[:1000], "bounds": [-1, 1]}, "epochs=25")
    exact = -np.log(2 * np.sqrt(2 * np.pi * np.e) * 0.02)
    assert model.log_prob(theta[1000:], x[1000:]).mean() > exact - 0.08
    draws = model.sample(np.array([[1.0]]), 4000)
    assert np.mean(draws > 0) == pytest.approx(0.5, abs=0.15)
    assert np.median(1 - np.abs(draws)) == pytest.approx(0.674 * 0.02, rel=0.3)
    assert model.card.calibration_verdict == "inconclusive"
    assert "Train on 10,000 simulations" in model.card.calibration_summary


@pytest.mark.slow
def test_a_curve_with_entangled_parameters_has_calibrated_marginals(tmp_path):
    rng, bounds = np.random.default_rng(0), np.array([[1, 3], [15, 30], [3, 8], [0, 0.5]])
    theta = rng.uniform(*bounds.T, (7000, 4))
    height, centre, width, level = theta.T[..., None]
    x = rng.normal(level + height / (1 + ((np.arange(48) - centre) / width) ** 2), 0.1)
    model = train(tmp_path, {"theta": theta[:4000], "x": x[:4000], "bounds": bounds})
    found = judge(model.sample(x[4000:], 100), theta[4000:], rng=rng)
    faults = [check.size for check in found.checks if check.kind in ("width", "correlation")]
    assert np.abs(faults).max() < 0.07


def test_a_manifest_is_refused_by_name(tmp_path, linear_model):
    options = sbilens.ReadOptions(manifest=tmp_path / "lenses.csv")
    with pytest.raises(ValueError, match="--manifest: has no effect for arrays"):
        sbilens.infer(linear_model, [], tmp_path / "p.h5", options=options)


def test_sbi_gets_the_same_posterior(linear_model):
    test = {name: torch.tensor(values).float() for name, values in linear(1, 4).items()}
    posterior = linear_model.to_sbi()
    theirs = posterior.log_prob(test["theta"], x=test["x"], norm_posterior=False)
    assert theirs.numpy() == pytest.approx(linear_model.log_prob(*test.values()), abs=1e-4)
    each = posterior.posterior_estimator.log_prob(*(own.expand(3, 1, -1) for own in test.values()))
    torch.testing.assert_close(each, theirs.expand(3, 1))


def shifted_prior(count, seed, population=None):
    """The prior's mean is the context, and the measurement is about as wide as the prior."""
    rng = np.random.default_rng(seed)
    context = rng.uniform(-2, 2, count)
    theta = rng.normal(context, 1) if population is None else rng.normal(*population, count)
    return {"x": rng.normal(theta, 0.8), "theta": theta, "context": context}


@pytest.mark.slow
def test_a_population_divides_by_each_rows_own_prior(tmp_path):
    train(tmp_path, shifted_prior(20_000, 0), "epochs=15")
    test = shifted_prior(3000, 1, population=(0.3, 0.5))
    test = {name: values[test["context"] > 0] for name, values in test.items()}
    path = saved(tmp_path / "test.npz", **test)
    sbilens.infer(tmp_path / "model", path, tmp_path / "p.h5", draws=100)
    found = sbilens.Posteriors.read(tmp_path / "p.h5")
    assert found.context["context_1"] == pytest.approx(test["context"])
    assert found.row_prior_samples.mean(axis=1)[:, 0] == pytest.approx(test["context"], abs=0.35)
    own = infer_population(found).metrics
    for name, true in [("mu", test["theta"].mean()), ("sigma", test["theta"].std())]:
        assert abs(own[name]["median"] - true) < 3 * own[name]["std"]
    pooled = replace(found, row_prior_samples=None, row_prior_density=None)
    wrong = infer_population(pooled).metrics["mu"]
    assert abs(wrong["median"] - test["theta"].mean()) > 8 * wrong["std"]


@pytest.mark.slow
def test_context_reaches_the_network_and_leaves_a_shared_prior_pooled(tmp_path):
    rng = np.random.default_rng(0)
    theta, noise = rng.normal(size=8000), rng.uniform(0.2, 1, 8000)
    arrays = {"x": rng.normal(theta, noise), "theta": theta, "context": noise}
    model = train(tmp_path, arrays | {"context_names": ["noise"]}, "epochs=10")
    assert not model.card.architecture.row_prior
    given = np.array([0.3, 0.9])
    draws = model.sample(np.zeros(2), 5000, context={"noise": given})
    assert draws.std(axis=1)[:, 0] == pytest.approx(given / np.hypot(1, given), rel=0.1)
    assert draws[1:] == pytest.approx(model.sample(np.zeros(1), 5000, context=given[1:]), abs=1e-4)
    with pytest.raises(ValueError, match="context: the model takes noise"):
        model.sample(np.zeros(2))
    with pytest.warns(UserWarning, match="the given noise is above the training range"):
        model.sample(np.zeros(1), context=[3.0])


@pytest.mark.parametrize("shape", [(), (3, 5), (13, 30), (2, 14, 12), (12, 16, 3), (2, 3, 4, 5)])
def test_any_shape_trains_and_is_stored_whole(tmp_path, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, *shape))
    model = train(tmp_path, {"x": x, "theta": rng.random(100), "bounds": [0, 1]}, *QUICK)
    draws = sbilens.load_model(tmp_path / "model").sample(x, 10)
    assert np.array_equal(draws, model.sample(x, 10))
    assert draws.min() >= 0 and draws.max() <= 1


@pytest.mark.parametrize("shape", [(13, 16), (12, 16, 3)])
def test_images_of_any_layout_are_aligned(tmp_path, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, *shape))
    target = saved(tmp_path / "target.npz", x=2 * x)
    arrays = {"x": x, "theta": rng.random(100)}
    model = train(
        tmp_path, arrays, *QUICK, "alignment=mmd", "match_conditions=false", target=target
    )
    assert model.card.aligned and np.isfinite(model.sample(2 * x, 5)).all()


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["spline", "maf", "gaussian"])
def test_any_estimator_trains_with_context_and_mmd(tmp_path, estimator):
    arrays = linear(100, 0) | {"context": np.random.default_rng(0).random((100, 2))}
    target = saved(tmp_path / "target.npz", x=arrays["x"] + 3, context=arrays["context"])
    overrides = [f"estimator={estimator}", "alignment=mmd", "match_conditions=false"]
    model = train(tmp_path, arrays, *QUICK, *overrides, target=target)
    found = sbilens.infer(tmp_path / "model", target, tmp_path / "p.h5", draws=10)
    assert model.card.aligned and found.config["observed"] and np.isfinite(found.samples).all()


@pytest.mark.slow
def test_mmd_draws_a_shifted_target_to_the_source(tmp_path):
    """One column holds nothing but noise, which is offset in the target."""
    source, target = linear(2000, 0), linear(1000, 1)
    rng, losses = np.random.default_rng(0), []
    for arrays, offset in [(source, 0), (target, 8)]:
        arrays["x"] = np.column_stack([arrays["x"], rng.normal(offset, 1, len(arrays["x"]))])
    path = saved(tmp_path / "target.npz", x=target["x"])
    for alignment in ("mmd", "none"):
        model = train(
            tmp_path,
            source,
            "epochs=8",
            f"alignment={alignment}",
            "match_conditions=false",
            target=path,
        )
        losses.append(-model.log_prob(target["theta"], target["x"]).mean())
    assert losses[0] < losses[1] - 0.02
    assert model.card.shift_p_value < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("build", [nn.Flatten, lambda: nn.Sequential(nn.Linear(4, 8), nn.Tanh())])
def test_a_plain_module_is_a_network(tmp_path, build):
    arrays = linear(2000, 0)
    model = train(tmp_path, arrays, "epochs=8", network=build())
    draws = sbilens.load_model(tmp_path / "model", network=build()).sample(arrays["x"][:200], 50)
    assert np.array_equal(draws, model.sample(arrays["x"][:200], 50))
    assert np.corrcoef(draws.mean(axis=1)[:, 0], arrays["theta"][:200, 0])[0, 1] > 0.8
    with pytest.raises(ValueError, match=r"network: fails on a batch of \(3, 4\)"):
        train(tmp_path, arrays, network=nn.Linear(5, 2))


def test_named_columns_may_come_in_any_order(tmp_path):
    arrays = linear(100, 0) | {"parameters": ["a", "M/L"]}
    model = train(tmp_path, arrays, *QUICK)
    swapped = saved(
        tmp_path / "t.NPZ.npz",
        X=arrays["x"],
        Theta=arrays["theta"][:, ::-1],
        parameters=["M/L", "a"],
    )
    found = sbilens.infer(model, swapped, tmp_path / "p.h5", draws=10)
    assert np.array_equal(found.truth, arrays["theta"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weights": np.ones(100)}, "unknown array, `weights`"),
        ({"theta": np.ones((2, 100))}, r"`theta` has shape \(2, 100\)"),
        ({"x": np.full((100, 4), "a")}, "Give real numbers"),
        ({"x": np.array([None] * 100)}, "allow_pickle"),
        ({"x": np.where(np.arange(100) == 7, np.nan, 1.0)}, "the first being row 7"),
        ({"bounds": [[0, 1], [0, 1]]}, "labels of theta_1 are not numbers within its prior"),
        ({"parameters": ["a", "a"]}, "2 different names"),
        ({"theta": 60_000 + np.arange(100) / 1e5}, "Subtract 60000"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        train(tmp_path, linear(100, 0) | changes)
    assert not (tmp_path / "model").exists()
