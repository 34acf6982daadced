"""Each image's observing conditions, and the noise levels that follow from them."""

import numpy as np

from .scene import Camera, Values, nanomaggies

RECORDED = (
    "seeing",
    "sky_brightness",
    "exposure_time",
    "num_exposures",
    "magnitude_zero_point",
    "read_noise",
    "ccd_gain",
    "moffat_beta",
    "psf_stretch",
)


def count_rate(values: Values, *, in_adu: bool) -> np.ndarray:
    """Nanomaggies per count per second, for counts in electrons or ADU."""
    return nanomaggies(values["magnitude_zero_point"]) * (values["ccd_gain"] if in_adu else 1.0)


def observing_conditions(values: Values, camera: Camera) -> dict[str, np.ndarray]:
    """Conditions by name, each (rows, bands).

    Two describe the noise: a pixel of flux f nanomaggies has the variance
    `background_noise`² + `shot_noise` f. This is the model of lenstronomy's SimAPI: the sky and
    the source give Poisson noise over the total exposure time, and each exposure is read once.
    """
    exposures = values["num_exposures"]
    electron = count_rate(values, in_adu=False) / (values["exposure_time"] * exposures)
    if "background_noise" in values:
        background = values["background_noise"] * count_rate(values, in_adu=camera.in_adu)
    else:
        sky = nanomaggies(values["sky_brightness"]) * camera.pixel_scale**2
        background = np.sqrt(sky * electron + exposures * (values["read_noise"] * electron) ** 2)
    conditions = {name: values[name] for name in RECORDED if name in values}
    conditions["background_noise"] = background * camera.noise
    conditions["shot_noise"] = electron * camera.noise
    shape = (len(exposures), len(camera.bands))
    return {name: np.broadcast_to(value, shape) for name, value in conditions.items()}
