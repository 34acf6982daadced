"""From a simulator in memory to plots, with no file."""

import numpy as np
import pytest
import torch
from sbi.utils import BoxUniform
from torch.distributions import Exponential, Normal, Uniform

import sbilens
from sbilens.arrays.simulator import simulate_arrays

PRIOR = BoxUniform(-torch.ones(2), torch.ones(2))
NOISE = 0.1


def simulator(theta):
    return theta + NOISE * torch.randn_like(theta)


@pytest.fixture(scope="module")
def model():
    return sbilens.train(simulator=simulator, prior=PRIOR, n=2000)


@pytest.fixture(scope="module")
def rows():
    return simulate_arrays(simulator, PRIOR, 200, seed=1, workers=1)


@pytest.fixture(scope="module")
def found(model, rows):
    return sbilens.infer(model, {"x": torch.tensor(rows["x"]), "theta": rows["theta"]}, draws=400)


def test_a_simulator_gives_the_exact_posterior_within_its_priors_bounds(found, rows):
    inner = (np.abs(rows["x"]) < 0.7).all(axis=1)
    assert np.abs(found.samples).max() <= 1
    assert (found.samples.mean(axis=1) - rows["x"])[inner].std() < 0.2 * NOISE
    assert found.samples[inner].std(axis=1).mean() == pytest.approx(NOISE, rel=0.1)


@pytest.mark.slow
def test_arrays_files_and_saved_models_agree(model, rows, found, tmp_path):
    sbilens.save_model(model, tmp_path / "model")
    np.savez(tmp_path / "rows.npz", x=rows["x"])
    for inputs in (rows["x"], rows["x"].tolist(), tmp_path / "rows.npz"):
        again = sbilens.infer(tmp_path / "model", inputs, draws=400)
        assert again.samples == pytest.approx(found.samples, abs=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"model", "rows.npz"}
    page = (tmp_path / "model/model.html").read_text()
    assert model.card.calibration_verdict in page and 'alt="training"' in page
    sbilens.save_model(model, tmp_path / "model")  # its own page does not stop a new model


def test_posteriors_in_other_libraries(found, tmp_path):
    assert repr(found).startswith("<Posteriors of theta_1, theta_2: 200 observations, 400 draws")
    medians = found.to_dataframe().loc["7", ["theta_1_median", "theta_2_median"]]
    assert list(medians) == pytest.approx(np.median(found.samples[7], axis=0), abs=0.005)
    assert len(found.corner("7").axes) == 4
    found.to_arviz().to_netcdf(str(tmp_path / "found.nc"))
    back = sbilens.Posteriors.read(tmp_path / "found.nc")
    for name in ("samples", "truth", "prior_samples", "names", "parameters"):
        assert np.array_equal(getattr(back, name), getattr(found, name))


def test_a_simulator_of_single_rows_is_seeded_and_the_global_generators_are_left_alone():
    def one_row(theta):
        first, second, third = theta.tolist()
        return np.random.normal([first + second, third])

    one = torch.ones(1)
    prior, state = (
        [Uniform(one, 3 * one), Normal(one, one), Exponential(one)],
        torch.get_rng_state(),
    )
    first, again, other = (
        simulate_arrays(one_row, prior, 300, seed=s, workers=1) for s in (0, 0, 1)
    )
    assert first["bounds"].tolist() == [[1, 3], [-np.inf, np.inf], [0, np.inf]]
    assert np.array_equal(first["x"], again["x"]) and not np.allclose(first["x"], other["x"])
    assert len(np.unique((first["x"][:, 1] - first["theta"][:, 2]).round(5))) > 290
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"source": np.zeros((100, 2))}, "needs its labels"),
        ({"simulator": simulator}, "with a prior"),
        ({"source": (np.zeros(9), np.zeros(9)), "n": 5}, "n: is the number"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        sbilens.train(**given)
