import copy
import shutil
from importlib.resources import files

import h5py
import numpy as np
import pytest

from sbilens.images.dataset import ImageData
from sbilens.images.simulate import simulate_images
from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.blocks import split_rows
from sbilens.simulators.images.config import load_config

CONFIGS = files("sbilens.experiments") / "configs"


@pytest.fixture
def document():
    return read_yaml(CONFIGS / "des_source.yaml")


@pytest.fixture
def simulate(tmp_path):
    def run(source, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.h5"
        return ImageData.read(simulate_images(load_config(source), path, **{"n": 20} | options))

    return run


def test_the_file_has_the_documented_layout(simulate):
    with h5py.File(simulate(CONFIGS / "des_target.yaml", n=7, seed=3).path) as file:
        assert (file["images"].shape, file["images"].dtype) == ((7, 1, 40, 40), np.float32)
        assert file["theta"].shape == (7, 5)
        assert list(file.attrs["parameters"]) == ["theta_E", "e1", "e2", "center_x", "center_y"]
        assert (file.attrs["seed"], file.attrs["engine"]) == (3, "batched")
        assert np.ptp(file["conditions/seeing"]) > 0


@pytest.mark.slow
def test_a_seed_gives_the_same_file_on_any_number_of_workers(simulate, document):
    document["IMAGE"]["PARAMETERS"]["numPix"] = 200
    assert len(split_rows(load_config(document), 110)) == 2
    one, two = (simulate(document, n=110, workers=workers) for workers in (1, 2))
    assert one.path.read_bytes() == two.path.read_bytes()
    assert len(np.unique(one.theta[:, 0])) == 110


def test_sets_never_share_lenses(simulate, document):
    renamed = copy.deepcopy(document)
    renamed["DATASET"]["NAME"] = "held out"
    sets = [
        simulate(document),
        simulate(document, role="test"),
        simulate(document, seed=11),
        simulate(document, n=10),
        simulate(renamed),
        simulate(CONFIGS / "des_target.yaml"),
    ]
    radii = np.concatenate([data.theta[:, 0] for data in sets])
    assert len(np.unique(radii)) == len(radii)
    np.testing.assert_array_equal(simulate(document, seed=10).images, sets[0].images)


def test_a_config_without_a_seed_gets_a_fresh_one_that_is_recorded(simulate, document):
    del document["DATASET"]["PARAMETERS"]["SEED"]
    first, second = simulate(document), simulate(document)
    assert not np.isin(first.theta, second.theta).any()
    np.testing.assert_array_equal(simulate(document, seed=first.seed).images, first.images)


def test_non_lenses_keep_their_share_and_have_no_labels(simulate, document, caplog):
    lenses = document["GEOMETRY"]["CONFIGURATION_1"] | {"FRACTION": 0.75}
    galaxies = {"NAME": "GALAXIES", "FRACTION": 0.25, "PLANE_1": lenses["PLANE_1"]}
    document["GEOMETRY"] = {"CONFIGURATION_1": lenses, "CONFIGURATION_2": galaxies}
    data = simulate(document)
    assert np.bincount(data.configuration).tolist() == [15, 5]
    np.testing.assert_array_equal(np.isnan(data.theta[:, 0]), data.configuration == 1)
    assert "CONFIGURATION_2: has no theta_E" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n: must be from 1"),
        ({"n": 10**9, "parameters": ["theta_E"]}, "GB is free"),
        ({"seed": -1}, "seed: must be from 0"),
        ({"parameters": ["thetaE"]}, "did you mean theta_E"),
        ({"parameters": ["R_sersic"]}, "use one of: PLANE_2-OBJECT_1-LIGHT_PROFILE_1-R_sersic"),
        ({"parameters": ["seeing"]}, "seeing is fixed"),
        ({"parameters": ["e1", "PLANE_1-OBJECT_1-MASS_PROFILE_1-e1"]}, "list each once"),
    ],
)
def test_bad_options_leave_no_file(simulate, document, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        simulate(document, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "engine", "shape"),
    [
        ("pax_original_source", "batched", (1, 40, 40)),
        ("pax_original_target", "batched", (1, 40, 40)),
        ("5param_test_set", "batched", (1, 32, 32)),
        ("binary_lens_config", "lenstronomy", (5, 100, 100)),
    ],
)
def test_researchers_configs_run_unedited(simulate, reference_data, name, engine, shape):
    data = simulate(reference_data / "deeplenstronomy" / f"{name}.yaml", n=3)
    assert (data.engine, data.images.shape) == (engine, (3, *shape))


@pytest.mark.parametrize("domain", ["source", "target"])
def test_the_built_in_configs_have_the_researchers_priors(reference_data, domain):
    ours = load_config(CONFIGS / f"des_{domain}.yaml")
    theirs = load_config(reference_data / "deeplenstronomy" / f"pax_original_{domain}.yaml")
    assert (ours.camera, ours.fixed) == (theirs.camera, theirs.fixed)
    np.testing.assert_equal(ours.supports, theirs.supports)


def test_a_time_series_and_a_missing_table_are_refused(simulate, reference_data, tmp_path):
    folder, configs = reference_data / "deeplenstronomy", tmp_path / "configs"
    with pytest.raises(ValueError, match="TIMESERIES"):
        load_config(folder / "sim_data.yaml")
    configs.mkdir()
    config = shutil.copy(folder / "multiband_paper_target_final.yaml", configs)
    with pytest.raises(ValueError, match=r"source_lens_colors\.txt was not found"):
        load_config(config)
    shutil.copy(folder / "source_lens_colors_eg.txt", configs / "source_lens_colors.txt")
    data = simulate(config)
    assert data.images.shape == (20, 3, 40, 40)
    magnitudes = data.fixed["PLANE_2-OBJECT_1-LIGHT_PROFILE_1-magnitude"]
    assert magnitudes == [21.905792, 21.415257, 21.301147]
