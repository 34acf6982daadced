import copy
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest

from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.config import load_config
from sbilens.simulators.images.observe import observe

BUILT_IN = read_yaml(files("sbilens.experiments") / "configs" / "des_source.yaml")


@pytest.fixture
def document():
    """The built-in source config, to edit."""
    return copy.deepcopy(BUILT_IN)


@pytest.fixture
def blocks(document):
    """Short ways into `document`."""
    lens, source = document["SPECIES"].values()
    return SimpleNamespace(
        image=document["IMAGE"]["PARAMETERS"],
        survey=document["SURVEY"]["PARAMETERS"],
        species=document["SPECIES"],
        lens=lens,
        source=source,
        mass=lens["MASS_PROFILE_1"]["PARAMETERS"],
        lens_light=lens["LIGHT_PROFILE_1"]["PARAMETERS"],
        source_light=source["LIGHT_PROFILE_1"]["PARAMETERS"],
        geometry=document["GEOMETRY"]["CONFIGURATION_1"],
    )


@pytest.fixture
def drawn():
    def entry(name, **parameters):
        return {"DISTRIBUTION": {"NAME": name, "PARAMETERS": parameters or "None"}}

    return entry


@pytest.fixture
def uniform(drawn):
    return lambda low, high: drawn("uniform", minimum=low, maximum=high)


class Sample:
    """Rows drawn from the first configuration of a config."""

    def __init__(self, document, rows, folder=None):
        self.config = load_config(document, folder=folder)
        self.scene, prior = self.config.configurations[0].scene, self.config.configurations[0].prior
        self.values = prior.draw(np.arange(rows), np.random.default_rng(0))
        self.rows = rows

    def __getitem__(self, name):
        return self.values[name].squeeze()

    def images(self, rng=None):
        camera, kernels = self.config.camera, self.config.kernels
        return observe(self.scene, camera, self.values, rng=rng, kernels=kernels)

    def arguments(self, profiles, row, band=0):
        return [
            {key: float(column[row]) for key, column in p.columns(self.values, band).items()}
            for p in profiles
        ]

    def lenstronomy(self, supersampling, *, band=0, margin=0, psf=None, **numerics):
        """The same rows from lenstronomy, (rows, y, x), drawn `margin` pixels beyond the edge."""
        from lenstronomy.SimulationAPI.sim_api import SimAPI

        parts = (self.scene.masses, self.scene.lens_lights, self.scene.source_lights)
        keys = ("lens_model_list", "lens_light_model_list", "source_light_model_list")
        model = {key: [p.name for p in part] for key, part in zip(keys, parts, strict=True)}
        size, images = self.config.num_pix, []
        for row in range(self.rows):
            optics = {"psf_type": self.config.camera.psf_type}
            if psf:
                optics = {"psf_type": "PIXEL", "kernel_point_source": psf(row)}
            elif "seeing" in self.values:
                optics["seeing"] = np.resize(self.values["seeing"][row], band + 1)[band]
            units = {"exposure_time": 1, "magnitude_zero_point": 22.5, "background_noise": 1}
            camera = {"pixel_scale": self.config.pixel_scale, **units, **optics}
            simulator = SimAPI(size + 2 * margin, camera, model)
            mass, lens, source = (self.arguments(part, row, band) for part in parts)
            lens, source, _ = simulator.magnitude2amplitude(lens, source)
            drawer = simulator.image_model_class({"supersampling_factor": supersampling} | numerics)
            images.append(drawer.image(mass, source, lens))
        return np.array(images)[:, margin : margin + size, margin : margin + size]

    def errors(self, truth, band=0):
        """Each image's largest pixel error, as a share of its peak."""
        return np.abs(self.images()[:, band] - truth).max((1, 2)) / truth.max((1, 2))


@pytest.fixture
def sample(document, tmp_path):
    """Loads `document` as it then stands, with its files in `tmp_path`."""
    return lambda rows: Sample(document, rows, tmp_path)
