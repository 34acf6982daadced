"""The tests behind the verdict. Each measures one fault, with its error, and words it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from .joint import JointRanks
from .rank_fit import LOG_WIDTH, SHIFT, fit_ranks
from .ranks import effective_count, ks_test, moments, sbc_ranks

FALSE_ALARMS = {
    "width": 0.02,
    "bias": 0.005,
    "shape": 0.003,
    "correlation": 0.003,
    "joint": 0.003,
    "binned": 0.006,
    "prior": 0.004,
}
"""Each family's share of the 5% false-alarm rate, which its tests divide equally (Bonferroni)."""

BIAS_TOLERANCE = 0.05
WIDTH_TOLERANCE = -float(np.log(0.97))
SHAPE_TOLERANCE = 0.03
"""The KS distance that the tolerated bias and width error make together."""
CORRELATION_TOLERANCE = 0.05
CLEARLY_BEYOND = 2.25
"""A significant fault this many tolerances in size fails without more proof. Asking always for
proof that it exceeds the tolerance would miss half of the 10% width errors in 1,000 rows."""

BINS = 4
SMALLEST_BIN = 25


@dataclass(frozen=True)
class Check:
    """One test.

    Attributes:
        kind: `bias` (in σ, positive for estimates too high), `width` (the log of the factor by
            which error bars are too narrow), `correlation` (that of the errors less that of the
            draws), or `shape` or `joint` (a KS distance).
        subject: The parameters it concerns.
        size: The fault, in the units of its kind.
        p: Its p-value for an exact posterior, which counts if it is below `level`.
        margin: The size that chance alone reaches with probability `level`.
        fault: What to say if it fails.
    """

    kind: str
    subject: str
    size: float
    error: float
    p: float
    level: float
    margin: float
    tolerance: float
    fault: str

    @property
    def matters(self) -> float:
        """The size above which a significant fault is taken to exceed the tolerance."""
        return min(self.tolerance + self.margin, CLEARLY_BEYOND * self.tolerance)

    @property
    def failed(self) -> bool:
        return bool(self.p < self.level and abs(self.size) > self.matters)


@dataclass(frozen=True)
class Bin:
    """The bias and width checks of the observations whose `key` lies from `low` to `high`."""

    key: str
    low: float
    high: float
    count: int
    bias: Check
    width: Check


def with_error(value: float, error: float) -> str:
    """`1.30 ± 0.03`, rounded to suit the error."""
    digits = int(np.clip(-np.floor(np.log10(max(error, 1e-3) / 1.5)), 0, 3))
    return f"{value:z.{digits}f} ± {error:.{digits}f}"


def bias_check(
    name: str, bias: float, error: float, p: float, *, level: float, where: str = ""
) -> Check:
    direction = "high" if bias > 0 else "low"
    fault = f"{name}: estimates are biased {direction} by {with_error(abs(bias), error)}σ{where}"
    return Check("bias", name, bias, error, p, level, _margin(error, level), BIAS_TOLERANCE, fault)


def width_check(
    name: str, log_width: float, error: float, p: float, *, level: float, where: str = ""
) -> Check:
    factor = np.exp(abs(log_width))
    direction = "narrow" if log_width > 0 else "wide"
    fault = f"{name}: error bars are {with_error(factor, factor * error)} times too {direction}"
    margin = _margin(error, level)
    return Check("width", name, log_width, error, p, level, margin, WIDTH_TOLERANCE, fault + where)


def uniformity_check(
    kind: str,
    name: str,
    quantiles: np.ndarray,
    *,
    problem: str,
    level: float,
    shared: float,
    tolerance: float = SHAPE_TOLERANCE,
) -> Check:
    """The KS test of (N,) quantiles; `problem` says what it means if they are not uniform."""
    distance, p = ks_test(quantiles, shared=shared)
    error = 0.5 / np.sqrt(effective_count(len(quantiles), shared))
    margin = error * np.sqrt(2 * np.log(2 / level))
    points = with_error(100 * distance, 100 * error)
    fault = f"{name}: {problem}; stated probabilities are off by up to {points} percentage points"
    return Check(kind, name, distance, error, p, level, margin, tolerance, fault)


def marginal_checks(
    ranks: np.ndarray, errors: np.ndarray, names: Sequence[str], *, draws: int, shared: float
) -> tuple[list[Check], list[Check]]:
    """Each parameter's bias and width checks. `errors` (N, D) is (mean − truth) / σ."""
    fit = fit_ranks(list(ranks.T), draws, shared=shared)
    bias_level, width_level = (FALSE_ALARMS[kind] / len(names) for kind in ("bias", "width"))
    biases, widths = [], []
    for index, name in enumerate(names):
        (shift, log_width), error, p = fit.value[index], fit.error[index], fit.p[index]
        if np.mean(ranks[:, index] % draws == 0) > 0.5 + 1 / draws:
            # Ranks prove the fault, but cannot tell how far beyond all draws the truths lie.
            low, median, high = np.quantile(errors[:, index], special.ndtr([-1, 0, 1]))
            spread = max((high - low) / 2, 1e-3)
            shift, log_width = -median, np.log(spread)
            error = np.array([1.25 * spread, 1.0]) / np.sqrt(len(ranks))
        biases.append(bias_check(name, -shift, error[SHIFT], p[SHIFT], level=bias_level))
        widths.append(
            width_check(name, log_width, error[LOG_WIDTH], p[LOG_WIDTH], level=width_level)
        )
    return biases, widths


def correlation_checks(
    joint: JointRanks, quantiles: np.ndarray, names: Sequence[str], *, shared: float
) -> list[Check]:
    """One check for each pair of parameters; `quantiles` are those of `joint.products`."""
    error = effective_count(len(quantiles), shared) ** -0.5
    p_values = 2 * special.ndtr(-np.abs(special.ndtri(quantiles).mean(axis=0)) / error)
    level = FALSE_ALARMS["correlation"] / len(p_values)
    checks = []
    for i, j, p in zip(*np.triu_indices(len(names), 1), p_values, strict=True):
        pair = f"{names[i]} and {names[j]}"
        actual, claimed = joint.error_correlation[i, j], joint.draw_correlation[i, j]
        spread = error * (1 - actual**2)
        fault = (
            f"{pair}: their errors have a correlation of {with_error(actual, spread)}, "
            f"but the posteriors give {claimed:z.2f}"
        )
        margin, size = _margin(error, level), actual - claimed
        checks.append(
            Check("correlation", pair, size, spread, p, level, margin, CORRELATION_TOLERANCE, fault)
        )
    return checks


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


def _margin(error: float, level: float) -> float:
    return float(-special.ndtri(level / 2) * error)
