"""What is expected of a galaxy-scale lens, as parts with their priors and bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from .gaussians import SHAPE
from .masses import CENTER, ELLIPTICITY, MASS, SHEAR, THETA_E, Extra, MassModel, mass_vector
from .scene import Ellipse, FitMass, Light, Role, Texture

THETA_E_RANGE = (0.3, 3.5)  # arcsec: searched when there are no draws
HIGHEST_MASS = mass_vector(8.0, 0.55, np.inf, 0.4, 2.75)  # down to an axis ratio of 0.29
LOWEST_MASS = mass_vector(0.2, -0.55, -np.inf, -0.4, 1.3)
MAX_LIGHT_ELLIPTICITY = 0.8
ROUNDER_THAN_LIGHT = 0.85
FLATTEST_HALO = 0.45  # the ellipticity at which mass stops following a disc
SLOPE_PRIOR = (2.03, 0.19)
HELD_WIDTH = 1e-5
WIDENING = 3.0  # of the draws' spread, which is not to be trusted on real data
SOURCE_SIZE = (0.1, 0.7)  # median σ in arcsec, and the scatter of its logarithm
CLUMP_LADDER = np.array([0.5, 1.0, 2.2])
HOST_LADDER = np.array([0.3, 0.6, 1.2, 2.4, 4.8])
HOST_SIZES = (0.07, 0.14, 0.4)  # arcsec: the least, the likeliest and the most
SMALLEST_SIGMA = 0.22  # pixels: narrower light falls between the rays
_IS_SIZE = np.array(SHAPE) == "log_size"


@dataclass(frozen=True)
class Expectation:
    """A Gaussian on MASS, (8,), from widened draws. It is all but flat if there are none.

    `held` values of the mass do not change, and there are `satellites` at known places.
    """

    mean: np.ndarray
    width: np.ndarray
    draws: np.ndarray
    follows_light: bool
    model: MassModel
    shear_width: float = 0.05
    held: Mapping[str, float] = field(default_factory=dict)
    satellites: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, draws: np.ndarray | None, follows_light: bool, model: MassModel) -> "Expectation":
        if draws is None:
            mean, width = mass_vector(1.3), mass_vector(2, 1, center=0.6, shear=1, slope=2)
            return cls(mean, width, np.empty((0, len(mean))), follows_light, model)
        least = mass_vector(0.1 * float(np.median(draws[:, THETA_E])), 0.1, 0.1, 0.1, slope=0.3)
        width = np.maximum(WIDENING * draws.std(axis=0), least)
        return cls(draws.mean(axis=0), width, draws, follows_light, model)

    def surprise(self, theta_e: np.ndarray | float) -> np.ndarray:
        """−ln of a heavy-tailed density for θ_E, so that clear arcs can overrule the draws."""
        return 4 * np.log1p(2 * ((theta_e - self.mean[THETA_E]) / self.width[THETA_E]) ** 2)

    @property
    def largest_radius(self) -> float:
        """The largest θ_E worth a search, arcsec."""
        radii = self.draws[:, THETA_E]
        return float(np.percentile(radii, 95)) if len(radii) else THETA_E_RANGE[1]


def mass_part(values: np.ndarray, light: Ellipse, expected: Expectation) -> FitMass:
    """A mass that roughly follows a light of this shape, and is roughly as expected."""
    mean, width = _about_light(light, expected)
    precision = width**-2 + expected.width**-2
    mean = (mean / width**2 + expected.mean / expected.width**2) / precision
    model, main = expected.model, np.array([mean, precision**-0.5, LOWEST_MASS, HIGHEST_MASS])
    values = values.copy()
    for name, value in expected.held.items():
        values[MASS.index(name)], main[:2, MASS.index(name)] = value, (value, HELD_WIDTH)
    mean, width, low, high = np.column_stack([main, *_extra_columns(model)])
    return FitMass(model.names, values, mean, width, low, high, model).at(values)


def with_extras(
    mass: FitMass, extras: Mapping[str, Extra], values: Mapping[str, float] | None = None
) -> FitMass:
    """The mass with these extras in place of its own. They start at `values`, or as they were."""
    model, count = MassModel(extras), len(MASS)
    main = np.array([mass.mean, mass.width, mass.low, mass.high])[:, :count]
    mean, width, low, high = np.column_stack([main, *_extra_columns(model)])
    known = dict(zip(mass.names, mass.values, strict=True))
    if values is not None:
        known = {k: v for k, v in known.items() if not k.endswith(".theta_E")} | dict(values)
    start = np.array([known.get(*pair) for pair in zip(model.names, mean, strict=True)])
    return FitMass(model.names, start, mean, width, low, high, model).at(start)


def _extra_columns(model: MassModel) -> list[np.ndarray]:
    """The mean, width and bounds of each value after MASS."""
    return [
        np.array([*prior, 0 if name.endswith(".theta_E") else -np.inf, np.inf])
        for name, prior in model.extra_priors.items()
    ]


def shape_penalty(mass: FitMass) -> float:
    """The mass's χ² against its prior, but for θ_E, which `Expectation.surprise` judges."""
    return float(np.square(np.delete(mass.pulls, THETA_E)).sum())


def _about_light(light: Ellipse, expected: Expectation) -> tuple[np.ndarray, np.ndarray]:
    """The means and widths, (8,), of a mass under a light of this shape."""
    if not expected.follows_light:
        width = mass_vector(np.inf, 0.2, center=1.0, shear=0.08, slope=SLOPE_PRIOR[1])
        return mass_vector(1, center=expected.mean[CENTER], slope=SLOPE_PRIOR[0]), width
    flatness = float(np.hypot(*light.ellipticity))
    ellipticity = ROUNDER_THAN_LIGHT * light.ellipticity / np.hypot(1, flatness / FLATTEST_HALO)
    width = mass_vector(
        np.inf, np.hypot(0.08, 0.2 * flatness), 0.04, expected.shear_width, SLOPE_PRIOR[1]
    )
    return mass_vector(1, ellipticity, light.center, slope=SLOPE_PRIOR[0]), width


def trial_masses(
    light: Ellipse, expected: Expectation, radii: tuple[float, float], count: int
) -> np.ndarray:
    """(K, P): the draws, then isothermal masses that fill the prior evenly, always the same."""
    draws = expected.draws[:256].copy()
    if expected.follows_light:
        draws[:, CENTER] = light.center
    steps = np.sqrt([2, 3, 5, 7, 11]) % 1
    size, *shape = ((0.5 + np.arange(1, count + 1)[:, None] * steps) % 1).T
    mean, width = _about_light(light, expected)
    masses, varied = np.tile(mean, (count, 1)), ELLIPTICITY + SHEAR
    masses[:, THETA_E] = radii[0] * (radii[1] / radii[0]) ** size
    masses[:, varied] += 0.8 * width[varied] * ndtri(0.01 + 0.98 * np.transpose(shape))
    extras = [start for start, _ in expected.model.extra_priors.values()]
    return np.hstack([np.vstack([draws, masses]), np.tile(extras, (len(draws) + count, 1))])


def lens_light(
    shape: Ellipse, center_width: float, pixel: float, radius: float, stagger: float = 1.0
) -> Light:
    """Gaussians of one shape whose σ double from under a pixel to the stamp's `radius`."""
    smallest = 0.35 * pixel
    count = int(np.log2(radius / smallest)) + 1
    ladder = stagger * np.geomspace(smallest, 0.75 * radius, max(count, 3))
    values, mean = _shape(*shape, 0.0), _shape(shape.center, 0.0, 0.0)
    return _light("lens", values, mean, _shape(center_width, 0.3, 0.15), (-0.35, 0.35), ladder)


def clump(role: Role, position: np.ndarray, size: float, reach: float, pixel: float) -> Light:
    """A small galaxy or a knot of σ near `size`, expected within `reach` of `position`, arcsec."""
    values, mean = (_shape(position, 0.0, np.log(sigma)) for sigma in (size, SOURCE_SIZE[0]))
    width = _shape(reach, 0.2, SOURCE_SIZE[1] * (1 if role == "source" else 2))
    smallest = np.log(SMALLEST_SIGMA * pixel / CLUMP_LADDER[0])
    largest = max(np.log(0.6 if role == "source" else 1.2), smallest + 0.5)
    return _light(role, values, mean, width, (smallest, largest), CLUMP_LADDER)


def source_clump(
    position: np.ndarray, size: float, reach: float, pixel: float, expected: Expectation
) -> Light:
    """A clump of the source. Simple simulations, whose mass ignores the light, have larger ones."""
    part = clump("source", position, size, reach, pixel)
    if expected.follows_light:
        return part
    return replace(part, mean=part.mean + _IS_SIZE, high=part.high + _IS_SIZE)


def on_pixels(part: Light, pixel: float) -> Light:
    """The light with its Gaussians, if it is a clump, as small as these pixels allow."""
    if part.role == "lens":
        finer = part.ladder[0] / 2
        return replace(part, ladder=np.append(finer, part.ladder)) if finer > 0.3 * pixel else part
    if part.names != SHAPE or part.ladder is HOST_LADDER:
        return part
    smallest = np.minimum(np.log(SMALLEST_SIGMA * pixel / CLUMP_LADDER[0]), part.high)
    return replace(part, low=np.where(_IS_SIZE, smallest, part.low)).at(part.values)


def host(place: np.ndarray) -> Light:
    """A quasar's galaxy, which may not be so small as to pass for the point."""
    values, width = _shape(place, 0.0, np.log(HOST_SIZES[1])), _shape(0.1, 0.2, SOURCE_SIZE[1])
    return _light("source", values, values, width, tuple(np.log(HOST_SIZES[::2])), HOST_LADDER)


def point(place: complex, reach: float) -> Light:
    """An image of a point, expected within `reach` arcsec of `place`."""
    values, free = np.array([place.real, place.imag]), np.full(2, np.inf)
    return Light(SHAPE[:2], values, values, np.full(2, reach), -free, free, "point", np.ones(1))


def texture_part(places: np.ndarray, sigmas: np.ndarray, scatter: np.ndarray) -> Texture:
    """Nodes at (K, 2) places, which follow the source as the mass moves and scales it."""
    center, free = np.average(places, 0, sigmas**-2), np.full(3, np.inf)
    values, names = np.append(center, 0.0), (*SHAPE[:2], "log_size")
    return Texture(
        names,
        values,
        values,
        np.full(3, 0.3),
        -free,
        free,
        "source",
        sigmas,
        places - center,
        scatter,
    )


def _shape(center: np.ndarray | float, e: np.ndarray | float, log_size: float) -> np.ndarray:
    """(5,) in the order of SHAPE. One number may stand for both of a pair."""
    return np.array([*center * np.ones(2), *e * np.ones(2), log_size])


def _light(
    role: Role,
    values: np.ndarray,
    mean: np.ndarray,
    width: np.ndarray,
    log_sizes: tuple[float, float],
    ladder: np.ndarray,
) -> Light:
    low = _shape(-np.inf, -MAX_LIGHT_ELLIPTICITY, log_sizes[0])
    high = _shape(np.inf, MAX_LIGHT_ELLIPTICITY, log_sizes[1])
    return Light(SHAPE, values, mean, width, low, high, role, ladder).at(values)
