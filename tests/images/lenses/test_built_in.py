import csv
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from astropy.io import fits

import sbilens
from sbilens.images.lenses import inference
from sbilens.runtime import journal


@pytest.fixture(scope="module")
def model():
    return sbilens.load_model("lens")


def estimates(model, result):
    """Each parameter's median and standard deviation."""
    pairs = zip(np.median(result.samples, axis=0), result.samples.std(axis=0), strict=True)
    return dict(zip(model.parameters, pairs, strict=True))


def save(frame, folder, name):
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150, "CRVAL2": 2})
    for (i, j), value in np.ndenumerate(frame.matrix * [[-1], [1]] / 3600):
        header[f"CD{i + 1}_{j + 1}"] = value
    header["CRPIX1"], header["CRPIX2"] = frame.origin + 1
    folder.mkdir(exist_ok=True)
    fits.writeto(folder / f"{name}_sci.fits", frame.image, header)
    fits.writeto(folder / f"{name}_rms.fits", frame.noise)
    fits.writeto(folder / f"{name}_psf.fits", frame.psf)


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
    assert found["theta_E"][1] < 0.04 and result.flag == ""
    assert result.conditions["psf_estimated"] == bool(missing)
    assert not result.conditions["theta_E_prior_only"]


@pytest.mark.parametrize(
    ("lens", "reason"),
    [({"arcs": 0}, "no lens"), ({"theta_e": 3.4, "side": 100}, "outside the prior")],
)
def test_what_cannot_be_modelled_is_flagged(model, draw_lens, lens, reason):
    assert reason in model.model_lens([draw_lens(**lens)]).flag


def test_real_quasars_are_flagged(reference_data, tmp_path):
    options = sbilens.ReadOptions(pixel_scale=0.08)
    found = sbilens.infer(
        "lens", reference_data / "lenses/quasars", tmp_path / "p.h5", options=options, workers=1
    )
    assert all("point source" in flag for flag in found.flags)


def test_a_folder_gives_a_table_a_page_and_models(tmp_path, draw_lens):
    save(draw_lens(turn=70), tmp_path / "in", "turned")
    save(draw_lens(0.8, seed=1), tmp_path / "in", "small")
    (tmp_path / "in/broken.fits").write_bytes(b"not a picture")
    found = sbilens.infer("lens", tmp_path / "in", tmp_path / "p.h5", workers=1)
    with (tmp_path / "p.csv").open(encoding="utf-8") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert rows["broken"]["flag"] and not rows["broken"]["theta_E_median"]
    assert float(rows["small"]["theta_E_median"]) == pytest.approx(0.8, abs=0.03)
    assert float(rows["turned"]["position_angle_median"]) == pytest.approx(30, abs=10)
    assert "turned" in (tmp_path / "p.html").read_text(encoding="utf-8")
    assert len(list((tmp_path / "p_models").iterdir())) == 4
    alone = sbilens.infer("lens", tmp_path / "in/turned_sci.fits", tmp_path / "q.h5", workers=1)
    assert np.array_equal(alone.samples[0], found.samples[found.names.index("turned")])


def test_a_killed_run_does_only_what_is_left(tmp_path, draw_lens, monkeypatch):
    image = draw_lens().image
    np.save(tmp_path / "stack.npy", [image + seed for seed in range(12)])
    options, read, seen = sbilens.ReadOptions(pixel_scale=0.1, fit=False), inference.read_object, []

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
    monkeypatch.setattr(inference, "read_object", dying)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert np.array_equal(run().samples, whole.samples)
    assert seen[10:] == [8, 9, 10, 11]


def test_a_data_set_is_not_read_anew_for_each_row(tmp_path, monkeypatch):
    path = sbilens.simulate("images-des", tmp_path / "set.h5", n=3, workers=1)
    spy = Mock(wraps=sbilens.ImageData.read)
    monkeypatch.setattr(sbilens.ImageData, "read", spy)
    options = sbilens.ReadOptions(fit=False)
    found = sbilens.infer("lens", path, tmp_path / "p.h5", options=options, workers=1)
    assert (len(found), spy.call_count) == (3, 1)
    with pytest.raises(ValueError, match="one data set at a time"):
        sbilens.infer("lens", [path, path], tmp_path / "p.h5")


def test_bare_arrays_are_refused_with_the_way_to_give_them(model):
    with pytest.raises(ValueError, match="pixel scale"):
        model.sample(np.zeros((2, 1, 40, 40)))
