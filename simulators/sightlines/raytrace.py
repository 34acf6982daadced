"""Multi-plane ray tracing through NFW halos (Park et al. Section 6).

Angles are in arcsec, and distances in comoving Mpc. The universe is flat, so a ray is a straight
line in comoving space that each halo bends by its own, source-independent angle (Eq. 36).
"""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike

from .background import ARCSEC, Background

RESOLUTION = 1.0  # side of the square of four rays, in arcsec
LENSING_COLUMNS = ("kappa_s", "kappa_d", "kappa_ds", "gamma1", "gamma2", "gamma1_ext", "gamma2_ext")
"""The shear is that to the source. `_ext` is what a lens model measures: γ_d + γ_s - γ_ds."""

_FOUR_G_OVER_C2 = 1.9141662e-19  # Mpc per solar mass

# The profile is tabulated against the leading bits of the float (r / r_s)², a free logarithm.
_DROPPED_BITS = 42
_TABLE_RANGE = (2.0**-30, 2.0**30)
_FIRST_ENTRY, _LAST_ENTRY = (
    int(bits) >> _DROPPED_BITS for bits in np.array(_TABLE_RANGE).view("i8")
)


class Lenses(NamedTuple):
    """NFW halos in order of distance.

    A halo bends a ray that passes at an angle θ by `strength * θ * mean_profile((θ / r_s)²)`.
    """

    x: np.ndarray
    y: np.ndarray
    distance: np.ndarray
    scale_radius: np.ndarray
    strength: np.ndarray


def nfw_lenses(
    x: np.ndarray,
    y: np.ndarray,
    redshift: np.ndarray,
    mass: np.ndarray,
    concentration: np.ndarray,
    background: Background,
) -> Lenses:
    """Halos of M200c `mass`, sorted by redshift, as lenses (Eq. 47 to 50)."""
    distance = background.distance(redshift)
    scale_radius = background.halo_radius(mass, redshift) / (concentration * distance * ARCSEC)
    scale_mass = mass / (np.log1p(concentration) - concentration / (1 + concentration))
    strength = _FOUR_G_OVER_C2 * scale_mass * (1 + redshift) / distance
    return Lenses(x, y, distance, scale_radius, strength / (scale_radius * ARCSEC) ** 2)


def mean_profile(u_squared: np.ndarray) -> np.ndarray:
    """The mean convergence of a unit-strength NFW halo inside u = θ / r_s (Bartelmann 1996)."""
    u = np.sqrt(u_squared)
    root = np.maximum(np.sqrt(np.abs(u_squared - 1)), 1e-100)
    angle = np.where(u < 1, np.arcsinh(root / u), np.arctan(root))
    return (np.log(u / 2) + angle / root) / u_squared


@cache
def profile_table() -> np.ndarray:
    bits = np.arange(_FIRST_ENTRY, _LAST_ENTRY + 2, dtype=np.int64) << _DROPPED_BITS
    return mean_profile(bits.view(np.float64))


@numba.njit(cache=True, fastmath=True)
def tabulated_profile(table: np.ndarray, u_squared: float) -> float:
    """`mean_profile`, interpolated to better than 1e-6."""
    bits = np.float64(min(max(u_squared, _TABLE_RANGE[0]), _TABLE_RANGE[1])).view(np.int64)
    entry = np.uint64((bits >> _DROPPED_BITS) - _FIRST_ENTRY)
    fraction = (bits & (2**_DROPPED_BITS - 1)) * 2.0**-_DROPPED_BITS
    return table[entry] + fraction * (table[entry + np.uint64(1)] - table[entry])


def trace(
    lenses: Lenses,
    x: np.ndarray,
    y: np.ndarray,
    *,
    aperture: float,
    source_distance: ArrayLike,
    lens_distance: ArrayLike = 0.0,
    without: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Trace the halos within `aperture` of each position; two (N, 7) arrays of LENSING_COLUMNS.

    The first is κ_render of Eq. 43. The second is its mean over random placements of those halos
    (Eq. 42), found without drawing any: each halo becomes a sheet of its mean density within the
    aperture, and the sheets are traced plane by plane. The distances are one for all positions, or
    one each. Without a `lens_distance`, `kappa_d` and `kappa_ds` are zero.

    `without` (N, M) lists lenses, padded with -1, that bend no ray at that position. Their sheets
    stay, to cancel their part of the coarse convergence.
    """
    rendered, mean = np.zeros((2, len(x), len(LENSING_COLUMNS)))
    places = np.column_stack(np.broadcast_arrays(x, y, lens_distance, source_distance))
    left_out = np.empty((len(x), 0)) if without is None else without
    left_out = np.ascontiguousarray(left_out, np.int64)
    if left_out.ndim != 2 or len(left_out) != len(x):
        raise ValueError(f"without: needs a row of halos for each of the {len(x)} sites.")
    _trace(tuple(lenses), places, left_out, float(aperture), profile_table(), rendered, mean)
    return rendered, mean


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _trace(
    lenses: tuple,
    places: np.ndarray,
    without: np.ndarray,
    aperture: float,
    table: np.ndarray,
    rendered: np.ndarray,
    mean: np.ndarray,
) -> None:
    halo_x, halo_y, distance, scale_radius, strength = lenses
    cone = np.empty((len(halo_x), 6))
    beam, lens_beam = np.empty((5, 4)), np.empty((5, 4))
    for k in range(len(places)):
        x, y, lens, source = places[k]
        count = in_front = 0
        for halo in range(np.searchsorted(distance, source)):
            dx, dy = halo_x[halo] - x, halo_y[halo] - y
            if dx * dx + dy * dy < aperture * aperture:
                inverse_area = 1 / scale_radius[halo] ** 2
                sheet = strength[halo] * tabulated_profile(table, aperture**2 * inverse_area)
                cone[count, 0], cone[count, 1], cone[count, 2] = dx, dy, distance[halo]
                cone[count, 3], cone[count, 4], cone[count, 5] = inverse_area, strength[halo], sheet
                for slot in range(without.shape[1]):
                    if without[k, slot] == halo:
                        cone[count, 4] = 0.0
                count += 1
                in_front += distance[halo] < lens
        _launch(beam, 0.0, 0.0, 0.0, 0.0, RESOLUTION)
        if lens > 0:
            _advance(beam, cone[:in_front], 0.0, lens, table)
            rendered[k, 1], front1, front2, mean[k, 1] = _distortion(beam, RESOLUTION * lens)
            # An observer at the lens looks along the beam, at the same patch of the source plane.
            opening = RESOLUTION * source / (source - lens)
            _launch(
                lens_beam, _mean(beam, 0), _mean(beam, 1), _mean(beam, 2), _mean(beam, 3), opening
            )
            _advance(lens_beam, cone[in_front:count], lens, source, table)
            rendered[k, 2], back1, back2, mean[k, 2] = _distortion(lens_beam, RESOLUTION * source)
            rendered[k, 5], rendered[k, 6] = front1 - back1, front2 - back2
        _advance(beam, cone[in_front:count], lens, source, table)
        kappa, gamma1, gamma2, mean[k, 0] = _distortion(beam, RESOLUTION * source)
        rendered[k, 0], rendered[k, 3], rendered[k, 4] = kappa, gamma1, gamma2
        rendered[k, 5] += gamma1
        rendered[k, 6] += gamma2


# A beam has a row (x, y, dx, dy) for each corner of the square: its comoving position and its
# direction. A fifth row holds the width of a beam that meets only the sheets, and its opening.


@numba.njit(cache=True)
def _launch(beam: np.ndarray, x: float, y: float, dx: float, dy: float, opening: float) -> None:
    for ray in range(4):
        beam[ray, 0], beam[ray, 1] = x, y
        beam[ray, 2] = dx + opening * (ray // 2 - 0.5)
        beam[ray, 3] = dy + opening * (ray % 2 - 0.5)
    beam[4, 0], beam[4, 2] = 0.0, opening


@numba.njit(cache=True)
def _mean(beam: np.ndarray, column: int) -> float:
    return (beam[0, column] + beam[1, column] + beam[2, column] + beam[3, column]) / 4


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _advance(
    beam: np.ndarray, cone: np.ndarray, start: float, stop: float, table: np.ndarray
) -> None:
    for halo in range(len(cone)):
        step, start = cone[halo, 2] - start, cone[halo, 2]
        to_angle = 1 / start
        for ray in range(4):
            beam[ray, 0] += step * beam[ray, 2]
            beam[ray, 1] += step * beam[ray, 3]
            dx = beam[ray, 0] * to_angle - cone[halo, 0]
            dy = beam[ray, 1] * to_angle - cone[halo, 1]
            pull = cone[halo, 4] * tabulated_profile(table, (dx * dx + dy * dy) * cone[halo, 3])
            beam[ray, 2] -= pull * dx
            beam[ray, 3] -= pull * dy
        beam[4, 0] += step * beam[4, 2]
        beam[4, 2] -= cone[halo, 5] * beam[4, 0] * to_angle
    for ray in range(4):
        beam[ray, 0] += (stop - start) * beam[ray, 2]
        beam[ray, 1] += (stop - start) * beam[ray, 3]
    beam[4, 0] += (stop - start) * beam[4, 2]


@numba.njit(cache=True, error_model="numpy")
def _distortion(beam: np.ndarray, unlensed_width: float) -> tuple[float, float, float, float]:
    """κ, γ1 and γ2 from the distortion matrix of the square (Eq. 38), and κ of the sheets."""
    scale = 0.5 / unlensed_width
    xx = (beam[2, 0] + beam[3, 0] - beam[0, 0] - beam[1, 0]) * scale
    yx = (beam[2, 1] + beam[3, 1] - beam[0, 1] - beam[1, 1]) * scale
    xy = (beam[1, 0] + beam[3, 0] - beam[0, 0] - beam[2, 0]) * scale
    yy = (beam[1, 1] + beam[3, 1] - beam[0, 1] - beam[2, 1]) * scale
    return 1 - (xx + yy) / 2, (yy - xx) / 2, -(xy + yx) / 2, 1 - beam[4, 0] / unlensed_width
