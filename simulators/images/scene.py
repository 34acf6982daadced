"""What is drawn and what it is drawn with, as plain records that fit in JSON.

Angles are in arcseconds, +x runs along columns and the origin is the middle of the image.
Parameters go by deeplenstronomy's full names, such as PLANE_1-OBJECT_1-MASS_PROFILE_1-theta_E.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

MAX_PIXELS = 1024  # along a side
MAX_SAMPLES = 4096  # along a side, with a fixed supersampling
MAX_BANDS = 32

Values = Mapping[str, np.ndarray]
"""Parameters by name: (rows, 1) if the bands share one, else (rows, bands)."""

Columns = Mapping[str, np.ndarray]
"""One profile's parameters by their short names, each (rows,)."""

_CENTRE = {"center_x": 0.0, "center_y": 0.0}
_ORIGIN = {"ra_0": 0.0, "dec_0": 0.0}
_ELLIPSE = {"e1": None, "e2": None}
_SERSIC = {"magnitude": None, "R_sersic": None, "n_sersic": None, **_CENTRE}

# The batched renderer's profiles, with each parameter's default (None if it must be given).
BATCHED_MASSES: dict[str, dict[str, float | None]] = {
    "SIS": {"theta_E": None, **_CENTRE},
    "SIE": {"theta_E": None, **_ELLIPSE, **_CENTRE},
    "EPL": {"theta_E": None, "gamma": None, **_ELLIPSE, **_CENTRE},
    "CSE": {"a": None, "s": None, **_ELLIPSE, **_CENTRE},
    "MULTIPOLE": {"m": None, "a_m": None, "phi_m": None, **_CENTRE, "r_E": 1.0},
    "SHEAR": {"gamma1": None, "gamma2": None, **_ORIGIN},
    "CONVERGENCE": {"kappa": None, **_ORIGIN},
}
BATCHED_LIGHTS: dict[str, dict[str, float | None]] = {
    "SERSIC": {**_SERSIC},
    "SERSIC_ELLIPSE": {**_SERSIC, **_ELLIPSE},
}


@dataclass(frozen=True)
class Profile:
    """A lenstronomy profile, whose parameters are the values named `<prefix>-<parameter>`."""

    name: str
    prefix: str
    parameters: tuple[str, ...]
    lists: dict[str, list[float]] = field(default_factory=dict)  # fixed, array-valued parameters

    def columns(self, values: Values, band: int = 0) -> dict[str, np.ndarray]:
        return {name: in_band(values[f"{self.prefix}-{name}"], band) for name in self.parameters}


@dataclass(frozen=True)
class Scene:
    """The contents of one configuration. A point's parameters are its x, y and magnitude."""

    masses: tuple[Profile, ...] = ()
    lens_lights: tuple[Profile, ...] = ()
    source_lights: tuple[Profile, ...] = ()
    unlensed_points: tuple[Profile, ...] = ()
    lensed_points: tuple[Profile, ...] = ()
    noise_sources: tuple[str, ...] = ()  # the names of their Poisson means
    redshifts: tuple[str, ...] = ()  # the names of each plane's
    cosmology: dict[str, Any] = field(default_factory=dict)  # arguments of FlatLambdaCDM

    @property
    def is_empty(self) -> bool:
        return not (
            self.lens_lights or self.source_lights or self.unlensed_points or self.lensed_points
        )

    def split(self) -> tuple["Scene", "Scene"]:
        """The light that the batched renderer draws, and the rest, for lenstronomy."""
        traceable = all(mass.name in BATCHED_MASSES for mass in self.masses)
        lens = tuple(p for p in self.lens_lights if p.name in BATCHED_LIGHTS)
        source = tuple(p for p in self.source_lights if p.name in BATCHED_LIGHTS and traceable)
        rest = replace(
            self,
            lens_lights=tuple(p for p in self.lens_lights if p not in lens),
            source_lights=tuple(p for p in self.source_lights if p not in source),
        )
        return Scene(self.masses if source else (), lens, source), rest


@dataclass(frozen=True)
class Camera:
    """The pixel grid, the kind of PSF, and how finely light is sampled."""

    num_pix: int
    pixel_scale: float
    bands: tuple[str, ...]
    psf_type: str
    supersampling: int | None = None  # None: adaptive
    fine_convolution: bool = False  # blur before binning to pixels
    noise: bool = True
    in_adu: bool = False  # the unit of counts in the config, otherwise electrons


def check_shape(shape: tuple[int, ...], *, origin: object) -> None:
    """Refuse anything but (N, bands, side, side) within the limits."""
    if not (len(shape) == 4 and min(shape) > 0 and shape[2] == shape[3]):
        raise ValueError(f"{origin}: the images have shape {shape}. Give (N, bands, side, side).")
    if shape[1] > MAX_BANDS or shape[2] > MAX_PIXELS:
        raise ValueError(
            f"{origin}: the images have {shape[1]:,} band(s) of {shape[2]:,} pixels a side, and "
            f"the limits are {MAX_BANDS} and {MAX_PIXELS:,}. Crop or bin them."
        )


def in_band(value: np.ndarray, band: int) -> np.ndarray:
    """One band's column, (rows,), of a value that the bands may share."""
    return value[:, band if value.shape[1] > 1 else 0]


def nanomaggies(magnitude: np.ndarray) -> np.ndarray:
    return 10 ** (-0.4 * (magnitude - 22.5))
