"""The verdict and scores of posteriors whose truths are known."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbilens.calibration import scores
from sbilens.calibration.checks import Check
from sbilens.calibration.likelihood import likelihood_scores
from sbilens.calibration.verdict import Judgement, judge
from sbilens.data.posteriors import Posteriors
from sbilens.runtime import files


@dataclass(frozen=True)
class Assessment:
    """A run's verdict and scores, with what its figures need.

    Attributes:
        metrics: What `metrics.json` holds for this run; an undefined score is None.
        example: (S, D) draws for the first usable observation, which is named `example_name`.
    """

    judgement: Judgement
    metrics: dict[str, Any]
    example: np.ndarray
    example_name: str

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @property
    def faults(self) -> tuple[str, ...]:
        return self.judgement.faults


def assess(posteriors: Posteriors, *, seed: int = 0) -> Assessment:
    """The verdict and every score, without figures. Flagged rows count like any other."""
    if posteriors.truth is None:
        raise ValueError(
            "there is no `truth`, and calibration needs it. Infer on labelled simulations, or "
            "save the true parameters as `truth`, of shape (observations, parameters)."
        )
    rng = np.random.default_rng(seed)
    judgement = judge(
        posteriors.samples,
        posteriors.truth,
        prior_samples=posteriors.prior_samples,
        names=posteriors.parameters,
        conditions=posteriors.conditions,
        rng=rng,
    )
    flagged = sum(map(bool, posteriors.flags))
    notes = list(judgement.notes)
    if flagged:
        notes.append(
            f"{flagged:,} of {len(posteriors):,} observations are flagged. Those with a "
            "posterior are tested too, since leaving them out would flatter the model"
        )
    metrics = {
        "verdict": judgement.verdict,
        "summary": judgement.summary,
        "faults": judgement.faults,
        "notes": notes,
        "observations": len(judgement.truth),
        "left_out": len(posteriors) - len(judgement.truth),
        "flagged": flagged,
        "draws": posteriors.samples.shape[1],
        "seed": seed,
        "parameters": {
            name: _parameter_metrics(posteriors, judgement, index, rng)
            for index, name in enumerate(posteriors.parameters)
        },
        "checks": [_check_metrics(check) for check in judgement.checks],
    }
    first = int(judgement.usable.argmax())
    example = posteriors.samples[first].copy()  # a view would keep every run's samples in memory
    plain = json.loads(files.to_json(metrics))
    return Assessment(judgement, plain, example, posteriors.names[first])


def _parameter_metrics(
    posteriors: Posteriors, judgement: Judgement, index: int, rng: np.random.Generator
) -> dict[str, Any]:
    name, truth = judgement.names[index], judgement.truth[:, index]
    samples = posteriors.samples[judgement.usable, :, index]
    prior = None if posteriors.prior_samples is None else posteriors.prior_samples[:, index]
    density = None
    if posteriors.density is not None and len(posteriors.parameters) == 1:
        density = posteriors.density[judgement.usable]
    likelihood = likelihood_scores(samples, truth, prior, grid=posteriors.grid, density=density)
    own = {check.kind: check for check in judgement.checks if check.subject == name}
    width = np.exp(-own["width"].size)
    ranks, quantiles = judgement.ranks[:, index], judgement.quantiles[:, index]
    return {
        "bias": own["bias"].size,
        "bias_error": own["bias"].error,
        "width": width,
        "width_error": width * own["width"].error,
        "narrowing": judgement.narrowing[index],
        **scores.accuracy_scores(judgement.mean[:, index], judgement.std[:, index], truth, prior),
        **scores.rank_scores(ranks, quantiles, draws=samples.shape[1], rng=rng),
        **scores.averaged_posterior_scores(samples, truth, prior, rng=rng),
        **scores.recovery_scores(likelihood, truth),
        "bins": [
            {"of": part.key, "low": part.low, "high": part.high, "count": part.count}
            | {check.kind: _check_metrics(check) for check in (part.bias, part.width)}
            for part in judgement.bins
            if part.bias.subject == name
        ],
    }


def _check_metrics(check: Check) -> dict[str, Any]:
    fields = ("kind", "subject", "size", "error", "p", "level", "failed")
    return {field: getattr(check, field) for field in fields}
