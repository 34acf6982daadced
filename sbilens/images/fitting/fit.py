"""Fit a lens model to the pixels of one object."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sbilens.observations.exposures.band import Band

from .alignment import aligned
from .evidence import Trial
from .fine import pays, refined_finely
from .galaxy import find_center, fit_galaxy
from .growth import joint_fit, misfit, restarted, reweighted
from .masses import CENTER, MASS, THETA_E, Extra, MassModel, mass_vector
from .points.configurations import configurations
from .points.places import mapped
from .points.spots import find_spots
from .priors import SLOPE_PRIOR, Expectation, clump, host, mass_part, point
from .psf_errors import with_quiet_psf
from .result import LensFit, finish
from .scene import Ellipse, FitScene, Light
from .search import search
from .solver import Solution
from .stamps import TooFewPixels, cut_stamps

SEARCH_SIDE, FINAL_SIDE, SPOT_SIDE = 64, 84, 170  # pixels across a stamp, at most
SEARCHED_BANDS = 3  # the others join once the lens is found
CLOSE_RIVAL = 16.0  # in merit: a candidate this near the best is fitted in full too
LEAST_SEARCH_RADIUS = 3.1  # arcsec: leaves room to find that the draws are wrong
LEAST_ARC_GAIN = 25.0  # in χ², which one simulated galaxy in ten reaches with no arcs
UNRESOLVED_SNR, LEAST_POINT_SNR = 15.0, 4.0  # of the second image: to try points, and to keep them
QUASAR_SHEAR = 0.08  # the prior's σ, since four images favour strong shears

Rivals = list[tuple[float, float]]
"""Other models' θ_E, and how far each fell behind in merit."""


def fit_lens(
    bands: Sequence[Band],
    draws: np.ndarray | None = None,
    *,
    follows_light: bool = True,
    extras: Mapping[str, Extra] | None = None,
    points: bool | None = None,
    held: Mapping[str, float] | None = None,
    satellites: Sequence[tuple[float, float]] = (),
) -> LensFit:
    """Fit a power-law mass with shear, the lens's light, its source and any neighbours.

    The bands share the mass and all shapes, and each has its own amplitudes and sky. The result
    depends on the arguments alone. An object that cannot be fitted gives a result with a `failure`.

    Args:
        bands: One or more images of the object, in one frame. The first three find the lens.
        draws: (K, 8) guesses at the values of MASS, such as a network's. They say where to start,
            and, three times widened, join the prior. Without them the lens must lie within about
            1″ of the origin, and θ_E is searched from 0.3″ to 3.5″.
        follows_light: False for simple simulations, in which the lens light may be missing or lie
            anywhere near the mass, and sources are large.
        extras: More components of the mass, by name.
        points: Whether to look for the images of a point first, or never. By default they are
            looked for if the arcs turn out to be unresolved.
        held: Values of MASS, by name, that are not fitted.
        satellites: The x and y of neighbours that have mass, beside those that the fit finds.
    """
    if draws is not None:
        draws = np.array(draws, float)
        if draws.ndim != 2 or draws.shape[1] != len(MASS) or not len(draws):
            raise ValueError(f"draws must be (K, 8), with columns {MASS}, not {draws.shape}")
        if not (np.isfinite(draws).all() and (draws[:, THETA_E] > 0).all()):
            raise ValueError("draws must be finite, with positive theta_E")
    if unknown := set(held or ()) - set(MASS):
        raise ValueError(f"held: {min(unknown)} is not one of {', '.join(MASS)}")
    expected = Expectation.of(draws, follows_light, MassModel(extras or {}))
    expected = replace(expected, held=held or {}, satellites=tuple(satellites))
    try:
        with np.errstate(over="raise"):
            if points and (found := _fit_points(bands, expected)):
                return found
            arcs = _fit_arcs(bands, expected)
            unresolved = points is None and arcs.evidence.point_source > UNRESOLVED_SNR
            return (unresolved and _fit_points(bands, expected)) or arcs
    except TooFewPixels as error:
        return LensFit(failure=str(error))
    except (FloatingPointError, np.linalg.LinAlgError):
        return LensFit(failure="some pixels are too extreme, beside their noise, to be fitted")


def _search_radius(expected: Expectation) -> float:
    return max(LEAST_SEARCH_RADIUS, min(2 * expected.largest_radius + 0.5, 5.5))


def _known_satellites(expected: Expectation, pixel: float) -> list[Light]:
    places = np.reshape(expected.satellites, (-1, 2))
    return [replace(clump("neighbour", place, 0.12, 0.1, pixel), weighs=True) for place in places]


def _fit_arcs(bands: Sequence[Band], expected: Expectation) -> LensFit:
    radius, side = _search_radius(expected), SEARCH_SIDE if len(expected.draws) else FINAL_SIDE
    middle, reach = expected.mean[CENTER], max(float(expected.width[CENTER].mean()), 0.15)
    stamps = cut_stamps(bands[:SEARCHED_BANDS], middle, radius, side, 0.05)
    centers = [find_center(stamps, middle, reach)]
    if not expected.follows_light:  # the brightest peak is then either the galaxy or an arc
        centers = [middle, find_center(stamps, middle, 1.0)]
    trials: list[Trial] = []
    rivals: Rivals = []
    for center in centers:
        galaxy = fit_galaxy(stamps, center, radius, _known_satellites(expected, stamps[0].pixel))
        candidates = search(galaxy, expected, radius)
        for candidate in candidates:
            if (gap := candidates[0].merit - candidate.merit) < CLOSE_RIVAL:
                trials.append(_trial(galaxy, candidate.solution.scene, expected))
            else:
                rivals.append((candidate.solution.theta_e, gap))
    best = max(trials, key=lambda trial: trial.merit)
    rivals += [(trial.solution.theta_e, best.merit - trial.merit) for trial in trials]
    solution = _with_bands(best.solution, bands[SEARCHED_BANDS:])
    if best.arc_gain > LEAST_ARC_GAIN and pays(solution):
        return finish(best, rivals, *refined_finely(solution))
    return finish(best, rivals, solution)


def _trial(galaxy: Solution, found: FitScene, expected: Expectation) -> Trial:
    """The whole model, on a stamp that just holds the images that were `found`."""
    mass, source = found.mass, found.lights[0]
    outermost = mass["theta_E"] + np.hypot(*(source.center - mass.center)) + 2 * source.size
    placed = np.append(found.places, [complex(*place) for place in expected.satellites])
    outermost = np.abs(placed - complex(*mass.center)).max(initial=outermost)
    blur = max(each.stamp.psf_width for each in galaxy.likelihoods)
    radius = max(1.25 * outermost, 1.6 * mass["theta_E"], 1.2) + 0.4 + 3 * blur
    stamps = cut_stamps(aligned(galaxy), mass.center, radius, FINAL_SIDE)
    return Trial.of(joint_fit(stamps, galaxy, found, expected, radius), expected)


def _with_bands(solution: Solution, others: Sequence[Band]) -> Solution:
    """The solution with these bands too."""
    if not others:
        return solution
    stamp, bands = solution.likelihoods[0].stamp, [*aligned(solution), *others]
    for _ in range(2):
        solution = restarted(
            solution.scene, cut_stamps(bands, stamp.center, stamp.radius, FINAL_SIDE)
        )
        bands = aligned(solution)
    solution = reweighted(solution)
    return solution.at_temperature(misfit(solution)).refined(4)


def _fit_points(bands: Sequence[Band], expected: Expectation) -> LensFit | None:
    """None, unless some spots are a point's images, and stay points beside a host."""
    radius, bands = _search_radius(expected) + 0.4, list(map(with_quiet_psf, bands))
    stamp = cut_stamps(bands, np.zeros(2), radius, SPOT_SIDE, 0.5)[0]
    if not (found := configurations(find_spots(stamp), stamp.resolution, expected)):
        return None
    best, mass = found[0], found[0].mass
    mean = mass_vector(mass[THETA_E], center=mass[CENTER], slope=SLOPE_PRIOR[0])
    width = mass_vector(0.3 * mass[THETA_E], 1, center=0.3, shear=1, slope=2)
    expected = replace(
        expected, mean=mean, width=width, follows_light=best.galaxy_seen, shear_width=QUASAR_SHEAR
    )
    radius = float(np.abs(best.places - complex(*mass[CENTER])).max()) + 0.8 + 3 * stamp.psf_width
    stamps = cut_stamps(bands[:SEARCHED_BANDS], mass[CENTER], radius, FINAL_SIDE, 0.05)
    others = [point(place, 2 * stamp.resolution) for place in best.places]
    galaxy = fit_galaxy(
        stamps, mass[CENTER], radius, others + _known_satellites(expected, stamp.pixel)
    )
    (beta,), _ = mapped(MassModel().tables(mass[None]), best.places[None])
    values = np.append(mass, [start for start, _ in expected.model.extra_priors.values()])
    scene = FitScene(
        (host(beta.mean(axis=0)), *galaxy.scene.having("point")),
        mass_part(values, Ellipse(mass[CENTER], np.zeros(2)), expected),
    )
    trial = _trial(galaxy, scene, expected)
    rivals = [(float(other.mass[THETA_E]), 2 * (best.merit - other.merit)) for other in found]
    fit = finish(
        trial, rivals, *refined_finely(_with_bands(trial.solution, bands[SEARCHED_BANDS:]))
    )
    return fit if fit.evidence.point_source > LEAST_POINT_SNR else None
