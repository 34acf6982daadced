"""How well single observations recover one parameter: Park et al. (2022), Eq. 24 to 30."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from .blocks import row_blocks

MAD_TO_SIGMA = 1.4826
RESAMPLED_DRAWS = 201


@dataclass(frozen=True)
class LikelihoodScores:
    """Each is (N,). All but the first are of the likelihood: the posterior over the prior (Eq. 24).

    Attributes:
        log_posterior: The log of the marginal posterior density at the truth.
        log_p: The same for the likelihood, normalised over the parameter (Eq. 28).
        mae: Eq. 29.
        mad: Eq. 30, but multiplied by 1.4826, which is what makes it a Gaussian's σ.
        centre: The mean, and `sigma` the standard deviation.
    """

    log_posterior: np.ndarray
    log_p: np.ndarray
    mae: np.ndarray
    mad: np.ndarray
    centre: np.ndarray
    sigma: np.ndarray


def likelihood_scores(
    samples: np.ndarray,
    truth: np.ndarray,
    prior_samples: np.ndarray | None = None,
    *,
    grid: np.ndarray | None = None,
    density: np.ndarray | None = None,
) -> LikelihoodScores:
    """Score (N, S) draws against (N,) truths. Without prior samples, (M,) or (N, M), it is flat.

    A `density` (N, G) on a `grid` (G,) replaces the kernel estimate from the draws.
    """
    if grid is not None and not (grid.ndim == 1 and len(grid) > 1 and (np.diff(grid) > 0).all()):
        raise ValueError("`grid` must be a row of increasing values. Sort it, with `density`.")
    if density is not None and (density < 0).any():
        raise ValueError("`density` has negative values. Give the density, not its logarithm.")
    log_prior = _log_prior(prior_samples)
    blocks = []
    for rows in row_blocks(samples):
        draws, true = np.sort(samples[rows]).astype(float), truth[rows]
        weights = np.exp(-log_prior(draws, rows))
        if grid is None or density is None:
            log_posterior, evidence = _kernel_log_density(draws, true), weights.mean(axis=1)
        else:
            normalised = density[rows] / np.trapezoid(density[rows], grid)[:, None]
            log_posterior = _grid_log_density(grid, normalised, true)
            points = np.broadcast_to(grid, normalised.shape)
            evidence = np.trapezoid(normalised * np.exp(-log_prior(points, rows)), grid)
        log_p = log_posterior - log_prior(true, rows) - np.log(evidence)
        weights /= weights.sum(axis=1, keepdims=True)
        centre = np.vecdot(weights, draws)
        sigma = np.sqrt(np.vecdot(weights, (draws - centre[:, None]) ** 2))
        even = _even_quantiles(draws, weights)
        mae = np.median(np.abs(even - true[:, None]), axis=1)
        mad = MAD_TO_SIGMA * np.median(np.abs(even - even[:, [RESAMPLED_DRAWS // 2]]), axis=1)
        blocks.append([log_posterior, log_p, mae, mad, centre, sigma])
    return LikelihoodScores(*np.concatenate(blocks, axis=1))


def weighted_recovery(centre: np.ndarray, sigma: np.ndarray) -> tuple[float, float, float]:
    """The weighted mean (Eq. 25), its standard error (Eq. 26) and the spread (Eq. 27) of a bin."""
    weights = (sigma.min() / sigma) ** 2
    weights /= weights.sum()
    mean = weights @ centre
    variance = weights @ (centre - mean) ** 2
    v = weights @ weights
    return mean, np.sqrt(variance * v), np.sqrt(variance / (1 - v)) if v < 1 else np.nan


def binned_recovery(
    scores: LikelihoodScores, truth: np.ndarray, *, bins: int = 17
) -> list[dict[str, float]]:
    """Eq. 25 to 30 in even bins of the truth, as in the paper's Figures 4 and 5 and Table 3."""
    first, last = np.quantile(truth, [0.01, 0.99])
    edges = np.linspace(first, last, min(bins, len(truth) // 20 + 1) + 1)
    table = []
    for low, high in pairwise(edges):
        rows = (low <= truth) & (truth < high) & (scores.sigma > 0)
        if rows.sum() < 3:
            continue
        mean, error, spread = weighted_recovery(scores.centre[rows], scores.sigma[rows])
        row = {"low": low, "high": high, "count": int(rows.sum()), "truth": truth[rows].mean()}
        row |= {"mean": mean, "standard_error": error, "spread": spread}
        for name in ("log_p", "mae", "mad"):
            values = getattr(scores, name)[rows]
            row |= {name: np.median(values), f"{name}_std": values.std()}
        table.append(row)
    return table


def _log_prior(prior_samples: np.ndarray | None) -> Callable[[np.ndarray, slice], np.ndarray]:
    """The log prior density, up to a constant, at values (rows, ...) of some rows."""
    if prior_samples is None or prior_samples.ndim == 1:
        knots = _knots(prior_samples)
        return lambda values, _: np.interp(values, *knots)
    each = [_knots(row) for row in prior_samples]
    return lambda values, rows: np.array(
        [np.interp(x, *row) for x, row in zip(values, each[rows], strict=True)]
    )


def _knots(prior_samples: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Beyond the outermost the prior is held level, as dividing would only amplify noise."""
    if prior_samples is not None and len(prior_samples) >= 200:
        reach = -special.ndtri(max(20 / len(prior_samples), 1e-3))
        levels = special.ndtr(np.linspace(-reach, reach, round(4 * reach) + 1))
        edges = np.quantile(prior_samples.astype(float), levels)
        if (np.diff(edges) > 0).all():
            return (edges[1:] + edges[:-1]) / 2, np.log(np.diff(levels) / np.diff(edges))
    return np.zeros(1), np.zeros(1)


def _kernel_log_density(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """A Gaussian kernel estimate from sorted draws, with Silverman's bandwidth.

    One draw's worth of a Cauchy stands for the tail that the draws cannot show.
    """
    count = draws.shape[1]
    quartiles = (draws[:, 3 * count // 4] - draws[:, count // 4]) / 1.34
    std = draws.std(axis=1)
    scale = np.where(quartiles > 0, np.minimum(std, quartiles), std)
    scale = np.where(scale > 0, scale, np.nan)
    bandwidth = 0.9 * scale * count**-0.2
    squares = np.minimum(((draws - truth[:, None]) / bandwidth[:, None]) ** 2, 200)
    kernels = np.exp(-0.5 * squares).sum(axis=1) / (np.sqrt(2 * np.pi) * bandwidth)
    tail = 1 / (np.pi * scale * (1 + ((truth - draws[:, count // 2]) / scale) ** 2))
    return np.log((kernels + tail) / (count + 1))


def _grid_log_density(grid: np.ndarray, density: np.ndarray, truth: np.ndarray) -> np.ndarray:
    at_truth = [
        np.interp(x, grid, row, left=0, right=0) for x, row in zip(truth, density, strict=True)
    ]
    # The floor keeps one truth off the grid from making the mean infinite.
    return np.log(np.maximum(at_truth, 1e-9 / np.ptp(grid)))


def _even_quantiles(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Evenly spaced quantiles of each row of sorted draws, whose weights sum to 1."""
    levels = (np.arange(RESAMPLED_DRAWS) + 0.5) / RESAMPLED_DRAWS
    return draws.ravel()[np.searchsorted(weights.cumsum(), np.arange(len(draws))[:, None] + levels)]
