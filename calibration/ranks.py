"""Ranks of the truth among the draws (Talts et al. 2018), and what follows from them."""

from functools import lru_cache

import numpy as np
import scipy  # its `stats` loads on first use, which inference never makes

from .blocks import row_blocks


def by_parameter(samples: np.ndarray) -> np.ndarray:
    """(N, D, S) doubles: numpy reduces over a contiguous last axis several times faster."""
    return np.array(samples.transpose(0, 2, 1), dtype=np.float64, order="C")


def usable_rows(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N,) mask of the observations whose truth and draws are all finite, and so can be ranked."""
    if samples.ndim != 3 or 0 in samples.shape or truth.shape != samples.shape[::2]:
        raise ValueError(
            f"`samples` has shape {samples.shape} and `truth` {truth.shape}. "
            "Give (observations, draws, parameters) and (observations, parameters)."
        )
    usable = np.isfinite(samples).all(axis=(1, 2)) & np.isfinite(truth).all(axis=1)
    if not usable.any():
        raise ValueError(
            "every observation has NaN or infinite values in its `samples` or `truth`. "
            "Give each the same number of finite draws, and a finite truth."
        )
    return usable


def rank_among(draws: np.ndarray, value: np.ndarray, *, rng: np.random.Generator) -> np.ndarray:
    """How many of `draws` (..., S) lie below `value` (...), with ties broken at random."""
    below = np.count_nonzero(draws < value[..., None], axis=-1)
    tied = draws == value[..., None]
    return below + rng.integers(tied.sum(axis=-1) + 1) if tied.any() else below


def sbc_ranks(samples: np.ndarray, truth: np.ndarray, *, rng: np.random.Generator) -> np.ndarray:
    """(N, D) ranks, uniform on 0 to S for any exact posterior."""
    # At the finer of two precisions, a discrete level such as 0.1 would not tie with itself.
    dtype = np.float32 if np.float32 in (samples.dtype, truth.dtype) else np.float64
    return np.concatenate(
        [
            rank_among(
                np.ascontiguousarray(samples[rows].transpose(0, 2, 1), dtype=dtype),
                truth[rows].astype(dtype),
                rng=rng,
            )
            for rows in row_blocks(samples)
        ]
    )


def to_quantiles(ranks: np.ndarray, draws: int, *, rng: np.random.Generator) -> np.ndarray:
    """Ranks spread over (0, 1), where they are exactly uniform however few the draws."""
    return (ranks + rng.random(ranks.shape)) / (draws + 1)


def moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each posterior's mean and standard deviation, (N, D)."""
    means, squares = [], []
    for rows in row_blocks(samples):
        draws = by_parameter(samples[rows])
        means.append(draws.mean(axis=-1))
        draws -= means[-1][..., None]
        squares.append(np.vecdot(draws, draws))
    return np.concatenate(means), np.sqrt(np.concatenate(squares) / max(samples.shape[1] - 1, 1))


def standardise(values: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """(values − mean) / std; a posterior with no spread gives 0 on its value and 1e12 off it."""
    offset = values - mean
    return offset / np.where(std > 0, std, np.maximum(1e-12 * np.abs(offset), 1e-300))


def shared_variance(samples: np.ndarray) -> float:
    """The Monte Carlo variance, in σ², that all rows have in common.

    It is 0 for independent draws, and 1/S where every posterior was drawn with the same random
    numbers. That error does not average down with N, and must not be taken for a bias.
    """
    draws = by_parameter(samples[:256, :1000])
    if len(draws) < 2 or (np.diff(draws[..., 0, :]) >= 0).all():  # sorted draws only look alike
        return 0.0
    scaled = standardise(draws, draws.mean(-1, keepdims=True), draws.std(-1, keepdims=True))
    correlation = (len(draws) * scaled.mean(axis=0).var(axis=-1).max() - 1) / (len(draws) - 1)
    return float(correlation) / samples.shape[1] if correlation > 0.05 else 0.0


def effective_count(count: float, shared: float) -> float:
    """The number of independent ranks that `count` rows are worth, given `shared_variance`."""
    return count / (1 + count * shared)


def ks_test(quantiles: np.ndarray, *, shared: float = 0.0) -> tuple[float, float]:
    """The Kolmogorov–Smirnov distance of (N,) quantiles from uniform, and its p-value."""
    distance = float(scipy.stats.ks_1samp(quantiles, np.asarray, method="asymp").statistic)
    count = max(1, round(effective_count(len(quantiles), shared)))
    return distance, float(scipy.stats.kstwo.sf(distance, count))


def ecdf(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of (N,) values at or below each level."""
    return np.searchsorted(np.sort(values), levels, side="right") / len(values)


def coverage(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of truths inside the central credible interval of each level."""
    return ecdf(np.abs(2 * quantiles - 1), levels)


@lru_cache(maxsize=16)
def ecdf_band(count: int, *, steps: int = 50) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Levels, and bounds that hold the whole ECDF of `count` uniform values 95% of the time.

    The pointwise binomial level is tuned by simulation, as in Säilynoja et al. (2022).
    """
    levels = np.linspace(0, 1, steps + 1)
    inner = levels[1:-1]
    rng = np.random.default_rng(count)
    below = rng.multinomial(count, np.full(steps, 1 / steps), size=1000).cumsum(axis=1)[:, :-1]
    tails = np.minimum(
        scipy.stats.binom.cdf(below, count, inner), scipy.stats.binom.sf(below - 1, count, inner)
    )
    tail = np.quantile(tails.min(axis=1), 0.05)
    low, high = scipy.stats.binom.ppf([[tail], [1 - tail]], count, inner) / count
    return levels, np.r_[0, low, 1], np.r_[0, high, 1]
