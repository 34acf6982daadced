"""A lens as a sum of components, with lenstronomy's names and conventions.

Angles are in arcsec. A parameter may be an array that broadcasts against the positions, so one
call serves many lenses or many draws. The formulae are complex: z = x + iy and γ = γ₁ + iγ₂.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import hyp2f1

from . import rays

Value = float | np.ndarray
Terms = tuple[np.ndarray, ...]
"""The potential ψ, the deflection α, the convergence κ and the shear γ."""


class Deflector(ABC):
    """What a component and a whole mass both give, in double precision."""

    @abstractmethod
    def terms(self, z: np.ndarray) -> Terms: ...

    def potential(self, x: Value, y: Value) -> np.ndarray:
        """In arcsec²."""
        return self.terms(np.add(x, 1j * y))[0]

    def deflection(self, x: Value, y: Value) -> np.ndarray:
        """(2, ...): the potential's gradient."""
        _, alpha, _, _ = self.terms(np.add(x, 1j * y))
        return np.array([alpha.real, alpha.imag])

    def hessian(self, x: Value, y: Value) -> np.ndarray:
        """(2, 2, ...): the potential's second derivatives."""
        _, _, kappa, shear = self.terms(np.add(x, 1j * y))
        return np.array([[kappa + shear.real, shear.imag], [shear.imag, kappa - shear.real]])

    def fermat_potential(self, x: Value, y: Value, source_x: Value, source_y: Value) -> np.ndarray:
        """In arcsec². Light arrives later by D_Δt / c times this, taken in radians²."""
        return (np.square(x - source_x) + np.square(y - source_y)) / 2 - self.potential(x, y)


@dataclass(frozen=True)
class Component(Deflector):
    """One profile. `vars` gives its parameters, as lenstronomy's `profile` takes them."""

    profile: ClassVar[str]
    code: ClassVar[int]  # by which `rays.trace` knows it


@dataclass(frozen=True)
class PowerLaw(Component):
    """An elliptical galaxy whose density goes as r^−gamma (Tessore & Metcalf 2015)."""

    profile, code = "EPL", rays.POWER_LAW
    theta_E: Value
    gamma: Value = 2.0
    e1: Value = 0.0
    e2: Value = 0.0
    center_x: Value = 0.0
    center_y: Value = 0.0

    def terms(self, z: np.ndarray) -> Terms:
        f, t = np.hypot(self.e1, self.e2), self.gamma - 1
        q, turn = (1 - f) / (1 + f), np.exp(0.5j * np.arctan2(self.e2, self.e1))
        z = _offset(z, self.center_x, self.center_y)
        along = z / turn
        squeezed = q * along.real + 1j * along.imag  # R exp(iφ)
        falloff = (self.theta_E * np.sqrt(q) / np.abs(squeezed)) ** t
        series = hyp2f1(1, t / 2, 2 - t / 2, -f * squeezed / squeezed.conj())
        alpha, kappa = 2 / (1 + q) * falloff * squeezed * series * turn, (2 - t) / 2 * falloff
        shear = ((1 - t) * alpha - kappa * z) / z.conj()
        return (z.conj() * alpha).real / (2 - t), alpha, kappa, shear


@dataclass(frozen=True)
class Isothermal(Component):
    """A singular isothermal sphere, such as a satellite."""

    profile, code = "SIS", rays.ISOTHERMAL
    theta_E: Value
    center_x: Value = 0.0
    center_y: Value = 0.0

    def terms(self, z: np.ndarray) -> Terms:
        z = _offset(z, self.center_x, self.center_y)
        r = np.abs(z)
        kappa = self.theta_E / (2 * r)
        return self.theta_E * r, 2 * kappa * z, kappa, -kappa * z / z.conj()


@dataclass(frozen=True)
class CoredSteep(Component):
    """κ = a / 2(s² + r²)^(3/2) on ellipses (Oguri 2021). A few of them make a galaxy's stars."""

    profile, code = "CSE", rays.CORED_STEEP
    a: Value
    s: Value
    e1: Value = 0.0
    e2: Value = 0.0
    center_x: Value = 0.0
    center_y: Value = 0.0

    def terms(self, z: np.ndarray) -> Terms:
        f = np.hypot(self.e1, self.e2)
        q, turn = (1 - f) / (1 + f), np.exp(0.5j * np.arctan2(self.e2, self.e1))
        along, s = _offset(z, self.center_x, self.center_y) / turn, self.s / np.sqrt(q)
        x, y, height = along.real, along.imag, self.a / self.s
        psi = np.sqrt(q**2 * (s**2 + x**2) + y**2)
        phi, u, v = (psi + s) ** 2 + (1 - q**2) * x**2, x * (psi + q**2 * s), y * (psi + s)
        scale, core = height / phi, q**2 * s / psi**3
        alpha = (u + 1j * v) / psi
        shear = core * ((q**2 - 1) * s**2 - along**2) / 2 - alpha**2 / phi
        kappa = self.a / 2 * (self.s**2 + q * x**2 + y**2 / q) ** -1.5
        potential = height * np.log(np.sqrt(phi) / ((1 + q) * s))
        return potential, scale * alpha * turn, kappa, scale * shear * turn**2


@dataclass(frozen=True)
class Multipole(Component):
    """κ = a_m cos m(φ − phi_m) / 2r (Xu et al. 2015). `r_E` matters only for m = 1."""

    profile, code = "MULTIPOLE", rays.MULTIPOLE
    m: Value
    a_m: Value
    phi_m: Value = 0.0
    center_x: Value = 0.0
    center_y: Value = 0.0
    r_E: Value = 1.0

    def __post_init__(self) -> None:
        if np.any(self.m < 1) or np.any(self.m % 1):
            raise ValueError("a multipole's order m must be a whole number, from 1")

    def terms(self, z: np.ndarray) -> Terms:
        # ψ = r g cos m(φ − phi_m), where g is constant but for m = 1, and growth = r dg/dr.
        z, m = _offset(z, self.center_x, self.center_y), self.m
        r, wave = np.abs(z), np.exp(1j * m * (np.angle(z) - self.phi_m))
        growth = self.a_m / 2 * (m == 1)
        g = growth * np.log(r / self.r_E) - self.a_m * (m > 1) / np.maximum(m**2 - 1, 1)
        alpha = ((g + growth) * wave.real - 1j * m * g * wave.imag) * z / r
        kappa = self.a_m * wave.real / (2 * r)
        shear = (growth * wave.conj() / r - kappa) * z / z.conj()
        return r * g * wave.real, alpha, kappa, shear


@dataclass(frozen=True)
class Shear(Component):
    """A uniform shear, which deflects nothing at (`ra_0`, `dec_0`)."""

    profile, code = "SHEAR", rays.SHEAR
    gamma1: Value
    gamma2: Value
    ra_0: Value = 0.0
    dec_0: Value = 0.0

    def terms(self, z: np.ndarray) -> Terms:
        return _sheet(_offset(z, self.ra_0, self.dec_0), 0.0, self.gamma1 + 1j * self.gamma2)


@dataclass(frozen=True)
class Convergence(Component):
    """A uniform sheet of mass, which deflects nothing at (`ra_0`, `dec_0`)."""

    profile, code = "CONVERGENCE", rays.CONVERGENCE
    kappa: Value
    ra_0: Value = 0.0
    dec_0: Value = 0.0

    def terms(self, z: np.ndarray) -> Terms:
        return _sheet(_offset(z, self.ra_0, self.dec_0), self.kappa, 0j)


PROFILES = {kind.profile: kind for kind in Component.__subclasses__()} | {"SIE": PowerLaw}


@dataclass(frozen=True)
class Mass(Deflector):
    """Components in one plane."""

    components: tuple[Component, ...]

    def terms(self, z: np.ndarray) -> Terms:
        each = (component.terms(z) for component in self.components)
        return tuple(
            sum(parts, none) for none, *parts in zip(_sheet(z, 0.0, 0j), *each, strict=True)
        )

    def einstein_radius(self) -> float:
        """Of the ellipse, shaped like the first component, that holds a mean convergence of one.

        It is on the intermediate axis, so a power law alone has its own θ_E.
        """
        main = self.components[0]
        assert isinstance(main, PowerLaw)
        shape, around = (
            complex(float(main.e1), float(main.e2)),
            np.exp(2j * np.pi * (np.arange(96) + 0.5) / 96),
        )
        norm, radii = np.sqrt(1 - abs(shape) ** 2), np.geomspace(0.1, 10, 100)
        edge, outward = ((around + sign * shape * around.conj()) / norm for sign in (1, -1))
        points = (main.center_x + 1j * main.center_y + radii[:, None] * edge).ravel()
        beta = rays.trace(self.table(), *np.array([points.real, points.imag], np.float32))
        alpha = (points - beta[0] - 1j * beta[1]).reshape(len(radii), -1)
        mean = np.maximum((alpha * outward.conj()).real.mean(axis=1) / radii, 1e-3)
        outermost = np.maximum.accumulate(np.log(mean)[::-1])
        return float(np.exp(np.interp(0, outermost, np.log(radii)[::-1])))

    def table(self, shape: tuple[int, ...] = ()) -> np.ndarray:
        """(*shape, components, 7) for `rays.trace`: each one's code, then its parameters."""
        table = np.zeros((*shape, len(self.components), rays.TABLE_WIDTH))
        for row, component in enumerate(self.components):
            for column, value in enumerate([component.code, *vars(component).values()]):
                table[..., row, column] = value
        return table


def _offset(z: np.ndarray, x: Value, y: Value) -> np.ndarray:
    """From (x, y), and never zero, so that a ray through the very centre stays finite."""
    z = z - x - 1j * y
    return z + rays.TINY * (z == 0)


def _sheet(z: np.ndarray, kappa: Value, shear: complex | np.ndarray) -> Terms:
    alpha = kappa * z + shear * z.conj()
    everywhere = np.ones(np.shape(alpha))
    return (z.conj() * alpha).real / 2, alpha, kappa * everywhere, shear * everywhere
