"""The chance that an object is found, learnt from simulated ones, and a population's found share.

A sample's likelihood is divided by that share for each object (Mandel, Farr and Gair 2019).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, ndtri

_MOST_UNITS = 4
_WEIGHT_SCALE = 10.0  # of a Gaussian prior on each weight, which keeps a sharp cut finite
_POINTS = 1024
_MATTERS = 12.0  # a χ² of two degrees of freedom


@dataclass(frozen=True)
class Chance:
    """logit p = w₀ · (1, x) + Σⱼ vⱼ tanh(wⱼ · (1, x)), which can follow a cut, window or plateau.

    Attributes:
        weights: w₀, the other wⱼ, then the vⱼ.
        errors: Their independent 1σ error modes, one a row.
    """

    weights: np.ndarray
    units: int
    errors: np.ndarray | None = None

    @classmethod
    def fit(cls, x: np.ndarray, found: np.ndarray) -> "Chance":
        """With as many units as the Bayesian information criterion asks for. x is (M, F)."""
        rng, size = np.random.default_rng(0), x.shape[1] + 1
        best, score = cls(np.zeros(size), 0)._refined(x, found)
        for units in range(1, _MOST_UNITS + 1):
            inner, outer = np.split(best.weights, [units * size])
            weights = np.concatenate([inner, rng.normal(0, size**-0.5, size), outer, [0.1]])
            trial, own = cls(weights, units)._refined(x, found)
            if own + (size + 1) * np.log(len(x)) / 2 > score:
                break
            best, score = trial, own
        return best

    @property
    def inputs(self) -> int:
        return self._layers()[0].shape[1] - 1

    def logits(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(...) and their slopes (..., F), at x (..., F)."""
        inner, outer = self._layers()
        sums = x @ inner[:, 1:].T + inner[:, 0]
        hidden = np.tanh(sums[..., 1:])
        return sums[..., 0] + hidden @ outer, inner[0, 1:] + (1 - hidden**2) * outer @ inner[1:, 1:]

    def information(self, x: np.ndarray) -> np.ndarray:
        """The precision of the weights."""
        chance, slopes = expit(self.logits(x)[0]), self._weight_slopes(x)
        fisher = slopes.T * (chance * (1 - chance)) @ slopes
        return fisher + np.eye(len(self.weights)) / _WEIGHT_SCALE**2

    def _layers(self) -> tuple[np.ndarray, np.ndarray]:
        inner, outer = np.split(self.weights, [len(self.weights) - self.units])
        return inner.reshape(self.units + 1, -1), outer

    def _weight_slopes(self, x: np.ndarray) -> np.ndarray:
        (inner, outer), x = self._layers(), np.insert(x, 0, 1, axis=1)
        hidden = np.tanh(x @ inner[1:].T)
        gains = np.insert((1 - hidden**2) * outer, 0, 1, axis=1)
        return np.hstack([(gains[:, :, None] * x[:, None]).reshape(len(x), -1), hidden])

    def _refined(self, x: np.ndarray, found: np.ndarray) -> tuple["Chance", float]:
        """The most probable weights near these, and their negative log posterior."""

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            own, pulls = replace(self, weights=weights), weights / _WEIGHT_SCALE**2
            logits, _ = own.logits(x)
            value = weights @ pulls / 2 - log_expit(np.where(found, logits, -logits)).sum()
            return value, pulls + (expit(logits) - found) @ own._weight_slopes(x)

        result = minimize(
            objective,
            self.weights,
            jac=True,
            hess=lambda weights: replace(self, weights=weights).information(x),
            method="trust-exact",
            options={"maxiter": 40, "gtol": 0.01},
        )
        best = replace(self, weights=result.x)
        return replace(
            best, errors=np.linalg.inv(np.linalg.cholesky(best.information(x)))
        ), result.fun


def deciding_columns(x: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The mask of the columns of x (M, F) that the chance depends on, given the others."""
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    features = np.hstack([x, np.sqrt(1 + x**2)])
    fitted, _ = Chance(np.zeros(features.shape[1] + 1), 0)._refined(features, found)
    covariance = np.linalg.inv(fitted.information(features))
    pairs = [[1 + column, 1 + column + x.shape[1]] for column in range(x.shape[1])]
    squares = [
        fitted.weights[pair] @ np.linalg.solve(covariance[np.ix_(pair, pair)], fitted.weights[pair])
        for pair in pairs
    ]
    return np.array(squares) > _MATTERS


@dataclass(frozen=True)
class FoundShare:
    """The share of a Gaussian population that is found, for G groups of objects.

    Attributes:
        axes: The population's axes that `chance` takes. Any further input is the covariate.
        design, counts: (G, T) and (G,), of the groups.
        points, weights: (P, A) and (P,), which integrate over A standard normal variables.
    """

    chance: Chance
    axes: list[int]
    design: np.ndarray
    counts: np.ndarray
    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, chance: Chance, axes: list[int], design: np.ndarray, counts: np.ndarray
    ) -> "FoundShare":
        from scipy.stats import qmc  # which is slow to import

        size, count = max(axes, default=0) + 1, _POINTS if len(counts) == 1 else _POINTS // 4
        spread = 1 + 0.8 / size  # what is found may be a tail of the population
        points = spread * ndtri(qmc.Sobol(size, scramble=False).random(count) + 0.5 / count)
        weights = np.exp(np.vecdot(points, points) * (spread**-2 - 1) / 2)
        return cls(chance, axes, design, counts, points, weights / weights.sum())

    def logits(self, x: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Chance.logits` at the values (..., G, P, axes) of the rows of a design (G, T)."""
        if self.chance.inputs > len(self.axes):
            x = np.concatenate([x, np.broadcast_to(design[:, 1:, None], (*x.shape[:-1], 1))], -1)
        return self.chance.logits(x)

    def log_total(
        self, coefficients: np.ndarray, root: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ ln share over the objects (K,), and its slopes with (K, T, D) and (K, D, D)."""
        axes, size = self.axes, self.points.shape[1]
        x = (self.design @ coefficients[..., axes])[:, :, None]
        x = x + (self.points @ root[:, axes, :size].mT)[:, None]
        logits, slopes = self.logits(x, self.design)
        chance = expit(logits)
        shares = chance @ self.weights
        parts = chance * (1 - chance) * self.weights * (self.counts / shares)[..., None]
        slopes = parts[..., None] * slopes[..., : len(axes)]
        by_mean, by_root = np.zeros(coefficients.shape), np.zeros(root.shape)
        by_mean[..., axes] = self.design.T @ (np.ones(len(self.points)) @ slopes)
        by_root[:, axes, :size] = slopes.sum(axis=1).mT @ self.points
        return np.log(shares) @ self.counts, by_mean, by_root
