"""The third step: everything is fitted together, and clumps are added where light is left."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .galaxy import components, mean_shape
from .likelihood import FitLikelihood, light_patterns
from .priors import Expectation, clump, mass_part, on_pixels
from .psf_errors import psf_patterns
from .roles import NEIGHBOUR_COST, clear_of_points, with_roles_checked
from .satellites import with_satellites
from .scene import FitScene, Light
from .solver import Solution
from .stamps import Stamp
from .weights import Picture, first_weight

MISFIT_FLOOR = 0.25  # of what is still unexplained: dust, cosmic rays, spiral arms
ROUNDS, PEAKS_PER_ROUND = 3, 3
MAX_PARTS = {"source": 6, "neighbour": 5}
LEAST_GAIN = 25.0  # in χ², for a new clump
ON_ARCS_PREFERENCE = 4.0  # a factor on the gain of a source clump, for a peak that lies on the arcs
HOST_PIXEL = 0.12  # arcsec
POINT_CLEARANCE = 3.0  # resolutions: nearer a point, a peak is an error of the PSF
CLUMP_REACH = 0.8  # arcsec from the first clump, within which a clump needs no counter-image


def joint_fit(
    stamps: Sequence[Stamp], galaxy: Solution, found: FitScene, expected: Expectation, radius: float
) -> Solution:
    """The galaxy and the lens that was `found`, on these stamps, with clumps and neighbours."""
    pixel = min(stamp.pixel for stamp in stamps)
    thin_disc = mean_shape(galaxy, 1.0).flattened(1.6)
    shapes = [*(part.ellipse for part in galaxy.scene.having("lens")), thin_disc]
    others = tuple(
        on_pixels(part, pixel) for part in found.lights + galaxy.scene.having("neighbour")
    )
    mass = mass_part(found.mass.values, mean_shape(galaxy, found.mass["theta_E"]), expected)
    solution = restarted(FitScene(components(shapes, pixel, radius) + others, mass), stamps)
    solution = with_satellites(reweighted(solution, adapt=False)).refined(4, 2)
    for done in range(ROUNDS):
        if (larger := grown(solution)) is None:
            solution = solution if done else reweighted(solution)
            break
        solution = reweighted(larger).refined(2, 2)
    solution = with_roles_checked(solution)
    mass, light = solution.scene.mass, mean_shape(solution, solution.theta_e)
    mass = mass_part(mass.values, light, replace(expected, model=mass.model))
    scene = replace(solution.scene, lights=_lit(solution), mass=mass)
    return Solution(scene, solution.likelihoods, misfit(solution)).refined(6)


def grown(solution: Solution) -> Solution | None:
    """The solution with more clumps, or None if it needs none.

    While the mass is a little wrong, a lensed knot passes for a neighbour, and a neighbour there
    would keep the mass wrong. So such light is also tried as part of the source.
    """
    chosen, lensed = new_clumps(solution)
    if not chosen:
        return None
    larger = clear_of_points(solution.of(solution.scene.plus(*chosen)).refined(2, 2))
    larger = with_satellites(larger).refined(2, 2)
    if any(a is not b for a, b in zip(chosen, lensed, strict=True)):
        other = solution.of(solution.scene.plus(*lensed)).refined(3, 2)
        if other.cost < larger.cost + NEIGHBOUR_COST:
            return other
    return larger


def restarted(scene: FitScene, stamps: Sequence[Stamp]) -> Solution:
    """The scene on other stamps, under cautious weights."""
    solution = Solution(scene, [FitLikelihood(s, s.data, first_weight(s)) for s in stamps])
    pictures = map(Picture.of, solution.bands)
    return Solution(scene, [FitLikelihood(p.stamp, p.stamp.data, p.weight(1.0)) for p in pictures])


def reweighted(solution: Solution, *, adapt: bool = True) -> Solution:
    """The same scene, under the likelihood that its own model and residual call for."""
    shape, likelihoods = mean_shape(solution, 1.0), []
    for band in solution.bands:
        picture, stamp = Picture.of(band), band.likelihood.stamp
        doubted = stamp.fine or not stamp.band.psf_known or solution.scene.having("point")
        of_psf = psf_patterns(band) if doubted else None
        patterns = light_patterns(stamp, picture.light, shape)
        weight, residual = picture.weight(MISFIT_FLOOR), picture.residual if adapt else None
        likelihoods.append(FitLikelihood(stamp, stamp.data, weight, patterns, residual, of_psf))
    return Solution(solution.scene, likelihoods, misfit(solution))


def misfit(solution: Solution) -> float:
    """The residual's variance on the arcs, at the PSF's scale, over the noise's; 1 or more."""
    total, norm = 1e-9, 1e-9
    for band in solution.bands:
        stamp = band.likelihood.stamp
        arcs = np.abs(stamp.smooth(band.image("source") * band.likelihood.weight))
        total += float(arcs @ np.square(stamp.significance(band.residual)))
        norm += float(arcs.sum())
    return max(total / norm, 1.0)


def new_clumps(solution: Solution) -> tuple[list[Light], list[Light]]:
    """A source clump or a neighbour for each peak of the residual that needs one.

    The second list has a source clump in place of each neighbour that might be one.
    """
    scene, residuals = solution.scene, [band.residual for band in solution.bands]
    first = scene.having("source")[0].center
    chosen: list[Light] = []
    lensed: list[Light] = []
    for _ in range(PEAKS_PER_ROUND):
        place, size, on_arcs = brightest_peak(solution, residuals)
        beta = np.array(scene.mass.trace(place), float)
        near = np.hypot(*(beta - first)) < CLUMP_REACH
        source = clump("source", beta, 0.5 * size, 0.3, finest_clump(scene, solution.pixel))
        options = [
            (source, ON_ARCS_PREFERENCE if near and on_arcs else 0.8),
            (clump("neighbour", place, size, 0.3, solution.pixel), 1.0),
        ]
        tried = [(part, favour, *_try(part, solution, residuals)) for part, favour in options]
        part, _, gain, residuals = max(tried, key=lambda option: option[1] * option[2])
        if gain < LEAST_GAIN:
            break
        if len(scene.plus(*chosen).having(part.role)) < MAX_PARTS[part.role]:
            chosen.append(part)
            lensed.append(source if near else part)
    return chosen, lensed


def brightest_peak(
    solution: Solution, residuals: Sequence[np.ndarray]
) -> tuple[np.ndarray, float, bool]:
    """The residual's most significant peak: its place, its σ, and whether it lies on the arcs."""
    peaks = []
    for band, residual in zip(solution.bands, residuals, strict=True):
        stamp = band.likelihood.stamp
        gaps = np.abs(stamp.x + 1j * stamp.y - solution.scene.places[:, None])
        clear = (gaps > POINT_CLEARANCE * stamp.resolution).all(axis=0)
        for widths in (1.0, 2.5):
            significance = stamp.significance(residual, widths) * clear
            index = int(significance.argmax())
            peaks.append((float(significance[index]), widths, index, band))
    height, widths, index, band = max(peaks, key=lambda peak: peak[0])
    stamp = band.likelihood.stamp
    arcs = stamp.significance(band.image("source") * band.likelihood.weight, widths)[index]
    place = np.array([stamp.x[index], stamp.y[index]], float)
    return place, 0.7 * widths * stamp.resolution, bool(arcs > 0.5 * height)


def finest_clump(scene: FitScene, pixel: float) -> float:
    """The pixel that limits a clump's size. A host's may not be so small as to pass for a point."""
    return max(pixel, HOST_PIXEL) if scene.having("point") else pixel


def _try(
    part: Light, solution: Solution, residuals: Sequence[np.ndarray]
) -> tuple[float, list[np.ndarray]]:
    """What a part gains in χ² with all else held, and the residuals that it leaves."""
    scene = FitScene((part,), solution.scene.mass) if part.role == "source" else FitScene((part,))
    pairs = zip(solution.likelihoods, residuals, strict=True)
    trial = Solution(scene, [likelihood.of_residual(residual) for likelihood, residual in pairs])
    before = sum(float(residual @ residual) for residual in residuals)
    return before - trial.chi2, [band.residual for band in trial.bands]


def _lit(solution: Solution) -> tuple[Light, ...]:
    """The lights, without added clumps that have gone dark."""
    first = solution.scene.having("source")[0]
    return tuple(
        part
        for part, rows in solution.scene.rows()
        if part.role in ("lens", "point")
        or part.weighs
        or part is first
        or any(b.amplitudes[rows].any() for b in solution.bands)
    )
