"""A fitted model as lenstronomy's keyword arguments, and in the COOLEST standard."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sbilens.simulators.lensing.mass import Component, Isothermal, PowerLaw, Shear

from .comparison import BandFit, Gaussians
from .result import LensFit
from .stamps import SAMPLES

AXES = (
    "x and y are arcseconds from the object's position, with +x west and +y north. If the image "
    "had no orientation, +x is along its columns and +y along its rows."
)
BEST_FIT = "This is the best fit to the pixels. Quote the posterior's values and errors instead."
UNITS = (
    "Fluxes are in the unit of the image's pixels, which need not be electrons per second. "
    "mag_zero_point, if known, is the AB magnitude of one such unit."
)
REDSHIFTS = {"lens": 0.5, "neighbour": 0.5, "source": 2.0}
NOMINAL = "These are not measured. They only say what lies behind what, and change no angle."
GAUSSIAN_B = 1.9992 * 0.5 - 0.3271  # COOLEST's Sérsic b at n = ½, which is a Gaussian


def lenstronomy_model(fit: LensFit, axes: str = AXES) -> dict[str, Any]:
    """For each band, the arguments of lenstronomy's classes and of `ImageModel.image`.

    With `sky` added, they redraw the band's model. lenstronomy takes only square images, of
    `side` pixels here, and the first `fitted_shape` rows and columns are the fitted ones.
    """
    components = fit.components.components
    return {
        "generator": "sbilens",
        "axes": f"{axes} lenstronomy calls x ra and y dec.",
        "note": BEST_FIT,
        "kwargs_lens": [{k: float(v) for k, v in vars(each).items()} for each in components],
        "bands": [
            _lenstronomy_band(band, [each.profile for each in components]) for band in fit.bands
        ],
    }


def _lenstronomy_band(band: BandFit, masses: list[str]) -> dict[str, Any]:
    def profiles(*roles: str) -> list[dict[str, Any]]:
        return [
            {"amp": light.fluxes.tolist(), "sigma": light.sigmas.tolist()}
            | dict(zip(("e1", "e2"), light.ellipticity.tolist(), strict=True))
            | dict(zip(("center_x", "center_y"), light.center.tolist(), strict=True))
            for light in band.lights
            if light.role in roles
        ]

    sources, unlensed = profiles("source"), profiles("lens", "neighbour")
    corner = band.middle - band.matrix @ (np.array(band.data.shape[::-1]) - 1) / 2
    return {
        "band": band.name,
        "side": max(band.data.shape),
        "fitted_shape": list(band.data.shape),
        "sky": band.sky,
        "zero_point": band.zero_point,
        "kwargs_model": {
            "lens_model_list": masses,
            "source_light_model_list": ["MULTI_GAUSSIAN_ELLIPSE"] * len(sources),
            "lens_light_model_list": ["MULTI_GAUSSIAN_ELLIPSE"] * len(unlensed),
        },
        "kwargs_source": sources,
        "kwargs_lens_light": unlensed,
        "kwargs_data": {
            "ra_at_xy_0": float(corner[0]),
            "dec_at_xy_0": float(corner[1]),
            "transform_pix2angle": band.matrix.tolist(),
        },
        "kwargs_psf": {"psf_type": "PIXEL", "kernel_point_source": band.psf.round(8).tolist()},
        "kwargs_numerics": {"supersampling_factor": SAMPLES},
    }


def coolest_model(fit: LensFit, axes: str = AXES) -> dict[str, Any]:
    """The model in the band where the arcs are clearest, as a COOLEST template.

    COOLEST has no Gaussian, so each is a Sérsic profile of index ½. No FITS files go with it, so
    its readers need `check_external_files=False`.
    """
    band = fit.bands[fit.leading]
    masses = [_coolest_mass(each) for each in fit.components.components]
    shear = [each for each in masses if each["type"] == "ExternalShear"]

    def galaxy(role: str, mass: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
        light = [each for part in band.lights if part.role == role for each in _sersics(part)]
        entity = {"type": "Galaxy", "name": role, "redshift": REDSHIFTS[role]}
        return entity | {"mass_model": list(mass), "light_model": light}

    def grid(side: int) -> dict[str, Any]:
        field = [-side * band.pixel / 2, side * band.pixel / 2]
        extent = {"field_of_view_x": field, "field_of_view_y": field}
        return extent | {"num_pix_x": side, "num_pix_y": side, "fits_file": {"path": None}}

    pixels = grid(max(band.data.shape) + 2 * int(np.abs(band.middle).max() / band.pixel + 1))
    psf = {"type": "PixelatedPSF", "pixels": grid(max(band.psf.shape))}
    notes = {"axes": axes, "note": BEST_FIT, "units": UNITS, "redshifts": NOMINAL}
    return {
        "standard": "COOLEST",
        "mode": "MAP",
        "meta": {"generator": "sbilens", **notes, "sky": band.sky},
        "coordinates_origin": {},
        "lensing_entities": [
            galaxy("lens", [each for each in masses if each not in shear]),
            {
                "type": "MassField",
                "name": "shear",
                "redshift": REDSHIFTS["lens"],
                "mass_model": shear,
            },
            galaxy("source"),
            galaxy("neighbour"),
        ],
        "instrument": {"band": band.name, "pixel_size": band.pixel, "psf": psf},
        "observation": {
            "pixels": pixels,
            "noise": {"type": "NoiseMap", "noise_map": pixels},
            "mag_zero_point": band.zero_point,
        },
    }


def _coolest_mass(component: Component) -> dict[str, Any]:
    own = {name: float(value) for name, value in vars(component).items()}
    if isinstance(component, Shear):
        gamma = own["gamma1"], own["gamma2"]
        return _profile(
            "ExternalShear", {"gamma_ext": math.hypot(*gamma), "phi_ext": _angle(*gamma)}
        )
    if not isinstance(component, PowerLaw | Isothermal):
        raise ValueError(f"COOLEST has no {component.profile}; use the export for lenstronomy")
    shape = _ellipse(own.pop("e1", 0.0), own.pop("e2", 0.0))
    return _profile("PEMD", {"gamma": 2.0} | own | shape)


def _sersics(light: Gaussians) -> list[dict[str, Any]]:
    center_x, center_y = light.center.tolist()
    shape = _ellipse(*light.ellipticity) | {"center_x": center_x, "center_y": center_y, "n": 0.5}
    brightness = light.fluxes / (2 * np.pi * light.sigmas**2) * np.exp(-GAUSSIAN_B)
    radii = light.sigmas * np.sqrt(2 * GAUSSIAN_B)
    return [
        _profile("Sersic", {"I_eff": value, "theta_eff": radius} | shape)
        for value, radius in zip(brightness.tolist(), radii.tolist(), strict=True)
    ]


def _profile(kind: str, values: dict[str, float]) -> dict[str, Any]:
    parameters = {name: {"point_estimate": {"value": value}} for name, value in values.items()}
    return {"type": kind, "parameters": parameters}


def _ellipse(e1: float, e2: float) -> dict[str, float]:
    modulus = float(np.hypot(e1, e2))
    return {"q": (1 - modulus) / (1 + modulus), "phi": _angle(e1, e2)}


def _angle(first: float, second: float) -> float:
    """Of a spin-2 vector: degrees anticlockwise from +y, from −90 to 90."""
    return float(np.degrees(np.arctan2(-second, -first)) / 2)
