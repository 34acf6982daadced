"""What is fitted: a mass, and parts of light that are each a few concentric Gaussians."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sbilens.simulators.images.kernels import trace_power_law

from .gaussians import SHAPE_SIZE, draw_derivatives, draw_gaussians

MASS = ("theta_E", "e1", "e2", "center_x", "center_y", "gamma1", "gamma2", "gamma")
DEFLECTION_STEP = 1e-3  # large enough for float32, and small enough for a straight line

Role = Literal["mass", "lens", "source", "neighbour"]


@dataclass(frozen=True)
class Part:
    """A mass (the values of MASS) or a light (a shape), with independent Gaussian priors.

    Values stay between `low` and `high`, and an ellipticity's modulus under its `high`.
    """

    role: Role
    values: np.ndarray
    mean: np.ndarray
    width: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ladder: np.ndarray

    def at(self, values: np.ndarray) -> "Part":
        """The part with other values, brought within its bounds."""
        values = np.minimum(np.maximum(values, self.low), self.high)
        e = 1 if self.role == "mass" else 2
        modulus = (values[e] ** 2 + values[e + 1] ** 2) ** 0.5
        if modulus > self.high[e]:
            values[e : e + 2] *= self.high[e] / modulus
        return Part(self.role, values, self.mean, self.width, self.low, self.high, self.ladder)

    @property
    def pulls(self) -> np.ndarray:
        """How many widths each value lies from its prior's mean."""
        return (self.values - self.mean) / self.width

    @property
    def sigmas(self) -> np.ndarray:
        """Of a light's Gaussians, on the intermediate axis, arcsec."""
        return np.exp(self.values[4]) * self.ladder


@dataclass(frozen=True)
class Scene:
    """The parameters that enter nonlinearly. Each Gaussian's amplitude is solved for, by band."""

    lights: tuple[Part, ...]
    mass: Part | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.lights if self.mass is None else (self.mass, *self.lights)

    def vector(self, field: str = "values") -> np.ndarray:
        """One field of every part, end to end, with the mass first."""
        return np.concatenate([getattr(part, field) for part in self.parts])

    def at(self, vector: np.ndarray) -> "Scene":
        start = 0 if self.mass is None else len(MASS)
        shapes = vector[start:].reshape(-1, SHAPE_SIZE)
        lights = tuple(part.at(shape) for part, shape in zip(self.lights, shapes, strict=True))
        return Scene(lights, self.mass and self.mass.at(vector[:start]))

    def plus(self, *lights: Part) -> "Scene":
        return replace(self, lights=(*self.lights, *lights))

    def having(self, *roles: Role) -> tuple[Part, ...]:
        return tuple(part for part in self.lights if part.role in roles)

    def rows(self) -> Iterator[tuple[Part, slice]]:
        """Each light, with the place of its Gaussians among all of them."""
        start = 0
        for part in self.lights:
            yield part, slice(start, start := start + len(part.ladder))

    def selects(self, *roles: Role) -> np.ndarray:
        """Which Gaussians have one of these roles."""
        chosen = [part.role in roles for part in self.lights]
        return np.repeat(chosen, [len(part.ladder) for part in self.lights])


def trace(rays: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Where rays, (2, ...) float32 arcsec, meet the source plane."""
    rays = np.ascontiguousarray(rays, np.float32)
    traced = np.empty_like(rays)
    trace_power_law(rays[0].ravel(), rays[1].ravel(), mass, traced[0].ravel(), traced[1].ravel())
    return traced


class Drawing:
    """A scene on one grid of rays, (2, S, M), before the PSF."""

    def __init__(self, scene: Scene, rays: np.ndarray) -> None:
        self.scene, self.rays = scene, rays
        self.traced = rays if scene.mass is None else trace(rays, scene.mass.values)

    def gaussians(self) -> np.ndarray:
        """(K, M): the image of each Gaussian."""
        count = sum(len(part.ladder) for part in self.scene.lights)
        images = np.zeros((count, self.rays.shape[2]), np.float32)
        for part, rows in self.scene.rows():
            x, y = self.traced if part.role == "source" else self.rays
            draw_gaussians(x, y, part.values, part.ladder, images[rows])
        return images

    def derivatives(self, amplitudes: np.ndarray) -> np.ndarray:
        """(P, M): how the summed image changes with each value of the scene's vector."""
        scene, (_, samples, pixels) = self.scene, self.rays.shape
        start = 0 if scene.mass is None else len(MASS)
        images = np.zeros((start + SHAPE_SIZE * len(scene.lights), pixels), np.float32)
        by_light = images[start:].reshape(-1, SHAPE_SIZE, pixels)
        by_source_position = np.zeros((2, samples, pixels), np.float32)
        for (part, rows), out in zip(scene.rows(), by_light, strict=True):
            x, y = self.traced if part.role == "source" else self.rays
            by_ray = by_source_position if part.role == "source" else by_source_position[:0]
            draw_derivatives(x, y, part.values, part.ladder, amplitudes[rows], out, by_ray)
        if scene.mass is not None:
            # Deflecting a ray further is the same as moving the source the other way.
            for index, change in enumerate(self._deflection_changes(scene.mass.values)):
                np.einsum("asm,asm->m", change, by_source_position, out=images[index])
            images[:start] *= np.float32(1 / DEFLECTION_STEP)
        return images

    def _deflection_changes(self, mass: np.ndarray) -> Iterator[np.ndarray]:
        """(2, S, M) for a step in each of MASS. One more trace is quicker than its derivative."""
        for step in DEFLECTION_STEP * np.eye(len(MASS)):
            yield self.traced - trace(self.rays, mass + step)
