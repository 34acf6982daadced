"""Deflection by SIS, SIE, EPL, shear and convergence, in lenstronomy's conventions.

Each profile is turned once into float64 coefficients, (C, rows). Its deflection function then
subtracts from the rays in place, so that the work per ray is a few passes over cached memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .scene import Columns

Deflection = Callable[[Sequence[Tensor], Tensor, Tensor, Tensor, Tensor], None]

TINY = 1e-18  # arcsec²: keeps a ray through the very centre finite
SERIES_TOLERANCE = 1e-7
MAX_SERIES_TERMS = 400  # converged down to an axis ratio of 0.02


@dataclass(frozen=True)
class Lens:
    """Deflectors in one plane, for many rows."""

    deflections: tuple[Deflection, ...]
    coefficients: tuple[Tensor, ...]

    @classmethod
    def build(cls, profiles: Sequence[tuple[str, Columns]], device: torch.device) -> "Lens":
        terms = [_PROFILES[name](columns) for name, columns in profiles]
        return cls(
            tuple(deflection for deflection, _ in terms),
            tuple(as_coefficients(rows, device) for _, rows in terms),
        )

    def select(self, pick: Callable[[Tensor], Tensor]) -> "Lens":
        return Lens(self.deflections, tuple(map(pick, self.coefficients)))

    def trace(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Source-plane positions of rays. The coefficients must broadcast against them."""
        if not self.deflections:
            return x, y
        beta_x, beta_y = (v.clone(memory_format=torch.contiguous_format) for v in (x, y))
        for deflect, coefficients in zip(self.deflections, self.coefficients, strict=True):
            deflect(coefficients.unbind(), x, y, beta_x, beta_y)
        return beta_x, beta_y


def as_coefficients(rows: Sequence[np.ndarray | float], device: torch.device) -> Tensor:
    return torch.tensor(np.stack(np.broadcast_arrays(*rows)), dtype=torch.float32, device=device)


def _frame(p: Columns) -> tuple[np.ndarray, list[np.ndarray]]:
    """The axis ratio, and the centre and rotation of the major-axis frame."""
    e1, e2 = (p.get(name, np.zeros_like(p["theta_E"])) for name in ("e1", "e2"))
    modulus, angle = np.minimum(np.hypot(e1, e2), 0.9999), np.arctan2(e2, e1) / 2
    q = (1 - modulus) / (1 + modulus)
    return q, [p["center_x"], p["center_y"], np.cos(angle), np.sin(angle)]


def _to_frame(c: Sequence[Tensor], x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    center_x, center_y, cos, sin = c[:4]
    dx, dy = x - center_x, y - center_y
    major = (dx * cos).addcmul_(dy, sin)
    return major, dy.mul_(cos).addcmul_(dx, sin, value=-1)


def _subtract(
    major: Tensor, minor: Tensor, cos: Tensor, sin: Tensor, beta_x: Tensor, beta_y: Tensor
) -> None:
    """Rotate a deflection back to the sky; `cos` and `sin` may carry its amplitude."""
    beta_x.addcmul_(major, cos, value=-1).addcmul_(minor, sin)
    beta_y.addcmul_(major, sin, value=-1).addcmul_(minor, cos, value=-1)


def _isothermal(p: Columns) -> tuple[Deflection, list]:
    q, frame = _frame(p)
    # A floor on the eccentricity gives the round limit to one part in 10⁸ with no special case.
    eccentricity = np.maximum(np.sqrt(1 - q**2), 1e-4)
    amplitude = p["theta_E"] * np.sqrt(q) / eccentricity
    return _deflect_isothermal, [*frame, q, eccentricity, *(amplitude * v for v in frame[2:])]


def _deflect_isothermal(
    c: Sequence[Tensor], x: Tensor, y: Tensor, beta_x: Tensor, beta_y: Tensor
) -> None:
    """Kormann, Schneider & Bartelmann 1994, with θ_E the product-averaged radius."""
    q, eccentricity, cos, sin = c[4:]
    major, minor = _to_frame(c, x, y)
    scale = (major * q).square_().addcmul_(minor, minor).add_(TINY).sqrt_().div_(eccentricity)
    minor.div_(scale).clamp_(-1 + 1e-7, 1 - 1e-7)
    _subtract(major.atan2_(scale), minor.atanh_(), cos, sin, beta_x, beta_y)


def _power_law(p: Columns) -> tuple[Deflection, list]:
    q, frame = _frame(p)
    t, flattening = p["gamma"] - 1, (1 - q) / (1 + q)
    series = [2 / (1 + q) * (p["theta_E"] * np.sqrt(q)) ** t]
    for n in range(1, MAX_SERIES_TERMS):
        term = -series[-1] * flattening * (2 * n - (2 - t)) / (2 * n + (2 - t))
        # Each row's series ends by itself, so a flatter neighbour cannot change its result.
        term = np.where(np.abs(term) > SERIES_TOLERANCE * series[0], term, 0.0)
        if not term.any():
            break
        series.append(term)
    return _deflect_power_law, [*frame, q, -t / (2 * np.log(2)), *series]


def _deflect_power_law(
    c: Sequence[Tensor], x: Tensor, y: Tensor, beta_x: Tensor, beta_y: Tensor
) -> None:
    """Tessore & Metcalf 2015: α ∝ R^(1−t) Σ aₙ exp(i(2n+1)φ), summed by Clenshaw's recurrence."""
    q, exponent, *series = c[4:]
    major, minor = _to_frame(c, x, y)
    major_squared = major.mul_(q).square()
    radius_squared = torch.addcmul(major_squared, minor, minor).add_(TINY)
    two_cos_2phi = major_squared.div_(radius_squared).mul_(4).sub_(2)
    current, previous = torch.zeros_like(major), torch.zeros_like(major)
    for term in reversed(series):
        torch.sub(term, previous, out=previous).addcmul_(two_cos_2phi, current)
        current, previous = previous, current
    falloff = radius_squared.log_().mul_(exponent).exp2_()
    major.mul_(falloff).mul_(current - previous)
    minor.mul_(falloff).mul_(current.add_(previous))
    _subtract(major, minor, c[2], c[3], beta_x, beta_y)


def _sheet(p: Columns) -> tuple[Deflection, list]:
    kappa, gamma1, gamma2 = (p.get(name, 0.0) for name in ("kappa", "gamma1", "gamma2"))
    xx, xy, yy = kappa + gamma1, gamma2, kappa - gamma1
    x0, y0 = p["ra_0"], p["dec_0"]
    return _deflect_sheet, [xx, xy, yy, xx * x0 + xy * y0, xy * x0 + yy * y0]


def _deflect_sheet(
    c: Sequence[Tensor], x: Tensor, y: Tensor, beta_x: Tensor, beta_y: Tensor
) -> None:
    xx, xy, yy, shift_x, shift_y = c
    beta_x.addcmul_(x, xx, value=-1).addcmul_(y, xy, value=-1).add_(shift_x)
    beta_y.addcmul_(x, xy, value=-1).addcmul_(y, yy, value=-1).add_(shift_y)


_PROFILES = {
    "SIS": _isothermal,
    "SIE": _isothermal,
    "EPL": _power_law,
    "SHEAR": _sheet,
    "CONVERGENCE": _sheet,
}
