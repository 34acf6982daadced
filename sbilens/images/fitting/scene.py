"""What is fitted: a mass, and lights that are each a few concentric Gaussians."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from sbilens.simulators.lensing.rays import trace

from .gaussians import SHAPE, draw_derivatives, draw_gaussians
from .masses import MassModel

DEFLECTION_STEP = 1e-3  # large enough for float32, and small enough for a straight line

Role = Literal["lens", "source", "neighbour"]


class Ellipse(NamedTuple):
    """A centre in arcsec, and e1 and e2."""

    center: np.ndarray
    ellipticity: np.ndarray

    def flattened(self, factor: float) -> "Ellipse":
        return Ellipse(self.center, self.ellipticity * factor)


@dataclass(frozen=True)
class FitPart:
    """Named values with independent Gaussian priors.

    They stay between `low` and `high`, and the ellipticity's modulus under the `high` of e1.
    """

    names: tuple[str, ...]
    values: np.ndarray
    mean: np.ndarray
    width: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __getitem__(self, name: str) -> float:
        return self.values[self.names.index(name)]

    def at(self, values: np.ndarray) -> Self:
        """The part with other values, brought within its bounds."""
        if not self.names:
            return self
        values = np.minimum(np.maximum(values, self.low), self.high)
        e1, e2 = self.names.index("e1"), self.names.index("e2")
        if (modulus := (values[e1] ** 2 + values[e2] ** 2) ** 0.5) > self.high[e1]:
            values[[e1, e2]] *= self.high[e1] / modulus
        return type(self)(**vars(self) | {"values": values})

    @property
    def pulls(self) -> np.ndarray:
        """How many widths each value lies from its prior's mean."""
        return (self.values - self.mean) / self.width

    @property
    def center(self) -> np.ndarray:
        return np.array([self["center_x"], self["center_y"]])

    @property
    def ellipse(self) -> Ellipse:
        return Ellipse(self.center, np.array([self["e1"], self["e2"]]))


@dataclass(frozen=True)
class Light(FitPart):
    """Gaussians of one SHAPE, with σ in the ratios of `ladder`."""

    role: Role
    ladder: np.ndarray

    @property
    def size(self) -> float:
        return np.exp(self["log_size"])

    @property
    def sigmas(self) -> np.ndarray:
        """On the intermediate axis, arcsec."""
        return self.size * self.ladder


@dataclass(frozen=True)
class FitMass(FitPart):
    model: MassModel

    def trace(self, rays: np.ndarray) -> Sequence[np.ndarray]:
        """The source-plane x and y of rays, (2, ...) arcsec."""
        x, y = np.ascontiguousarray(rays, np.float32)
        if not self.names:
            return x, y
        traced = trace(self.model.tables(self.values), x.ravel(), y.ravel())
        return [axis.reshape(x.shape) for axis in traced]


_NONE = np.empty(0)
NO_MASS = FitMass((), _NONE, _NONE, _NONE, _NONE, _NONE, MassModel())


@dataclass(frozen=True)
class FitScene:
    """The parameters that enter nonlinearly. Each Gaussian's amplitude is solved for, by band."""

    lights: tuple[Light, ...]
    mass: FitMass = NO_MASS

    def vector(self, field: str = "values") -> np.ndarray:
        """One field of every part, end to end, with the mass first."""
        return np.concatenate([getattr(part, field) for part in (self.mass, *self.lights)])

    def split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the mass's rows and the lights', (lights, 5, ...), of anything in that order."""
        start = len(self.mass.names)
        return vector[:start], vector[start:].reshape(-1, len(SHAPE), *vector.shape[1:])

    def at(self, vector: np.ndarray) -> "FitScene":
        mass, shapes = self.split(vector)
        return FitScene(tuple(map(Light.at, self.lights, shapes)), self.mass.at(mass))

    def plus(self, *lights: Light) -> "FitScene":
        return replace(self, lights=(*self.lights, *lights))

    def having(self, *roles: Role) -> tuple[Light, ...]:
        return tuple(part for part in self.lights if part.role in roles)

    def rows(self) -> Iterator[tuple[Light, slice]]:
        """Each light, with the place of its Gaussians among all of them."""
        start = 0
        for part in self.lights:
            yield part, slice(start, start := start + len(part.ladder))

    def selects(self, *roles: Role) -> np.ndarray:
        """Which Gaussians have one of these roles."""
        chosen = [part.role in roles for part in self.lights]
        return np.repeat(chosen, [len(part.ladder) for part in self.lights])


class Drawing:
    """A scene on one grid of rays, (2, S, M), before the PSF."""

    def __init__(self, scene: FitScene, rays: np.ndarray) -> None:
        self.scene, self.rays, self.traced = scene, rays, scene.mass.trace(rays)

    def _rays_of(self, part: Light) -> Sequence[np.ndarray] | np.ndarray:
        return self.traced if part.role == "source" else self.rays

    def gaussians(self) -> np.ndarray:
        """(K, M): the image of each Gaussian."""
        count = sum(len(part.ladder) for part in self.scene.lights)
        images = np.zeros((count, self.rays.shape[2]), np.float32)
        for part, rows in self.scene.rows():
            x, y = self._rays_of(part)
            draw_gaussians(x, y, part.values, part.ladder, images[rows])
        return images

    def image(self, amplitudes: np.ndarray) -> np.ndarray:
        """(M,): the Gaussians' weighted sum. Dark ones are not drawn."""
        image = np.zeros(self.rays.shape[2], np.float32)
        for part, rows in self.scene.rows():
            if (lit := amplitudes[rows] > 0).any():
                x, y = self._rays_of(part)
                own = np.zeros((lit.sum(), len(image)), np.float32)
                draw_gaussians(x, y, part.values, part.ladder[lit], own)
                image += amplitudes[rows][lit].astype(np.float32) @ own
        return image

    def derivatives(self, amplitudes: np.ndarray) -> np.ndarray:
        """(P, M): how the summed image changes with each value of the scene's vector."""
        scene = self.scene
        images = np.zeros((len(scene.vector()), self.rays.shape[2]), np.float32)
        by_mass, by_light = scene.split(images)
        by_source_position, change = np.zeros_like(self.rays), np.empty_like(self.rays)
        for (part, rows), out in zip(scene.rows(), by_light, strict=True):
            x, y = self._rays_of(part)
            by_ray = by_source_position if part.role == "source" else by_source_position[:0]
            draw_derivatives(x, y, part.values, part.ladder, amplitudes[rows], out, by_ray)
        # Deflecting a ray further is the same as moving the source the other way. One more trace
        # is quicker than its derivative.
        steps = scene.mass.values + DEFLECTION_STEP * np.eye(len(by_mass))
        tables = scene.mass.model.tables(steps) if len(steps) else ()
        for table, out in zip(tables, by_mass, strict=True):
            moved = trace(table, *self.rays.reshape(2, -1))
            for start, end, into in zip(self.traced, moved, change, strict=True):
                np.subtract(start.ravel(), end, out=into.ravel())
            np.einsum("asm,asm->m", change, by_source_position, out=out)
        by_mass *= np.float32(1 / DEFLECTION_STEP)
        return images
