"""What `infer` does to the files of an earlier run, and to memory."""

from pathlib import Path

import numpy as np
import psutil
import pytest

import sbilens
from sbilens.data.kinds import Inference
from sbilens.data.posteriors import Posteriors
from sbilens.reports.estimates import summarise
from sbilens.reports.outputs import Outputs
from sbilens.runtime import large

FOUND = Posteriors(np.random.default_rng(0).normal(size=(3, 50, 2)))


def export(path):
    path.write_text('{"generator": "sbilens"}')


def fail(path):
    raise OSError("the page could not be written")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_run_that_fails_while_it_writes_leaves_the_earlier_one_whole(tmp_path):
    outputs = Outputs(tmp_path / "out.h5")
    outputs.write(Inference(FOUND, [("_models/a.json", export)]))
    before = contents(tmp_path)
    assert {path.name for path in before} == {"out.h5", "out.csv", "out_models", "a.json"}
    with pytest.raises(OSError, match="the page"):
        outputs.write(Inference(FOUND.take([0]), [("_models/b.json", export), (".html", fail)]))
    assert contents(tmp_path) == before


def test_a_run_that_yields_nothing_changes_nothing(tmp_path):
    stored = Path(__file__).parents[1] / "format_2"
    arrays = dict(np.load(stored / "arrays.npz"))
    sbilens.infer(stored / "arrays_model", stored / "arrays.npz", tmp_path / "out.h5", draws=20)
    np.savez(tmp_path / "blank.npz", **arrays | {"x": arrays["x"] * np.nan})
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"nothing was written.*not finite"):
        sbilens.infer(stored / "arrays_model", tmp_path / "blank.npz", tmp_path / "out.h5")
    assert contents(tmp_path) == before


def test_large_draws_stay_on_disk_while_they_are_summarised_and_written(tmp_path):
    samples = large.blank((5000, 1000, 10), np.float32, tmp_path)
    before = psutil.Process().memory_info().rss
    for rows in large.in_turn(samples):
        samples[rows] = np.arange(5000)[rows, None, None]
    found = Posteriors(samples)
    assert np.array_equal(summarise(found)["theta_3_median"], np.arange(5000))
    found.write(tmp_path / "out.h5")
    assert psutil.Process().memory_info().rss - before < samples.nbytes / 3
    assert np.array_equal(Posteriors.read(tmp_path / "out.h5").samples, samples)


def test_paths_may_come_from_a_glob():
    stored = Path(__file__).parents[1] / "format_2"
    found = sbilens.infer(stored / "arrays_model", stored.glob("arrays.npz"), draws=20)
    assert len(found) == len(np.load(stored / "arrays.npz")["x"])
