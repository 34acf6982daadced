import csv
import json
import os
import zipfile
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster

import sbilens
from sbilens.images.fitting.panels import residual_caption
from sbilens.images.lenses import kind, page
from sbilens.images.lenses.findings import NO_FIT
from sbilens.runtime import journal
from sbilens.simulators.images.psf import moffat


@pytest.fixture(scope="module")
def model():
    return sbilens.load_model("lens")


def estimates(model, result):
    """Each parameter's median and standard deviation."""
    pairs = zip(np.median(result.samples, axis=0), result.samples.std(axis=0), strict=True)
    return dict(zip(model.parameters, pairs, strict=True))


@pytest.mark.parametrize("missing", [{}, {"psf": None, "noise": None}])
@pytest.mark.parametrize("fit", [True, False])
def test_a_lens_from_lenstronomy_is_recovered_off_centre_on_a_bright_sky(
    model, draw_lens, missing, fit
):
    frame = draw_lens(centre=(0.7, -0.6), turn=25)
    result = model.model_lens([replace(frame, image=frame.image + 300, **missing)], fit=fit)
    found = estimates(model, result)
    truth = {"theta_E": 1.2, "axis_ratio": 0.7, "position_angle": 30, "center_x": 0.7}
    for name, value in (truth | {"source_x": 0.796, "source_y": -0.54}).items():
        assert abs(found[name][0] - value) < 3 * found[name][1], name
    widest = {"theta_E": 0.04, "axis_ratio": 0.1, "position_angle": 15, "center_x": 0.04}
    assert [name for name, most in widest.items() if found[name][1] > most] == []
    assert result.flag == ""
    assert result.conditions["psf_estimated"] == bool(missing)
    assert not result.conditions["theta_E_prior_only"]


@pytest.mark.parametrize(
    ("lens", "reason"),
    [({"arcs": 0}, "no lens"), ({"theta_e": 3.4, "side": 100}, "outside the prior")],
)
def test_what_cannot_be_modelled_is_flagged(model, draw_lens, lens, reason):
    assert reason in model.model_lens([draw_lens(**lens)]).flag


def test_a_wrong_noise_map_is_rescaled_openly_and_a_wrong_psf_is_flagged(model, draw_lens):
    band = draw_lens()
    found = model.model_lens([replace(band, noise=band.noise / 2)])
    assert found.conditions["noise_scale"] == pytest.approx(2, rel=0.1) and not found.flag
    caption = residual_caption(found.fit)
    assert f"{found.conditions['noise_scale']:.2f}" in caption
    blurred = model.model_lens([replace(draw_lens(arcs=5), psf=moffat(4.2, 3, 15))])
    assert blurred.fit.far_from_noise and "poor fit" in blurred.flag


@pytest.mark.slow
def test_the_challenges_quasars_are_modelled(reference_data, tmp_path):
    options = sbilens.ReadOptions(pixel_scale=0.08)
    found = sbilens.infer(
        "lens", reference_data / "lenses/quasars", tmp_path / "p.h5", options=options, workers=1
    )
    assert found.flags == ("", "") and found.conditions["images"].tolist() == [4, 2]
    assert np.median(found.samples[..., 0], axis=1) == pytest.approx([1.161, 1.19], rel=0.01)
    assert np.corrcoef(found.samples[0, :, 7], found.quantities["image4_fermat"][0])[0, 1] > 0.5


def test_a_folder_gives_a_table_a_page_and_models(tmp_path, draw_lens, save):
    save(draw_lens(turn=70), tmp_path / "in", "turned")
    save(draw_lens(0.8, seed=1), tmp_path / "in", "small", dec=3)
    save(draw_lens(turn=70), tmp_path / "in", "twin")
    (tmp_path / "in/broken.fits").write_bytes(b"not a picture")
    found = sbilens.infer("lens", tmp_path / "in", tmp_path / "p.h5", workers=1)
    with (tmp_path / "p.csv").open(encoding="utf-8") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert rows["broken"]["flag"] and not rows["broken"]["theta_E_median"]
    assert float(rows["small"]["theta_E_median"]) == pytest.approx(0.8, abs=0.03)
    assert float(rows["turned"]["position_angle_median"]) == pytest.approx(30, abs=10)
    assert rows["turned"]["north_assumed"] == "0" and rows["turned"]["noise_scale"] == "1"
    assert "turned" in (tmp_path / "p.html").read_text(encoding="utf-8")
    assert len(list((tmp_path / "p_models").iterdir())) == 6
    assert not rows["turned"]["flag"] and rows["twin"]["flag"].startswith("repeat")
    alone = sbilens.infer("lens", tmp_path / "in/turned_sci.fits", tmp_path / "q.h5", workers=1)
    assert np.array_equal(alone.samples[0], found.samples[found.names.index("turned")])


def test_a_killed_run_does_only_what_is_left(tmp_path, draw_lens, monkeypatch):
    image = draw_lens().image
    np.save(tmp_path / "stack.npy", [image + seed for seed in range(12)])
    options, read, seen = sbilens.ReadOptions(pixel_scale=0.1, fit=False), kind.read_object, []

    def run():
        return sbilens.infer(
            "lens", tmp_path / "stack.npy", tmp_path / "p.h5", options=options, workers=1
        )

    def dying(entry, **given):
        seen.append(entry.row)
        if len(seen) == 10:
            raise KeyboardInterrupt
        return read(entry, **given)

    whole = run()
    monkeypatch.setattr(journal, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(kind, "read_object", dying)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert np.array_equal(run().samples, whole.samples)
    assert seen[10:] == [8, 9, 10, 11]


@pytest.fixture
def run(tmp_path, draw_lens):
    """`infer lens` on three lenses with no header."""
    np.save(tmp_path / "stack.npy", [draw_lens(seed=seed).image for seed in range(3)])

    def infer(pictures=None, **options):
        given = {"options": sbilens.ReadOptions(**{"pixel_scale": 0.1} | options), "workers": 1}
        sbilens.infer("lens", tmp_path / "stack.npy", tmp_path / "p.h5", pictures=pictures, **given)
        return (tmp_path / "p.html").read_text(encoding="utf-8")

    return infer


def test_pictures_can_be_left_out_and_the_page_says_what_was_assumed(run, tmp_path):
    text = run()
    assert text.count("<img") == 15 and text.count("of the estimated noise<") == 3
    assert text.count(" (north assumed)<") == 3 and len(list(tmp_path.glob("p_pictures/*"))) == 9
    assert "<img" not in run(pictures=False) and len(list(tmp_path.glob("p_models/*"))) == 6
    assert not list(tmp_path.glob("p_pictures/*"))
    with pytest.raises(ValueError, match="leave out --no-fit"):
        run(pictures=True, fit=False)


def test_a_run_that_can_read_nothing_leaves_the_earlier_one(run, tmp_path):
    run()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(ValueError, match="pixel-scale"):
        run(pixel_scale=None)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_survey_gets_a_page_and_an_archive_for_each_part(run, tmp_path, monkeypatch):
    run()
    whole = {path.name: path.read_bytes() for path in tmp_path.glob("p_models/*")}
    with monkeypatch.context() as patch:
        patch.setattr(page, "PAGE_ROWS", 2)
        index = run()
    parts = sorted(tmp_path.glob("p_pictures/*.html"))
    assert [part.read_text(encoding="utf-8").count("<img") for part in parts] == [10, 5]
    assert "<img" not in index and all(f'href="p_pictures/{p.name}"' in index for p in parts)
    assert 'href="002_stack_2_.corner.png"' in parts[1].read_text(encoding="utf-8")
    archived = {
        member.name: member.read_bytes()
        for path in tmp_path.glob("p_models/*")
        for member in zipfile.Path(path).iterdir()
        if member.name != "origin.json"
    }
    assert archived == whole
    run(fit=False)
    assert not list(tmp_path.glob("p_*/*"))


def test_the_page_keeps_names_as_text_and_the_exports_keep_flags(model, draw_lens, tmp_path):
    samples = np.random.default_rng(0).normal([1.2, 0.7], 0.01, (2, 4000, 2))
    samples[1] = np.nan
    names, flags = ("../<script>x</script>", "blank"), ("the fit is poor", "no <b>pixels</b>")
    marks = {"axis_ratio_prior_only": np.ones(2)}
    found = sbilens.Posteriors(samples, ("theta_E", "axis_ratio"), names, flags, conditions=marks)
    records = page.spool(tmp_path / "out.h5")
    fitted = model.model_lens([draw_lens()]).fit, NO_FIT
    records.writelines(page.record(fit, pictures=True) for fit in fitted)
    for ending, write in page.lens_files(found, records, tmp_path / "out.h5"):
        (path := tmp_path / f"out{ending}").parent.mkdir(exist_ok=True)
        write(path)
    text = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<script>x" not in text and "<b>" not in text and "no &lt;b&gt;pixels" in text
    assert "1.200 ± 0.010<" in text and text.count("0.70 ± 0.01 (prior)") == 1
    coolest, lenstronomy = (json.loads(p.read_text()) for p in sorted(tmp_path.glob("*/*.json")))
    assert coolest["meta"]["flag"] == lenstronomy["flag"] == flags[0]


def test_more_bands_are_all_fitted_and_narrow_the_posterior(model, draw_lens):
    arcs = {"g": 0.15, "i": 0.1, "r": 0.15}
    bands = [replace(draw_lens(arcs=arcs[name], seed=ord(name)), name=name) for name in arcs]
    one, three = model.model_lens(bands[:1]), model.model_lens(bands)
    assert [band.name for band in three.fit.bands] == list(arcs) and not three.flag
    assert np.median(three.samples[:, 0]) == pytest.approx(1.2, abs=0.03)
    assert three.samples[:, 0].std() < one.samples[:, 0].std()


@pytest.mark.slow
def test_a_dask_worker_in_another_folder_reads_no_files(tmp_path, draw_lens, save, monkeypatch):
    for folder, radius in (("here", 1.2), ("there", 0.7)):
        (tmp_path / folder).mkdir()
        save(draw_lens(radius), tmp_path / folder / "in", "lens")
    monkeypatch.chdir(tmp_path / "here")
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with (
        mock.patch.dict(os.environ),  # Dask sets one thread there
        LocalCluster(host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):
        client.run(os.chdir, tmp_path / "there")
        found = sbilens.infer("lens", "in", "p.h5", workers=cluster.scheduler_address)
    assert np.median(found.samples[0, :, 0]) == pytest.approx(1.2, abs=0.03)
    assert np.array_equal(found.samples, sbilens.infer("lens", "in", "q.h5", workers=1).samples)


def test_bare_arrays_are_refused_with_the_way_to_give_them(model):
    with pytest.raises(ValueError, match="pixel scale"):
        model.sample(np.zeros((2, 1, 40, 40)))
