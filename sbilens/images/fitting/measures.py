"""What follows from a fit beside its parameters, in forms that the slope hardly changes.

With t = slope − 1, time delays and the source's size go as t, and its flux as t². So each is
divided by its power of t here, and a posterior's own draws of the slope put that back.
"""

from dataclasses import dataclass

import numpy as np

from .masses import SLOPE, THETA_E
from .photometry import GalaxyLight
from .points.images import optics
from .solver import Solution

STEP = 1e-4
POWERS = {"source_flux": 2, "source_radius": 1, "magnification": -2, "fermat": 1}


@dataclass(frozen=True)
class Measure:
    """(K,) values, with their formal covariance. `follows` times ln θ_E has been taken off them."""

    values: np.ndarray
    covariance: np.ndarray
    follows: float = 0.0


def reduced(name: str, values: np.ndarray, slope: np.ndarray | float) -> np.ndarray:
    """Without their power of the slope. Whatever must be positive becomes a logarithm."""
    values = values / np.maximum(slope - 1, 0.1) ** POWERS.get(name, 0)
    return values if name in ("fermat", "lens_shape") else np.log(np.abs(values))


def restored(name: str, values: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The inverse of `reduced`, but for a magnification's sign."""
    values = values if name in ("fermat", "lens_shape") else np.exp(values.clip(-80, 80))
    return values * np.maximum(slope - 1, 0.1) ** POWERS.get(name, 0)


def light_measures(
    galaxy: GalaxyLight, source: dict[str, float], slope: float
) -> dict[str, Measure]:
    """Those of the source have no formal errors, which would be far below their real ones."""
    pairs = zip(("lens_flux", "lens_radius"), galaxy.logs, galaxy.errors, strict=True)
    found = {
        name: Measure(np.array([value]), np.array([[error**2]])) for name, value, error in pairs
    }
    found["lens_shape"] = Measure(galaxy.ellipticity, np.eye(2) * (0.1 * galaxy.errors[1]) ** 2)
    for name, value in source.items():
        found[name] = Measure(reduced(name, np.array([value]), slope), np.full((1, 1), 1e-4))
    return found


def effective_radius(solution: Solution, covariance: np.ndarray) -> Measure:
    """The Einstein radius of a lens and its satellites, which follows θ_E only in part."""
    mass = solution.scene.mass
    varied = [k for k, name in enumerate(mass.names) if name.endswith("theta_E")]
    steps = mass.values + 0.01 * np.vstack(
        [np.zeros(len(mass.names)), np.eye(len(mass.names))[varied]]
    )
    radius, *moved = np.log([mass.model.mass(own).einstein_radius() for own in steps])
    slopes, spread = (np.array(moved) - radius) / 0.01, covariance[np.ix_(varied, varied)]
    follows = float(
        np.clip(slopes @ spread[:, THETA_E] / spread[THETA_E, THETA_E] * mass["theta_E"], 0, 1)
    )
    slopes[THETA_E] -= follows / mass["theta_E"]
    value = radius - follows * np.log(mass["theta_E"])
    return Measure(np.array([value]), np.array([[slopes @ spread @ slopes + 1e-7]]), follows)


def image_measures(
    solution: Solution, covariance: np.ndarray, order: np.ndarray
) -> dict[str, Measure]:
    """Of points in this order: their magnifications, and Fermat potentials less the first's."""
    vectors = solution.scene.vector() + STEP * np.eye(len(covariance) + 1, len(covariance), -1)
    fermat, magnification, _ = optics(solution, vectors)
    own = {
        "fermat": fermat[:, order[1:]] - fermat[:, order[:1]],
        "magnification": magnification[:, order],
    }
    found = {}
    for name, values in own.items():
        values = reduced(name, values, vectors[:, SLOPE, None])
        slopes = (values[1:] - values[0]) / STEP
        found[name] = Measure(values[0], slopes.T @ covariance @ slopes)
    return found
