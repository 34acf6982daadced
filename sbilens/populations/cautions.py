"""The reasons to distrust a population."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sbilens.data.description import Description
from sbilens.populations.convergence import are_mixed

MAX_FRACTION_OUTSIDE = 0.025

_MOST_UNMEASURED, _FEWEST_DRAWS = 0.1, 60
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


def of_model(config: Description, metrics: Mapping[str, Any]) -> Iterator[str]:
    """What the posteriors say against themselves."""
    yield from config.warnings
    if (
        config.observed
        and config.centred_on == "random"
        and "z_lens" in metrics.get("redshifts", ())
    ):
        yield (
            "These fields were taken for random directions. If they are of lenses, each lens's own "
            "group raises μ, by about 0.03. Run `infer kappa` again, centred on lenses."
        )
    if config.derived and not config.response:
        yield (
            "The model's response was not measured, so a parameter that leans on the prior, like "
            "the slope, may be off by more than its error. Infer again with a newly trained model."
        )


def warnings(metrics: Mapping[str, Any]) -> Iterator[str]:
    """What a reader must know before quoting μ and σ."""
    rows, errors, support = (metrics.get(key, {}) for key in ("observations", "errors", "support"))
    if doubt := _VERDICTS.get(metrics["calibration_verdict"]):
        yield doubt.format(metrics["calibration_summary"] or "Run sbilens calibrate on it.")
    if metrics["family"] == "gev" and are_mixed(metrics.get("redshifts", {})):
        yield (
            "One GEV describes lenses of mixed redshifts poorly, and may overstate μ and σ. "
            "Fit ranges of redshift apart, or leave `family` out."
        )
    if "h0" in metrics and metrics["method"] == "joint":
        yield "This fit is a Gaussian, which misses the tail of κ. Take μ and σ from a plain fit."
    for name, own in metrics.get("parameters", {}).items():
        if own["asked"] and own["unmeasured"] > _MOST_UNMEASURED:
            yield (
                f"The data say almost nothing of {name}, or cannot tell it from another parameter. "
                "Its population is then largely the hyperprior's."
            )
    if errors.get("effective_draws", np.inf) < _FEWEST_DRAWS:
        yield (
            f"The sampler's chains are worth only {errors['effective_draws']:.0f} draws, so the "
            "intervals are rough. Fit fewer parameters together."
        )
    if metrics["sigma"]["upper_limit"]:
        yield f"σ is only an upper limit: below {metrics['sigma']['p95']:.3g} at 95%."
    if support.get("fraction_outside", 0) > MAX_FRACTION_OUTSIDE:
        yield (
            f"The population runs past the training support: at least "
            f"{support['fraction_outside']:.0%} of it lies outside {support['range'][0]:.3g} to "
            f"{support['range'][1]:.3g}. If real objects lie there, retrain with a wider prior."
        )
    for name in metrics["hyperprior"]["cuts_off"]:
        yield f"The hyperprior cuts off {name}, so the result depends on `{name}_range`."
    for key, array in (("from_draws", "samples"), ("from_prior_samples", metrics["divided_by"])):
        if errors.get(key, 0) > 0.5:
            yield (
                f"The Monte Carlo error of `{array}` is {errors[key]:.1f} times the statistical "
                "error, and the intervals are widened for it. More of them would narrow those."
            )
    yield from (words.format(rows[key]) for key, words in _COUNTS.items() if rows.get(key))
    if rows.get("flagged_pull", 0) > 1:
        yield (
            f"The flagged observations ({rows['flagged_kept']}) move μ or σ by more than its "
            "error. Look at them, and set `drop_flagged` if they do not belong to the population."
        )
