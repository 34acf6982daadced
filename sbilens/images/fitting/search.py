"""The second step: which masses bring the light left around the galaxy to one place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import float32

from sbilens.simulators.lensing.kernels import repeatable
from sbilens.simulators.lensing.mass import Mass
from sbilens.simulators.lensing.rays import trace

from .galaxy import mean_shape
from .likelihood import FitLikelihood, light_patterns
from .masses import CENTER, THETA_E, MassModel
from .priors import THETA_E_RANGE, Expectation, mass_part, shape_penalty, source_clump, trial_masses
from .scene import Ellipse, FitScene
from .solver import Solution
from .weights import Picture

EXCESS_FLOOR = 0.15  # so that one bright neighbour cannot outvote faint arcs
PROFILE_FREEDOM = 0.3  # how far each Gaussian of the lens light may yet change
MAIN_IMAGE_COSINE = 0.5  # light over 60° around the lens from the main image is a counter-image
MAX_OFFSET = 0.9  # of the source, in θ_E: further out there is no second image to see
CONVINCING_COUNTER = 6.0  # signal-to-noise
STARTS, FINALISTS = 8, 3
TRIALS = 400


@dataclass(frozen=True)
class Candidate:
    """A mass with one source, and how well it explains the excess light."""

    solution: Solution
    merit: float


def search(galaxy: Solution, expected: Expectation, radius: float) -> list[Candidate]:
    """Distinct lens models, best first."""
    light = mean_shape(galaxy, min(expected.mean[THETA_E], 1.5))
    likelihoods = _excess_likelihoods(galaxy, light)
    radii = THETA_E_RANGE[0], min(THETA_E_RANGE[1], 0.8 * radius)
    guided = bool(len(expected.draws))
    masses = trial_masses(light, expected, radii, TRIALS * (1 if guided else 3))
    prior = mass_part(masses[0], light, expected)
    sources, gains, counters = _scan(likelihoods, masses, expected.model)
    merits = _merit(gains, counters, 0, masses[:, THETA_E], expected)
    temperature = 1 + float(gains[merits.argmax()]) / 200

    candidates = []
    for index in _distinct(masses[:, THETA_E], sources, merits, STARTS * (1 if guided else 2)):
        theta_e = masses[index, THETA_E]
        size = max(0.07, 0.055 * theta_e)
        source = source_clump(sources[index], size, 0.3 * theta_e, galaxy.pixel, expected)
        scene = FitScene((source,), prior.at(masses[index]))
        candidates.append(
            _judged(Solution(scene, likelihoods, temperature).refined(3, 2), expected)
        )
    finalists = _best(candidates, FINALISTS)
    return _best([_judged(c.solution.refined(6), expected) for c in finalists], FINALISTS)


def counter_images(solution: Solution) -> float:
    """The signal-to-noise with which the data ask for the images beside the main one."""
    center, gain = solution.scene.mass.center.astype(np.float32), 0.0
    lensed = solution.scene.selects("source")
    leading = solution.bands[solution.arc_powers().argmax()]
    stamp = leading.likelihood.stamp
    peak = stamp.smooth(leading.image("source") * leading.likelihood.weight).argmax()
    toward = np.array([stamp.x[peak], stamp.y[peak]]) - center
    for band in solution.bands:
        offsets = band.drawing.rays.mean(axis=1) - center[:, None]
        away = toward @ offsets < MAIN_IMAGE_COSINE * np.hypot(*toward) * np.hypot(*offsets)
        image = (band.amplitudes * lensed).astype(np.float32) @ band.drawing.gaussians() * away
        whitened = band.likelihood.whiten(band.likelihood.stamp.blur(image[None]))[0]
        gain += float(whitened @ (whitened + 2 * band.residual))
    return float(np.sign(gain) * np.sqrt(abs(gain)))


def _excess_likelihoods(galaxy: Solution, shape: Ellipse) -> list[FitLikelihood]:
    likelihoods = []
    for band in galaxy.bands:
        picture, lit = Picture.of(band), band.amplitudes > 0
        profile = band.images[lit] * (PROFILE_FREEDOM * band.amplitudes[lit, None])
        patterns = light_patterns(picture.stamp, picture.light, shape)
        patterns = np.vstack([patterns, profile], dtype=np.float32)
        weight = picture.weight(EXCESS_FLOOR)
        likelihoods.append(FitLikelihood(picture.stamp, picture.residual, weight, patterns))
    return likelihoods


def _merit(
    gain: np.ndarray | float,
    counter: np.ndarray | float,
    penalty: float,
    theta_e: np.ndarray | float,
    expected: Expectation,
) -> np.ndarray:
    """Like −χ², but in the logarithm of the gain, since the misfit and not the noise limits it.

    Any one blob can be called a lensed image, so it counts for little without a counter-image.
    """
    seen = np.maximum(counter, 0) ** 2
    support = (1 + seen) / (CONVINCING_COUNTER**2 + seen)
    surprise = expected.surprise(theta_e)
    return 12 * np.log(10 + np.maximum(gain, 0)) + 12 * np.log(support) - 0.5 * penalty - surprise


def _judged(solution: Solution, expected: Expectation) -> Candidate:
    total = sum(float(each.target @ each.target) for each in solution.likelihoods)
    gain, counter = total - solution.chi2, counter_images(solution)
    (source,) = solution.scene.lights
    penalty = shape_penalty(solution.scene.mass) + float(source.pulls @ source.pulls)
    return Candidate(solution, float(_merit(gain, counter, penalty, solution.theta_e, expected)))


def _best(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    radii = np.array([candidate.solution.theta_e for candidate in candidates])
    sources = np.array([candidate.solution.scene.lights[0].center for candidate in candidates])
    merits = np.array([candidate.merit for candidate in candidates])
    return [candidates[i] for i in _distinct(radii, sources, merits, count)]


def _distinct(radii: np.ndarray, sources: np.ndarray, merits: np.ndarray, count: int) -> list[int]:
    """The best rows that differ from one another in θ_E or in the source's place."""
    chosen: list[int] = []
    merits = merits.copy()
    while len(chosen) < count and np.isfinite(merits.max()):
        chosen.append(best := int(merits.argmax()))
        apart = np.hypot(*(sources - sources[best]).T) / radii[best]
        merits[(np.abs(np.log(radii / radii[best])) < 0.1) & (apart < 0.2)] = -np.inf
    return chosen


def _scan(
    likelihoods: Sequence[FitLikelihood], masses: np.ndarray, model: MassModel
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each mass, its best source's place, its gain in χ², and its counter-images' S/N."""
    pixels = []
    for each in likelihoods:
        signal = each.unexplained(each.target) * each.weight
        table = np.array([each.stamp.x, each.stamp.y, signal, np.square(each.weight)])
        pixels.append(table[:, each.weight > 0])
    x, y, *_ = table = np.hstack(pixels)
    radii, (center_x, center_y) = masses[:, THETA_E], masses[:, CENTER].T
    distance = np.hypot(x - center_x[-1], y - center_y[-1])
    order = distance.argsort()
    counts = np.searchsorted(distance[order], (1.2 + MAX_OFFSET) * radii)
    cells = np.maximum(0.11 * radii, 0.9 * min(each.stamp.resolution for each in likelihoods))
    _, *others = model.mass(masses).components
    shift_x, shift_y = Mass(tuple(others)).deflection(center_x, center_y)
    lenses = np.column_stack([radii, center_x, center_y, center_x - shift_x, center_y - shift_y])
    table = np.ascontiguousarray(table[:, order], np.float32)
    sources, gains, counters = _back_project(table, model.tables(masses), lenses, counts, cells)
    return sources, gains, np.sign(counters) * np.sqrt(np.abs(counters))


@repeatable
def _back_project(
    pixels: np.ndarray,
    tables: np.ndarray,
    lenses: np.ndarray,
    counts: np.ndarray,
    cells: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matched filter in the source plane, on the first `counts` pixels, for each mass.

    A row of `lenses` has θ_E, the centre, and the source-plane place behind it. It returns each
    one's best source, its gain in χ², and the counter-images' part of the gain.
    """
    x, y, signal, information = pixels[0], pixels[1], pixels[2], pixels[3]
    half = 11
    side = 2 * half + 1
    sources, gains, counters = np.empty((len(cells), 2)), np.zeros(len(cells)), np.zeros(len(cells))
    slots = np.empty(len(x), np.int32)
    for m, count in enumerate(counts):
        beta_x, beta_y = trace(tables[m], x[:count], y[:count])
        theta_e, x0, y0, behind_x, behind_y = lenses[m]
        lens_x, lens_y, scale = float32(x0), float32(y0), float32(1 / cells[m])
        axis_x, axis_y = float32(behind_x), float32(behind_y)
        for i in range(count):
            u, v = (beta_x[i] - axis_x) * scale, (beta_y[i] - axis_y) * scale
            dx, dy = x[i] - lens_x, y[i] - lens_y
            lengths = np.sqrt((u * u + v * v) * (dx * dx + dy * dy))
            counter = u * dx + v * dy < float32(MAIN_IMAGE_COSINE) * lengths
            cell_x = np.int32(min(max(u + float32(half + 0.5), float32(0)), float32(side - 1)))
            cell_y = np.int32(min(max(v + float32(half + 0.5), float32(0)), float32(side - 1)))
            slots[i] = 4 * (cell_y * side + cell_x) + 2 * counter
        sums = np.zeros(4 * side * side, np.float32)
        for i in range(count):
            sums[slots[i]] += signal[i]
            sums[slots[i] + 1] += information[i]

        sources[m] = axis_x, axis_y
        best = 0.0
        reach = min(MAX_OFFSET * theta_e / cells[m], half - 2.0)
        for row in range(-int(reach), int(reach) + 1):
            for column in range(-int(reach), int(reach) + 1):
                if row * row + column * column > reach * reach:
                    continue
                main = main_norm = other = other_norm = 1e-9
                for down in range(-1, 2):
                    for across in range(-1, 2):
                        share = 1 / ((1 + down * down) * (1 + across * across))
                        slot = 4 * ((row + down + half) * side + column + across + half)
                        main += share * sums[slot]
                        main_norm += share * share * sums[slot + 1]
                        other += share * sums[slot + 2]
                        other_norm += share * share * sums[slot + 3]
                amplitude = max(main + other, 0.0) / (main_norm + other_norm)
                gain = amplitude * (main + other)
                other_gain = amplitude * (2 * other - amplitude * other_norm)
                seen = max(other_gain, 0.0)
                score = gain * (1 + seen) / (CONVINCING_COUNTER**2 + seen)
                if score > best:
                    best = score
                    gains[m], counters[m] = gain, other_gain
                    sources[m] = axis_x + column * cells[m], axis_y + row * cells[m]
    return sources, gains, counters
