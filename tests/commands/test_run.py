import json
import logging
import re

import pytest

import sbilens
from sbilens.runtime import files

TINY = ["size=400", "target_size=150", "test_size=110", "epochs=1", "width=4"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    sbilens.run("demo", folder, overrides=TINY, workers=1)
    return folder


def test_the_demo_reports_every_stage_on_one_page(folder):
    metrics, page = (
        json.loads((folder / "metrics.json").read_text()),
        (folder / "report.html").read_text(),
    )
    assert list(metrics["images"]["target"]) == ["default adapted", "no adaptation"]
    assert list(metrics["sightlines"]["single"]) == ["default", "1-over-r matching"]
    assert metrics["sightlines"]["populations"]["B3"]["methods"]["default"]["mu"]["std"] > 0
    assert sbilens.load_model(folder / "model/sightlines").parameters == ("kappa",)
    sources = re.findall(r'(?:src|href)="(.{1,5})', page)
    assert len(sources) > 20
    assert all(source == "data:" or source.startswith("#") for source in sources)


def test_only_stages_with_changed_settings_or_files_run_again(folder, caplog):
    (folder / "baselines/images/no adaptation/weights.safetensors").write_bytes(b"cut short")
    with caplog.at_level(logging.INFO, "sbilens.studies"):
        sbilens.run("demo", folder, overrides=[*TINY, "sightlines.training.epochs=2"], workers=1)
    assert [message for message in caplog.messages if message.endswith("…")] == [
        "Training on images, no adaptation …",
        "Inferring images, no adaptation on target test …",
        "Inferring images, no adaptation on source test …",
        "Training on sightlines, default …",
        "Inferring sightlines, default on source test …",
    ]


def test_two_runs_cannot_share_a_folder(folder):
    with files.locked_folder(folder), pytest.raises(ValueError, match="another run"):
        sbilens.run("demo", folder, overrides=TINY)


def test_a_mistake_in_a_later_stage_is_found_before_the_first(tmp_path):
    with pytest.raises(ValueError, match=r"missing\.yaml"):
        sbilens.run("demo", tmp_path / "out", overrides=["images.target=missing.yaml"])
    assert not (tmp_path / "out").exists()
