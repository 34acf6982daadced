"""The mean and scatter of a skewed population of κ, which a Gaussian fit understates.

Weak likelihoods let a Gaussian ignore the long tail of overdense fields. On a sky like the natural
one its μ is low by about 0.07σ, and its σ by a quarter.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import logsumexp

from sbilens.populations.budget import shared_shifts
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.likelihood import CellLikelihood

SKY_XI = -0.1
"""The GEV's shape at the skewness of the natural sky, about 2."""
ERROR_NAME = "allowance for skew"
ERROR_SHARE = 0.5
"""Of the allowance, since the real skewness may be anywhere from 1 to 3."""
SMALLEST_GROUP = 100

_MILD_XI = 0.1
_LOG_BAYES_FACTOR = 3.0
_POINTS = 32


def skewed_moments(
    likelihood: CellLikelihood,
    grid: Hyperposterior,
    groups: np.ndarray,
    fit: Callable[..., Hyperposterior],
    errors: Mapping[str, np.ndarray],
) -> tuple[np.ndarray, dict[str, np.ndarray]] | None:
    """(μ, σ) under the sky's shape, and how far each of the shared `errors` (N,) moves them.

    It is None unless the data prefer a skew to the Gaussian `grid`.
    A mix of redshifts is no one GEV, so each of `groups` (N,) is fitted apart, by `fit(rows, xi)`.
    """
    parts = [groups == group for group in range(groups.max() + 1)]
    gaussians = [grid] if len(parts) == 1 else [fit(rows=rows) for rows in parts]
    evidence = 0.0
    for rows, gaussian in zip(parts, gaussians, strict=True):
        points = gaussian.spread_points(_POINTS)
        plain, mild = (
            likelihood.log_likelihood(likelihood.populations(points, xi), rows)
            for xi in (None, _MILD_XI)
        )
        evidence += logsumexp(mild - plain, b=1 / _POINTS)
    if evidence < _LOG_BAYES_FACTOR:
        return None
    fits, shares = [fit(rows=rows, xi=SKY_XI) for rows in parts], np.mean(parts, axis=1)
    mu, sigma = np.transpose([each.medians for each in fits])
    whole = np.array([shares @ mu, np.sqrt(shares @ (sigma**2 + (mu - shares @ mu) ** 2))])
    shifts = {name: np.zeros(2) for name in errors}
    for rows, each, share in zip(parts, fits, shares, strict=True):
        slopes = np.array([[1, 0], (each.medians - [whole[0], 0]) / whole[1]])
        for name, shift in shared_shifts(likelihood, errors, each, rows, SKY_XI).items():
            shifts[name] += share * slopes @ shift
    return whole, shifts
