"""The matter of the built-in sky: lognormal shells, and the halos that they host.

A patch is a periodic square. Each shell has its own Gaussian field g, such that exp(g) has the
projected linear power. The field's mean varies as that of so small a piece of a real sky does.
A tracer of bias b has the density exp(b g), scaled to a mean of one over all patches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from scipy import fft
from scipy.integrate import cumulative_trapezoid

from .background import ARCSEC, Background, colossus_cosmology
from .lightcone import Halos
from .settings import Matter

PATCH_SIDE = 1080.0  # arcsec
GRID = 36
CELL = PATCH_SIDE / GRID
SHELLS = 40
NEAREST_DISTANCE = 40.0  # Mpc
LIGHTEST_HALO = 9.0  # log10 M200c

# Halos share one bias within each of these classes of log10 M200c.
CLASS_EDGES = (11.7, 12.4, 13.0, 13.5, 14.0, 15.7)
# Masses are tabulated against -ln(the share of their class that is heavier), to resolve the tail.
_RARITY = np.linspace(0.0, 16.0, 257)


def shell_edges(background: Background) -> np.ndarray:
    return np.linspace(NEAREST_DISTANCE, background.distances[-1], SHELLS + 1)


@dataclass(frozen=True)
class Structure:
    """The statistics of each shell, and of each class of halo mass in it.

    `amplitude` (shells, GRID, GRID // 2 + 1) filters white noise into g, of `variance` (shells,).
    `abundance` (halos per patch) and `bias` are (shells, classes), and `log_masses` adds an axis of
    rarity. Class 0 holds the halos below the mass cut.
    """

    background: Background
    matter: Matter
    amplitude: np.ndarray
    variance: np.ndarray
    abundance: np.ndarray
    bias: np.ndarray
    log_masses: np.ndarray

    def draw_fields(self, rng: np.random.Generator) -> np.ndarray:
        """g, as (shells, GRID, GRID) with x along the first grid axis."""
        noise = rng.standard_normal((SHELLS, GRID, GRID), dtype=np.float32)
        return fft.irfft2(fft.rfft2(noise) * self.amplitude, s=(GRID, GRID))

    def density(self, fields: np.ndarray, shell: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """1 + δ of tracers with these biases in these shells: (tracers, GRID, GRID)."""
        offset = (bias**2 * self.variance[shell] / 2).astype(np.float32)[:, None, None]
        return np.exp(bias.astype(np.float32)[:, None, None] * fields[shell] - offset)

    def mass(self, shell: np.ndarray, mass_class: np.ndarray, rarity: np.ndarray) -> np.ndarray:
        """M200c of halos; `rarity` follows the unit exponential distribution."""
        steps = np.minimum(rarity / _RARITY[1], len(_RARITY) - 1.001)
        step = steps.astype(np.intp)
        entry = (shell * self.log_masses.shape[1] + mass_class) * len(_RARITY) + step
        low, high = self.log_masses.take(entry), self.log_masses.take(entry + 1)
        return np.exp(np.log(10) * (low + (steps - step) * (high - low)))

    def concentration(
        self, mass: np.ndarray, redshift: np.ndarray, normal: np.ndarray
    ) -> np.ndarray:
        """c200c after feedback, scattered with these standard normals."""
        gravity_only = self.background.concentration(mass, redshift, normal)
        return gravity_only * retained_share(mass, self.matter.puffing)

    def draw_halos(
        self,
        fields: np.ndarray,
        groups: np.ndarray,
        rng: np.random.Generator,
        *,
        wanted: np.ndarray | bool = True,
    ) -> Halos:
        """Poisson-sample the `groups`, a (shells, classes) mask, in their `wanted` cells."""
        shell, mass_class = np.nonzero(groups)
        expected = self.density(fields, shell, self.bias[groups]) * wanted
        expected *= (self.abundance[groups] / GRID**2)[:, None, None]
        total = expected.sum(dtype=np.float64)
        count = rng.poisson(total)
        arrivals = np.sort(rng.uniform(0, total, count))
        cell = _cells_of_arrivals(expected.ravel(), arrivals)

        cubes = shell_edges(self.background) ** 3
        volume = np.interp(shell[cell // GRID**2] + rng.random(count), np.arange(SHELLS + 1), cubes)
        order = np.argsort(volume)
        cell, redshift = cell[order], self.background.redshift(np.cbrt(volume[order]))
        group, column = cell // GRID**2, cell // GRID
        mass = self.mass(shell[group], mass_class[group], rng.standard_exponential(count))
        return Halos(
            (column - group * GRID + rng.random(count)) * CELL,
            (cell - column * GRID + rng.random(count)) * CELL,
            redshift,
            mass,
            self.concentration(mass, redshift, rng.standard_normal(count)),
        )


@numba.njit(cache=True)
def _cells_of_arrivals(expected: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """`searchsorted(cumsum(expected), arrivals)` for sorted arrivals, in one pass."""
    cells = np.empty(len(arrivals), np.int64)
    cell, passed = 0, np.float64(expected[0])
    for k in range(len(arrivals)):
        while passed < arrivals[k] and cell < len(expected) - 1:
            cell += 1
            passed += expected[cell]
        cells[k] = cell
    return cells


def retained_share(mass: np.ndarray, loss: float) -> np.ndarray:
    """What feedback leaves to a halo if it takes `loss` from a group: clusters lose little."""
    return 1 - loss / (1 + mass / 3e14)


def mass_function(cosmology: Any, redshift: float, matter: Matter) -> tuple[np.ndarray, ...]:
    """log10 M200c after feedback, halos per dex per Mpc³, and their bias.

    These are Tinker et al. (2008, 2010), for the `cosmology` that `colossus_cosmology` yields.
    """
    from colossus.lss import bias, mass_function

    gravity_only = np.linspace(LIGHTEST_HALO - 0.1, CLASS_EDGES[-1] + 0.4, 200)
    log_mass = gravity_only + np.log10(retained_share(10**gravity_only, matter.feedback))
    masses, stretch = 10**gravity_only * cosmology.h, np.gradient(gravity_only, log_mass)
    density = mass_function.massFunction(
        masses, redshift, mdef="200c", model="tinker08", q_out="dndlnM"
    )
    per_dex = np.maximum(density * cosmology.h**3 * np.log(10) * stretch, 1e-200)
    excess = matter.assembly_bias * min(redshift, 1.0) / (1 + 10**log_mass / 3e12)
    by_mass = bias.haloBias(masses, redshift, mdef="200c", model="tinker10")
    return log_mass, per_dex, by_mass * (1 + excess)


def linear_power(cosmology: Any, k: np.ndarray, redshift: float) -> np.ndarray:
    """In Mpc³, at k in 1/Mpc."""
    h = cosmology.h
    return cosmology.matterPowerSpectrum(k / h, redshift, model="eisenstein98") / h**3


def tabulate_structure(
    background: Background, matter: Matter, lightest: np.ndarray, mass_cut: float
) -> Structure:
    """The fields and halos of every shell, down to its `lightest` log10 mass."""
    edges = shell_edges(background)
    middles, thickness = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    volumes = np.diff(edges**3) / 3 * (PATCH_SIDE * ARCSEC) ** 2
    cut = np.log10(mass_cut)
    class_edges = [cut, *(edge for edge in CLASS_EDGES if edge > cut + 0.1)]
    amplitudes, classes = [], []
    with colossus_cosmology(background.cosmology) as cosmology:
        for shell, z in enumerate(background.redshift(middles)):
            power = partial(linear_power, cosmology, redshift=z)
            amplitudes.append(_amplitude(power, middles[shell], thickness))
            log_mass, per_dex, bias = mass_function(cosmology, z, matter)
            bounds = pairwise([min(lightest[shell], cut - 0.01), *class_edges])
            classes.append(
                [_mass_class(log_mass, per_dex * volumes[shell], bias, *pair) for pair in bounds]
            )
    amplitude = np.array(amplitudes, np.float32)
    variance = fft.irfft2(amplitude.astype(float) ** 2, s=(GRID, GRID))[:, 0, 0]
    table = np.array(classes)
    abundance, bias = table[..., 0], table[..., 1]
    log_masses = np.ascontiguousarray(table[..., 2:])
    return Structure(background, matter, amplitude, variance, abundance, bias, log_masses)


def _mass_class(
    log_mass: np.ndarray, per_dex: np.ndarray, bias: np.ndarray, low: float, high: float
) -> np.ndarray:
    """The number of halos between two log masses, their mean bias, then their mass by rarity."""
    fine = np.linspace(high, low, 400)
    weight = np.exp(np.interp(fine, log_mass, np.log(per_dex)))
    heavier = cumulative_trapezoid(weight, -fine, initial=0.0)
    mean_bias = np.average(np.interp(fine, log_mass, bias), weights=weight)
    return np.r_[heavier[-1], mean_bias, np.interp(np.exp(-_RARITY), heavier / heavier[-1], fine)]


def _amplitude(
    spectrum: Callable[[np.ndarray], np.ndarray], distance: float, thickness: float
) -> np.ndarray:
    """The filter that gives one shell's g, in the Limber approximation."""
    side = PATCH_SIDE * ARCSEC * distance
    k = 2 * np.pi * np.hypot(fft.fftfreq(GRID)[:, None], fft.rfftfreq(GRID)) * GRID / side
    # All modes longer than the patch go to its mean: those in a disc of one Fourier cell's area.
    k[0, 0] = 2 * np.sqrt(np.pi) / side
    power = spectrum(k.ravel()).reshape(k.shape)
    long_modes = np.geomspace(1e-4, k[0, 0], 200)
    power[0, 0] = np.trapezoid(spectrum(long_modes) * long_modes, long_modes)
    power[0, 0] *= side**2 / (2 * np.pi)
    correlation = fft.irfft2(power, s=(GRID, GRID)) * (GRID / side) ** 2 / thickness
    return np.sqrt(np.maximum(fft.rfft2(np.log1p(correlation)).real, 0.0))
