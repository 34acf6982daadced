import json
import re
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy import stats

from sbilens.commands.calibrate import calibrate
from sbilens.commands.population import population
from sbilens.data.posteriors import Posteriors
from sbilens.reports.assessment import assess
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import Plot


def arrays(*, count=300, draws=50, dimensions=1, width=1.0):
    rng = np.random.default_rng(0)
    mean = 0.8 * rng.standard_normal((count, dimensions))
    return {
        "truth": mean + 0.6 * rng.standard_normal((count, dimensions)),
        "samples": mean[:, None] + 0.6 * width * rng.standard_normal((count, draws, dimensions)),
        "prior_samples": rng.standard_normal((2000, dimensions)),
    }


@pytest.mark.slow
def test_any_tools_npz_gives_a_whole_report_without_torch(tmp_path):
    np.savez(tmp_path / "other.npz", **{key: value[..., 0] for key, value in arrays().items()})
    program = (
        "import sys; from sbilens.commands.calibrate import calibrate; "
        "calibrate('other.npz', 'out'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["verdict"] == "pass"
    scores = metrics["parameters"]["theta_1"]
    assert scores["r2"] == pytest.approx(0.64, abs=0.07)
    assert scores["coverage_68"] == pytest.approx(0.68, abs=0.07)
    assert scores["c2st_dap_null"][0] < 0.5 < scores["c2st_dap_null"][1]
    page = (tmp_path / "out/report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    pdfs = list((tmp_path / "out/figures").iterdir())
    assert len(pdfs) == page.count("<img") == 8
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)


def test_runs_side_by_side_keep_their_names_as_text(tmp_path):
    names = ("<script>alert(1)</script>", r"_$\broken{$")
    conditions = {r"<b>$\x$": np.arange(300.0)}
    runs = {
        "<i>good</i>": Posteriors(**arrays(dimensions=2), parameters=names, conditions=conditions),
        r"$\bad$": Posteriors(**arrays(width=0.5), parameters=names[:1]),
    }
    metrics = calibrate(runs, tmp_path)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert [run["verdict"] for run in metrics["runs"].values()] == ["pass", "fail"]
    assert metrics["verdict"] == "fail"
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;: error bars are" in page
    assert not re.search("<script|<i>|<b>", page)


def test_files_of_one_name_stay_apart_and_a_new_report_replaces_the_old(tmp_path):
    paths = [tmp_path / folder / "posteriors.h5" for folder in ("source", "target")]
    for path, count in zip(paths, (300, 200), strict=True):
        Posteriors(**arrays(count=count)).write(path)
    output = tmp_path / "out"
    assert list(calibrate(paths, output)["runs"]) == [
        "source/posteriors.h5",
        "target/posteriors.h5",
    ]
    (output / "figures/mine.pdf").write_text("the user's")
    assert (output / "figures/corner_2.pdf").exists()
    calibrate(paths[0], output)
    assert not (output / "figures/corner_2.pdf").exists()
    assert (output / "figures/mine.pdf").exists()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ["one row", "one draw", "fixed", "point mass"])
def test_degenerate_posteriors_still_give_a_report(tmp_path, case):
    data = arrays(
        count=1 if case == "one row" else 120, draws=1 if case == "one draw" else 20, dimensions=2
    )
    if case == "fixed":
        for array in data.values():
            array[..., 1] = 0.1
    if case == "point mass":
        data["samples"][:] = data["samples"].mean(axis=1, keepdims=True)
    expected = {"fixed": "pass", "point mass": "fail"}.get(case, "inconclusive")
    assert calibrate(Posteriors(**data), tmp_path)["verdict"] == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth": None}, "there is no `truth`"),
        ({"truth": np.zeros((299, 1))}, "`truth` has shape"),
        ({"samples": np.full((300, 50, 1), np.nan)}, "every observation has NaN"),
        ({"grid": np.arange(9.0), "density": -np.ones((300, 9))}, "`density` has negative"),
    ],
)
def test_bad_input_names_the_file_and_leaves_nothing(tmp_path, change, message):
    stored = {key: value for key, value in (arrays() | change).items() if value is not None}
    np.savez(tmp_path / "bad.npz", **stored)
    with pytest.raises(ValueError, match=f"bad.npz: {message}"):
        calibrate(tmp_path / "bad.npz", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", [calibrate, population])
def test_a_cut_foreign_or_newer_file_gives_one_message(tmp_path, command):
    Posteriors(**arrays()).write(tmp_path / "newer.h5")
    np.savez(tmp_path / "cut.npz", **arrays())
    for whole, cut in (("newer.h5", "cut.h5"), ("cut.npz", "cut.npz")):
        (tmp_path / cut).write_bytes((tmp_path / whole).read_bytes()[:50_000])
    with h5py.File(tmp_path / "newer.h5", "r+") as file:
        file.attrs["format_version"] += 1
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["chain"] = arrays()["samples"]
    np.savez(tmp_path / "foreign.npz", chain=np.zeros(9))
    np.savez(tmp_path / "newer.npz", format_version=99, **arrays())
    Posteriors(**arrays()).write(tmp_path / "zeroed.h5")
    whole = (tmp_path / "zeroed.h5").read_bytes()
    (tmp_path / "zeroed.h5").write_bytes(whole[:800].ljust(len(whole), b"\0"))
    messages = {
        "zeroed.h5": "is not a whole HDF5 file",
        "newer.npz": "format_version is .* Upgrade sbilens",
        "cut.h5": "is not a whole HDF5 file",
        "cut.npz": "is not a whole .npz file",
        "newer.h5": "format_version is .* Upgrade sbilens",
        "foreign.h5": "has no `samples` array",
        "foreign.npz": "has no `samples` array",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=f"{name}: {message}"):
            command(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_flagged_rows_are_tested_and_empty_rows_counted():
    data = arrays()
    data["samples"][:100] += 3
    data["samples"][-2:] = np.nan
    result = assess(Posteriors(**data, flags=("unusual",) * 100 + ("",) * 200))
    assert result.verdict == "fail"
    assert [result.metrics[key] for key in ("observations", "flagged", "left_out")] == [298, 100, 2]


def test_the_density_on_a_grid_is_used_for_log_p():
    posteriors = Posteriors(**arrays())
    grid = np.linspace(-6, 6, 2000)
    density = stats.norm.pdf(grid, posteriors.truth, 0.25)
    result = assess(replace(posteriors, grid=grid, density=density, prior_samples=None))
    log_p = result.metrics["parameters"]["theta_1"]["log_p"]
    assert log_p == pytest.approx(stats.norm.logpdf(0, 0, 0.25), abs=1e-3)


def test_a_seed_repeats_the_metrics():
    posteriors = Posteriors(**arrays(dimensions=2))
    assert assess(posteriors, seed=3).metrics == assess(posteriors, seed=3).metrics


def test_a_prefix_goes_on_titles_and_figure_names():
    sections = calibration_sections({"run": assess(Posteriors(**arrays()))}, prefix="Images")
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    assert all(section.title.startswith("Images: ") for section in sections)
    assert {plot.name.split("_")[0] for plot in plots} == {"images"}


def test_the_corner_plots_drop_no_parameter():
    result = assess(Posteriors(**arrays(count=20, draws=20, dimensions=9)))
    plots = [b for b in calibration_sections({"": result})[-1].blocks if isinstance(b, Plot)]
    corners = [plot.figure for plot in plots if plot.name.startswith("corner")]
    labels = {axes.get_xlabel() for figure in corners for axes in figure.axes}
    assert labels == set(result.judgement.names)


def test_an_inconclusive_verdict_of_several_runs_has_its_reason(tmp_path):
    metrics = calibrate({"many": arrays(), "few": arrays(count=30)}, tmp_path)
    assert metrics["verdict"] == "inconclusive"
    assert metrics["summary"].startswith("few: There are too few observations")
