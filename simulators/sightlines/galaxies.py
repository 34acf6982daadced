"""The galaxies of the built-in sky: a central for each halo, and satellites in its subhalos."""

import numpy as np
from scipy.special import expit

from .background import ARCSEC, Background
from .colours import draw_magnitudes
from .lightcone import Galaxies, Halos
from .settings import GalaxyHalo
from .structure import LIGHTEST_HALO

SATELLITE_REACH = 1.3  # in r200c

# The i magnitude, less the distance modulus, of 1e10 solar masses of stars, and its slope in
# magnitudes per dex. Blue dwarfs, below 1e9 solar masses, have their own slope at z = 0 and z ≥ 1.
# Fitted to the HSC counts (LSST DESC's descqa) and to DC2's redshifts in bins of magnitude.
_KNOTS = (0.0, 0.3, 0.6, 0.9, 1.2, 1.6, 2.2, 3.0)
_RED_MAGNITUDE = (-20.5, -20.48, -20.35, -20.03, -19.5, -19.0, -18.9, -18.9)
_BLUE_MAGNITUDE = (-19.83, -20.27, -20.76, -21.22, -21.27, -21.09, -20.94, -20.8)
_BLUE_SLOPE = 1.51
_DWARF_SLOPES = (2.5, 1.5)
_RED_SLOPE = 2.3
_MAGNITUDE_SCATTER = 0.3

_DARK_BELOW = 1e12
# Subhalos above a share μ of their host's mass, at infall: A (μ^-slope - largest^-slope).
_SUBHALO_AMPLITUDE, _SUBHALO_SLOPE, _LARGEST_SUBHALO = 0.17, 0.9, 0.5
_RICHNESS_SCATTER = 0.25
_SATELLITE_CONCENTRATION = 4.0


def mean_log_stellar_mass(log_mass: np.ndarray, redshift: np.ndarray) -> np.ndarray:
    """The stellar-to-halo mass relation of Moster, Naab and White (2013)."""
    age = redshift / (1 + redshift)
    ln_ratio = np.log(10) * (log_mass - 11.590 - 1.195 * age)
    losses = np.exp(-(1.376 - 0.826 * age) * ln_ratio) + np.exp((0.608 + 0.329 * age) * ln_ratio)
    return log_mass + np.log10(2 * (0.0351 - 0.0247 * age) / losses)


def red_fraction(
    log_stellar_mass: np.ndarray, redshift: np.ndarray, host_mass: np.ndarray, odds: float
) -> np.ndarray:
    """Galaxies are quenched by their own mass, or by a host's (after Peng et al. 2010).

    `host_mass` is zero for a central.
    """
    by_mass = expit(2.6 * (log_stellar_mass - 10.35 - 0.3 * redshift**2))
    by_host = 0.7 * host_mass / (host_mass + 1e13) * expit(3 * (1.1 - redshift))
    red = 1 - (1 - by_mass) * (1 - by_host)
    return odds * red / (1 + (odds - 1) * red)


def mean_i_magnitude(
    log_stellar_mass: np.ndarray, redshift: np.ndarray, red: np.ndarray, background: Background
) -> np.ndarray:
    modulus = 25 + 5 * np.log10(background.distance(redshift) * (1 + redshift))
    dex = log_stellar_mass - 10
    blue = np.interp(redshift, _KNOTS, _BLUE_MAGNITUDE) - _BLUE_SLOPE * np.maximum(dex, -1)
    blue -= np.interp(redshift, (0, 1), _DWARF_SLOPES) * np.minimum(dex + 1, 0)
    return modulus + np.where(
        red, np.interp(redshift, _KNOTS, _RED_MAGNITUDE) - _RED_SLOPE * dex, blue
    )


def lightest_host(
    redshift: np.ndarray, depth: float, connection: GalaxyHalo, background: Background
) -> np.ndarray:
    """The log10 halo mass below which only a 3-sigma outlier would be brighter than `depth`."""
    log_mass = np.arange(LIGHTEST_HALO, 14.0, 0.02)[:, None]
    stars = mean_log_stellar_mass(log_mass, redshift) + connection.stellar_mass_shift
    slope = np.interp(redshift, (0, 1), _DWARF_SLOPES)
    scatter = np.hypot(slope * connection.stellar_mass_scatter, _MAGNITUDE_SCATTER)
    too_faint = mean_i_magnitude(stars, redshift, np.array(False), background) - 3 * scatter > depth
    return LIGHTEST_HALO + 0.02 * too_faint.sum(axis=0)


def populate(
    halos: Halos,
    lightest: np.ndarray,
    *,
    depth: float,
    connection: GalaxyHalo,
    background: Background,
    rng: np.random.Generator,
) -> Galaxies:
    """The galaxies brighter than `depth` in i. Each halo gets subhalos down to its `lightest`."""
    dark = (halos.mass < _DARK_BELOW) & (rng.random(len(halos.mass)) < connection.dark_fraction)
    centrals = np.flatnonzero(~dark)
    hosts, subhalo_mass = _draw_subhalos(halos.mass, lightest, connection.satellite_abundance, rng)
    halo = np.concatenate([centrals, hosts])
    is_satellite = np.arange(len(halo)) >= len(centrals)
    redshift = halos.redshift[halo]

    log_mass = np.log10(np.concatenate([halos.mass[centrals], subhalo_mass]))
    stars = mean_log_stellar_mass(log_mass, redshift) + connection.stellar_mass_shift
    stars += connection.stellar_mass_scatter * rng.standard_normal(len(halo))
    chance = red_fraction(stars, redshift, halos.mass[halo] * is_satellite, connection.red_odds)
    red = rng.random(len(halo)) < chance
    i = mean_i_magnitude(stars, redshift, red, background)
    i += _MAGNITUDE_SCATTER * rng.standard_normal(len(halo))

    seen = np.flatnonzero(i < depth)
    halo, redshift = halo[seen], redshift[seen]
    radius = background.halo_radius(halos.mass[halo], redshift) * is_satellite[seen]
    dx, dy = _draw_orbits(len(seen), rng) * radius / (background.distance(redshift) * ARCSEC)
    magnitudes = draw_magnitudes(i[seen], redshift, red[seen], rng)
    return Galaxies(halos.x[halo] + dx, halos.y[halo] + dy, redshift, stars[seen], magnitudes)


def _draw_subhalos(
    mass: np.ndarray, lightest: np.ndarray, abundance: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The host and the mass of each subhalo."""
    top = _LARGEST_SUBHALO**-_SUBHALO_SLOPE
    span = np.maximum((mass / 10**lightest) ** _SUBHALO_SLOPE - top, 0)
    richness = rng.lognormal(-(_RICHNESS_SCATTER**2) / 2, _RICHNESS_SCATTER, len(mass))
    counts = rng.poisson(abundance * _SUBHALO_AMPLITUDE * richness * span)
    hosts = np.repeat(np.arange(len(mass)), counts)
    share = (top + span[hosts] * rng.random(len(hosts))) ** (-1 / _SUBHALO_SLOPE)
    return hosts, share * mass[hosts]


def _draw_orbits(count: int, rng: np.random.Generator) -> np.ndarray:
    """Projected offsets (2, count) in r200c, from an NFW profile."""
    u = np.linspace(0, SATELLITE_REACH * _SATELLITE_CONCENTRATION, 64)
    enclosed = np.log1p(u) - u / (1 + u)
    radius = np.interp(rng.random(count) * enclosed[-1], enclosed, u / _SATELLITE_CONCENTRATION)
    direction = rng.standard_normal((3, count))
    return radius * direction[:2] / np.linalg.norm(direction, axis=0)
