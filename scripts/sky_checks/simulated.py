"""Measurements made on the built-in sky's own sightlines and catalogs."""

import warnings
from collections.abc import Sequence

import numpy as np
from lenstronomy.LensModel.Profiles.nfw import NFW
from scipy.spatial import KDTree
from scipy.stats import sem

from sbilens.simulators.sightlines.background import ARCSEC
from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing, take_rows
from sbilens.simulators.sightlines.photometry import Catalogs, observe
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

from .references import HSC_DEPTH, SDSS_SAMPLES
from .tracer import astropy_cosmology, lenstronomy_halos

COLOUR_BINS = (0.0, 0.3, 0.6, 0.9, 1.2, 1.5, 2.0, 3.0)
# A patch's longest waves, in cycles across it. They are its only ones within HSC's range of ℓ.
_WAVES = np.array([[(1, 0), (0, 1)], [(1, 1), (1, -1)]])
PATCH_ELL = 2 * np.pi * np.hypot(*_WAVES[:, 0].T) / (PATCH_SIDE * ARCSEC)


def trace_sky(sky: BuiltInSky, *, patches: int, sites: int = 36) -> dict[str, np.ndarray]:
    """The lensing of the natural sky, by name, as (patches, sites)."""
    parts = [lensing(sky, patch, patch.sites(0, sites)) for patch in map(sky.open, range(patches))]
    return {name: np.array([part[name] for part in parts]) for name in parts[0]}


def observe_sky(sky: BuiltInSky, *, patches: int, sites: int = 8) -> tuple[Catalogs, np.ndarray]:
    """The observed catalogs and κ_s of the natural sky."""
    parts, kappa, survey = [], [], sky.settings.survey
    for patch in map(sky.open, range(patches)):
        x, y, north, *_ = places = patch.sites(0, sites)
        parts.append(cut_catalogs(patch.galaxies(x, y), x, y, north, sky.settings))
        kappa.append(lensing(sky, patch, places)["kappa_s"])
    truth, rows = Catalogs.concatenate(parts), np.arange(patches * sites)
    seen = observe(truth, rows, stored_bands=survey.bands, survey=survey, seed=sky.seed)
    return seen, np.concatenate(kappa)


def stack_halos(sky: BuiltInSky, lightest: float, radii: np.ndarray, *, patches: int) -> np.ndarray:
    """κ_s around halos of 1 to 3 times `lightest` near z = 0.4: mean, its error, their NFW mean."""
    measured, stacked = [], []
    room = PATCH_SIDE / 2 - sky.settings.cone_radius - radii.max()
    rings = (radii[:, None] * np.exp(2j * np.pi * np.arange(6) / 6)).ravel()
    for patch in map(sky.open, range(patches)):
        x, y, redshift, mass, _ = patch.halos
        alike = (abs(redshift - 0.4) < 0.15) & (mass > lightest) & (mass < 3 * lightest)
        alike &= np.maximum(abs(x - PATCH_SIDE / 2), abs(y - PATCH_SIDE / 2)) < room
        halos = take_rows(patch.halos, np.flatnonzero(alike)[:4])
        around = ((halos.x + 1j * halos.y)[:, None] + rings).ravel()
        sites = patch.sites_at(around.real.copy(), around.imag.copy())
        measured.append(lensing(sky, patch, sites)["kappa_s"].reshape(-1, len(radii), 6))
        with warnings.catch_warnings(action="ignore"):
            cosmology = astropy_cosmology(sky.settings.cosmology)
            stacked += lenstronomy_halos(halos, sky.settings.source_redshift, cosmology)
    hessians = np.array([NFW().hessian(radii, 0 * radii, h["Rs"], h["alpha_Rs"]) for h in stacked])
    kappa, nfw = np.concatenate(measured).mean(axis=2), hessians[:, [0, 3]].mean(axis=1)
    return np.array([kappa.mean(axis=0), sem(kappa - nfw), nfw.mean(axis=0)])


def cumulative_counts(seen: Catalogs, limits: Sequence[float]) -> np.ndarray:
    """Galaxies per arcmin² brighter than each i limit, from catalogs in 1′ apertures."""
    brighter = np.searchsorted(np.sort(seen.magnitudes[:, BANDS.index("i")]), limits)
    return brighter / (np.pi * len(seen))


def colour_quartiles(redshift: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """(COLOUR_BINS, 3 quartiles, 5 colours). A non-detection counts as faint, not as missing."""
    colours, bins = -np.diff(np.minimum(magnitudes, 30)), np.digitize(redshift, COLOUR_BINS)
    return np.array(
        [
            np.percentile(colours[bins == k], [25, 50, 75], axis=0)
            for k in range(1, len(COLOUR_BINS))
        ]
    )


def angular_correlation(sky: BuiltInSky, edges: np.ndarray, *, patches: int) -> np.ndarray:
    """w(θ) between these arcsec, from counts of pairs, as (SDSS_SAMPLES, bins)."""
    pairs = np.zeros((len(SDSS_SAMPLES), len(edges) - 1))
    counts = np.zeros((len(SDSS_SAMPLES), 1))
    for patch in map(sky.open, range(patches)):
        galaxies = patch.all_galaxies()
        r = galaxies.magnitudes[:, BANDS.index("r")]
        for k, (bright, faint) in enumerate(SDSS_SAMPLES):
            places = np.column_stack(galaxies[:2])[(r > bright) & (r < faint)]
            tree = KDTree(places, boxsize=PATCH_SIDE)
            pairs[k] += np.diff(tree.count_neighbors(tree, edges))
            counts[k] += len(places)
    return pairs / (counts**2 / patches * np.pi * np.diff(edges**2) / PATCH_SIDE**2) - 1


def patch_spectra(
    sky: BuiltInSky, shares: dict[str, np.ndarray], edges: np.ndarray, *, patches: int
) -> dict[tuple[str, str], np.ndarray]:
    """C(PATCH_ELL) of each HSC lens bin with itself, and with the κ of the farthest source bin.

    `shares` gives each tracer's share between the redshifts `edges`.
    """
    rng, names = np.random.default_rng(sky.seed), [name for name in shares if "lens" in name]
    middles, waves = (edges[1:] + edges[:-1]) / 2, 2j * np.pi * _WAVES / PATCH_SIDE
    modes, numbers, kappa_modes = [], [], []
    for patch in map(sky.open, range(patches)):
        galaxies = patch.all_galaxies()
        seen = take_rows(galaxies, galaxies.magnitudes[:, BANDS.index("i")] < HSC_DEPTH)
        slices = np.digitize(seen.redshift, edges[1:-1])
        phases = np.exp(waves @ np.array(seen[:2])).reshape(4, -1)
        modes.append(np.zeros((len(middles), 4), complex))
        np.add.at(modes[-1], slices, phases.T)
        numbers.append(np.bincount(slices, minlength=len(middles)))
        margin = sky.settings.halo_aperture
        x, y = rng.uniform(margin, PATCH_SIDE - margin, (2, 200))
        z = rng.choice(middles, len(x), p=shares["source_3"])
        kappa = lensing(sky, patch, patch.sites_at(x, y, z_lens=0.0, z_source=z))["kappa_s"]
        # The sky is alike everywhere, so κ times a wave of galaxies may be averaged over any part.
        kappa_modes.append(np.exp(waves @ np.array([x, y])).reshape(4, -1) @ kappa / len(x))
    number, area = np.maximum(np.mean(numbers, axis=0), 1e-9), (PATCH_SIDE * ARCSEC) ** 2
    spectra = {}
    for name in names:
        contrast = shares[name] / number @ np.array(modes)
        shot_noise = np.sum(shares[name] ** 2 / number)
        products = np.abs(contrast) ** 2 - shot_noise, (contrast * np.conj(kappa_modes)).real
        for other, product in zip((name, "source_3"), products, strict=True):
            spectra[other, name] = area * product.reshape(-1, 2, 2).mean(axis=(0, 2))
    return spectra
