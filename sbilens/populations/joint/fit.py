"""Sampling a joint population, and allowing for the model's faults and the shared errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from sbilens.data.description import Response
from sbilens.populations import budget
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.joint import summaries
from sbilens.populations.joint.errors import Sensitivity
from sbilens.populations.joint.injections import Injections
from sbilens.populations.joint.problem import Design, Problem, set_up
from sbilens.populations.joint.sampler import Chains
from sbilens.populations.joint.summaries import QuantityIndex
from sbilens.populations.response import scaled_response
from sbilens.populations.results import Objects, Population

GAIN, WIDTH, OFFSET = (f"{name} of the model" for name in ("gain", "width", "offset"))
SELECTION = "selection"

_CHAINS, _WORK = (8, 32), 130_000  # their number times N D², where the limits allow
_ITERATIONS, _ROUNDS, _ENOUGH, _BATCHES = 80, 3, 250, 2
_COPIES = 4  # of each draw, under other values of the shared errors
_MOST_DRAW_ERROR = 1.5


def joint_population(
    objects: Objects,
    asked: int,
    hyperprior: Hyperprior,
    *,
    trend: str | None = None,
    injections: Injections | None = None,
    found_elsewhere: bool = False,
) -> Population:
    """A Gaussian population of all the columns of `objects`. The first few were `asked` for."""
    stated = objects.posteriors.config.response
    responses = [stated.get(name, Response()) for name in objects.names]
    design = Design.of(objects, trend)
    problem = set_up(objects, design, responses[:asked], injections, found_elsewhere)
    layout, report = QuantityIndex.of(problem), partial(summaries.quantities, problem)
    points, scores, effective = _sampled(problem, layout, asked)
    width_error, widths = problem.width_error, problem.variances.mean(axis=0) ** 0.5
    responses = [scaled_response(*pair) for pair in zip(responses, widths.tolist(), strict=True)]
    found = report(points)
    sensitivity = Sensitivity(problem, points, report)

    # Each chain had its own width, so that error is already among the draws.
    by_width = scores @ found / len(scores) * (width_error > 0)
    statistical = (found - np.outer(scores, by_width)).std(axis=0)
    bias, from_draws = sensitivity.to_draws()
    numerical = {"from_draws": np.vstack([from_draws, bias / 2])}
    numerical["from_prior_samples"] = sensitivity.to_prior()
    errors = _relative(numerical, statistical, layout.of_first(asked))
    if errors["from_draws"] > _MOST_DRAW_ERROR:
        raise ValueError(
            f"the draws cannot carry the reweighting: their Monte Carlo error is "
            f"{errors['from_draws']:.1f} times the statistical one. Give more of each observation."
        )
    shared = {
        name: sensitivity.to_shift(own) for name, own in budget.errors_of(objects, "shift").items()
    }
    modes = {name: own[None] for name, own in shared.items()}
    if problem.model.selection is not None:
        modes[SELECTION] = sensitivity.to_selection()
    offset, offsets = _offsets(problem, responses, sensitivity)
    modes |= {OFFSET: offsets} if len(offsets) else {}

    gain = partial(_without_gain, problem, layout)
    gains, gain_errors = np.transpose([(own.gain, own.gain_error) for own in responses])
    found, rates = gain(found - bias - offset, gains), 1 / layout.per_quantity(gains)
    kept = _allowed(found, layout, hyperprior, problem)
    modes = {name: own * rates for name, own in modes.items()} | _stretches(problem, layout, found)
    noise = np.vstack([own * rates for own in numerical.values()])

    rng = np.random.default_rng(0)
    plain = np.repeat(found[kept], _COPIES, axis=0)
    plain += _normals(rng, len(plain), len(noise)) @ noise
    whole = gain(plain, np.exp(gain_errors * _normals(rng, len(plain), len(gains))))
    for own in modes.values():
        whole += _normals(rng, len(whole), len(own)) @ own
    sizes = {
        name: own[0] if len(own) == 1 else np.linalg.norm(own, axis=0)
        for name, own in modes.items()
    }
    if gain_errors.any():
        sizes[GAIN] = np.sqrt(np.mean((gain(found, np.exp(gain_errors)) - found) ** 2, axis=0))
    if width_error:
        sizes[WIDTH] = by_width * rates
    own_error = np.sqrt(np.maximum(plain.var(axis=0) - (by_width * rates) ** 2, 0))

    metrics: dict[str, Any] = {
        "errors": errors | {"effective_draws": effective},
        "response": {
            name: own.model_dump()
            for name, own in zip(objects.names, responses, strict=True)
            if name in stated
        },
        "hyperprior": {
            **hyperprior.limits,
            **summaries.HYPERPRIOR,
            "cuts_off": _cuts_off(found, layout, hyperprior),
        },
        "support": summaries.support(problem, points),
        "observations": {"flagged_pull": _flagged_pull(sensitivity, statistical, layout)},
    }
    if injections is not None:
        metrics["selection"] = summaries.selection(problem, points, injections)
    return summaries.population(problem, asked, plain, whole, own_error, sizes, metrics)


def _sampled(
    problem: Problem, layout: QuantityIndex, asked: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Points (K, H), the normal score (K,) of the width of each, and how many they are worth."""
    count = int(np.clip(_WORK / problem.model.data.errors.size, *_CHAINS))
    scores = ndtri((np.arange(count) + 0.5) / count)
    scores /= scores.std()
    width_error = problem.width_error
    model = replace(problem.model, widths=problem.model.widths * np.exp(width_error * scores))
    chains, parts = Chains(model, problem.peak, problem.root), []
    for _ in range(_ROUNDS):
        parts.append(chains.run(_ITERATIONS))
        points = np.concatenate(parts)
        found = summaries.quantities(problem, np.concatenate(points))[:, layout.of_first(asked)]
        batches = found.reshape(_BATCHES, -1, count, found.shape[1]).mean(axis=1)
        means, places = np.concatenate(batches), np.tile(scores, _BATCHES)
        between = np.polyfit(places, means, 2 if width_error else 0, full=True)[1] / len(means)
        effective = float(min(np.min(len(means) * found.var(axis=0) / between), len(found)))
        if effective > _ENOUGH:
            break
    return np.concatenate(points), np.tile(scores, len(points)), effective


def _relative(
    numerical: dict[str, np.ndarray], statistical: np.ndarray, wanted: np.ndarray
) -> dict[str, float]:
    """The largest share of its statistical error that each adds to a wanted quantity."""
    shares = {
        name: (np.linalg.norm(own, axis=0) / statistical)[wanted] for name, own in numerical.items()
    }
    widening = np.sqrt(1 + np.sum(np.square(list(shares.values())), axis=0))
    return {name: float(own.max()) for name, own in (shares | {"widening": widening}).items()}


def _offsets(
    problem: Problem, responses: list[Response], sensitivity: Sensitivity
) -> tuple[np.ndarray | float, np.ndarray]:
    """The move that the model's offsets cause, and the modes (R, Q) of its error."""
    samples, total, modes = problem.prior.samples, 0.0, []
    learnt = np.maximum(1 - problem.variances / samples.std**2, 0)
    for unit, own in zip(np.eye(len(responses)), responses, strict=True):
        if own.offset or own.offset_error:
            move = sensitivity.to_shift(learnt * unit)
            # The model's average posterior has the offset too, so dividing by that removes it.
            total = total + move * own.offset * (not samples.name.startswith("marginal"))
            modes.append(move * own.offset_error)
    return total, np.array(modes)


def _without_gain(
    problem: Problem, layout: QuantityIndex, found: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Quantities (K, Q), stretched about the prior's mean by the inverse of gains (..., D)."""
    origin = np.zeros(found.shape[1])
    origin[layout.mu] = problem.prior.samples.mean.mean(axis=0)
    return origin + (found - origin) / layout.per_quantity(gains)


def _stretches(problem: Problem, layout: QuantityIndex, found: np.ndarray) -> dict[str, np.ndarray]:
    """The modes (1, Q) of the errors of scale, which move the prior along with the posteriors."""
    best, modes = np.median(found, axis=0), {}
    for name, errors in budget.errors_of(problem.objects, "scale").items():
        parts = zip(problem.estimates.T, errors.T, best[layout.mu], strict=True)
        at_mean, slopes = np.transpose([budget.stretch(*part, 1.0) for part in parts])
        move = best * (layout.per_quantity(1 + slopes) - 1)
        move[layout.mu] = at_mean
        modes[name] = move[None]
    return modes


def _allowed(
    found: np.ndarray, layout: QuantityIndex, hyperprior: Hyperprior, problem: Problem
) -> np.ndarray:
    """The indices of the draws, resampled under a user's hyperprior on the first parameter."""
    mu, sigma = found[:, layout.mu[0]], np.abs(found[:, layout.sigma[0]])
    least = 0 if "sigma" in hyperprior.limits else np.median(problem.variances[:, 0]) ** 0.5 / 20
    weights = np.exp(hyperprior.log_marginal("sigma", np.maximum(sigma, least)))
    weights *= np.all(list(hyperprior.allows(mu, sigma).values()), axis=0)
    if weights.sum() ** 2 <= 50 * weights @ weights:
        raise ValueError(
            "`mu_range`, `sigma_range` and `sigma_prior` leave too little of what the data allow. "
            "Widen them."
        )
    return np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(len(mu)) + 0.5) / len(mu))


def _cuts_off(found: np.ndarray, layout: QuantityIndex, hyperprior: Hyperprior) -> list[str]:
    allowed = hyperprior.allows(found[:, layout.mu[0]], np.abs(found[:, layout.sigma[0]]))
    return [name for name, own in allowed.items() if own.mean() < 0.97]


def _flagged_pull(
    sensitivity: Sensitivity, statistical: np.ndarray, layout: QuantityIndex
) -> float:
    return float(np.abs(sensitivity.to_flagged() / statistical)[layout.of_first(1)].max())


def _normals(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """(count, size) in opposite pairs, so that the copies of one draw keep its mean."""
    half = rng.standard_normal((count // 2, 1, size))
    return (half / np.sqrt(np.mean(half**2, axis=0)) * [[1], [-1]]).reshape(count, size)
