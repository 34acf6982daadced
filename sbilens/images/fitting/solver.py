"""Levenberg–Marquardt on a scene, with the amplitudes projected out (Kaufman 1975)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs
from scipy.optimize import nnls

from .likelihood import FitLikelihood
from .points.places import PlaceConstraint
from .scene import Drawing, FitScene, Role, Texture

RIDGE = 2e-6  # on a unit diagonal: keeps a float32 Gram matrix of near-twins positive


@dataclass(frozen=True)
class BandSolution:
    """The best amplitudes, (K,), of one band's Gaussians and points.

    `images`, (K, N), are blurred. `columns` and `residual` are also whitened. A texture's
    amplitudes have a prior `precision`, which `gram` includes. The others are not negative.
    """

    likelihood: FitLikelihood
    drawing: Drawing
    images: np.ndarray
    columns: np.ndarray
    precision: np.ndarray
    gram: np.ndarray
    amplitudes: np.ndarray
    residual: np.ndarray

    def image(self, *roles: Role) -> np.ndarray:
        """(N,): the blurred light of the parts with these roles."""
        return self._amplitudes(roles) @ self.images

    def whitened(self, *roles: Role) -> np.ndarray:
        return self._amplitudes(roles) @ self.columns

    def _amplitudes(self, roles: Sequence[Role]) -> np.ndarray:
        return (self.amplitudes * self.drawing.scene.selects(*roles)).astype(np.float32)


class Solution:
    """A scene with its amplitudes solved for.

    Its cost is χ² / `temperature` − 2 ln(prior). A temperature above one stands for residuals that
    are not noise, and lets the priors count when the model is poor.
    """

    def __init__(
        self, scene: FitScene, likelihoods: Sequence[FitLikelihood], temperature: float = 1.0
    ) -> None:
        self.scene, self.likelihoods, self.temperature = scene, likelihoods, temperature
        self.bands = [_solve_band(scene, *each) for each in enumerate(likelihoods)]
        self.chi2 = sum(
            float(np.square(band.residual).sum(dtype=float) + band.precision @ band.amplitudes**2)
            for band in self.bands
        )
        self._width, self._pull = scene.vector("width"), scene.vector("pulls")
        self._penalty = float(self._pull @ self._pull)
        self.places = PlaceConstraint.of(scene) if scene.mass.names and len(scene.places) else None
        if self.places:
            self._penalty += float(np.square(self.places.misses).sum())

    @property
    def cost(self) -> float:
        return self.chi2 / self.temperature + self._penalty

    def at_temperature(self, temperature: float) -> "Solution":
        other = copy(self)
        other.temperature = temperature
        return other

    @property
    def theta_e(self) -> float:
        return float(self.scene.mass["theta_E"])

    @property
    def pixel(self) -> float:
        """The finest of the bands', arcsec."""
        return min(each.stamp.pixel for each in self.likelihoods)

    def of(self, scene: FitScene) -> "Solution":
        """Another scene, under the same likelihood."""
        return Solution(scene, self.likelihoods, self.temperature)

    def arc_powers(self) -> np.ndarray:
        """The squared signal-to-noise of the lensed source in each band."""
        return np.array([np.square(band.whitened("source")).sum() for band in self.bands], float)

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Half the cost's Gauss–Newton curvature, (P, P), and half its downhill gradient, (P,)."""
        curvature, downhill = np.diag(self._width**-2), -self._pull / self._width
        for band in self.bands:
            jacobian = band.likelihood.whiten(_derivatives(band))
            if len(active := np.flatnonzero(band.amplitudes)):
                cross = (band.columns @ jacobian.T)[active].astype(float)
                taken = np.zeros((len(band.columns), len(jacobian)), np.float32)
                taken[active] = dposv(band.gram[active][:, active], cross)[1]
                jacobian -= taken.T @ band.columns
                if band.precision.any():
                    held = taken.T * band.precision / self.temperature
                    curvature += held @ taken
                    downhill += held @ band.amplitudes
            curvature += (jacobian @ jacobian.T) / self.temperature
            downhill += (jacobian @ band.residual) / self.temperature
        if self.places:
            jacobian = self.places.changes() @ self.places.whitening.T
            curvature += jacobian @ jacobian.T
            downhill -= jacobian @ self.places.misses
        return curvature, downhill

    def refined(self, steps: int, tolerance: float = 0.5) -> "Solution":
        """The solution after at most so many steps, or once a step gains under `tolerance`."""
        best, damping = self, 3e-3
        low, high = self.scene.vector("low"), self.scene.vector("high")
        for _ in range(steps):
            curvature, downhill = best.normal_equations()
            values = best.scene.vector()
            held = ((values <= low) & (downhill < 0)) | ((values >= high) & (downhill > 0))
            scale = np.diag(curvature) * np.where(held, 1e9, 1)
            for _ in range(4):
                step = np.linalg.solve(curvature + np.diag(damping * scale), downhill)
                trial = self.of(best.scene.at(values + step))
                if trial.cost < best.cost:
                    break
                damping = max(damping * 8, 0.01)
            else:
                break
            gain, best, damping = best.cost - trial.cost, trial, max(damping / 6, 1e-5)
            if gain < tolerance:
                break
        return best


def _derivatives(band: BandSolution) -> np.ndarray:
    """(P, N): how the blurred model changes with each value of the scene's vector."""
    stamp, scene = band.likelihood.stamp, band.drawing.scene
    images = stamp.rough_blur(band.drawing.derivatives(band.amplitudes))
    for (part, rows), out in zip(scene.rows(), scene.split(images)[1], strict=True):
        if part.role == "point":
            out[:] = band.amplitudes[rows] * stamp.point_changes(part.center)
    return images


def _solve_band(scene: FitScene, index: int, likelihood: FitLikelihood) -> BandSolution:
    drawing = Drawing(scene, likelihood.stamp.rays)
    images = likelihood.stamp.blur(drawing.gaussians())
    precision = np.zeros(len(images))
    for part, rows in scene.rows():
        if part.role == "point":
            images[rows] = likelihood.stamp.point(part.center)
        elif isinstance(part, Texture):
            precision[rows] = part.scatter[index] ** -2
    columns = likelihood.whiten(images)
    gram = (columns @ columns.T).astype(float)
    # The constant holds at zero a Gaussian that misses every pixel.
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + RIDGE) + precision + 1e-9
    amplitudes = _amplitudes(gram, (columns @ likelihood.target).astype(float), precision > 0)
    residual = likelihood.target - amplitudes.astype(np.float32) @ columns
    return BandSolution(likelihood, drawing, images, columns, precision, gram, amplitudes, residual)


def _amplitudes(gram: np.ndarray, projection: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """As `non_negative`, but for the `signed` ones, which are eliminated first."""
    if not signed.any():
        return non_negative(gram, projection)
    cross, amplitudes = gram[signed][:, ~signed], np.empty(len(gram))
    solved = dposv(gram[signed][:, signed], np.column_stack([projection[signed], cross]))[1]
    left = gram[~signed][:, ~signed] - cross.T @ solved[:, 1:]
    amplitudes[~signed] = non_negative(left, projection[~signed] - cross.T @ solved[:, 0])
    amplitudes[signed] = solved[:, 0] - solved[:, 1:] @ amplitudes[~signed]
    return amplitudes


def non_negative(gram: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """The a ≥ 0 that minimises aᵀ gram a − 2 aᵀ projection."""
    norm = np.sqrt(gram.diagonal())
    unit = gram / norm / norm[:, None]
    root, failed = dpotrf(unit)
    if failed:
        root = np.linalg.cholesky(unit + 100 * RIDGE * np.eye(len(unit))).T
    return nnls(root, dtrtrs(root, projection / norm, trans=1)[0], maxiter=30 * len(norm))[0] / norm
