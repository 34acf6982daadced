"""Fit a lens model to the pixels of one object."""

from collections.abc import Sequence

import numpy as np

from .bands import Band
from .evidence import Trial
from .galaxy import fit_galaxy
from .growth import joint_fit
from .priors import Expectation
from .result import LensFit, finish
from .scene import MASS, Scene
from .search import search
from .solver import Solution
from .stamps import Stamp, cut_stamp

SEARCH_SIDE, FINAL_SIDE = 64, 84  # pixels across a stamp, at most
CLOSE_RIVAL = 16.0  # in merit: a candidate this near the best is fitted in full too
LEAST_SEARCH_RADIUS = 3.1  # arcsec: leaves room to find that the draws are wrong


def fit_lens(bands: Sequence[Band], draws: np.ndarray | None = None) -> LensFit:
    """Fit a power-law mass with shear, the lens's light, a clumpy source and any neighbours.

    The bands share the mass and all shapes, and each has its own amplitudes and sky. The result
    depends on the arguments alone. An object that cannot be fitted gives a result with a `failure`.

    Args:
        bands: One or more images of the object, in one frame.
        draws: (K, 8) guesses at the values of MASS, such as a network's. They say where to start,
            and, three times widened, join the prior. Without them the lens must lie within about
            1″ of the origin, and θ_E is searched from 0.3″ to 3.5″.
    """
    if draws is not None:
        draws = np.array(draws, float)
        if draws.ndim != 2 or draws.shape[1] != len(MASS) or not len(draws):
            raise ValueError(f"draws must be (K, 8), with columns {MASS}, not {draws.shape}")
        if not (np.isfinite(draws).all() and (draws[:, 0] > 0).all()):
            raise ValueError("draws must be finite, with positive theta_E")
    try:
        return _fit(bands, Expectation.of(draws))
    except (_TooFewPixels, np.linalg.LinAlgError) as error:
        return LensFit(failure=str(error))


class _TooFewPixels(Exception):
    pass


def _fit(bands: Sequence[Band], expected: Expectation) -> LensFit:
    radius = max(LEAST_SEARCH_RADIUS, min(2 * expected.largest_radius + 0.5, 5.5))
    side = SEARCH_SIDE if len(expected.draws) else FINAL_SIDE
    stamps = _stamps(bands, expected.mean[3:5], radius, side, 0.05)
    galaxy = fit_galaxy(stamps, expected, radius)
    candidates = search(galaxy, expected, radius)

    close = [c for c in candidates if candidates[0].merit - c.merit < CLOSE_RIVAL]
    trials = [_trial(bands, galaxy, c.solution.scene, expected) for c in close]
    best = max(trials, key=lambda trial: trial.merit)
    rivals = [(trial.theta_e, best.merit - trial.merit) for trial in trials]
    rivals += [(c.theta_e, candidates[0].merit - c.merit) for c in candidates[len(close) :]]
    return finish(best, rivals, expected)


def _trial(bands: Sequence[Band], galaxy: Solution, found: Scene, expected: Expectation) -> Trial:
    """The whole model, on a stamp that just holds the images that were `found`."""
    mass, source = np.split(found.vector(), [len(MASS)])
    outermost = mass[0] + np.hypot(*(source[:2] - mass[3:5])) + 2 * np.exp(source[4])
    blur = max(each.stamp.psf_width for each in galaxy.likelihoods)
    radius = max(1.25 * outermost, 1.6 * mass[0], 1.2) + 0.4 + 3 * blur
    stamps = _stamps(bands, mass[3:5], radius, FINAL_SIDE, 0.015)
    return Trial.of(joint_fit(stamps, galaxy, found, expected, radius), expected)


def _stamps(
    bands: Sequence[Band], center: np.ndarray, radius: float, side: int, tolerance: float
) -> list[Stamp]:
    cuts = (
        cut_stamp(band, center, radius, max_side=side, psf_tolerance=tolerance) for band in bands
    )
    if not (stamps := [stamp for stamp in cuts if stamp is not None]):
        raise _TooFewPixels("no band has a usable PSF and enough good pixels around the lens")
    return stamps
