"""A few simulated lenses, as the files that an observer would have."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from sbilens.images.lenses.simulation.cutouts import SimulatedLens, simulate_lenses
from sbilens.observations.exposures.band import Band

CANDIDATES = 40


def write_example_lenses(folder: Path, count: int, seed: int) -> dict[str, float]:
    """Write the clearest of some random lenses, and return their true Einstein radii by name."""
    lenses = sorted(simulate_lenses(CANDIDATES, np.random.default_rng(seed)), key=_clarity)
    radii = {}
    for number, lens in enumerate(reversed(lenses[-count:]), start=1):
        write_lens(folder / f"lens{number}", lens.frames[0])
        radii[f"lens{number}"] = float(lens.theta[0])
    return radii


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
