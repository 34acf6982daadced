"""What a config may say, and how the rest is refused."""

import copy
import json

import numpy as np
import pytest
import yaml

from sbilens.simulators.images.blocks import simulate_block
from sbilens.simulators.images.config import load_config

MASS = "SPECIES.GALAXY_1.MASS_PROFILE_1"
PLANE = "GEOMETRY.CONFIGURATION_1.PLANE_2"


def between(low, high, name="uniform"):
    return {"DISTRIBUTION": {"NAME": name, "PARAMETERS": {"minimum": low, "maximum": high}}}


def parent(document, path):
    *steps, key = path.split(".")
    for step in steps:
        document = document.setdefault(step, {})
    return document, key


def paths(block, start=""):
    for key, value in block.items():
        yield start + key
        if isinstance(value, dict):
            yield from paths(value, f"{start}{key}.")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("IMAGE.PARAMETERS.numpix", 40, "numpix: unknown key; did you mean numPix"),
        ("IMAGE.PARAMETERS.numPix", 100_000, "numPix: must be from 2 to 1024"),
        ("IMAGE.PARAMETERS.pixel_scale", between(0.1, 0.2), "pixel_scale: must be one"),
        ("IMAGE.PARAMETERS.psf_type", "MOFFAT", "moffat_beta: is missing"),
        ("IMAGE.PARAMETERS.seeing", 1, "seeing: is also set under IMAGE"),
        ("SURVEY.PARAMETERS.seeing", 0, "seeing: must be above 0"),
        ("SURVEY.PARAMETERS.BANDS", "g,g", "BANDS: list up to"),
        ("DATASET.PARAMETERS.SIZE", 0, "SIZE: must be from 1"),
        (f"{MASS}.NAME", "SIEE", "SIEE is not one of.*did you mean SIE"),
        (f"{MASS}.NAME", "EPL", "gamma: is missing"),
        (f"{MASS}.PARAMETERS.theta_E", between(3, 1), "theta_E.*minimum: 3 is above maximum"),
        (f"{MASS}.PARAMETERS.theta_E", between(-1, 1), "theta_E: is -1 to 1; keep it at least 0"),
        (f"{MASS}.PARAMETERS.theta_E", between(1, 2, "unifrom"), "did you mean uniform"),
        (f"{MASS}.PARAMETERS.theta_E", between(1, 2, "exit()"), r"exit\(\) is not a distribution"),
        (f"{MASS}.PARAMETERS.theta_E", float("nan"), "theta_E: must be one finite number"),
        (f"{MASS}.PARAMETERS.e1", 1.0, "e1: √.* must be below 1"),
        (f"{MASS}.PARAMETERS.e1", {"TIE": "LENS.MASS_PROFILE_1.e1"}, "e1: these TIEs form a loop"),
        (f"{MASS}.PARAMETERS.e1", {"TIE": "LENS.LIGHT_PROFILE.e1"}, "did you mean LENS.LIGHT_PR"),
        ("SPECIES.GALAXY_1.LIGHT_PROFILE_3", {}, "LIGHT_PROFILE_2: is missing; number"),
        ("SPECIES.GALAXY_3", {"NAME": "UNUSED", "LIGHT": {}}, "GALAXY_3.LIGHT: unknown key"),
        ("SPECIES.GALAXY_2.NAME", "LENS", "LENS is also SPECIES.GALAXY_1"),
        (f"{PLANE}.OBJECT_1", "SORCE", "did you mean SOURCE"),
        (f"{PLANE}.PARAMETERS.REDSHIFT", 0.3, "PLANE_2.PARAMETERS.REDSHIFT: must be above"),
        ("GEOMETRY.CONFIGURATION_1.FRACTION", 0, "FRACTIONs add up to 0"),
        ("GEOMETRY.CONFIGURATION_1.TIMESERIES", {}, "TIMESERIES: time series are not supported"),
        ("DISTRIBUTIONS.USERDIST_1", {"FILENAME": "no.txt", "MODE": "sample"}, "no.txt was not"),
    ],
)
def test_mistakes_are_refused_by_name(document, tmp_path, path, value, message):
    block, key = parent(document, path)
    block[key] = value
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(document))
    with pytest.raises(ValueError, match=f"mine.yaml: .*{message}"):
        load_config(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"supersampling_factor": 8}, "at most 4096"), ({}, "supersampling_factor to 4 or less")],
)
def test_too_many_samples_are_refused_by_either_engine(document, blocks, change, message):
    blocks.image |= {"numPix": 1024} | change
    light = {"NAME": "GAUSSIAN", "PARAMETERS": {"magnitude": 20, "sigma": 1}}
    blocks.source["LIGHT_PROFILE_1"] = light
    with pytest.raises(ValueError, match=message):
        load_config(document)


def test_inputs_are_limited_in_all(document, blocks, tmp_path):
    (tmp_path / "part.yaml").write_text("NAME: A  " + "#" * 50_000)
    blocks.species |= {f"GALAXY_{k}": {"INPUT": "part.yaml"} for k in (3, 4, 5)}
    with pytest.raises(ValueError, match=r"GALAXY_5\.INPUT: the INPUTs add up to over 128 KiB"):
        load_config(document, folder=tmp_path)


def test_a_survey_without_the_band_is_refused(document, blocks, drawn):
    blocks.survey |= {"BANDS": "u", "seeing": drawn("des_seeing")}
    with pytest.raises(ValueError, match="des_seeing has no band 'u'"):
        load_config(document)


def test_no_misspelt_key_gets_through(document):
    for path in paths(document):
        changed = copy.deepcopy(document)
        block, key = parent(changed, path)
        block[key + "x"] = block.pop(key)
        with pytest.raises(ValueError, match=key):
            load_config(changed)


@pytest.mark.parametrize("value", [None, "text", [1], {}, -1e30, True])
def test_any_value_anywhere_loads_or_is_refused_cleanly(document, value):
    refused = 0
    for path in paths(document):
        changed = copy.deepcopy(document)
        block, key = parent(changed, path)
        block[key] = value
        try:
            load_config(changed)
        except ValueError as error:
            assert any(word in str(error) for word in (*path.split("."), "LENS", "SOURCE"))
            refused += 1
    assert refused > 100


def test_what_has_no_effect_is_reported(document, blocks):
    assert load_config(document).notes == ()
    blocks.species["GALAXY_3"] = blocks.source | {"NAME": "SPARE"}
    blocks.source["MASS_PROFILE_1"] = {"NAME": "SIS", "PARAMETERS": {"theta_E": 1}}
    blocks.image |= {"moffat_beta": 3, "compute_mode": "regular"}
    blocks.lens["PARAMETERS"] = {"stellar_mass": 11}
    notes = "\n".join(load_config(document).notes)
    for name in ("GALAXY_3", "GALAXY_2.MASS_PROFILE_1", "moffat_beta", "compute_mode", "stellar"):
        assert name in notes


def test_inputs_are_included_and_change_the_resolved_config(document, tmp_path):
    survey, document["SURVEY"] = document["SURVEY"], {"INPUT": "survey.yaml"}
    document["DISTRIBUTIONS"] = {"USERDIST_1": {"FILENAME": "sky.txt", "MODE": "sample"}}
    (tmp_path / "survey.yaml").write_text(yaml.safe_dump(survey))
    versions = []
    for sky in (21, 21, 22):
        (tmp_path / "sky.txt").write_text(f"sky_brightness WEIGHT\n{sky} 1")
        config = load_config(document, folder=tmp_path)
        assert (config.fixed["seeing"], config.fixed["sky_brightness"]) == (0.9, sky)
        versions.append(json.dumps(config.resolved))
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize("choice", ["random", "nearest", "iterate"])
def test_real_backgrounds_are_added(document, blocks, tmp_path, choice):
    from astropy.io import fits

    (tmp_path / "real").mkdir()
    stack = np.zeros((3, 44, 44), np.float32)
    stack[:, 2, 3] = [1000, 2000, 3000]  # e⁻/s at zero point 30, in the second pixel kept
    fits.writeto(tmp_path / "real" / "g.fits", stack)
    column = "PLANE_1-OBJECT_1-MASS_PROFILE_1-theta_E"
    if choice != "random":
        (tmp_path / "real" / "map.txt").write_text(f"{column}\n1\n2\n3\n")
    document["BACKGROUNDS"] = {"PATH": "real", "CONFIGURATIONS": ["CONFIGURATION_1"]}
    document["BACKGROUNDS"] |= {"ITERATE": True} if choice == "iterate" else {}
    blocks.image["noise"] = False
    blocks.lens_light["magnitude"] = blocks.source_light["magnitude"] = 99
    block = simulate_block(load_config(document, folder=tmp_path), 0, range(30))
    added = block.images[:, 0, 0, 1]
    np.testing.assert_allclose(added, block.drawn["BACKGROUND_IDX"][:, 0] + 1, rtol=1e-6)
    assert len(set(added)) == 3
    if choice != "random":
        np.testing.assert_allclose(added, np.rint(block.drawn[column][:, 0]), rtol=1e-6)


@pytest.mark.parametrize("survey", ["des", "delve", "lsst", "hst", "euclid", "ztf"])
@pytest.mark.parametrize("has_its_own", [True, False])
def test_the_blocks_that_deeplenstronomy_appends_win(document, tmp_path, survey, has_its_own):
    from deeplenstronomy import surveys

    if not has_its_own:
        del document["IMAGE"], document["SURVEY"]
    appended = getattr(surveys, survey)()
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(document, sort_keys=False) + appended)
    config = load_config(tmp_path / "a.yaml")
    assert config.resolved == document | yaml.safe_load(appended)
    assert sum("replaces that on line" in note for note in config.notes) == 2 * has_its_own


def test_only_those_blocks_may_be_repeated(document, tmp_path):
    text = yaml.safe_dump(document, sort_keys=False)
    for extra in ("SPECIES: {}", "BACKGROUNDS:\n  IMAGE: 1\n  IMAGE: 2"):
        (tmp_path / "a.yaml").write_text(text + extra)
        with pytest.raises(ValueError, match="is already set on line"):
            load_config(tmp_path / "a.yaml")
    del document["IMAGE"]
    with pytest.raises(ValueError, match=r"IMAGE: is missing.*survey="):
        load_config(document)


def test_light_without_colour_is_noted(document, blocks):
    def noted():
        return [note.split(".")[1] for note in load_config(document).notes if "no colour" in note]

    blocks.survey["BANDS"] = "g,r,i"
    assert noted() == ["GALAXY_1", "GALAXY_2"]
    blocks.lens["SPECIAL"] = {"MAKE_REDDER": ["LIGHT_PROFILE_1-1.0"]}
    assert noted() == ["GALAXY_2"]
    blocks.source_light["magnitude"] = 100
    assert noted() == []
