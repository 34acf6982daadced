"""The verdict and scores of posteriors whose truths are known."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbilens.calibration import scores
from sbilens.calibration.checks import Check
from sbilens.calibration.likelihood import likelihood_scores
from sbilens.calibration.offsets import MOST_SIGMAS, shared_offsets
from sbilens.calibration.ranks import usable_rows
from sbilens.calibration.verdict import Judgement, judge
from sbilens.data.chains import independent_draws
from sbilens.data.posteriors import Posteriors
from sbilens.populations import convergence
from sbilens.populations.distributions import quantile_samples
from sbilens.populations.priors import grid_edges
from sbilens.runtime import files

PRIOR_QUANTILES = 2000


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
    posteriors, notes = _without_fixed(posteriors)
    if (truth := posteriors.truth) is None:
        raise ValueError(
            "there is no `truth`, and calibration needs it. Infer on labelled simulations, or "
            "save the true parameters as `truth`, of shape (observations, parameters)."
        )
    rng, given = np.random.default_rng(seed), posteriors.samples.shape[1]
    posteriors = replace(posteriors, samples=independent_draws(posteriors.samples), quantities={})
    posteriors, offsets = _without_shared_offsets(posteriors, truth)
    prior = _prior_samples(posteriors)
    judgement = judge(
        posteriors.samples,
        truth,
        prior_samples=prior,
        names=posteriors.parameters,
        conditions={**posteriors.conditions, **posteriors.context},
        rng=rng,
    )
    if prior is not None and prior.ndim == 3:
        prior = prior[judgement.usable]
    flagged = sum(map(bool, posteriors.flags))
    notes += judgement.notes
    if posteriors.samples.shape[1] < given:
        notes.append(
            f"The draws are correlated, as in a Markov chain, and were thinned from {given:,} to "
            f"{posteriors.samples.shape[1]:,}"
        )
    notes += [
        f"The shared error “{name}” is {offset:+.1f}σ in this test set. That was taken out before "
        f"the tests and scores, as up to {MOST_SIGMAS:.0f}σ is"
        for name, offset in offsets.items()
    ]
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
        "shared_offsets": offsets,
        "parameters": {
            name: _parameter_metrics(posteriors, judgement, prior, index, rng)
            for index, name in enumerate(posteriors.parameters)
        },
        "checks": [_check_metrics(check) for check in judgement.checks],
    }
    if name := next(filter(convergence.is_kappa, posteriors.parameters), None):
        metrics["label"] = convergence.kappa_label(posteriors, name)
        metrics["redshifts"] = convergence.redshift_ranges(posteriors, judgement.usable)
    first = int(judgement.usable.argmax())
    example = posteriors.samples[first].copy()  # a view would keep every run's samples in memory
    plain = json.loads(files.to_json(metrics))
    return Assessment(judgement, plain, example, posteriors.names[first])


def _without_fixed(posteriors: Posteriors) -> tuple[Posteriors, list[str]]:
    """The parameters that vary, and a note on each that does not."""
    free = np.isin(posteriors.parameters, posteriors.config.fixed, invert=True)
    if free.all() or posteriors.truth is None:
        return posteriors, []
    names, first = np.array(posteriors.parameters), posteriors.estimated.argmax()
    differs = (np.abs(posteriors.truth - posteriors.samples[first, 0]) > 1e-4).any(axis=0)
    notes = [
        f"{name} was fixed, and is not tested"
        + ". Its true values differ from the fixed one, which biases whatever goes with it" * wrong
        for name, wrong in zip(names[~free], differs[~free].tolist(), strict=True)
    ]
    arrays: dict[str, Any] = {
        name: values[..., free]
        for name in ("samples", "truth", "prior_samples", "marginal_samples")
        if (values := getattr(posteriors, name)) is not None
    }
    errors = {name: values[:, free] for name, values in posteriors.shared_errors.items()}
    kept = tuple(names[free].tolist())
    return replace(posteriors, parameters=kept, shared_errors=errors, **arrays), notes


def _without_shared_offsets(
    posteriors: Posteriors, truth: np.ndarray
) -> tuple[Posteriors, dict[str, float]]:
    if not posteriors.shared_errors:
        return posteriors, {}
    errors = np.nan_to_num(list(posteriors.shared_errors.values()))
    usable = usable_rows(posteriors.samples, truth)
    offsets = shared_offsets(posteriors.samples[usable], truth[usable], errors[:, usable])
    shifts = np.tensordot(offsets, errors, 1).astype(posteriors.samples.dtype)
    density, grid = posteriors.density, posteriors.grid
    if density is not None and grid is not None:
        rows = zip(shifts[:, 0], density, strict=True)
        density = np.array([np.interp(grid - shift, grid, row) for shift, row in rows])
    moved = replace(posteriors, samples=posteriors.samples + shifts[:, None], density=density)
    return moved, dict(zip(posteriors.shared_errors, offsets.tolist(), strict=True))


def _prior_samples(posteriors: Posteriors) -> np.ndarray | None:
    """Each row's own (N, M, D) where it has one, and else the pooled (M, D)."""
    if posteriors.row_prior_samples is not None:
        return posteriors.row_prior_samples
    if posteriors.row_prior_density is not None:
        edges = grid_edges(posteriors)
        return quantile_samples(edges, posteriors.row_prior_density, PRIOR_QUANTILES)[:, :, None]
    return posteriors.prior_samples


def _parameter_metrics(
    posteriors: Posteriors,
    judgement: Judgement,
    priors: np.ndarray | None,
    index: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    name, truth = judgement.names[index], judgement.truth[:, index]
    samples = posteriors.samples[judgement.usable, :, index]
    prior = None if priors is None else priors[..., index]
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
