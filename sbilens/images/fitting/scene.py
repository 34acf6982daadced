"""What is fitted: a mass, and lights that are each some Gaussians or a point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from sbilens.simulators.lensing.rays import trace

from .gaussians import draw_derivatives, draw_gaussians, draw_nodes, node_gradient
from .masses import MassModel

DEFLECTION_STEP = 1e-3  # large enough for float32, and small enough for a straight line

Role = Literal["lens", "source", "neighbour", "point"]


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
        if "e1" in self.names:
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
    """Gaussians of one SHAPE, with σ in the ratios of `ladder`. A point has just a centre.

    A neighbour that `weighs` is known to be a satellite.
    """

    role: Role
    ladder: np.ndarray
    weighs: bool = field(default=False, kw_only=True)

    @property
    def size(self) -> float:
        return np.exp(self["log_size"])

    @property
    def sigmas(self) -> np.ndarray:
        """On the intermediate axis, arcsec."""
        return self.size * self.ladder

    def draw(self, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        """Add each Gaussian's image, on rays (S, M), to its row of `out`."""
        draw_gaussians(x, y, self.values, self.ladder, out)

    def differentiate(
        self,
        x: np.ndarray,
        y: np.ndarray,
        amplitudes: np.ndarray,
        out: np.ndarray,
        by_ray: np.ndarray,
    ) -> None:
        """As `draw_derivatives`."""
        draw_derivatives(x, y, self.values, self.ladder, amplitudes, out, by_ray)


@dataclass(frozen=True)
class Texture(Light):
    """Round Gaussians of either sign at `offsets`, (K, 2), which move and grow together.

    `scatter`, (bands, K), is the prior σ of their amplitudes.
    """

    offsets: np.ndarray
    scatter: np.ndarray

    @property
    def nodes(self) -> np.ndarray:
        """(K, 3): x, y and σ."""
        return np.column_stack([self.center + self.size * self.offsets, self.sigmas])

    def draw(self, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        draw_nodes(x, y, self.nodes, out)

    def differentiate(
        self,
        x: np.ndarray,
        y: np.ndarray,
        amplitudes: np.ndarray,
        out: np.ndarray,
        by_ray: np.ndarray,
    ) -> None:
        gradient = node_gradient(x, y, self.nodes, amplitudes)
        by_ray += gradient
        out[:2] += gradient.sum(axis=1)
        center_x, center_y = self.center.astype(np.float32)
        out[2] += (gradient[0] * (x - center_x) + gradient[1] * (y - center_y)).sum(axis=0)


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
    """The parameters that enter nonlinearly. Each Gaussian's amplitude is solved for, by band.

    `allowance` is how far, in arcsec, a point may lie from where the mass puts it.
    """

    lights: tuple[Light, ...]
    mass: FitMass = NO_MASS
    allowance: float = 0.02

    def vector(self, field: str = "values") -> np.ndarray:
        """One field of every part, end to end, with the mass first."""
        return np.concatenate([getattr(part, field) for part in (self.mass, *self.lights)])

    def split(self, vector: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Views of the mass's rows and each light's, of anything in that order."""
        start = len(self.mass.names)
        mass = vector[:start]
        return mass, [vector[start : (start := start + len(part.names))] for part in self.lights]

    def at(self, vector: np.ndarray) -> "FitScene":
        mass, shapes = self.split(vector)
        return FitScene(
            tuple(map(Light.at, self.lights, shapes)), self.mass.at(mass), self.allowance
        )

    def plus(self, *lights: Light) -> "FitScene":
        return replace(self, lights=(*self.lights, *lights))

    def having(self, *roles: Role) -> tuple[Light, ...]:
        return tuple(part for part in self.lights if part.role in roles)

    @property
    def places(self) -> np.ndarray:
        """Of the points, as x + iy."""
        return np.array([complex(*part.center) for part in self.having("point")], complex)

    def rows(self) -> Iterator[tuple[Light, slice]]:
        """Each light, with the place of its Gaussians among all of them."""
        start = 0
        for part in self.lights:
            yield part, slice(start, start := start + len(part.ladder))

    def each(self, value: Callable[[Light], object]) -> np.ndarray:
        """Something of each light, repeated for each of its Gaussians."""
        return np.repeat(
            np.array(list(map(value, self.lights))), [len(p.ladder) for p in self.lights]
        )

    def selects(self, *roles: Role) -> np.ndarray:
        """Which Gaussians have one of these roles."""
        return self.each(lambda part: part.role in roles)


class Drawing:
    """A scene on one grid of rays, (2, S, M), before the PSF. So its points are left out."""

    def __init__(self, scene: FitScene, rays: np.ndarray) -> None:
        self.scene, self.rays, self.traced = scene, rays, scene.mass.trace(rays)

    def _rays_of(self, part: Light) -> Sequence[np.ndarray] | np.ndarray:
        return self.traced if part.role == "source" else self.rays

    def gaussians(self) -> np.ndarray:
        """(K, M): the image of each Gaussian."""
        count = sum(len(part.ladder) for part in self.scene.lights)
        images = np.zeros((count, self.rays.shape[2]), np.float32)
        for part, rows in self.scene.rows():
            if part.role != "point":
                x, y = self._rays_of(part)
                part.draw(x, y, images[rows])
        return images

    def image(self, amplitudes: np.ndarray) -> np.ndarray:
        """(M,): the Gaussians' weighted sum. Dark lights are not drawn."""
        image = np.zeros(self.rays.shape[2], np.float32)
        for part, rows in self.scene.rows():
            if part.role != "point" and amplitudes[rows].any():
                x, y = self._rays_of(part)
                part.draw(x, y, own := np.zeros((len(part.ladder), len(image)), np.float32))
                image += amplitudes[rows].astype(np.float32) @ own
        return image

    def derivatives(self, amplitudes: np.ndarray) -> np.ndarray:
        """(P, M): how the summed image changes with each value of the scene's vector."""
        scene = self.scene
        images = np.zeros((len(scene.vector()), self.rays.shape[2]), np.float32)
        by_mass, by_light = scene.split(images)
        by_source_position = np.zeros_like(self.rays)
        for (part, rows), out in zip(scene.rows(), by_light, strict=True):
            if part.role != "point":
                x, y = self._rays_of(part)
                by_ray = by_source_position if part.role == "source" else by_source_position[:0]
                part.differentiate(x, y, amplitudes[rows], out, by_ray)
        if len(by_mass):
            # Deflecting a ray further is the same as moving the source the other way.
            for change, out in zip(self._deflection_changes(), by_mass, strict=True):
                np.einsum(
                    "asm,asm->m", change.reshape(self.rays.shape), by_source_position, out=out
                )
            by_mass *= np.float32(1 / DEFLECTION_STEP)
        return images

    def _deflection_changes(self) -> Iterator[np.ndarray]:
        """For a step in each value of the mass. A trace of what it moves is the quickest way."""
        mass, rays = self.scene.mass, self.rays.reshape(2, -1)
        table, before = mass.model.tables(mass.values), {}
        for stepped in mass.model.tables(mass.values + DEFLECTION_STEP * np.eye(len(mass.values))):
            moved = (stepped != table).any(axis=1)
            if (key := moved.tobytes()) not in before:
                before[key] = np.array(trace(table[moved], *rays))
            yield before[key] - trace(stepped[moved], *rays)
