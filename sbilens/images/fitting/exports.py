"""A fitted model as lenstronomy's keyword arguments, and in the COOLEST standard."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .result import BandFit, Gaussians, LensFit
from .stamps import SAMPLES

AXES = (
    "x and y are arcseconds from the object's position, with +x west and +y north. If the image "
    "had no orientation, +x is along its columns and +y along its rows."
)
BEST_FIT = "This is the best fit to the pixels. Quote the posterior's values and errors instead."
GAUSSIAN_B = 1.9992 * 0.5 - 0.3271  # COOLEST's Sérsic b at n = ½, which is a Gaussian


def lenstronomy_model(fit: LensFit, axes: str = AXES) -> dict[str, Any]:
    """For each band, the arguments of lenstronomy's classes and of `ImageModel.image`.

    With `sky` added, they redraw the band's model. lenstronomy takes only square images, of
    `side` pixels here, and the first `fitted_shape` rows and columns are the fitted ones.
    """
    theta_e, e1, e2, center_x, center_y, gamma1, gamma2, gamma = fit.mass.tolist()
    power_law = {"theta_E": theta_e, "gamma": gamma, "e1": e1, "e2": e2}
    return {
        "generator": "sbilens",
        "axes": f"{axes} lenstronomy calls x ra and y dec.",
        "note": BEST_FIT,
        "kwargs_lens": [
            power_law | {"center_x": center_x, "center_y": center_y},
            {"gamma1": gamma1, "gamma2": gamma2, "ra_0": 0.0, "dec_0": 0.0},
        ],
        "bands": [_lenstronomy_band(band) for band in fit.bands],
    }


def _lenstronomy_band(band: BandFit) -> dict[str, Any]:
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
        "kwargs_model": {
            "lens_model_list": ["EPL", "SHEAR"],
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

    COOLEST has no Gaussian, so each is a Sérsic profile of index ½. Redshifts are left empty,
    and no FITS files go with it, so the coolest package needs `check_external_files=False`.
    """
    band = fit.bands[fit.leading]
    theta_e, e1, e2, center_x, center_y, gamma1, gamma2, gamma = fit.mass.tolist()
    shape = _ellipse(e1, e2) | {"center_x": center_x, "center_y": center_y}
    shear = {"gamma_ext": float(np.hypot(gamma1, gamma2)), "phi_ext": _angle(gamma1, gamma2)}

    def galaxy(role: str, mass: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
        light = [each for part in band.lights if part.role == role for each in _sersics(part)]
        entity = {"type": "Galaxy", "name": role, "redshift": None}
        return entity | {"mass_model": list(mass), "light_model": light}

    pixel = float(np.sqrt(abs(np.linalg.det(band.matrix))))
    side = max(band.data.shape) + 2 * int(np.abs(band.middle).max() / pixel + 1)
    field = [-side * pixel / 2, side * pixel / 2]
    return {
        "standard": "COOLEST",
        "mode": "MAP",
        "meta": {"generator": "sbilens", "axes": axes, "note": BEST_FIT, "sky": band.sky},
        "coordinates_origin": {},
        "lensing_entities": [
            galaxy("lens", [_profile("PEMD", {"theta_E": theta_e, "gamma": gamma} | shape)]),
            {"type": "MassField", "name": "shear", "redshift": None}
            | {"mass_model": [_profile("ExternalShear", shear)]},
            galaxy("source"),
            galaxy("neighbour"),
        ],
        "instrument": {"band": band.name, "pixel_size": pixel, "psf": {"type": None}},
        "observation": {
            "noise": {"type": None},
            "pixels": {"field_of_view_x": field, "field_of_view_y": field}
            | {"num_pix_x": side, "num_pix_y": side, "fits_file": {"path": None}},
        },
    }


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
