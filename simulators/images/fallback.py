"""lenstronomy as the engine for point sources and the profiles that are not batched."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.PointSource.point_source import PointSource
from lenstronomy.Util.data_util import magnitude2amplitude
from lenstronomy.Util.simulation_util import data_configure_simple

from .scene import MAX_SAMPLES, Camera, Profile, Scene, Values, in_band, nanomaggies

SUPERSAMPLING = 8  # even, so that no sample lands on the cusp of a centred galaxy
POINT_SAMPLES = 5
SEARCH_STEP = 0.02  # arcsec between the rays that look for a point's images
MAX_SEARCH_RAYS = 400  # per side
SOLVER_PRECISION = 1e-7  # arcsec in the source plane
PAIR_MAGNIFICATION = 10
MAX_MAGNIFICATION = 1e6

Point = tuple[float, float, float]
"""x, y and magnitude, or magnification."""


def draw_with_lenstronomy(scene: Scene, camera: Camera, values: Values) -> np.ndarray:
    """Noise-free images (rows, bands, y, x) in nanomaggies."""
    profiles = (*scene.masses, *scene.lens_lights, *scene.source_lights)
    names = {p.name for p in (*profiles, *scene.unlensed_points, *scene.lensed_points)}
    what = ", ".join(sorted(names))
    if camera.psf_type not in ("GAUSSIAN", "NONE"):
        raise ValueError(
            f"this mix of {what} is drawn by lenstronomy, with no {camera.psf_type} PSF; "
            "set psf_type to GAUSSIAN, or keep to Sérsic light and the batched mass profiles"
        )
    is_extended = scene.lens_lights or scene.source_lights
    if is_extended and camera.num_pix * (camera.supersampling or SUPERSAMPLING) > MAX_SAMPLES:
        raise ValueError(
            f"this mix of {what} is drawn by lenstronomy, with up to {MAX_SAMPLES} samples a "
            f"side; set supersampling_factor to {MAX_SAMPLES // camera.num_pix} or less"
        )
    images = []
    for row in range(len(values["exposure_time"])):
        with _contained(what):
            images.append(_draw(scene, camera, {k: v[row : row + 1] for k, v in values.items()}))
    return np.array(images, dtype=np.float32)


@contextmanager
def _contained(what: str) -> Iterator[None]:
    """Keep the global random state out of the image, and the image out of that state."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # lenstronomy's profiles raise all kinds
        raise ValueError(
            f"lenstronomy cannot draw this mix of {what} ({error}); "
            "change the profile or its parameters"
        ) from None
    finally:
        np.random.set_state(state)


def _draw(scene: Scene, camera: Camera, row: Values) -> np.ndarray:
    z_lens, z_source = (float(row[scene.redshifts[end]][0, 0]) for end in (0, -1))
    distances = {"z_lens": z_lens, "z_source": z_source, "cosmo": FlatLambdaCDM(**scene.cosmology)}
    lens = LensModel([mass.name for mass in scene.masses], **distances if scene.masses else {})
    lights = (scene.source_lights, scene.lens_lights)
    light_models = [LightModel([light.name for light in own]) for own in lights]
    grid = ImageData(**data_configure_simple(camera.num_pix, camera.pixel_scale))
    numerics = {
        "supersampling_factor": (camera.supersampling or SUPERSAMPLING) if any(lights) else 1,
        "supersampling_convolution": camera.fine_convolution,
        "point_source_supersampling_factor": 1 if camera.supersampling == 1 else POINT_SAMPLES,
    }
    solved: dict[str, list[Point]] = {}
    images = []
    for band in range(len(camera.bands)):
        masses = [_arguments(mass, row, band) for mass in scene.masses]
        points = [tuple(_arguments(point, row, band).values()) for point in scene.unlensed_points]
        for point in scene.lensed_points:
            x, y, magnitude = _arguments(point, row, band).values()
            if (key := repr((masses, x, y))) not in solved:
                solved[key] = _images(lens, masses, camera, x, y)
            points += [(*at, magnitude - 2.5 * np.log10(mu)) for *at, mu in solved[key]]
        seeing = float(in_band(row["seeing"], band)[0]) if "seeing" in row else 1.0
        psf = PSF(camera.psf_type, fwhm=seeing, pixel_size=camera.pixel_scale)
        point_model = PointSource(["UNLENSED"] * len(points))
        model = ImageModel(grid, psf, lens, *light_models, point_model, kwargs_numerics=numerics)
        extended = (
            magnitude2amplitude(light_model, [_arguments(light, row, band) for light in own], 22.5)
            for light_model, own in zip(light_models, lights, strict=True)
        )
        stars = [
            {"ra_image": [x], "dec_image": [y], "point_amp": [nanomaggies(magnitude)]}
            for x, y, magnitude in points
        ]
        images.append(model.image(masses, *extended, stars))
    if not np.isfinite(images).all():
        raise ValueError("some pixels are not finite")
    return np.array(images)


def _arguments(profile: Profile, row: Values, band: int) -> dict[str, Any]:
    numbers = {name: float(column[0]) for name, column in profile.columns(row, band).items()}
    return numbers | {name: np.array(value) for name, value in profile.lists.items()}


def _images(
    model: LensModel, masses: list[dict], camera: Camera, x: float, y: float
) -> list[Point]:
    """The position and absolute magnification of each image of a point, in or near the field."""
    if not masses:
        return [(x, y, 1.0)]

    def search(window: float, step: float, x0: float, y0: float) -> list[Point]:
        found = LensEquationSolver(model).image_position_from_source(
            x, y, masses, min_distance=step, search_window=window, x_center=x0, y_center=y0,
            arrival_time_sort=False, precision_limit=SOLVER_PRECISION,
        )  # fmt: skip
        return list(zip(*found, np.abs(model.magnification(*found, masses)), strict=True))

    window = 1.25 * camera.num_pix * camera.pixel_scale
    step = max(SEARCH_STEP, window / MAX_SEARCH_RAYS)
    images = search(window, step, 0, 0)
    if not all(mu < MAX_MAGNIFICATION for *_, mu in images):
        raise ValueError("a point lies exactly behind a round lens, so its flux is infinite")
    # A bright image may be one of a merging pair, too close together for the first search.
    for x0, y0, _ in [image for image in images if image[2] > PAIR_MAGNIFICATION]:
        for image in search(8 * step, step / 20, x0, y0):
            if all(np.hypot(image[0] - x1, image[1] - y1) > step / 20 for x1, y1, _ in images):
                images.append(image)
    return [image for image in images if image[2] > 0]
