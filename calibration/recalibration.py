"""Widening posteriors that overfitting has left a little narrow."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .rank_fit import LOG_WIDTH, fit_ranks
from .ranks import sbc_ranks, shared_variance, usable_rows


@dataclass(frozen=True)
class Recalibration:
    """u′ = m + shift·s + scale·(u − m), for a posterior over u with mean m and deviation s.

    The map is affine for each observation, so draws and density stay one distribution:
    ln q′(u′) = ln q(u) − Σ ln scale. Models of format 1 may have a shift.
    """

    shift: tuple[float, ...]
    scale: tuple[float, ...]

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return any(self.shift) or any(scale != 1 for scale in self.scale)

    @classmethod
    def fit(cls, samples: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> "Recalibration":
        """Widen each parameter by as much as it is too narrow on held-out simulations.

        `rows` (N,) says which simulation each is, since one may come again, turned or under new
        noise. The parameters' factors differ only as far as their noise cannot explain. Asking
        for proof of the fault would miss half of those that the verdict then finds, and a shift
        would add only noise.
        """
        usable = usable_rows(samples, truth)
        samples, truth, rows = samples[usable], truth[usable], rows[usable]
        _, draws, dimensions = samples.shape
        rng = np.random.default_rng(0)  # only breaks ties, so that a fit is repeatable
        ranks = sbc_ranks(samples, truth, rng=rng)
        fit = fit_ranks(list(ranks.T), draws, shared=shared_variance(samples))
        widths = fit.value[:, LOG_WIDTH]
        noise = np.mean(fit.error[:, LOG_WIDTH] ** 2 * _repetition(ranks, draws, rows))
        spread = widths.var(ddof=1) if dimensions > 1 else 0.0
        widths = widths.mean() + (widths - widths.mean()) * (1 - noise / max(spread, noise))
        return cls((0.0,) * dimensions, tuple(np.exp(widths.clip(min=0)).tolist()))


def _repetition(ranks: np.ndarray, draws: int, rows: np.ndarray) -> np.ndarray:
    """(D,) how many times a width's variance exceeds that from as many independent rows."""
    squares = special.ndtri((ranks + 0.5) / (draws + 1)) ** 2
    deviations = (squares - squares.mean(axis=0)).T
    sums = np.array([np.bincount(rows, weights=column) for column in deviations])
    # Adding 1 keeps it finite if every truth lies beyond all its draws.
    return ((sums**2).sum(axis=1) + 1) / ((deviations**2).sum(axis=1) + 1)
