"""How far the errors that all objects share move a joint population, to first order."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sbilens.populations.joint.likelihoods import Factors, times
from sbilens.populations.joint.model import JointModel
from sbilens.populations.joint.problem import Problem
from sbilens.populations.joint.sampler import curvature_root

_SMALL = 1e-3  # of each error, at which its effect is linear
_REPLICAS = 6
_STATES, _PLACES = 8, 64


class Sensitivity:
    """A change of the likelihood moves the posterior by its added slope, over the curvature.

    Every result is a move (Q,) of the quantities that `report` gives (K, Q) of points (K, H).
    """

    def __init__(
        self,
        problem: Problem,
        points: np.ndarray,
        report: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._problem, self._report = problem, report
        self._model = problem.model
        chosen = np.random.default_rng(0).permutation(points)
        self._states, self._places = chosen[:_STATES], chosen[:_PLACES]
        self._root, self._slope = (
            curvature_root(self._model, self._states),
            self._mean_slope(self._model),
        )
        self._factors = problem.matched.likelihoods

    def to_shift(self, moves: np.ndarray) -> np.ndarray:
        """Of the posteriors' means, by (N, D) in the parameters' units."""
        problem = self._problem
        tilts = times(np.linalg.inv(problem.draws.covariance), moves * problem.rates)
        return self._to_factors(self._factors.plus(Factors(np.zeros(()), tilts), _SMALL)) / _SMALL

    def to_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """The bias that finite draws leave, and modes (R, Q) of their noise."""
        matched = self._problem.matched
        up, down = (
            np.array(
                [
                    self._to_factors(matched.with_noise(seed, sign).likelihoods)
                    for seed in range(_REPLICAS)
                ]
            )
            for sign in (1, -1)
        )
        return (up + down).mean(axis=0) / 2, (up - down) / 2 / _REPLICAS**0.5

    def to_prior(self) -> np.ndarray:
        """Modes (R, Q) from the prior's means and covariances, which finite samples gave."""
        changes = (self._factors.plus(own, _SMALL) for own in self._prior_modes())
        moves = np.array([self._to_factors(own) for own in changes])
        return moves / _SMALL / self._problem.prior.samples.count**0.5

    def to_selection(self) -> np.ndarray:
        """Modes (R, Q) from the finite number of simulated objects."""
        share = self._model.selection
        assert share is not None and share.chance.errors is not None
        moves = []
        for mode in share.chance.errors:
            chance = replace(share.chance, weights=share.chance.weights + _SMALL * mode)
            moves.append(
                self._to_model(replace(self._model, selection=replace(share, chance=chance)))
            )
        return np.array(moves) / _SMALL

    def to_flagged(self) -> np.ndarray:
        """Of leaving out the flagged objects."""
        data, flagged = self._model.data, self._problem.objects.flagged
        powers = data.powers * (1 - flagged.mean())  # as the added precision is shared out
        powers[: len(flagged)] = ~flagged
        share = self._model.selection
        share = share and replace(share, counts=share.counts * (1 - flagged.mean()))
        return self._to_model(
            replace(self._model, data=replace(data, powers=powers), selection=share)
        )

    def _prior_modes(self) -> Iterator[Factors]:
        """x and the products of x, for the standardised prior's x = rates × u + origins."""
        problem, samples = self._problem, self._problem.prior.samples
        size = len(problem.axes)
        whiten = np.eye(size)
        if problem.prior.correlated:
            whiten = np.linalg.inv(np.linalg.cholesky(np.corrcoef(samples.standard.T)))
        rates = whiten / (samples.std * problem.rates)[:, None]
        origins = (problem.estimates - samples.mean) / samples.std @ whiten.T
        origins -= times(rates, problem.draws.mean)
        for first in range(size):
            yield Factors(np.zeros(()), rates[:, first])
            for second in range(0 if problem.prior.correlated else first, first + 1):
                scale = 0.5**0.5 if first == second else 1
                product = rates[:, first, :, None] * rates[:, second, None]
                shift = (
                    rates[:, first] * origins[:, [second]] + rates[:, second] * origins[:, [first]]
                )
                yield Factors(-scale * (product + product.mT), scale * shift)

    def _to_factors(self, factors: Factors) -> np.ndarray:
        return self._to_model(replace(self._model, data=self._problem.measurer.measured(factors)))

    def _to_model(self, model: JointModel) -> np.ndarray:
        step = self._root.T @ (self._mean_slope(model) - self._slope)
        share = _SMALL / max(float(np.linalg.norm(step)), _SMALL)
        moved = self._report(self._places + share * self._root @ step) - self._report(self._places)
        return moved.mean(axis=0) / share

    def _mean_slope(self, model: JointModel) -> np.ndarray:
        return model.log_density(self._states)[1].mean(axis=0)
