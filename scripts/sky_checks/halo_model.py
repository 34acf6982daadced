"""The built-in sky's expected counts and two-point statistics, as sums over its own ingredients.

It is free of noise and takes milliseconds, so it can be fitted, and it reaches angles wider than a
patch. Arrays have the axes redshift, halo mass and multipole, in that order.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special
from scipy.ndimage import map_coordinates

from sbilens.simulators.sightlines import galaxies, structure
from sbilens.simulators.sightlines.background import (
    ARCSEC,
    CRITICAL_DENSITY,
    HUBBLE_DISTANCE,
    colossus_cosmology,
    tabulate_background,
)
from sbilens.simulators.sightlines.coarse import HALO_EDGE
from sbilens.simulators.sightlines.colours import draw_magnitudes
from sbilens.simulators.sightlines.raytrace import mean_profile
from sbilens.simulators.sightlines.settings import BANDS, Matter, SightlineSettings, SkyCosmology

Z_EDGES = np.geomspace(0.06, 4.05, 57) - 0.05
Z = (Z_EDGES[1:] + Z_EDGES[:-1]) / 2
ELL = np.geomspace(0.1, 1e7, 160)
ANGLE = 1 / ELL[::-1]  # radians

_DEX = 0.1
_LOG_MASS = np.arange(9.0, 15.65, _DEX) + _DEX / 2
STARS = np.arange(5.0, 13.0, _DEX) + _DEX / 2  # log10 stellar mass
_TRACED = _LOG_MASS > 11
_CLASSES = np.eye(7)[np.digitize(_LOG_MASS, (11, *structure.CLASS_EDGES[:-1]))]
_LN_Q = np.linspace(-8, 12, 400)  # the wavenumber times r200c
_LN_C = np.linspace(0.0, 3.0, 16)


def to_angles(power: np.ndarray, order: int = 0) -> np.ndarray:
    """The Hankel transform ∫ ℓ C(ℓ) J(ℓθ) dℓ / 2π, from ELL to ANGLE."""
    return fft.fht(ELL * power, np.log(ELL[1] / ELL[0]), order) / (2 * np.pi * ANGLE)


def _to_multipoles(correlation: np.ndarray) -> np.ndarray:
    return 2 * np.pi * fft.ifht(ANGLE * correlation, np.log(ELL[1] / ELL[0]), 0) / ELL


@cache
def _halo_transforms() -> np.ndarray:
    """The transform of a halo's projected mass inside its edge, over M200c: (_LN_C, _LN_Q)."""
    x, c, q = np.geomspace(1e-4, HALO_EDGE, 80), np.exp(_LN_C)[:, None], np.exp(_LN_Q)[:, None]
    enclosed = (c * x) ** 2 * mean_profile((c * x) ** 2) / (np.log1p(c) - c / (1 + c))
    rings = np.diff(2 * x * special.j1(q * x) / q, prepend=0) / np.diff(x**2, prepend=0)
    return np.diff(enclosed, prepend=0) @ rings.T


class Tracer(NamedTuple):
    """What each halo adds to a field's contrast: at its centre, and spread around it.

    `centre` is (Z, masses) and `spread` (Z, masses, ELL), in Mpc³. `smooth` (Z,) is the share of
    the field that lies in no halo.
    """

    centre: np.ndarray
    spread: np.ndarray
    smooth: np.ndarray


class MatterModel:
    """Halos and the lognormal field that they trace."""

    def __init__(self, cosmology: SkyCosmology, matter: Matter) -> None:
        self.background = background = tabulate_background(cosmology)
        self.distance, edges = background.distance(Z), background.distance(Z_EDGES)
        self.thickness, self.volume = np.diff(edges), np.diff(edges**3) / 3
        self.density = CRITICAL_DENSITY * cosmology.h**2 * cosmology.omega_m
        halos, bias, power = [], [], []
        with colossus_cosmology(cosmology) as tables:
            for z, distance in zip(Z, self.distance, strict=True):
                log_mass, per_dex, biases = structure.mass_function(tables, z, matter)
                halos.append(_DEX * np.exp(np.interp(_LOG_MASS, log_mass, np.log(per_dex))))
                bias.append(np.interp(_LOG_MASS, log_mass, biases))
                power.append(structure.linear_power(tables, ELL / distance, z))
        self.halos = np.array(halos)
        class_bias = (self.halos * bias) @ _CLASSES / (self.halos @ _CLASSES)

        mass, z = 10**_LOG_MASS, Z[:, None]
        radius = background.halo_radius(mass, z) / self.distance[:, None]
        self.ln_q = np.log(radius[..., None] * ELL)
        mean_c = background.concentration(mass, z, 0.16)  # 0.16σ is the lognormal's mean
        ln_c = (
            np.log(mean_c * structure.retained_share(mass, matter.puffing))[..., None]
            + 0 * self.ln_q
        )
        index = [(v - at[0]) / (at[1] - at[0]) for v, at in ((ln_c, _LN_C), (self.ln_q, _LN_Q))]
        spread = map_coordinates(_halo_transforms(), index, order=1, mode="nearest")
        spread *= (_TRACED * mass / self.density)[:, None]
        shares = (self.halos * spread[..., 0]) @ _CLASSES
        self.matter = Tracer(0 * self.halos, spread, 1 - shares.sum(axis=1))
        smooth_bias = (1 - (shares * class_bias).sum(axis=1)) / self.matter.smooth

        # Tracers of biases a and b in a shell correlate as (1 + ξ)^(a b) - 1.
        shell = np.diff(structure.shell_edges(background))[0] * self.distance[:, None] ** 2
        gridded = np.array(power) * np.exp(-((ELL * structure.CELL * ARCSEC / np.pi) ** 2)) / shell
        # ξ is flat well inside a cell, where the transform loses its precision.
        resolved = np.maximum(np.arange(len(ANGLE)), np.searchsorted(ANGLE, 3 * ARCSEC))
        xi = np.maximum(to_angles(gridded), 0)[:, None, None, resolved]
        biases = np.column_stack([class_bias, smooth_bias])
        product = np.minimum(biases[:, :, None] * biases[:, None], 200)[..., None]
        beyond_linear = _to_multipoles((1 + xi) ** product - 1 - product * xi)
        self._between = (product * gridded[:, None, None] + beyond_linear) * shell[:, None, None]

    def power(self, a: Tracer, b: Tracer, rows: slice = slice(None)) -> np.ndarray:
        """The cross power (Z, ELL) in Mpc³, without shot noise, at these `rows` of Z."""
        halos = self.halos[rows]
        first, second = (self._by_class(tracer, halos) for tracer in (a, b))
        between = np.einsum("zal,zabl,zbl->zl", first, self._between[rows], second)
        # Rich halos have more pairs of satellites than their mean number would give.
        richer = np.exp(galaxies.RICHNESS_SCATTER**2) if a is b and a.centre.any() else 1.0
        within = (halos * a.centre)[:, None] @ b.spread + (halos * b.centre)[:, None] @ a.spread
        return between + (within + richer * halos[:, None] @ (a.spread * b.spread))[:, 0]

    def _by_class(self, tracer: Tracer, halos: np.ndarray) -> np.ndarray:
        weights = _CLASSES.T * halos[:, None]
        in_halos = weights @ tracer.centre[..., None] + weights @ tracer.spread
        return np.concatenate([in_halos, tracer.smooth[:, None, None] + 0 * in_halos[:, :1]], 1)

    def project(self, power: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """C(ELL) of two fields that weigh each slice of Z like this (Limber)."""
        return (first * second / (self.thickness * self.distance**2)) @ power

    def lensing_weight(self, sources: np.ndarray) -> np.ndarray:
        """Each slice's weight in the κ of sources with these shares of Z."""
        cosmology = self.background.cosmology
        efficiency = np.maximum(1 - self.distance[:, None] / self.distance, 0) @ sources
        scale = 1.5 * cosmology.omega_m * (cosmology.h / HUBBLE_DISTANCE) ** 2
        return scale * (1 + Z) * self.distance * self.thickness * efficiency


matter_model = lru_cache(maxsize=8)(MatterModel)


@cache
def _r_minus_i() -> np.ndarray:
    """The mean and the scatter of bright galaxies' colour, as (2, blue and red, Z, 1)."""
    red, z, i = np.broadcast_arrays([[[False]], [[True]]], Z[:, None], np.full(500, 20.0))
    drawn = draw_magnitudes(i.ravel(), z.ravel(), red.ravel(), np.random.default_rng(0))
    colour = drawn[:, BANDS.index("r")].reshape(i.shape) - i
    return np.array([colour.mean(axis=2), colour.std(axis=2)])[..., None]


class GalaxyModel:
    """The galaxies of each halo. A selection is the chance (blue and red, Z, STARS) to be in it."""

    def __init__(self, settings: SightlineSettings) -> None:
        relation, connection, z = settings.relation, settings.galaxy_halo, Z[:, None]
        self.matter = matter = matter_model(settings.cosmology, settings.matter)
        mean = galaxies.mean_log_stellar_mass(_LOG_MASS, z, relation)
        sigmas = STARS - mean[..., None] - connection.stellar_mass_shift
        sigmas /= connection.stellar_mass_scatter
        stars = np.exp(-(sigmas**2) / 2) * _DEX / (2.5066283 * connection.stellar_mass_scatter)
        lit = 1 - connection.dark_fraction * (10**_LOG_MASS < galaxies.DARK_BELOW)
        edges = np.append(_LOG_MASS, _LOG_MASS[-1] + _DEX) - _DEX / 2
        above = galaxies.subhalos_above(10 ** (edges - _LOG_MASS[:, None]), z[..., None], relation)
        satellites = connection.satellite_abundance * -np.diff(above) @ stars
        self._members = []
        hosts, odds = 10 ** _LOG_MASS[:, None], connection.red_odds
        for number, is_satellite in ((stars * lit[:, None], False), (satellites, True)):
            red = galaxies.red_fraction(STARS, z[..., None], hosts, is_satellite, relation, odds)
            self._members.append(np.array([number * (1 - red), number * red]))

        is_red = np.array([False, True])[:, None, None]
        self._i = galaxies.mean_i_magnitude(STARS, z, is_red, relation, matter.background)
        radius, enclosed = galaxies.satellite_profile(relation)
        phase = np.exp(_LN_Q)[:, None] * radius
        shells = np.diff(special.sici(phase)[0]) / np.diff(phase)
        self._orbits = np.interp(matter.ln_q, _LN_Q, shells @ np.diff(enclosed))

    def brighter(self, band: str, limit: float) -> np.ndarray:
        """The selection of galaxies brighter than `limit` in i, or in r if they are bright."""
        colour, scatter = _r_minus_i() if band == "r" else (0.0, 0.0)
        return special.ndtr(
            (limit - self._i - colour) / np.hypot(scatter, galaxies.MAGNITUDE_SCATTER)
        )

    def counts(self, selection: np.ndarray) -> np.ndarray:
        """Galaxies per arcmin² in each slice of Z."""
        density = (self.matter.halos * sum(self._occupation(selection))).sum(axis=1)
        return density * self.matter.volume * (60 * ARCSEC) ** 2

    def tracer(self, selection: np.ndarray, rows: slice = slice(None)) -> Tracer:
        """The field of these galaxies, at these `rows` of Z."""
        centrals, satellites = self._occupation(selection, rows)
        density = (self.matter.halos[rows] * (centrals + satellites)).sum(1, keepdims=True) + 1e-99
        spread = (satellites / density)[..., None] * self._orbits[rows]
        return Tracer(centrals / density, spread, np.zeros(len(density)))

    def _occupation(self, selection: np.ndarray, rows: slice = slice(None)) -> list[np.ndarray]:
        chance = selection[:, rows, :, None]
        return [(members[:, rows] @ chance).sum(axis=0)[..., 0] for members in self._members]
