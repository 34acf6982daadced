"""The coarse lensing of the built-in sky: its smoothed halos plus its unresolved matter.

Eq. 43 adds each nearby halo and takes away its mean over the halo aperture. So here each halo's
mass is spread evenly over that aperture, and a wider halo keeps its NFW profile outside it. Eq. 43
then puts back the structure that the smoothing removed, and no mass is counted twice.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import fft

from .background import HUBBLE_DISTANCE
from .lightcone import Halos
from .raytrace import (
    LENSING_COLUMNS,
    Lenses,
    mean_profile,
    nfw_lenses,
    profile_table,
    tabulated_profile,
)
from .structure import GRID, PATCH_SIDE, SHELLS, Structure, shell_edges

# Matter beyond this projected radius, in r200c, counts as unresolved. Within it lies about the mass
# that the splashback radius encloses.
HALO_EDGE = 1.2
_STEPS_PER_SHELL = 8


@numba.njit(cache=True, inline="always", error_model="numpy")
def efficiency(distance: Any, near: Any, far: Any) -> Any:
    """The weight of matter at `distance` on the path from `near` to `far`; numbers or arrays."""
    inside = np.maximum((distance - near) * (far - distance), np.float32(0))
    return inside / (distance * np.maximum(far - near, np.float32(1e-3)))


def _edge(lenses: Lenses, concentration: np.ndarray) -> np.ndarray:
    return np.minimum(HALO_EDGE * concentration * lenses.scale_radius, PATCH_SIDE / 2)


def _enclosed(lenses: Lenses, radius: np.ndarray) -> np.ndarray:
    """The mean convergence within `radius` at unit efficiency, times radius²."""
    return lenses.strength * radius**2 * mean_profile((radius / lenses.scale_radius) ** 2)


@dataclass(frozen=True)
class CoarseModel:
    """How the mean density divides between traced halos and the rest.

    `distance` (shells, steps) divides each shell. `halo_mean` and `unresolved`, of that shape, are
    the convergence at unit efficiency of the traced halos and of the other matter, averaged over
    all patches. The other matter's `bias` (shells,) makes all matter together unbiased.
    """

    structure: Structure
    aperture: float
    distance: np.ndarray
    halo_mean: np.ndarray
    unresolved: np.ndarray
    bias: np.ndarray

    @classmethod
    def tabulate(cls, structure: Structure, aperture: float) -> "CoarseModel":
        background, cosmology = structure.background, structure.background.cosmology
        edges = shell_edges(background)
        step = (edges[1] - edges[0]) / _STEPS_PER_SHELL
        distance = edges[:-1, None] + step * (np.arange(_STEPS_PER_SHELL) + 0.5)
        redshift = background.redshift(distance)
        matter = 1.5 * cosmology.omega_m * (cosmology.h / HUBBLE_DISTANCE) ** 2
        matter = matter * distance * (1 + redshift) * step
        volume_share = distance**2 / (distance**2).sum(axis=1, keepdims=True)
        halos = _halo_convergence(structure, redshift)
        halos *= volume_share[..., None]
        rest = matter - halos.sum(axis=2)
        clustered = matter - (halos * structure.bias[:, None, 1:]).sum(axis=2)
        bias = clustered.sum(axis=1) / rest.sum(axis=1)
        return cls(structure, aperture, distance, halos.sum(axis=2), rest, bias)

    def lensing(
        self,
        halos: Halos,
        fields: np.ndarray,
        places: np.ndarray,
        *,
        cells: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """(N, 7) in LENSING_COLUMNS at `places`, which lie in these `cells` of the grid.

        A place is a row of x, y, and the distances of its lens and its source.
        """
        coarse = self._smoothed_halos(halos, places)
        ends, pair = np.unique(places[:, 2:], axis=0, return_inverse=True)
        lens, source = np.ascontiguousarray(ends.T)[..., None, None]
        paths = [(0 * source, source), (0 * lens, lens), (lens, source * (lens > 0))]
        weights = np.array([efficiency(self.distance, near, far) for near, far in paths])
        # Each is (paths, N, shells).
        unresolved = (weights * self.unresolved).sum(axis=3)[:, pair]
        halo_mean = (weights * self.halo_mean).sum(axis=3)[:, pair]

        contrast = self.structure.density(fields, np.arange(SHELLS), self.bias) - 1
        coarse[:, :3] += (unresolved * contrast[:, *cells].T - halo_mean).sum(axis=2).T
        # Kaiser and Squires (1993). Matter beyond the patch shears all of it alike.
        k = (fft.fftfreq(GRID)[:, None] + 1j * fft.fftfreq(GRID)).astype(np.complex64)
        inner = fft.ifft2(fft.fft2(contrast) * np.sign(k) ** 2)[:, *cells].T
        spread = self.structure.amplitude[:, 0, 0] / (GRID * np.sqrt(2))
        outer = spread * (rng.standard_normal(SHELLS) + 1j * rng.standard_normal(SHELLS))
        s, d, ds = (unresolved * inner + (unresolved + halo_mean) * outer).sum(axis=2)
        coarse[:, 3:] += np.column_stack([s, d + s - ds]).view(float)
        return coarse

    def _smoothed_halos(self, halos: Halos, places: np.ndarray) -> np.ndarray:
        lenses = nfw_lenses(*halos, self.structure.background)
        edge = _edge(lenses, halos.concentration)
        mass = _enclosed(lenses, edge) * (edge <= self.aperture)
        coarse = np.zeros((len(places), len(LENSING_COLUMNS)))
        small = np.array([lenses.x, lenses.y, lenses.distance, mass], np.float32)
        _add_discs(small, places.astype(np.float32), self.aperture, coarse)
        large = np.flatnonzero(edge > self.aperture)
        wide = np.column_stack([column[large] for column in (*lenses, edge)])
        _add_wide_halos(wide, places, self.aperture, profile_table(), coarse)
        return coarse


def _halo_convergence(structure: Structure, redshift: np.ndarray) -> np.ndarray:
    """The mean convergence, at unit efficiency, of a shell's traced halos put at each `redshift`.

    Gaussian quadrature over mass and concentration gives (shells, steps, traced classes).
    """
    nodes, rarity_weight = np.polynomial.laguerre.laggauss(20)
    normal, normal_weight = np.polynomial.hermite_e.hermegauss(3)
    traced_classes = np.arange(1, structure.bias.shape[1])
    shell, mass_class, rarity = np.ix_(np.arange(SHELLS), traced_classes, nodes)
    mass = structure.mass(shell, mass_class, rarity)[:, None, :, :, None]
    redshift = redshift[:, :, None, None, None]
    concentration = structure.concentration(mass, redshift, normal)
    origin = np.zeros(1)
    lenses = nfw_lenses(origin, origin, redshift, mass, concentration, structure.background)
    one_halo = np.pi * _enclosed(lenses, _edge(lenses, concentration)) / PATCH_SIDE**2
    mean = one_halo @ (normal_weight / normal_weight.sum()) @ rarity_weight
    return mean * structure.abundance[:, None, 1:]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _add_discs(halos: np.ndarray, places: np.ndarray, aperture: float, coarse: np.ndarray) -> None:
    """Halos within the aperture are sheets, and those outside it point masses.

    `halos` has the rows x, y, distance and mass. Single precision lets this vectorise.
    """
    side, area, zero = np.float32(PATCH_SIDE), np.float32(aperture**2), np.float32(0)
    for k in range(len(places)):
        x, y, lens, source = places[k]
        kappa_s = kappa_d = kappa_ds = gamma1 = gamma2 = gamma1_ext = gamma2_ext = zero
        for halo in range(np.searchsorted(halos[2], source)):
            dx, dy = halos[0, halo] - x, halos[1, halo] - y
            dx -= side * np.rint(dx / side)
            dy -= side * np.rint(dy / side)
            squared, distance, mass = dx * dx + dy * dy, halos[2, halo], halos[3, halo]
            s, d = efficiency(distance, zero, source), efficiency(distance, zero, lens)
            ds = efficiency(distance, lens, source if lens > 0 else lens)
            inside = mass * np.float32(squared < area)
            kappa_s += inside * s
            kappa_d += inside * d
            kappa_ds += inside * ds
            tide = (inside - mass) / (max(squared, area) * max(squared, area))
            plus, cross = tide * (dx * dx - dy * dy), tide * (dx + dx) * dy
            gamma1 += plus * s
            gamma2 += cross * s
            gamma1_ext += plus * (d + s - ds)
            gamma2_ext += cross * (d + s - ds)
        coarse[k, :3] = kappa_s / area, kappa_d / area, kappa_ds / area
        coarse[k, 3:] = gamma1, gamma2, gamma1_ext, gamma2_ext


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _add_wide_halos(
    halos: np.ndarray, places: np.ndarray, aperture: float, table: np.ndarray, coarse: np.ndarray
) -> None:
    """Halos that reach past the aperture. A row is a lens, then its edge."""
    for k in range(len(places)):
        x, y, lens, source = places[k]
        for halo in range(len(halos)):
            dx, dy, distance = halos[halo, 0] - x, halos[halo, 1] - y, halos[halo, 2]
            dx -= PATCH_SIDE * np.rint(dx / PATCH_SIDE)
            dy -= PATCH_SIDE * np.rint(dy / PATCH_SIDE)
            s, d = efficiency(distance, 0.0, source), efficiency(distance, 0.0, lens)
            ds = efficiency(distance, lens, source if lens > 0 else lens)
            squared, edge_squared = dx * dx + dy * dy, halos[halo, 5] ** 2
            reach = min(max(squared, aperture**2), edge_squared)
            u_squared, strength = reach / halos[halo, 3] ** 2, halos[halo, 4]
            kappa = mean = strength * tabulated_profile(table, u_squared)
            if squared >= aperture**2:
                # The local convergence is d(θ² mean) / dθ².
                slope = strength * tabulated_profile(table, 1.005 * u_squared) * 1.005 - mean
                kappa = slope / 0.005 if squared < edge_squared else 0.0
                tide = (kappa - mean * reach / squared) / squared
                plus, cross = tide * (dx * dx - dy * dy), tide * 2 * dx * dy
                coarse[k, 3] += plus * s
                coarse[k, 4] += cross * s
                coarse[k, 5] += plus * (d + s - ds)
                coarse[k, 6] += cross * (d + s - ds)
            coarse[k, 0] += kappa * s
            coarse[k, 1] += kappa * d
            coarse[k, 2] += kappa * ds
