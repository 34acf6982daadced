"""Draws as other tools give them, made into independent draws of equal weight."""

import numpy as np

from sbilens.calibration.blocks import row_blocks
from sbilens.calibration.ranks import by_parameter

FEWEST_EFFECTIVE_DRAWS = 20

_BATCHES = 8
_LEAST_TIME = 1.4  # of autocorrelation, in draws, that is worth thinning for
_SIGNIFICANCE = 5.0
_MOST_DRIFT = 0.15
_SAMPLE = 512  # rows and draws, which are plenty to tell the order of the axes


def equally_weighted(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Resample draws (N, S, D) systematically by their weights (N, S), which need no scale."""
    count, size, _ = samples.shape
    if weights.shape != (count, size):
        raise ValueError(
            f"`weights` has shape {weights.shape}, but `samples` needs ({count}, {size}): one "
            "weight for each draw of each observation."
        )
    if (weights < 0).any():
        raise ValueError("`weights` has negative values. Name logarithms `log_weights`.")
    totals = weights.sum(axis=1, dtype=float)
    resampled = np.full_like(samples, np.nan)
    rng, levels, effective = np.random.default_rng(0), (np.arange(size) + 0.5) / size, []
    for row in np.flatnonzero(np.isfinite(totals) & (totals > 0)):
        shares = weights[row] / totals[row]
        effective.append(1 / (shares @ shares))
        chosen = np.cumsum(shares).searchsorted(levels)
        # A Markov chain's order is needed to thin it. A nested sampler's, along which the weights
        # rise and fall once, would only be mistaken for a chain's.
        below = np.cumsum(shares[shares > 0])
        is_chain = np.abs(below - np.linspace(0, 1, len(below))).max() < _MOST_DRIFT
        resampled[row] = samples[row, chosen if is_chain else rng.permutation(chosen)]
    if effective and np.median(effective) < FEWEST_EFFECTIVE_DRAWS:
        raise ValueError(
            f"`weights` leave about {np.median(effective):.0f} effective draws per observation. "
            "Give several hundred."
        )
    return resampled


def independent_draws(samples: np.ndarray) -> np.ndarray:
    """Draws (N, S, D), thinned if they are Markov chains. Swapped axes are refused."""
    if _are_sorted(samples):
        return samples
    _check_axes(samples)
    stride = 1
    while (time := _autocorrelation_time(samples[:, ::stride])) > 1:
        stride = max(stride + 1, round(stride * time))
    thinned = samples[:, ::stride]
    if stride > 1 and thinned.shape[1] < FEWEST_EFFECTIVE_DRAWS:
        raise ValueError(
            f"`samples` holds correlated chains, whose {samples.shape[1]:,} steps are worth about "
            f"{thinned.shape[1]} distinct draws. Run them longer, for several hundred. If the "
            "draws are independent and only ordered, shuffle them."
        )
    return thinned


def _are_sorted(samples: np.ndarray) -> bool:
    """Whether some parameter only rises or only falls, which hides how the draws were made."""
    steps = np.diff(samples[:_SAMPLE, :_SAMPLE], axis=1)
    return bool(((steps < 0).any(axis=(0, 1)) ^ (steps > 0).any(axis=(0, 1))).any())


def _check_axes(samples: np.ndarray) -> None:
    """Observations differ in their means, and the draws of one do not: an analysis of variance."""
    part = samples[:_SAMPLE, :_SAMPLE].astype(float)
    part = part[np.isfinite(part).all(axis=(1, 2))]
    count, size, _ = part.shape
    if min(count, size) < 2:
        return
    part -= part.mean(axis=(0, 1))
    rows, columns = part.mean(axis=1), part.mean(axis=0)
    noise = np.sum((part - rows[:, None] - columns) ** 2, axis=(0, 1)) / (count - 1) / (size - 1)
    rows_differ = size * rows.var(axis=0, ddof=1) > noise * _chance(count - 1)
    columns_differ = count * columns.var(axis=0, ddof=1) > 2 * noise * _chance(size - 1)
    if (columns_differ & (noise > 1e-6 * part.var(axis=(0, 1)))).any() and not rows_differ.any():
        raise ValueError(
            f"`samples`, of shape {samples.shape}, has its draws first and its observations "
            "second, as sbi gives them. Give (observations, draws, parameters): "
            "samples.swapaxes(0, 1)."
        )


def _autocorrelation_time(samples: np.ndarray) -> float:
    """The worst parameter's, in draws, or 1 if chance explains it.

    It comes from the scatter between the means of long batches, which unlike the correlation of
    neighbours also sees the interleaved walkers of an ensemble sampler.
    """
    _, size, dimensions = samples.shape
    length = size // _BATCHES
    if length < 2:
        return 1.0
    scores = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for rows in row_blocks(samples):
            draws = by_parameter(samples[rows, : length * _BATCHES])
            draws -= draws.mean(axis=-1, keepdims=True)
            means = draws.reshape(len(draws), dimensions, _BATCHES, length).mean(axis=-1)
            scores.append(means / np.sqrt(np.vecdot(draws, draws) / draws.shape[-1])[..., None])
    worst = 1.0
    for means in np.concatenate(scores).swapaxes(0, 1):
        means = means[np.isfinite(means).all(axis=1)]
        if len(means) > 1:
            # What all rows have in common comes from shared random numbers, not from a chain.
            time = length * means.var(axis=0, ddof=1).sum() / (_BATCHES - 1)
            if time > max(_LEAST_TIME, _chance((len(means) - 1) * (_BATCHES - 1))):
                worst = max(worst, time)
    return worst


def _chance(freedom: int) -> float:
    """The most that χ² per degree of freedom reaches by chance (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * freedom)
    return (1 - variance + _SIGNIFICANCE * variance**0.5) ** 3
