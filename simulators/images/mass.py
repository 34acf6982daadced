"""Deflection by SIS, SIE, EPL, shear and convergence, in lenstronomy's conventions.

A lens is a table, (deflectors, 8), of the power laws that `trace_power_law` takes, and a sheet:
the matrix (xx, xy, yy) and the shift (x, y) of all its shears and convergences together.
"""

from collections.abc import Sequence

import numpy as np

from .kernels import repeatable, trace_power_law
from .scene import Columns

POWER_LAW = {
    **dict.fromkeys(("theta_E", "e1", "e2", "center_x", "center_y", "gamma1", "gamma2"), 0.0),
    "gamma": 2.0,
}
RAYS_AT_ONCE = 2048  # so that the series' passes over them stay in the first cache


def lens_tables(profiles: Sequence[Columns], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's power laws, (rows, deflectors, 8), and sheet, (rows, 5)."""
    laws = [p for p in profiles if "theta_E" in p]
    power_laws, sheets = np.empty((rows, len(laws), len(POWER_LAW))), np.zeros((rows, 5))
    for index, p in enumerate(laws):
        for column, (name, default) in enumerate(POWER_LAW.items()):
            power_laws[:, index, column] = p.get(name, default)
    for p in (p for p in profiles if "theta_E" not in p):
        kappa, gamma1, gamma2 = (p.get(name, 0.0) for name in ("kappa", "gamma1", "gamma2"))
        xx, xy, yy = kappa + gamma1, gamma2, kappa - gamma1
        shift = xx * p["ra_0"] + xy * p["dec_0"], xy * p["ra_0"] + yy * p["dec_0"]
        sheets += np.column_stack(np.broadcast_arrays(xx, xy, yy, *shift))
    return power_laws, sheets.astype(np.float32)


@repeatable
def trace(
    power_laws: np.ndarray, sheet: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the rays at `x` and `y`, (N,) float32 arcsec, meet one lens's source plane."""
    if not len(power_laws) and not sheet.any():
        return x, y
    beta_x, beta_y = np.empty_like(x), np.empty_like(y)
    xx, xy, yy, shift_x, shift_y = sheet[0], sheet[1], sheet[2], sheet[3], sheet[4]
    for i in range(len(x)):
        beta_x[i] = x[i] - xx * x[i] - xy * y[i] + shift_x
        beta_y[i] = y[i] - xy * x[i] - yy * y[i] + shift_y
    own_x, own_y = np.empty(RAYS_AT_ONCE, np.float32), np.empty(RAYS_AT_ONCE, np.float32)
    for start in range(0, len(x), RAYS_AT_ONCE):
        part = slice(start, start + RAYS_AT_ONCE)
        for law in range(len(power_laws)):
            trace_power_law(x[part], y[part], power_laws[law], own_x, own_y)
            _add_difference(beta_x[part], own_x, x[part])
            _add_difference(beta_y[part], own_y, y[part])
    return beta_x, beta_y


@repeatable
def _add_difference(total: np.ndarray, plus: np.ndarray, minus: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += plus[i] - minus[i]
