"""What is expected of a galaxy-scale lens, as parts with their priors and bounds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from .scene import MASS, Part, Role

THETA_E_RANGE = (0.3, 3.5)  # arcsec: searched when there are no draws
MAX_MASS_ELLIPTICITY = 0.55  # an axis ratio of 0.29
MAX_LIGHT_ELLIPTICITY = 0.8
# The mass about the light: ellipticity, centre (arcsec), shear and slope.
MASS_SCATTER = {"ellipticity": 0.08, "center": 0.04, "shear": 0.05, "slope": 0.15}
ROUNDER_THAN_LIGHT = 0.85
FLATTEST_HALO = 0.45  # the ellipticity at which mass stops following a disc
UNTIED_WIDTHS = np.array([np.inf, 0.2, 0.2, 1.0, 1.0, 0.08, 0.08, 0.15])
WIDENING = 3.0  # of the draws' spread, which is not to be trusted on real data
SOURCE_SIZE = (0.1, 0.7)  # median σ in arcsec, and the scatter of its logarithm
CLUMP_LADDER = np.array([0.5, 1.0, 2.2])
SMALLEST_SIGMA = 0.22  # pixels: narrower light falls between the rays


@dataclass(frozen=True)
class Expectation:
    """A Gaussian on MASS, (8,), from widened draws. It is all but flat if there are none."""

    mean: np.ndarray
    width: np.ndarray
    draws: np.ndarray
    follows_light: bool

    @classmethod
    def of(cls, draws: np.ndarray | None, follows_light: bool = True) -> "Expectation":
        if draws is None:
            width = np.array([2, 1, 1, 0.6, 0.6, 1, 1, 2.0])
            mean = np.array([1.3, 0, 0, 0, 0, 0, 0, 2])
            return cls(mean, width, np.empty((0, len(MASS))), follows_light)
        least = np.array([0.1 * np.median(draws[:, 0]), 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.3])
        width = np.maximum(WIDENING * draws.std(axis=0), least)
        return cls(draws.mean(axis=0), width, draws, follows_light)

    def surprise(self, theta_e: np.ndarray | float) -> np.ndarray:
        """−ln of a heavy-tailed density for θ_E, so that clear arcs can overrule the draws."""
        return 4 * np.log1p(2 * ((theta_e - self.mean[0]) / self.width[0]) ** 2)

    @property
    def largest_radius(self) -> float:
        """The largest θ_E worth a search, arcsec."""
        return float(np.percentile(self.draws[:, 0], 95)) if len(self.draws) else THETA_E_RANGE[1]


def mass_part(values: np.ndarray, light: np.ndarray, expected: Expectation) -> Part:
    """A mass that roughly follows a light of this shape, and is roughly as expected."""
    mean, width = _about_light(light, expected)
    precision = width**-2 + expected.width**-2
    mean = (mean / width**2 + expected.mean / expected.width**2) / precision
    e = MAX_MASS_ELLIPTICITY
    low = np.array([0.2, -e, -e, -np.inf, -np.inf, -0.35, -0.35, 1.4])
    high = np.array([8.0, e, e, np.inf, np.inf, 0.35, 0.35, 2.6])
    return Part("mass", values, mean, precision**-0.5, low, high, np.empty(0)).at(values)


def _about_light(light: np.ndarray, expected: Expectation) -> tuple[np.ndarray, np.ndarray]:
    """The means and widths, (8,), of a mass under a light of this shape."""
    if not expected.follows_light:
        return np.array([1, 0, 0, *expected.mean[3:5], 0, 0, 2]), UNTIED_WIDTHS
    flatness = float(np.hypot(*light[2:4]))
    ellipticity = ROUNDER_THAN_LIGHT * light[2:4] / np.hypot(1, flatness / FLATTEST_HALO)
    e, center, shear, slope = MASS_SCATTER.values()
    e = float(np.hypot(e, 0.2 * flatness))
    mean = np.array([1, *ellipticity, *light[:2], 0, 0, 2])
    return mean, np.array([np.inf, e, e, center, center, shear, shear, slope])


def trial_masses(
    light: np.ndarray, expected: Expectation, radii: tuple[float, float], count: int
) -> np.ndarray:
    """(count, 8): isothermal masses that fill the prior evenly, and are the same on every call."""
    steps = np.sqrt([2, 3, 5, 7, 11]) % 1
    uniform = (0.5 + np.arange(1, count + 1)[:, None] * steps) % 1
    mean, width = _about_light(light, expected)
    masses, varied = np.tile(mean, (count, 1)), [1, 2, 5, 6]
    masses[:, 0] = radii[0] * (radii[1] / radii[0]) ** uniform[:, 0]
    masses[:, varied] += 0.8 * width[varied] * ndtri(0.01 + 0.98 * uniform[:, 1:])
    return masses


def lens_light(
    shape: np.ndarray, center_width: float, pixel: float, radius: float, stagger: float = 1.0
) -> Part:
    """Gaussians of one shape whose σ double from under a pixel to the stamp's `radius`."""
    smallest = 0.35 * pixel
    count = int(np.log2(radius / smallest)) + 1
    ladder = stagger * np.geomspace(smallest, 0.75 * radius, max(count, 3))
    values = np.append(shape[:4], 0.0)
    mean, width = values * [1, 1, 0, 0, 0], np.array([center_width] * 2 + [0.3, 0.3, 0.15])
    return _light("lens", values, mean, width, (-0.35, 0.35), ladder)


def clump(role: Role, position: np.ndarray, size: float, reach: float, pixel: float) -> Part:
    """A small galaxy or a knot of σ near `size`, expected within `reach` of `position`, arcsec."""
    values = np.array([*position, 0, 0, np.log(size)])
    mean = np.array([*position, 0, 0, np.log(SOURCE_SIZE[0])])
    width = np.array([reach, reach, 0.2, 0.2, SOURCE_SIZE[1] * (1 if role == "source" else 2)])
    smallest = np.log(SMALLEST_SIGMA * pixel / CLUMP_LADDER[0])
    largest = max(np.log(0.6 if role == "source" else 1.2), smallest + 0.5)
    return _light(role, values, mean, width, (smallest, largest), CLUMP_LADDER)


def source_clump(
    position: np.ndarray, size: float, reach: float, pixel: float, expected: Expectation
) -> Part:
    """A clump of the source. Simple simulations, whose mass ignores the light, have larger ones."""
    part = clump("source", position, size, reach, pixel)
    if expected.follows_light:
        return part
    larger = np.array([0, 0, 0, 0, 1.0])
    return replace(part, mean=part.mean + larger, high=part.high + larger)


def on_pixels(part: Part, pixel: float) -> Part:
    """A clump that may be as small as these pixels allow."""
    low = np.append(
        part.low[:4], min(np.log(SMALLEST_SIGMA * pixel / CLUMP_LADDER[0]), part.high[4])
    )
    return replace(part, low=low).at(part.values)


def _light(
    role: Role,
    values: np.ndarray,
    mean: np.ndarray,
    width: np.ndarray,
    log_sizes: tuple[float, float],
    ladder: np.ndarray,
) -> Part:
    e = MAX_LIGHT_ELLIPTICITY
    low = np.array([-np.inf, -np.inf, -e, -e, log_sizes[0]])
    high = np.array([np.inf, np.inf, e, e, log_sizes[1]])
    return Part(role, values, mean, width, low, high, ladder).at(values)
