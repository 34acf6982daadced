"""Calibration within parts of the sample, where faults that cancel on average show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .checks import FALSE_ALARMS, Check, bias_check, width_check
from .rank_fit import LOG_WIDTH, SHIFT, fit_ranks
from .ranks import moments, sbc_ranks

BINS = 4
SMALLEST_BIN = 25


@dataclass(frozen=True)
class Bin:
    """The bias and width checks of the observations whose `key` lies from `low` to `high`."""

    key: str
    low: float
    high: float
    count: int
    bias: Check
    width: Check


def binned_checks(
    samples: np.ndarray,
    truth: np.ndarray,
    names: Sequence[str],
    conditions: Mapping[str, np.ndarray],
    *,
    shared: float,
    rng: np.random.Generator,
) -> list[Bin]:
    """Bias and width in bins of the prediction, of its error bar and of each (N,) condition.

    An exact posterior is calibrated given anything computed from the data, though not given the
    truth. Some draws choose the bin and the others give the rank, so that their noise cannot
    pass for a trend.
    """
    order = rng.permutation(samples.shape[1])
    choosing, ranking = order[: len(order) // 4][:100], order[len(order) // 4 :][:300]
    if len(choosing) < 2:
        return []
    mean, std = moments(samples[:, choosing])
    ranks = sbc_ranks(samples[:, ranking], truth, rng=rng)
    groups = [
        (index, key, values[rows], ranks[rows, index])
        for index in range(len(names))
        for key, values in [
            ("the prediction", mean[:, index]),
            ("the error bar", std[:, index]),
            *conditions.items(),
        ]
        for rows in _quantile_bins(values)
    ]
    if not groups:
        return []
    fit = fit_ranks(
        [group[-1] for group in groups], len(ranking), shared=shared * len(order) / len(ranking)
    )
    level = FALSE_ALARMS["binned"] / (2 * len(groups))
    bins = []
    for (index, key, values, _), value, error, p in zip(
        groups, fit.value, fit.error, fit.p, strict=True
    ):
        name, low, high = names[index], float(values.min()), float(values.max())
        where = f" where {key} is {low:.3g}" + (f" to {high:.3g}" if high > low else "")
        bias = bias_check(name, -value[SHIFT], error[SHIFT], p[SHIFT], level=level, where=where)
        width = width_check(
            name, value[LOG_WIDTH], error[LOG_WIDTH], p[LOG_WIDTH], level=level, where=where
        )
        bins.append(Bin(key, low, high, len(values), bias, width))
    return bins


def _quantile_bins(values: np.ndarray) -> list[np.ndarray]:
    """Masks of up to `BINS` bins of like size, which keep equal values together."""
    known = np.isfinite(values)
    count = min(BINS, known.sum() // SMALLEST_BIN)
    if count < 2:
        return []
    levels = np.unique(values[known])
    edges = (
        levels if len(levels) <= BINS else np.quantile(values[known], np.arange(1, count) / count)
    )
    labels = np.searchsorted(edges, values)
    masks = [known & (labels == label) for label in range(BINS)]
    return [mask for mask in masks if SMALLEST_BIN <= mask.sum() < len(values)]
