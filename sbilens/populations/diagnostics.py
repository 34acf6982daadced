"""The numerical errors of a population's posterior, and the reasons to distrust it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sbilens.populations.convergence import are_mixed
from sbilens.populations.distributions import centres
from sbilens.populations.families import unbounded_masses
from sbilens.populations.hyperposterior import Hyperposterior, Range
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.likelihood import CellLikelihood

MAX_FRACTION_OUTSIDE = 0.025
_ALLOWED = np.exp(-2)  # a density within 2σ of its peak
_VERDICTS = {
    "fail": "The model failed calibration, so this may be biased by more than its error bars.",
    "uninformative": "The model's posteriors are no better than the prior, so they say little.",
    "inconclusive": "The model's calibration was inconclusive. {}",
}
_COUNTS = {
    "without_estimate": "Observations left out for having no estimate: {}.",
    "beyond_reach": "Observations so far from the rest that the fit ignores them: {}.",
    "flagged_dropped": "Flagged observations left out: {}. That selects on the data, and biases "
    "the population if they belong to it.",
}


def numerical_errors(likelihood: CellLikelihood, pairs: Sequence[np.ndarray]) -> dict[str, Any]:
    """The errors from finite draws and prior samples, in units of the statistical error.

    Each pair (2, K) holds the populations one standard deviation either side of the best. An
    error ε in the difference of their ln L moves the peak by ε / 2 standard deviations. The log of
    a noisy sum is also too low by half its variance, and that bias is counted too.
    """
    draws = likelihood.cells.draws
    covariances, modes = likelihood.errors(np.concatenate(pairs))

    def variance(signs: np.ndarray) -> np.ndarray:
        # The log of a very noisy term varies less than the term does.
        return np.log1p(np.maximum(np.sum(signs @ covariances * signs, axis=-1), 0)).sum(axis=0)

    each = np.eye(2 * len(pairs))
    totals = variance(each)
    bias = (totals[1::2] - totals[::2]) / 2
    from_draws = (variance(each[1::2] - each[::2]) + bias**2) / 4
    from_prior = np.sum((modes[1::2] - modes[::2]) ** 2, axis=1) / 4
    return {
        "distinct_draws": draws and float(np.median(draws.distinct)),
        "from_draws": float(np.sqrt(from_draws.max())),
        "from_prior_samples": float(np.sqrt(from_prior.max())),
        "widening": float(np.sqrt(1 + (from_draws + from_prior).max())),
    }


def pull(likelihood: CellLikelihood, pairs: Sequence[np.ndarray], rows: np.ndarray) -> float:
    """By how many standard deviations the rows of a mask move μ or σ, to first order."""
    powers = likelihood.powers[rows]
    shifts = [powers @ np.diff(np.log(likelihood.terms(pair, rows))) / 2 for pair in pairs]
    return float(np.abs(shifts).max())


def support(likelihood: CellLikelihood, point: np.ndarray, *, mixed: bool) -> dict[str, Any]:
    """The range that a typical row's prior covers well, and the population's share beyond it.

    A population over `mixed` redshifts is no one row's, so it is held to their average prior.
    """
    trusted = likelihood.cells.prior.overall.trusted_range[:, None] if mixed else likelihood.trusted
    ends = np.unique(trusted)
    below = np.insert(np.cumsum(unbounded_masses(ends, point[None])), 0, 0)
    low, high = np.interp(trusted, ends, below)
    return {
        "range": np.median(trusted, axis=1).tolist(),
        "fraction_outside": float(1 - np.mean(high - low)),
    }


def is_upper_limit(grid: Hyperposterior, hyperprior: Hyperprior) -> bool:
    """Whether the likelihood allows the smallest σ of the hyperprior."""
    edges = grid.edges["sigma"]
    prior = np.diff(edges) * np.exp(hyperprior.log_sigma_density(centres(edges)))
    likelihood, least = grid.marginal("sigma") / prior, hyperprior.limits["sigma"][0]
    return bool(edges[0] == least and likelihood[0] > _ALLOWED * likelihood.max())


def warnings(metrics: Mapping[str, Any], grid: Hyperposterior) -> Iterator[str]:
    """What a reader must know before quoting μ and σ."""
    rows, errors, support = metrics["observations"], metrics["errors"], metrics["support"]
    if doubt := _VERDICTS.get(metrics["calibration_verdict"]):
        yield doubt.format(metrics["calibration_summary"] or "Run sbilens calibrate on it.")
    if metrics["family"] == "gev" and are_mixed(metrics.get("redshifts", {})):
        yield (
            "One GEV describes lenses of mixed redshifts poorly, and may overstate μ and σ. "
            "Fit ranges of redshift apart, or leave `family` out."
        )
    if metrics["sigma"]["upper_limit"]:
        yield f"σ is only an upper limit: below {metrics['sigma']['p95']:.3g} at 95%."
    if support["fraction_outside"] > MAX_FRACTION_OUTSIDE:
        yield (
            f"The population runs past the training support: {support['fraction_outside']:.0%} of "
            f"a {metrics['family']} with this μ and σ lies outside {support['range'][0]:.3g} to "
            f"{support['range'][1]:.3g}. If real objects lie there, retrain with a wider prior."
        )
    for name in grid.edges:
        if _is_cut_off(grid, name, metrics["hyperprior"][name]):
            yield f"The hyperprior cuts off {name}, so the result depends on `{name}_range`."
    for key, array in (("from_draws", "samples"), ("from_prior_samples", metrics["divided_by"])):
        if errors[key] > 0.5:
            yield (
                f"The Monte Carlo error of `{array}` is {errors[key]:.1f} times the statistical "
                "error, and the intervals are widened for it. More of them would narrow those."
            )
    yield from (words.format(rows[key]) for key, words in _COUNTS.items() if rows[key])
    if rows["flagged_pull"] > 1:
        yield (
            f"The flagged observations ({rows['flagged_kept']}) move μ or σ by more than its "
            "error. Look at them, and set `drop_flagged` if they do not belong to the population."
        )


def _is_cut_off(grid: Hyperposterior, name: str, limits: Range) -> bool:
    edges = grid.edges[name]
    density = grid.marginal(name) / np.diff(edges)
    ends = (-1,) if name == "sigma" else (0, -1)  # σ's lower end is reported as an upper limit
    return any(
        edges[end] == limits[end] and density[end] > _ALLOWED * density.max() for end in ends
    )
