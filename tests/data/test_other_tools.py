"""One population, N(0.05, 0.01), as other tools would save its posteriors."""

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from scipy import signal

from sbilens.commands.calibrate import calibrate
from sbilens.data.chains import independent_draws
from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.reports.assessment import assess

COUNT, DRAWS, NOISE = 200, 1000, 0.02
RNG = np.random.default_rng(1)
DATA = RNG.normal(RNG.normal(0.05, 0.01, (COUNT, 1)), NOISE)
STD = (NOISE**-2 + 0.04**-2) ** -0.5
MEAN = STD**2 * (DATA / NOISE**2 + 0.01 / 0.04**2)
SAMPLES = RNG.normal(MEAN, STD, (COUNT, DRAWS))
PRIOR = RNG.normal(0.01, 0.04, 20_000)


def assert_right(arrays):
    metrics = infer_population(Posteriors.from_arrays({"prior_samples": PRIOR, **arrays})).metrics
    assert metrics["mu"]["median"] == pytest.approx(DATA.mean(), abs=0.001)
    assert metrics["sigma"]["median"] == pytest.approx((DATA.var() - NOISE**2) ** 0.5, abs=0.002)


def chains(correlation, shape):
    """Standard normal Markov chains along the last axis."""
    noise = np.random.default_rng(2).standard_normal((*shape[:-1], shape[-1] + 500))
    return signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)[..., 500:]


@pytest.mark.parametrize("name", ["weights", "Weight", "log_weights", "logwt"])
def test_a_nested_samplers_weights_count(name):
    volume = np.exp(-7 * np.arange(1, DRAWS + 1) / DRAWS)
    places = (volume * (len(PRIOR) - 1)).astype(int)
    dead = np.array([PRIOR[np.argsort(np.abs(PRIOR - each))[places]] for each in DATA])
    log_weights = np.log(volume) - ((dead - DATA) / NOISE) ** 2 / 2
    assert_right(
        {"samples": dead, name: log_weights - 900 if "log" in name else np.exp(log_weights)}
    )


def test_importance_weights_count():
    draws = np.random.default_rng(3).choice(PRIOR, (COUNT, 2000))
    assert_right({"samples": draws, "log_weights": -(((draws - DATA) / NOISE) ** 2) / 2})


def test_a_chain_is_thinned_and_one_too_short_is_refused():
    assert_right({"samples": MEAN + STD * chains(0.9, (COUNT, 5000))})
    with pytest.raises(ValueError, match="correlated chains"):
        assert_right({"samples": MEAN + STD * chains(0.99, (COUNT, DRAWS))})
    counted = {
        "samples": chains(0.99, (COUNT, DRAWS)),
        "weights": RNG.uniform(1, 4, SAMPLES.shape),
    }
    with pytest.raises(ValueError, match="correlated chains"):
        assert_right(counted | {"prior_samples": 25 * PRIOR})


def test_interleaved_walkers_pass_calibration_once_thinned():
    rng = np.random.default_rng(0)
    mean = 3 * rng.standard_normal((1000, 1))
    walkers = chains(0.97, (1000, 6, 400)).mT.reshape(1000, -1)
    result = assess(Posteriors(mean + walkers, truth=rng.normal(mean)))
    assert result.verdict == "pass"
    assert 20 <= result.metrics["draws"] < 100


@pytest.mark.parametrize("shape", [(2, 30, 1), (5, 1000, 3), (300, 20, 5), (2000, 100, 1)])
@pytest.mark.parametrize("signal", [0, 1])
def test_independent_draws_are_left_alone(shape, signal):
    rng = np.random.default_rng(0)
    for _ in range(10):
        means = signal * rng.standard_normal((shape[0], 1, shape[2]))
        for noise in (rng.standard_normal(shape), rng.standard_normal(shape[1:])):
            assert independent_draws(means + noise).shape == shape


def test_draws_first_are_turned_where_the_shapes_tell_and_else_refused():
    assert_right({"samples": SAMPLES.T, "truth": DATA})
    for samples in (SAMPLES.T, SAMPLES[:, :COUNT].T):
        with pytest.raises(ValueError, match="draws first"):
            assert_right({"samples": samples})
    with pytest.raises(ValueError, match="draws first"):
        assess(Posteriors(SAMPLES[:, :COUNT].T, truth=DATA))


@pytest.mark.parametrize(
    ("name", "is_kappa"),
    [(None, False), ("e1", False), ("kappa_ext", True), (r"$\kappa_{\rm ext}$", True), ("κ", True)],
)
def test_kappa_is_known_by_its_name_alone(name, is_kappa):
    posteriors = Posteriors(SAMPLES[:30], (name,) if name else (), prior_samples=PRIOR)
    assert infer_population(posteriors).is_kappa == is_kappa
    if name is None:
        assert infer_population(posteriors, parameter="kappa").is_kappa


def test_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "plain.hdf5", "w") as file:
        file["Samples/e1"], file["Samples/e2"] = SAMPLES, -SAMPLES
        file["truth/e2"], file["truth/e1"] = -DATA[:, 0], DATA[:, 0]
        file["names"] = np.arange(COUNT).astype("S")
        file.attrs["z_source"] = 2.0
    posteriors = Posteriors.read(tmp_path / "plain.hdf5")
    assert (posteriors.parameters, posteriors.names[7]) == (("e1", "e2"), "7")
    assert np.array_equal(posteriors.samples, SAMPLES[..., None] * [1, -1])
    assert np.array_equal(posteriors.truth, DATA * [1, -1])
    assert set(posteriors.context["z_source"]) == {2.0}


def fits(**others):
    """The groups of an ArviZ fit of all the lenses."""
    lens = {"lens": [f"J{number}" for number in range(COUNT)]}
    draws = ("chain", "draw", "lens"), SAMPLES.T.reshape(4, -1, COUNT)
    return {
        "posterior": xr.Dataset({"kappa": draws, **others}, lens),
        "prior": xr.Dataset({"kappa": (("chain", "draw"), PRIOR[None])}),
        "constant_data": xr.Dataset({"kappa_true": ("lens", DATA[:, 0])}, lens),
    }


def through_arviz(folder, groups):
    import arviz

    return Posteriors.read(arviz.InferenceData(**groups).to_netcdf(str(folder / "fit.nc")))


@pytest.mark.parametrize(
    ("group", "change"),
    [
        ("posterior", lambda own: own),
        ("posterior", lambda own: own.transpose("lens", "draw", "chain")),
        ("posterior", lambda own: own.assign_coords(z=("lens", DATA[:, 0]))),
        ("constant_data", lambda own: own.sortby("lens")),
    ],
)
def test_arviz_is_read_by_the_names_of_its_dimensions(tmp_path, group, change):
    posteriors = through_arviz(tmp_path, fits() | {group: change(fits()[group])})
    assert (posteriors.parameters, posteriors.names[7]) == (("kappa",), "J7")
    assert np.array_equal(posteriors.samples[..., 0], SAMPLES)
    assert np.array_equal(posteriors.prior_samples[:, 0], PRIOR)
    assert np.array_equal(posteriors.truth, DATA)


def test_one_lens_of_an_arviz_fit(tmp_path):
    one = {name: own.sel(lens="J7") if "lens" in own.dims else own for name, own in fits().items()}
    posteriors = through_arviz(tmp_path, one)
    assert np.array_equal(posteriors.samples[..., 0], SAMPLES[7:8])
    assert np.array_equal(posteriors.truth, DATA[7:8])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (fits(mu=(("chain", "draw"), np.zeros((4, 250)))), "share no parameter"),
        (fits() | {"constant_data": fits()["constant_data"].isel(lens=[0, 1])}, "each `lens`"),
        (fits() | {"constant_data": fits()["constant_data"].rename(lens="n")}, "lies along"),
    ],
)
def test_an_arviz_fit_whose_rows_are_unclear_is_refused(tmp_path, groups, message):
    with pytest.raises(ValueError, match=message):
        through_arviz(tmp_path, groups)


def test_tensors_with_gradients_in_a_dict(tmp_path):
    truth = RNG.normal(MEAN, STD)
    samples = torch.tensor(SAMPLES.T[:100, :, None], requires_grad=True)
    metrics = calibrate({"samples": samples, "truth": list(torch.tensor(truth))}, tmp_path)
    assert metrics == {**metrics, **assess(Posteriors(SAMPLES[:, :100], truth=truth)).metrics}
    assert Posteriors(samples.bfloat16()).samples.dtype == np.float32


def test_a_slash_in_a_name_is_kept(tmp_path):
    conditions = {"M/L": DATA[:, 0], "M": DATA[:, 0]}
    Posteriors(SAMPLES, ("M/L",), conditions=conditions).write(tmp_path / "a.h5")
    posteriors = Posteriors.read(tmp_path / "a.h5")
    assert (posteriors.parameters, set(posteriors.conditions)) == (("M/L",), {"M/L", "M"})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"importance": SAMPLES}, "holds `importance`"),
        ({"weights": -SAMPLES}, "`log_weights`"),
        ({"weights": np.ones(DRAWS)}, "`weights` has shape"),
        ({"log_weights": 1e3 * SAMPLES}, "effective draws"),
        ({"SAMPLES": SAMPLES}, "`samples` twice"),
        ({"context": DATA}, "`context/NAME`"),
        ({"truth": np.array([[1], [1, 2]], dtype=object)}, "`truth` holds Python objects"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, arrays, message):
    np.savez(tmp_path / "other.npz", samples=SAMPLES, **arrays)
    with pytest.raises(ValueError, match=f"other.npz: .*{message}"):
        Posteriors.read(tmp_path / "other.npz")


def test_ragged_rows_are_refused():
    with pytest.raises(ValueError, match="different lengths"):
        Posteriors([SAMPLES[0, :5], SAMPLES[1, :6]])
