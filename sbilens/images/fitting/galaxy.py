"""The first step: the lens galaxy's light alone, fitted under whatever else is there."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter

from .blur import smooth
from .likelihood import FitLikelihood
from .priors import lens_light
from .scene import Ellipse, FitScene, Light
from .solver import Solution
from .stamps import Stamp
from .weights import Picture, first_weight

CENTER_SCATTER = 0.03  # arcsec, between a galaxy's components
PEAK_SMOOTHING = 0.2  # arcsec: enough to favour a galaxy over a knot or a cosmic ray


def fit_galaxy(
    stamps: Sequence[Stamp], center: np.ndarray, radius: float, others: Sequence[Light] = ()
) -> Solution:
    """Two components about one centre, such as a bulge and a disc, beside any `others`."""
    pixel = min(stamp.pixel for stamp in stamps)
    shape = Ellipse(center.astype(float), np.zeros(2))
    scene = FitScene((lens_light(shape, 0.1 + 0.3 * pixel, pixel, radius), *others))
    likelihoods = [FitLikelihood(stamp, stamp.data, first_weight(stamp)) for stamp in stamps]
    solution = Solution(scene, likelihoods, 10).refined(3, 3)
    solution = Solution(solution.scene, _under_excess(solution), 4).refined(3, 3)
    shape = solution.scene.lights[0].ellipse
    parts = components([shape.flattened(0.6), shape.flattened(1.3)], pixel, radius)
    scene = FitScene(parts + solution.scene.lights[1:])
    for _ in range(2):
        solution = Solution(scene, _under_excess(solution), 4).refined(3, 3)
        scene = solution.scene
    return solution


def components(shapes: Sequence[Ellipse], pixel: float, radius: float) -> tuple[Light, ...]:
    """Lens light of these shapes, whose Gaussians interleave."""
    return tuple(
        lens_light(shape, CENTER_SCATTER, pixel, radius, 2 ** (index / len(shapes)))
        for index, shape in enumerate(shapes)
    )


def mean_shape(solution: Solution, radius: float) -> Ellipse:
    """The lens light's centre and ellipticity, weighted by its flux within about `radius`."""
    shapes, inner, outer = [], [], []
    for part, rows in solution.scene.rows():
        if part.role == "lens":
            amplitudes = sum(band.amplitudes[rows] for band in solution.bands) + 1e-9
            shapes.append(part.ellipse)
            inner.append(amplitudes @ (1 / (part.sigmas**-2 + (0.3 * radius) ** -2)))
            outer.append(amplitudes @ (1 / (part.sigmas**-2 + radius**-2)))
    center, ellipticity = np.swapaxes(shapes, 0, 1)
    return Ellipse(np.average(center, 0, inner), np.average(ellipticity, 0, outer))


def _under_excess(solution: Solution) -> list[FitLikelihood]:
    pictures = map(Picture.of, solution.bands)
    return [FitLikelihood(p.stamp, p.stamp.data, p.weight_without_excess()) for p in pictures]


def find_center(stamps: Sequence[Stamp], middle: np.ndarray, reach: float) -> np.ndarray:
    """The brightest peak within about `reach` arcsec of `middle`, or `middle` if there is none."""
    best, center = 0.0, middle
    for stamp in stamps:
        good = (stamp.weight > 0).reshape(stamp.shape).astype(np.float32)
        sigma = max(PEAK_SMOOTHING / stamp.pixel, 0.7)
        image = smooth(stamp.data.reshape(stamp.shape) * good, sigma) / (smooth(good, sigma) + 0.01)
        distance = stamp.distance(middle) / (reach + 0.5 * stamp.pixel)
        peaks = (image == maximum_filter(image, 3)).ravel() & (distance < 2.5)
        score = np.where(peaks, image.ravel() * np.exp(-0.5 * np.minimum(distance, 3) ** 2), 0)
        if score.max() > best:
            best, center = score.max(), np.array([stamp.x[score.argmax()], stamp.y[score.argmax()]])
    return center
