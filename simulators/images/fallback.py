"""deeplenstronomy as the engine for point sources and the profiles that are not batched.

It is handed finished parameters and asked only for noise-free planes, so its config checker,
table reader, redshift filter, seeding and file writing never run.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from deeplenstronomy.image_generator import ImageGenerator
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver

from .scene import MAX_SAMPLES, Camera, Profile, Scene, Values, in_band

SUPERSAMPLING = 8  # even, so that no sample lands on the cusp of a centred galaxy
POINT_SUPERSAMPLING = 5
SEARCH_STEP = 0.02  # arcsec between the rays that look for a point's images
MAX_SEARCH_RAYS = 400  # per side
SOLVER_PRECISION = 1e-7  # arcsec in the source plane
PAIR_MAGNIFICATION = 10
MAX_MAGNIFICATION = 1e6
PLANES = ("output_lens_plane", "output_source_plane", "output_point_source_plane")

Part = tuple[str, dict[str, Any]]
"""A profile's name and keyword arguments."""

Point = tuple[float, float, float]
"""x, y and magnitude, or magnification."""


def draw_with_deeplenstronomy(scene: Scene, camera: Camera, values: Values) -> np.ndarray:
    """Noise-free images (rows, bands, y, x) in nanomaggies."""
    profiles = (*scene.masses, *scene.lens_lights, *scene.source_lights)
    names = {p.name for p in (*profiles, *scene.unlensed_points, *scene.lensed_points)}
    what = ", ".join(sorted(names))
    if camera.psf_type not in ("GAUSSIAN", "NONE"):
        raise ValueError(
            f"this mix of {what} needs deeplenstronomy, which has no {camera.psf_type} PSF; "
            "set psf_type to GAUSSIAN, or keep to Sérsic light and the batched mass profiles"
        )
    is_extended = scene.lens_lights or scene.source_lights
    if is_extended and camera.num_pix * (camera.supersampling or SUPERSAMPLING) > MAX_SAMPLES:
        raise ValueError(
            f"this mix of {what} needs deeplenstronomy, which takes up to {MAX_SAMPLES} samples a "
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
            f"deeplenstronomy cannot draw this mix of {what} ({error}); "
            "change the profile or its parameters"
        ) from None
    finally:
        np.random.set_state(state)


def _draw(scene: Scene, camera: Camera, row: Values) -> np.ndarray:
    redshifts = (float(row[scene.redshifts[0]][0, 0]), float(row[scene.redshifts[-1]][0, 0]))
    solved: dict[str, list[Point]] = {}
    bands = {}
    for index, band in enumerate(camera.bands):
        masses, lens_lights, source_lights = (
            [(profile.name, _arguments(profile, row, index)) for profile in profiles]
            for profiles in (scene.masses, scene.lens_lights, scene.source_lights)
        )
        points = [tuple(_arguments(p, row, index).values()) for p in scene.unlensed_points]
        # deeplenstronomy gives a lensed point one image's flux, with the sign of its parity. So
        # the images are found here, and each goes to it as an unlensed point.
        for point in scene.lensed_points:
            x, y, magnitude = _arguments(point, row, index).values()
            if (key := repr((masses, x, y))) not in solved:
                solved[key] = _images(scene, camera, masses, redshifts, x, y)
            points += [(*at, magnitude - 2.5 * np.log10(mu)) for *at, mu in solved[key]]
        seeing = float(in_band(row["seeing"], index)[0]) if "seeing" in row else 1.0
        extended = bool(lens_lights or source_lights)
        bands[band] = {
            **scene.cosmology,
            **_instrument(camera, seeing, extended),
            **_objects(masses, lens_lights, source_lights, points, redshifts),
        }
    planes = ImageGenerator(return_planes=True).sim_image(bands)
    image = np.sum([planes[name] for name in PLANES], axis=0)
    if not np.isfinite(image).all():
        raise ValueError("some pixels are not finite")
    return image


def _arguments(profile: Profile, row: Values, band: int) -> dict[str, Any]:
    numbers = {name: float(column[0]) for name, column in profile.columns(row, band).items()}
    return numbers | {name: np.array(value) for name, value in profile.lists.items()}


def _images(
    scene: Scene,
    camera: Camera,
    masses: list[Part],
    redshifts: tuple[float, float],
    x: float,
    y: float,
) -> list[Point]:
    """The position and absolute magnification of each image of a point, in or near the field."""
    if not masses:
        return [(x, y, 1.0)]
    names, arguments = (list(part) for part in zip(*masses, strict=True))
    cosmology = FlatLambdaCDM(**scene.cosmology)
    model = LensModel(names, z_lens=redshifts[0], z_source=redshifts[1], cosmo=cosmology)

    def search(window: float, step: float, x0: float, y0: float) -> list[Point]:
        found = LensEquationSolver(model).image_position_from_source(
            x, y, arguments, min_distance=step, search_window=window, x_center=x0, y_center=y0,
            arrival_time_sort=False, precision_limit=SOLVER_PRECISION,
        )  # fmt: skip
        return list(zip(*found, np.abs(model.magnification(*found, arguments)), strict=True))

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


def _instrument(camera: Camera, seeing: float, extended: bool) -> dict[str, Any]:
    return {
        "numPix": camera.num_pix,
        "pixel_scale": camera.pixel_scale,
        "psf_type": camera.psf_type,
        "seeing": seeing,
        "supersampling_factor": (camera.supersampling or SUPERSAMPLING) if extended else 1,
        "supersampling_convolution": camera.fine_convolution,
        "point_source_supersampling_factor": 1
        if camera.supersampling == 1
        else POINT_SUPERSAMPLING,
        "magnitude_zero_point": 22.5,  # nanomaggies
        # These set only its own noise, which is not in the planes.
        **dict.fromkeys(("exposure_time", "num_exposures", "read_noise", "sky_brightness"), 1),
        "NUMBER_OF_NOISE_SOURCES": 0,
    }


def _objects(
    masses: list[Part],
    lens_lights: list[Part],
    source_lights: list[Part],
    points: list[tuple[float, ...]],
    redshifts: tuple[float, float],
) -> dict[str, Any]:
    """deeplenstronomy's flat description of a lens, a source and some foreground points."""
    if not (masses and source_lights):  # it needs a deflector, in front of the source
        masses, redshifts = [("CONVERGENCE", {"kappa": 0.0})], (0.5, 2.0)
    flat: dict[str, Any] = {
        "NUMBER_OF_PLANES": 2,
        "PLANE_1-NUMBER_OF_OBJECTS": 1 + len(points),
        "PLANE_2-NUMBER_OF_OBJECTS": 1,
    }
    for plane, lights, deflectors in ((1, lens_lights, masses), (2, source_lights, [])):
        place = f"PLANE_{plane}-OBJECT_1"
        flat |= {f"{place}-HOST": "None", f"{place}-REDSHIFT": redshifts[plane - 1]}
        for kind, parts in (("LIGHT", lights), ("MASS", deflectors), ("SHEAR", [])):
            flat[f"{place}-NUMBER_OF_{kind}_PROFILES"] = len(parts)
            for number, (name, arguments) in enumerate(parts, 1):
                entries = {"NAME": name, **arguments}
                flat |= {f"{place}-{kind}_PROFILE_{number}-{k}": v for k, v in entries.items()}
    for number, (x, y, magnitude) in enumerate(points, 2):
        entries = {"HOST": "Foreground", "ra_image": x, "dec_image": y, "magnitude": magnitude}
        flat |= {f"PLANE_1-OBJECT_{number}-{key}": value for key, value in entries.items()}
    return flat
