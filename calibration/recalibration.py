"""A shift and a stretch of each parameter that make held-out ranks uniform."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .rank_fit import LOG_WIDTH, SHIFT, fit_ranks
from .ranks import (
    by_parameter,
    finite_rows,
    moments,
    rank_among,
    sbc_ranks,
    shared_variance,
    standardise,
)

FALSE_ALARMS = 0.05
"""The chance that any parameter of an exact posterior is changed on its own."""

SHARED_SIGNIFICANCE = 2.0  # standard errors


@dataclass(frozen=True)
class Recalibration:
    """u′ = m + shift·s + scale·(u − m), for a posterior over u with mean m and deviation s.

    The map is affine for each observation, so draws and density stay one distribution:
    ln q′(u′) = ln q(u) − Σ ln scale.
    """

    shift: tuple[float, ...]
    scale: tuple[float, ...]

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return any(self.shift) or any(scale != 1 for scale in self.scale)

    @classmethod
    def fit(cls, samples: np.ndarray, truth: np.ndarray) -> "Recalibration":
        """Fit on held-out simulations. Only significant faults are mended.

        Overfitting makes all parameters a little narrow, which none may show alone. So those
        without a clear fault are tested together, and widened together.
        """
        samples, truth = finite_rows(np.asarray(samples), np.asarray(truth))
        _, draws, dimensions = samples.shape
        rng = np.random.default_rng(0)  # only breaks ties, so that a fit is repeatable
        ranks = sbc_ranks(samples, truth, rng=rng)
        fit = fit_ranks(list(ranks.T), draws, shared=shared_variance(samples))
        # A fault that is barely significant may be chance, and mending it in full would make one.
        limit = special.chdtri(1, FALSE_ALARMS / (2 * dimensions))
        trust = 1 - limit / np.maximum(special.chdtri(1, fit.p), limit)
        widths, errors = fit.value[:, LOG_WIDTH], fit.error[:, LOG_WIDTH]
        alike = trust[:, LOG_WIDTH] < 0.5
        shared = 1.0
        if widths[alike].sum() > SHARED_SIGNIFICANCE * np.linalg.norm(errors[alike]):
            shared = float(np.exp(widths[alike].mean()))
        shift, scale = [0.0] * dimensions, [shared] * dimensions
        for index in np.flatnonzero(trust.any(axis=1)):
            offset, stretch = _solve(samples[..., [index]], truth[:, [index]], rng)
            shift[index] = float(offset * trust[index, SHIFT])
            scale[index] = float(shared * (stretch / shared) ** trust[index, LOG_WIDTH])
        return cls(tuple(shift), tuple(scale))

    def affine(self, mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(offset, scale) with u′ = offset + scale·u, each of the shape (..., D) of `mean`."""
        scale = np.ones_like(mean) * np.asarray(self.scale, mean.dtype)
        return mean * (1 - scale) + std * np.asarray(self.shift, mean.dtype), scale


def _solve(samples: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """The shift and scale of one parameter at which its ranks show no bias and no width error."""
    mean, std = moments(samples)
    draws = standardise(by_parameter(samples)[:, 0], mean, std)
    errors = standardise(truth, mean, std)[:, 0]
    # Matching quartiles starts near the answer, even where every truth is beyond all its draws.
    actual, claimed = (np.quantile(x, [0.25, 0.5, 0.75]) for x in (errors, draws[:1000]))
    if min(np.ptp(actual), np.ptp(claimed)) == 0:
        return 0.0, 1.0  # no stretch mends a posterior without width
    scale = np.ptp(actual) / np.ptp(claimed)
    shift = actual[1] - scale * claimed[1]
    # The fit speaks of Gaussians. For other shapes its steps overshoot, so they shrink.
    for iteration in range(30):
        ranks = rank_among(draws, (errors - shift) / scale, rng=rng)
        step = np.clip(fit_ranks([ranks], draws.shape[1]).value[0], -1, 1) / (1 + iteration / 4)
        shift += scale * step[SHIFT]
        scale *= np.exp(step[LOG_WIDTH])
        if np.abs(step).max() < 1e-3:
            break
    return float(shift), float(scale)
