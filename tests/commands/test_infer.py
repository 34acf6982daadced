import csv
import json
import shutil

import numpy as np
import pytest
from astropy.table import Table

import sbilens

J1206 = sbilens.ReadOptions(center="181.62354 +43.53886", drop=["class<0"])


def table(path):
    with path.with_suffix(".csv").open() as file:
        return list(csv.DictReader(file))


def test_posteriors_and_their_table(tmp_path, image_model, target_images):
    sbilens.infer(image_model, target_images, tmp_path / "p.h5", draws=101)
    posteriors, rows = sbilens.Posteriors.read(tmp_path / "p.h5"), table(tmp_path / "p.h5")
    assert posteriors.samples.shape == (1200, 101, 5)
    assert np.array_equal(posteriors.truth, sbilens.ImageData.read(target_images).theta)
    assert list(rows[0])[:5] == [
        "name",
        "theta_E_median",
        "theta_E_p16",
        "theta_E_p84",
        "theta_E_std",
    ]
    assert float(rows[7]["e2_p84"]) == pytest.approx(
        np.quantile(posteriors.samples[7, :, 2], 0.84), abs=1e-5
    )
    assert tuple(row["flag"] for row in rows) == posteriors.flags


def test_bare_arrays_give_the_data_sets_result_and_bad_files_a_row(
    tmp_path, image_model, target_images
):
    images = np.array(sbilens.ImageData.read(target_images).images[:2])
    paths = [tmp_path / name for name in ("=1+1.npy", "holes.npy", "cut.npy")]
    np.save(paths[0], images[0, 0])
    images[1, 0, :3, :3] = np.nan
    np.save(paths[1], images[1, 0])
    paths[2].write_bytes(paths[0].read_bytes()[:300])
    options = sbilens.ReadOptions(pixel_scale=0.263, zero_point=22.5)
    found = sbilens.infer(image_model, paths, tmp_path / "p.h5", options=options)
    expected = sbilens.load_model(image_model).sample(
        sbilens.ImageData.read(target_images).images[:2]
    )
    assert found.samples[0] == pytest.approx(expected[0], abs=1e-4)
    assert found.samples[1].mean(axis=0) == pytest.approx(expected[1].mean(axis=0), abs=0.06)
    rows = table(tmp_path / "p.h5")
    assert rows[0]["name"] == "'=1+1"
    assert rows[2]["flag"] and not rows[2]["theta_E_median"]
    assert len(list((tmp_path / "p_pictures").iterdir())) == 2


def test_a_users_files_are_never_replaced(tmp_path, image_model, few_images):
    (tmp_path / "field.csv").write_text("name,ra,dec\n")
    data = shutil.copy(few_images, tmp_path / "data.h5")
    for output in ("field.h5", "data.h5"):
        with pytest.raises(ValueError, match="left alone"):
            sbilens.infer(image_model, data, tmp_path / output)
    with pytest.raises(ValueError, match="left alone"):
        sbilens.train("images-des", source=data, output=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.h5", "field.csv"]
    assert data.read_bytes() == few_images.read_bytes()


def test_data_that_do_not_fit_the_model_are_refused(
    tmp_path, image_model, field_model, few_sightlines
):
    other = sbilens.simulate("images-hst", tmp_path / "hst.h5", n=2, workers=1)
    for model, data, cause in [
        (image_model, other, "47 pixels of 0.15″ in F814W, and the model takes 40"),
        (image_model, few_sightlines, "holds sightlines"),
        (field_model, few_sightlines, "source_redshift 2.0, and the model 1.789"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sbilens.infer(model, data, tmp_path / "p.h5")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["count", "inverse_distance", "joint"])
def test_count_matching_goes_through_the_same_commands(tmp_path, field_sightlines, recipe):
    sbilens.train(
        "kappa-lsst", source=field_sightlines, output=tmp_path / "m", overrides=[f"recipe={recipe}"]
    )
    found = sbilens.infer(tmp_path / "m", field_sightlines, tmp_path / "p.h5", draws=100)
    assert np.corrcoef(found.samples.mean(axis=(1, 2)), found.truth[:, 0])[0, 1] > 0.3
    assert sbilens.population(found, tmp_path / "pop")["mu"]["median"] == pytest.approx(
        found.truth.mean(), abs=0.005
    )


@pytest.mark.slow
def test_an_aligned_model_never_gives_a_population(tmp_path, source_images):
    shifted = tmp_path / "shifted.yaml"
    shifted.write_text(
        sbilens.init("des_source").replace(
            "minimum: 0.5, maximum: 3.0", "minimum: 1.0, maximum: 1.5"
        )
    )
    target = sbilens.simulate(shifted, tmp_path / "shifted.h5", n=400, workers=1)

    def population(*overrides):
        overrides = ["epochs=4", "width=8", "batch_size=64", *overrides]
        model = sbilens.train(
            "images-des",
            source=source_images,
            target=target,
            output=tmp_path / "m",
            overrides=overrides,
        )
        posteriors = sbilens.infer(model, target, tmp_path / "p.h5", draws=300)
        return sbilens.population(posteriors, tmp_path / "pop", parameter="theta_E")

    assert population()["mu"]["median"] == pytest.approx(1.25, abs=0.05)
    with pytest.raises(ValueError, match="alignment=none"):
        population("alignment=mmd", "epochs=1")


def test_an_observed_field(tmp_path, field_model, reference_data):
    path = reference_data / "fields/J1206_i24_bpz_lephare.cat"
    galaxies = Table.read(path, format="ascii.commented_header")

    def estimate(catalog):
        if isinstance(catalog, Table):
            catalog.write(tmp_path / "edited.fits", overwrite=True)
            catalog = tmp_path / "edited.fits"
        posteriors = sbilens.infer(
            field_model, catalog, tmp_path / "p.h5", options=J1206, pictures=False
        )
        return posteriors, table(tmp_path / "p.h5")[0]

    posteriors, row = estimate(path)
    kappa = float(row["kappa_median"])
    assert (row["label"], row["prior"]) == ("kappa_ext", "natural")
    assert -0.025 < kappa < 0.032
    assert kappa < np.median(posteriors.samples)  # the training prior leans high
    assert json.loads((tmp_path / "p.hierarc.json").read_text())["label"] == "kappa_ext"
    rng = np.random.default_rng(0)
    assert estimate(galaxies[rng.permutation(len(galaxies))])[1] | {"name": row["name"]} == row
    group = np.argsort(galaxies["i"])[5:17]
    galaxies["iunconv_X_WORLD"][group] = 181.62354 + rng.uniform(8, 20, 12) / 3600
    galaxies["iunconv_Y_WORLD"][group] = 43.53886 + rng.uniform(-10, 10, 12) / 3600
    assert float(estimate(galaxies)[1]["kappa_median"]) > kappa + 0.01


def test_blank_fields_are_flagged_and_faint_lenses_are_not(tmp_path, image_model, target_images):
    lenses = sbilens.ImageData.read(target_images).images[:500]
    blanks = np.random.default_rng(0).normal(0, 0.003, (100, 1, 40, 40))
    np.save(tmp_path / "all.npy", np.concatenate([blanks, lenses]))
    options = sbilens.ReadOptions(pixel_scale=0.263, zero_point=22.5, fit=False)
    flags = sbilens.infer(
        image_model, tmp_path / "all.npy", tmp_path / "p.h5", draws=2, options=options
    ).flags
    undetected = ["nothing is detected" in flag for flag in flags]
    assert all(undetected[:100])
    assert sum(undetected[100:]) <= 5


def test_a_lens_left_in_its_field_is_flagged(tmp_path, few_sightlines):
    model = sbilens.train(
        "kappa-lsst", source=few_sightlines, output=tmp_path / "m", overrides=["recipe=count"]
    )
    field = sbilens.SightlineData.read(few_sightlines).observe([0], seed=0)
    catalog = Table({"ra": 10 + field.x.astype(float) / 3600, "dec": field.y.astype(float) / 3600})
    for band, magnitudes in zip("ugrizy", field.magnitudes.T, strict=True):
        catalog[band] = np.nan_to_num(magnitudes, posinf=99)
    catalog["ra"][0], catalog["dec"][0] = 10, 0
    catalog.write(tmp_path / "field.csv")
    found = sbilens.infer(
        model, tmp_path / "field.csv", tmp_path / "p.h5", options=sbilens.ReadOptions(center="10 0")
    )
    assert "inner_mask=5" in found.flags[0]
    assert np.isfinite(found.samples).all()


def test_a_models_doubts_are_repeated_to_its_user(tmp_path, image_model, few_images, caplog):
    model = sbilens.load_model(image_model)
    model.card.adaptation = None  # as in the cards of format 2, which have only the p-value
    for verdict, p_value, doubt, expected in [
        ("pass", 0.3, None, 0),
        ("fail", 0.3, None, 1),
        ("fail", 0.002, None, 2),
        ("pass", 0.3, "its target is unlike its source.", 1),
    ]:
        model.card.calibration_verdict, model.card.shift_p_value = verdict, p_value
        model.card.target_doubt = doubt
        caplog.clear()
        sbilens.infer(model, few_images, tmp_path / "p.h5", draws=10)
        assert caplog.text.count("The model") == expected
