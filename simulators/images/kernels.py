"""Compiled float32 profiles, in lenstronomy's conventions.

The loops call nothing from the C maths library, so the compiler can run many rays at once.
numba renews a cached function only when its own file changes: after editing this one, delete the
`.nbi` files of its callers.
"""

import math

import numpy as np
from numba import float32, int32, njit

Real = float | np.float32

# Code that may regroup its sums rounds differently when it is loaded from the cache than in the
# process that compiled it. These flags forbid that, so that every worker gets the same bits.
_IN_ORDER = {"nnan", "ninf", "nsz", "contract"}
repeatable = njit(cache=True, fastmath=_IN_ORDER, error_model="numpy", nogil=True)
inlined = njit(fastmath=_IN_ORDER, error_model="numpy", forceinline=True)

TINY = 1e-18  # arcsec²: keeps a ray through the very centre finite
SERIES_TOLERANCE = 1e-7
MAX_SERIES_TERMS = 400  # converged down to an axis ratio of 0.02
LOG2_FLOOR = -60.0  # far wings stop here, short of the slow subnormal numbers


@inlined
def exp2(x: Real) -> Real:
    """2ˣ to 3 parts in 10⁷, for x below 127. It is held at 2^LOG2_FLOOR further down."""
    x = max(float32(x), float32(LOG2_FLOOR))
    whole = np.floor(x + float32(0.5))
    u = (x - whole) * float32(math.log(2))
    series = float32(1 / 24) + u * (float32(1 / 120) + u * float32(1 / 720))
    series = float32(1) + u * (float32(1) + u * (float32(0.5) + u * (float32(1 / 6) + u * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inlined
def log2(x: Real) -> Real:
    """log₂ x for a positive x, from the series of artanh((m − 1)/(m + 1)) in its mantissa m."""
    bits = np.float32(x).view(np.int32)
    exponent = int32(int32(bits - 0x3F3504F3) >> 23)  # the bits of √½, so that √½ ≤ m < √2
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    u = s * s
    series = float32(1) + u * (float32(1 / 3) + u * (float32(1 / 5) + u * float32(1 / 7)))
    return float32(exponent) + float32(2 / math.log(2)) * s * series


@inlined
def ellipse_axes(e1: float, e2: float) -> tuple[Real, Real, Real]:
    """xx, xy and yy of the symmetric, area-keeping matrix that makes a light profile round."""
    norm = math.sqrt(1 - e1 * e1 - e2 * e2)
    return float32((1 - e1) / norm), float32(-e2 / norm), float32((1 + e1) / norm)


@repeatable
def trace_power_law(
    x: np.ndarray, y: np.ndarray, mass: np.ndarray, beta_x: np.ndarray, beta_y: np.ndarray
) -> None:
    """Write where the rays at `x` and `y`, (N,) arcsec, meet the source plane.

    `mass` is theta_E, e1, e2, center_x, center_y, gamma1, gamma2 and gamma: an EPL, and a shear
    about the origin. Tessore & Metcalf 2015: α ∝ R^(1−t) Σ aₙ exp(i(2n+1)φ), which is summed by
    Clenshaw's recurrence.
    """
    flattening = min(math.hypot(mass[1], mass[2]), 0.9999)
    angle, t = math.atan2(mass[2], mass[1]) / 2, mass[7] - 1
    ratio = (1 - flattening) / (1 + flattening)
    series = np.zeros(MAX_SERIES_TERMS, np.float32)
    series[0] = 2 / (1 + ratio) * (mass[0] * math.sqrt(ratio)) ** t
    terms = 1
    while terms < MAX_SERIES_TERMS and abs(series[terms - 1]) > SERIES_TOLERANCE * series[0]:
        series[terms] = -series[terms - 1] * flattening * (2 * terms - 2 + t) / (2 * terms + 2 - t)
        terms += 1

    q, cos, sin = float32(ratio), float32(math.cos(angle)), float32(math.sin(angle))
    center_x, center_y = float32(mass[3]), float32(mass[4])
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

    gamma1, gamma2, power = float32(mass[5]), float32(mass[6]), float32(-t / 2)
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        major, minor = q * (dx * cos + dy * sin), dy * cos - dx * sin
        falloff = exp2(power * log2(major * major + minor * minor + float32(TINY)))
        major *= falloff * (current[i] - previous[i])
        minor *= falloff * (current[i] + previous[i])
        beta_x[i] = x[i] - (major * cos - minor * sin) - (gamma1 * x[i] + gamma2 * y[i])
        beta_y[i] = y[i] - (major * sin + minor * cos) - (gamma2 * x[i] - gamma1 * y[i])
