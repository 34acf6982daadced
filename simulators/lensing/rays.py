"""The components' deflections in single precision, compiled, for drawing and fitting images."""

import math

import numpy as np
from numba import float32

from .kernels import exp2, log2, repeatable

POWER_LAW, ISOTHERMAL, MULTIPOLE, SHEAR, CONVERGENCE, CORED_STEEP = range(6)
TABLE_WIDTH = 7  # a code, and up to six parameters
RAYS_AT_ONCE = 2048  # so that the passes over them stay in the first cache
TINY = 1e-18  # arcsec²: keeps a ray through the very centre finite
SERIES_TOLERANCE = 1e-7
MAX_SERIES_TERMS = 400  # converged down to an axis ratio of 0.02

Rays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""x and y, then the source-plane x and y, from which each component takes its deflection."""


@repeatable
def trace(table: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where rays at `x` and `y`, (N,) float32 arcsec, meet the source plane of a `Mass.table`."""
    if not len(table):
        return x, y
    beta_x, beta_y = np.empty_like(x), np.empty_like(y)
    for i in range(len(x)):  # quicker than numba's `copy`
        beta_x[i], beta_y[i] = x[i], y[i]
    for start in range(0, len(x), RAYS_AT_ONCE):
        part = slice(start, start + RAYS_AT_ONCE)
        rays = x[part], y[part], beta_x[part], beta_y[part]
        for row in range(len(table)):
            code, a, b, c, d, e, f = table[row]  # its parameters, in the order of their class
            if code != SHEAR and (b if code == MULTIPOLE else a) == 0:
                continue
            if code == POWER_LAW:
                _power_law(rays, a, b, c, d, e, f)
            elif code == ISOTHERMAL:
                _power_law(rays, a, 2.0, 0.0, 0.0, b, c)
            elif code == MULTIPOLE:
                _multipole(rays, int(a), b, c, d, e, f)
            elif code == CORED_STEEP:
                _cored_steep(rays, a, b, c, d, e, f)
            elif code == SHEAR:
                _sheet(rays, 0.0, a, b, c, d)
            else:
                _sheet(rays, a, 0.0, 0.0, b, c)
    return beta_x, beta_y


@repeatable
def trace_each(tables: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(2, H, N): `trace` for each of H tables, with its own (H, N) rays."""
    beta = np.empty((2, *x.shape), np.float32)
    for row in range(len(tables)):
        beta[0, row], beta[1, row] = trace(tables[row], x[row], y[row])
    return beta


@repeatable
def _power_law(
    rays: Rays, theta_e: float, gamma: float, e1: float, e2: float, x0: float, y0: float
) -> None:
    """Tessore & Metcalf 2015: α ∝ R^(1−t) Σ aₙ exp(i(2n+1)φ), summed by Clenshaw's recurrence."""
    x, y, beta_x, beta_y = rays
    flattening, angle, t = min(math.hypot(e1, e2), 0.9999), math.atan2(e2, e1) / 2, gamma - 1
    ratio = (1 - flattening) / (1 + flattening)
    series = np.zeros(MAX_SERIES_TERMS, np.float32)
    series[0] = 2 / (1 + ratio) * (theta_e * math.sqrt(ratio)) ** t
    terms = 1
    while terms < MAX_SERIES_TERMS and abs(series[terms - 1]) > SERIES_TOLERANCE * series[0]:
        series[terms] = -series[terms - 1] * flattening * (2 * terms - 2 + t) / (2 * terms + 2 - t)
        terms += 1

    q, cos, sin = float32(ratio), float32(math.cos(angle)), float32(math.sin(angle))
    center_x, center_y, power = float32(x0), float32(y0), float32(-t / 2)
    two_cos_2phi = np.empty(len(x), np.float32)
    current, previous = np.empty(len(x), np.float32), np.empty(len(x), np.float32)
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        major, minor = q * (dx * cos + dy * sin), dy * cos - dx * sin
        radius_squared = major * major + minor * minor + float32(TINY)
        two_cos_2phi[i] = float32(4) * major * major / radius_squared - float32(2)
        current[i] = previous[i] = 0
    for n in range((terms - 1) // 4 * 4, -1, -4):  # four terms to a pass over the rays
        a0, a1, a2, a3 = series[n], series[n + 1], series[n + 2], series[n + 3]
        for i in range(len(x)):
            b3 = a3 + two_cos_2phi[i] * current[i] - previous[i]
            b2 = a2 + two_cos_2phi[i] * b3 - current[i]
            b1 = a1 + two_cos_2phi[i] * b2 - b3
            current[i], previous[i] = a0 + two_cos_2phi[i] * b1 - b2, b1
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        major, minor = q * (dx * cos + dy * sin), dy * cos - dx * sin
        falloff = exp2(power * log2(major * major + minor * minor + float32(TINY)))
        major *= falloff * (current[i] - previous[i])
        minor *= falloff * (current[i] + previous[i])
        beta_x[i] -= major * cos - minor * sin
        beta_y[i] -= major * sin + minor * cos


@repeatable
def _multipole(
    rays: Rays, m: int, a_m: float, phi_m: float, x0: float, y0: float, r_e: float
) -> None:
    x, y, beta_x, beta_y = rays
    growth, level = (a_m / 2, -a_m / 2 * math.log(r_e)) if m == 1 else (0.0, a_m / (1 - m * m))
    center_x, center_y, order = float32(x0), float32(y0), float32(m)
    rise, slope, offset = float32(growth), float32(growth * math.log(2) / 2), float32(level)
    cos, sin = np.empty(len(x), np.float32), np.empty(len(x), np.float32)
    real = np.full(len(x), math.cos(m * phi_m), np.float32)
    imaginary = np.full(len(x), -math.sin(m * phi_m), np.float32)
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        inverse = float32(1) / np.sqrt(dx * dx + dy * dy + float32(TINY))
        cos[i], sin[i] = dx * inverse, dy * inverse
    for _ in range(m):
        for i in range(len(x)):
            a, b = real[i], imaginary[i]
            real[i], imaginary[i] = a * cos[i] - b * sin[i], a * sin[i] + b * cos[i]
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        g = offset + slope * log2(dx * dx + dy * dy + float32(TINY))
        real[i] *= g + rise
        imaginary[i] *= -order * g
    for i in range(len(x)):
        beta_x[i] -= real[i] * cos[i] - imaginary[i] * sin[i]
    for i in range(len(x)):
        beta_y[i] -= real[i] * sin[i] + imaginary[i] * cos[i]


@repeatable
def _cored_steep(
    rays: Rays, a: float, core: float, e1: float, e2: float, x0: float, y0: float
) -> None:
    x, y, beta_x, beta_y = rays
    flattening, angle = math.hypot(e1, e2), math.atan2(e2, e1) / 2
    ratio = (1 - flattening) / (1 + flattening)
    q2, s, height = float32(ratio**2), float32(core / math.sqrt(ratio)), float32(a / core)
    cos, sin = float32(math.cos(angle)), float32(math.sin(angle))
    center_x, center_y = float32(x0), float32(y0)
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        major, minor = dx * cos + dy * sin, dy * cos - dx * sin
        psi = np.sqrt(q2 * (s * s + major * major) + minor * minor)
        scale = height / (psi * ((psi + s) * (psi + s) + (float32(1) - q2) * major * major))
        major, minor = scale * major * (psi + q2 * s), scale * minor * (psi + s)
        beta_x[i] -= major * cos - minor * sin
        beta_y[i] -= major * sin + minor * cos


@repeatable
def _sheet(rays: Rays, kappa: float, gamma1: float, gamma2: float, x0: float, y0: float) -> None:
    x, y, beta_x, beta_y = rays
    xx, xy, minus_yy = float32(gamma1 + kappa), float32(gamma2), float32(gamma1 - kappa)
    for i in range(len(x)):
        dx, dy = x[i] - float32(x0), y[i] - float32(y0)
        beta_x[i] -= xx * dx + xy * dy
        beta_y[i] -= xy * dx - minus_yy * dy
