import json
import logging
from dataclasses import replace

import numpy as np
import pandas
import pytest
from populations.toys import lens_fields
from validation.time_delays import Mocks

import sbilens


@pytest.fixture
def sample():
    return Mocks(mean_slope=2.18).draw(np.random.default_rng(3), 7)


def written(folder):
    texts = {
        name: json.loads((folder / f"{name}.json").read_text()) for name in ("metrics", "hierarc")
    }
    return *texts.values(), pandas.read_csv(folder / "lenses.csv", index_col="name")


def test_lenses_that_cannot_be_used_are_named_and_the_rest_give_h0(sample, tmp_path):
    table = sample.delays[sample.delays["name"] != "lens0"].replace("lens1", "<b>=other")
    table.loc[table["name"] == "lens2", "delay"] *= -1
    table.loc[table["name"] == "lens3", "delay"] *= 24
    table.loc[table["name"] == "lens3", "delay_err"] *= 24
    replace(sample.models, flags=("",) * 6 + ("poor fit",)).write(tmp_path / "models.h5")
    delays, output = replace(sample, delays=table).table(tmp_path), tmp_path / "out"
    sbilens.h0(tmp_path / "models.h5", output, delays=delays)

    metrics, export, lenses = written(output)
    reasons = {"lens0": "no delays", "lens1": "no delays", "<b>=other": "no model"}
    reasons |= {"lens2": "wrong order", "lens3": "in days", "lens6": "flagged: poor fit"}
    assert metrics["lenses"]["left_out"].keys() == reasons.keys()
    for name, reason in reasons.items():
        assert any(name in own and reason in own for own in metrics["warnings"])
    assert list(export["lenses"]) == ["lens4", "lens5"]
    assert lenses["ddt_median"].dropna().values == pytest.approx(sample.distances[4:], rel=0.2)
    assert lenses["flag"].dropna().index.tolist() == ["<b>=other", "lens2", "lens3", "lens6"]
    assert metrics["h0"]["p16"] < metrics["h0_power_law"]["p16"] < metrics["h0"]["median"]
    assert "<b>=other" not in (output / "report.html").read_text()
    kept = sbilens.h0(tmp_path / "models.h5", output, delays=delays, keep_flagged=True)
    assert kept["lenses"]["used"] == 3


def test_blinding_moves_every_output_by_one_secret_that_lasts(sample, tmp_path, caplog):
    delays, output = sample.table(tmp_path), tmp_path / "out"

    def run(folder=output, **settings):
        caplog.clear()
        with caplog.at_level(logging.INFO, "sbilens"):
            sbilens.h0(sample.models, folder, delays=delays, **settings)
        return written(folder)

    hidden, opened, again = run(blind=True), run(), run(blind=True)
    factor = hidden[0]["h0"]["median"] / opened[0]["h0"]["median"]
    assert abs(np.log(factor)) > 0.039 and again[0] == hidden[0]
    true = f"{opened[0]['h0_power_law']['median']:.1f} +"
    assert f"or {true}" not in caplog.text + (output / "report.html").read_text()
    for level in ("median", "p16", "p84"):
        shown, plain = (own[0]["h0_power_law"][level] for own in (hidden, opened))
        assert shown == pytest.approx(factor * plain, rel=1e-3)
        assert np.allclose(hidden[2][f"ddt_{level}"] * factor, opened[2][f"ddt_{level}"], rtol=1e-3)
        assert np.allclose(hidden[2][f"h0_{level}"] / factor, opened[2][f"h0_{level}"], rtol=1e-3)
    shown, plain = (own[1]["lenses"]["lens0"]["ddt_mu"] for own in (hidden, opened))
    assert plain - shown == pytest.approx(np.log(factor), abs=1e-3)
    assert run(tmp_path / "other", blind=True)[0]["h0"] != hidden[0]["h0"]


@pytest.mark.slow
def test_hierarc_reads_the_export_and_agrees(sample, tmp_path):
    from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood

    sbilens.h0(sample.models, tmp_path / "out", delays=sample.table(tmp_path), omega_m=0.2)
    metrics, export, _ = written(tmp_path / "out")
    lenses = [own | {"num_distribution_draws": 300} for own in export["lenses"].values()]
    bounds = {
        "kwargs_lower_cosmo": {"h0": 20},
        "kwargs_upper_cosmo": {"h0": 150},
        "kwargs_fixed_cosmo": {"om": 0.2},
    }
    joint, found = CosmoLikelihood(lenses, "FLCDM", {}, bounds), metrics["h0_power_law"]
    steps, values = np.linspace(-0.04, 0.04, 5), []
    for step in steps:
        np.random.seed(0)  # hierArc draws κ from the global generator
        values.append(joint.likelihood([found["median"] * np.exp(step)]))
    curvature, slope, _ = np.polyfit(steps, np.ravel(values), 2)
    assert abs(slope / (2 * curvature)) < 0.007
    error = np.sqrt(export["shared_error_on_mean"] ** 2 - 1 / (2 * curvature))
    assert error == pytest.approx(found["std"] / found["mean"], rel=0.1)


def test_redshifts_come_from_the_models_the_delays_or_the_fields(sample, tmp_path):
    fields = replace(lens_fields(np.random.default_rng(0), 7), names=sample.models.names)
    z_source, bare = fields.context["z_source"], replace(sample.models, context={})
    stated = replace(bare, context={"z_lens": np.full(7, 0.5), "z_source": z_source})
    table = sample.delays.assign(z_lens=0.5)
    table["z_source"] = table["name"].map(dict(zip(bare.names, z_source, strict=True)))

    def run(models, delays, kappa=fields):
        path = replace(sample, delays=delays).table(tmp_path)
        return sbilens.h0(models, tmp_path / "out", delays=path, kappa=kappa)["h0"]["median"]

    assert run(bare, table) == pytest.approx(run(bare, sample.delays))
    with pytest.raises(ValueError, match=r"No lens can be used.*has no z_lens or z_source"):
        run(bare, sample.delays, None)
    with pytest.raises(ValueError, match=r"lens0 has z_lens = 0.55 in the table.*0.5 in its model"):
        run(stated, table.assign(z_lens=0.55))
    with pytest.raises(ValueError, match=r"lens0 has z_lens = 0.7, but this κ was inferred for"):
        run(bare, table.assign(z_lens=0.7))


def test_bad_input_is_refused_and_the_users_files_are_left_alone(sample, tmp_path):
    fields = lens_fields(np.random.default_rng(0), 2)
    given = {"models": sample.models, "output": tmp_path / "out", "delays": sample.table(tmp_path)}
    (tmp_path / "lenses.csv").write_text("name,z_lens\n")
    for change, message in [
        ({"models": fields}, "no model of a lensed point source"),
        ({"kappa": sample.models}, "not κ"),
        ({"kappa": replace(fields, config={"label": "kappa_s"})}, "delays depend on kappa_ext"),
        ({"kappa": fields}, "the same names"),
        ({"omega_m": 30}, "`omega_m` is 30"),
        ({"mass_sheet": (1, 8)}, "its error from 0 to 0.5"),
        ({"output": tmp_path}, "lenses.csv: exists and is not"),
    ]:
        with pytest.raises(ValueError, match=message):
            sbilens.h0(**given | change)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["delays.csv", "lenses.csv"]
