"""Widening posteriors that overfitting has left a little narrow."""

from dataclasses import dataclass

import numpy as np

from .rank_fit import LOG_WIDTH, fit_ranks
from .ranks import finite_rows, sbc_ranks, shared_variance


@dataclass(frozen=True)
class Recalibration:
    """u′ = m + shift·s + scale·(u − m), for a posterior over u with mean m and deviation s.

    The map is affine for each observation, so draws and density stay one distribution:
    ln q′(u′) = ln q(u) − Σ ln scale. Models of format 1 may have a shift, and unequal scales.
    """

    shift: tuple[float, ...]
    scale: tuple[float, ...]

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return any(self.shift) or any(scale != 1 for scale in self.scale)

    @classmethod
    def fit(cls, samples: np.ndarray, truth: np.ndarray) -> "Recalibration":
        """Widen all parameters alike, by as much as they are too narrow on held-out simulations.

        Asking for proof of the fault would miss half of those that the verdict then finds. A shift
        and a scale for each parameter would add only noise, which does harm.
        """
        samples, truth = finite_rows(np.asarray(samples), np.asarray(truth))
        _, draws, dimensions = samples.shape
        rng = np.random.default_rng(0)  # only breaks ties, so that a fit is repeatable
        ranks = sbc_ranks(samples, truth, rng=rng)
        fit = fit_ranks(list(ranks.T), draws, shared=shared_variance(samples))
        scale = max(float(np.exp(fit.value[:, LOG_WIDTH].mean())), 1.0)
        return cls((0.0,) * dimensions, (scale,) * dimensions)
