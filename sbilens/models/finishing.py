"""What is measured once a network is trained: its last fits, prior, outlier limits, verdict."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge
from sbilens.data.feeds import Feed, batches
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.alignment import shift_p_value
from sbilens.embeddings.context import data_and_context
from sbilens.models import outliers
from sbilens.models.model import ROWS_PER_PASS
from sbilens.models.neural import NeuralModel
from sbilens.models.row_prior import fit_row_prior
from sbilens.populations.distributions import centres
from sbilens.runtime.seeds import derive_seed
from sbilens.training.refinement import refine
from sbilens.training.settings import Training

GRID_POINTS = 512
CHECK_DRAWS = 250
HELD_OUT_PASSES = 8000
LEAST_HELD_OUT = 1000
SHIFT_ROWS = 500
REFINEMENT_PASSES = 200_000
REFINEMENT_VIEWS = 3  # of each row, under new noise, so that a small set is not memorised
RECALIBRATION_VIEWS = 4  # of each held-out row; more measure its widths no better
MARGINAL_DRAWS = 50_000


class Embedded(NamedTuple):
    """N rows as training sees them: (N, K, E) summaries, labels, context and plain statistics."""

    summaries: Tensor
    theta: Tensor
    context: Tensor
    statistics: dict[str, Tensor]


@torch.no_grad()
def finish(
    model: NeuralModel,
    data: TrainingSet,
    settings: Training,
    seed: int,
    rows: np.ndarray,
    held_out: np.ndarray,
) -> None:
    """Fill in the model's card and arrays from its training rows and its held-out ones."""
    kind, members = model.card.inputs, model.network.count_members()
    embedded = partial(_embedded, model, data.source, seed)
    generator = torch.Generator().manual_seed(derive_seed(seed, "finish"))
    rows = np.random.default_rng(derive_seed(seed, "finish")).permutation(rows)
    held_out = held_out[: max(HELD_OUT_PASSES // members, LEAST_HELD_OUT)]
    unseen = embedded(held_out)
    _fit_outliers(model, embedded(rows[: max(outliers.REFERENCE_ROWS // members, 500)]), unseen)

    measured = settings.interim_prior == "measured"
    averaged = measured or bool(kind.context_names)
    marginal = min(len(rows), kind.marginal_rows // members) if averaged else 1
    refined = min(REFINEMENT_VIEWS * len(rows), REFINEMENT_PASSES // members)
    count = max(marginal, refined) if settings.refine else marginal
    seen = embedded(np.resize(rows, count), measure=False)

    # The first held-out rows give the verdict, so only the others may guide the last fits.
    fitting = settings.refine or settings.recalibrate
    judged = min(kind.verdict_rows, len(held_out) // 2 if fitting else len(held_out))
    if settings.refine:
        spare = unseen.summaries[judged:], unseen.theta[judged:]
        model.estimator.add_adjustment(seed)
        model.amend(adjustment=True)
        refine(model.estimator, (seen.summaries, seen.theta), spare, generator)
    if settings.recalibrate:
        views = np.tile(held_out[judged:], RECALIBRATION_VIEWS)[:HELD_OUT_PASSES]
        _recalibrate(model, embedded(views, measure=False), views, generator)
    found = judge(
        _draws(model, unseen.summaries[:judged], CHECK_DRAWS, generator).numpy(),
        unseen.theta[:judged].numpy(),
        prior_samples=data.theta[rows[:20_000]],
        names=model.parameters,
        rng=np.random.default_rng(seed),
    )
    model.card.calibration_verdict = found.verdict
    model.card.calibration_summary = "; ".join(found.faults) or found.summary

    draws = seen.theta[:marginal, None]
    if measured:
        draws = _measure_prior(model, data, seen.summaries[:marginal], generator)
    if kind.context_names and (
        prior := fit_row_prior(seen.context[:marginal], draws, model.estimator.support.bounds, seed)
    ):
        model.net["prior"] = prior
        model.amend(row_prior=True)
    if data.target is not None:
        source = unseen.summaries[:SHIFT_ROWS].mean(dim=1)
        target = _target_summaries(model, data.target, seed)
        model.card.shift_p_value = shift_p_value(source, target, generator=generator)


def _fit_outliers(model: NeuralModel, seen: Embedded, unseen: Embedded) -> None:
    statistics = {
        name: torch.cat([values, seen.statistics[name]])
        for name, values in unseen.statistics.items()
    }
    detector = outliers.fit_detector(
        seen.summaries.mean(dim=1), unseen.summaries.mean(dim=1), statistics
    )
    model.arrays |= {f"outliers/{name}": value for name, value in detector.items()}


def _recalibrate(
    model: NeuralModel, held_out: Embedded, rows: np.ndarray, generator: torch.Generator
) -> None:
    draws = _draws(model, held_out.summaries, CHECK_DRAWS, generator)
    found = Recalibration.fit(draws.numpy(), held_out.theta.numpy(), rows)
    model.estimator.recalibration = found
    model.amend(recalibration=found)


def _draws(
    model: NeuralModel, embeddings: Tensor, count: int, generator: torch.Generator
) -> Tensor:
    """(N, count, D)."""
    noise = torch.randn(len(embeddings), count, len(model.parameters) + 2, generator=generator)
    pairs = zip(noise.split(ROWS_PER_PASS), embeddings.split(ROWS_PER_PASS), strict=True)
    return torch.cat([model.estimator.from_noise(*pair) for pair in pairs])


def _embedded(
    model: NeuralModel, feed: Feed, seed: int, rows: np.ndarray, *, measure: bool = True
) -> Embedded:
    parts = []
    for index, batch in enumerate(batches(rows, model.network.rows_per_pass)):
        inputs, theta = feed.examples(batch, derive_seed(seed, "finish", index, batch[0]))
        context = data_and_context(inputs)[1]
        parts.append(
            Embedded(
                model.network.members(inputs),
                torch.from_numpy(theta).float(),
                torch.empty(len(batch), 0) if context is None else context,
                model.statistics(inputs) if measure else {},
            )
        )
    summaries, labels, contexts, statistics = zip(*parts, strict=True)
    joined = {name: torch.cat([part[name] for part in statistics]) for name in statistics[0]}
    return Embedded(torch.cat(summaries), torch.cat(labels), torch.cat(contexts), joined)


def _measure_prior(
    model: NeuralModel, data: TrainingSet, embeddings: Tensor, generator: torch.Generator
) -> Tensor:
    """Store the model's posterior averaged over its training set; return its (N, S, D) draws.

    This, not the prior that was aimed at, is what its posteriors hold, and so what population
    inference must divide out.
    """
    count, dimensions = len(embeddings), len(model.parameters)
    draws = _draws(model, embeddings, -(-MARGINAL_DRAWS // count), generator)
    model.arrays["marginal_samples"] = draws.flatten(0, 1)
    if dimensions == 1:
        labels, (low, high) = data.labels, data.bounds[0]
        edges = np.linspace(
            max(low, labels.min() - labels.std()),
            min(high, labels.max() + labels.std()),
            GRID_POINTS + 1,
        )
        model.arrays["grid"] = torch.from_numpy(centres(edges))
        sums = [model.grid_density(part).sum(dim=0) for part in embeddings.split(ROWS_PER_PASS)]
        model.arrays["marginal_density"] = torch.stack(sums).double().sum(dim=0) / count
    return draws


def _target_summaries(model: NeuralModel, feed: Feed, seed: int) -> Tensor:
    rows = np.random.default_rng(seed).permutation(feed.usable_rows())[:SHIFT_ROWS]
    parts = batches(rows, model.network.rows_per_pass)
    return torch.cat([model.network.members(feed.inputs(part)).mean(dim=1) for part in parts])
