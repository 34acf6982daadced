"""Hamiltonian Monte Carlo in many short chains at once, scaled by the posterior's own curvature."""

import numpy as np
from scipy.optimize import minimize

from sbilens.populations.joint.model import JointModel

_WARM_UP = (12, 20)  # iterations, before each of which the curvature is measured again
_ACCEPTANCE = 0.8
_MOST_LEAPS = 12
_NUDGE = 1e-5


def find_peak(model: JointModel, start: np.ndarray, root: np.ndarray) -> np.ndarray:
    """(H,), for a model with one of `widths`, by steps that a `curvature_root` scales."""

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _evaluated(model, (start + root @ step)[None])
        return -max(value[0], -1e30), -gradient[0] @ root

    found = minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options={"gtol": 0.01})
    return model.folded((start + root @ found.x)[None])[0]


def curvature_root(model: JointModel, points: np.ndarray) -> np.ndarray:
    """R (H, H), where R Rᵀ is the inverse of the curvature, averaged over points (K, H)."""
    _, gradient = model.log_density(points)
    nudged = [model.log_density(points + step)[1] for step in _NUDGE * np.eye(points.shape[1])]
    curvature = np.mean(gradient - nudged, axis=1) / _NUDGE
    scales = np.sqrt(np.abs(np.diag(curvature)) + 1e-9)
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 / np.outer(scales, scales))
    return vectors / np.sqrt(np.abs(values) + 1e-9) / scales[:, None]


class Chains:
    """One chain for each of the model's `widths`, warmed up from near its peak."""

    def __init__(self, model: JointModel, peak: np.ndarray, root: np.ndarray) -> None:
        self._model, self._rng = model, np.random.default_rng(0)
        self._root, self._step, self._path = root, 0.3, 1.5
        self.points = np.tile(peak, (len(model.widths), 1))
        for stage, iterations in enumerate(_WARM_UP):
            if stage:
                self.points = model.folded(self.points)
                self._root = curvature_root(model, self.points)
            self.run(iterations, tuning=True)

    def run(self, iterations: int, *, tuning: bool = False) -> np.ndarray:
        """The next points (iterations, K, H), with no negative scatter."""
        state, found = (self.points, *_evaluated(self._model, self.points)), []
        for _ in range(iterations):
            state, acceptance = self._iterate(*state)
            found.append(self._model.folded(state[0]))
            if tuning:
                self._step *= np.exp(acceptance - _ACCEPTANCE)
        self.points = state[0]
        if tuning:  # along a curved ridge the posterior is longer than its curvature says
            scaled = np.linalg.solve(self._root, np.concatenate(found[iterations // 2 :]).T)
            self._path = max(1.5, 1.2 * scaled.std(axis=1).max())
        return np.array(found)

    def _iterate(
        self, points: np.ndarray, value: np.ndarray, gradient: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], float]:
        rng, root = self._rng, self._root
        step = self._step * rng.uniform(0.4, 1.4, (len(points), 1))
        initial = rng.standard_normal(points.shape)
        moved, momentum = points, initial + step / 2 * gradient @ root
        for _ in range(min(int(np.ceil(self._path / self._step)), _MOST_LEAPS)):
            moved = moved + step * momentum @ root.T
            new_value, new_gradient = _evaluated(self._model, moved)
            momentum = momentum + step * new_gradient @ root
        momentum -= step / 2 * new_gradient @ root
        kinetic = (np.vecdot(momentum, momentum) - np.vecdot(initial, initial)) / 2
        chance = np.exp(np.minimum(new_value - value - kinetic, 0))
        taken = rng.random(len(points)) < chance
        state = (
            np.where(taken[:, None], moved, points),
            np.where(taken, new_value, value),
            np.where(taken[:, None], new_gradient, gradient),
        )
        return state, float(chance.mean())


def _evaluated(model: JointModel, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point so far out that the arithmetic fails has no density."""
    with np.errstate(all="ignore"):
        value, gradient = model.log_density(points)
        sound = np.isfinite(value) & (np.abs(gradient).max(axis=1) < 1e30)
    return np.where(sound, value, -np.inf), np.where(sound[:, None], gradient, 0)
