"""The coarse lensing of the built-in sky: its smoothed halos plus its unresolved matter.

Eq. 43 adds each nearby halo and takes away its mean over the halo aperture. So here each halo's
mass is spread evenly over that aperture, and a wider halo keeps its NFW profile outside it. Eq. 43
then puts back the structure that the smoothing removed, and no mass is counted twice.
"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import fft

from .background import HUBBLE_DISTANCE, Background
from .lightcone import Halos
from .raytrace import Lenses, mean_profile, nfw_lenses, profile_table, tabulated_profile
from .settings import SightlineSettings
from .structure import GRID, PATCH_SIDE, SHELLS, Structure, shell_edges

# Matter beyond this projected radius, in r200c, counts as unresolved. Within it lies about the mass
# that the splashback radius encloses.
HALO_EDGE = 1.2
_STEPS_PER_SHELL = 8


def efficiency(
    distance: np.ndarray, settings: SightlineSettings, background: Background
) -> np.ndarray:
    """The weight of matter at these distances in kappa_s, kappa_d and kappa_ds: (3, ...)."""
    lens, source = background.distance([settings.lens_redshift or 0.0, settings.source_redshift])
    weights = np.zeros((3, *distance.shape))
    paths = [(0.0, source), (0.0, lens), (lens, source)] if lens else [(0.0, source)]
    for weight, (near, far) in zip(weights, paths, strict=False):
        weight[...] = np.maximum((distance - near) * (far - distance), 0) / (
            distance * (far - near)
        )
    return weights


def _edge(lenses: Lenses, concentration: np.ndarray) -> np.ndarray:
    return np.minimum(HALO_EDGE * concentration * lenses.scale_radius, PATCH_SIDE / 2)


def _enclosed(lenses: Lenses, radius: np.ndarray) -> np.ndarray:
    """The mean convergence within `radius` at unit efficiency, times radius²."""
    return lenses.strength * radius**2 * mean_profile((radius / lenses.scale_radius) ** 2)


@dataclass(frozen=True)
class CoarseModel:
    """How the mean density divides between traced halos and the rest.

    `halo_mean` (3,) is the halos' convergence averaged over all patches. `unresolved` (3, shells)
    is that of the other matter, whose `bias` (shells,) makes all matter together unbiased.
    `outside_shear` is the spread of each shear component due to modes longer than a patch.
    """

    settings: SightlineSettings
    structure: Structure
    halo_mean: np.ndarray
    unresolved: np.ndarray
    bias: np.ndarray
    outside_shear: float

    @classmethod
    def tabulate(cls, settings: SightlineSettings, structure: Structure) -> "CoarseModel":
        background, cosmology = structure.background, settings.cosmology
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
        weights = efficiency(distance, settings, background)
        long_modes = (weights[0] * matter).sum(axis=1) * structure.amplitude[:, 0, 0] / GRID
        return cls(
            settings,
            structure,
            halo_mean=(weights * halos.sum(axis=2)).sum(axis=(1, 2)),
            unresolved=(weights * rest).sum(axis=2),
            bias=clustered.sum(axis=1) / rest.sum(axis=1),
            outside_shear=float(np.linalg.norm(long_modes) / np.sqrt(2)),
        )

    def lensing(
        self,
        halos: Halos,
        fields: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        *,
        cells: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """(N, 5) in LENSING_COLUMNS at these positions, which lie in these `cells` of the grid."""
        coarse = self._smoothed_halos(halos, x, y)
        contrast = self.structure.density(fields, np.arange(SHELLS), self.bias) - 1
        maps = np.einsum("ks,sxy->kxy", self.unresolved, contrast)
        coarse[:, :3] += maps[:, cells[0], cells[1]].T - self.halo_mean
        # Kaiser and Squires (1993). Matter beyond the patch shears all of it alike.
        k = fft.fftfreq(GRID)[:, None] + 1j * fft.fftfreq(GRID)
        shear = fft.ifft2(fft.fft2(maps[0]) * np.sign(k) ** 2)[cells]
        coarse[:, 3:] += np.column_stack([shear.real, shear.imag])
        coarse[:, 3:] += rng.normal(0, self.outside_shear, 2)
        return coarse

    def _smoothed_halos(self, halos: Halos, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        aperture, background = self.settings.halo_aperture, self.structure.background
        lenses = nfw_lenses(*halos, background)
        weights = efficiency(lenses.distance, self.settings, background)
        edge = _edge(lenses, halos.concentration)
        masses = weights * _enclosed(lenses, edge)
        coarse = np.zeros((len(x), 5))
        small = np.array([lenses.x, lenses.y, *(masses * (edge <= aperture))], np.float32)
        _add_discs(small, x, y, aperture, coarse)
        large = np.flatnonzero(edge > aperture)
        wide = np.column_stack([column[large] for column in (*lenses, edge, *weights)])
        _add_wide_halos(wide, x, y, aperture, profile_table(), coarse)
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
    concentration = structure.background.concentration(mass, redshift, normal)
    origin = np.zeros(1)
    lenses = nfw_lenses(origin, origin, redshift, mass, concentration, structure.background)
    one_halo = np.pi * _enclosed(lenses, _edge(lenses, concentration)) / PATCH_SIDE**2
    mean = one_halo @ (normal_weight / normal_weight.sum()) @ rarity_weight
    return mean * structure.abundance[:, None, 1:]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _add_discs(
    halos: np.ndarray, x: np.ndarray, y: np.ndarray, aperture: float, coarse: np.ndarray
) -> None:
    """Halos within the aperture are sheets, and those outside it point masses.

    `halos` has the rows x, y and the three weighted masses. Single precision lets this vectorise.
    """
    side, area, zero = np.float32(PATCH_SIDE), np.float32(aperture**2), np.float32(0)
    for k in range(len(x)):
        kappa_s = kappa_d = kappa_ds = gamma1 = gamma2 = zero
        for halo in range(halos.shape[1]):
            dx, dy = halos[0, halo] - np.float32(x[k]), halos[1, halo] - np.float32(y[k])
            dx -= side * np.rint(dx / side)
            dy -= side * np.rint(dy / side)
            squared = dx * dx + dy * dy
            inside = np.float32(squared < area)
            kappa_s += inside * halos[2, halo]
            kappa_d += inside * halos[3, halo]
            kappa_ds += inside * halos[4, halo]
            tide = (inside - np.float32(1)) * halos[2, halo] / max(squared, area) ** 2
            gamma1 += tide * (dx * dx - dy * dy)
            gamma2 += tide * dx * dy
        coarse[k, 0], coarse[k, 1], coarse[k, 2] = kappa_s / area, kappa_d / area, kappa_ds / area
        coarse[k, 3], coarse[k, 4] = gamma1, 2 * gamma2


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _add_wide_halos(
    halos: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    aperture: float,
    table: np.ndarray,
    coarse: np.ndarray,
) -> None:
    """Halos that reach past the aperture. A row is a lens, then its edge and three efficiencies."""
    for k in range(len(x)):
        for halo in range(len(halos)):
            dx, dy = halos[halo, 0] - x[k], halos[halo, 1] - y[k]
            dx -= PATCH_SIDE * np.rint(dx / PATCH_SIDE)
            dy -= PATCH_SIDE * np.rint(dy / PATCH_SIDE)
            squared, edge_squared = dx * dx + dy * dy, halos[halo, 5] ** 2
            reach = min(max(squared, aperture**2), edge_squared)
            u_squared, strength = reach / halos[halo, 3] ** 2, halos[halo, 4]
            kappa = mean = strength * tabulated_profile(table, u_squared)
            if squared >= aperture**2:
                # The local convergence is d(θ² mean) / dθ².
                slope = strength * tabulated_profile(table, 1.005 * u_squared) * 1.005 - mean
                kappa = slope / 0.005 if squared < edge_squared else 0.0
                tide = halos[halo, 6] * (kappa - mean * reach / squared) / squared
                coarse[k, 3] += tide * (dx * dx - dy * dy)
                coarse[k, 4] += tide * 2 * dx * dy
            for path in range(3):
                coarse[k, path] += halos[halo, 6 + path] * kappa
