"""Commands that are really killed, or whose writes really fail as on a full disk."""

import logging
import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import psutil
import pytest
import yaml

import sbilens
from sbilens.images import simulate
from sbilens.runtime import files, journal

PROGRAM = """
import resource, sys
from sbilens import cli
from sbilens.runtime import journal
journal.UNKEPT_SECONDS = 0
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
cli.main()
"""
IMAGES = 8000  # four blocks


def start(line, folder, *, room=2**40):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, str(room), *line.split()],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for(process, folder, pattern):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def contents(path):
    with h5py.File(path) as file:
        found = {"/": dict(file.attrs)}

        def read(name, node):
            found[name] = dict(node.attrs), node[()] if isinstance(node, h5py.Dataset) else None

        file.visititems(read)
    return found


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def interrupted(monkeypatch):
    """Calls `simulate`, with Ctrl-C pressed as the third block of images arrives."""

    def two_blocks(*arguments, **keywords):
        blocks = journal.map_shards(*arguments, **keywords)
        yield from (next(blocks), next(blocks))
        raise KeyboardInterrupt

    def call(*arguments, **keywords):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(journal, "UNKEPT_SECONDS", 0)
            patch.setattr(simulate, "map_shards", two_blocks)
            sbilens.simulate(*arguments, n=IMAGES, workers=1, **keywords)

    return call


@pytest.fixture
def messages(caplog):
    caplog.set_level(logging.INFO, "sbilens")
    return caplog


@pytest.mark.slow
def test_killed_images_resume_and_their_workers_stop(tmp_path, messages):
    whole = sbilens.simulate("images-des", tmp_path / "whole.h5", n=2 * IMAGES, workers=1)
    process = start(f"simulate images-des -o out.h5 -n {2 * IMAGES} --workers 2", tmp_path)
    wait_for(process, tmp_path, ".out.h5.resume/*/progress.npz")
    workers = psutil.Process(process.pid).children()
    process.kill()  # the parent alone
    process.communicate(timeout=20)  # the workers hold its pipe for as long as they live
    assert len(workers) >= 2 and not (tmp_path / "out.h5").exists()
    resumed = sbilens.simulate("images-des", tmp_path / "out.h5", n=2 * IMAGES, workers=1)
    assert "Resuming after" in messages.text
    np.testing.assert_equal(contents(resumed), contents(whole))
    assert names(tmp_path) == ["out.h5", "whole.h5"]


@pytest.mark.slow
def test_killed_sightlines_resume_past_a_damaged_record(tmp_path, few_sightlines, messages):
    process = start("simulate kappa-lsst -o out.h5 -n 220 --workers 1", tmp_path)
    wait_for(process, tmp_path, ".out.h5.resume/*/cut-0.npz")
    os.killpg(process.pid, signal.SIGSTOP)
    with pytest.raises(ValueError, match="another run"):
        sbilens.simulate("kappa-lsst", tmp_path / "out.h5", n=220, seed=1, workers=1)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (record,) = tmp_path.glob(".out.h5.resume/*/traced-0-0.npz")
    record.write_bytes(record.read_bytes()[:300] + bytes(100) + record.read_bytes()[400:])
    resumed = sbilens.simulate("kappa-lsst", tmp_path / "out.h5", n=220, workers=1)
    assert "Cutting catalogs: resuming" in messages.text
    np.testing.assert_equal(contents(resumed), contents(few_sightlines))
    assert names(tmp_path) == ["out.h5"]


@pytest.mark.parametrize("change", ["seed", "code"])
def test_other_settings_or_code_start_again(tmp_path, interrupted, messages, monkeypatch, change):
    interrupted("images-des", tmp_path / "out.h5", seed=1)
    assert names(tmp_path) == [".out.h5.resume"]
    if change == "code":
        monkeypatch.setattr(files, "code_digest", lambda: "another")
    sbilens.simulate(
        "images-des", tmp_path / "out.h5", n=IMAGES, seed=1 + (change == "seed"), workers=1
    )
    assert "Resuming" not in messages.text
    assert names(tmp_path) == ["out.h5"]


@pytest.mark.slow
def test_a_config_without_a_seed_resumes_under_the_one_it_drew(tmp_path, interrupted, messages):
    config, document = tmp_path / "lenses.yaml", yaml.safe_load(sbilens.init("des_source"))
    document["DATASET"]["PARAMETERS"].pop("SEED", None)
    config.write_text(yaml.safe_dump(document, sort_keys=False))
    interrupted(config, tmp_path / "out.h5")
    resumed = contents(sbilens.simulate(config, tmp_path / "out.h5", n=IMAGES, workers=1))
    assert "Resuming after 4,000 images." in messages.text
    whole = sbilens.simulate(
        config, tmp_path / "whole.h5", n=IMAGES, seed=resumed["/"]["seed"], workers=1
    )
    np.testing.assert_equal(resumed, contents(whole))


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_posteriors(tmp_path, messages):
    tiny = [
        "sightlines=null",
        "images.target=null",
        "size=300",
        "test_size=110",
        "epochs=6",
        "width=4",
    ]
    process = start(f"run demo -o out --workers 1 {' '.join(tiny)}", tmp_path)
    wait_for(process, tmp_path, "out/.model.checkpoint")
    time.sleep(np.random.default_rng(0).uniform(0, 0.05))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    metrics = [
        sbilens.run("demo", tmp_path / name, overrides=tiny, workers=1) for name in ("out", "whole")
    ]
    assert "source: already done" in messages.text and "Resuming after epoch" in messages.text
    assert metrics[0] == metrics[1]
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "room"),
    [
        ("simulate kappa-lsst -o out.h5 -n 220 --seed 1 --workers 1", 900_000),
        ("infer {model} {images} -o out.h5 --draws 2", 60_000),
    ],
)
def test_a_full_disk_gives_one_message_and_spares_the_earlier_output(
    tmp_path, few_images, few_sightlines, image_model, line, room
):
    if line.startswith("infer"):
        sbilens.infer(image_model, few_images, tmp_path / "out.h5", draws=3)
    else:
        (tmp_path / "out.h5").write_bytes(few_sightlines.read_bytes())
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    process = start(line.format(model=image_model, images=few_images), tmp_path, room=room)
    errors = process.communicate()[1]
    assert process.returncode == 2 and "Traceback" not in errors
    assert errors.endswith(
        "Error: out.h5: File too large. Make room, and run the same command again.\n"
    )
    assert {path: path.read_bytes() for path in tmp_path.glob("out*")} == earlier
    assert any(tmp_path.glob(".*.resume/*/*.npz")) == line.startswith("simulate")
