"""The galaxies of the built-in sky: a central for each halo, and satellites in its subhalos."""

import numpy as np
from scipy.special import expit

from .background import ARCSEC, Background
from .colours import draw_magnitudes
from .lightcone import Halos, SkyGalaxies
from .settings import GalaxyHalo, Relation
from .structure import LIGHTEST_HALO

KNOTS = (0.0, 0.3, 0.6, 0.9, 1.2, 1.6, 2.2, 3.0)  # the redshifts of a Relation's magnitudes
MAGNITUDE_SCATTER = 0.3
DARK_BELOW = 1e12
RICHNESS_SCATTER = 0.25  # of ln(the number of subhalos expected)
_LARGEST_SUBHALO = 0.5  # as a share of its host's mass


def mean_log_stellar_mass(
    log_mass: np.ndarray, redshift: np.ndarray, relation: Relation
) -> np.ndarray:
    """The stellar-to-halo mass relation of Moster, Naab and White (2013), with fitted offsets."""
    age = redshift / (1 + redshift)
    ln_ratio = np.log(10) * (log_mass - 11.590 - relation.pivot_offset - 1.195 * age)
    light, massive = 1.376 - 0.826 * age, 0.608 + relation.massive_slope_offset + 0.329 * age
    losses = np.exp(-light * ln_ratio) + np.exp(massive * ln_ratio)
    return log_mass + relation.height_offset + np.log10(2 * (0.0351 - 0.0247 * age) / losses)


def red_fraction(
    log_stellar_mass: np.ndarray,
    redshift: np.ndarray,
    host_mass: np.ndarray,
    is_satellite: np.ndarray | bool,
    relation: Relation,
    odds: float,
) -> np.ndarray:
    """Galaxies are quenched by their own mass, or by their halo's (after Peng et al. 2010)."""
    by_mass = expit(2.6 * (log_stellar_mass - 10.35 - 0.3 * redshift**2))
    most = np.where(is_satellite, relation.satellite_quenching, relation.central_quenching)
    by_host = most / (1 + 10**relation.quenching_mass / host_mass) * expit(3 * (1.1 - redshift))
    red = 1 - (1 - by_mass) * (1 - by_host)
    return odds * red / (1 + (odds - 1) * red)


def mean_i_magnitude(
    log_stellar_mass: np.ndarray,
    redshift: np.ndarray,
    red: np.ndarray,
    relation: Relation,
    background: Background,
) -> np.ndarray:
    modulus = 25 + 5 * np.log10(background.distance(redshift) * (1 + redshift))
    dex = log_stellar_mass - 10
    if_red = np.interp(redshift, KNOTS, relation.red_magnitudes) - relation.red_slope * dex
    if_blue = np.interp(redshift, KNOTS, relation.blue_magnitudes)
    if_blue = if_blue - relation.blue_slope * np.maximum(dex, -1)
    if_blue -= np.interp(redshift, (0, 1), relation.dwarf_slopes) * np.minimum(dex + 1, 0)
    return modulus + np.where(red, if_red, if_blue)


def lightest_host(
    redshift: np.ndarray,
    depth: float,
    relation: Relation,
    connection: GalaxyHalo,
    background: Background,
) -> np.ndarray:
    """The log10 halo mass below which only a 3-sigma outlier would be brighter than `depth`."""
    log_mass = np.arange(LIGHTEST_HALO, 14.0, 0.02)[:, None]
    stars = mean_log_stellar_mass(log_mass, redshift, relation) + connection.stellar_mass_shift
    slope = np.interp(redshift, (0, 1), relation.dwarf_slopes)
    scatter = np.hypot(slope * connection.stellar_mass_scatter, MAGNITUDE_SCATTER)
    i = mean_i_magnitude(stars, redshift, np.array(False), relation, background)
    return LIGHTEST_HALO + 0.02 * (i - 3 * scatter > depth).sum(axis=0)


def subhalos_above(share: np.ndarray, redshift: np.ndarray, relation: Relation) -> np.ndarray:
    """The mean number of a host's subhalos that fell in with more than this share of its mass."""
    amplitude = relation.subhalo_amplitude * (1 + redshift) ** relation.subhalo_evolution
    slope = relation.subhalo_slope
    return amplitude * np.maximum(share**-slope - _LARGEST_SUBHALO**-slope, 0)


def satellite_profile(relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """Radii in r200c, and the share of the satellites within each."""
    radius = relation.satellite_reach * np.linspace(0, 1, 64) ** 2
    u = radius * relation.satellite_concentration
    enclosed = np.log1p(u) - u / (1 + u)
    return radius, enclosed / enclosed[-1]


def populate(
    halos: Halos,
    lightest: np.ndarray,
    *,
    depth: float,
    relation: Relation,
    connection: GalaxyHalo,
    background: Background,
    rng: np.random.Generator,
) -> SkyGalaxies:
    """The galaxies brighter than `depth` in i. Each halo gets subhalos down to its `lightest`."""
    dark = (halos.mass < DARK_BELOW) & (rng.random(len(halos.mass)) < connection.dark_fraction)
    centrals = np.flatnonzero(~dark)
    hosts, subhalo_mass = _draw_subhalos(halos, lightest, relation, connection, rng)
    halo = np.concatenate([centrals, hosts])
    is_satellite = np.arange(len(halo)) >= len(centrals)
    redshift = halos.redshift[halo]

    log_mass = np.log10(np.concatenate([halos.mass[centrals], subhalo_mass]))
    stars = mean_log_stellar_mass(log_mass, redshift, relation) + connection.stellar_mass_shift
    stars += connection.stellar_mass_scatter * rng.standard_normal(len(halo))
    chance = red_fraction(
        stars, redshift, halos.mass[halo], is_satellite, relation, connection.red_odds
    )
    red = rng.random(len(halo)) < chance
    i = mean_i_magnitude(stars, redshift, red, relation, background)
    i += MAGNITUDE_SCATTER * rng.standard_normal(len(halo))

    seen = np.flatnonzero(i < depth)
    halo, redshift = halo[seen], redshift[seen]
    radius = background.halo_radius(halos.mass[halo], redshift) * is_satellite[seen]
    radius /= background.distance(redshift) * ARCSEC
    dx, dy = _draw_orbits(len(seen), relation, rng) * radius
    magnitudes = draw_magnitudes(i[seen], redshift, red[seen], rng)
    x, y = halos.x[halo] + dx, halos.y[halo] + dy
    return SkyGalaxies(x, y, redshift, stars[seen], magnitudes, red[seen])


def _draw_subhalos(
    halos: Halos,
    lightest: np.ndarray,
    relation: Relation,
    connection: GalaxyHalo,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The host and the mass of each subhalo."""
    smallest, slope = 10**lightest / halos.mass, relation.subhalo_slope
    expected = connection.satellite_abundance * subhalos_above(smallest, halos.redshift, relation)
    richness = rng.lognormal(-(RICHNESS_SCATTER**2) / 2, RICHNESS_SCATTER, len(expected))
    hosts = np.repeat(np.arange(len(expected)), rng.poisson(richness * expected))
    share = rng.uniform(_LARGEST_SUBHALO**-slope, smallest[hosts] ** -slope) ** (-1 / slope)
    return hosts, share * halos.mass[hosts]


def _draw_orbits(count: int, relation: Relation, rng: np.random.Generator) -> np.ndarray:
    """Projected offsets (2, count) in r200c."""
    radii, enclosed = satellite_profile(relation)
    radius = np.interp(rng.random(count), enclosed, radii)
    direction = rng.standard_normal((3, count))
    return radius * direction[:2] / np.linalg.norm(direction, axis=0)
