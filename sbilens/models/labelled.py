"""Correcting and judging a model on rows of its target whose parameters are known."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from sbilens.calibration.prior_match import prior_mismatches
from sbilens.calibration.ranks import usable_rows
from sbilens.calibration.verdict import judge, worst
from sbilens.data.feeds import Feed
from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.data.training_set import LEAST_LABELLED, Adaptation
from sbilens.models.card import Card
from sbilens.models.correction import LEAST_DRAWS, Correction
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import Workers

FOLDS = 10
MOST_ROWS = 4000
LEAST_GAIN = 2.0  # nats in all, on rows that were held out, for which a correction is kept
FEWEST_INDEPENDENT = 6  # rows, for which a fit still has errors
RESAMPLED_DRAWS = 200


def learn_from_labels(model: Model, feed: Feed, seed: int) -> None:
    """Put a correction on the card if it pays, and the verdict of cross-validation."""
    rows = np.sort(np.random.default_rng(seed).permutation(feed.usable_rows())[:MOST_ROWS])
    found = model.posteriors([feed.take(rows)], draws=LEAST_DRAWS, seed=seed)
    groups = None if feed.groups is None else feed.groups[rows]
    _learn(model.card, replace(found, truth=feed.labels(rows)), groups, seed)


def learn_from_set(model: Model, path: Path, seed: int, workers: Workers) -> None:
    """The same, for a kind that has its own way of inferring on a data set."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "posteriors.h5")
        request = Request([path], output, ReadOptions(), LEAST_DRAWS, seed, workers)
        _learn(model.card, model.card.inputs.infer(model, request).posteriors, None, seed)


def _learn(card: Card, found: Posteriors, groups: np.ndarray | None, seed: int) -> None:
    """Rows of one group share a real background."""
    if found.truth is None:
        raise ValueError("labelled: has no true parameters.")
    if (count := (kept := usable_rows(found.samples, found.truth)).sum()) < LEAST_LABELLED:
        raise ValueError(f"labelled: only {count} rows have estimates. Give {LEAST_LABELLED}.")
    rng = np.random.default_rng(derive_seed(seed, "labelled"))
    draws, truth, names = found.samples[kept], found.truth[kept], found.parameters
    what = f"{count:,} labelled rows of the target"
    if groups is None:
        groups = np.arange(count)
    else:
        _, groups = np.unique(groups[kept], return_inverse=True)
        what = f"{groups.max() + 1:,} real backgrounds that it never saw"
    row_priors = None if found.row_prior_samples is None else found.row_prior_samples[kept]
    population = _Population(truth, found.prior_samples if row_priors is None else None, names, rng)
    foreign = row_priors is not None and prior_mismatches(truth, row_priors, names, rng=rng)

    independent = float(count)
    # Correcting only some parameters would set them at odds with the others.
    if names == card.parameters and not foreign:
        plain = Correction.identity(card.bounds, draws.mean(axis=1, dtype=float))
        errors, z = plain.errors(population.posteriors(draws), truth)
        independent = _independent_rows(errors, groups)
        folds = rng.permutation(groups.max() + 1)[groups] % FOLDS
        corrected, gain = _cross_validated(plain, draws, (errors, z), folds, independent)
        if gain > LEAST_GAIN:
            card.correction, draws = plain.fitted(errors, z, independent), corrected
            _carry_error(card, np.median(draws.std(axis=1), axis=0) / np.sqrt(independent))

    judged = rng.permutation(len(truth))[: round(independent)]
    result = judge(
        population.posteriors(draws[judged]),
        truth[judged],
        prior_samples=None if row_priors is None else row_priors[judged],
        names=names,
        rng=rng,
    )
    summary = f"On {what}, cross-validated: {'; '.join(result.faults) or result.summary}"
    verdict = worst([result.verdict, card.calibration_verdict or "pass"])
    if verdict != result.verdict:
        summary = f"On simulations: {card.calibration_summary} {summary}"
    card.calibration_verdict, card.calibration_summary = verdict, summary
    card.target_verdict = result.verdict


def _cross_validated(
    plain: Correction,
    draws: np.ndarray,
    measured: tuple[np.ndarray, np.ndarray],
    folds: np.ndarray,
    independent: float,
) -> tuple[np.ndarray, float]:
    """Each fold's draws under a correction from the others' `errors`, and the nats it gains."""
    (errors, z), corrected, gain = measured, draws.copy(), 0.0
    for fold in np.unique(folds):
        own = folds == fold
        fit = plain.fitted(errors[~own], z[~own], independent * (~own).mean())
        corrected[own] = fit.apply(draws[own])
        left = (errors[own] - fit.shift - fit.slope * z[own]) / fit.scale
        gain += ((errors[own] ** 2 - left**2) / 2 - np.log(fit.scale)).sum()
    return corrected, gain * independent / len(draws)


def _carry_error(card: Card, shifts: np.ndarray) -> None:
    """All later rows share the (D,) errors of the shifts that the labelled ones gave."""
    adaptation, moves = card.adaptation or Adaptation(), np.eye(1 + len(shifts), 1) * shifts
    errors = adaptation.shared_errors | {"labels": moves.tolist()}
    card.adaptation = adaptation.model_copy(update={"shared_errors": errors})


class _Population:
    """The labelled rows' own population, where that is not the prior.

    A posterior is right for truths that follow its prior. Without this, a correction would pull
    every estimate towards the labelled rows, and `population` would count them twice.
    """

    def __init__(
        self,
        truth: np.ndarray,
        prior: np.ndarray | None,
        names: tuple[str, ...],
        rng: np.random.Generator,
    ) -> None:
        self.rng, self.ratio = rng, None
        if prior is not None and prior_mismatches(truth, prior, names, rng=rng):
            self.centre, self.spread = prior.mean(axis=0), prior.std(axis=0)
            both = np.concatenate([truth, prior[:5000]])
            self.ratio = LogisticRegression(C=10, max_iter=1000)
            self.ratio.fit(self._powers(both), np.arange(len(both)) < len(truth))

    def _powers(self, theta: np.ndarray) -> np.ndarray:
        z = (theta - self.centre) / self.spread
        return np.concatenate([z, z**2], axis=-1)

    def posteriors(self, draws: np.ndarray) -> np.ndarray:
        """(N, S, D) draws under the prior, as draws under this population."""
        if self.ratio is None:
            return draws
        weights = special.softmax(self._powers(draws) @ self.ratio.coef_[0], axis=1)
        chosen = [self.rng.choice(len(own), RESAMPLED_DRAWS, p=own) for own in weights]
        return np.take_along_axis(draws, np.array(chosen)[..., None], axis=1)


def _independent_rows(errors: np.ndarray, groups: np.ndarray) -> float:
    """How many independent rows would measure biases and widths as well as these groups do."""
    count = groups.max() + 1
    if count == len(groups):
        return float(count)
    both = np.hstack([errors, np.abs(errors)])
    both -= both.mean(axis=0)
    sums = np.array([np.bincount(groups, column) for column in both.T])
    repetition = (
        np.square(sums).sum(axis=1) / np.square(both).sum(axis=0) * count / max(count - 2, 1)
    )
    return max(len(groups) / max(repetition.max(), 1), FEWEST_INDEPENDENT)
