"""The images of a point must come from one place, give or take what substructure moves them by."""

from dataclasses import dataclass

import numpy as np

from sbilens.simulators.lensing.rays import trace_each

from ..scene import DEFLECTION_STEP, FitScene

SOURCE_SHARE = 0.25  # of the allowance, which also applies in the source plane
_STEPS = DEFLECTION_STEP * np.array([0, 1, -1, 1j, -1j])[:, None]


def mapped(tables: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where (H, K) places x + iy are traced to by H masses, (H, K, 2), and ∂β/∂θ, (H, K, 2, 2)."""
    rays = (places[:, None] + _STEPS).reshape(len(places), -1)
    traced = trace_each(tables, rays.real.astype(np.float32), rays.imag.astype(np.float32))
    beta = np.moveaxis(traced.astype(float).reshape(2, len(places), len(_STEPS), -1), 0, -1)
    change = (beta[:, 1::2] - beta[:, 2::2]) / (2 * DEFLECTION_STEP)
    return beta[:, 0], np.moveaxis(change, 1, -1)


@dataclass(frozen=True)
class PlaceConstraint:
    """A scene's K points, traced to `beta`, (K, 2).

    `mean`, (2, 2K), gives their common source, and `whitening`, (2K, 2K), their misses in σ.
    """

    scene: FitScene
    beta: np.ndarray
    jacobians: np.ndarray
    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, scene: FitScene) -> "PlaceConstraint":
        mass = scene.mass
        (beta,), (jacobians,) = mapped(mass.model.tables(mass.values[None]), scene.places[None])
        spread = scene.allowance**2 * (jacobians @ jacobians.mT + SOURCE_SHARE**2 * np.eye(2))
        precisions = np.linalg.inv(spread)
        mean = np.linalg.solve(precisions.sum(axis=0), np.hstack(list(precisions)))
        centring = (np.eye(beta.size) - np.tile(mean, (len(beta), 1))).reshape(len(beta), 2, -1)
        whitening = np.linalg.cholesky(precisions).mT @ centring
        return cls(scene, beta, jacobians, mean, whitening.reshape(beta.size, -1))

    @property
    def source(self) -> np.ndarray:
        return self.mean @ self.beta.ravel()

    @property
    def misses(self) -> np.ndarray:
        return self.whitening @ self.beta.ravel()

    def changes(self) -> np.ndarray:
        """(P, 2K): how `beta` changes with each value of the scene's vector."""
        scene, count = self.scene, len(self.scene.mass.names)
        changes = np.zeros((len(scene.vector()), *self.beta.shape))
        by_mass, by_light = scene.split(changes)
        steps = scene.mass.values + DEFLECTION_STEP * np.eye(count)
        moved, _ = mapped(scene.mass.model.tables(steps), np.tile(scene.places, (count, 1)))
        by_mass[:] = (moved - self.beta) / DEFLECTION_STEP
        pairs = zip(scene.lights, by_light, strict=True)
        for index, out in enumerate(out for part, out in pairs if part.role == "point"):
            out[:, index] = self.jacobians[index].T
        return changes.reshape(len(changes), -1)
