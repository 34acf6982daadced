"""The ray tracer beside lenstronomy, and its fast mean beside the paper's slow one."""

import warnings

import numpy as np
from astropy import constants
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.Util import constants as lenstronomy_constants

from sbilens.simulators.sightlines.background import Background
from sbilens.simulators.sightlines.lightcone import Halos
from sbilens.simulators.sightlines.raytrace import RESOLUTION, Lenses, nfw_lenses, trace
from sbilens.simulators.sightlines.settings import SkyCosmology

APERTURE = 90.0
SOURCE_REDSHIFT = 2.0

# lenstronomy's G and solar mass are older values, whose product is 0.03% too large.
_GM_CORRECTION = constants.GM_sun.value / (lenstronomy_constants.G * lenstronomy_constants.M_sun)


def _scatter(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    position = APERTURE * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    return position.real.copy(), position.imag.copy()


def random_cone(rng: np.random.Generator, count: int = 500) -> Halos:
    """Halos within APERTURE of the origin, with about the total mass of a real cone."""
    mass = np.minimum(1e11 * (500 / count) * (1 + rng.pareto(0.9, count)), 3e14)
    redshift = np.sort(rng.uniform(0.05, SOURCE_REDSHIFT - 0.05, count))
    return Halos(*_scatter(rng, count), redshift, mass, rng.uniform(2, 9, count))


def trace_cone(lenses: Lenses, background: Background, lens_redshift: float = 0.0) -> np.ndarray:
    """What `trace` gives at the origin: the rendered values, then their mean, as (2, 7)."""
    lens, source = background.distance([lens_redshift, SOURCE_REDSHIFT])
    x = y = np.zeros(1)
    return np.vstack(
        trace(lenses, x, y, aperture=APERTURE, source_distance=source, lens_distance=lens)
    )


def random_placements(
    cone: Halos,
    background: Background,
    rng: np.random.Generator,
    *,
    count: int,
    lens_redshift: float,
) -> np.ndarray:
    """The terms of Eq. 42, done as the paper does them: (count, 3) of κ_s, κ_d and κ_ds."""
    profiles = nfw_lenses(*cone, background)[2:]
    moved = (Lenses(*_scatter(rng, len(cone.x)), *profiles) for _ in range(count))
    return np.array([trace_cone(lenses, background, lens_redshift)[0, :3] for lenses in moved])


def lenstronomy_halos(halos: Halos, source_redshift: float, cosmology: FlatLambdaCDM) -> list[dict]:
    kwargs = []
    for x, y, z, mass, concentration in zip(*halos, strict=True):
        lens = LensCosmo(z, source_redshift, cosmo=cosmology)
        rs, alpha = lens.nfw_physical2angle(mass, concentration)
        kwargs.append({"Rs": rs, "alpha_Rs": alpha * _GM_CORRECTION, "center_x": x, "center_y": y})
    return kwargs


def astropy_cosmology(cosmology: SkyCosmology) -> FlatLambdaCDM:
    return FlatLambdaCDM(H0=100 * cosmology.h, Om0=cosmology.omega_m, Ob0=cosmology.omega_b)


def lenstronomy_model(
    cone: Halos, cosmology: SkyCosmology, source_redshift: float = SOURCE_REDSHIFT
) -> tuple[LensModel, list[dict]]:
    """The cone as a multi-plane lenstronomy model, and its keyword arguments."""
    with warnings.catch_warnings(action="ignore"):
        model = LensModel(
            ["NFW"] * len(cone.x),
            z_source=source_redshift,
            lens_redshift_list=list(cone.redshift),
            cosmo=astropy_cosmology(cosmology),
            multi_plane=True,
        )
        return model, lenstronomy_halos(cone, source_redshift, astropy_cosmology(cosmology))


def lenstronomy_lensing(model: LensModel, kwargs: list[dict]) -> np.ndarray:
    """κ, γ1 and γ2 at the origin, from the same square of four rays."""
    xx, xy, yx, yy = model.hessian(0.0, 0.0, kwargs, diff=RESOLUTION, diff_method="square")
    return np.array([xx + yy, xx - yy, xy + yx]) / 2
