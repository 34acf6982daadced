import subprocess
import sys
from importlib.resources import files

import h5py
import numpy as np
import pytest

from sbilens.images.dataset import ImageData
from sbilens.images.simulate import simulate_images
from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.config import load_config

SOURCE = "PLANE_2-OBJECT_1-LIGHT_PROFILE_1"


@pytest.fixture
def document():
    content = read_yaml(files("sbilens.experiments") / "configs" / "des_target.yaml")
    content["SURVEY"]["PARAMETERS"]["BANDS"] = "g,r"
    return content


@pytest.fixture
def path(document, tmp_path):
    return simulate_images(load_config(document), tmp_path / "data.h5", n=30)


def test_a_file_reads_back(path, document):
    data = ImageData.read(path)
    assert isinstance(data.images, np.memmap)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(data.images, file["images"])
        np.testing.assert_array_equal(data.theta, file["theta"])
    assert (data.bands, data.pixel_scale, data.seed) == (("g", "r"), 0.263, 10)
    assert data.config == document
    assert data.bounds.tolist() == [[0.5, 3], [-0.2, 0.2], [-0.2, 0.2], [-1, 1], [-1, 1]]
    assert data.fixed["magnitude_zero_point"] == [26.58, 26.78]
    assert (data.drawn["seeing"].shape, data.drawn[f"{SOURCE}-e1"].shape) == ((30, 2), (30,))


def test_any_drawn_parameter_can_be_a_target(path):
    data = ImageData.read(path, parameters=["gamma1", f"{SOURCE}-magnitude", "seeing-r"])
    shear = data.drawn["PLANE_1-OBJECT_1-SHEAR_PROFILE_1-gamma1"]
    expected = [shear, data.drawn[f"{SOURCE}-magnitude"], data.conditions["seeing"][:, 1]]
    np.testing.assert_array_equal(data.theta.T, expected)
    assert data.bounds[:2].tolist() == [[-0.05, 0.05], [19, 24]]
    with pytest.raises(ValueError, match=r"seeing is not drawn.*seeing-"):
        ImageData.read(path, parameters=["seeing"])


def test_rerendering_leaves_the_stated_noise(path):
    data = ImageData.read(path)
    clean = data.rerender(slice(None))
    floor, slope = (data.conditions[k][..., None, None] for k in ("background_noise", "shot_noise"))
    fresh = data.rerender(slice(None), noise=True)
    for noisy in (data.images, fresh):
        assert ((noisy - clean) / np.sqrt(floor**2 + slope * clean)).std() == pytest.approx(1, 0.02)
    assert (fresh != data.images).mean() > 0.99


def test_rerendering_needs_none_of_the_configs_files(document, tmp_path):
    np.save(tmp_path / "psf.npy", np.random.default_rng(0).random((4, 5, 5)))
    document["IMAGE"]["PARAMETERS"] |= {"psf_type": "PIXEL", "psf_file": "psf.npy", "noise": False}
    config = load_config(document, folder=tmp_path)
    data = ImageData.read(simulate_images(config, tmp_path / "data.h5", n=6))
    (tmp_path / "psf.npy").unlink()
    np.testing.assert_allclose(data.rerender([4, 1]), data.images[[4, 1]], atol=1e-5)


def test_an_unlabelled_file_stays_unlabelled(document, tmp_path):
    path = simulate_images(load_config(document), tmp_path / "data.h5", n=2, parameters=[])
    data = ImageData.read(path)
    assert (data.theta, data.parameters, data.bounds.shape) == (None, (), (0, 2))


def test_a_damaged_file_is_named(path):
    with h5py.File(path, "a") as file:
        del file["conditions"]
    with pytest.raises(ValueError, match=r"data\.h5: is damaged: `conditions` is missing"):
        ImageData.read(path)


def test_reading_does_not_import_torch(path):
    code = "import sys; from sbilens.images.dataset import ImageData; ImageData.read(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)", path], check=True
    )
