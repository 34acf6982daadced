import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood
from hierarc.Likelihood.hierarchy_likelihood import LensLikelihood
from hierarc.Sampling.Distributions.los_distributions import LOSDistribution
from scipy import stats

from sbilens.data.posteriors import Posteriors
from sbilens.populations.export import (
    correct_time_delay_distance,
    read_hierarc,
    to_hierarc,
    write_hierarc,
    write_population_hierarc,
)
from sbilens.populations.inference import infer_population
from sbilens.populations.reweighting import reweight, reweighted_summary

NATURAL = stats.gumbel_r(-0.014, 0.025)


@pytest.fixture(params=[None, 20_000], ids=["densities", "draws"])
def lenses(request, observe):
    return observe(
        np.array([-0.03, 0.0, 0.07]),
        draws=request.param,
        names=("a", "b", "c"),
        natural_samples=NATURAL.rvs(200_000, random_state=0),
        config={"label": "kappa_ext"},
    )


def hierarc_draws(keywords):
    """What hierArc itself draws for κ, given a lens's keywords."""
    lens = LensLikelihood(
        0.5, 2.0, likelihood_type="DdtGaussian", ddt_mean=1, ddt_sigma=1, **keywords
    )
    np.random.seed(0)
    return lens._los.draw_los(None, size=100_000)


def test_reweighting_gives_the_posterior_under_the_natural_sky(lenses):
    data, posteriors = lenses
    kappa = np.linspace(-0.12, 0.3, 20_001)
    summary = reweighted_summary(posteriors)
    for row, measured in enumerate(data):
        weights = NATURAL.pdf(kappa) * stats.norm.pdf(measured, kappa, 0.025)
        expected = np.interp([0.16, 0.5, 0.84], np.cumsum(weights) / weights.sum(), kappa)
        found = [summary[name][row] for name in ("p16", "median", "p84")]
        assert found == pytest.approx(expected, abs=6e-4)
        assert summary["std"][row] == pytest.approx(
            np.cov(kappa, aweights=weights) ** 0.5, rel=0.03
        )


def test_reweighting_to_a_population_shrinks_towards_it(lenses, observe):
    data, posteriors = lenses
    population = infer_population(observe(np.random.default_rng(0).normal(0.04, 0.02, 2000))[1])
    mu, sigma = (population.metrics[name]["median"] for name in ("mu", "sigma"))
    expected = mu + (data - mu) * sigma**2 / (sigma**2 + 0.025**2)
    assert reweighted_summary(posteriors, population)["median"] == pytest.approx(expected, abs=6e-4)


def test_a_lens_does_not_depend_on_the_others_and_one_without_an_estimate_is_nan(lenses):
    _, posteriors = lenses
    alone = reweighted_summary(posteriors.take(np.array([2])))
    (posteriors.samples if posteriors.density is None else posteriors.density)[0] = np.nan
    for name, values in reweighted_summary(posteriors).items():
        assert np.isnan(values[0])
        assert values[2] == pytest.approx(alone[name][0], rel=1e-9)
    assert list(to_hierarc(posteriors)) == ["b", "c"]
    assert np.isnan(reweighted_summary(posteriors.take(np.array([0])))["median"]).all()


@pytest.mark.parametrize(("form", "tolerance"), [("PDF", 3e-4), ("GEV", 1e-3)])
def test_hierarc_draws_the_exported_lenses(lenses, tmp_path, form, tolerance):
    _, posteriors = lenses
    write_hierarc(tmp_path / "kappa.json", posteriors, form=form)
    written = json.loads((tmp_path / "kappa.json").read_text())
    assert written["label"] == "kappa_ext"
    assert "natural" in written["prior"]["kind"]
    summary = reweighted_summary(posteriors)
    for row, name in enumerate("abc"):
        found = np.percentile(hierarc_draws(written["lenses"][name]), [16, 50, 84])
        expected = [summary[level][row] for level in ("p16", "median", "p84")]
        assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("family", ["gaussian", "gev"])
def test_hierarc_draws_the_exported_population(observe, tmp_path, family):
    kappa = stats.gumbel_r(0.01, 0.015).rvs(400, random_state=0)
    population = infer_population(observe(kappa, noise=0.005)[1], family=family)
    write_population_hierarc(tmp_path / "population.json", population)
    written = json.loads((tmp_path / "population.json").read_text())
    shared = LOSDistribution(0, written["los_distributions"])
    for draws in (
        *(hierarc_draws(written[form]) for form in ("PDF", "GEV")),
        shared.draw_los(written["kwargs_los"], size=100_000),
    ):
        assert (draws.mean(), draws.std()) == pytest.approx((kappa.mean(), kappa.std()), abs=1.5e-3)


def best_h0(lens, model=None, bounds=None):
    """Where hierArc's whole likelihood peaks, for a lens whose model gives H0 = 70 with no κ."""
    cosmology = FlatLambdaCDM(70, 0.3)
    d_d, d_s = cosmology.angular_diameter_distance([0.5, 2.0]).value
    ddt = 1.5 * d_d * d_s / (d_s - d_d * 1.5 / 3)
    likelihood = CosmoLikelihood(
        [{"likelihood_type": "DdtGaussian", "ddt_mean": ddt, "ddt_sigma": ddt / 50, **lens}],
        "FLCDM",
        model or {},
        {
            "kwargs_lower_cosmo": {"h0": 0},
            "kwargs_upper_cosmo": {"h0": 200},
            "kwargs_fixed_cosmo": {"om": 0.3},
            **(bounds or {}),
        },
    )
    trials = np.linspace(61, 73, 13)
    np.random.seed(0)
    weights = np.exp([likelihood.likelihood([h0]) for h0 in trials]).ravel()
    return np.average(trials, weights=weights)


def test_the_exports_move_h0_by_their_kappa_in_hierarc(observe, tmp_path):
    kappa = np.random.default_rng(0).normal(0.05, 0.01, 200)
    config = {"label": "kappa_ext", "z_lens": 0.5, "z_source": 2.0}
    _, posteriors = observe(kappa, noise=0.005, config=config)
    population = infer_population(posteriors)
    write_population_hierarc(tmp_path / "all.json", population)
    written = json.loads((tmp_path / "all.json").read_text())
    lens = read_hierarc(
        tmp_path / "all.json", z_lens=0.5, z_source=2.0, likelihood_type="DdtGaussian"
    )
    bounds = {f"kwargs_{part}_los": written["kwargs_los"] for part in ("fixed", "lower", "upper")}
    assert best_h0(lens, written["kwargs_model"], bounds) == pytest.approx(70 * 0.95, abs=0.25)

    write_hierarc(tmp_path / "each.json", posteriors.take([0]), population)
    lens = read_hierarc(
        tmp_path / "each.json", "0", z_lens=0.5, z_source=2.0, likelihood_type="DdtGaussian"
    )
    (median,) = reweighted_summary(posteriors.take([0]), population)["median"]
    assert best_h0(lens) == pytest.approx(70 * (1 - median), abs=0.25)


def test_the_redshifts_and_the_label_are_stored_and_checked(lenses, tmp_path):
    format_1 = {"simulation": {"source_redshift": 2.0, "lens_redshift": None}}
    posteriors = replace(lenses[1], config={"label": "kappa_s", "instrument": format_1})
    population = infer_population(posteriors)
    write_hierarc(tmp_path / "each.json", posteriors)
    write_population_hierarc(tmp_path / "all.json", population)
    read = partial(read_hierarc, name="a", z_lens=0.5, likelihood_type="DdtHist")
    for path in (tmp_path / "each.json", tmp_path / "all.json"):
        with pytest.raises(ValueError, match="holds kappa_s, not kappa_ext"):
            read(path, z_source=2)
        with pytest.raises(ValueError, match=r"z_source = 1, but .* z_source = 2"):
            read(path, z_source=1, label="kappa_s")
        assert read(path, z_source=2, label="kappa_s")["z_source"] == 2
    with pytest.raises(ValueError, match="b has z_source = 1"):
        to_hierarc(replace(posteriors, context={"z_source": [2, 1, 2]}), population)
    with pytest.raises(ValueError, match="left alone"):
        write_hierarc(tmp_path / "all.json", posteriors)
    with pytest.raises(ValueError, match="left alone"):
        write_population_hierarc(tmp_path / "each.json", population)


def test_the_density_is_smooth_where_the_natural_sky_outruns_the_prior(observe):
    natural = stats.lognorm(0.5, -0.06, 0.053)
    samples = natural.rvs(200_000, random_state=0)
    (measured,), posteriors = observe(np.array([0.11]), natural_samples=samples)
    found = reweight(posteriors)
    kappa = (found.edges[1:] + found.edges[:-1]) / 2
    exact = natural.pdf(kappa) * stats.norm.pdf(measured, kappa, 0.025)
    near = (kappa > 0.03) & (kappa < 0.155)
    assert found.masses[0, near] == pytest.approx(exact[near] / exact.sum(), rel=0.08)
    assert np.abs(np.diff(np.log(found.masses[0, (kappa > 0.03) & (kappa < 0.2)]))).max() < 0.3


def test_exports_refuse_what_would_mislead(lenses, tmp_path):
    _, posteriors = lenses
    for changes, message in [
        ({"natural_samples": None}, "training prior cannot be replaced"),
        ({"parameters": ("theta_E",)}, "kappa alone"),
        ({"names": ("a", "a", "b")}, "two lenses alike"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_hierarc(replace(posteriors, **changes))
    with pytest.raises(ValueError, match="`label`"):
        to_hierarc(replace(posteriors, config={"label": "kappa_s"}), infer_population(posteriors))
    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(ValueError, match="left alone"):
        write_hierarc(tmp_path / "mine.json", posteriors)


def test_equation_6():
    rng = np.random.default_rng(0)
    corrected = correct_time_delay_distance([900.0, 1800.0], np.array([0.1]), rng=rng)
    assert corrected == pytest.approx([1000, 2000])
    with pytest.raises(ValueError, match="1 or more"):
        correct_time_delay_distance([900.0], np.array([1.0]), rng=rng)


@pytest.mark.parametrize("name", ["DES0408-5354", "PG1115+080", "RXJ1131-1231", "SDSS1206+4332"])
def test_published_lenses_pass_through_unchanged(reference_data, name):
    published = np.load(reference_data / "kappa" / f"{name}.npz")
    histogram = {"bin_edges": published["kappa_bin_edges"], "pdf_array": published["kappa_pdf"]}
    kappa = hierarc_draws(
        {"los_distribution_individual": "PDF", "kwargs_los_individual": histogram}
    )
    rng = np.random.default_rng(0)
    sky = rng.uniform(-0.15, 0.9, 20_000)
    exported = to_hierarc(Posteriors(kappa[None], prior_samples=sky, natural_samples=sky))["0"]
    levels = [16, 50, 84]
    assert np.percentile(hierarc_draws(exported), levels) == pytest.approx(
        np.percentile(kappa, levels), abs=1e-3
    )
    distances = published["ddt_samples"]
    assert np.percentile(
        correct_time_delay_distance(distances, exported, rng=rng), levels
    ) == pytest.approx(np.percentile(distances / (1 - kappa[: len(distances)]), levels), rel=4e-3)
