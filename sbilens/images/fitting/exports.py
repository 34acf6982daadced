"""A fitted model as lenstronomy's keyword arguments, and in the COOLEST standard."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sbilens.simulators.lensing.mass import Component, Isothermal, Multipole, PowerLaw, Shear

from .comparison import UNLENSED, BandFit, Gaussians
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
REDSHIFTS = {"lens": 0.5, "neighbour": 0.5, "source": 2.0, "point": 2.0}
NOMINAL = "These are not measured. They only say what lies behind what, and change no angle."
NO_MULTIPOLES = (
    "The fit has multipoles, which COOLEST does not, so they are left out and the arcs are drawn "
    "slightly out of place. The export for lenstronomy has them."
)
POINT_SAMPLES = 5  # lenstronomy shifts a PSF linearly, which blurs it on whole pixels
DIGITS = 7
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
    sources, unlensed = (
        [_lenstronomy_light(light) for light in band.lights if light.role in roles]
        for roles in (("source",), UNLENSED)
    )
    points = _points(band, ("ra_image", "dec_image", "point_amp"))
    corner = band.middle - band.matrix @ (np.array(band.data.shape[::-1]) - 1) / 2
    return {
        "band": band.name,
        "side": max(band.data.shape),
        "fitted_shape": list(band.data.shape),
        "sky": band.sky,
        "zero_point": band.zero_point,
        "kwargs_model": {
            "lens_model_list": masses,
            "source_light_model_list": [profile for profile, _ in sources],
            "lens_light_model_list": [profile for profile, _ in unlensed],
            "point_source_model_list": ["LENSED_POSITION"] * len(points),
        },
        "kwargs_source": [values for _, values in sources],
        "kwargs_lens_light": [values for _, values in unlensed],
        "kwargs_ps": points,
        "kwargs_data": {
            "ra_at_xy_0": float(corner[0]),
            "dec_at_xy_0": float(corner[1]),
            "transform_pix2angle": band.matrix.tolist(),
        },
        "kwargs_psf": {"psf_type": "PIXEL", "kernel_point_source": band.psf.round(8).tolist()},
        "kwargs_numerics": {"supersampling_factor": SAMPLES}
        | ({"point_source_supersampling_factor": POINT_SAMPLES} if points else {}),
    } | ({"point_psf": band.point_psf.astype(float).round(8).tolist()} if points else {})


def _lenstronomy_light(light: Gaussians) -> tuple[str, dict[str, Any]]:
    amp, sigma = _short(light.fluxes), _short(light.sigmas)
    center = dict(zip(("center_x", "center_y"), _short(light.center), strict=True))
    if _is_round(light):
        return "GAUSSIAN", {"amp": amp[0], "sigma": sigma[0]} | center
    shape = dict(zip(("e1", "e2"), _short(light.ellipticity), strict=True))
    return "MULTI_GAUSSIAN_ELLIPSE", {"amp": amp, "sigma": sigma} | shape | center


def _is_round(light: Gaussians) -> bool:
    """Whether it is one round Gaussian, as each of a texture's is."""
    return len(light.sigmas) == 1 and not light.ellipticity.any()


def _points(band: BandFit, names: tuple[str, str, str]) -> list[dict[str, Any]]:
    """The x, y and fluxes of a point's images under these names, or nothing if there are none."""
    rows = [(*light.center, *light.fluxes) for light in band.lights if light.role == "point"]
    return [dict(zip(names, map(_short, np.transpose(rows)), strict=True))] if rows else []


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.{DIGITS}g}") for value in values]


def coolest_model(fit: LensFit, axes: str = AXES) -> dict[str, Any]:
    """The model in the band where the arcs are clearest, as a COOLEST template.

    COOLEST has no Gaussian, so each is a Sérsic profile of index ½ or, since a texture's may be
    negative, a shapelet of order 0. No FITS files go with it, so its readers need
    `check_external_files=False`.
    """
    band = fit.bands[fit.leading]
    components = fit.components.components
    masses = [_coolest_mass(each) for each in components if not isinstance(each, Multipole)]
    points = [_profile("LensedPS", own) for own in _points(band, ("ra_list", "dec_list", "amps"))]
    shear = [each for each in masses if each["type"] == "ExternalShear"]

    def galaxy(role: str, mass: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
        parts = [part for part in band.lights if part.role == role]
        light = points if role == "point" else [each for own in parts for each in _gaussians(own)]
        entity = {"type": "Galaxy", "name": role, "redshift": REDSHIFTS[role]}
        return entity | {"mass_model": list(mass), "light_model": light}

    def grid(side: int) -> dict[str, Any]:
        field = [-side * band.pixel / 2, side * band.pixel / 2]
        extent = {"field_of_view_x": field, "field_of_view_y": field}
        return extent | {"num_pix_x": side, "num_pix_y": side, "fits_file": {"path": None}}

    pixels = grid(max(band.data.shape) + 2 * int(np.abs(band.middle).max() / band.pixel + 1))
    psf = {"type": "PixelatedPSF", "pixels": grid(max(band.psf.shape))}
    notes = {"axes": axes, "note": BEST_FIT, "units": UNITS, "redshifts": NOMINAL}
    notes |= {"left_out": NO_MULTIPOLES} if len(masses) < len(components) else {}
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
            *[galaxy("point")] * len(points),
        ],
        "instrument": {"band": band.name, "pixel_size": band.pixel, "psf": psf},
        "observation": {
            "pixels": pixels,
            "noise": {"type": "NoiseMap", "noise_map": pixels},
            "mag_zero_point": band.zero_point,
        },
    }


def set_redshifts(template: dict[str, Any], z_lens: float, z_source: float) -> None:
    """Give a COOLEST template measured redshifts in place of its nominal ones."""
    del template["meta"]["redshifts"]
    for entity in template["lensing_entities"]:
        entity["redshift"] = z_source if entity["redshift"] == REDSHIFTS["source"] else z_lens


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


def _gaussians(light: Gaussians) -> list[dict[str, Any]]:
    center = dict(zip(("center_x", "center_y"), _short(light.center), strict=True))
    peaks = light.fluxes / (2 * np.pi * light.sigmas**2)
    if _is_round(light):
        size = {"beta": _short(light.sigmas)[0], "n_max": 0}
        return [_profile("Shapelets", {"amps": _short(peaks * np.sqrt(np.pi))} | size | center)]
    shape, brightness = (
        _ellipse(*light.ellipticity) | center | {"n": 0.5},
        peaks * np.exp(-GAUSSIAN_B),
    )
    radii = light.sigmas * np.sqrt(2 * GAUSSIAN_B)
    return [
        _profile("Sersic", {"I_eff": value, "theta_eff": radius} | shape)
        for value, radius in zip(_short(brightness), _short(radii), strict=True)
    ]


def _profile(kind: str, values: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: {"point_estimate": {"value": value}} for name, value in values.items()}
    return {"type": kind, "parameters": parameters}


def _ellipse(e1: float, e2: float) -> dict[str, float]:
    modulus = float(np.hypot(e1, e2))
    return {"q": (1 - modulus) / (1 + modulus), "phi": _angle(e1, e2)}


def _angle(first: float, second: float) -> float:
    """Of a spin-2 vector: degrees anticlockwise from +y, from −90 to 90."""
    return float(np.degrees(np.arctan2(-second, -first)) / 2)
