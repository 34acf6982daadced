"""Whether the truths follow the prior, as every calibration test assumes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .checks import FALSE_ALARMS, bias_check, uniformity_check, width_check, with_error
from .rank_fit import LOG_WIDTH, SHIFT, fit_ranks
from .ranks import sbc_ranks, to_quantiles


@dataclass(frozen=True)
class Mismatch:
    """A parameter whose truths depart from the prior, by a total variation of `distance`."""

    parameter: str
    distance: float
    sentence: str


def prior_mismatches(
    truth: np.ndarray, prior_samples: np.ndarray, names: Sequence[str], *, rng: np.random.Generator
) -> list[Mismatch]:
    """Compare the truths with the prior (M, D), or each with its own (N, M, D).

    The posteriors play no part in their own excuse.
    """
    count = prior_samples.shape[-2]
    if prior_samples.ndim == 3:
        ranks = list(sbc_ranks(prior_samples, truth, rng=rng).T)
        _, repeats = np.unique(prior_samples[:, :2, 0], axis=0, return_counts=True)
        shared = np.sum((repeats / len(truth)) ** 2) / count  # rows may share their samples
    else:
        ordered, shared = np.sort(prior_samples.T.astype(np.float32)), 1 / count
        ranks = [
            rng.integers(prior.searchsorted(values), prior.searchsorted(values, "right") + 1)
            for prior, values in zip(ordered, truth.T.astype(np.float32), strict=True)
        ]
    fit = fit_ranks(ranks, count, shared=shared)
    level = FALSE_ALARMS["prior"] / (3 * len(names))
    mismatches = []
    for name, rank, value, error, p in zip(names, ranks, fit.value, fit.error, fit.p, strict=True):
        quantiles = to_quantiles(rank, count, rng=rng)
        checks = (
            bias_check(name, value[SHIFT], error[SHIFT], p[SHIFT], level=level),
            width_check(name, value[LOG_WIDTH], error[LOG_WIDTH], p[LOG_WIDTH], level=level),
            uniformity_check("shape", name, quantiles, problem="", level=level, shared=shared),
        )
        if any(check.failed for check in checks):
            shares = np.histogram(quantiles, bins=20, range=(0, 1))[0] / len(quantiles)
            gap = with_error(100 * checks[-1].size, 100 * checks[-1].error)
            sentence = (
                f"{name}: the truths do not follow the prior; their cumulative distributions "
                f"differ by up to {gap} percentage points"
            )
            mismatches.append(Mismatch(name, np.abs(shares - 1 / 20).sum() / 2, sentence))
    return mismatches
