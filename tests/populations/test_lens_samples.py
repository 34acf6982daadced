"""Lenses whose κ has a core and a tail of satellites, seen through weak likelihoods."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hierarc.Likelihood.hierarchy_likelihood import LensLikelihood
from populations.toys import lens_fields

from sbilens.commands.population import population
from sbilens.populations.convergence import OUT_OF_RANGE
from sbilens.populations.export import read_hierarc, to_hierarc
from sbilens.populations.inference import infer_population


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("satellites", [0.2, 1.0])
def test_the_mean_includes_the_tail_that_a_gaussian_misses(rng, satellites):
    posteriors = lens_fields(rng, 3000, satellites=satellites)
    metrics = infer_population(posteriors).metrics
    assert metrics["family"] == "natural"
    assert metrics["mu"]["median"] == pytest.approx(posteriors.truth.mean(), abs=0.003)
    assert metrics["sigma"]["median"] == pytest.approx(posteriors.truth.std(), rel=0.15)
    assert metrics["warnings"] == []


@pytest.mark.parametrize("centred_on", ["lens", "random"])
def test_seven_lenses_give_a_useful_mean_and_are_not_told_to_retrain(rng, centred_on):
    for _ in range(5):
        posteriors = replace(lens_fields(rng, 7), config={"centred_on": centred_on})
        metrics = infer_population(posteriors).metrics
        assert metrics["mu"]["std"] < 0.025
        assert metrics["mu"]["p2_5"] < 0.012 < metrics["mu"]["p97_5"]
        assert not any("retrain" in warning for warning in metrics["warnings"])


def test_shared_errors_reach_the_mean_and_each_lens(rng, tmp_path):
    plain = lens_fields(np.random.default_rng(1), 600)
    moved = lens_fields(np.random.default_rng(1), 600, zero_point=0.008)
    before, after = (each.density @ each.grid / each.density.sum(1) for each in (plain, moved))
    errors = {"sky": after - before, "amplitude": np.full(600, 0.005)}
    metrics = population(replace(plain, shared_errors=errors), tmp_path)
    shift = infer_population(moved).metrics["mu"]["median"] - metrics["mu"]["median"]
    assert metrics["shared_errors"]["sky"]["mu"] == pytest.approx(shift, rel=0.3)
    assert metrics["shared_errors"]["amplitude"]["mu"] == pytest.approx(0.005)
    written = json.loads((tmp_path / "hierarc.json").read_text())
    assert written["shared_error_on_mean"] == pytest.approx(metrics["mu"]["std"], rel=0.15)
    for text in (written["quantity"], metrics["quantity"], (tmp_path / "report.html").read_text()):
        assert "keeps the host of a satellite" in text


def test_a_lens_in_a_cluster_keeps_its_own_kappa_in_hierarc(rng, tmp_path):
    posteriors = lens_fields(rng, 20, first=0.35)
    population(posteriors, tmp_path)
    path, z_source = tmp_path / "hierarc.json", posteriors.context["z_source"][0]
    lens = read_hierarc(path, "0", z_lens=0.5, z_source=z_source, likelihood_type="DdtGaussian")
    ddt = 3000
    np.random.seed(0)
    true, ignored = (
        LensLikelihood(
            ddt_mean=ddt * (1 - kappa), ddt_sigma=0.04 * ddt, num_distribution_draws=300, **lens
        ).hyper_param_likelihood(ddt, dd=1200, delta_lum_dist=0)
        for kappa in (0.35, 0.01)
    )
    assert true > ignored + 2
    with pytest.raises(ValueError, match="kinematics"):
        read_hierarc(path, "0", z_lens=0.5, z_source=z_source, likelihood_type="DdtHistKin")
    with pytest.raises(ValueError, match=r"`likelihood_type` is missing.* kinematics"):
        read_hierarc(path, "0", z_lens=0.5, z_source=z_source)


def test_a_lens_that_may_be_in_a_clusters_core_is_kept_from_hierarc(rng, tmp_path):
    posteriors = replace(lens_fields(rng, 20, first=0.35), flags=(OUT_OF_RANGE, "odd", *[""] * 18))
    assert population(posteriors, tmp_path)["observations"]["used"] == 20
    assert set(to_hierarc(posteriors)) == set(posteriors.names[1:])
    known = {"z_lens": 0.5, "z_source": posteriors.context["z_source"][0]}
    with pytest.raises(ValueError, match=r"0 is flagged.* leave it out"):
        read_hierarc(tmp_path / "hierarc.json", "0", **known, likelihood_type="DdtHist")


def test_limits_hold_for_the_natural_family(rng):
    posteriors = lens_fields(rng, 20)
    metrics = infer_population(posteriors, mu_range=(0.01, 0.1)).metrics
    assert metrics["mu"]["p2_5"] > 0.01
    assert any("`mu_range`" in warning for warning in metrics["warnings"])
    with pytest.raises(ValueError, match="all that the data allow"):
        infer_population(posteriors, mu_range=(0.5, 0.6))
