"""Masses of lenstronomy's profiles, and what is true of them."""

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from lenstronomy.Util.param_util import phi_q2_ellipticity
from scipy.optimize import brentq

Profiles = list[tuple[str, dict]]
CIRCLE = np.exp(2j * np.pi * np.arange(360) / 360)


def at(place: complex) -> dict[str, float]:
    return {"center_x": place.real, "center_y": place.imag}


def shaped(angle: float, ratio: float) -> dict[str, float]:
    return dict(zip(("e1", "e2"), phi_q2_ellipticity(angle, ratio), strict=True))


class Mass:
    """Places are x + iy in arcsec. The first profile is the main deflector's."""

    def __init__(self, profiles: Profiles) -> None:
        self.profiles, self.keywords = profiles, [own for _, own in profiles]
        self.model = LensModel([name for name, _ in profiles])
        self.centre = complex(self.keywords[0]["center_x"], self.keywords[0]["center_y"])

    def trace(self, z: np.ndarray) -> np.ndarray:
        x, y = self.model.ray_shooting(z.real.ravel(), z.imag.ravel(), self.keywords)
        return (x + 1j * y).reshape(z.shape)

    def effective_radius(self) -> float:
        """Of the ellipse, shaped like the main mass, that holds a mean κ of 1, by Gauss's law."""
        shape = complex(self.keywords[0]["e1"], self.keywords[0]["e2"])
        edge, outward = (
            (CIRCLE + sign * shape / CIRCLE) / (1 - abs(shape) ** 2) ** 0.5 for sign in (1, -1)
        )

        def excess(radius: float) -> float:
            return np.mean(self.trace(self.centre + radius * edge) * outward.conj()).real

        return brentq(excess, 0.4, 4, xtol=1e-5)

    def radius_and_slopes(self, angle: float, ratio: float) -> dict[str, float]:
        """On the ellipse that holds a mean κ of 1: 1 − d ln κ / d ln r, and what arcs show.

        That is the slope of the power law which differs from this mass by a mass sheet alone.
        `mass_sheet` is that sheet's λ: the true H0 over the power law's.
        """
        r = np.geomspace(1e-3, 4, 600)
        major = self.centre + r / np.sqrt(ratio) * np.exp(1j * angle)
        kappa = self.model.kappa(major.real, major.imag, self.keywords)
        rings = kappa * r * np.gradient(r)
        theta_e = np.interp(-1, -((2 * np.cumsum(rings) - rings) / r**2)[100:], r[100:])
        local = 1 - np.interp(theta_e, r, np.gradient(np.log(kappa), np.log(r)))
        there = np.interp(theta_e, r, kappa)
        lensing = 3 - (local - 1) * there / (1 - there)
        sheet = 2 * (1 - there) / (lensing - 1)
        return {"theta_E": theta_e, "slope": local, "lensing_slope": lensing, "mass_sheet": sheet}

    def caustic(self) -> np.ndarray:
        """Points of the tangential caustic."""
        z = self.centre + CIRCLE[::5, None] * np.linspace(3, 0.4, 80)
        inverse = 1 / self.model.magnification(z.real.ravel(), z.imag.ravel(), self.keywords)
        return self.trace(z[np.arange(len(z)), (inverse.reshape(z.shape) < 0).argmax(axis=1)])

    def images(self, source: complex) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Places, magnifications, Fermat potentials, and which are maxima, in order of arrival."""
        x, y = LensEquationSolver(self.model).image_position_from_source(
            source.real, source.imag, self.keywords, min_distance=0.04, search_window=5.5,
            num_iter_max=20,
        )  # fmt: skip
        magnification = self.model.magnification(x, y, self.keywords)
        fermat = self.model.fermat_potential(x, y, self.keywords, source.real, source.imag)
        maxima = (magnification > 0) & (self.model.kappa(x, y, self.keywords) > 1)
        return x + 1j * y, magnification, fermat, maxima


def stars_and_halo(
    theta_e: float, radius: float, dark: float, scale: float, form: dict
) -> Profiles:
    """Hernquist stars of an effective `radius`, and an NFW halo with a `dark` share within θ_E."""
    parts = []
    for profile, amplitude, size, share in (
        ("HERNQUIST_ELLIPSE_CSE", "sigma0", 0.551 * radius, 1 - dark),
        ("NFW_ELLIPSE_CSE", "alpha_Rs", scale, dark),
    ):
        unit = {amplitude: 1.0, "Rs": size, "e1": 0.0, "e2": 0.0}
        deflection = float(LensModel([profile]).alpha(theta_e, 0.0, [unit])[0])
        parts.append((profile, unit | form | {amplitude: share * theta_e / deflection}))
    return parts


def multipoles(theta_e: float, centre: complex, rng: np.random.Generator) -> Profiles:
    """A fourth order of about 1% and a third of half that, each at any angle."""
    return [
        ("MULTIPOLE", at(centre) | {"m": m, "a_m": share * theta_e, "phi_m": rng.uniform(0, 7)})
        for m, share in ((4, rng.uniform(0.007, 0.013)), (3, rng.normal(0, 0.005)))
    ]
