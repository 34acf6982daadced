"""Ranks that see the parameters together: TARP, credible ellipsoids and pairwise correlations."""

from dataclasses import dataclass

import numpy as np

from .blocks import row_blocks
from .ranks import by_parameter, rank_among


@dataclass(frozen=True)
class JointRanks:
    """Each rank is uniform on 0 to S for an exact posterior of any shape.

    Attributes:
        ellipsoid: (N,) ranks of the Mahalanobis distance from the posterior's centre.
        products: (N, pairs) ranks of θᵢθⱼ about that centre, in the order of `combinations`.
        alignments: The same for |θᵢθⱼ| / (θᵢ² + θⱼ²), which sees a correlation even if its sign
            changes from one observation to the next.
        error_correlation: (D, D) correlation of the actual errors.
        draw_correlation: (D, D) correlation that the posteriors claim, on average.
    """

    ellipsoid: np.ndarray
    products: np.ndarray
    alignments: np.ndarray
    error_correlation: np.ndarray
    draw_correlation: np.ndarray


def joint_ranks(samples: np.ndarray, truth: np.ndarray, *, rng: np.random.Generator) -> JointRanks:
    _, draws, dimensions = samples.shape
    ellipsoid, pair_ranks, errors = [], [], []
    claimed = np.zeros((dimensions, dimensions))
    for rows in row_blocks(samples):
        # The truth helps to set the centre and the axes as one more draw. That keeps it
        # exchangeable with the others, and so keeps the ranks exact however few they are.
        pool = by_parameter(np.concatenate([truth[rows, None], samples[rows]], axis=1))
        pool -= pool.mean(axis=-1, keepdims=True)
        std = np.sqrt(np.vecdot(pool, pool) / (draws + 1))
        pool /= np.where(std > 0, std, 1)[..., None]
        correlation = pool @ pool.mT / (draws + 1)
        precision = np.linalg.inv(correlation + 1e-6 * np.eye(dimensions))
        ellipsoid.append(_rank_of_first(((precision @ pool) * pool).sum(axis=1), rng))
        pairs = [_pair_ranks(pool[:, [i]], pool[:, i + 1 :], rng) for i in range(dimensions - 1)]
        pair_ranks.append(np.concatenate(pairs, axis=-1))
        errors.append(pool[..., 0].copy())
        claimed += (draws + 1) * correlation.sum(axis=0) - errors[-1].T @ errors[-1]
    centred = np.concatenate(errors)
    centred -= centred.mean(axis=0)
    products, alignments = np.concatenate(pair_ranks, axis=1)
    return JointRanks(
        np.concatenate(ellipsoid),
        products,
        alignments,
        _to_correlation(centred.T @ centred),
        _to_correlation(claimed),
    )


def tarp_ranks(
    samples: np.ndarray, truth: np.ndarray, references: np.ndarray, *, rng: np.random.Generator
) -> np.ndarray:
    """(N,) ranks of the distance to a reference point per row (Lemos et al. 2023, Algorithm 2).

    Each parameter is measured in units of the spread of the (N, D) `references`.
    """
    spread = references.std(axis=0)
    weights = np.where(spread > 0, spread, np.inf) ** -2.0
    ranks = []
    for rows in row_blocks(samples):
        pool = by_parameter(np.concatenate([truth[rows, None], samples[rows]], axis=1))
        pool -= references[rows, :, None]
        ranks.append(_rank_of_first(weights @ np.square(pool, out=pool), rng))
    return np.concatenate(ranks)


def _pair_ranks(first: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    product = first * others
    alignment = np.abs(product) / (first**2 + others**2 + 1e-300)
    return np.array([_rank_of_first(product, rng), _rank_of_first(alignment, rng)])


def _rank_of_first(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rank_among(values[..., 1:], values[..., 0], rng=rng)


def _to_correlation(covariance: np.ndarray) -> np.ndarray:
    std = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    return covariance / np.outer(std, std)
