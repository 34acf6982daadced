import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from sbilens.commands.population import population
from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.reports.page import Plot, Table
from sbilens.reports.population import population_sections


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    truth = rng.normal(0.04, 0.02, 200)
    return {
        "samples": rng.normal(rng.normal(truth, 0.01)[:, None], 0.01, (200, 300)),
        "truth": truth,
        "parameters": ["kappa"],
        "prior_samples": rng.uniform(-0.2, 0.3, 3000),
    }


@pytest.mark.slow
def test_any_tools_npz_gives_a_report_and_an_export_without_torch(arrays, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    program = (
        "import sys; from sbilens.commands.population import population; "
        "population('in.npz', 'out'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["mu"]["median"] == pytest.approx(arrays["truth"].mean(), abs=0.002)
    assert metrics["sigma"]["median"] == pytest.approx(arrays["truth"].std(), abs=0.002)
    assert metrics["h0"]["bias"] == pytest.approx(
        (arrays["truth"].mean() - metrics["mu"]["median"]) / 0.96, rel=0.01
    )
    assert "Eq. 13" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/figures/population.pdf").exists()
    assert json.loads((tmp_path / "out/hierarc.json").read_text())["kwargs_los"] == [
        {"mean": metrics["mu"]["median"], "sigma": metrics["sigma"]["median"]}
    ]


def test_another_parameter_has_no_h0_terms_and_its_name_stays_text(arrays, tmp_path):
    population(Posteriors(**arrays), tmp_path)
    metrics = population(arrays | {"parameters": [r"<b>$\e$"]}, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "h0" not in metrics
    assert "H0 error" not in page
    assert "<b>" not in page
    assert not (tmp_path / "hierarc.json").exists()


def test_a_refusal_names_the_file_and_writes_nothing(arrays, tmp_path):
    Posteriors(**arrays, config={"aligned": True}).write(tmp_path / "adapted.h5")
    with pytest.raises(ValueError, match=r"adapted\.h5: .*alignment=none"):
        population(tmp_path / "adapted.h5", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["kappa", "theta_E"])
def test_a_failed_rerun_leaves_every_earlier_output(arrays, tmp_path, monkeypatch, name):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fail(*_, **__):
        raise RuntimeError("no page")

    population(arrays, tmp_path)
    before = contents()
    monkeypatch.setattr("sbilens.reports.page._render", fail)
    with pytest.raises(RuntimeError, match="no page"):
        population(arrays | {"samples": arrays["samples"] / 2, "parameters": [name]}, tmp_path)
    assert contents() == before


def test_methods_share_one_table_and_one_plot(arrays):
    posteriors = Posteriors(**arrays)
    shifted = replace(posteriors, samples=posteriors.samples - 0.02)
    methods = {"network": infer_population(posteriors), "counts": infer_population(shifted)}
    (section,) = population_sections(methods, truth=(0.04, 0.02), prefix="B3")
    table = next(block for block in section.blocks if isinstance(block, Table))
    (plot,) = (block for block in section.blocks if isinstance(block, Plot))
    biases = [float(row[table.header.index("H0 bias, Eq. 13")].rstrip("%")) for row in table.rows]
    assert biases == pytest.approx([0, 2.08], abs=0.3)
    low, high = plot.figure.axes[0].get_xlim()
    assert low < 0.02 < 0.04 < high
    assert plot.name.startswith("B3")
