"""A few simulated lenses, as the files that an observer would have."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from pandas import DataFrame, concat
from scipy.spatial.distance import pdist

from sbilens.images.lenses.simulation.cutouts import SimulatedLens, simulate_lenses
from sbilens.images.lenses.simulation.priors import Priors, completed
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.flaws import MASKS
from sbilens.simulators.lensing.distances import DAYS_PER_MPC_ARCSEC2, lens_distances

CANDIDATES = 40
LEAST_GAP = 0.4  # arcsec
# Bright hosts, as Hubble sees those of the lenses whose delays are measured.
QUASARS: Priors = {
    "quasar": {
        "share": 1,
        "distance": {"uniform": [0.05, 0.15]},
        "image_snr": 2000,
        "snr_factor": 2,
    }
    | dict.fromkeys(("no_host_share", "no_galaxy_share", "supernova_share"), 0),
    "mass": {"theta_E": {"uniform": [1.1, 1.6]}},
    "source": {"least_snr": 200},
    "galaxy": {"off_centre_share": 0},
    "space": {
        "share": 1,
        "fwhm": 0.16,
        "pixel": 0.08,
        "galaxy_snr": 1000,
        "several_bands_share": 0,
    },
    "ground": {"share": 0},
    "field": {"narrowest": 3.5, "widest": 3.5},
    "psf": {"known_share": 1},
    "noise": {"known_share": 1},
    "masks": {f"{name}_share": 0 for name in MASKS},
}


def write_example_lenses(folder: Path, count: int, seed: int) -> dict[str, float]:
    """Write the clearest of some random lenses, and return their true Einstein radii by name."""
    lenses = sorted(simulate_lenses(CANDIDATES, np.random.default_rng(seed)), key=_clarity)
    radii = {}
    for number, lens in enumerate(reversed(lenses[-count:]), start=1):
        write_lens(folder / f"lens{number}", lens.frames[0])
        radii[f"lens{number}"] = float(lens.theta[0])
    return radii


def write_example_quasars(
    folder: Path, lenses: DataFrame, delays: Path, seed: int
) -> dict[str, float]:
    """Write a quad for each row of `name`, `z_lens`, `z_source` and `kappa`, and their delays.

    The delays are those of H0 = 70, with errors of half a day. Returns the true Einstein radii.
    """
    rng = np.random.default_rng(seed)
    drawn = simulate_lenses(CANDIDATES, rng, completed(QUASARS))
    quads = (own for own in drawn if np.isfinite(own.images).all() and _gap(own) > LEAST_GAP)
    radii, tables = {}, []
    for lens, quad in zip(lenses.itertuples(), quads, strict=False):
        write_lens(folder / lens.name, quad.frames[0])
        radii[lens.name], (x, y, _, fermat) = float(quad.theta[0]), quad.images.T
        distance = lens_distances(lens.z_lens, lens.z_source).time_delay * (1 - lens.kappa)
        errors = np.array([0, 0.5, 0.5, 0.5])
        days = rng.normal(DAYS_PER_MPC_ARCSEC2 * distance * (fermat - fermat[0]), errors)
        columns = {"image": list("ABCD"), "x": x, "y": y, "delay": days, "delay_err": errors}
        tables.append(DataFrame({"name": lens.name, **columns}))
    concat(tables).round(2).to_csv(delays, index=False)
    return radii


def _gap(quad: SimulatedLens) -> float:
    """Between its two nearest images, arcsec."""
    return float(pdist(quad.images[:, :2]).min())


def write_lens(folder: Path, frame: Band) -> None:
    """Make the folder, with `image.fits` and any `noise.fits` and `psf.fits` of the frame."""
    folder.mkdir(parents=True)
    image = np.where(frame.good, frame.image, np.nan)
    header = fits.Header({"PIXSCALE": frame.pixel_scale})
    for role, pixels in {"image": image, "noise": frame.noise, "psf": frame.psf}.items():
        if pixels is not None:
            fits.writeto(folder / f"{role}.fits", np.asarray(pixels, np.float32), header)


def _clarity(lens: SimulatedLens) -> float:
    """The arcs' signal-to-noise, times how well they are resolved."""
    frame = lens.frames[0]
    if lens.is_quasar or frame.noise is None or frame.psf is None or not 0.5 < lens.theta[0] < 2.5:
        return 0.0
    return float(np.linalg.norm(lens.arcs / frame.noise) * lens.theta[0] / lens.fwhm)
