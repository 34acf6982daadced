"""Measurements of the tracer and the built-in sky, beside slow or outside references.

The tests, the benchmarks and the validation page all make them through these functions.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from astropy import constants
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Profiles.nfw import NFW
from lenstronomy.Util import constants as lenstronomy_constants
from scipy.stats import sem

from .background import Background
from .lightcone import Halos, cut_catalogs, lensing, take_rows
from .photometry import Catalogs, observe
from .raytrace import RESOLUTION, Lenses, nfw_lenses, trace
from .settings import BANDS, Cosmology
from .sky import BuiltInSky
from .structure import PATCH_SIDE

APERTURE = 90.0
SOURCE_REDSHIFT = 2.0
COLOUR_BINS = (0.0, 0.3, 0.6, 0.9, 1.2, 1.5, 2.0, 3.0)

# lenstronomy's G and solar mass are older values, whose product is 0.03% too large.
_GM_CORRECTION = constants.GM_sun.value / (lenstronomy_constants.G * lenstronomy_constants.M_sun)


def _scatter(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    position = APERTURE * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    return position.real.copy(), position.imag.copy()


def random_cone(rng: np.random.Generator, count: int = 500) -> Halos:
    """Halos within APERTURE of the origin, with about the total mass of a real cone."""
    mass = np.minimum(1e11 * (500 / count) * (1 + rng.pareto(0.9, count)), 3e14)
    redshift = np.sort(rng.uniform(0.05, SOURCE_REDSHIFT - 0.05, count))
    return Halos(*_scatter(rng, count), redshift, mass, rng.uniform(2, 9, count))


def trace_cone(lenses: Lenses, background: Background, lens_redshift: float = 0.0) -> np.ndarray:
    """What `trace` gives at the origin: the rendered values, then their mean, as (2, 5)."""
    lens, source = background.distance([lens_redshift, SOURCE_REDSHIFT])
    x = y = np.zeros(1)
    return np.vstack(
        trace(lenses, x, y, aperture=APERTURE, source_distance=source, lens_distance=lens)
    )


def random_placements(
    cone: Halos,
    background: Background,
    rng: np.random.Generator,
    *,
    count: int,
    lens_redshift: float,
) -> np.ndarray:
    """The terms of Eq. 42, done as the paper does them: (count, 3) of κ_s, κ_d and κ_ds."""
    profiles = nfw_lenses(*cone, background)[2:]
    moved = (Lenses(*_scatter(rng, len(cone.x)), *profiles) for _ in range(count))
    return np.array([trace_cone(lenses, background, lens_redshift)[0, :3] for lenses in moved])


def _lenstronomy_halos(
    halos: Halos, source_redshift: float, cosmology: FlatLambdaCDM
) -> list[dict]:
    kwargs = []
    for x, y, z, mass, concentration in zip(*halos, strict=True):
        lens = LensCosmo(z, source_redshift, cosmo=cosmology)
        rs, alpha = lens.nfw_physical2angle(mass, concentration)
        kwargs.append({"Rs": rs, "alpha_Rs": alpha * _GM_CORRECTION, "center_x": x, "center_y": y})
    return kwargs


def _astropy(cosmology: Cosmology) -> FlatLambdaCDM:
    return FlatLambdaCDM(H0=100 * cosmology.h, Om0=cosmology.omega_m, Ob0=cosmology.omega_b)


def lenstronomy_model(
    cone: Halos, cosmology: Cosmology, source_redshift: float = SOURCE_REDSHIFT
) -> tuple[LensModel, list[dict]]:
    """The cone as a multi-plane lenstronomy model, and its keyword arguments."""
    with warnings.catch_warnings(action="ignore"):
        model = LensModel(
            ["NFW"] * len(cone.x),
            z_source=source_redshift,
            lens_redshift_list=list(cone.redshift),
            cosmo=_astropy(cosmology),
            multi_plane=True,
        )
        return model, _lenstronomy_halos(cone, source_redshift, _astropy(cosmology))


def lenstronomy_lensing(model: LensModel, kwargs: list[dict]) -> np.ndarray:
    """κ, γ1 and γ2 at the origin, from the same square of four rays."""
    xx, xy, yx, yy = model.hessian(0.0, 0.0, kwargs, diff=RESOLUTION, diff_method="square")
    return np.array([xx + yy, xx - yy, xy + yx]) / 2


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
            cosmology = _astropy(sky.settings.cosmology)
            stacked += _lenstronomy_halos(halos, sky.settings.source_redshift, cosmology)
    hessians = np.array([NFW().hessian(radii, 0 * radii, h["Rs"], h["alpha_Rs"]) for h in stacked])
    kappa, nfw = np.concatenate(measured).mean(axis=2), hessians[:, [0, 3]].mean(axis=1)
    return np.array([kappa.mean(axis=0), sem(kappa - nfw), nfw.mean(axis=0)])


def counts_and_hsc(seen: Catalogs, limits: Sequence[float], reference: Path) -> np.ndarray:
    """Galaxies per arcmin² brighter than each i limit, in 1′ apertures and in HSC: (2, limits)."""
    table = np.loadtxt(reference / "counts/hsc_i_n.dat", skiprows=1)
    ours = np.searchsorted(np.sort(seen.magnitudes[:, BANDS.index("i")]), limits)
    return np.array(
        [ours / (np.pi * len(seen)), np.interp(limits, table[:, 0], table[:, 1]) / 3600]
    )


def read_dc2(reference: Path) -> tuple[np.ndarray, np.ndarray]:
    """The redshifts and observed ugrizy magnitudes of DC2 galaxies at i < 25.3."""
    with h5py.File(reference / "dc2/test_dc2_validation_9816.hdf5") as file:
        table = file["photometry"]
        return table["redshift"][:], np.column_stack([table[f"mag_{b}_lsst"] for b in BANDS])


def colour_quartiles(redshift: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """(COLOUR_BINS, 3 quartiles, 5 colours). A non-detection counts as faint, not as missing."""
    colours, bins = -np.diff(np.minimum(magnitudes, 30)), np.digitize(redshift, COLOUR_BINS)
    return np.array(
        [
            np.percentile(colours[bins == k], [25, 50, 75], axis=0)
            for k in range(1, len(COLOUR_BINS))
        ]
    )
