import json
import subprocess
import sys

import numpy as np
import pytest
from validation.time_delays import Mocks

from sbilens import cli


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Run a command line in an empty folder, and give its exit status and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    for name in ("handlers", "propagate", "level"):
        log = cli.logging.getLogger("sbilens")
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sbilens", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.slow
def test_a_researchers_configs_go_through_every_command(command, reference_data, tmp_path):
    configs = reference_data / "deeplenstronomy"
    for line in [
        f"simulate {configs}/pax_original_source.yaml -o source.h5 -n 600 --workers 1",
        f"simulate {configs}/pax_original_target.yaml -o target.h5 -n 200 --workers 1",
        "train images-des --source source.h5 --target target.h5 -o model epochs=1 width=4",
        "infer model target.h5 -o posteriors.h5 --draws 100",
        "calibrate posteriors.h5 -o calibration",
        "population posteriors.h5 -o population --parameter theta_E",
    ]:
        assert command(line)[0] == 0, line
    assert json.loads((tmp_path / "calibration/metrics.json").read_text())["observations"] == 200


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run dem -o out", "The built-in experiments are arrays, demo"),
        ("run demo -o out epoch=3", "Did you mean epochs?"),
        ("run demo -o out epochs=0", "images.training.epochs"),
        ("simulate kappa-lsst -o out.h5 -n 0", "n: must be"),
        ("train demo --source absent.h5 -o out", "absent.h5: no such file"),
        ("infer absent in.fits -o out.h5 --column ra", "name=column"),
        ("infer lens in.fits -o out.h5 --fix slope", "name=number"),
        ("infer lens in.fits -o out.h5 --fix slop=2", "--fix: slop is not one of"),
        ("calibrate absent.npz -o out", "absent.npz: no such file"),
        ("init ../demo", "is not built in"),
    ],
)
def test_bad_input_gives_status_2_one_line_and_no_output(command, tmp_path, line, cause):
    status, message = command(line)
    assert status == 2
    assert cause in message and message.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_help_calibrate_population_and_h0_do_not_import_torch(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(50, 1))
    samples = truth[:, None] + 0.1 * (rng.normal(size=(50, 1, 1)) + rng.normal(size=(50, 200, 1)))
    np.savez(
        tmp_path / "p.npz", samples=samples, truth=truth, prior_samples=rng.normal(size=(5000, 1))
    )
    lenses = Mocks().draw(rng, 2)
    lenses.models.write(tmp_path / "models.h5")
    lenses.table(tmp_path)
    program = """
import sys
from sbilens.cli import app
h0 = "h0 models.h5 --delays delays.csv -o c --mass-sheet 1 0.05"
for line in ["--help", "init demo", "calibrate p.npz -o a", "population p.npz -o b", h0]:
    app(line.split(), standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "b/report.html").exists() and (tmp_path / "c/lenses.csv").exists()


def test_ctrl_c_in_a_finaliser_still_stops_the_command():
    program = """
import signal, time, weakref, sbilens.cli
def init(name):
    weakref.finalize(set(), signal.default_int_handler, signal.SIGINT, None)
    time.sleep(0.5)
    return ""
signal.signal(signal.SIGINT, signal.default_int_handler)
sbilens.init = init
sbilens.cli.main()
"""
    done = subprocess.run([sys.executable, "-c", program, "init", "demo"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
