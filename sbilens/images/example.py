"""A few simulated lenses, as the files that an observer would have."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from sbilens.images.lenses.simulation import SimulatedLens, simulate_lenses

CANDIDATES = 40


def write_example_lenses(folder: Path, count: int, seed: int) -> dict[str, float]:
    """Write the clearest of some random lenses, and return their true Einstein radii by name."""
    lenses = sorted(simulate_lenses(CANDIDATES, np.random.default_rng(seed)), key=_clarity)
    radii = {}
    for number, lens in enumerate(reversed(lenses[-count:]), start=1):
        name, frame = f"lens{number}", lens.frames[0]
        (folder / name).mkdir(parents=True)
        planes = {"image": np.where(frame.bad, np.nan, frame.image)}
        for role, pixels in (planes | {"noise": frame.noise, "psf": frame.psf}).items():
            header = fits.Header({"PIXSCALE": frame.pixel})
            fits.writeto(folder / name / f"{role}.fits", np.asarray(pixels, np.float32), header)
        radii[name] = float(lens.theta[0])
    return radii


def _clarity(lens: SimulatedLens) -> float:
    """The arcs' signal-to-noise, times how well they are resolved."""
    frame = lens.frames[0]
    if lens.is_quasar or frame.noise is None or frame.psf is None or not 0.5 < lens.theta[0] < 2.5:
        return 0.0
    return float(np.linalg.norm(lens.arcs / frame.noise) * lens.theta[0] / lens.fwhm)
