"""What is measured once a network is trained: its last fits, prior, outlier limits, verdict."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import ENOUGH_HELD_OUT, Judgement, held_out_verdict, judge
from sbilens.data.feeds import ArrayFeed, Feed, batches, numbered
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.alignment import shift_p_value
from sbilens.embeddings.context import data_and_context
from sbilens.embeddings.plain import FromModule
from sbilens.estimators.autoregressive import Autoregressive
from sbilens.models import outliers
from sbilens.models.model import ROWS_PER_PASS
from sbilens.models.neural import NeuralModel
from sbilens.models.row_prior import fit_row_prior
from sbilens.populations.distributions import centres
from sbilens.populations.response import measure_response
from sbilens.runtime.seeds import derive_seed
from sbilens.training.hardware import Hardware
from sbilens.training.settings import Training, autoregressive_settings
from sbilens.training.trainer import Trainer

GRID_POINTS = 512
CHECK_DRAWS = 250
HELD_OUT_PASSES = 8000
SHIFT_ROWS = 500
DENSITY_PASSES = 200_000  # through the network, for the summaries that its density is fitted to
DENSITY_VIEWS = 3  # of each row, under new noise, so that a small set is not memorised
DENSITY_EPOCHS, MOST_DENSITY_ROWS = 8, 1_000_000  # over all epochs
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
    model.note_trained(data.theta[rows])
    kind, members = model.card.inputs, model.network.count_members()
    embedded = partial(_embedded, model, data.source, seed)
    generator = torch.Generator().manual_seed(derive_seed(seed, "finish"))
    rows = np.random.default_rng(derive_seed(seed, "finish")).permutation(rows)
    held_out = held_out[: max(HELD_OUT_PASSES // members, 2 * ENOUGH_HELD_OUT)]
    unseen = embedded(held_out)
    _fit_outliers(model, embedded(rows[: max(outliers.REFERENCE_ROWS // members, 500)]), unseen)

    measured = settings.interim_prior == "measured"
    averaged = measured or bool(kind.context_names)
    marginal = min(len(rows), kind.marginal_rows // members) if averaged else 1
    guided = model.guide is not model.estimator
    views = min(DENSITY_VIEWS * len(rows), DENSITY_PASSES // members) if guided else 0
    seen = embedded(np.resize(rows, max(marginal, views)), measure=False)
    if guided:
        _fit_density(model, seen, unseen, data.bounds, seed)
        model.keep_better_estimator(unseen.theta, unseen.summaries)

    # The first held-out rows give the verdict, and the others recalibrate. Where there are too few
    # for both, a model is recalibrated only if it cannot pass as it is.
    divided = settings.recalibrate and len(held_out) >= 2 * ENOUGH_HELD_OUT
    first = min(kind.verdict_rows, len(held_out) // (1 + divided))
    labels = data.theta[rows[:20_000]]
    judged = partial(_judged, model, unseen, first, labels, generator, seed)
    if divided:
        _recalibrate(model, embedded, held_out[first:], generator)
    found, judged_draws = judged()
    passes = found.verdict == "pass" and first >= ENOUGH_HELD_OUT
    if fitted := settings.recalibrate and not divided and not passes:
        _recalibrate(model, embedded, held_out, generator)
        found, judged_draws = judged()
    enough = ENOUGH_HELD_OUT * (2 if first >= ENOUGH_HELD_OUT else 1)
    model.card.calibration_verdict, model.card.calibration_summary = held_out_verdict(
        found, math.ceil(enough / settings.validation_fraction), fitted=fitted
    )

    draws = seen.theta[:marginal, None]
    if measured:
        draws = _measure_prior(model, data, seen.summaries[:marginal], generator)
    if kind.context_names and (
        prior := fit_row_prior(seen.context[:marginal], draws, model.estimator.bounds, seed)
    ):
        model.net["prior"] = prior
        model.amend(row_prior=True)
    else:
        truth = unseen.theta[:first].numpy()
        model.card.response = measure_response(judged_draws, truth, model.parameters, labels)
    if data.target is not None:
        source = unseen.summaries[:SHIFT_ROWS].mean(dim=1)
        target = _target_summaries(model, data.target, seed)
        model.card.shift_p_value = shift_p_value(source, target, generator=generator)


@torch.enable_grad()
def _fit_density(
    model: NeuralModel, seen: Embedded, unseen: Embedded, bounds: np.ndarray, seed: int
) -> None:
    """Train the estimator on the finished network's summaries, where a step takes milliseconds."""
    members = seen.summaries.shape[1]
    summaries = torch.cat([seen.summaries, unseen.summaries]).flatten(0, 1)
    theta = torch.cat([seen.theta, unseen.theta]).repeat_interleave(members, dim=0)
    feed = ArrayFeed(names=numbered(len(theta)), x=summaries.numpy(), theta=theta.numpy())
    rows, held_out = np.split(np.arange(len(feed)), [members * len(seen.theta)])
    # A summary holds about one independent value for each parameter.
    settings = autoregressive_settings(len(rows), len(model.parameters))
    settings["epochs"] = min(DENSITY_EPOCHS, math.ceil(MOST_DENSITY_ROWS / len(rows)))
    network, cpu = FromModule(nn.Identity(), summaries.shape[1]), Hardware(torch.device("cpu"))
    trainer = Trainer(network, model.estimator, feed, None, Training(**settings), seed, cpu)
    trainer.start(rows, bounds)
    trainer.fit(rows, held_out, description="Fitting the density")


def _fit_outliers(model: NeuralModel, seen: Embedded, unseen: Embedded) -> None:
    statistics = {
        name: torch.cat([values, seen.statistics[name]])
        for name, values in unseen.statistics.items()
    }
    detector = outliers.fit_detector(
        seen.summaries.mean(dim=1), unseen.summaries.mean(dim=1), statistics
    )
    model.arrays |= {f"outliers/{name}": value for name, value in detector.items()}


def _judged(
    model: NeuralModel,
    held_out: Embedded,
    count: int,
    prior: np.ndarray,
    generator: torch.Generator,
    seed: int,
) -> tuple[Judgement, np.ndarray]:
    """The verdict on the first `count` rows, and their draws."""
    draws = _draws(model, held_out.summaries[:count], CHECK_DRAWS, generator).numpy()
    truth, rng = held_out.theta[:count].numpy(), np.random.default_rng(seed)
    return judge(draws, truth, prior_samples=prior, names=model.parameters, rng=rng), draws


def _recalibrate(
    model: NeuralModel,
    embedded: Callable[..., Embedded],
    rows: np.ndarray,
    generator: torch.Generator,
) -> None:
    if isinstance(density := model.estimator.density, Autoregressive):
        held_out = embedded(rows, measure=False)
        density.recalibrate(held_out.theta, held_out.summaries)
        return
    views = np.tile(rows, RECALIBRATION_VIEWS)[:HELD_OUT_PASSES]
    held_out = embedded(views, measure=False)
    draws = _draws(model, held_out.summaries, CHECK_DRAWS, generator)
    found = Recalibration.fit(draws.numpy(), held_out.theta.numpy(), views)
    model.estimator.recalibration = found
    model.amend(recalibration=found)


def _draws(
    model: NeuralModel, embeddings: Tensor, count: int, generator: torch.Generator
) -> Tensor:
    """(N, count, D)."""
    noise = torch.randn(len(embeddings), count, model.estimator.noise_columns, generator=generator)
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
