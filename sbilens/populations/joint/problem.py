"""From posteriors to the model that is sampled: coordinates, likelihoods and selection."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from sbilens.calibration.blocks import blocks
from sbilens.data.chains import independent_draws
from sbilens.data.description import Response
from sbilens.populations.distributions import Distribution, estimate_distribution, quantile_samples
from sbilens.populations.draws import count_distinct
from sbilens.populations.joint.axes import Axis
from sbilens.populations.joint.injections import Injections
from sbilens.populations.joint.likelihoods import (
    Factors,
    MatchedMoments,
    Measurer,
    WeightedDraws,
    times,
)
from sbilens.populations.joint.model import JointModel
from sbilens.populations.joint.priors import JointPrior, PriorSamples, independent_columns
from sbilens.populations.joint.sampler import curvature_root, find_peak
from sbilens.populations.joint.selection import Chance, FoundShare
from sbilens.populations.priors import grid_edges
from sbilens.populations.results import Objects

MOST_PARAMETERS = 24
_MOST_DRAWS, _QUANTILES = 4000, 500
_DRAWS_PER_PARAMETER = 10
_MATCHINGS = 3
_GROUPS = 8  # of the covariate
_LEAST_LEARNT = 0.02
_NEAR = 8.0  # the u within which simulated objects teach the selection
_FURTHEST = 3.0  # in a posterior's own σ, that the population may lie from the draws on average


@dataclass(frozen=True)
class Design:
    """The covariate of a trend, standardised. Without one, T is 1.

    Attributes:
        rows: (N, T) a 1, then the covariate.
        groups, counts: (G, T) and (G,), a few values that stand for all the rows.
    """

    rows: np.ndarray
    groups: np.ndarray
    counts: np.ndarray
    name: str | None = None
    pivot: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, objects: Objects, name: str | None) -> "Design":
        ones = np.ones((len(objects), 1))
        if name is None:
            return cls(ones, ones[:1], ones.sum(axis=0))
        values = objects.column(name)
        standard = (values - values.mean()) / values.std()
        parts = np.array_split(np.sort(standard), min(_GROUPS, len(values)))
        middles, counts = np.array([(part.mean(), len(part)) for part in parts]).T
        middles /= np.sqrt(np.average(middles**2, weights=counts))
        groups = np.insert(middles[:, None], 0, 1, axis=1)
        rows = np.column_stack([ones, standard])
        return cls(rows, groups, counts, name, values.mean(), values.std())


@dataclass(frozen=True)
class Problem:
    """A model whose likelihoods are matched to the draws at its peak.

    Attributes:
        priors: The marginal interim prior of each parameter, over all the rows.
        estimates, variances, rates: (N, D) each posterior's mean, its variance, and du/dθ.
        root: Of the covariance that the curvature at the `peak` implies.
        width_error: The fractional error of the model's one width.
    """

    objects: Objects
    design: Design
    axes: list[Axis]
    prior: JointPrior
    priors: list[Distribution]
    estimates: np.ndarray
    variances: np.ndarray
    rates: np.ndarray
    draws: WeightedDraws
    matched: MatchedMoments
    measurer: Measurer
    model: JointModel
    peak: np.ndarray
    root: np.ndarray
    width_error: float


def set_up(
    objects: Objects,
    design: Design,
    responses: list[Response],
    injections: Injections | None,
    found_elsewhere: bool,
) -> Problem:
    """`responses` are those of the parameters that were asked for."""
    theta, distinct = _draws(objects)
    samples = PriorSamples.of(objects)
    if not independent_columns(samples.standard).all():
        raise ValueError(f"some of {', '.join(objects.names)} determine another. Leave that out.")
    prior = JointPrior(samples)
    priors = [estimate_distribution(own, samples.name) for own in samples.pooled.T]
    for name, own, marginal in zip(objects.names, theta.T, priors, strict=True):
        low, high = marginal.support
        if own.max() <= low or own.min() >= high:
            raise ValueError(f"{name} lies outside its prior. Give the one that the draws had.")
    # A network's faint tails can run far past anything that it was trained on.
    lows, highs = np.transpose([own.support for own in priors])
    margins = samples.pooled.std(axis=0)
    theta = theta.clip(lows - margins, highs + margins, dtype=theta.dtype)

    def about(means: np.ndarray, variances: np.ndarray) -> Problem:
        parts = zip(theta.T, priors, means, np.sqrt(variances), strict=True)
        axes = [Axis.of(own, marginal.support, *moments) for own, marginal, *moments in parts]
        selection = _selection(injections, objects, axes, design) if injections else None
        given = objects, design, axes, prior, priors
        return _matched(*given, theta, distinct, responses, selection, found_elsewhere)

    problem = about(theta.mean(axis=(0, 1), dtype=float), theta.var(axis=(0, 1), dtype=float))
    # All the draws together are wider than the population, and may reach a bound that it does not.
    return about(*_moments(problem)) if any(axis.bends for axis in problem.axes) else problem


def _moments(problem: Problem) -> np.ndarray:
    """The mean and variance (2, D) of the best population, widened to what the data resolve."""
    found = problem.model.populations(problem.peak[None])
    means = problem.design.rows @ found.coefficients[0]
    widths = np.sqrt(means.var(axis=0) + np.diag(found.covariance[0]) + problem.model.knee**2 / 4)
    parts = zip(problem.axes, means.mean(axis=0), widths, strict=True)
    return np.transpose([axis.moments(mean, width) for axis, mean, width in parts])


def _matched(
    objects: Objects,
    design: Design,
    axes: list[Axis],
    prior: JointPrior,
    priors: list[Distribution],
    theta: np.ndarray,
    distinct: np.ndarray,
    responses: list[Response],
    selection: FoundShare | None,
    found_elsewhere: bool,
) -> Problem:
    samples = prior.samples
    u, log_prior = np.empty(theta.shape, np.float32), np.empty(theta.shape[:2])
    rates = np.empty((len(theta), len(axes)))
    for rows in blocks(len(theta), theta[0].size):
        log_prior[rows] = prior.log_density(theta[rows], rows)
        for column, axis in enumerate(axes):
            own = theta[rows, :, column].astype(float)
            u[rows, :, column], slopes = axis.to_scores(own), axis.log_slope(own)
            log_prior[rows] -= slopes
            rates[rows, column] = np.exp(slopes.mean(axis=1))
        if selection and found_elsewhere:  # being found is then more news of each object
            logits, _ = selection.logits(u[rows][..., selection.axes], design.rows[rows])
            log_prior[rows] -= log_expit(logits)
    draws = WeightedDraws(u, log_prior, distinct)

    estimates, variances = theta.mean(axis=1, dtype=float), theta.var(axis=1, dtype=float)
    spread = np.sqrt(estimates.var(axis=0) + variances.mean(axis=0))
    centre = (samples.pooled.mean(axis=0) - estimates.mean(axis=0)) / spread
    scale = np.maximum(samples.pooled.std(axis=0) / spread, 1)
    noise = np.median(np.diagonal(draws.covariance, axis1=1, axis2=2), axis=0) ** 0.5
    knee = np.maximum(2 * noise / len(u) ** 0.25, 1e-4)
    # Errors of the prior and of the draws pass for this much precision.
    least = _LEAST_LEARNT + 3 * (2 / samples.count) ** 0.5
    least += np.mean((len(axes) + 2) / distinct) + 3 * np.mean(2 / distinct / len(u)) ** 0.5

    width, width_error = _width(responses, variances.mean(axis=0) / spread**2)
    matched, means = draws.reweighted(), np.zeros(estimates.shape)
    for step in range(_MATCHINGS):
        measurer = Measurer(draws, design.rows, matched.likelihoods, means, least)
        data = measurer.measured(matched.likelihoods)
        model = JointModel(data, centre, scale, knee, np.array([width]), selection)
        if step == 0:
            peak, root = model.start(), curvature_root(model, model.start()[None])
        peak = find_peak(model, peak, root)
        root, found = curvature_root(model, peak[None]), model.populations(peak[None])
        means = design.rows @ found.coefficients[0]
        covariance = found.covariance[0] + (root @ root.T)[: len(axes), : len(axes)]
        measured = Factors.of_gaussians(data.peaks[: len(u)], data.errors[: len(u)])
        if step < _MATCHINGS - 1:
            # Draws cannot show a likelihood's curvature within a small part of its own width.
            errors = np.linalg.inv(measured.precision + np.linalg.inv(draws.spread)).mean(axis=0)
            matched = draws.reweighted(Factors.of_gaussians(means, covariance + errors))
    _check_reach(draws, measurer, measured.plus(Factors.of_gaussians(means, covariance)))
    return Problem(
        objects,
        design,
        axes,
        prior,
        priors,
        estimates,
        variances,
        rates,
        draws,
        matched,
        measurer,
        model,
        peak,
        root,
        width_error,
    )


def _draws(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Independent draws (N, S, D), and how many (N,) of them are distinct."""
    posteriors, size = objects.posteriors, len(objects.columns)
    if size > MOST_PARAMETERS:
        raise ValueError(
            f"{size} parameters would be fitted together, and the limit is {MOST_PARAMETERS}. Ask "
            "for fewer, or set `alone` to leave the others to their training prior."
        )
    if posteriors.density is not None:
        found = quantile_samples(
            grid_edges(posteriors), posteriors.density[objects.used], _QUANTILES
        )
        return found[..., None], np.full(len(found), np.inf)
    samples = posteriors.samples[..., objects.columns]
    theta = independent_draws(samples if objects.used.all() else samples[objects.used])
    theta = theta[:, :: -(-theta.shape[1] // _MOST_DRAWS)]
    distinct = np.min([count_distinct(np.sort(own)) for own in np.moveaxis(theta, 2, 0)], axis=0)
    needed = _DRAWS_PER_PARAMETER * (size + 1)
    if np.median(distinct) < needed or distinct.min() < size + 3:
        raise ValueError(
            f"`samples` has {np.median(distinct):.0f} distinct draws per observation, and in one "
            f"row {distinct.min():.0f}, which cannot carry the reweighting of "
            f"{', '.join(objects.names)}. Give {5 * needed} or more in each."
        )
    return theta, distinct


def _selection(
    injections: Injections, objects: Objects, axes: list[Axis], design: Design
) -> FoundShare | None:
    columns = [k for k, name in enumerate(objects.names) if name in injections.columns]
    if not columns:
        return None
    inputs = [axes[k].to_scores(injections.columns[objects.names[k]]) for k in columns]
    near = np.all(np.abs(inputs) < _NEAR, axis=0)
    if design.name in injections.columns:
        inputs.append((injections.columns[design.name] - design.pivot) / design.unit)
    if injections.found[near].sum() < 20 * len(inputs):
        raise ValueError(
            f"`selection` has only {injections.found[near].sum()} found objects that are like "
            "these. Simulate more, over the range of the sample and beyond it."
        )
    chance = Chance.fit(np.transpose(inputs)[near], injections.found[near])
    return FoundShare.of(chance, columns, design.groups, design.counts)


def _width(responses: list[Response], noise: np.ndarray) -> tuple[float, float]:
    """One factor on all errors, and its own error: that of the noisiest parameters."""
    own = [(np.log(each.width), each.width_error) for each in responses]
    log, error = np.average(own, axis=0, weights=noise[: len(own)])
    return float(np.exp(log)), float(error)


def _check_reach(draws: WeightedDraws, measurer: Measurer, both: Factors) -> None:
    """Refuse a population that, with each likelihood, puts the objects where no draws lie."""
    moves = np.linalg.solve(both.precision, both.shift[..., None])[..., 0] - draws.mean
    scores = times(np.linalg.inv(np.linalg.cholesky(draws.covariance)), measurer.seen_part(moves))
    if (distance := np.linalg.norm(np.median(scores, axis=0))) > _FURTHEST:
        raise ValueError(
            f"the draws cannot carry the reweighting: the population lies {distance:.1f}σ from a "
            "typical posterior, where it has no draws. Retrain with a prior that is nearer to it."
        )
