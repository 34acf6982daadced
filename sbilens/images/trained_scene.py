"""What a training set takes for granted, so that real cutouts can be checked against it."""

import re

import numpy as np

from sbilens.images.dataset import ImageData
from sbilens.runtime.settings import Settings
from sbilens.simulators.images.targets import short_names

FOLLOWING_DISTANCE = 0.1  # arcsec between the centres of light and mass
_LIGHT_CENTRE = re.compile(r"PLANE_(\d+)-OBJECT_\d+-LIGHT_PROFILE_\d+-center_([xy])")


class TrainedScene(Settings):
    """Lengths are in arcseconds, and None is unknown.

    Attributes:
        source_box: The least and greatest x, and then y, of any source.
        seeing: The median FWHM, which stands in for a missing PSF.
    """

    source_box: tuple[float, float, float, float] | None = None
    seeing: float | None = None
    mass_follows_light: bool | None = None

    @classmethod
    def of(cls, data: ImageData) -> "TrainedScene":
        values = data.drawn | {name: np.asarray(value) for name, value in data.fixed.items()}
        mass = short_names(values)
        seeing = None
        if "seeing" in data.conditions and "psf_stretch" not in data.conditions:
            seeing = float(np.median(data.conditions["seeing"])) or None
        if not {"theta_E", "center_x"} <= mass.keys():
            return cls(seeing=seeing)
        plane, galaxy = mass["theta_E"].split("-")[:2]
        ends: dict[str, list[float]] = {"x": [], "y": []}
        for match in filter(None, map(_LIGHT_CENTRE.fullmatch, values)):
            if int(match[1]) > int(plane.removeprefix("PLANE_")):
                ends[match[2]] += [np.nanmin(values[match[0]]), np.nanmax(values[match[0]])]
        light = values.get(f"{plane}-{galaxy}-LIGHT_PROFILE_1-center_x", np.array(np.inf))
        apart = np.nanmedian(np.abs(light.T - values[mass["center_x"]].T))
        x, y = ends.values()
        return cls(
            source_box=(min(x), max(x), min(y), max(y)) if x and y else None,
            seeing=seeing,
            mass_follows_light=bool(apart < FOLLOWING_DISTANCE),
        )
