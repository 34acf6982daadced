"""Folders written by deeplenstronomy itself."""

import shutil
from importlib.resources import files

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

from sbilens.images.dataset import ImageData
from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.config import load_config
from sbilens.simulators.images.observe import observe

ROWS = 30  # deeplenstronomy drops the first of those it is asked for
METADATA, IMAGES = "CONFIGURATION_1_metadata.csv", "CONFIGURATION_1_images.npy"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    from deeplenstronomy import image_generator
    from deeplenstronomy.deeplenstronomy import make_dataset
    from lenstronomy.SimulationAPI.sim_api import SimAPI

    # lenstronomy 1.14.1 renamed this keyword.
    image_generator.SimAPI = lambda numpix, **others: SimAPI(numpix, **others)

    folder = tmp_path_factory.mktemp("deeplenstronomy")
    document = read_yaml(files("sbilens.experiments") / "configs" / "des_target.yaml")
    document["DATASET"]["PARAMETERS"] |= {"SIZE": ROWS + 1, "OUTDIR": str(folder)}
    for value in document["SURVEY"]["PARAMETERS"].values():
        if isinstance(value, dict):
            value["DISTRIBUTION"]["PARAMETERS"] = "None"
    document["SURVEY"]["PARAMETERS"] |= {"BANDS": "g,z", "supersampling_factor": 1}
    idle = {"NAME": "SIS", "PARAMETERS": {"theta_E": 1.0}}  # which its checker asks for
    document["SPECIES"]["GALAXY_2"]["MASS_PROFILE_1"] = idle
    (folder / "config.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    make_dataset(str(folder / "config.yaml"), save_to_disk=True, return_planes=True)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def planes(folder):
    """Its noise-free images, in nanomaggies."""
    counts = np.load(folder / "CONFIGURATION_1_planes.npy")[:, :3].sum(axis=1)
    return counts * 10 ** (-0.4 * (np.array([26.58, 26.48]) - 22.5))[:, None, None]


@pytest.mark.slow
def test_without_supersampling_our_pixels_are_deeplenstronomys(original):
    config, truth = load_config(original / "config.yaml"), planes(original)
    values = {name: np.zeros((ROWS, 1)) + value for name, value in config.fixed.items()}
    values |= ImageData.read(original).values(np.arange(ROWS))
    ours = observe(config.configurations[0].scene, config.camera, values, rng=None)
    errors = np.abs(ours - truth).max((2, 3)) / truth.max((2, 3))
    print(f"worst {errors.max():.1e}")
    assert errors.max() < 1e-4


def test_a_folder_gives_labels_and_nanomaggies(original, caplog):
    data, table = ImageData.read(original), pd.read_csv(original / METADATA)
    assert (data.bands, data.pixel_scale, data.config) == (("g", "z"), 0.263, None)
    assert data.parameters == ("theta_E", "e1", "e2", "center_x", "center_y")
    assert np.isinf(data.bounds).all()
    assert isinstance(data.images, np.memmap)
    np.testing.assert_array_equal(data.theta[:, 2], table["PLANE_1-OBJECT_1-MASS_PROFILE_1-e2-g"])
    np.testing.assert_array_equal(data.conditions["seeing"], table[["seeing-g", "seeing-z"]])
    floor, slope = (data.conditions[k][..., None, None] for k in ("background_noise", "shot_noise"))
    scores = (data.images - planes(original)) / np.sqrt(floor**2 + slope * planes(original))
    assert scores.std() == pytest.approx(1, abs=0.02)
    assert "sky noise several times too low" in caplog.text


def test_invalid_rows_are_left_out(folder, caplog):
    whole, table, images = (
        ImageData.read(folder),
        pd.read_csv(folder / METADATA),
        np.load(folder / IMAGES),
    )
    table.loc[3, ["PLANE_2-OBJECT_1-REDSHIFT-g", "PLANE_2-OBJECT_1-REDSHIFT-z"]] = 0.4
    images[5, 1, 0, 0] = np.nan
    table.to_csv(folder / METADATA, index=False)
    np.save(folder / IMAGES, images)
    data = ImageData.read(folder)
    np.testing.assert_array_equal(data.images, np.delete(whole.images, [3, 5], axis=0))
    np.testing.assert_allclose(data.theta, np.delete(whole.theta, [3, 5], axis=0))
    assert "left out 2 rows" in caplog.text


def test_a_sorted_table_and_a_second_configuration_in_hdf5(folder):
    first, table = ImageData.read(folder), pd.read_csv(folder / METADATA)
    table.sort_values("seeing-g").to_csv(folder / "CONFIGURATION_2_metadata.csv", sep=";")
    with h5py.File(folder / "CONFIGURATION_2_images.h5", "w") as file:
        file["any name"] = np.load(folder / IMAGES)
    data = ImageData.read(folder)
    np.testing.assert_array_equal(data.images[data.configuration == 1], first.images)
    np.testing.assert_allclose(data.theta[data.configuration == 1], first.theta)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f, t: (f / IMAGES).unlink(), "images.npy: cannot be read"),
        (lambda f, t: (f / METADATA).unlink(), "has no CONFIGURATION_1_metadata.csv"),
        (lambda f, t: np.save(f / IMAGES, np.array([{}])), "images.npy: cannot be read"),
        (lambda f, t: (f / IMAGES).write_bytes((f / IMAGES).read_bytes()[:-9]), "cannot be read"),
        (lambda f, t: np.save(f / IMAGES, np.zeros((1, 1, 1025, 1025))), "limits are 32 and 1,024"),
        (lambda f, t: t[1:].to_csv(f / METADATA), f"describes {ROWS - 1} images"),
        (lambda f, t: t.iloc[:, ::-1].to_csv(f / METADATA), "were reordered"),
        (lambda f, t: t.assign(**{"seeing-g": "1,1"}).to_csv(f / METADATA), "seeing-g is '1,1'"),
        (lambda f, t: t.assign(**{"PLANE_2-OBJECT_2-nite-g": 0}).to_csv(f / METADATA), "time ser"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    damage(folder, pd.read_csv(folder / METADATA).copy())
    with pytest.raises(ValueError, match=message):
        ImageData.read(folder)
