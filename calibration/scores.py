"""The numbers that papers quote for each parameter. The verdict does not rest on them.

`prior_samples` is (M,), or (N, M) where each observation has its own prior.
"""

from typing import Any

import numpy as np

from .c2st import c2st
from .likelihood import LikelihoodScores, binned_recovery
from .ranks import coverage, ks_test, standardise


def accuracy_scores(
    mean: np.ndarray, std: np.ndarray, truth: np.ndarray, prior_samples: np.ndarray | None
) -> dict[str, float]:
    """R², MSE and χ² of (N,) posterior means, and the contraction 1 − ⟨σ²⟩ / σ²_prior."""
    mse = np.mean((mean - truth) ** 2)
    spread = truth.var(dtype=float) or np.nan
    prior_variance = spread
    if prior_samples is not None:
        prior_variance = prior_samples.var(axis=-1, dtype=float).mean() or np.nan
    return {
        "r2": 1 - mse / spread,
        "mse": mse,
        "chi2": np.mean(standardise(truth, mean, std) ** 2),
        "contraction": 1 - np.mean(std**2) / prior_variance,
    }


def rank_scores(
    ranks: np.ndarray, quantiles: np.ndarray, *, draws: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Coverage, and the KS test and C2ST of sbi's `check_sbc`, for (N,) ranks."""
    coverage_68, coverage_95 = coverage(quantiles, np.array([0.68, 0.95]))
    classifier = c2st(ranks, rng.integers(draws + 1, size=len(ranks)), rng=rng)
    return {
        "coverage_68": coverage_68,
        "coverage_95": coverage_95,
        "ks_p": ks_test(quantiles)[1],
        "c2st_ranks": classifier.accuracy,
        "c2st_ranks_null": classifier.null_range,
    }


def averaged_posterior_scores(
    samples: np.ndarray,
    truth: np.ndarray,
    prior_samples: np.ndarray | None,
    *,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """C2ST of the data-averaged posterior, one of the (N, S) draws per row, against the prior."""
    averaged = _one_each(samples, rng)
    if prior_samples is None:
        # A draw lies close to its own truth, so the truths that stand in come from other rows.
        averaged, prior_samples = averaged[::2], truth[1::2]
    elif prior_samples.ndim == 2:  # and likewise close to its own row's prior
        averaged, prior_samples = averaged[::2], _one_each(prior_samples[1::2], rng)
    classifier = c2st(averaged, prior_samples, rng=rng)
    return {"c2st_dap": classifier.accuracy, "c2st_dap_null": classifier.null_range}


def recovery_scores(scores: LikelihoodScores, truth: np.ndarray) -> dict[str, Any]:
    """Medians over the observations, as in Park et al., and the mean log posterior."""
    return {
        "log_p": np.median(scores.log_p),
        "mae": np.median(scores.mae),
        "mad": np.median(scores.mad),
        "log_posterior": np.mean(scores.log_posterior),
        "recovery": binned_recovery(scores, truth),
    }


def _one_each(draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return draws[np.arange(len(draws)), rng.integers(draws.shape[1], size=len(draws))]
