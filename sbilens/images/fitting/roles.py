"""Second thoughts on whether a clump of light is lensed, or is a neighbour."""

from dataclasses import replace

import numpy as np

from .priors import clump
from .satellites import with_satellites
from .scene import Light
from .solver import Solution

NEIGHBOUR_COST = 20.0  # in χ²: light that the lens explains as nearly as this is taken as lensed
MAX_RELENSED, MAX_UNLENSED = 3, 2
OUTLIER, LEAST_SNR = 0.2, 15.0  # a suspect's θ_E from the first clump, and its signal-to-noise
SINGLE = 0.9  # θ_E from the lens, beyond which a source has no second image to show for itself


def with_roles_checked(solution: Solution) -> Solution:
    """With each doubtful clump in its likelier role, and a mass for each satellite."""
    return _outliers_unlensed(with_satellites(_neighbours_relensed(clear_of_points(solution))))


def clear_of_points(solution: Solution) -> Solution:
    """Without neighbours that have drifted onto a point, whose light they would take."""
    scene, least = solution.scene, 2 * min(each.stamp.resolution for each in solution.likelihoods)
    kept = tuple(
        part
        for part in scene.lights
        if part.role != "neighbour" or (np.abs(scene.places - complex(*part.center)) > least).all()
    )
    return solution if len(kept) == len(scene.lights) else solution.of(replace(scene, lights=kept))


def _brightest_first(solution: Solution) -> list[tuple[float, int, Light]]:
    """Each light's squared signal-to-noise, its place in the scene, and itself."""
    found = []
    for index, (part, rows) in enumerate(solution.scene.rows()):
        images = (band.amplitudes[rows] @ band.columns[rows] for band in solution.bands)
        found.append((sum(float(image @ image) for image in images), index, part))
    return sorted(found, key=lambda own: -own[0])


def _with(solution: Solution, index: int, part: Light) -> Solution:
    lights = solution.scene.lights
    return solution.of(
        replace(solution.scene, lights=(*lights[:index], part, *lights[index + 1 :]))
    )


def _neighbours_relensed(solution: Solution) -> Solution:
    """Try the brightest neighbours that would be multiply imaged as clumps of the source."""
    ranked = _brightest_first(solution)
    suspects = [(k, part) for _, k, part in ranked if part.role == "neighbour" and not part.weighs]
    for index, part in suspects[:MAX_RELENSED]:
        mass = solution.scene.mass
        beta = np.array(mass.trace(part.center), float)
        if np.hypot(*(beta - mass.center)) < SINGLE * mass["theta_E"]:
            lensed = clump("source", beta, 0.7 * part.size, 0.3, solution.pixel)
            other = with_satellites(_with(solution, index, lensed)).refined(4, 2)
            solution = other if other.cost < solution.cost + NEIGHBOUR_COST else solution
    return solution


def _outliers_unlensed(solution: Solution) -> Solution:
    """Try clumps far from the source as neighbours, if they would have mass or one image."""
    first, theta_e, tries = solution.scene.having("source")[0], solution.theta_e, 0
    for power, index, part in _brightest_first(solution):
        if part.role != "source" or np.hypot(*(part.center - first.center)) < OUTLIER * theta_e:
            continue
        single = np.hypot(*(part.center - solution.scene.mass.center)) > SINGLE * theta_e
        if not single and (power < LEAST_SNR**2 or (tries := tries + 1) > MAX_UNLENSED):
            continue
        band = solution.bands[int(solution.arc_powers().argmax())]
        stamp, (_, rows) = band.likelihood.stamp, list(solution.scene.rows())[index]
        peak = stamp.smooth(band.amplitudes[rows] @ band.columns[rows]).argmax()
        place = np.array([stamp.x[peak], stamp.y[peak]], float)
        unlensed = clump("neighbour", place, max(part.size, 0.1), 0.3, solution.pixel)
        other = with_satellites(_with(solution, index, unlensed).refined(1))
        if single or other.scene.mass.names != solution.scene.mass.names:
            other, margin = other.refined(5, 2), NEIGHBOUR_COST * (1 if single else -1)
            solution = other if other.cost < solution.cost + margin else solution
    return solution
