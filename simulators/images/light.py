"""Elliptical Sérsic light of unit total flux, in lenstronomy's conventions.

I(r) ∝ exp(−b (r / R)^(1/n)), with r and R product-averaged radii.
"""

import numpy as np
from scipy.special import gammainc, gammaln

from ..lensing.kernels import ellipse_axes, exp2, log2, repeatable
from .scene import Columns

CORE_RADIUS = 1e-4  # arcsec: lenstronomy holds the brightness constant inside this
LOG2_CEILING = 126.0  # of float32
# Places in a row of `sersic_table`. The central flux is that within one pixel's area of the
# centre, and the width is the minor half-light radius in arcsec.
CENTER_X, CENTER_Y, CENTRAL_FLUX, WIDTH = 0, 1, 7, 8


def sersic_table(p: Columns, pixel_scale: float) -> np.ndarray:
    """(rows, 9) coefficients of profiles whose brightness is in flux per pixel."""
    radius, n = np.maximum(p["R_sersic"], CORE_RADIUS), p["n_sersic"]
    e1, e2 = p.get("e1", 0.0), p.get("e2", 0.0)
    b = np.maximum(1.9992 * n - 0.3271, 1e-5)
    log_peak = 2 * n * np.log(b) - gammaln(2 * n)
    log_peak += np.log(pixel_scale**2 / (2 * np.pi * n * radius**2))
    modulus = np.hypot(e1, e2)
    columns = np.broadcast_arrays(
        *(p["center_x"], p["center_y"], e1, e2),
        *(0.5 / n, (np.log2(b / np.log(2)) - np.log2(radius) / n), log_peak / np.log(2)),
        gammainc(2 * n, b * (pixel_scale / np.sqrt(np.pi) / radius) ** (1 / n)),
        radius * np.sqrt((1 - modulus) / (1 + modulus)),
    )
    return np.column_stack(columns).astype(np.float32)


@repeatable
def brightness(light: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One row's brightness at the source-plane positions `x` and `y`, (N,) float32 arcsec."""
    center_x, center_y = light[CENTER_X], light[CENTER_Y]
    xx, xy, yy = ellipse_axes(np.float64(light[2]), np.float64(light[3]))
    slope, log_steepness, log_peak = light[4], light[5], light[6]
    values = np.empty_like(x)
    for i in range(len(x)):
        dx, dy = x[i] - center_x, y[i] - center_y
        major, minor = xx * dx + xy * dy, xy * dx + yy * dy
        radius_squared = max(major * major + minor * minor, np.float32(CORE_RADIUS**2))
        values[i] = min(log_steepness + slope * log2(radius_squared), np.float32(LOG2_CEILING))
    # Short loops let the processor overlap more of their long chains of operations.
    for i in range(len(x)):
        values[i] = log_peak - exp2(values[i])
    for i in range(len(x)):
        values[i] = exp2(values[i])
    return values
