"""Image simulation against deeplenstronomy and caustics, on one core, noise and writing included.

The lens light's radius is drawn, since a shape that never changes is rendered only once. Rates are
per second of CPU time.
"""

import argparse
import contextlib
import io
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
import yaml

from sbilens.images.dataset import ImageData
from sbilens.images.simulate import simulate_images
from sbilens.runtime.files import to_json
from sbilens.simulators.documents import read_yaml
from sbilens.simulators.images.config import ImageConfig, load_config

CONFIGS = Path(str(files("sbilens.experiments"))) / "configs"
MEDIAN_LIMIT, WORST_LIMIT = 0.5, 3.0  # the largest pixel error, in percent of the peak
CAUSTICS_PSF_RADIUS = 6  # pixels: only 3σ in median seeing, since caustics pads its grid by this
MASS, SHEAR = "PLANE_1-OBJECT_1-MASS_PROFILE_1", "PLANE_1-OBJECT_1-SHEAR_PROFILE_1"
LENS, SOURCE = "PLANE_1-OBJECT_1-LIGHT_PROFILE_1", "PLANE_2-OBJECT_1-LIGHT_PROFILE_1"


def document(*, bands: str = "g", **image: Any) -> dict[str, Any]:
    content = read_yaml(CONFIGS / "des_target.yaml")
    content["IMAGE"]["PARAMETERS"] |= image
    content["SURVEY"]["PARAMETERS"]["BANDS"] = bands
    lens, source = (galaxy["LIGHT_PROFILE_1"] for galaxy in content["SPECIES"].values())
    lens["PARAMETERS"]["R_sersic"] = source["PARAMETERS"]["R_sersic"]
    return content


def rate(make: Callable[[int], object], n: float, runs: int = 2) -> float:
    """The best of some runs, so that neither side pays for imports or for touching new memory."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        make(max(int(n), 2))
        seconds.append(time.process_time() - start)
    return max(int(n), 2) / min(seconds)


def our_rate(content: dict[str, Any], n: float) -> float:
    """With as many runs as caustics gets over its batch sizes."""
    return rate(lambda n: simulate_images(load_config(content), "ours.h5", n=n), n, runs=6)


def deeplenstronomy_rate(content: dict[str, Any], n: float) -> float:
    from deeplenstronomy import image_generator
    from deeplenstronomy.deeplenstronomy import make_dataset
    from lenstronomy.SimulationAPI.sim_api import SimAPI

    # lenstronomy 1.14.1 renamed this keyword.
    image_generator.SimAPI = lambda numpix, **others: SimAPI(numpix, **others)

    # Its checker wants a mass on every galaxy, and PARAMETERS on every distribution.
    idle = {"NAME": "SIS", "PARAMETERS": {"theta_E": 1.0}}
    content["SPECIES"]["GALAXY_2"]["MASS_PROFILE_1"] = idle
    for value in content["SURVEY"]["PARAMETERS"].values():
        if isinstance(value, dict):
            value["DISTRIBUTION"]["PARAMETERS"] = "None"

    def make(n: int) -> None:
        content["DATASET"]["PARAMETERS"] |= {"SIZE": n, "OUTDIR": "theirs"}
        Path("theirs.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        with contextlib.redirect_stdout(io.StringIO()):
            make_dataset("theirs.yaml", save_to_disk=True, store_in_memory=False)

    return rate(make, n)


def caustics_parameters(config: ImageConfig, values: dict) -> list[Any]:
    """Tensors (parameters, rows, 1) for the SIE, the shear, the source and the lens light."""
    from scipy.special import gamma

    def shape(prefix: str) -> list[np.ndarray]:
        x, y, e1, e2 = (values[f"{prefix}-{key}"] for key in ("center_x", "center_y", "e1", "e2"))
        q = (1 - np.hypot(e1, e2)) / (1 + np.hypot(e1, e2))
        return [x, y, q, np.arctan2(e2, e1) / 2 % np.pi]

    def sersic(prefix: str) -> list[np.ndarray]:
        radius, n, mag = (values[f"{prefix}-{k}"] for k in ("R_sersic", "n_sersic", "magnitude"))
        k, pixels = 1.9992 * n - 0.3271, radius / config.pixel_scale
        area = 2 * np.pi * n * np.exp(k) * k ** (-2 * n) * gamma(2 * n) * pixels**2
        major = radius / np.sqrt(shape(prefix)[2])
        return [*shape(prefix), n, major, 10 ** (-0.4 * (mag - 22.5)) / area]

    shear = [values[f"{SHEAR}-{key}"] for key in ("ra_0", "dec_0", "gamma1", "gamma2")]
    groups = [[*shape(MASS), values[f"{MASS}-theta_E"]], shear, sersic(SOURCE), sersic(LENS)]
    return [torch.tensor(np.array(group)).float() for group in groups]


def caustics_simulator(config: ImageConfig, values: dict, order: int, step: int) -> Any:
    """caustics as it is meant to be used: LensSource under vmap, with each image's own PSF."""
    import caustics

    cosmology = caustics.FlatLambdaCDM()
    parts = (caustics.SIE(cosmology), caustics.ExternalShear(cosmology))
    lens = caustics.SinglePlane(cosmology, parts, z_l=0.5, z_s=2.0)
    lights = [caustics.Sersic(use_lenstronomy_k=True) for _ in range(2)]
    radius = CAUSTICS_PSF_RADIUS * order
    simulator = caustics.LensSource(
        lens, lights[0], config.pixel_scale, config.num_pix, lens_light=lights[1],
        upsample_factor=order, psf=None, psf_shape=(2 * radius + 1,) * 2,
    )  # fmt: skip
    parameters = torch.cat(caustics_parameters(config, values))[..., 0].T
    sigma = torch.tensor(values["seeing"] / 2.3548 / config.pixel_scale * order).float()
    profile = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma[..., None]) ** 2)
    images = torch.empty(len(sigma), len(config.bands), config.num_pix, config.num_pix)
    for start, band in product(range(0, len(sigma), step), range(len(config.bands))):
        rows = slice(start, start + step)
        kernels = profile[rows, band, :, None] * profile[rows, band, None, :]
        inputs = torch.cat([kernels.flatten(1), parameters[rows]], dim=1)
        images[rows, band] = torch.vmap(simulator)(inputs)
    return images


def caustics_functions(config: ImageConfig, values: dict, order: int, step: int) -> Any:
    """The most we could get from caustics: its bare functions, then our own blur."""
    from caustics import func

    from sbilens.simulators.images import psf

    size, scale = config.num_pix, config.pixel_scale
    axis = (torch.arange(size * order) - (size * order - 1) / 2) * scale / order
    x, y = (grid.flatten() for grid in torch.meshgrid(axis, axis, indexing="xy"))
    tensors = caustics_parameters(config, values)
    fwhm = values["seeing"] / scale * np.ones(len(config.bands))
    images = torch.from_numpy(np.empty((*fwhm.shape, size, size), np.float32))
    for start in range(0, len(fwhm), step):
        mass, shear, source, lens = (tensor[:, start : start + step] for tensor in tensors)
        ax, ay = func.reduced_deflection_angle_sie(*mass, x, y)
        sx, sy = func.reduced_deflection_angle_external_shear(*shear, x, y)
        fine = func.brightness_sersic(
            *source, x - ax - sx, y - ay - sy, 1.9992 * source[4] - 0.3271
        )
        fine += func.brightness_sersic(*lens, x, y, 1.9992 * lens[4] - 0.3271)
        sharp = fine.view(-1, 1, size * order, size * order)
        sharp = torch.nn.functional.avg_pool2d(sharp, order) if order > 1 else sharp
        images[start : start + step] = sharp
        psf.blur_gaussian(images[start : start + step].numpy(), fwhm[start : start + step])
    return images


def caustics_rates(config: ImageConfig, order: int, n: float) -> dict[str, float]:
    """Each way of using it, at the best of three batch sizes, with our fast noise."""
    from sbilens.simulators.images.conditions import observing_conditions
    from sbilens.simulators.images.observe import add_noise

    def make(draw: Callable, pixels: int, n: int) -> None:
        rng = np.random.default_rng(0)
        values = config.configurations[0].prior.draw(np.arange(n), rng)
        images = draw(config, values, order, max(1, pixels // (config.num_pix * order) ** 2))
        add_noise(images, observing_conditions(values, config.camera), rng)
        with h5py.File("caustics.h5", "w") as file:
            file["images"] = images.numpy()

    ways = {"caustics": caustics_simulator, "bare functions": caustics_functions}
    return {
        name: max(rate(partial(make, draw, 2**p), n) for p in (16, 18, 20))
        for name, draw in ways.items()
    }


def lenstronomy_images(config: ImageConfig, values: dict) -> np.ndarray:
    """The reference: 15 × 15 samples a pixel, binned and then blurred, as lenstronomy does."""
    from lenstronomy.SimulationAPI.sim_api import SimAPI

    scene, images = config.configurations[0].scene, []
    parts = (scene.masses, scene.lens_lights, scene.source_lights)
    keys = ("lens_model_list", "lens_light_model_list", "source_light_model_list")
    model = {key: [p.name for p in part] for key, part in zip(keys, parts, strict=True)}
    for row, seeing in enumerate(values["seeing"][:, 0]):
        mass, lens, source = (
            [{key: column[row] for key, column in p.columns(values).items()} for p in part]
            for part in parts
        )
        band = {"exposure_time": 1, "magnitude_zero_point": 22.5, "background_noise": 1}
        band |= {"pixel_scale": config.pixel_scale, "seeing": seeing}
        simulator = SimAPI(config.num_pix, band, model)
        lens, source, _ = simulator.magnitude2amplitude(lens, source)
        drawer = simulator.image_model_class({"supersampling_factor": 15})
        images.append(drawer.image(mass, source, lens))
    return np.array(images)


def cheapest_accurate_caustics(config: ImageConfig, n: float) -> dict[str, Any]:
    """The least upsampling within the limits. Its `quad_level` is no better on these cusps."""
    data = ImageData.read(simulate_images(config, "lenses.h5", n=max(int(n), 10)))
    values = data.values(np.arange(len(data)))
    truth = lenstronomy_images(config, values)

    def errors(images: Any) -> dict[str, float]:
        found = 100 * np.abs(np.asarray(images)[:, 0] - truth).max((1, 2)) / truth.max((1, 2))
        return {"median": np.median(found), "worst": found.max()}

    for order in range(2, 16):
        theirs = errors(caustics_functions(config, values, order, 4))
        if theirs["median"] <= MEDIAN_LIMIT and theirs["worst"] <= WORST_LIMIT:
            ours = errors(data.rerender(slice(None)))
            return {"upsampling": order, "sbilens": ours, "caustics": theirs}
    raise SystemExit("caustics never reached the accuracy")


def contest(order: int | None, scale: float, **settings: Any) -> dict[str, Any]:
    """Images a second: at full accuracy, and with one sample in each pixel."""
    content = document(**settings)
    config = load_config(content)
    n = 3e7 * scale / config.num_pix**2
    accurate = {
        "sbilens": our_rate(content, n),
        "deeplenstronomy": deeplenstronomy_rate(content, 300 * scale),
    }
    coarse = {"sbilens": our_rate(document(**settings, supersampling_factor=1), n)}
    return {
        "accurate": accurate | (caustics_rates(config, order, n / 100) if order else {}),
        "coarse": coarse | caustics_rates(config, 1, n / 4),
    }


def compare(scale: float) -> dict[str, Any]:
    accuracy = cheapest_accurate_caustics(load_config(document()), 200 * scale)
    rates = {"40 pixels": contest(accuracy["upsampling"], scale)}
    rates |= {f"{size} pixels": contest(None, scale, numPix=size) for size in (64, 128)}
    rates["40 pixels, three bands"] = contest(None, scale, bands="g,r,i")
    return {"accuracy": accuracy, "rates": rates}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.5, help="a factor on the number of images")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(to_json(compare(arguments.scale)))
