"""The tests behind the verdict. Each measures one fault, with its error, and words it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from .joint import JointRanks
from .rank_fit import LOG_WIDTH, SHIFT, fit_ranks
from .ranks import effective_count, ks_test, to_quantiles

FALSE_ALARMS = {
    "width": 0.028,
    "bias": 0.004,
    "shape": 0.002,
    "correlation": 0.003,
    "joint": 0.002,
    "binned": 0.004,
    "prior": 0.003,
}
"""Each family's share of the 5% false-alarm rate, which its tests divide equally (Bonferroni)."""

BIAS_TOLERANCE = 0.05
WIDTH_TOLERANCE = -float(np.log(0.97))
SHAPE_TOLERANCE = 0.03
"""The KS distance that the tolerated bias and width error make together."""
CORRELATION_TOLERANCE = 0.05
CLEARLY_BEYOND = 2.15
"""A significant fault this many tolerances in size fails without more proof. Asking always for
proof that it exceeds the tolerance would miss half of the 10% width errors in 1,000 rows."""


@dataclass(frozen=True)
class Check:
    """One test.

    Attributes:
        kind: `bias` (in σ, positive for estimates too high), `width` (the log of the factor by
            which error bars are too narrow), `correlation` (that of the errors less that of the
            draws), `alignment` (a mean normal score), or `shape` or `joint` (a KS distance).
        subject: The parameters it concerns.
        size: The fault, in the units of its kind.
        p: Its p-value for an exact posterior, which counts if it is below `level`.
        margin: The size that chance alone reaches with probability `level`.
        fault: What to say if it fails.
        needs_proof: Whether `CLEARLY_BEYOND` is set aside, as it is for the many tests in bins.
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
    needs_proof: bool = False

    @property
    def matters(self) -> float:
        """The size above which a significant fault is taken to exceed the tolerance."""
        proven = self.tolerance + self.margin
        return proven if self.needs_proof else min(proven, CLEARLY_BEYOND * self.tolerance)

    @property
    def failed(self) -> bool:
        return bool(self.p < self.level and abs(self.size) > self.matters)


def with_error(value: float, error: float) -> str:
    """`1.30 ± 0.03`, rounded to suit the error."""
    digits = int(np.clip(-np.floor(np.log10(max(error, 1e-3) / 1.5)), 0, 3))
    return f"{value:z.{digits}f} ± {error:.{digits}f}"


def bias_check(
    name: str, bias: float, error: float, p: float, *, level: float, where: str = ""
) -> Check:
    direction = "high" if bias > 0 else "low"
    fault = f"{name}: estimates are biased {direction} by {with_error(abs(bias), error)}σ{where}"
    margin = _margin(error, level)
    return Check("bias", name, bias, error, p, level, margin, BIAS_TOLERANCE, fault, bool(where))


def width_check(
    name: str, log_width: float, error: float, p: float, *, level: float, where: str = ""
) -> Check:
    factor = np.exp(abs(log_width))
    direction = "narrow" if log_width > 0 else "wide"
    fault = f"{name}: error bars are {with_error(factor, factor * error)} times too {direction}"
    margin = _margin(error, level)
    return Check(
        "width",
        name,
        log_width,
        error,
        p,
        level,
        margin,
        WIDTH_TOLERANCE,
        fault + where,
        bool(where),
    )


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
    joint: JointRanks, names: Sequence[str], *, draws: int, shared: float, rng: np.random.Generator
) -> list[Check]:
    """Two checks for each pair of parameters: of the mean correlation, and of its strength."""
    error = effective_count(len(joint.products), shared) ** -0.5
    products, alignments = (
        special.ndtri(to_quantiles(ranks, draws, rng=rng)).mean(axis=0)
        for ranks in (joint.products, joint.alignments)
    )
    level = FALSE_ALARMS["correlation"] / (2 * len(products))
    margin = _margin(error, level)
    checks = []
    for index, (i, j) in enumerate(combinations(range(len(names)), 2)):
        pair = f"{names[i]} and {names[j]}"
        actual, claimed = joint.error_correlation[i, j], joint.draw_correlation[i, j]
        size, spread = actual - claimed, error * (1 - actual**2)
        # The ranks make the test exact. The measured gap keeps other faults from tripping it.
        p = 2 * special.ndtr(-min(abs(products[index]), abs(size)) / error)
        fault = (
            f"{pair}: their errors have a correlation of {with_error(actual, spread)}, "
            f"but the posteriors give {claimed:z.2f}"
        )
        checks.append(
            Check("correlation", pair, size, spread, p, level, margin, CORRELATION_TOLERANCE, fault)
        )
        size = alignments[index]
        p = 2 * special.ndtr(-abs(size) / error)
        fault = (
            f"{pair}: their correlation in single observations is "
            f"{'stronger' if size > 0 else 'weaker'} than the posteriors give, which moves the "
            f"ranks of their alignment by {with_error(abs(size), error)}σ"
        )
        checks.append(
            Check("alignment", pair, size, error, p, level, margin, BIAS_TOLERANCE, fault)
        )
    return checks


def _margin(error: float, level: float) -> float:
    return float(-special.ndtri(level / 2) * error)
