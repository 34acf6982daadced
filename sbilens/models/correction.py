"""What a few labelled rows of a target show to be wrong with a model's posteriors, undone."""

from typing import Self

import numpy as np
from scipy import special

from sbilens.runtime.settings import Settings

LEAST_DRAWS = 500  # that a posterior's mean and width are taken from
SIGNIFICANCE = 2.0  # standard errors under which a term is dropped, and over which it is shrunk
EDGE = 1e-7  # of the prior's range, where single precision ends
FURTHEST = 2.5  # deviations of the labelled rows' estimates, where a trend levels off


class Correction(Settings):
    """u′ = m + (shift + slope·z)·s + scale·(u − m), for each parameter of each row.

    u is the parameter on an unbounded scale, m and s are its posterior's mean and deviation
    there, and z = (estimate − centre) / spread. Infinite `bounds` are None.
    """

    bounds: list[tuple[float | None, float | None]]
    centre: list[float]
    spread: list[float]
    shift: list[float]
    slope: list[float]
    scale: list[float]

    @classmethod
    def identity(cls, bounds: list[tuple[float | None, float | None]], means: np.ndarray) -> Self:
        """No correction, with z scaled to these (N, D) estimates."""
        zeros = [0.0] * len(bounds)
        return cls(
            bounds=bounds,
            centre=means.mean(axis=0).tolist(),
            spread=(means.std(axis=0) + 1e-30).tolist(),
            shift=zeros,
            slope=zeros,
            scale=[1.0] * len(bounds),
        )

    def errors(self, draws: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, D) truths in units of their (N, S, D) posteriors, and z.

        Those of a calibrated model have mean 0 and variance 1 at any z, whatever its shape.
        """
        mean, std, z = self._moments(draws)
        return ((self._unbounded(truth[:, None])[0] - mean) / std)[:, 0], z[:, 0]

    def fitted(self, errors: np.ndarray, z: np.ndarray, independent: float) -> Self:
        """To `errors`, which are worth this many independent rows."""
        centred = z - z.mean(axis=0)
        leverage = np.square(centred).mean(axis=0) + 1e-12
        slope = (errors * centred).mean(axis=0) / leverage
        noise = (errors - slope * centred).var(axis=0) / (independent - 2)
        slope = _shrunk(slope, noise / leverage)
        shift = _shrunk((errors - slope * z).mean(axis=0), noise)
        squares = np.square(errors - shift - slope * z) * independent / (independent - 2)
        scatter = np.maximum(squares.var(axis=0) / squares.mean(axis=0) ** 2, 2) / independent
        scale = np.exp(_shrunk(np.log(squares.mean(axis=0)), scatter) / 2)
        found = {"shift": shift, "slope": slope, "scale": scale}
        return self.model_copy(update={name: values.tolist() for name, values in found.items()})

    def apply(self, draws: np.ndarray) -> np.ndarray:
        """Corrected (N, S, D) draws."""
        u = self._offset(draws) + self.scale * self._unbounded(draws)[0]
        return self._bounded(u).astype(draws.dtype)

    def undo(self, theta: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that `apply` takes to (N, G, D) θ, and (N, G) ln of the density's factor.

        `draws` are of the uncorrected posteriors.
        """
        u, stretch = self._unbounded(theta)
        before = self._bounded((u - self._offset(draws)) / self.scale)
        factor = stretch - self._unbounded(before)[1] - np.log(self.scale)
        low, high = self._ends()
        return before, np.where((theta >= low) & (theta <= high), factor, -np.inf).sum(axis=-1)

    def on_grid(self, grid: np.ndarray, densities: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Corrected (N, G) densities of a model's one parameter, from its uncorrected draws."""
        points, factor = self.undo(np.tile(grid[:, None], (len(draws), 1, 1)), draws)
        pairs = zip(points[..., 0], densities, strict=True)
        moved = [np.interp(own, grid, density, 0, 0) for own, density in pairs]
        return (moved * np.exp(factor)).astype(densities.dtype)

    def _offset(self, draws: np.ndarray) -> np.ndarray:
        mean, std, z = self._moments(draws)
        return mean * (1 - np.array(self.scale)) + std * (self.shift + self.slope * z)

    def _moments(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        u = self._unbounded(draws)[0]
        z = (draws.mean(axis=1, keepdims=True, dtype=float) - self.centre) / self.spread
        std = u.std(axis=1, keepdims=True) + 1e-30
        return u.mean(axis=1, keepdims=True), std, z.clip(-FURTHEST, FURTHEST)

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self.bounds, float).T
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

    def _unbounded(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """u, and ln du/dθ up to a constant: a probit between two bounds, and a log beside one."""
        u, stretch = theta.astype(float), np.zeros(theta.shape)
        for index, (low, high) in enumerate(self.bounds):
            own = u[..., index]
            if low is not None and high is not None:
                own[:] = special.ndtri(((own - low) / (high - low)).clip(EDGE, 1 - EDGE))
                stretch[..., index] = own**2 / 2
            elif low is not None:
                own[:] = np.log((own - low).clip(1e-30))
                stretch[..., index] = -own
            elif high is not None:
                own[:] = -np.log((high - own).clip(1e-30))
                stretch[..., index] = own
        return u, stretch

    def _bounded(self, u: np.ndarray) -> np.ndarray:
        theta = u.copy()
        for index, (low, high) in enumerate(self.bounds):
            own = theta[..., index]
            if low is not None and high is not None:
                own[:] = low + (high - low) * special.ndtr(own)
            elif low is not None:
                own[:] = low + np.exp(own)
            elif high is not None:
                own[:] = high - np.exp(-own)
        return theta


def _shrunk(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Breiman's (1995) garrote: chance terms go, and clear ones stay almost whole."""
    return estimates * (1 - SIGNIFICANCE**2 * variances / (estimates**2 + 1e-30)).clip(0)
