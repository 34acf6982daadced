"""Subsampling traced sightlines to a chosen κ distribution.

The chance of being chosen depends on κ alone, so p(catalog | κ) is that of the natural sky in every
set. The population inference of Eq. 23 rests on this.
"""

import numpy as np
from scipy.special import ndtr

from .settings import KappaDistribution

# The paper traced 850,000 sightlines for its 200,000.
MIN_OVERSAMPLING = 4.25
MAX_OVERSAMPLING = 500

# A pool is large enough when it can fill these bins, in target sigmas, with some to spare.
_CORE_EDGES = np.array([-0.75, -0.25, 0.25, 0.75])
_SPARE = 1.15
_BINS_PER_SIGMA = 20
_REACH = 8  # sigmas


def pool_size(kappa: np.ndarray, target: KappaDistribution, n: int) -> int:
    """The size that the pool `kappa` should grow to before `n` are chosen; its own if it is ready.

    A rare target is approached in steps, since the first counts of it are rough.
    """
    n = max(n, 50)
    if len(kappa) < MIN_OVERSAMPLING * n:
        return int(np.ceil(MIN_OVERSAMPLING * n))
    counts = np.histogram(kappa, target.mean + target.std * _CORE_EDGES)[0]
    needed = _SPARE * n * np.diff(ndtr(_CORE_EDGES))
    if np.all(counts >= needed):
        return len(kappa)
    generous_counts = counts + 3 * np.sqrt(counts) + 3
    if len(kappa) * np.max(needed / generous_counts) > MAX_OVERSAMPLING * n:
        low, high = np.percentile(kappa, [0.5, 99.5])
        raise ValueError(
            f"kappa: this sky has too few sightlines for N({target.mean:g}, {target.std:g}); 99% "
            f"of them lie between {low:.3f} and {high:.3f}. Move kappa.mean into that range, "
            "change kappa.std, or set kappa to null for the natural distribution."
        )
    return int(len(kappa) * min(1.03 * np.max(needed / np.maximum(counts, 1)), 8))


def choose(
    kappa: np.ndarray, target: KappaDistribution | None, n: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows of exactly `n` distinct sightlines, in random order, as near `target` as can be.

    Where the pool has too few, all are taken, and the rest follow the target's shape.
    """
    if target is None:
        return rng.choice(len(kappa), n, replace=False)
    sigmas = np.clip((kappa - target.mean) / target.std, -_REACH, _REACH)
    bins = np.rint((sigmas + _REACH) * _BINS_PER_SIGMA).astype(np.intp)
    weight = np.exp(-(sigmas**2) / 2) / np.bincount(bins)[bins]
    return draw_distinct(weight, n, rng)


def draw_distinct(weight: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """`n` rows in random order, each with a chance in proportion to its weight, or else 1."""
    chance = capped_chances(weight, n)
    # Pareto sampling (Rosén 1997) honours unequal chances at a fixed sample size.
    uniform = rng.random(len(weight))
    rank = uniform / (1 - uniform) * (1 - chance) / chance
    return rng.permutation(np.argpartition(rank, n - 1)[:n])


def capped_chances(weight: np.ndarray, n: int) -> np.ndarray:
    """min(1, λ weight), with λ such that the chances sum to `n`."""
    ascending = np.sort(weight)
    # With the k largest capped, the others share n - k. The first k that fits is the answer.
    others = np.cumsum(ascending)[::-1][:n]
    scale = (n - np.arange(n)) / others
    first_fit = np.argmax(scale * ascending[::-1][:n] <= 1 + 1e-12)
    return np.minimum(1, scale[first_fit] * weight)
