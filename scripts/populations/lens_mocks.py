"""Lenses from lenstronomy, unlike the training set of `lens`, and their cached posteriors."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.io import fits
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util.kernel_util import kernel_moffat
from lenstronomy.Util.param_util import phi_q2_ellipticity
from scipy.optimize import brentq
from scipy.signal import fftconvolve

import sbilens
from sbilens.data.posteriors import Posteriors

FIELD, OVERSAMPLING = 5.6, 2  # arcsec across
Slopes = tuple[float, float]
Mass = list[tuple[str, dict[str, float]]]


@dataclass(frozen=True)
class Mocks:
    """A population as a telescope sees it. The slopes are Gaussian, unless there is a `halo`.

    Attributes:
        halo: The range of the dark share of the mass within θ_E, for stars in an NFW halo.
        lumpy: Whether the mass has a multipole and the source has clumps.
    """

    name: str
    seed: int
    count: int
    slope: tuple[float, float] = (2.0, 0.165)
    halo: tuple[float, float] | None = None
    lumpy: bool = False
    pixel: float = 0.05
    fwhm: float = 0.1
    arc_snr: tuple[float, float] = (100, 280)


def posteriors_of(mocks: Mocks, cache: Path) -> Posteriors:
    """What `infer lens` makes of them. `conditions` has their `local_slope` and `lensing_slope`."""
    path = cache / f"{mocks.name}.h5"
    if not path.exists():
        slopes = [_write(mocks, row, cache / mocks.name) for row in range(mocks.count)]
        found = sbilens.infer("lens", cache / mocks.name, path, workers=1, pictures=False)
        truths = dict(zip(("local_slope", "lensing_slope"), np.transpose(slopes), strict=True))
        replace(found, conditions={**found.conditions, **truths}).write(path)
    return Posteriors.read(path)


def _write(mocks: Mocks, row: int, folder: Path) -> Slopes:
    rng, size = np.random.default_rng([mocks.seed, row]), round(FIELD / mocks.pixel)
    fine = size * OVERSAMPLING
    y, x = (np.indices((fine, fine)).reshape(2, -1) - (fine - 1) / 2) * FIELD / fine
    psf = kernel_moffat(21, mocks.pixel, mocks.fwhm, 2.5)

    def seen(lights: list[dict[str, float]], x: np.ndarray, y: np.ndarray) -> np.ndarray:
        light = LightModel(["SERSIC_ELLIPSE"] * len(lights)).surface_brightness(x, y, lights)
        binned = light.reshape(size, OVERSAMPLING, size, OVERSAMPLING).mean(axis=(1, 3))
        return fftconvolve(binned, psf, "same").clip(0)

    theta_e, radius = rng.uniform(0.85, 1.6), rng.uniform(0.9, 2.4)
    angle, ratio = rng.uniform(0, np.pi), rng.uniform(0.55, 0.95)
    galaxy = seen([_sersic(0j, radius, rng.uniform(3, 5), angle, ratio)], x, y)
    galaxy *= rng.uniform(1500, 4000) / np.linalg.norm(galaxy)  # in units of the sky's noise
    shape = angle + rng.normal(0, 0.15), np.clip(ratio + rng.normal(0.02, 0.07), 0.5, 0.97)
    mass, slope = _mass(mocks, theta_e, radius, *shape, rng)
    place = theta_e * rng.uniform(0.03, 0.35) * np.exp(2j * np.pi * rng.random())
    extent, turn = rng.uniform(0.07, 0.25), rng.uniform(0, np.pi)
    source = [_sersic(place, extent, rng.uniform(0.7, 2), turn, rng.uniform(0.4, 0.95))]
    if mocks.lumpy:
        offsets = rng.normal(0, extent, (3, 2)) @ [1, 1j]
        source += [_sersic(place + offset, extent / 3, 1, 0, 1) for offset in offsets]
    profiles, keywords = map(list, zip(*mass, strict=True))
    arcs = seen(source, *LensModel(profiles).ray_shooting(x, y, keywords))
    arcs *= rng.uniform(*mocks.arc_snr) / np.linalg.norm(arcs / np.sqrt(1 + galaxy / 15))
    noise = np.sqrt(1 + (galaxy + arcs) / 15)

    own = folder / f"{row:04}"
    own.mkdir(parents=True, exist_ok=True)
    for name, plane in {
        "image": rng.normal(galaxy + arcs, noise),
        "noise": noise,
        "psf": psf,
    }.items():
        header = fits.Header({"PIXSCALE": mocks.pixel})
        fits.writeto(own / f"{name}.fits", plane, header, overwrite=True)
    return slope


def _sersic(
    place: complex, radius: float, index: float, angle: float, ratio: float
) -> dict[str, float]:
    e1, e2 = phi_q2_ellipticity(angle, ratio)
    where = {"center_x": place.real, "center_y": place.imag, "e1": e1, "e2": e2}
    return where | {"amp": 1.0, "R_sersic": radius, "n_sersic": index}


def _mass(
    mocks: Mocks,
    theta_e: float,
    radius: float,
    angle: float,
    ratio: float,
    rng: np.random.Generator,
) -> tuple[Mass, Slopes]:
    shape = dict(zip(("e1", "e2"), phi_q2_ellipticity(angle, ratio), strict=True))
    others: Mass = [("SHEAR", {"gamma1": rng.normal(0, 0.04), "gamma2": rng.normal(0, 0.04)})]
    if mocks.lumpy:
        boxiness = {"m": 4, "a_m": theta_e * rng.normal(0, 0.006), "phi_m": angle}
        others.append(("MULTIPOLE", boxiness))
    if mocks.halo is None:
        slope = rng.normal(*mocks.slope)
        return [("EPL", {"theta_E": theta_e, "gamma": slope} | shape), *others], (slope, slope)

    dark, parts = rng.uniform(*mocks.halo), []
    for profile, amplitude, scale, share in (
        ("HERNQUIST_ELLIPSE_CSE", "sigma0", 0.551 * radius, 1 - dark),
        ("NFW_ELLIPSE_CSE", "alpha_Rs", rng.uniform(6, 14), dark),
    ):
        unit = {amplitude: 1.0, "Rs": scale, "e1": 0.0, "e2": 0.0}
        deflection = float(LensModel([profile]).alpha(theta_e, 0.0, [unit])[0])
        parts.append((profile, unit | shape | {amplitude: share * theta_e / deflection}))
    return [*parts, *others], _slopes(parts, angle)


def _slopes(mass: Mass, angle: float) -> Slopes:
    """On the ellipse that holds a mean κ of 1: 1 − d ln κ / d ln r, and the slope that arcs show.

    That is the slope of the power law which differs from this mass by a mass sheet alone.
    """
    profiles, keywords = map(list, zip(*mass, strict=True))
    r = np.geomspace(1e-3, 4, 600)
    modulus = np.hypot(keywords[0]["e1"], keywords[0]["e2"])
    major = r * np.sqrt((1 + modulus) / (1 - modulus))
    kappa = LensModel(profiles).kappa(major * np.cos(angle), major * np.sin(angle), keywords)
    mean = 2 * np.cumsum(kappa * r * np.gradient(r)) / r**2
    theta_e = brentq(lambda radius: np.interp(radius, r, mean) - 1, 0.2, 4)
    local = 1 - np.interp(theta_e, r, np.gradient(np.log(kappa), np.log(r)))
    there = np.interp(theta_e, r, kappa)
    return float(local), float(3 - (local - 1) * there / (1 - there))
