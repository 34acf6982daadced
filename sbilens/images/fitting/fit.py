"""Fit a lens model to the pixels of one object."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbilens.observations.exposures.band import Band

from .evidence import Trial
from .galaxy import find_center, fit_galaxy
from .growth import joint_fit
from .masses import CENTER, MASS, THETA_E, Extra, MassModel
from .priors import Expectation
from .result import LensFit, finish
from .scene import FitScene
from .search import search
from .solver import Solution
from .stamps import PSF_TOLERANCE, Stamp, cut_stamp

SEARCH_SIDE, FINAL_SIDE = 64, 84  # pixels across a stamp, at most
CLOSE_RIVAL = 16.0  # in merit: a candidate this near the best is fitted in full too
LEAST_SEARCH_RADIUS = 3.1  # arcsec: leaves room to find that the draws are wrong


def fit_lens(
    bands: Sequence[Band],
    draws: np.ndarray | None = None,
    *,
    follows_light: bool = True,
    extras: Mapping[str, Extra] | None = None,
) -> LensFit:
    """Fit a power-law mass with shear, the lens's light, a clumpy source and any neighbours.

    The bands share the mass and all shapes, and each has its own amplitudes and sky. The result
    depends on the arguments alone. An object that cannot be fitted gives a result with a `failure`.

    Args:
        bands: One or more images of the object, in one frame.
        draws: (K, 8) guesses at the values of MASS, such as a network's. They say where to start,
            and, three times widened, join the prior. Without them the lens must lie within about
            1″ of the origin, and θ_E is searched from 0.3″ to 3.5″.
        follows_light: False for simple simulations, in which the lens light may be missing or lie
            anywhere near the mass, and sources are large.
        extras: More components of the mass, by name, such as a satellite.
    """
    if draws is not None:
        draws = np.array(draws, float)
        if draws.ndim != 2 or draws.shape[1] != len(MASS) or not len(draws):
            raise ValueError(f"draws must be (K, 8), with columns {MASS}, not {draws.shape}")
        if not (np.isfinite(draws).all() and (draws[:, THETA_E] > 0).all()):
            raise ValueError("draws must be finite, with positive theta_E")
    try:
        with np.errstate(over="raise"):
            return _fit(bands, Expectation.of(draws, follows_light, MassModel(extras or {})))
    except _TooFewPixels as error:
        return LensFit(failure=str(error))
    except (FloatingPointError, np.linalg.LinAlgError):
        return LensFit(failure="some pixels are too extreme, beside their noise, to be fitted")


class _TooFewPixels(Exception):
    pass


def _fit(bands: Sequence[Band], expected: Expectation) -> LensFit:
    radius = max(LEAST_SEARCH_RADIUS, min(2 * expected.largest_radius + 0.5, 5.5))
    side = SEARCH_SIDE if len(expected.draws) else FINAL_SIDE
    stamps = _stamps(bands, expected.mean[CENTER], radius, side, 0.05)
    middle, reach = expected.mean[CENTER], max(float(expected.width[CENTER].mean()), 0.15)
    centers = [find_center(stamps, middle, reach)]
    if not expected.follows_light:  # the brightest peak is then either the galaxy or an arc
        centers = [middle, find_center(stamps, middle, 1.0)]
    trials: list[Trial] = []
    rivals: list[tuple[float, float]] = []
    for center in centers:
        galaxy = fit_galaxy(stamps, center, radius)
        candidates = search(galaxy, expected, radius)
        for candidate in candidates:
            if (gap := candidates[0].merit - candidate.merit) < CLOSE_RIVAL:
                trials.append(_trial(bands, galaxy, candidate.solution.scene, expected))
            else:
                rivals.append((candidate.solution.theta_e, gap))
    best = max(trials, key=lambda trial: trial.merit)
    rivals += [(trial.solution.theta_e, best.merit - trial.merit) for trial in trials]
    return finish(best, rivals)


def _trial(
    bands: Sequence[Band], galaxy: Solution, found: FitScene, expected: Expectation
) -> Trial:
    """The whole model, on a stamp that just holds the images that were `found`."""
    mass, (source,) = found.mass, found.lights
    outermost = mass["theta_E"] + np.hypot(*(source.center - mass.center)) + 2 * source.size
    blur = max(each.stamp.psf_width for each in galaxy.likelihoods)
    radius = max(1.25 * outermost, 1.6 * mass["theta_E"], 1.2) + 0.4 + 3 * blur
    stamps = _stamps(bands, mass.center, radius, FINAL_SIDE, PSF_TOLERANCE)
    return Trial.of(joint_fit(stamps, galaxy, found, expected, radius), expected)


def _stamps(
    bands: Sequence[Band], center: np.ndarray, radius: float, side: int, tolerance: float
) -> list[Stamp]:
    cuts = (cut_stamp(band, center, radius, side, tolerance) for band in bands)
    if not (stamps := [stamp for stamp in cuts if stamp is not None]):
        raise _TooFewPixels("no band has a usable PSF and enough good pixels around the lens")
    return stamps
