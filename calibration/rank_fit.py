"""The bias and the width error of a posterior, by maximum likelihood on its ranks.

The model is a truth from N(shift, width²) among draws from N(0, 1). Ranks do not change under a
monotonic map, so an exact posterior of any shape has shift 0 and width 1. The likelihood is that
of a rank among S draws, so neither few draws nor truths beyond all of them shrink the estimates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from .ranks import effective_count

SHIFT, LOG_WIDTH = 0, 1
LIMITS = np.array([10.0, 4.0])


@dataclass(frozen=True)
class RankFit:
    """Each array is (sets of ranks, 2), with columns `SHIFT` and `LOG_WIDTH`.

    A positive shift is a truth above the draws; a positive log width is a posterior too narrow.
    Each p-value is the likelihood-ratio test of 0, with the other column left free.
    """

    value: np.ndarray
    error: np.ndarray
    p: np.ndarray


def fit_ranks(rank_sets: Sequence[np.ndarray], draws: int, *, shared: float = 0.0) -> RankFit:
    """Fit each set of ranks among `draws` draws. `shared` is their `shared_variance`."""
    edges, nodes, weights = _bins(draws)
    counts = np.array(
        [
            np.bincount(np.searchsorted(edges, ranks), minlength=len(edges) + 1)
            for ranks in rank_sets
        ]
    )
    shares = counts / counts.sum(axis=1, keepdims=True)
    total = np.array([[effective_count(len(ranks), shared)] for ranks in rank_sets])
    value, best, information = _maximise(shares, nodes, weights, free=(True, True))
    without_shift = _maximise(shares, nodes, weights, free=(False, True))[1]
    without_width = _maximise(shares, nodes, weights, free=(True, False))[1]
    gain = np.maximum(best[:, None] - np.c_[without_shift, without_width], 0)
    ratio = 2 * total * gain / (1 + 2 / total)  # Bartlett's correction for small samples
    variance = np.diagonal(np.linalg.inv(information), axis1=1, axis2=2) / total
    return RankFit(value, np.sqrt(variance), special.chdtrc(1, ratio))


@lru_cache(maxsize=16)
def _bins(draws: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's top rank, and a quadrature over the draw that the truth must then lie below."""
    lower = np.maximum(np.round((draws + 1) * special.ndtr(np.linspace(-3, 0, 13))) - 1, 0)
    edges = np.union1d(lower, draws - 1 - lower)[:, None]  # mirrored, so that no sign is favoured
    points, weights = special.roots_hermitenorm(7)
    nodes = special.ndtri(special.betaincinv(edges + 1, draws - edges, special.ndtr(points)))
    return edges[:, 0], nodes, weights / weights.sum()


def _bin_probabilities(
    value: np.ndarray, nodes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (sets, bins) and their derivatives (sets, 2, bins)."""
    width = np.exp(value[:, LOG_WIDTH, None, None])
    z = (nodes - value[:, SHIFT, None, None]) / width
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    probabilities = np.diff(special.ndtr(z) @ weights, prepend=0, append=1)
    slopes = -np.stack([density / width, density * z], axis=1) @ weights
    return np.maximum(probabilities, 1e-12), np.diff(slopes, prepend=0, append=0)


def _maximise(
    shares: np.ndarray, nodes: np.ndarray, weights: np.ndarray, *, free: tuple[bool, bool]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fisher scoring: the best value, and the log likelihood and information there per rank."""
    value, trial = np.zeros((2, len(shares), 2))
    best = np.full(len(shares), -np.inf)
    information = np.zeros((len(shares), 2, 2))
    for _ in range(60):
        probabilities, slopes = _bin_probabilities(trial, nodes, weights)
        slopes *= np.array(free)[:, None]
        scores = slopes / probabilities[:, None]
        curvature = scores @ slopes.mT + 1e-6 * np.eye(2)
        likelihood = np.vecdot(shares, np.log(probabilities))
        better = likelihood >= best
        value[better], best[better] = trial[better], likelihood[better]
        information[better] = curvature[better]
        step = np.linalg.solve(curvature, scores @ shares[..., None])[..., 0]
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        trial = np.clip(
            value + np.where(better[:, None], step, (trial - value) / 2), -LIMITS, LIMITS
        )
        if np.abs(trial - value).max() < 2e-4:
            break
    return value, best, information
