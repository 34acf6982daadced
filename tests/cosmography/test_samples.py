"""H0 from samples of lenses, whose true H0 is 70."""

from dataclasses import replace

import numpy as np
import pytest
from populations.toys import lens_fields
from tabulate_lens_kappa import model_prior
from validation.time_delays import H0, Mocks, repeated

from sbilens.cosmography.delays import read_delays
from sbilens.cosmography.inference import infer_h0
from sbilens.cosmography.sightlines import prior_quantiles
from sbilens.data.description import Response
from sbilens.populations.convergence import OUT_OF_RANGE

STEEP = Mocks(mean_slope=2.18)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fit(tmp_path):
    def run(sample, *fields, **settings):
        return infer_h0(sample.models, read_delays(sample.table(tmp_path)), *fields, **settings)

    return run


def with_names(fields):
    return replace(fields, names=tuple(f"lens{row}" for row in range(len(fields))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "mean_slope", "repeats"), [(7, 2.18, 40), (40, 1.88, 12), (200, 2.18, 3)]
)
def test_intervals_cover_with_the_mean_slope_off_the_priors(count, mean_slope, repeats):
    found = repeated(Mocks(mean_slope=mean_slope), count, repeats, seed=0)
    assert abs(found["bias"]) < (0.015 if count == 7 else 0.01)
    assert found["covered_95"] >= 0.9 and found["left_out"] < 0.01
    assert abs(found["pull_std"] - 1) < 2.5 / np.sqrt(2 * repeats)
    assert found["distances_covered_68"] == pytest.approx(0.68, abs=0.08)


def test_unmeasured_slopes_give_a_wide_error_that_more_lenses_do_not_narrow(rng, fit):
    sample = replace(STEEP, slope_errors=None).draw(rng, 60)
    # As a network would that is a little too sure of its prior.
    narrower = 2.04 + 0.93 * (sample.models.samples - 2.03)
    metrics = fit(replace(sample, models=replace(sample.models, samples=narrower))).metrics
    found = metrics["h0_power_law"]
    assert found["std"] > 0.12 * found["median"] and found["p2_5"] < H0 < found["p97_5"]
    assert metrics["budget"]["slope population"] > 0.12
    assert "No image measures" in metrics["warnings"][0]
    told = fit(sample, mean_slope=(2.18, 0.01)).metrics["h0_power_law"]
    assert told["median"] == pytest.approx(H0, rel=0.04) and told["std"] < 0.035 * H0


def test_the_models_response_is_undone_and_its_errors_are_shared(rng, fit):
    response = Response(gain=0.7, width=0.7, offset=-0.05, offset_error=0.03)
    sample = replace(STEEP, response=response).draw(rng, 60)
    metrics = fit(sample).metrics
    assert metrics["h0_power_law"]["median"] == pytest.approx(H0, rel=0.025)
    expected = 0.03 / 0.7 / 1.18
    assert metrics["shared_errors"]["offset of the slopes"] == pytest.approx(expected, rel=0.1)
    unknown = fit(replace(sample, models=replace(sample.models, config={}))).metrics
    assert unknown["h0_power_law"]["median"] < 0.95 * H0


def test_one_lens_gives_its_distance_and_its_kappa(rng, fit):
    fields = with_names(lens_fields(rng, 1, first=0.1))
    sample = Mocks(slope_errors=(0.03, 0.03)).draw(
        rng, 1, fields.truth[:, 0], (0.5, fields.context["z_source"])
    )
    result = fit(sample, fields)
    found, row = result.metrics["h0_power_law"], result.lenses["lens0"]
    unlensed = sample.distances[0] / 0.9
    expected = H0 * unlensed * (1 - row["kappa_mean"]) / row["ddt_median"]
    assert found["mean"] == pytest.approx(expected, rel=0.006)
    assert found["median"] == pytest.approx(row["h0_median"], rel=0.002)
    errors = np.log(row["ddt_p84"] / row["ddt_p16"]) / 2, row["kappa_std"] / (1 - row["kappa_mean"])
    assert found["std"] / found["mean"] == pytest.approx(np.hypot(*errors), rel=0.15)
    assert result.metrics["agreement"] is None


def test_each_lens_has_its_own_kappa_and_their_shared_error_stays(rng, fit):
    fields = with_names(lens_fields(rng, 40, satellites=1.0, first=0.35))
    sample = Mocks().draw(rng, 40, fields.truth[:, 0], (0.5, fields.context["z_source"]))
    fields = replace(fields, shared_errors={"amplitude": np.full(40, 0.02)})
    result = fit(sample, fields.take(np.arange(39)[::-1]))
    metrics = result.metrics
    assert metrics["h0_power_law"]["median"] == pytest.approx(H0, rel=0.025)
    without = fit(sample).metrics["h0_power_law"]["median"]
    assert abs(metrics["h0_power_law"]["median"] - H0) < (without - H0) / 2
    assert metrics["shared_errors"]["κ: amplitude"] == pytest.approx(0.02, rel=0.15)
    used = [result.lenses[name]["kappa_mean"] for name in fields.names[:39]]
    measured = fields.density @ fields.grid / fields.density.sum(axis=1)
    assert np.corrcoef(used, measured[:39])[0, 1] > 0.95 and metrics["lenses"]["own_kappa"] == 39
    assert "κ: No estimate for lens39, so the prior is used." in metrics["warnings"]


def test_a_lens_whose_kappa_is_beyond_the_model_is_left_out(rng, fit):
    fields = replace(with_names(lens_fields(rng, 3)), flags=("", f"outlier: {OUT_OF_RANGE}", ""))
    sample = Mocks().draw(rng, 3, fields.truth[:, 0], (0.5, fields.context["z_source"]))
    lenses = fit(sample, fields).metrics["lenses"]
    assert lenses["used"] == 2 and "cluster" in lenses["left_out"]["lens1"]


def test_the_headline_covers_a_mass_sheet_and_the_budget_adds_up(rng, fit):
    sample = Mocks(sheet=1.1).draw(rng, 40)
    metrics = fit(sample).metrics
    whole, plain = metrics["h0"], metrics["h0_power_law"]
    assert plain["p97_5"] < H0 < whole["p97_5"]
    total = np.linalg.norm(list(metrics["budget"].values()))
    assert total == pytest.approx(whole["std"] / whole["mean"], rel=0.02)
    known = fit(sample, mass_sheet=(1.1, 0.0)).metrics["h0"]
    assert known["median"] == pytest.approx(1.1 * plain["median"], rel=1e-3)


def test_a_lens_that_disagrees_is_named_and_leaving_it_out_is_a_refit(rng, fit):
    sample = Mocks().draw(rng, 8)
    before = fit(sample)
    rest = fit(replace(sample, delays=sample.delays[sample.delays["name"] != "lens3"]))
    shift = rest.metrics["h0_power_law"]["mean"] / before.metrics["h0_power_law"]["mean"] - 1
    assert before.lenses["lens3"]["shift_without"] == pytest.approx(shift, abs=5e-4)
    assert not before.metrics["warnings"]

    sample.delays.loc[sample.delays["name"] == "lens3", "delay"] *= 1.8
    after = fit(sample)
    assert list(after.metrics["lenses"]["discrepant"]) == ["lens3"]
    assert after.lenses["lens3"]["tension"] < -4 and "disagreement" in after.metrics["budget"]
    moved = after.metrics["h0_power_law"]["median"] / rest.metrics["h0_power_law"]["median"]
    assert moved == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_the_stored_prior_of_kappa_is_the_built_in_models():
    """If this fails, run scripts/tabulate_lens_kappa.py."""
    z_lens, z_source = np.array([0.23, 0.6, 0.9]), np.array([0.78, 1.8, 2.6])
    for own, *redshifts in zip(model_prior(z_lens, z_source), z_lens, z_source, strict=True):
        scores, stored = prior_quantiles(*redshifts)
        usual = np.abs(scores) <= 2
        assert stored[usual] == pytest.approx(own[usual], abs=0.002, rel=0.05)
