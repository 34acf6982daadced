import os
from pathlib import Path

import pytest

import sbilens


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("SBILENS_REFERENCE_DATA")
    if not folder:
        pytest.skip("SBILENS_REFERENCE_DATA does not name a folder of public reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def source_images(shared_folder):
    return sbilens.simulate("images-des", shared_folder / "source.h5", n=3000, workers=1)


@pytest.fixture(scope="session")
def target_images(shared_folder):
    path = shared_folder / "target.h5"
    return sbilens.simulate("images-des", path, n=1200, workers=1, domain="target")


@pytest.fixture(scope="session")
def few_images(shared_folder):
    return sbilens.simulate("images-des", shared_folder / "few.h5", n=120, workers=1)


@pytest.fixture(scope="session")
def few_sightlines(shared_folder):
    return sbilens.simulate("kappa-lsst", shared_folder / "few_sightlines.h5", n=220, workers=1)


@pytest.fixture(scope="session")
def image_model(shared_folder, source_images, target_images):
    """The folder of a small model that is adapted to the target."""
    folder, overrides = shared_folder / "image_model", ["epochs=5", "width=8", "batch_size=64"]
    sbilens.train(
        "images-des", source=source_images, target=target_images, output=folder, overrides=overrides
    )
    return folder


@pytest.fixture(scope="session")
def field_survey():
    """The settings of the observed field of SDSS J1206+4332."""
    return ["bands=[g,r,i]", "depth=24", "source_redshift=1.789", "lens_redshift=0.745"]


@pytest.fixture(scope="session")
def field_sightlines(shared_folder, field_survey):
    path = shared_folder / "field_sightlines.h5"
    return sbilens.simulate("kappa-lsst", path, n=4000, workers=1, overrides=field_survey)


@pytest.fixture(scope="session")
def field_model(shared_folder, field_sightlines):
    folder, overrides = shared_folder / "field_model", ["epochs=4", "width=32", "batch_size=64"]
    sbilens.train("kappa-lsst", source=field_sightlines, output=folder, overrides=overrides)
    return folder
