"""Data with a common zero-point error s, which moves a posterior by only s σ² / noise²."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbilens.commands.population import population
from sbilens.data.posteriors import Posteriors
from sbilens.populations.export import write_hierarc
from sbilens.populations.inference import infer_population
from sbilens.populations.reweighting import reweighted_summary
from sbilens.reports.assessment import assess
from sbilens.reports.estimates import summarise

NOISE = 0.025
VARIANCE = 1 / (NOISE**-2 + 0.04**-2)


def with_zero_points(posteriors, **sizes):
    gain = np.full(len(posteriors), VARIANCE / NOISE**2)
    return replace(posteriors, shared_errors={name: s * gain for name, s in sizes.items()})


def draw(mu, sigma, count):
    return np.random.default_rng(0).normal(mu, sigma, count)


@pytest.mark.parametrize(("count", "draws"), [(100, None), (5000, None), (300, 1000)])
@pytest.mark.parametrize("sigma", [0.002, 0.02])
def test_a_shared_error_does_not_average_down(observe, count, draws, sigma):
    data, posteriors = observe(draw(0.03, sigma, count), draws=draws)
    metrics = infer_population(with_zero_points(posteriors, controls=0.003, sky=-0.004)).metrics
    mu, parts = metrics["mu"], metrics["shared_errors"]
    total = np.hypot(data.std() / count**0.5, 0.005)
    assert [part["mu"] for part in parts.values()] == pytest.approx([0.003, 0.004], rel=0.04)
    assert mu["std"] == pytest.approx(total, rel=0.04)
    assert mu["std"] == pytest.approx(np.hypot(mu["statistical_std"], mu["shared_std"]), rel=0.01)
    assert mu["p97_5"] - mu["p2_5"] == pytest.approx(3.92 * total, rel=0.04)
    assert mu["median"] == pytest.approx(data.mean(), abs=0.1 * total)
    assert metrics["h0"]["error_from_mean"] == pytest.approx(total / 0.97, rel=0.04)


def test_a_shared_scale_moves_both_moments_of_precise_posteriors():
    rng = np.random.default_rng(0)
    radii = rng.normal(1.5, 0.15, 2000)
    posteriors = Posteriors(
        rng.normal(radii[:, None], 0.001, (2000, 50)),
        prior_samples=rng.uniform(0.5, 2.5, 5000),
        shared_errors={"scale": 0.02 * radii},
    )
    found = infer_population(posteriors).metrics["shared_errors"]["scale"]
    assert found == pytest.approx({"mu": 0.03, "sigma": 0.003}, rel=0.05)


def test_an_error_of_amplitude_is_not_amplified(observe):
    _, posteriors = observe(draw(0.03, 0.02, 300))
    means = posteriors.density @ posteriors.grid / posteriors.density.sum(axis=1)
    metrics = infer_population(replace(posteriors, shared_errors={"amplitude": means / 10})).metrics
    expected = {name: metrics[name]["median"] / 10 for name in ("mu", "sigma")}
    assert metrics["shared_errors"]["amplitude"] == pytest.approx(expected, rel=0.01)


def test_the_report_says_what_control_area_would_buy(observe, tmp_path):
    config = {"control_area": 4.0, "label": "kappa_ext", "z_lens": 0.5}
    context = {"z_source": np.linspace(1, 3, 200)}
    _, posteriors = observe(draw(0.03, 0.02, 200), config=config, context=context)
    metrics = population(with_zero_points(posteriors, controls=0.01, sky=0.002), tmp_path)
    forecast = {each["area"]: each["error"] for each in metrics["controls"]["forecast"]}
    assert forecast[100] == pytest.approx(0.002, rel=0.04)
    area = 4 * (0.01 / metrics["mu"]["statistical_std"]) ** 2
    assert metrics["controls"]["area_to_match_statistical"] == pytest.approx(area, rel=0.08)
    page = (tmp_path / "report.html").read_text()
    for words in ("Shared: controls", "cover 4 deg²", "z_source from 1 to 3", "κ is kappa_ext"):
        assert words in page


def test_one_lens_includes_them_once(observe, tmp_path):
    natural = stats.norm(0, 0.02).rvs(100_000, random_state=0)
    _, plain = observe(np.array([0.0, 0.02]), natural_samples=natural)
    posteriors = with_zero_points(plain, sky=0.03)
    variance = 1 / (NOISE**-2 + 0.02**-2)
    shift = 0.03 * variance / NOISE**2
    found = reweighted_summary(posteriors)
    assert found["std"] == pytest.approx([(variance + shift**2) ** 0.5] * 2, rel=0.02)
    assert (found["p84"] - found["p16"]) / 2 == pytest.approx(found["std"], rel=0.02)

    write_hierarc(tmp_path / "kappa.json", posteriors)
    written = json.loads((tmp_path / "kappa.json").read_text())
    assert written["shared_errors"]["1"]["sky"] == pytest.approx(shift, rel=0.02)
    assert written["shared_error_on_mean"] == pytest.approx(shift, rel=0.02)

    included = replace(posteriors, config={"shared_in_rows": ["sky"]})
    assert reweighted_summary(included)["std"] == pytest.approx(reweighted_summary(plain)["std"])


def test_a_lens_moves_with_its_population(observe):
    _, plain = observe(draw(0.03, 0.015, 2000))
    posteriors = with_zero_points(plain, sky=0.02)
    alone, shared = (
        reweighted_summary(each.take([0]), infer_population(each))["std"]
        for each in (plain, posteriors)
    )
    assert shared == pytest.approx(np.hypot(alone, 0.02), rel=0.03)


def test_the_tables_intervals_include_them(observe):
    _, posteriors = observe(np.zeros(3), draws=5000, shared_errors={"scale": np.full(3, 0.03)})
    columns, expected = summarise(posteriors), [(VARIANCE + 0.03**2) ** 0.5] * 3
    assert columns["kappa_std"] == pytest.approx(expected, rel=0.02)
    assert (columns["kappa_p84"] - columns["kappa_p16"]) / 2 == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize(("stated", "verdict"), [(0.01, "pass"), (0.002, "fail"), (0, "fail")])
def test_calibration_allows_for_an_offset_only_within_its_stated_error(observe, stated, verdict):
    truth = draw(0.01, 0.04, 1000)
    _, posteriors = observe(truth + 0.015, draws=200, truth=truth)
    result = assess(with_zero_points(posteriors, controls=stated))
    assert result.verdict == verdict
    if verdict == "pass":
        assert result.metrics["shared_offsets"]["controls"] == pytest.approx(-1.5, abs=0.3)
