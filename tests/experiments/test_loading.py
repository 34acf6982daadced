import pytest

import sbilens
from sbilens.experiments.loading import built_in_names, load_experiment


@pytest.mark.parametrize("name", built_in_names())
def test_a_printed_experiment_is_the_built_in_one(tmp_path, name):
    (tmp_path / "mine.yaml").write_text(sbilens.init(name))
    assert load_experiment(tmp_path / "mine.yaml") == load_experiment(name)


def test_overrides_by_short_and_full_names():
    overrides = [
        "epochs=7",
        "images.training.epochs=9",
        "survey.depth=24",
        "bands=[g, i]",
        "seed=3",
    ]
    experiment = load_experiment("demo", overrides)
    assert (experiment.images.training.epochs, experiment.sightlines.training.epochs) == (9, 7)
    survey = experiment.sightlines.simulation.survey
    assert (survey.depth, survey.bands, experiment.seed) == (24, ("g", "i"), 3)


def test_a_config_beside_the_file_comes_before_a_built_in_one(tmp_path):
    (tmp_path / "mine.yaml").write_text(sbilens.init("images-des"))
    (tmp_path / "des_source.yaml").write_text(
        sbilens.init("des_source").replace("numPix: 40", "numPix: 24")
    )
    part = load_experiment(tmp_path / "mine.yaml").images
    assert (part.config("source").num_pix, part.config("target").num_pix) == (24, 40)


def test_a_lens_redshift_masks_the_lens_unless_told_otherwise():
    def mask(*overrides):
        return load_experiment("kappa-lsst", overrides).sightlines.simulation.survey.inner_mask

    assert (mask(), mask("lens_redshift=0.5"), mask("lens_redshift=0.5", "inner_mask=0")) == (
        0,
        5,
        0,
    )


def test_a_recipe_fills_in_only_what_is_not_given():
    part = load_experiment("kappa-lsst", ["recipe=paper", "epochs=3"]).sightlines
    settings = part.resolved(part.training)
    assert (settings.epochs, settings.batch_size, settings.estimator) == (3, 1000, "gaussian")
    assert settings.sigma_prior == "log_uniform"


def test_the_survey_can_come_from_a_catalog(reference_data):
    catalog = reference_data / "fields/J1206_i24_bpz_lephare.cat"
    survey = load_experiment(
        "kappa-lsst", [f"survey_from={catalog}", "lens_redshift=0.745"]
    ).sightlines.simulation.survey
    assert (survey.bands, survey.depth, survey.inner_mask) == (("g", "r", "i"), 24.0, 5)
    assert 25 < survey.limiting_magnitudes["r"] < 26.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("images: {trainig: {}}", "images.trainig is not a setting. Did you mean training?"),
        ("seed: 1", "needs `images`, `sightlines` or `arrays`"),
        ("sightlines: {test_sets: [D]}", "there is no set D"),
        ("sightlines: {baselines: {../up: {}}}", "baselines"),
        ("DATASET: {}", "is a deeplenstronomy config"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ValueError, match=r"mine\.yaml") as refusal:
        load_experiment(tmp_path / "mine.yaml")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("overrides", "estimator", "dropout"),
    [
        (["alignment=mmd"], "autoregressive", 0),
        (["alignment=mmd", "match_conditions=false"], "mixture", 0.05),
        (["alignment=mmd", "match_conditions=false", "dropout=0"], "mixture", 0),
        (["alignment=mmd", "match_conditions=false", "estimator=spline"], "spline", 0),
        (["alignment=mmd", "match_conditions=false", "recipe=paper"], "maf", 0),
        (["recipe=paper"], "maf", 0),
    ],
)
def test_images_that_are_aligned_alone_get_cautious_posteriors(overrides, estimator, dropout):
    part = load_experiment("images-des", overrides).images
    settings = part.resolved(part.training)
    assert (settings.estimator, settings.dropout) == (estimator, dropout)
