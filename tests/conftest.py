import os
from pathlib import Path

# Tests run in several processes, and with one thread each they round alike on any machine.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import pytest
from astropy.table import Table
from astropy.wcs import WCS

import sbilens

SLOW_FIXTURES = {"image_model", "field_model", "field_sightlines"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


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


@pytest.fixture(scope="session")
def make_catalog():
    """A square of sky with power-law counts, placed by astropy's own tangent projection."""

    def make(*, center=(150.0, 40.0), half_width=150, depth=24.0, density=1.0, seed=0):
        rng = np.random.default_rng(seed)
        count = int(density * 18.6 * 10 ** (0.355 * (depth - 24)) * (half_width / 30) ** 2)
        east, north = rng.uniform(-half_width, half_width, (2, count))
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], center
        wcs.wcs.crpix, wcs.wcs.cdelt = [1, 1], [1 / 3600, 1 / 3600]
        ra, dec = wcs.pixel_to_world_values(east, north)
        i = np.round(depth - 0.001 + np.log10(rng.random(count)) / 0.355, 3)
        g, r = np.round(i + rng.normal([[1.0], [0.4]], 0.2, (2, count)), 3)
        return Table({"ra": ra, "dec": dec, "g": g, "r": r, "i": i, "east": east, "north": north})

    return make
