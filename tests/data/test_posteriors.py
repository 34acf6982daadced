import numpy as np
import pytest

from sbilens.data.posteriors import Posteriors


def test_what_belongs_to_a_row_is_stored_and_taken_with_it(tmp_path):
    rng = np.random.default_rng(0)
    whole = Posteriors(
        rng.normal(size=(4, 30)),
        grid=np.linspace(-1, 1, 20),
        prior_samples=rng.normal(size=(4, 50, 1)),
        row_prior_density=rng.random((4, 20)),
        row_natural_density=rng.random((4, 20)),
        context={"z_lens": rng.random(4)},
        shared_errors={"controls": rng.random(4)},
    )
    whole.write(tmp_path / "a.h5")
    part = Posteriors.read(tmp_path / "a.h5").take([3, 1])
    assert part.prior_samples is None
    for name in ("row_prior_samples", "row_prior_density", "row_natural_density"):
        assert np.array_equal(getattr(part, name), getattr(whole, name)[[3, 1]])
    assert np.array_equal(part.context["z_lens"], whole.context["z_lens"][[3, 1]])
    assert np.array_equal(part.shared_errors["controls"], whole.shared_errors["controls"][[3, 1]])


def test_a_shared_error_of_the_wrong_length_is_named():
    with pytest.raises(ValueError, match=r"`shared_errors/controls` has shape \(3, 1\)"):
        Posteriors(np.zeros((4, 30, 1)), shared_errors={"controls": np.zeros(3)})


def test_further_quantities_go_with_their_draws(tmp_path):
    draws = np.arange(12, dtype=np.float32).reshape(3, 4)
    draws[1] = np.nan
    Posteriors(np.zeros((3, 4)), quantities={"M/L": draws}).write(tmp_path / "a.h5")
    found = Posteriors.read(tmp_path / "a.h5").take([2, 1]).quantities["M/L"]
    assert found.dtype == np.float32 and np.array_equal(found, draws[[2, 1]], equal_nan=True)
    with pytest.raises(ValueError, match=r"`quantities/M/L` has shape \(3, 4\).*needs \(3, 5\)"):
        Posteriors(np.zeros((3, 5)), quantities={"M/L": draws})
    with pytest.raises(ValueError, match="Resample"):
        Posteriors.from_arrays({"samples": draws, "weights": draws, "quantities/a": draws})
