import numpy as np
import pytest
from scipy import stats

from sbilens.commands.population import population
from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population


def angles(truth, rng, **fields):
    """Position angles measured to 12°, as a stored lens model describes them."""
    draws = rng.normal(rng.normal(truth, 12)[:, None], 12, (len(truth), 300))
    fields = {"config": {"inputs": {"kind": "lenses"}}} | fields
    return Posteriors(draws, ("position_angle",), prior_samples=rng.uniform(0, 180, 5000), **fields)


def test_a_population_across_zero_has_its_circular_mean(tmp_path):
    rng = np.random.default_rng(0)
    posteriors = angles(rng.normal(176, 15, 200) % 180, rng)
    metrics = population(posteriors, tmp_path)
    expected = stats.circmean(posteriors.samples, 180)
    assert metrics["mu"]["median"] == pytest.approx(expected, abs=0.5)
    assert metrics["mu"]["std"] == pytest.approx(np.hypot(15, 12) / 200**0.5, rel=0.15)
    assert metrics["sigma"]["median"] == pytest.approx(15, abs=3)
    assert not metrics["circular"]["isotropic"]


def test_random_angles_have_no_mean(tmp_path):
    rng = np.random.default_rng(0)
    metrics = population(angles(rng.uniform(0, 180, 200), rng), tmp_path)
    assert metrics["circular"]["isotropic"]
    assert metrics["mu"]["std"] > 25
    assert "no direction is preferred" in (tmp_path / "report.html").read_text()


def test_another_tools_angle_needs_its_period():
    rng = np.random.default_rng(0)
    posteriors = angles(rng.normal(40, 10, 30), rng, config={}, context={"z": rng.random(30)})
    with pytest.raises(ValueError, match="Set `period`"):
        infer_population(posteriors)
    assert "circular" in infer_population(posteriors, period=180).metrics
    assert "circular" not in infer_population(posteriors, period=0).metrics
    with pytest.raises(ValueError, match="two components"):
        infer_population(posteriors, period=180, trend="z")
